//! Has the program in `tests/peers` time Cedar and regorus on the roles and requests that Reeve gets.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use reeve_contract::Question;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::process::Command;

use crate::roles;

const MANIFEST: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../peers/Cargo.toml");

/// The mean time of a decision.
#[derive(Deserialize, Serialize)]
pub(crate) struct Peers {
    pub cedar_ns: u128,
    pub regorus_ns: u128,
}

/// The first call builds the program, in a folder beside `reeve`.
pub(crate) async fn time(reeve: &Path, roles: usize, requests: &[(Question, bool)]) -> Result<Peers> {
    let request = |(Question { subject, verb, group, resource, namespace, .. }, allowed): &(Question, bool)| {
        let user = &subject.user;
        json!({"user": user, "verb": verb, "group": group, "resource": resource, "namespace": namespace, "allowed": allowed})
    };
    let workload = json!({
        "roles": Value::from_iter((0..roles).map(roles::role)),
        "bindings": Value::from_iter((0..roles).map(|index| roles::binding(index, &roles::user(index)))),
        "requests": Value::from_iter(requests.iter().map(request)),
    });
    let file = NamedTempFile::with_prefix("reeve-workload-")?;
    std::fs::write(&file, workload.to_string())?;

    let mut cargo = Command::new("cargo");
    cargo.args(["run", "--release", "--locked", "--example", "peers", "--manifest-path", MANIFEST]);
    cargo.arg("--target-dir").arg(reeve.with_file_name("peers")).arg("--").arg(file.path());
    let running = cargo.stdout(Stdio::piped()).kill_on_drop(true).spawn().context("cannot run cargo")?;
    let output = running.wait_with_output().await?;
    ensure!(output.status.success(), "the peers failed ({})", output.status);
    Ok(serde_json::from_slice(&output.stdout)?)
}
