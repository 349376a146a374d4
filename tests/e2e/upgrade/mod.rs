//! Release 0.1, with its standard plugins and their data, is upgraded by the changelog's steps.
//!
//! If `REEVE_RELEASED_BINARY` names that release's binary, it makes the data, and `REEVE_UPDATE` saves that as
//! `release_1.json`. Otherwise the test starts from that file. etcd clusters and the object API have tests of their own.

mod capture;

use std::{collections::BTreeMap, env, fs, path::Path};

use anyhow::{Context, Result, ensure};
use reeve_harness::{Cluster, Engine, Kind, chaos, drill::Section, secret};
use serde_json::{Value, json};

use self::capture::Capture;
use crate::{binary, printed::Printed};

const PLUGINS: [&str; 4] = ["chaos", "kube-rbac", "pod-security", "secret-replication"];
const TEAMS: [&str; 3] = ["team-a", "team-b", "team-c"];

#[tokio::test]
async fn nothing_is_lost_replaced_or_run_again() -> Result<()> {
    let (cluster, mut engine) = (Cluster::start_bare().await?, binary::engine()?);
    engine.connect_to(&cluster);
    if let Some(released) = env::var_os("REEVE_RELEASED_BINARY") {
        engine.use_binary(Path::new(&released))?;
        run_the_release(&cluster, &mut engine).await?;
        engine.use_binary(binary::path())?;
        if env::var_os("REEVE_UPDATE").is_some() {
            Capture::save(&cluster, &engine).await?;
        }
    } else {
        Capture::restore(&cluster, &engine).await?;
        // The steps replace each module without reading it.
        PLUGINS.iter().try_for_each(|name| engine.write(format!("plugins/{name}.wasm"), ""))?;
    }
    let (before, writes) = (capture::objects(&cluster).await?, cluster.writes().await?);

    follow_the_changelog(&cluster, &engine).await?;
    engine.start().await?;
    for name in PLUGINS {
        engine.until_serving(name, &fs::read(engine.plugin_path(name))?).await?;
    }
    the_old_objects_are_followed(&cluster, &engine, &before).await.map_err(|error| engine.explain(error))?;
    cluster.settle().await?;
    let after = capture::objects(&cluster).await?;
    for (key, object) in &before {
        assert_eq!(after.get(key).map(identity), Some(identity(object)), "{key}");
    }
    assert_eq!(cluster.writes_since(&writes).await?.with_verb("pods", "POST"), 0);
    Printed::of(engine.cli(&["status", "--admin-listen", engine.admin_address()]).await?, 0, "status");
    the_old_objects_are_owned(&cluster, &engine).await.map_err(|error| engine.explain(error))
}

async fn run_the_release(cluster: &Cluster, engine: &mut Engine) -> Result<()> {
    engine.install(&PLUGINS.join(",")).await?;
    engine.start().await?;
    for namespace in TEAMS.into_iter().chain([chaos::HOME]) {
        cluster.create_namespace(namespace).await?;
    }
    for kind in [Kind::CLUSTER_SECRET, Kind::ACCESS_RULE, chaos::EXPERIMENT] {
        cluster.wait_for_kind(kind).await?;
    }
    let shared = json!({"matchNamespace": ["team-.*"], "data": {"key": secret::encode("value")}});
    cluster.cluster_secrets().create("shared", shared).await?;
    let rules = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]);
    let spec = json!({"effect": "Allow", "subjects": [{"kind": "User", "name": "ada"}], "rules": rules});
    cluster.objects(Kind::ACCESS_RULE).create("ada", json!({"spec": spec})).await?;

    let experiments = chaos::experiments(cluster);
    experiments.create("nightly", json!({"spec": {"schedule": {"value": "0 3 * * *"}}})).await?;
    for (name, exit_code, reason) in [("ended", Some(0), "Succeeded"), ("running", None, "Running")] {
        experiments.create(name, json!({})).await?;
        let status = chaos::verdict(cluster, name, "Launched", "").await?;
        chaos::report_pod(cluster, chaos::child(&status, "Pod").context("status lists no Pod")?, exit_code).await?;
        engine.until(reason, async || Ok(experiments.get(name).await?["status"]["phase"] == reason)).await?;
    }
    engine.until("the copies", async || Ok(cluster.secrets_named("shared").await?.len() == TEAMS.len())).await?;
    cluster.settle().await?;
    ensure!(engine.terminate().await?.success(), "the release ended badly");
    Ok(())
}

async fn follow_the_changelog(cluster: &Cluster, engine: &Engine) -> Result<()> {
    let commands = |heading| Section::of("CHANGELOG.md", heading).map(|section| section.blocks("sh"));
    let patches = commands("Upgrade with the chart")?.into_iter().filter(|block| block.contains("kubectl patch crd"));
    let script: String = patches.chain(commands("Upgrade without the chart")?).collect();
    let mut shell = binary::shell()?;
    shell.connect_to(cluster);
    Printed::of(shell.bash(&script)?.current_dir(engine.directory()).output().await?, 0, &script);
    Ok(())
}

/// All of an object that an upgrade must leave alone.
fn identity(object: &Value) -> Value {
    let is_pod = object["spec"]["containers"].is_array();
    let metadata = &object["metadata"];
    json!([metadata["uid"], metadata["deletionTimestamp"], object["data"], is_pod.then_some(&object["spec"])])
}

async fn the_old_objects_are_followed(
    cluster: &Cluster,
    engine: &Engine,
    before: &BTreeMap<String, Value>,
) -> Result<()> {
    let status =
        |name: &str| &before[&format!("/registry/chaostoolkit.org/chaosexperiments/{}/{name}", chaos::HOME)]["status"];
    chaos::report_pod(cluster, chaos::child(status("running"), "Pod").context("status lists no Pod")?, Some(0)).await?;
    for (name, phase) in [("running", "Succeeded"), ("ended", "Succeeded"), ("nightly", "Scheduled")] {
        let has_phase = async || Ok(chaos::experiments(cluster).get(name).await?["status"]["phase"] == phase);
        engine.until(&format!("{name} to be {phase}"), has_phase).await?;
    }
    cluster.create_namespace("team-new").await?;
    engine.until("a new copy", async || Ok(cluster.secrets_named("shared").await?.contains_key("team-new"))).await?;

    let mut shell = binary::shell()?;
    shell.connect_to(cluster);
    let mut can_i = shell.reeve("can-i get pods --as ada -n team-a --simulate");
    Printed::of(can_i.current_dir(engine.directory()).output().await?, 0, "can-i");
    Ok(())
}

async fn the_old_objects_are_owned(cluster: &Cluster, engine: &Engine) -> Result<()> {
    cluster.cluster_secrets().patch("shared", json!({"matchNamespace": ["team-a"]})).await?;
    for name in ["ended", "running", "nightly"] {
        chaos::experiments(cluster).delete(name).await?;
    }
    let are_gone = async || {
        let (copies, children) = (cluster.secrets_named("shared").await?, chaos::children(cluster, chaos::RUN).await?);
        ensure!(copies.keys().eq(["team-a"]) && children.is_empty(), "there are {:?} and {children:?}", copies.keys());
        Ok(())
    };
    engine.until("what the release made to go", are_gone).await
}
