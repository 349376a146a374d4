//! The server of `reeve ui` beside a local engine: whom it answers, and the data of each view.

mod guard;
mod views;

use anyhow::{Context, Result};
use reeve_harness::Engine;
use serde_json::Value;

use crate::{binary, printed::Printed};

pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The item of a list that has this value in a field, or null.
pub(crate) fn with<'a>(items: &'a Value, field: &str, value: &str) -> &'a Value {
    list(items).iter().find(|item| item[field] == value).unwrap_or(&Value::Null)
}

/// Gives the command with this label to a shell, in another directory than the engine's. It must succeed.
pub(crate) async fn paste(engine: &Engine, commands: &Value, label: &str) -> Result<Printed> {
    let line = with(commands, "label", label)["line"].as_str().with_context(|| format!("no {label} in {commands}"))?;
    let mut shell = tokio::process::Command::new("/bin/sh");
    let path = format!("{}:/usr/bin:/bin", binary::path().parent().context("it has no folder")?.display());
    shell.args(["-c", line]).current_dir("/").env_clear().env("PATH", path).env("HOME", engine.home());
    Ok(Printed::of(shell.kill_on_drop(true).output().await?, 0, line))
}
