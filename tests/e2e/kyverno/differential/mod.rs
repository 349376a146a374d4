//! Makes rules and objects at random, asks the real `kyverno` for its results, and makes tests of its answers for
//! `reeve test`. The generators keep clear of the differences that docs/reference/plugins/kyverno-rules.md lists.

mod patches;
mod patterns;
mod pods;

use std::{collections::BTreeSet, fs, path::PathBuf};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use reeve_harness::{Shell, find_tool};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::{binary, seeded::setting};

/// One policy, and the objects that it is tried on.
struct Trial {
    /// Each has no name yet. One with no `match` is for all the objects.
    rules: Vec<Value>,
    objects: Vec<Value>,
}

type Generator = fn(&mut Rng) -> Trial;

/// Each with the results that it must give often enough to be a test of them.
const GENERATORS: [(&str, Generator, &[&str]); 3] = [
    ("patterns", patterns::trial, &["pass", "fail", "skip"]),
    ("pods", pods::trial, &["pass", "fail"]),
    ("patches", patches::trial, &["pass", "skip", "error"]),
];

#[tokio::test]
async fn random_rules_give_the_results_messages_and_objects_that_kyverno_gives() -> Result<()> {
    let (seed, rounds) = (setting("REEVE_TEST_SEED", 1)?, setting("REEVE_TEST_ROUNDS", 1)?);
    let (shell, mut random) = (binary::shell()?, Rng::with_seed(seed));
    for round in 0..rounds {
        for (name, generate, common) in GENERATORS {
            let label = format!("seed {seed}, round {round}, {name}");
            let trial = generate(&mut random);
            write(&shell, name, &trial)?;
            let results = ask_kyverno(&shell, name).await.context(label.clone())?;
            for verdict in common {
                let count = results.iter().filter(|result| result["result"] == *verdict).count();
                assert!(count * 50 > results.len(), "{label}: only {count} of {} are {verdict}", results.len());
            }
            compare(&shell, name, &trial, &results).await.context(label)?;
        }
    }
    Ok(())
}

