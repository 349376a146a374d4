//! Changes the objects of gatekeeper-library's suites at random, asks the real `opa` for their violations, and makes
//! new suites of its answers for `reeve test`.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result};
use fastrand::Rng;
use reeve_harness::{Shell, find_tool, upstream_data};
use serde_json::{Value, json};
use tokio::process::Command;

use super::library::{documents, suites};
use crate::{binary, printed::Printed, seeded::setting};

/// Gatekeeper's own query, for each of the cases in the input.
const HOOK: &str = r#"package hook
result := [messages |
  case := input[_]
  distinct := {[r.msg, object.get(r, "details", {})] |
    data.PACKAGE.violation[r] with input as case.input with data.inventory as case.inventory}
  messages := [pair[0] | pair := distinct[_]]]"#;
/// These say what an object is, and a suite needs them.
const FIXED: [&str; 4] = ["/apiVersion", "/kind", "/metadata", "/metadata/name"];

/// The values that the library has under each key.
type Vocabulary = BTreeMap<String, Vec<Value>>;

#[tokio::test]
async fn rego_finds_the_violations_that_opa_finds_in_changed_objects() -> Result<()> {
    let Some(data) = upstream_data("gatekeeper") else { return Ok(()) };
    let (seed, variants) = (setting("REEVE_TEST_SEED", 1)?, setting("REEVE_TEST_VARIANTS", 8)?);
    let (shell, mut random, suites) = (binary::shell()?, Rng::with_seed(seed), suites(&data)?);
    let (mut total, mut violating) = (0, 0);
    for (number, (folder, tests)) in suites.iter().enumerate() {
        let template = only_rego(documents(&folder.join("template.yaml"))?.remove(0));
        let (mut cases, mut inputs) = (Vec::new(), Vec::new());
        let vocabulary = vocabulary(folder, tests)?;
        for (position, test) in tests.iter().enumerate() {
            let mut constraint = read(folder, &test["constraint"])?.remove(0);
            constraint["spec"]["match"] = json!({});
            shell.write(&format!("suites/{number}/constraint-{position}.json"), constraint.to_string())?;
            for case in items(&test["cases"]) {
                let inventory =
                    items(&case["inventory"]).map(|file| read(folder, file)).collect::<Result<Vec<_>>>()?.concat();
                let files = Vec::from_iter((0..inventory.len()).map(|at| format!("other-{}-{at}.json", cases.len())));
                for (file, other) in files.iter().zip(&inventory) {
                    shell.write(&format!("suites/{number}/{file}"), other.to_string())?;
                }
                let original = read(folder, &case["object"])?.remove(0);
                for variant in 0..=variants {
                    let mut document = original.clone();
                    let object = if original["kind"] == "AdmissionReview" {
                        &mut document["request"]["object"]
                    } else {
                        &mut document
                    };
                    (0..variant.min(random.u64(1..4))).for_each(|_| change(object, &vocabulary, &mut random));
                    let file = format!("object-{}.json", cases.len());
                    shell.write(&format!("suites/{number}/{file}"), document.to_string())?;
                    let input = json!({"review": review(&document), "parameters": parameters(&constraint, &template)});
                    inputs.push(json!({"input": input, "inventory": tree(&inventory)}));
                    cases.push((position, json!({"name": file, "object": file, "inventory": files})));
                }
            }
        }
        let answers = ask_opa(&shell, &template, &inputs).await.with_context(|| folder.display().to_string())?;
        let test = |position| {
            json!({"name": folder.file_name().map(|name| name.to_string_lossy()), "template": "template.json",
                "constraint": format!("constraint-{position}.json"), "cases": []})
        };
        let mut tests = Vec::from_iter((0..tests.len()).map(test));
        for ((position, mut case), messages) in cases.into_iter().zip(answers) {
            (total, violating) = (total + 1, violating + usize::from(!messages.is_empty()));
            case["assertions"] = assertions(&messages);
            tests[position]["cases"].as_array_mut().context("no cases")?.push(case);
        }
        shell.write(&format!("suites/{number}/template.json"), template.to_string())?;
        let suite = json!({"apiVersion": "test.gatekeeper.sh/v1alpha1", "kind": "Suite", "tests": tests});
        shell.write(&format!("suites/{number}/suite.yaml"), suite.to_string())?;
    }
    assert!((total / 4..total * 3 / 4).contains(&violating), "{violating} of {total} objects have violations");
    Printed::of(shell.reeve("test suites").output().await?, 0, seed).says(&[&format!("{total} passed")]);
    Ok(())
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn read(folder: &Path, file: &Value) -> Result<Vec<Value>> {
    documents(&folder.join(text(file)))
}

/// Leaves the template's Rego in its oldest place, and drops its CEL.
fn only_rego(mut template: Value) -> Value {
    let target = &mut template["spec"]["targets"][0];
    let rego = items(&target["code"]).find(|code| code["engine"] == "Rego").cloned();
    if let Some(code) = rego {
        *target = json!({"target": target["target"], "rego": code["source"]["rego"], "libs": code["source"]["libs"]});
    }
    template
}

/// The library has defaults only at the top of its schemas.
fn parameters(constraint: &Value, template: &Value) -> Value {
    let Some(mut parameters) = constraint["spec"]["parameters"].as_object().cloned() else { return json!({}) };
    let properties =
        template.pointer("/spec/crd/spec/validation/openAPIV3Schema/properties").and_then(Value::as_object);
    for (name, property) in properties.into_iter().flatten().filter(|(_, it)| it.get("default").is_some()) {
        parameters.entry(name).or_insert(property["default"].clone());
    }
    parameters.into()
}

/// `input.review`, as gator makes it.
fn review(document: &Value) -> Value {
    let mut review = match text(&document["kind"]) {
        "AdmissionReview" => document["request"].clone(),
        _ => json!({"object": document, "operation": "", "userInfo": {}}),
    };
    let object = review["object"].clone();
    let (group, version) = text(&object["apiVersion"]).split_once('/').unwrap_or(("", text(&object["apiVersion"])));
    review["kind"] = json!({"group": group, "version": version, "kind": object["kind"]});
    for field in ["name", "namespace"].into_iter().filter(|field| !text(&object["metadata"][field]).is_empty()) {
        review[field] = object["metadata"][field].clone();
    }
    review
}

fn tree(objects: &[Value]) -> Value {
    let mut tree = json!({});
    for object in objects {
        let scope = match text(&object["metadata"]["namespace"]) {
            "" => &mut tree["cluster"],
            namespace => &mut tree["namespace"][namespace],
        };
        scope[text(&object["apiVersion"])][text(&object["kind"])][text(&object["metadata"]["name"])] = object.clone();
    }
    tree
}

/// The messages for each input. Where the evaluation fails, the message is the kind of the failure.
async fn ask_opa(shell: &Shell, template: &Value, inputs: &[Value]) -> Result<Vec<Vec<String>>> {
    let target = &template["spec"]["targets"][0];
    let package = text(&target["rego"]).lines().find_map(|line| line.strip_prefix("package ")).context("no package")?;
    let mut opa = Command::new(find_tool("opa")?);
    opa.args(["eval", "--v0-compatible", "--input", "input.json", "data.hook.result"]);
    let hook = json!(HOOK.replace("PACKAGE", package.trim()));
    for (number, module) in items(&target["libs"]).chain([&target["rego"], &hook]).enumerate() {
        shell.write(&format!("opa/{number}.rego"), text(module))?;
        opa.args(["--data", &format!("{number}.rego")]);
    }
    shell.write("opa/input.json", json!(inputs).to_string())?;
    let mut output: Value = serde_json::from_slice(&opa.current_dir(shell.path("opa")).output().await?.stdout)?;
    match (text(&output["errors"][0]["code"]), inputs) {
        ("eval_conflict_error", [_]) => Ok(vec![vec!["eval_conflict_error".into()]]),
        ("eval_conflict_error", _) => {
            let (first, second) = inputs.split_at(inputs.len() / 2);
            let first = Box::pin(ask_opa(shell, template, first)).await?;
            Ok([first, Box::pin(ask_opa(shell, template, second)).await?].concat())
        }
        _ => serde_json::from_value(output["result"][0]["expressions"][0]["value"].take()).context(output.to_string()),
    }
}

/// Just these messages, each as often as it is listed.
fn assertions(messages: &[String]) -> Value {
    let each = messages.iter().map(|message| {
        let escaped: String = message.chars().map(|letter| format!("\\x{{{:x}}}", u32::from(letter))).collect();
        let pattern = if message == "eval_conflict_error" { escaped } else { format!("^{escaped}$") };
        json!({"message": pattern, "violations": messages.iter().filter(|other| *other == message).count()})
    });
    [json!({"violations": messages.len()})].into_iter().chain(each).collect()
}

fn vocabulary(folder: &Path, tests: &[Value]) -> Result<Vocabulary> {
    let mut vocabulary = Vocabulary::new();
    for case in tests.iter().flat_map(|test| items(&test["cases"])) {
        let object = read(folder, &case["object"])?.remove(0);
        for (pointer, value) in places(&object, "") {
            vocabulary.entry(key_of(&pointer).into()).or_default().push(value.clone());
        }
    }
    Ok(vocabulary)
}

fn key_of(pointer: &str) -> &str {
    pointer
        .trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '/')
        .rsplit('/')
        .next()
        .unwrap_or_default()
}

