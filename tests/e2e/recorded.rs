//! Finding, asking for and replaying an engine's recordings.

use std::{fs, path::PathBuf};

use anyhow::{Result, ensure};
use reeve_harness::{Engine, eventually};
use serde_json::Value;

/// Oldest first.
pub(crate) fn files(engine: &Engine, plugin: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(engine.directory().join(".reeve/recordings").join(plugin)).into_iter().flatten();
    let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "json"));
    files.sort();
    files
}

/// Waits for the recording of a call that failed with these words, and returns its path.
pub(crate) async fn of_failure(engine: &Engine, plugin: &str, words: &str) -> Result<String> {
    let fits = |file: &PathBuf| {
        let recording: Value = serde_json::from_slice(&fs::read(file).unwrap_or_default()).unwrap_or_default();
        recording["failure"].as_str().is_some_and(|failure| failure.contains(words))
    };
    let what = format!("a recording of {words:?}");
    let found = eventually(&what, async || Ok(files(engine, plugin).into_iter().find(fits)));
    Ok(found.await.map_err(|error| engine.explain(error))?.display().to_string())
}

/// Runs `reeve plugin record`, and has calls made until it ends. Returns the first file.
pub(crate) async fn on_request(engine: &Engine, arguments: &[&str], mut call: impl AsyncFnMut()) -> Result<String> {
    let command = [&["plugin", "record"], arguments].concat();
    let output = tokio::select! {
        output = engine.cli(&command) => output?,
        never = eventually("the command to end", async || { call().await; Ok(None) }) => never?,
    };
    ensure!(output.status.success(), "{output:?}");
    Ok(String::from_utf8(output.stdout)?.lines().next().unwrap_or_default().to_owned())
}

/// The result, which must be the recorded one, and for a failed call the engine's own.
pub(crate) async fn replay(engine: &Engine, file: &str) -> Result<Value> {
    let output = engine.cli(&["replay", file, "--json"]).await?;
    ensure!(output.status.success(), "{output:?}");
    let mut report: Value = serde_json::from_slice(&output.stdout)?;
    ensure!(report["unrecorded"] == Value::Array(Vec::new()), "{report:#}");
    ensure!(report["failure"].is_null() == report["result"]["error"].is_null(), "{report:#}");
    Ok(report["result"].take())
}

/// Makes a case of it, sees `reeve plugin test` pass it, and returns its text.
pub(crate) async fn as_case(engine: &Engine, plugin: &str, file: &str) -> Result<String> {
    let folder = tempfile::tempdir()?;
    let (project, module) = (folder.path().display().to_string(), engine.plugin_path(plugin));
    fs::write(folder.path().join("package.json"), format!(r#"{{"name": "{plugin}"}}"#))?;
    fs::write(folder.path().join("plugin.js"), "")?;
    fs::copy(module.with_extension("yaml"), folder.path().join(format!("{plugin}.yaml")))?;
    let (case, module) = (format!("{project}/cases/recorded.yaml"), module.display().to_string());
    for command in [["replay", file, "--case", &case].as_slice(), &["plugin", "test", &project, "--module", &module]] {
        let output = engine.cli(command).await?;
        ensure!(output.status.success(), "{output:?}");
    }
    Ok(fs::read_to_string(case)?)
}
