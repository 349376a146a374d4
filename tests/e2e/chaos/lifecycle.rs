//! An experiment that runs once, from its launch to its deletion.

use std::fs;

use anyhow::Result;
use reeve_harness::{
    Kind,
    chaos::{self, HOME, PLUGIN, POD, RECORD, RUN},
    plugin,
};
use serde_json::json;

use super::fixture::Fixture;

#[tokio::test]
async fn a_pod_is_made_once_followed_to_its_end_and_cleaned_up_after() -> Result<()> {
    let mut fixture = Fixture::start().await?;
    // The built-in templates must pass the strictest level.
    let labels = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    fixture.cluster.objects(Kind::NAMESPACE).create(RUN, labels).await?;
    let labels = json!({"metadata": {"labels": {"reeve.dev/chaos": "allowed"}}});
    fixture.cluster.objects(Kind::NAMESPACE).create("shop", labels).await?;

    fixture.create("drill", json!({"role": {"binds_to_namespaces": ["shop"]}})).await?;
    let pod = fixture.launched("drill").await?;
    let account = format!("--as=system:serviceaccount:{RUN}:{pod}");
    fixture.kubectl(&["auth", "can-i", "delete", "pods", "-n", "shop", &account], None).await?;
    fixture.kubectl(&["auth", "can-i", "delete", "deployments.apps", "-n", "shop", &account], None).await?;
    for (verb, namespace) in [("delete", "default"), ("create", "shop")] {
        assert!(fixture.kubectl(&["auth", "can-i", verb, "pods", "-n", namespace, &account], None).await.is_err());
    }
    chaos::report_pod(&fixture.cluster, &pod, None).await?;
    fixture.verdict("drill", "Running", &pod).await?;
    chaos::report_pod(&fixture.cluster, &pod, Some(0)).await?;
    fixture.kubectl(&["wait", "-n", HOME, "ctk/drill", "--for=condition=Finished"], None).await?;
    assert_eq!(fixture.verdict("drill", "Succeeded", "").await?["phase"], "Succeeded");
    assert_eq!(fixture.launches().await?, 1);
    // Each change to the Pod made a call wait for it to be fetched, which is no failure.
    let failed = r#"plugin="chaos",hook="reconcile",result="failed""#;
    assert_eq!(fixture.engine.metric("reeve_plugin_calls_total", failed).await?, 0.0);

    never_again(&mut fixture, &pod).await?;
    again_when_asked(&fixture, &pod).await?;

    fixture.delete("drill").await?;
    for namespace in [RUN, "shop"] {
        assert_eq!(chaos::children(&fixture.cluster, namespace).await?, [] as [&str; 0]);
    }
    fixture.create("kept", json!({"keep_resources_on_delete": true})).await?;
    let kept = fixture.launched("kept").await?;
    fixture.delete("kept").await?;
    assert_eq!(fixture.launches().await?, 3);
    assert_eq!(chaos::children(&fixture.cluster, RUN).await?.len(), 5);
    // The record stays for as long as the kill switch may need it.
    chaos::report_pod(&fixture.cluster, &kept, Some(0)).await?;
    fixture
        .engine
        .until("the record to go", async || Ok(fixture.cluster.objects(RECORD).list().await?.is_empty()))
        .await
}

async fn never_again(fixture: &mut Fixture, pod: &str) -> Result<()> {
    fixture.running(POD).delete(pod).await?;
    let file = fixture.engine.directory().join("drill.json");
    let metadata = json!({"namespace": HOME, "name": "drill"});
    let spec = json!({"pod": {"image": "another"}});
    let drill = json!({"apiVersion": "chaostoolkit.org/v1", "kind": "ChaosToolkitExperiment", "metadata": metadata, "spec": spec});
    fs::write(&file, drill.to_string())?;
    fixture.kubectl(&["replace", "-f"], Some(&file)).await?;
    assert_eq!(fixture.verdict("drill", "Succeeded", "").await?["exitCode"], 0);

    let before = fixture.cluster.settle().await?;
    let next = plugin::new_version(&fs::read(fixture.engine.plugin_path(PLUGIN))?, 2);
    fixture.engine.drop_plugin(PLUGIN, &next)?;
    fixture.engine.until_serving(PLUGIN, &next).await?;
    assert_eq!(fixture.launches().await?, 1);
    fixture.start_engine().await?;
    assert_eq!(fixture.launches().await?, 1);
    assert_eq!(fixture.cluster.writes_since(&before).await?.total(), 0);
    Ok(())
}

async fn again_when_asked(fixture: &Fixture, first: &str) -> Result<()> {
    fixture.annotate("drill", "reeve.dev/run", "again").await?;
    let pod = fixture.launched("drill").await?;
    assert_eq!(pod, format!("{first}-run2"));
    assert_eq!(fixture.running(POD).get(&pod).await?["spec"]["containers"][0]["image"], "another");
    chaos::report_pod(&fixture.cluster, &pod, Some(3)).await?;
    let status = fixture.verdict("drill", "Failed", "with exit code 3").await?;
    assert_eq!(json!([status["phase"], status["completionTime"]]), json!(["Failed", "2026-01-01T00:01:00Z"]));
    let events = fixture.cluster.objects(Kind::EVENT).within(HOME);
    fixture
        .engine
        .until("an Event", async || Ok(events.list_where("type=Warning,reason=Failed").await?.len() == 1))
        .await
}
