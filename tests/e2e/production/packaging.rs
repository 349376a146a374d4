//! What the binary writes for packagers and for operators who don't use Helm.

use std::{collections::BTreeSet, fs};

use anyhow::Result;
use reeve_harness::{Engine, copier};
use serde_json::{Value, json};

use super::chart_folder;
use crate::binary;

const WRITTEN_BY: &str = "Written by `REEVE_UPDATE=1 ./dev test the_chart_has`.";

fn assert_current(file: &str, expected: &str) -> Result<()> {
    let path = chart_folder().join(file);
    if std::env::var_os("REEVE_UPDATE").is_some() {
        fs::write(&path, expected)?;
    }
    assert!(
        fs::read_to_string(&path)? == expected,
        "the chart's {file} is out of date; its first line says what to run"
    );
    Ok(())
}

async fn printed(engine: &Engine, arguments: &[&str]) -> Result<String> {
    let output = engine.cli(arguments).await?;
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

#[tokio::test]
async fn completions_and_man_pages_cover_the_flags() -> Result<()> {
    let engine = binary::engine()?;
    for shell in ["bash", "zsh", "fish"] {
        assert!(printed(&engine, &["completions", shell]).await?.contains("leader-elect"), "{shell}");
    }
    printed(&engine, &["man-pages", "man1"]).await?;
    assert!(fs::read_to_string(engine.directory().join("man1/reeve.1"))?.contains("reeve\\-run"));
    assert!(fs::read_to_string(engine.directory().join("man1/reeve-run.1"))?.contains("leader\\-elect"));
    Ok(())
}

#[tokio::test]
async fn rbac_holds_what_is_both_asked_for_and_granted_and_no_more() -> Result<()> {
    let engine = binary::engine()?;
    let rule = "kinds: [ConfigMap, Secret], verbs: [read, delete], namespaces: [shop]";
    let config = copier::config_for("out", ", source: kubernetes, kind: ConfigMap", rule);
    engine.write("plugins/copier.yaml", &config)?;
    engine.drop_plugin("copier", &copier::module('1'))?;
    engine.write("reeve.yaml", "{leaderElect: true, installation: east}")?;

    let text = printed(&engine, &["rbac", "--service-account", "ops/robot"]).await?;
    let manifests = reeve_formats::manifests("stdout", text.as_bytes())?;
    let roles = manifests.iter().filter(|it| !it.kind().ends_with("Binding"));
    let roles = Value::from_iter(roles.map(|it| json!([it.name(), it.namespace(), it.value["rules"]])));
    let leases = |verbs| json!({"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": verbs});
    let mut own_lease = leases(json!(["get", "patch"]));
    own_lease["resourceNames"] = json!(["east"]);
    let maps = |verbs| json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": verbs}]);
    let expected = json!([
        ["east", "", []],
        ["east", "ops", [leases(json!(["create"])), own_lease]],
        ["east", "shop", maps(json!(["get", "list", "watch"]))],
    ]);
    assert_eq!(roles, expected);
    assert_eq!(
        manifests[1].value["subjects"],
        json!([{"kind": "ServiceAccount", "namespace": "ops", "name": "robot"}])
    );

    engine.write("plugins/copier.yaml", format!("{config}mode: off\n"))?;
    assert!(!printed(&engine, &["rbac"]).await?.contains("configmaps"));
    engine.write("plugins/copier.yaml", "{}")?;
    let output = engine.cli(&["rbac"]).await?;
    assert!(output.stdout.is_empty() && String::from_utf8_lossy(&output.stderr).contains("reeve plugin grant copier"));
    Ok(())
}

#[tokio::test]
async fn the_chart_has_the_configs_and_rights_of_this_binary() -> Result<()> {
    let engine = binary::engine()?;
    printed(&engine, &["init", "."]).await?;
    engine.install("admission-policy,gatekeeper,kyverno,pod-security").await?;
    let values: Value = reeve_formats::settings("stdout", printed(&engine, &["rbac", "--helm"]).await?.as_bytes())?;
    let mut expected = format!("# The standard plugins' rights and configs. {WRITTEN_BY}\n");
    for (name, rights) in values["rbac"]["plugins"].as_object().unwrap() {
        let config: Value = reeve_formats::settings(name, &fs::read(engine.plugin_path(name).with_extension("yaml"))?)?;
        // A line for each rule, so that a change to a right is easy to review.
        let [rights, config] =
            [rights, &config].map(|value| value.to_string().replace("[{", "[\n    {").replace("},{", "},\n    {"));
        expected += &format!("{name}:\n  rights: {rights}\n  config: {config}\n");
    }
    assert_current("files/standard.yaml", &expected)?;
    let chart = fs::read_to_string(chart_folder().join("Chart.yaml"))?;
    assert!(chart.contains(concat!("appVersion: ", env!("CARGO_PKG_VERSION"), "\n")));
    Ok(())
}

#[tokio::test]
async fn the_chart_has_the_keys_that_this_binary_accepts() -> Result<()> {
    let engine = binary::engine()?;
    engine.drop_plugin("copier", &copier::module('1'))?;
    let mut expected = format!("# The keys of a plugin config and of reeve.yaml. {WRITTEN_BY}\n");
    for (list, file) in [("pluginConfig", "plugins/copier.yaml"), ("settings", "reeve.yaml")] {
        engine.write(file, "misspelt: 1")?;
        let refusal = String::from_utf8(engine.cli(&["rbac"]).await?.stderr)?;
        // The chart respells a key that is written as its flag is.
        let keys = BTreeSet::from_iter(refusal.split('`').skip(1).step_by(2).filter(|key| !key.contains('-')));
        assert!(refusal.contains(file) && keys.contains("version"), "{refusal}");
        expected += &format!("{list}:\n");
        expected.extend(keys.iter().map(|key| format!("  - {key}\n")));
    }
    assert_current("files/keys.yaml", &expected)
}