fn pick(random: &mut Rng, choices: Value) -> Value {
    choices[random.usize(..items(&choices).count())].clone()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Rules are named `r0`, `r1` and so on, and objects `o0`, `o1` and so on.
fn write(shell: &Shell, folder: &str, trial: &Trial) -> Result<()> {
    let mut rules = trial.rules.clone();
    for (index, rule) in rules.iter_mut().enumerate() {
        rule["name"] = format!("r{index}").into();
        rule["match"]["resources"]["kinds"] = json!([trial.objects[0]["kind"]]);
    }
    let annotations = json!({"pod-policies.kyverno.io/autogen-controllers": "none"});
    let policy = json!({"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy",
        "metadata": {"name": "random", "annotations": annotations},
        "spec": {"validationFailureAction": "Enforce", "rules": rules}});
    shell.write(&format!("{folder}/policies/random.yaml"), policy.to_string())?;
    let documents = trial.objects.iter().cloned().enumerate().map(|(index, mut object)| {
        object["metadata"]["name"] = format!("o{index}").into();
        object["metadata"]["namespace"] = "default".into();
        format!("---\n{object}\n")
    });
    shell.write(&format!("{folder}/objects.yaml"), String::from_iter(documents))
}

/// The results of its report. It leaves each patched object in `patched/`.
async fn ask_kyverno(shell: &Shell, folder: &str) -> Result<Vec<Value>> {
    let patched = shell.path(folder).join("patched");
    if patched.exists() {
        fs::remove_dir_all(&patched)?;
    }
    let arguments = "apply policies --resource objects.yaml --continue-on-fail --policy-report --output-format json";
    let mut kyverno = Command::new(find_tool("kyverno")?);
    kyverno.args(arguments.split(' ')).args(["--output", "patched"]).env_clear().current_dir(shell.path(folder));
    let output = kyverno.output().await?;
    let printed = String::from_utf8_lossy(&output.stdout);
    let report = printed.find('{').map(|start| &printed[start..]);
    let report = report.with_context(|| format!("{printed}\n{}", String::from_utf8_lossy(&output.stderr)))?;
    let mut results: Vec<Value> = serde_json::from_value(serde_json::from_str::<Value>(report)?["results"].take())?;
    let read = |path: PathBuf| anyhow::Ok(reeve_formats::documents(&path.to_string_lossy(), &fs::read(&path)?)?);
    let objects = read(shell.path(folder).join("objects.yaml"))?;
    for result in &mut results {
        // Kyverno counts a new order of keys as a change.
        if text(&result["message"]).starts_with("mutated ") {
            let after = read(patched.join(format!("{}-mutated.yaml", names(result).1)))?;
            if after.first().is_some_and(|after| objects.contains(after)) {
                result["result"] = "skip".into();
            }
        }
        // Kyverno calls a violation an error if the pattern also has an anchor whose key the object lacks.
        if text(&result["message"]).contains("execution error") {
            *result = json!({"result": "fail", "rule": result["rule"], "resources": result["resources"]});
        }
    }
    results.sort_by(|a, b| expectation_of(a).cmp(&expectation_of(b)));
    Ok(results)
}

/// The results that agree in this are one entry of a test.
fn expectation_of(result: &Value) -> (&str, &str) {
    (text(&result["rule"]), text(&result["result"]))
}

fn names(result: &Value) -> (&str, &str) {
    (text(&result["rule"]), text(&result["resources"][0]["name"]))
}

/// The rule and the object, for the message of a difference.
fn show(trial: &Trial, (rule, object): (&str, &str)) -> String {
    let find = |list: &[Value], name: &str| list.get(name.get(1..)?.parse::<usize>().ok()?).cloned();
    format!("{}\n{}", json!(find(&trial.rules, rule)), json!(find(&trial.objects, object)))
}

/// `reeve test` shows a message only for a case that fails, so each failure is written down as a pass.
async fn compare(shell: &Shell, folder: &str, trial: &Trial, results: &[Value]) -> Result<()> {
    let expectations = results.chunk_by(|a, b| expectation_of(a) == expectation_of(b)).map(|alike| {
        let result = &alike[0];
        let (rule, object) = names(result);
        let objects = Vec::from_iter(alike.iter().map(|result| names(result).1));
        let is_patch = trial.rules[0]["mutate"].is_object() && result["result"] == "pass";
        json!({"policy": "random", "rule": rule, "kind": trial.objects[0]["kind"], "resources": objects,
            "result": if result["result"] == "fail" { "pass" } else { text(&result["result"]) },
            "patchedResources": if is_patch { format!("patched/{object}-mutated.yaml") } else { String::new() }})
    });
    let test = json!({"apiVersion": "cli.kyverno.io/v1alpha1", "kind": "Test", "metadata": {"name": folder},
        "policies": ["policies/random.yaml"], "resources": ["objects.yaml"], "results": Vec::from_iter(expectations)});
    shell.write(&format!("{folder}/kyverno-test.yaml"), test.to_string())?;
    let output = shell.reeve(&format!("test {folder} -o json")).output().await?;
    let rows: Vec<Value> = serde_json::from_slice(&output.stdout).with_context(|| format!("{output:?}"))?;
    ensure!(rows.len() == results.len(), "{} cases ran, of {}: {:?}", rows.len(), results.len(), rows.first());
    let differences = rows.iter().zip(results).filter(|(row, result)| !agrees(row, result)).map(|(row, result)| {
        let case = show(trial, names(result));
        format!("{case}\nKyverno: {} {}\nReeve: {}", result["result"], result["message"], row["message"])
    });
    let differences = Vec::from_iter(differences);
    let first = differences[..differences.len().min(5)].join("\n\n");
    ensure!(differences.is_empty(), "{} differences, such as:\n\n{first}", differences.len());
    Ok(())
}

fn agrees(row: &Value, result: &Value) -> bool {
    if result["result"] != "fail" {
        return row["result"] == "pass";
    }
    let theirs = text(&result["message"]);
    // Kyverno names no path for a pattern that it calls an error.
    let has_no_path = theirs.is_empty() || theirs.contains("] failed: ");
    let ours = text(&row["message"]).strip_prefix("expected pass, found fail\n");
    ours.is_some_and(|ours| has_no_path || pieces(ours) == pieces(theirs))
}

/// Kyverno shuffles the checks and the fields that an exclusion leaves.
fn pieces(message: &str) -> BTreeSet<&str> {
    let checks = message.split("(Forbidden").map(|check| check.trim_end_matches("])"));
    checks.flat_map(|check| check.split("field error list: [")).flat_map(|list| list.split(", ")).collect()
}
