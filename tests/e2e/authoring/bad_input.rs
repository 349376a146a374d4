//! Each mistake gets one line with the next step, and changes no file.

use std::process::Command;

use reeve_harness::plugin;

use super::desk::{Desk, assert_says, printed};

#[track_caller]
fn assert_refused(desk: &Desk, code: i32, command: &mut Command, parts: &[&str]) {
    let before = desk.files();
    let (stdout, stderr) = printed(code, command);
    assert_eq!((&*stdout, stderr.lines().count()), ("", 1), "{stderr}");
    assert_says(&stderr, parts);
    assert!(desk.files() == before, "files changed, though it said: {stderr}");
}

#[test]
fn a_bad_name_makes_nothing() {
    let desk = Desk::new();
    for name in ["Owners", "my_policy", "../up", "a.b", "9lives", "a-", "", &"a".repeat(64)] {
        assert_refused(&desk, 2, desk.reeve("plugin new").arg(name), &["can't name a plugin; use up to 63 lower-case"]);
    }
    assert_refused(&desk, 2, &mut desk.reeve("plugin new serde"), &["choose another"]);
    desk.exits_with(0, &format!("plugin new {}", "a".repeat(63)));
}

#[test]
fn what_exists_is_not_made_again_and_what_is_no_plugin_is_not_built() {
    let desk = Desk::new();
    desk.write("folder/src/lib.rs", "mine");
    desk.write("file", "mine");
    for name in ["folder", "file"] {
        assert_refused(&desk, 2, desk.reeve("plugin new").arg(name), &[name, "already exists; choose another name"]);
    }
    assert_refused(&desk, 2, &mut desk.reeve("plugin build folder"), &["holds no plugin", "reeve plugin new NAME"]);
}

#[test]
fn an_installation_is_not_taken_for_its_plugin_directory() {
    let desk = Desk::new();
    desk.exits_with(0, "plugin new owners");
    desk.exits_with(0, "init site --only pod-security");
    assert_refused(&desk, 2, &mut desk.reeve("plugin build owners --out site"), &["use --out site/plugins"]);
}

#[test]
fn a_missing_toolchain_is_named_with_the_command_that_suits_the_machine() {
    let desk = Desk::without_tools();
    for language in ["rust", "js", "python"] {
        desk.exits_with(0, &format!("plugin new {language} --lang {language}"));
        desk.write(&format!("{language}/{language}.wasm"), "the last build");
    }
    let assert_advised = |arguments: &str, parts: &[&str]| {
        assert_refused(&desk, 1, desk.reeve(arguments).env("PATH", desk.path("bin")), parts);
    };
    assert_advised("plugin build rust", &["can't find a Rust toolchain", "install Rust from"]);
    assert_advised("plugin build js", &["can't find Node.js", "install it from"]);
    assert_advised("plugin test python", &["can't find Python", "install it from"]);

    desk.write("bin/rustup", "");
    assert_advised("plugin build rust", &["; run `rustup target add wasm32-unknown-unknown`\n"]);

    desk.write("bin/mamba", "");
    for (language, folder) in [("rust", "rust-wasm"), ("js", "node"), ("python", "python")] {
        let place = desk.cache().join(folder).display().to_string();
        assert_advised(&format!("plugin build {language}"), &["; run `mamba create --yes --prefix ", &place]);
    }
}

#[test]
fn a_malformed_case_is_found_before_the_build_and_is_not_updated() {
    let desk = Desk::new();
    desk.exits_with(0, "plugin new owners");
    desk.edit("owners/cases/examples.yaml", "expect: allow", "expcet: allow");
    let parts = ["owners/cases/examples.yaml:10:5: cases[0].expcet: unknown key; did you mean `expect`?"];
    assert_refused(&desk, 1, &mut desk.reeve("plugin test owners --update"), &parts);
}

#[test]
fn a_plugin_for_a_newer_contract_asks_for_a_newer_reeve() {
    let (desk, mut module) = (Desk::new(), plugin::build("default-labels").unwrap());
    while let Some(at) = module.windows(6).position(|bytes| bytes == b"@1.0.0") {
        module[at + 1] = b'2';
    }
    desk.copy_policy("default-labels");
    desk.write("plugins/default-labels.wasm", module);
    for arguments in [
        "plugin inspect plugins/default-labels.wasm",
        "plugin grant default-labels",
        "plugin test default-labels --update --module plugins/default-labels.wasm",
    ] {
        let parts = ["plugins/default-labels.wasm: ", "built for a newer contract, upgrade Reeve"];
        assert_refused(&desk, 1, &mut desk.reeve(arguments), &parts);
    }
}
