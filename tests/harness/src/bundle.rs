//! Sets of manifests to install.

use std::path::Path;

use anyhow::Result;
use reeve_formats::{Manifest, Names};

/// A small application with its operator, in an order that could hardly be worse.
pub const SHOP: &str = include_str!("../bundles/shop.yaml");

pub fn read(path: &Path) -> Result<Vec<Manifest>> {
    Ok(reeve_formats::manifests_at(path, Names::Required)?.into_iter().map(|(_, manifest)| manifest).collect())
}

/// A stream of JSON objects.
pub fn shuffled(manifests: &[Manifest], seed: u64) -> String {
    let mut documents: Vec<_> = manifests.iter().map(|manifest| manifest.value.to_string()).collect();
    fastrand::Rng::with_seed(seed).shuffle(&mut documents);
    documents.join("\n")
}
