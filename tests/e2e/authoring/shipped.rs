//! The cases beside each plugin and policy of this workspace.

use std::{fs, path::Path};

use reeve_harness::plugin;

use super::fixture::{Fixture, printed};
use crate::binary::CHECKOUT;

/// The names of the folders in one of the checkout's that hold this file, and a plugin config.
fn projects(parent: &str, file: &str) -> Vec<String> {
    let parent = Path::new(CHECKOUT).join(parent);
    let names = fs::read_dir(&parent).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let is_project =
        |name: &String| [file, &format!("{name}.yaml")].iter().all(|it| parent.join(name).join(it).exists());
    let names: Vec<_> = names.filter(is_project).collect();
    assert!(!names.is_empty(), "nothing in {} has {file}", parent.display());
    names
}

#[test]
fn each_rust_plugin_passes_its_cases() {
    let fixture = Fixture::new();
    fixture.exits_with(0, "init .");
    fixture.exits_with(0, "init . --only admission-policy,gatekeeper,kyverno,pod-security");
    for parent in ["plugins", "policies"] {
        for name in projects(parent, "Cargo.toml") {
            let module = format!("plugins/{name}.wasm");
            if !fixture.path(&module).exists() {
                fixture.write(&module, plugin::build(&name).unwrap());
            }
            let folder = Path::new(CHECKOUT).join(parent).join(name);
            printed(0, fixture.reeve(&format!("plugin test --module {module}")).arg(folder));
        }
    }
}

#[test]
fn each_javascript_and_python_policy_builds_and_passes_its_cases() {
    let fixture = Fixture::with_own_code();
    for name in ["plugin.js", "plugin.py"].into_iter().flat_map(|source| projects("policies", source)) {
        fixture.copy_policy(&name);
        fixture.exits_with(0, &format!("plugin test {name}"));
    }
}
