//! Finds the programs that `./dev` installs for the tests.

use std::path::{self, PathBuf};

use anyhow::{Context, Result};

/// The folders of Reeve's cache that hold them.
const FOLDERS: &[&str] = &[
    "chromium/bin",
    "helm/bin",
    "kustomize/bin",
    "kyverno/bin",
    "registry/bin",
    "registry-clients/bin",
    "containerd/bin",
    "containers/bin",
    "containers/lib/cni",
    "containers/lib/podman",
    "opa/bin",
    "promtool/bin",
    "rclone/bin",
    "sarif/bin",
];

/// Looks for a program such as `helm`, `cosign` or `kubelet` in Reeve's cache, which has the versions that the
/// tests are written for, and then on `PATH`.
pub fn find_tool(name: &str) -> Result<PathBuf> {
    let cached = || {
        let cache = path::absolute(reeve_toolchain::cache()?).ok()?;
        FOLDERS.iter().map(|folder| cache.join(folder).join(name)).find(|program| program.exists())
    };
    let found = cached().or_else(|| reeve_local::find_program(name).ok());
    found.with_context(|| format!("cannot find {name} on PATH or in Reeve's cache; `./dev test` installs it"))
}
