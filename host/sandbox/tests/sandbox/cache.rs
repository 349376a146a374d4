//! The cache of compiled code. A hit leaves an entry's file in place, and a miss replaces it.

use std::{
    fs::{self, File, Permissions},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    time::SystemTime,
};

use reeve_sandbox::Sandbox;
use tempfile::TempDir;

use crate::guests::{Tiny, version, version_of};

/// Runs a plugin as a new process would, and checks that it is the plugin that was asked for.
fn run(cache: &Path, expected: char) {
    let sandbox = Sandbox::new(Some(cache.to_owned())).unwrap();
    assert_eq!(version(&sandbox, &Tiny { version: expected, ..Tiny::PLAIN }.wasm()), expected.to_string());
}

fn entries(cache: &Path) -> Vec<PathBuf> {
    fs::read_dir(cache).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// A cache, and its entry for version 1.
fn filled() -> (TempDir, PathBuf) {
    let cache = tempfile::tempdir().unwrap();
    run(cache.path(), '1');
    let [entry] = entries(cache.path()).try_into().unwrap();
    (cache, entry)
}

fn hits(cache: &TempDir, entry: &Path) -> bool {
    // Held open, so that no new file can reuse its inode.
    let before = File::open(entry).unwrap();
    run(cache.path(), '1');
    before.metadata().unwrap().ino() == entry.metadata().unwrap().ino()
}

#[test]
fn the_cache_is_made_on_first_use_and_is_private() {
    let state = tempfile::tempdir().unwrap();
    let cache = state.path().join("cache/compiled");
    run(&cache, '1');
    let mode = |path: &Path| path.metadata().unwrap().mode() & 0o777;
    assert_eq!((mode(&cache), mode(&entries(&cache)[0])), (0o700, 0o600));
}

#[test]
fn a_hit_compiles_nothing_and_marks_the_entry_as_used() {
    let (cache, entry) = filled();
    File::open(&entry).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    assert!(hits(&cache, &entry));
    assert!(entry.metadata().unwrap().modified().unwrap() > SystemTime::UNIX_EPOCH);
}

#[test]
fn a_damaged_entry_is_compiled_again() {
    let (cache, entry) = filled();
    let whole = fs::read(&entry).unwrap();
    // Damage that wasmtime would not notice: the code still loads, and gives another version.
    let mut altered = whole.clone();
    let version = whole.windows(3).position(|bytes| bytes == br#""1""#).unwrap() + 1;
    altered[version] = b'7';

    for damaged in [&altered[..], &whole[..whole.len() / 2], &whole[..5], &[]] {
        fs::write(&entry, damaged).unwrap();
        assert!(!hits(&cache, &entry));
        assert!(hits(&cache, &entry));
    }
}

#[test]
fn the_code_of_one_plugin_is_never_taken_for_that_of_another() {
    let (cache, entry) = filled();
    run(cache.path(), '2');
    let other = entries(cache.path()).into_iter().find(|path| *path != entry).unwrap();
    fs::copy(other, &entry).unwrap();
    assert!(!hits(&cache, &entry));
}

#[test]
fn an_entry_that_others_could_have_written_is_not_run() {
    let (cache, entry) = filled();
    fs::set_permissions(&entry, Permissions::from_mode(0o666)).unwrap();
    assert!(!hits(&cache, &entry));
}

#[test]
fn a_loaded_plugin_outlasts_its_entry() {
    let (cache, entry) = filled();
    let sandbox = Sandbox::new(Some(cache.path().to_owned())).unwrap();
    let module = sandbox.load(&Tiny { version: '1', ..Tiny::PLAIN }.wasm()).unwrap();
    assert!(fs::read_to_string("/proc/self/maps").unwrap().contains(entry.to_str().unwrap()));
    fs::remove_file(&entry).unwrap();
    assert_eq!(version_of(module), "1");
}

#[test]
fn a_file_that_is_refused_is_not_cached() {
    let cache = tempfile::tempdir().unwrap();
    let sandbox = Sandbox::new(Some(cache.path().to_owned())).unwrap();
    sandbox.load(&wat::parse_str("(component)").unwrap()).unwrap_err();
    assert!(entries(cache.path()).is_empty());
}

#[test]
fn a_cache_that_cannot_be_written_stops_no_plugin() {
    let file = tempfile::NamedTempFile::new().unwrap();
    run(&file.path().join("cache"), '1');
}
