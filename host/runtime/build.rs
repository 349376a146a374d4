//! Builds the bundled plugins from source, for `builtin:NAME` and for `reeve init` to write out.

use std::{env, fs, path::PathBuf, process::ExitCode};

use reeve_toolchain::{Toolchain, shared_target_dir};

/// Each group is built apart. Cargo would otherwise give every module the features that a language's crates turn on.
const GROUPS: [&[&str]; 2] = [
    &[
        "apply-order",
        "chaos",
        "etcd-cluster",
        "secret-replication",
        "kube-rbac",
        "api-rbac",
        "api-schemas",
        "pod-security",
    ],
    &["admission-policy", "gatekeeper", "kyverno"],
];
const LIBRARIES: [&str; 8] = [
    "plugins/sdk",
    "plugins/cel",
    "plugins/cel-policy",
    "plugins/gotime",
    "plugins/jmespath",
    "plugins/pod-security-standards",
    "plugins/re2",
    "plugins/rego",
];
/// What the plugins are built from, beside their own sources and the libraries'.
const SHARED_INPUTS: [&str; 4] = ["Cargo.lock", "Cargo.toml", "contract", "wit"];

fn main() -> ExitCode {
    build().inspect_err(|error| eprintln!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn build() -> Result<(), Box<dyn std::error::Error>> {
    let workspace = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("../..");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let sources = GROUPS.concat().into_iter().flat_map(|name| [format!("plugins/{name}"), format!("policies/{name}")]);
    let sources = sources.chain(LIBRARIES.map(String::from)).filter(|package| workspace.join(package).is_dir());
    let sources = sources.flat_map(|package| ["Cargo.toml", "src"].map(|part| format!("{package}/{part}")));
    for input in sources.chain(SHARED_INPUTS.map(String::from)) {
        println!("cargo::rerun-if-changed={}", workspace.join(input).display());
    }
    for group in GROUPS {
        let modules = Toolchain::find()?.build(&workspace, group, &shared_target_dir(&workspace))?;
        for (name, module) in group.iter().zip(modules) {
            fs::copy(module, out.join(format!("{name}.wasm")))?;
        }
    }
    Ok(())
}
