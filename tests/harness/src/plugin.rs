//! Plugin files: built from source, and as the engine tells them apart.

use std::{fs, path::Path};

use anyhow::Result;
use reeve_toolchain::{Toolchain, shared_target_dir};
use sha2::{Digest, Sha256};

/// The module of a package of this workspace.
pub fn build(package: &str) -> Result<Vec<u8>> {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    Ok(fs::read(&Toolchain::find()?.build(&workspace, &[package], &shared_target_dir(&workspace))?[0])?)
}

/// The digest that `/status` shows while this file serves.
pub fn digest(wasm: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(wasm)))
}

/// The same plugin with a custom section appended: it behaves as before, but has a new digest and is compiled afresh.
pub fn new_version(wasm: &[u8], version: u32) -> Vec<u8> {
    const CUSTOM_SECTION: u8 = 0;
    const NAME: &[u8] = b"harness-version";
    // Both lengths are under 128, where LEB128 is the plain byte.
    let section = [&[NAME.len() as u8], NAME, &version.to_le_bytes()].concat();
    [wasm, &[CUSTOM_SECTION, section.len() as u8], &section].concat()
}
