//! SARIF and JUnit.

use std::process::Command;

use quick_junit::{Report, TestCaseStatus};
use reeve_harness::{find_tool, judge::with};
use serde_json::{Value, json};

use super::fixture::{config_map, exemption, exits_with, install, labeller, write_manifests};
use crate::binary::bare_engine;

const AWKWARD: &str = "</failure>]]>&\"\u{1b}[2J\n::error::[a](1){0}\u{FFFF}";

/// Whether the document is valid under the schema that OASIS publishes.
fn is_sarif(document: &Value) -> bool {
    let validator = find_tool("check-jsonschema").unwrap();
    let file = tempfile::NamedTempFile::with_suffix(".json").unwrap();
    std::fs::write(&file, document.to_string()).unwrap();
    let schema = reeve_toolchain::cache().unwrap().join("sarif/schema.json");
    assert!(schema.exists(), "there is no {}; `./dev test` installs it", schema.display());
    // One of the schema's patterns has a bare `]`, which only this dialect allows.
    let mut command = Command::new(validator);
    command.args(["--regex-variant", "nonunicode", "--schemafile"]).arg(schema).arg(file.path());
    command.output().unwrap().status.success()
}

#[tokio::test]
async fn sarif_and_junit_are_valid_whatever_the_text() {
    let engine = bare_engine();
    let steps = json!([
        {"when": "bad", "does": "deny", "policy": "no-bad", "mark": AWKWARD},
        {"when": "odd", "does": "warn", "mark": "x ".repeat(10_000)},
    ]);
    install(&engine, "a", &with(labeller(steps), json!({"match": {"excludeNamespaces": ["lab"]}})));
    let exemptions = [exemption("old", "a", json!({"namespaces": ["legacy"]})), exemption("empty", "a", json!({}))];
    write_manifests(&engine, "policies/a.yaml", &exemptions);
    let manifests = [
        config_map("shop", "<&>\u{7}", json!({"bad": "yes"})),
        config_map("shop", "odd", json!({"odd": "yes"})),
        config_map("legacy", "old", json!({"bad": "yes"})),
        config_map("lab", "unseen", json!({})),
    ];
    write_manifests(&engine, "manifests/a b#.yaml", &manifests);

    let mut sarif = exits_with(1, &engine, "audit -f ./manifests -o sarif").await.json();
    assert!(is_sarif(&sarif), "{sarif:#}");
    let run = &sarif["runs"][0];
    let summary = |result: &Value| {
        let place = &result["locations"][0]["physicalLocation"];
        assert_eq!(place["artifactLocation"]["uri"], "manifests/a%20b%23.yaml");
        assert!(result["message"]["text"].as_str().is_some_and(|it| it.len() < 5000 && !it.contains(char::is_control)));
        json!([result["ruleId"], result["level"], place["region"]["startLine"], result["suppressions"][0]["kind"]])
    };
    let expected = json!([
        ["a/no-bad/labels", "error", 1, null],
        ["a", "warning", 3, null],
        ["a/no-bad/labels", "note", 5, "external"],
    ]);
    assert_eq!(run["results"].as_array().unwrap().iter().map(summary).collect::<Value>(), expected);
    assert!(run["invocations"][0]["toolConfigurationNotifications"].to_string().contains("empty"), "{run}");
    sarif["runs"][0]["results"][0]["level"] = "fatal".into();
    assert!(!is_sarif(&sarif));
    assert!(is_sarif(&exits_with(0, &engine, "audit -f manifests -n lab -o sarif").await.json()));

    let xml = exits_with(1, &engine, "audit -f manifests -o junit").await.stdout;
    assert!(!xml.contains(['\u{1b}', '\u{7}', '\u{FFFF}']), "{xml}");
    let report = Report::deserialize_from_str(&xml).unwrap();
    let cases = &report.test_suites.iter().find(|suite| suite.name == *"manifests/a b#.yaml").unwrap().test_cases;
    assert_eq!((cases.len(), report.failures, &*cases[0].name), (4, 1, r"ConfigMap shop/<&>\u{7}"));
    let TestCaseStatus::NonSuccess { description: Some(text), .. } = &cases[0].status else { panic!("{xml}") };
    assert!(text.starts_with("a/no-bad: <</failure>]]>&\""), "{}", text.as_str());
    assert!(matches!(cases[3].status, TestCaseStatus::Skipped { .. }));

    let table = exits_with(1, &engine, "audit -f manifests").await.stdout;
    assert!(table.lines().count() == 4 && !table.contains('\u{1b}'), "{table}");
}
