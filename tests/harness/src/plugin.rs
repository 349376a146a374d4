//! Plugin files: built from source, and as the engine tells them apart.

use std::{fs, path::Path, process::Command};

use anyhow::{Context, Result, ensure};
use reeve_toolchain::{Toolchain, shared_target_dir};
use sha2::{Digest, Sha256};

use crate::skip;

/// The commit of release 0.1.
pub(crate) const RELEASE: &str = "c98c77f";

/// The module of a package of this workspace.
pub fn build(package: &str) -> Result<Vec<u8>> {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    Ok(fs::read(&Toolchain::find()?.build(&workspace, &[package], &shared_target_dir(&workspace))?[0])?)
}

/// The module of a package as release 0.1 has it. It is built from that commit once, and then kept in the cache.
pub fn released(package: &str) -> Result<Vec<u8>> {
    let folder = reeve_toolchain::cache().context("there is no cache folder")?.join("released");
    let kept = folder.join(format!("{package}-{RELEASE}.wasm"));
    if let Ok(module) = fs::read(&kept) {
        return Ok(module);
    }
    let sources = tempfile::tempdir()?;
    let (archive, mut git) = (sources.path().join("sources.tar"), Command::new("git"));
    git.args(["archive", RELEASE, "--output"]).arg(&archive);
    if !git.current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")).output()?.status.success() {
        skip::announce(&format!(
            "this checkout lacks the commit {RELEASE}, so today's {package} takes the place of the release's"
        ));
        return build(package);
    }
    ensure!(Command::new("tar").arg("-xf").arg(&archive).current_dir(&sources).status()?.success(), "tar failed");
    let module = fs::read(&Toolchain::find()?.build(sources.path(), &[package], &sources.path().join("target"))?[0])?;
    fs::create_dir_all(folder)?;
    reeve_formats::write_atomically(&kept, &module, 0o644)?;
    Ok(module)
}

/// The digest that `/status` shows while this file serves.
pub fn digest(wasm: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(wasm)))
}

/// The same plugin with a custom section appended: it behaves as before, but has a new digest. An engine that has
/// compiled the plugin reuses that code.
pub fn new_version(wasm: &[u8], version: u32) -> Vec<u8> {
    with_section(wasm, "harness-version", &version.to_le_bytes())
}

/// Like [`new_version`], but it is compiled afresh, as a Rust plugin is after an edit. It must be a core module.
pub fn recompiled_version(wasm: &[u8], version: u32) -> Vec<u8> {
    const MODULE_NAME: u8 = 0;
    let name = format!("version-{version}");
    with_section(wasm, "name", &[&[MODULE_NAME, name.len() as u8 + 1, name.len() as u8], name.as_bytes()].concat())
}

fn with_section(wasm: &[u8], name: &str, contents: &[u8]) -> Vec<u8> {
    const CUSTOM_SECTION: u8 = 0;
    // Both lengths are under 128, where LEB128 is the plain byte.
    let section = [&[name.len() as u8], name.as_bytes(), contents].concat();
    [wasm, &[CUSTOM_SECTION, section.len() as u8], &section].concat()
}
