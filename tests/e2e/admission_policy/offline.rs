//! `reeve audit --builtin admission-policy`, with no cluster and no `reeve init`.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use reeve_harness::Shell;
use serde_json::{Value, json};

use super::kubescape::Library;
use crate::{binary, printed::Printed};

/// The rows, and what was printed beside them.
async fn audit(shell: &Shell) -> Result<(Vec<Value>, Printed)> {
    let command = "audit --builtin admission-policy --policies rules -f objects -o json";
    let printed = Printed::of(shell.reeve(command).output().await?, 1, command);
    Ok((serde_json::from_str(&printed.stdout)?, printed))
}

#[tokio::test]
async fn kubescapes_cases_have_their_verdicts() -> Result<()> {
    let Some(Library { policies, cases, .. }) = Library::read()? else { return Ok(()) };
    let shell = binary::shell()?;
    let rules = cases.iter().flat_map(|case| [&case.binding, &case.parameters]).chain(&policies);
    let rules = Vec::from_iter(BTreeSet::from_iter(rules.map(Value::to_string)));
    shell.write("rules/all.yaml", rules.join("\n---\n"))?;
    for (index, case) in cases.iter().enumerate() {
        shell.write(&format!("objects/{index}.json"), case.object.to_string())?;
    }

    let (rows, _) = audit(&shell).await?;
    let mut differences = Vec::new();
    for (index, case) in cases.iter().enumerate() {
        let file = format!("objects/{index}.json:1");
        let row = rows.iter().find(|row| row["file"] == file && row["rule"] == case.binding["metadata"]["name"]);
        let verdict = row.map_or("pass", |row| if row["enforced"] == true { "fail" } else { "warn" });
        if verdict != case.expected {
            differences.push(format!("{}: {row:?}", case.name));
        }
    }
    println!("{} of {} cases agree", cases.len() - differences.len(), cases.len());
    ensure!(differences.is_empty() && !cases.is_empty(), "{}", differences.join("\n"));
    Ok(())
}

#[tokio::test]
async fn an_object_is_mutated_and_then_judged_and_a_broken_policy_fails_alone() -> Result<()> {
    let shell = binary::shell()?;
    let validating = |expression: &str| json!({"validations": [{"expression": expression, "messageExpression": "'has ' + string(object.spec.replicas)"}]});
    let tripling = "Object{spec: Object.spec{replicas: object.spec.replicas * 3}}";
    let looping = format!("{}true{}", "lists.range(1000).all(x, ".repeat(4), ")".repeat(4));
    let doubling = format!("['a']{}[0] != ''", ".map(x, x + x + x + x)".repeat(20));
    for (name, kind, mut spec) in [
        (
            "triples",
            "Mutating",
            json!({"mutations": [{"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": tripling}}]}),
        ),
        ("at-most-two", "Validating", validating("object.spec.replicas <= 2")),
        ("allocates", "Validating", validating(&doubling)),
        ("asks", "Validating", validating("authorizer.path('/').check('get').allowed()")),
        ("loops", "Validating", validating(&looping)),
        ("misspelt", "Validating", validating("true &&\nobjekt.kind == ''")),
    ] {
        let rule = json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"], "operations": ["CREATE"]});
        spec["matchConstraints"] = json!({"resourceRules": [rule]});
        let binding = match kind {
            "Mutating" => json!({"policyName": name}),
            _ => json!({"policyName": name, "validationActions": ["Deny"]}),
        };
        for (kind, spec) in
            [(format!("{kind}AdmissionPolicy"), spec), (format!("{kind}AdmissionPolicyBinding"), binding)]
        {
            let object = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
            shell.write(&format!("rules/{name}/{kind}.json"), object.to_string())?;
        }
    }
    shell.write("objects/web.yaml", "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {}}")?;

    let (rows, printed) = audit(&shell).await?;
    let verdicts = Vec::from_iter(rows.iter().map(|row| json!([row["policy"], row["verdict"]])));
    let expected = [
        ["allocates", "failed"],
        ["asks", "failed"],
        ["at-most-two", "deny"],
        ["loops", "failed"],
        ["misspelt", "failed"],
    ];
    assert_eq!(
        BTreeSet::from_iter(verdicts.iter().map(Value::to_string)),
        expected.map(|it| json!(it).to_string()).into()
    );
    printed.says(&[
        "\"reason\": \"has 3\"",
        "asks…spec.validations[0].expression: line 1, column 1: `authorizer` is unsupported",
        "misspelt…line 2, column 1: undeclared reference to 'objekt'",
    ]);
    Ok(())
}
