//! JavaScript and Python projects. Each module holds its interpreter, so each test builds as few as it can.

use std::fs;

use anyhow::{Context, Result, ensure};
use reeve_harness::{Cluster, Engine, Kind, Webhook, eventually, plugin};
use serde_json::{Value, json};

use super::fixture::{COMPILING, Fixture, printed};
use crate::{binary, printed::assert_says};

#[tokio::test]
async fn a_new_javascript_policy_comes_into_force_and_holds_up_nothing_meanwhile() -> Result<()> {
    comes_into_force("js", "plugin.js").await
}

#[tokio::test]
async fn a_new_python_policy_comes_into_force_and_holds_up_nothing_meanwhile() -> Result<()> {
    comes_into_force("python", "plugin.py").await
}

#[test]
fn the_other_javascript_templates_pass_untouched() {
    other_templates_pass("js");
}

#[test]
fn the_other_python_templates_pass_untouched() {
    other_templates_pass("python");
}

#[test]
fn javascript_has_every_hook() {
    has_every_hook("js", "plugin.js", include_str!("every-hook/plugin.js"));
}

#[test]
fn python_has_every_hook() {
    has_every_hook("python", "plugin.py", include_str!("every-hook/plugin.py"));
}

fn has_every_hook(language: &str, file: &str, source: &str) {
    let fixture = Fixture::with_own_code();
    fixture.exits_with(0, &format!("plugin new every-hook --lang {language}"));
    fixture.write(&format!("every-hook/{file}"), source);
    fixture.write("every-hook/every-hook.yaml", include_str!("every-hook/every-hook.yaml"));
    fixture.write("every-hook/cases/examples.yaml", include_str!("every-hook/cases.yaml"));
    assert_says(&fixture.exits_with(0, "plugin test every-hook"), &["11 passed, 0 failed"]);
}

fn other_templates_pass(language: &str) {
    let fixture = Fixture::with_own_code();
    fixture.exits_with(0, &format!("plugin new reconcile --lang {language} --kind reconcile"));
    fixture.forget_settings("reconcile");
    assert_says(&fixture.exits_with(0, "plugin test reconcile"), &["1 passed, 0 failed"]);

    fixture.exits_with(0, &format!("plugin new authorize --lang {language} --kind authorize"));
    fixture.forget_settings("authorize");
    // One case beside the template's three: a decoder that dropped a byte order mark would let one group pass for another.
    let question = json!({"user": "zoë", "groups": ["", "\u{feff}on-call"], "namespace": "production",
                          "verb": "create", "resource": "pods", "subresource": "exec"});
    let case = json!({"name": "lookalike", "authorize": question, "expect": "deny"});
    fixture.write("authorize/cases/lookalike.json", json!({"version": 1, "cases": [case]}).to_string());
    assert_says(&fixture.exits_with(0, "plugin test authorize"), &["4 passed, 0 failed"]);
}

async fn comes_into_force(language: &str, source: &str) -> Result<()> {
    let fixture = Fixture::with_own_code();
    fixture.exits_with(0, &format!("plugin new owners --lang {language}"));
    let cluster = Cluster::start_bare().await?;
    let engine = engine_with_pod_security(&cluster, &fixture).await?;
    let escaping = deployment(json!({"owner": "ann"}), true);
    eventually("pod-security to be asked", async || refuses(&cluster, &escaping, "hostPID").await).await?;

    // The module goes in alone, with no plugin config.
    fixture.exits_with(0, "plugin build owners");
    engine.drop_plugin("owners", &fs::read(fixture.path("owners/owners.wasm"))?)?;
    eventually("its compile to begin", async || engine.plugin_status("owners").await.map(drop)).await?;
    let neighbour = plugin::new_version(&fs::read(engine.plugin_path("pod-security"))?, 2);
    engine.drop_plugin("pod-security", &neighbour)?;
    let digest = plugin::digest(&neighbour);
    COMPILING.until("the neighbour's reload", async || engine.ensure_serving("pod-security", &digest).await).await?;
    refuses(&cluster, &escaping, "hostPID").await?;
    let status = engine.plugin_status("owners").await?;
    assert_eq!((&*status.state, status.digest), ("idle", None), "the reload or the decision waited for the compile");

    let digest = plugin::digest(&fs::read(engine.plugin_path("owners"))?);
    COMPILING.until("the policy to serve", async || engine.ensure_serving("owners", &digest).await).await?;
    let (unowned, reason) = (deployment(json!({}), false), "owners: the Deployment needs the label owner");
    eventually("the policy to refuse", async || refuses(&cluster, &unowned, reason).await).await?;
    cluster
        .objects(Kind::DEPLOYMENT)
        .within("default")
        .create("owned", deployment(json!({"owner": "ann"}), false))
        .await?;

    let report = printed(0, fixture.reeve("plugin test owners --module").arg(engine.plugin_path("owners"))).stdout;
    assert_says(&report, &["3 passed, 0 failed"]);

    let (source, first) = (format!("owners/{source}"), fingerprint(&fixture, &digest)?);
    fixture.write(&source, fs::read_to_string(fixture.path(&source))?.replace("needs the label", "must now have"));
    fixture.exits_with(0, "plugin build owners");
    let edited = fs::read(fixture.path("owners/owners.wasm"))?;
    engine.drop_plugin("owners", &edited)?;
    let reason = "owners: the Deployment must now have owner";
    COMPILING.until("the edit to serve", async || refuses(&cluster, &unowned, reason).await).await?;
    assert_eq!(fingerprint(&fixture, &plugin::digest(&edited))?, first, "an edit should reuse the interpreter's code");
    Ok(())
}

/// Compiled code is kept under the name `DIGEST-FINGERPRINT-COMPILER`.
fn fingerprint(fixture: &Fixture, digest: &str) -> Result<String> {
    let start = format!("{}-", digest.trim_start_matches("sha256:"));
    let mut names = fs::read_dir(fixture.cache().join("compiled"))?.flatten().map(|entry| entry.file_name());
    names.find_map(|name| Some(name.to_str()?.strip_prefix(&start)?.to_owned())).context("its code is not cached")
}

/// What it compiles serves the author's commands too.
async fn engine_with_pod_security(cluster: &Cluster, fixture: &Fixture) -> Result<Engine> {
    let mut engine = binary::engine()?;
    engine.connect_to(cluster);
    engine.install("pod-security").await?;
    engine.shared_code = Some(fixture.cache().join("compiled"));
    Webhook::enable(&mut engine)?;
    engine.flags.push("--manage-webhooks".into());
    engine.start().await?;
    Ok(engine)
}

fn deployment(labels: Value, shares_host_pid: bool) -> Value {
    let (app, containers) = (json!({"app": "web"}), json!([{"name": "web", "image": "web:1"}]));
    let pod = json!({"metadata": {"labels": app}, "spec": {"hostPID": shares_host_pid, "containers": containers}});
    json!({"metadata": {"labels": labels}, "spec": {"selector": {"matchLabels": app}, "template": pod}})
}

/// Admission comes before the check that the name is free, so this can be tried until it holds.
async fn refuses(cluster: &Cluster, deployment: &Value, reason: &str) -> Result<()> {
    let outcome = cluster.objects(Kind::DEPLOYMENT).within("default").create("web", deployment.clone()).await;
    let said = outcome.map_or_else(|error| format!("{error:#}"), |_| "it was created".into());
    ensure!(said.contains(reason), "{said}");
    Ok(())
}
