//! Holds the helpers of the three SDKs to the same answers: those of cases.yaml, and each other's on random input.
//!
//! JavaScript and Python run natively here, since compiling a module of theirs takes much longer.

mod answer;
mod random;

use std::{
    collections::BTreeMap,
    env,
    io::Write,
    process::{Command, Stdio},
};

use reeve_contract::Fields;
use serde_json::{Value, json};

/// The name of a helper, and its input.
type Question = (String, Value);

/// The answers of each language.
fn ask(questions: &[Question]) -> [(&'static str, Vec<Value>); 3] {
    [
        ("Rust", questions.iter().map(answer::of).collect()),
        ("JavaScript", javascript(questions)),
        ("Python", python(questions)),
    ]
}

fn javascript(questions: &[Question]) -> Vec<Value> {
    run(Command::new("node").arg("tests/helpers/answer.js"), questions)
}

fn python(questions: &[Question]) -> Vec<Value> {
    run(Command::new("python3").args(["-B", "tests/helpers/answer.py"]), questions)
}

fn run(script: &mut Command, questions: &[Question]) -> Vec<Value> {
    script.env("PYTHONPATH", "python").stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = script.spawn().unwrap_or_else(|error| panic!("cannot run {script:?}: {error}"));
    child.stdin.take().unwrap().write_all(json!(questions).to_string().as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{script:?} failed");
    let answers: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(answers.len(), questions.len());
    answers
}

#[track_caller]
fn assert_all_answer(questions: &[Question], expected: &[Value]) {
    let mut differences = Vec::new();
    for (language, answers) in ask(questions) {
        for (((helper, input), expected), answer) in questions.iter().zip(expected).zip(answers) {
            if answer != *expected {
                differences.push(format!("{language}: {helper} of {input}\n  is  {answer}\n  not {expected}"));
            }
        }
    }
    let first = differences[..differences.len().min(20)].join("\n");
    assert!(differences.is_empty(), "{} answers differ:\n{first}", differences.len());
}

#[test]
fn each_sdk_gives_the_answers_of_the_table() {
    let table: BTreeMap<String, Value> = serde_saphyr::from_str(include_str!("cases.yaml")).unwrap();
    let (mut questions, mut expected) = (Vec::new(), Vec::new());
    for (helper, rows) in table.iter().filter(|(helper, _)| *helper != "anchors") {
        for row in rows.as_array().unwrap() {
            questions.push((helper.clone(), row[0].clone()));
            expected.push(row[1].clone());
        }
    }
    assert_all_answer(&questions, &expected);
}

/// Rust checks a type instead of a read, which the contract's own tests cover.
#[test]
fn javascript_and_python_refuse_to_read_a_field_that_is_not_declared() {
    let pod =
        json!({"spec": {"hostPID": true, "containers": [{"image": "a", "name": "b"}]}, "status": {"a": {"b": 1}}});
    let fields = Fields::of_object(["/spec/containers/*/image", "/spec/nodeName", "/status/*", "/data/a"]).unwrap();
    let cut = fields.announce(&fields.cut(&pod.to_string()).unwrap());
    let forged = json!({"$fields": {"kind": true}, "spec": 1}).to_string();
    let undeclared = |pointer| json!({"error": format!("{pointer} is not among the declared fields")});
    let in_part =
        |place| json!({"error": format!("only some fields of {place} are declared, so it can't be read whole")});
    let rows = [
        (&cut, json!(["spec", "containers", 0, "image"]), json!("a")),
        (&cut, json!(["status"]), pod["status"].clone()),
        (&cut, json!(["spec", "nodeName"]), Value::Null),
        (&cut, json!(["data", "a"]), Value::Null),
        (&cut, json!(["spec", "hostPID"]), undeclared("/spec/hostPID")),
        (&cut, json!(["spec", "containers", 0, "name"]), undeclared("/spec/containers/*/name")),
        (&cut, json!(["metadata2"]), undeclared("/metadata2")),
        (&cut, json!(["spec"]), in_part("/spec")),
        (&cut, json!(["spec", "containers"]), in_part("/spec/containers/*")),
        (&cut, json!([]), in_part("the object")),
        (&forged, json!(["spec"]), json!(1)),
    ];
    let questions = Vec::from_iter(rows.iter().map(|(text, path, _)| ("field".to_owned(), json!([text, path]))));
    let expected = rows.map(|(.., answer)| answer);
    assert_eq!([javascript(&questions), python(&questions)], [expected.clone(), expected]);
}

/// REEVE_HELPER_SEED and REEVE_HELPER_ROUNDS are for longer runs.
#[test]
fn the_sdks_agree_on_random_input() {
    let setting = |name, default| env::var(name).map_or(default, |text| text.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(setting("REEVE_HELPER_SEED", 1));
    let rounds = 0..setting("REEVE_HELPER_ROUNDS", 1000);
    let questions = Vec::from_iter(rounds.flat_map(|_| random::questions(&mut random)));
    let expected = Vec::from_iter(questions.iter().map(answer::of));

    for helper in ["quantity", "arithmetic", "image", "selector"] {
        let answers = || questions.iter().zip(&expected).filter(|((asked, _), _)| asked == helper);
        let accepted = answers().filter(|(_, answer)| answer["error"].is_null()).count();
        assert!(accepted * 10 > answers().count(), "too little of the input for {helper} is valid");
    }
    for ((_, pair), operations) in questions.iter().zip(&expected).filter(|((helper, _), _)| helper == "diff") {
        let mut patched = pair[0].clone();
        json_patch::patch(&mut patched, &serde_json::from_value::<json_patch::Patch>(operations.clone()).unwrap())
            .unwrap();
        assert_eq!(patched, pair[1], "{operations} was made from {pair}");
    }
    assert_all_answer(&questions, &expected);
}
