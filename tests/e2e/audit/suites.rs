//! `reeve test`.

use quick_junit::Report;
use reeve_harness::judge;
use serde_json::json;

use super::fixture::{LIBRARY, exits_with, rows};
use crate::{binary, printed::Printed};

const SUITE: &str = "\
apiVersion: test.gatekeeper.sh/v1alpha1
kind: Suite
tests:
  - name: wrong
    template: template.yaml
    constraint: for-gator.yaml
    cases:
      - {name: count, object: admin.yaml, assertions: [{violations: no}]}
      - {name: absent, object: absent.yaml, assertions: [{violations: no}]}
      - {name: empty, object: admin.yaml}
  - {name: invalid, template: template.yaml, constraint: invalid.yaml, invalid: true}
  - {name: valid, template: template.yaml, constraint: for-gator.yaml, invalid: true}
  - {name: unparsed, template: unparsed.yaml, constraint: for-gator.yaml, invalid: true}
  - name: expanded
    template: template.yaml
    constraint: for-gator.yaml
    expansion: expansion.yaml
    cases: [{name: group, object: group.yaml, assertions: [{message: 'Implied by sites.*is reserved'}]}]
  - {name: skipped, skip: true, cases: [{name: one}]}
";

const CASES: &str = "\
version: 1
config: {does: deny}
cases:
  - name: refused
    admit: {object: {apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: a}}}
    expect: {verdict: deny}
  - name: accepted
    admit: {object: {apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: a}}}
    expect: {verdict: allow}
";

#[tokio::test]
async fn gators_suites_and_a_plugins_cases_run_under_one_command() {
    let engine = binary::engine().unwrap();
    assert_eq!(Printed::by(&engine, &["test", LIBRARY], 0).await.stdout, "4 passed, 0 failed, 1 skipped\n");

    let template = include_str!("library/unique-hosts/template.yaml");
    let constraint = include_str!("library/unique-hosts/samples/constraint.yaml");
    let scoped = "[{action: warn, enforcementPoints: [{name: gator.gatekeeper.sh}]}]";
    let (metadata, spec) = (json!({"name": "a", "namespace": "a"}), json!({"host": "admin.example"}));
    let object =
        |api_version, kind, spec| json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec});
    let expansion = json!({
        "apiVersion": "expansion.gatekeeper.sh/v1beta1", "kind": "ExpansionTemplate", "metadata": {"name": "sites"},
        "spec": {
            "applyTo": [{"groups": ["example.com"], "versions": ["v1"], "kinds": ["SiteGroup"]}],
            "templateSource": "spec.template",
            "generatedGVK": {"group": "example.com", "version": "v1", "kind": "Site"},
        },
    });
    for (file, text) in [
        ("a/tests.yaml", SUITE.to_owned()),
        ("a/template.yaml", template.to_owned()),
        ("a/unparsed.yaml", template.replace("package uniquehosts", "package {")),
        (
            "a/for-gator.yaml",
            format!("{constraint}  enforcementAction: scoped\n  scopedEnforcementActions: {scoped}\n"),
        ),
        ("a/invalid.yaml", constraint.replace("[admin.example]", "1")),
        ("a/expansion.yaml", expansion.to_string()),
        ("a/admin.yaml", object("example.com/v1", "Site", spec.clone()).to_string()),
        ("a/group.yaml", object("example.com/v1", "SiteGroup", json!({"template": {"spec": spec}})).to_string()),
        ("b/suite.yaml", "tests: [".to_owned()),
        ("c/cases/maps.yaml", CASES.to_owned()),
        ("c/judge.yaml", judge::obedient().to_string()),
    ] {
        engine.write(file, text).unwrap();
    }
    engine.write("c/judge.wasm", judge::module('1')).unwrap();

    let listed = exits_with(1, &engine, "test ./... --json").await;
    let expected = [
        "a/tests.yaml wrong count fail",
        "a/tests.yaml wrong absent error",
        "a/tests.yaml wrong empty error",
        "a/tests.yaml invalid  pass",
        "a/tests.yaml valid  fail",
        "a/tests.yaml unparsed  error",
        "a/tests.yaml expanded group pass",
        "a/tests.yaml skipped one skip",
        "b/suite.yaml   error",
        "c/cases/maps.yaml  refused pass",
        "c/cases/maps.yaml  accepted fail",
    ];
    assert_eq!(rows(&listed, &["suite", "test", "case", "result"]), expected, "{}", listed.stdout);
    exits_with(1, &engine, "test").await.in_order(&[
        "FAILED a/tests.yaml:8: wrong/count: expected no violation, found 1",
        "    violation: admin.example is reserved",
        "ERROR  a/tests.yaml:9: wrong/absent: can't read a/absent.yaml",
        "ERROR  a/tests.yaml:13: unparsed: ConstraintTemplate uniquehosts: ",
        "ERROR  b/suite.yaml:",
        "FAILED c/cases/maps.yaml:…: accepted: - expected, + found",
        "3 passed, 3 failed, 4 could not be run, 1 skipped",
    ]);
    let junit = Report::deserialize_from_str(&exits_with(1, &engine, "test b c -o junit").await.stdout).unwrap();
    assert_eq!((junit.tests, junit.failures, junit.errors), (3, 1, 1));

    assert_eq!(exits_with(0, &engine, "test a --run expanded//gr").await.stdout, "1 passed, 0 failed\n");
    exits_with(2, &engine, "test a --run nothing").await.says(&["no case matches"]);
    exits_with(2, &engine, "test a/admin.yaml").await.says(&["there are no tests in a/admin.yaml"]);
}
