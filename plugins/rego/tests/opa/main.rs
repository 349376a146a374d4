//! Runs the same Rego here and in the real `opa`, and compares the answers.

mod builtins;
mod generated;
mod language;
mod mangled;
mod numbers;

use std::{env, fs, process::Command};

use serde_json::Value;

/// Runs `opa` in a folder with these files. The error is what it printed.
fn opa(arguments: &[&str], files: &[(&str, &str)]) -> Result<Value, String> {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    let cached = reeve_toolchain::cache().map(|cache| cache.join("opa/bin/opa")).filter(|program| program.exists());
    let mut command = Command::new(cached.unwrap_or("opa".into()));
    let output = command.args(arguments).current_dir(&folder).env("TZ", "UTC").output();
    let output = output.expect("cannot run opa; `./dev test` installs it");
    let printed = || String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned();
    serde_json::from_slice(&output.stdout).ok().filter(|_| output.status.success()).ok_or_else(printed)
}

/// The value of a query, which must be defined.
fn evaluate(query: &str, files: &[(&str, &str)]) -> Result<Value, String> {
    let mut arguments = vec!["eval", "--v0-compatible", query];
    files
        .iter()
        .for_each(|&(name, _)| arguments.extend([if name == "input.json" { "--input" } else { "--data" }, name]));
    Ok(opa(&arguments, files)?["result"][0]["expressions"][0]["value"].take())
}

/// JSON in which equal numbers are equal however they were written.
fn normal(value: &Value) -> Value {
    match value {
        Value::Number(number) => {
            let is_whole = |float: &f64| float.fract() == 0.0 && float.abs() < 1e15;
            number.as_f64().filter(is_whole).map_or_else(|| value.clone(), |whole| (whole as i64).into())
        }
        Value::Array(items) => items.iter().map(normal).collect(),
        Value::Object(fields) => fields.iter().map(|(key, value)| (key.clone(), normal(value))).collect(),
        _ => value.clone(),
    }
}

fn to_json(value: &reeve_rego::Value) -> Value {
    normal(&serde_json::from_str(&value.to_json_str_compact().unwrap()).unwrap())
}

/// A seed or a size, which the environment may change for a longer run.
fn setting(variable: &str, default: u64) -> u64 {
    env::var(variable).map_or(default, |text| text.parse().expect(variable))
}
