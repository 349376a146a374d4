//! A module that differs from a cached one only in its data gets that one's machine code.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use reeve_sandbox::Sandbox;

use crate::guests::{Tiny, version};

/// An image that is reused keeps its size. So the code of a version with no such data shows where it came from.
const FAR_DATA: &str = r#"(data (i32.const 60000) "what only the first version has")"#;

/// Loads a version as a new process would, and returns the entry that this adds.
fn run(cache: &Path, expected: char, core: &str) -> PathBuf {
    let entries = || Vec::from_iter(fs::read_dir(cache).unwrap().map(|entry| entry.unwrap().path()));
    let (before, sandbox) = (entries(), Sandbox::new(Some(cache.to_owned())).unwrap());
    assert_eq!(version(&sandbox, &Tiny { version: expected, core, ..Tiny::PLAIN }.wasm()), expected.to_string());
    entries().into_iter().find(|entry| !before.contains(entry)).unwrap()
}

/// Whether the second version gets the first one's code, once `tamper` has had the first one's entry.
fn is_reused(second: &str, tamper: impl Fn(&Path)) -> bool {
    let cache = tempfile::tempdir().unwrap();
    let first = run(cache.path(), '1', FAR_DATA);
    let first_bytes = first.metadata().unwrap().len() as usize;
    tamper(&first);
    let second = fs::read(run(cache.path(), '2', second)).unwrap();
    assert!(!second.windows(9).any(|bytes| bytes == b"what only"));
    second.len() > first_bytes - 30_000
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "with pages of 64 KiB, both images have one size")]
fn code_is_reused_if_only_the_data_differs_and_its_entry_can_be_trusted() {
    assert!(is_reused("", |_| ()));
    assert!(!is_reused("(func)", |_| ()));
    assert!(!is_reused("", |entry| fs::set_permissions(entry, Permissions::from_mode(0o666)).unwrap()));
    assert!(!is_reused("", |entry| fs::write(entry, b"").unwrap()));
    assert!(!is_reused("", |entry| {
        let mut bytes = fs::read(entry).unwrap();
        // The first byte of machine code.
        bytes[4096] ^= 1;
        fs::write(entry, bytes).unwrap();
    }));
}

#[test]
fn the_code_of_another_plugin_is_not_reused_under_this_ones_name() {
    let cache = tempfile::tempdir().unwrap();
    let says_seven = "(func $start (i32.store8 (i32.const 24) (i32.const 0x37))) (start $start)";
    fs::rename(run(cache.path(), '7', says_seven), run(cache.path(), '1', "")).unwrap();
    run(cache.path(), '2', "");
}

#[test]
fn a_module_whose_data_does_not_fit_its_memory_fails_even_if_its_like_is_cached() {
    let cache = tempfile::tempdir().unwrap();
    run(cache.path(), '1', FAR_DATA);
    let wasm = Tiny { core: r#"(data (i32.const 65536) "\00")"#, ..Tiny::PLAIN }.wasm();
    let module = Sandbox::new(Some(cache.path().to_owned())).unwrap().load(&wasm).unwrap();
    reeve_sandbox::Plugin::new(module, &serde_json::json!({}), Default::default()).describe().result.unwrap_err();
}
