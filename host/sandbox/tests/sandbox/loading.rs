//! Which files are plugins, and what is said of those that are not.

use std::{env, process::Command};

use insta::assert_snapshot;
use reeve_sandbox::{Hook, LoadError, Sandbox, digest};
use serde_json::json;

use crate::guests::{MISBEHAVING_WASM, SANDBOX, Tiny, misbehaving, version, wasi_user};

#[track_caller]
fn refusal(bytes: &[u8]) -> LoadError {
    SANDBOX.load(bytes).unwrap_err()
}

fn wat(text: &str) -> Vec<u8> {
    wat::parse_str(text).unwrap()
}

#[test]
fn hooks_are_found_by_looking() {
    let all = misbehaving(json!({}));
    assert_snapshot!(json!(all.hooks()), @r#"["describe","observe","reconcile","authorize","admit","request","order","health"]"#);
    assert_eq!(json!(all.hooks().iter().map(Hook::to_string).collect::<Vec<_>>()), json!(all.hooks()));
    assert_eq!(wasi_user(json!({})).hooks(), [Hook::Describe, Hook::Reconcile]);
}

#[test]
fn a_plugin_built_for_a_compatible_contract_loads() {
    let component = r#"(import "reeve:plugin/host@1.4.0" (instance (export "now" (func (result u64)))))"#;
    assert_eq!(version(&SANDBOX, &Tiny { contract: "1.4.0", component, ..Tiny::PLAIN }.wasm()), "1");
}

#[test]
fn a_digest_is_the_sha256_of_the_bytes() {
    assert_eq!(digest(b"abc"), "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

#[test]
fn a_module_holds_no_path_of_the_machine_that_built_it() {
    let text = String::from_utf8_lossy(&MISBEHAVING_WASM);
    assert!(text.contains("/.cargo/registry/") && text.contains("tests/guests/misbehaving/src/"));
    assert!(!text.contains(&format!("{}/.cargo", env::var("HOME").unwrap())));
}

#[test]
fn an_empty_file_is_refused() {
    assert_snapshot!(refusal(b""), @"the file is empty; if it is not still being written, copy it again");
}

#[test]
fn a_file_that_is_not_wasm_is_refused() {
    assert_snapshot!(refusal(b"(component)"), @"the file is not WebAssembly; use the .wasm file that the plugin's build makes");
}

#[test]
fn a_file_that_is_still_being_copied_is_refused() {
    assert_snapshot!(refusal(&MISBEHAVING_WASM[..4096]), @"the file is cut short, probably because it is still being copied; if not, copy it again");
    for whole in [&*MISBEHAVING_WASM, &Tiny::PLAIN.wasm()] {
        for length in [1, 4, 7, 9, whole.len() - 1] {
            assert_eq!(refusal(&whole[..length]), LoadError::Truncated, "{length} bytes");
        }
    }
}

#[test]
fn no_part_of_a_file_loads_without_its_hooks() {
    let whole = Tiny::PLAIN.wasm();
    for length in 0..whole.len() {
        // A cut that loses only the trailing debug names leaves the same plugin.
        if SANDBOX.load(&whole[..length]).is_ok() {
            assert_eq!(version(&SANDBOX, &whole[..length]), "1");
        }
    }
}

#[test]
fn precompiled_code_is_refused() {
    let precompiled = wasmtime::Engine::default().precompile_component(&Tiny::PLAIN.wasm()).unwrap();
    assert_snapshot!(refusal(&precompiled), @"the file is precompiled or native code, which cannot be sandboxed; use the .wasm file that it came from");
}

#[test]
fn invalid_code_is_refused() {
    assert_snapshot!(refusal(&Tiny { core: "(func (result i32))", ..Tiny::PLAIN }.wasm()), @"the file does not compile (failed to compile: wasm[0]::function[2]: WebAssembly translation error: Invalid input WebAssembly code at offset 100: type mismatch: expected i32 but nothing on stack); build or copy it again");
}

#[test]
fn a_core_module_with_imports_of_another_host_is_refused() {
    assert_snapshot!(refusal(&wat(r#"(module (import "env" "abort" (func)))"#)), @"the module cannot be made a component (failed to decode world from module: module was not valid: failed to resolve import `env::abort`: module requires an import interface named `env`); build it with the SDK or wit-bindgen");
}

#[test]
fn wasm_without_a_describe_hook_is_refused() {
    assert_snapshot!(refusal(&wat("(component)")), @"the file does not export `describe`, so it is not a plugin; build it with the SDK, or against Reeve's wit/");
    assert_eq!(refusal(&wat(r#"(module (func (export "describe")))"#)), LoadError::NoDescribe);
}

#[test]
fn each_hook_is_type_checked_at_load() {
    let mistyped = |hook: &str, function: &str| {
        let component = &format!(
            r#"(instance $wrong (export "{function}" (func $describe))) (export "reeve:plugin/{hook}@1.0.0" (instance $wrong))"#
        );
        refusal(&Tiny { component, ..Tiny::PLAIN }.wasm())
    };
    assert_snapshot!(mistyped("admit", "admit"), @"the hook `admit` has the wrong type (expected `record` found `string`); rebuild the plugin against this Reeve's wit/");
    assert_snapshot!(mistyped("admit", "validate"), @"the hook `admit` has the wrong type (its interface has no function `admit`); rebuild the plugin against this Reeve's wit/");
    for name in ["observe", "reconcile", "authorize", "admit", "request", "order", "health", "extend", "prepare"] {
        assert!(matches!(mistyped(name, name), LoadError::HookType { hook, .. } if hook.to_string() == name));
    }
}

#[test]
fn describe_is_type_checked_at_load() {
    let component = wat(r#"(component
        (core module $code (func (export "describe")))
        (core instance $guest (instantiate $code))
        (func $describe (canon lift (core func $guest "describe")))
        (instance $hook (export "describe" (func $describe)))
        (export "reeve:plugin/describe@1.0.0" (instance $hook)))"#);
    assert!(matches!(refusal(&component), LoadError::HookType { hook: Hook::Describe, .. }));
}

#[test]
fn a_hook_that_would_never_be_called_is_refused() {
    assert_snapshot!(refusal(&Tiny { contract: "2.0.0", ..Tiny::PLAIN }.wasm()), @"the plugin exports `reeve:plugin/describe@2.0.0`, which this Reeve does not know; if it was built for a newer contract, upgrade Reeve or rebuild it against this Reeve's wit/");
    let component = r#"(export "reeve:plugin/audit@1.1.0" (instance $hook))"#;
    let unknown = refusal(&Tiny { component, ..Tiny::PLAIN }.wasm());
    assert_eq!(unknown, LoadError::UnknownHook("reeve:plugin/audit@1.1.0".into()));
}

#[test]
fn an_import_that_is_not_on_offer_is_refused() {
    let importing = |interface: &str| {
        let component = &format!(r#"(import "{interface}" (instance (export "fetch" (func))))"#);
        refusal(&Tiny { component, ..Tiny::PLAIN }.wasm())
    };
    assert_snapshot!(importing("reeve:plugin/host@1.1.0"), @"the plugin needs an import that this Reeve does not offer (component imports instance `reeve:plugin/host@1.1.0`, but a matching implementation was not found in the linker: instance export `fetch` has the wrong type: function implementation is missing); if it was built for a newer contract, upgrade Reeve or rebuild it against this Reeve's wit/");
    for interface in ["acme:mail/send@0.2.0", "wasi:http/client@0.3.0"] {
        assert!(matches!(importing(interface), LoadError::UnknownImport(why) if why.contains(interface)));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn plugins_run_where_address_space_is_too_short_for_the_pool() {
    const CONFINED: &str = "REEVE_TEST_CONFINED";
    if env::var_os(CONFINED).is_some() {
        assert_eq!(version(&Sandbox::new(None).unwrap(), &Tiny::PLAIN.wasm()), "1");
        return;
    }
    // The limit is for a whole process, so the test runs itself again under it: 3 GiB, less than
    // one memory reserves by default.
    let output = Command::new("sh")
        .args(["-c", r#"ulimit -v 3145728 && exec "$0" where_address_space_is_too_short"#])
        .arg(env::current_exe().unwrap())
        .envs([(CONFINED, "1"), ("RAYON_NUM_THREADS", "2")])
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed"), "{output:?}");
}
