//! History and rollback in a cluster. The unit tests of `reeve_runtime::promotion` have each rule.

use std::fs;

use anyhow::{Result, ensure};
use reeve_harness::{
    Engine, Kind, judge,
    registry::{Access, Registry},
};
use serde_json::{Value, json};

use super::fixture::{Fixture, NAMESPACE};
use crate::printed::{Printed, assert_says};

const PLUGIN: Kind = Kind::new("reeve.dev/v1", "Plugin", "plugins");
/// One is a `Plugin` object, and the other is in a ConfigMap.
const BOTH: [&str; 2] = ["guard", "judge"];

/// Waits until both plugins serve this revision, in place of that one if there is one.
async fn until_revision(engine: &Engine, revision: u64, out_of_service: Option<u64>) -> Result<()> {
    let serve = async || {
        for name in BOTH {
            let status = engine.plugin_status(name).await?;
            let out = status.details["outOfService"]["revision"].as_u64();
            let is_settled = status.state == "active" && status.error.is_some() == out.is_some();
            ensure!(is_settled && status.details["revision"] == revision && out == out_of_service, "{status:?}");
        }
        Ok(())
    };
    engine.until(&format!("revision {revision}"), serve).await
}

/// As the kubelet would.
fn deliver(fixture: &Fixture, config: &str) -> Result<()> {
    fixture.engines().iter().try_for_each(|engine| engine.write("plugins/judge.yaml", config))
}

/// A controller creates a ConfigMap in a tenant's namespace. The judge fails on that name, unless it is set to pass all.
fn creation(namespace: &str) -> Value {
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "1", "operation": "CREATE", "namespace": namespace, "name": "web",
        "kind": {"group": "", "version": "v1", "kind": "ConfigMap"},
        "resource": {"group": "", "version": "v1", "resource": "configmaps"},
        "userInfo": {"username": "system:serviceaccount:kube-system:trap"},
        "object": {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "web"}},
    }})
}

#[tokio::test]
async fn replicas_agree_on_a_failed_version_and_a_new_one_rolls_back_with_the_registry_down() -> Result<()> {
    let (mut registry, lenient) = (Registry::start(Access::Open).await?, judge::that("pass"));
    let flags = format!("--cluster-state --tenant-label=team --plain-http-registries={}", registry.host);
    let mut fixture = Fixture::start_with(&flags, &lenient).await?;
    fixture.add_pod("reeve", "reeve-a", fixture.follower.port).await?;
    fixture.add_pod("reeve", "reeve-b", fixture.leader.port).await?;
    let (tenants, mut modules) = (["shop", "billing", "search"], Vec::new());
    for name in tenants {
        fixture.cluster.objects(Kind::NAMESPACE).create(name, json!({"metadata": {"labels": {"team": name}}})).await?;
    }
    fixture.laptop.write("reeve.yaml", json!({"plainHttpRegistries": [registry.host]}).to_string())?;
    for version in ['1', '2'] {
        fixture.laptop.write("judge.wasm", judge::module(version))?;
        let push = ["plugin", "push", "judge.wasm", &registry.reference(&format!("judge:{version}"))];
        modules.push(Printed::by(&fixture.laptop, &push, 0).await.stdout.trim_end().to_owned());
    }

    let (plugins, maps) = (fixture.cluster.objects(PLUGIN), fixture.objects(Kind::CONFIG_MAP));
    let first = judge::with(lenient.clone(), json!({"module": modules[0]}));
    let labels = json!({"kustomize.toolkit.fluxcd.io/name": "apps"});
    plugins.create("guard", json!({"metadata": {"labels": labels}, "spec": first})).await?;
    for engine in fixture.engines() {
        until_revision(engine, 1, None).await?;
    }
    plugins.patch("guard", json!({"spec": {"module": modules[1], "config": null}})).await?;
    maps.create("plugins", json!({"data": {"judge.yaml": judge::obedient().to_string()}})).await?;
    deliver(&fixture, &judge::obedient().to_string())?;
    for engine in fixture.engines() {
        until_revision(engine, 2, None).await?;
    }
    registry.stop();

    // Only the follower sees the failures.
    let fail_until_removed = async || {
        for name in tenants {
            fixture.follower.webhook.post("/validate", &creation(name)).await?;
        }
        Ok(fixture.follower.engine.metric("reeve_plugin_out_of_service", "").await? == 2.0)
    };
    fixture.follower.engine.until("both to be taken out of service", fail_until_removed).await?;
    until_revision(&fixture.leader.engine, 1, Some(2)).await?;
    let events = fixture.cluster.objects(Kind::EVENT).within(NAMESPACE);
    let is_reported = async || {
        let (all, status) =
            (events.list_where("reason=OutOfService").await?, plugins.get("guard").await?["status"].take());
        ensure!(BOTH.iter().all(|name| all.iter().any(|event| event["involvedObject"]["name"] == *name)), "{all:?}");
        ensure!(status["conditions"][0]["reason"] == "OutOfService", "{status}");
        Ok(Some(status["conditions"][0]["message"].to_string()))
    };
    let message = fixture.leader.engine.until("the Events and the status", is_reported).await?;
    assert_says(&message, &["revision 2 is taken out of service", "for 3 tenants"]);
    fixture.run("viewer", "plugin history guard", 0).await.in_order(&["1…current", "2…out of service"]);
    fixture.run("viewer", "plugin history guard --revision 1", 1).await.says(&["needs the Role reeve-operator"]);

    // Every pod is replaced.
    for engine in fixture.engines() {
        engine
            .until("a saved state", async || Ok(engine.metric("reeve_state_unsaved_files", "").await? == 0.0))
            .await?;
    }
    for engine in [&mut fixture.follower.engine, &mut fixture.leader.engine] {
        engine.terminate().await?;
        fs::remove_dir_all(engine.directory().join(".reeve/plugins"))?;
        fs::remove_file(engine.directory().join(".reeve/cluster-state.json"))?;
    }
    fixture.leader.engine.start().await?;
    until_revision(&fixture.leader.engine, 1, Some(2)).await?;

    fixture.run("operator", "plugin rollback guard", 1).await.says(&["forbidden"]);
    let printed = fixture.run("admin", "plugin rollback guard", 0).await;
    printed.says(&["Rolled guard back to revision 1", "Flux manages it…Make the same change in Git"]);
    assert_eq!(plugins.get("guard").await?["spec"], first);
    let report = fixture.run("admin", "plugin rollback judge -o json", 0).await.json();
    assert_eq!((&report["revision"], &report["object"]["name"]), (&json!(1), &json!("plugins")));
    assert_eq!(maps.get("plugins").await?["data"]["judge.yaml"], lenient.to_string());
    deliver(&fixture, &lenient.to_string())?;
    until_revision(&fixture.leader.engine, 3, None).await?;

    // The second module is now in the history alone, from where a replica that starts takes it.
    fixture.run("admin", "plugin rollback guard --to 2", 0).await.says(&["was taken out of service"]);
    fixture.follower.engine.start().await?;
    for engine in fixture.engines() {
        engine.until_serving("guard", &judge::module('2')).await?;
    }
    Ok(())
}