/// Each value below this one, with its JSON pointer.
fn places<'a>(value: &'a Value, pointer: &str) -> Vec<(String, &'a Value)> {
    let fields = value.as_object().into_iter().flatten().map(|(key, field)| (key.replace('/', "~1"), field));
    let parts = fields.chain(items(value).enumerate().map(|(index, item)| (index.to_string(), item)));
    let below =
        |(key, part)| [vec![(format!("{pointer}/{key}"), part)], places(part, &format!("{pointer}/{key}"))].concat();
    parts.flat_map(below).collect()
}

/// Removes a part of the object, repeats it, or puts another value in its place.
fn change(object: &mut Value, vocabulary: &Vocabulary, random: &mut Rng) {
    let odd =
        json!([null, true, false, 0, 1.5, -1, 65536, "", "*", "0.5", "1.1Gi", "100m", "2G", "é/x:y", [], {}, ["ALL"]]);
    let pointers = places(object, "").into_iter().map(|(pointer, _)| pointer);
    let pointers = pointers.filter(|pointer| !FIXED.contains(&pointer.as_str()) && pointer != "/metadata/namespace");
    let Some(path) = random.choice(Vec::from_iter(pointers)) else { return };
    let known = vocabulary.get(key_of(&path)).and_then(|values| random.choice(values));
    let operation = match (random.u8(..6), known) {
        (0 | 1, _) => json!({"op": "remove", "path": path}),
        (2, _) => json!({"op": "copy", "from": path, "path": path}),
        (3 | 4, Some(value)) => json!({"op": "add", "path": path, "value": value}),
        _ => json!({"op": "replace", "path": path, "value": odd[random.usize(..items(&odd).count())]}),
    };
    json_patch::patch(object, &[serde_json::from_value(operation).unwrap()]).unwrap();
}
