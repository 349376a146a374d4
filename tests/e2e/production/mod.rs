//! Replicas, telemetry, packaging, and the short form of the drills.

mod chart;
mod chart_pod;
mod drills;
mod election;
mod packaging;
mod telemetry;

use std::path::{Path, PathBuf};

fn reeve() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_reeve"))
}

fn chart_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../deploy/helm/reeve")
}
