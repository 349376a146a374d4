//! reeve-cel against the API server, one expression at a time.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use reeve_cel::{Environment, Input, Validator};
use reeve_harness::eventually;
use serde_json::{Value, json};

use super::{expressions, schemas, server::Server};
use crate::seeded::setting;

const CASES: &str = include_str!("../../../plugins/cel/tests/cases.txt");
const OBJECT: &str = include_str!("../../../plugins/cel/tests/object.json");
/// The errors that are worded exactly alike.
const SAME_WORDS: [&str; 6] = ["no such key", "out of", "by zero", "overflow", "conversion error", "optional.none()"];

#[derive(Debug, PartialEq)]
enum Answer {
    Refused,
    Failed(String),
    Printed(String),
}

impl Answer {
    fn of(message: &str) -> Self {
        match message.split_once("' resulted in error: ") {
            Some((_, error)) if SAME_WORDS.iter().any(|words| error.contains(words)) => Self::Failed(error.into()),
            Some(_) => Self::Failed(String::new()),
            None => Self::Printed(message.into()),
        }
    }
}

/// Fails for the object with this `case` alone, and with the expression's value as its message.
fn validation(case: usize, expression: &str) -> Value {
    let print =
        "type(x) != optional_type ? '%s'.format([[x]]) : x.hasValue() ? 'some %s'.format([[x.value()]]) : 'none'";
    json!({
        "expression": format!("object.case != {case} ? true : [dyn({expression})].size() == 0"),
        "messageExpression": format!("object.case != {case} ? '' : [dyn({expression})].map(x, {print})[0]"),
        "message": "unprintable",
    })
}

fn object(case: usize, policy: &str) -> Value {
    let mut object: Value = serde_json::from_str(OBJECT).unwrap();
    object["metadata"] = json!({"name": "thing", "labels": {"policy": policy}});
    object["case"] = case.into();
    object
}

fn policy(name: &str, validations: impl IntoIterator<Item = Value>) -> Value {
    let rule = json!({"apiGroups": ["example.com"], "apiVersions": ["v1"], "resources": ["*"], "operations": ["*"]});
    json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingAdmissionPolicy", "metadata": {"name": name},
        "spec": {
            "matchConstraints": {"resourceRules": [rule], "objectSelector": {"matchLabels": {"policy": name}}},
            "validations": Vec::from_iter(validations),
        },
    })
}

/// None for a construct that is reported as unsupported.
fn ours(environment: &Environment, expression: &str) -> Result<Option<Answer>> {
    let source = serde_json::from_value(json!({"validations": [validation(0, expression)]}))?;
    let validator = match Validator::compile(environment, &source) {
        Ok(validator) => validator,
        Err(fault) => return Ok((fault.reason != "Unsupported").then_some(Answer::Refused)),
    };
    let outcome = validator.validate(&Input { object: (&object(0, "")).into(), ..Input::default() });
    let mut messages = outcome.errors.iter().chain(outcome.violations.iter().map(|violation| &violation.message));
    Ok(Some(Answer::of(messages.next().context("the validation should fail")?)))
}

/// Stores a policy of those expressions that the API server accepts, and returns their cases.
async fn store(server: &Server, name: &str, cases: &[(usize, &String)]) -> Result<Vec<usize>> {
    let validations = |cases: &[(usize, &String)]| Vec::from_iter(cases.iter().map(|(case, it)| validation(*case, it)));
    let status = server.dry_run(&policy(name, validations(cases))).await?.body;
    let causes = status["details"]["causes"].as_array().cloned().unwrap_or_default();
    let is_refused = |index| causes.iter().any(|it| it["field"] == format!("spec.validations[{index}].expression"));
    let accepted = Vec::from_iter((0..cases.len()).filter(|index| !is_refused(*index)).map(|index| cases[index]));
    if !accepted.is_empty() {
        server.create(&policy(name, validations(&accepted))).await?;
        let binding = json!({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingAdmissionPolicyBinding",
            "metadata": {"name": name}, "spec": {"policyName": name, "validationActions": ["Deny"]},
        });
        server.create(&binding).await?;
    }
    Ok(accepted.into_iter().map(|(case, _)| case).collect())
}

#[tokio::test]
async fn expressions_and_schemas_are_the_api_servers() -> Result<()> {
    let (count, seed) = (setting("REEVE_TEST_EXPRESSIONS", 400)?, setting("REEVE_TEST_SEED", 1)?);
    let mut rng = fastrand::Rng::with_seed(seed);
    let listed = CASES.lines().filter_map(|line| Some(line.split_once("  =>  ")?.0.to_owned()));
    let all: Vec<_> = listed.chain((0..count).map(|_| expressions::generate(&mut rng))).collect();

    let server = Server::start().await?;
    schemas::check(&server).await?;
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": "things.example.com"},
        "spec": {
            "group": "example.com", "scope": "Namespaced", "names": {"kind": "Thing", "plural": "things"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    server.create(&definition).await?;
    let mut policies = BTreeMap::new();
    for (index, cases) in Vec::from_iter(all.iter().enumerate()).chunks(40).enumerate() {
        let name = format!("part-{index}");
        policies.extend(store(&server, &name, cases).await?.into_iter().map(|case| (case, name.clone())));
    }

    let environment = Environment::admission();
    let mut differences = Vec::new();
    let mut printed = 0;
    for (case, expression) in all.iter().enumerate() {
        let theirs = match policies.get(&case) {
            Some(policy) => {
                let ask = async || Ok(server.dry_run(&object(case, policy)).await?.denial().map(Answer::of));
                eventually("the policy to be in force", ask).await?
            }
            None => Answer::Refused,
        };
        printed += usize::from(matches!(theirs, Answer::Printed(_)));
        if let Some(ours) = ours(&environment, expression)?.filter(|ours| *ours != theirs) {
            differences.push(format!("{expression}\n  the API server: {theirs:?}\n  Reeve: {ours:?}"));
        }
    }
    println!("seed {seed}: {} expressions, {} accepted, {printed} with a value", all.len(), policies.len());
    ensure!(differences.is_empty(), "with seed {seed}:\n{}", differences.join("\n"));
    ensure!(printed * 2 > all.len(), "only {printed} of {} expressions have a value", all.len());
    Ok(())
}
