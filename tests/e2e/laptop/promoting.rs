//! `reeve plugin promote` in a cluster. The unit tests of `reeve_runtime::promotion` have each rule.

use anyhow::{Context, Result};
use reeve_harness::{Kind, judge};
use serde_json::{Value, json};

use super::fixture::Fixture;

const PLUGIN: Kind = Kind::new("reeve.dev/v1", "Plugin", "plugins");

/// Whether every replica has this in shadow, with no error.
fn is_on_trial(status: &Value, name: &str) -> bool {
    let has_it = |replica: &Value| {
        let mut all =
            ["plugins", "candidates"].into_iter().flat_map(|list| replica["status"][list].as_array()).flatten();
        all.any(|it| it["name"] == name && it["state"] == "shadow" && it["error"].is_null() && it["generation"] != 0)
    };
    status["replicas"].as_array().is_some_and(|replicas| replicas.iter().all(has_it))
}

pub(super) async fn from_a_config_map(fixture: &Fixture) -> Result<()> {
    let (maps, old, new) =
        (fixture.objects(Kind::CONFIG_MAP), judge::obedient().to_string(), judge::that("deny").to_string());
    maps.create("plugins", json!({"data": {"judge.yaml": old, "judge.candidate.yaml": new}})).await?;
    fixture.leader.engine.write("plugins/judge.candidate.yaml", &new)?;
    fixture.until_status("one candidate", |it| it["candidates"][0]["state"] == "shadow").await?;
    fixture.run("admin", "plugin promote judge", 1).await.says(&["judge.candidate is not on trial on reeve-a"]);
    fixture.follower.engine.write("plugins/judge.candidate.yaml", &new)?;
    fixture.until_status("both candidates", |it| is_on_trial(it, "judge.candidate")).await?;
    super::backtesting::a_candidate_in_the_replicas(fixture).await?;

    fixture
        .run("viewer", "status", 0)
        .await
        .says(&["judge.candidate in shadow", "no examples…the Role reeve-operator"]);
    fixture.run("operator", "status", 0).await.omits("no examples");
    fixture.run("operator", "plugin promote judge", 1).await.says(&["forbidden"]);
    fixture.run("admin", "plugin promote absent", 2).await.says(&["no replica has a plugin named absent"]);
    fixture.run("admin", "plugin promote judge", 0).await.says(&["Promoted judge", "judge.yaml.previous"]);
    assert_eq!(maps.get("plugins").await?["data"], json!({"judge.yaml": new, "judge.yaml.previous": old}));
    Ok(())
}

pub(super) async fn an_object(fixture: &Fixture) -> Result<()> {
    let plugins = fixture.cluster.objects(PLUGIN);
    let spec =
        |time: &str| json!({"module": "builtin:pod-security", "mode": "shadow", "limits": {"decisionTime": time}});
    let mut object = json!({"metadata": {"labels": {"kustomize.toolkit.fluxcd.io/name": "apps"}}, "spec": spec("10s")});
    object["spec"]["candidate"] = json!({"limits": spec("20s")["limits"]});
    plugins.create("pods", object).await?;
    fixture.until_status("a candidate", |it| is_on_trial(it, "pods.candidate")).await?;
    super::backtesting::a_candidate_in_an_object(fixture).await?;
    let says = ["Promoted pods", "reeve.dev/previous", "stays in shadow", "Flux manages it"];
    fixture.run("admin", "plugin promote pods", 0).await.says(&says);
    let promoted = plugins.get("pods").await?;
    let previous = promoted["metadata"]["annotations"]["reeve.dev/previous"].as_str().context("nothing was kept")?;
    assert_eq!((&promoted["spec"], serde_json::from_str::<Value>(previous)?), (&spec("20s"), spec("10s")));

    let has_it = |replica: &Value| replica["status"]["plugins"][2]["generation"] == 2;
    let both = |it: &Value| has_it(&it["replicas"][0]) && has_it(&it["replicas"][1]) && is_on_trial(it, "pods");
    fixture.until_status("the new version", both).await?;
    assert_eq!(fixture.run("admin", "plugin promote pods --json", 0).await.json()["managedBy"], "flux");
    assert_eq!(plugins.get("pods").await?["spec"]["mode"], "enforce");
    fixture.run("admin", "plugin promote pods", 1).await.says(&["pods is not in shadow, and has no candidate"]);
    plugins.delete("pods").await
}
