//! Watches that are narrowed on a real API server, under the roles that `reeve rbac` gives.

use std::fs;

use anyhow::Result;
use reeve_harness::{Cluster, Engine, Kind, secret};
use serde_json::{Value, json};

use super::{
    copier,
    fixture::{Fixture, SUBJECT, until_status},
};
use crate::{binary, printed::Printed};

fn config(field: &str) -> String {
    let settings =
        format!(", source: kubernetes, kind: ConfigMap, field: /data/value, labels: copy, fields: [{field}]");
    copier::config_for(SUBJECT, &settings, "kinds: [ConfigMap], verbs: [read], namespaces: [east, west]")
}

async fn until_problem(engine: &Engine, text: &str) {
    until_status(engine, SUBJECT, |status| json!(status.details).to_string().contains(text)).await;
}

#[tokio::test]
async fn a_plugin_sees_only_its_namespaces_labels_and_fields_and_needs_roles_only_there() -> Result<()> {
    let (cluster, mut shell) = (Cluster::start_bare().await?, binary::shell()?);
    shell.connect_to(&cluster);
    let kubectl = async |line: &str| anyhow::Ok(Printed::of(shell.kubectl(line)?.output().await?, 0, line).stdout);
    let put = async |namespace: &str, name: &str, labels: Value, value: &str| {
        let body = json!({"metadata": {"labels": labels}, "data": {"value": value}});
        cluster.objects(Kind::CONFIG_MAP).within(namespace).apply(name, body).await
    };
    for namespace in ["east", "west", "other"] {
        cluster.create_namespace(namespace).await?;
        put(namespace, namespace, json!({"copy": "yes"}), "first").await?;
    }
    put("east", "unlabelled", json!({}), "first").await?;

    let mut fixture = Fixture::on(cluster.plane.etcd_url(), cluster.etcd().await?);
    fixture.install(SUBJECT, &config("/data/value"));
    shell.write(
        "roles.yaml",
        Printed::by(&fixture.engine, &["rbac", "--service-account=default/reeve"], 0).await.stdout,
    )?;
    kubectl("apply -f roles.yaml").await?;
    assert!(!kubectl("get clusterrole reeve -o json").await?.contains("configmaps"));
    kubectl("create serviceaccount reeve").await?;
    let mut kubeconfig: Value = reeve_formats::settings("kubeconfig", &fs::read(cluster.plane.kubeconfig())?)?;
    kubeconfig["users"][0]["user"] = json!({"token": kubectl("create token reeve").await?.trim()});
    fixture.engine.write("kubeconfig", kubeconfig.to_string())?;
    fixture.engine.flags = vec!["--kubeconfig=kubeconfig".into()];
    fixture.engine.start().await?;
    fixture.until_value("/subject/east", Some("1:first")).await;
    fixture.until_value("/subject/west", Some("1:first")).await;
    let status: Value = serde_json::from_str(&fixture.engine.get("/status").await?)?;
    let watches =
        status["sources"].as_array().into_iter().flatten().filter_map(|it| it["watches"].as_array()).flatten();
    assert_eq!(Vec::from_iter(watches.filter(|it| it["kind"] == "ConfigMap").map(|it| &it["objects"])), [2]);

    put("east", "unlabelled", json!({"copy": "yes"}), "first").await?;
    fixture.until_value("/subject/unlabelled", Some("1:first")).await;
    put("east", "unlabelled", json!({}), "first").await?;
    fixture.until_value("/subject/unlabelled", None).await;

    // A tenant takes Reeve's role away. The other namespace is still served, and nothing is pruned for being unseen.
    kubectl("delete rolebinding reeve -n west").await?;
    fixture.engine.restart().await?;
    until_problem(&fixture.engine, "ConfigMap is unavailable in the namespace west").await;
    put("east", "east", json!({"copy": "yes"}), "second").await?;
    fixture.until_value("/subject/east", Some("1:second")).await;
    fixture.until_value("/subject/west", Some("1:first")).await;
    kubectl("apply -f roles.yaml").await?;
    put("west", "west", json!({"copy": "yes"}), "second").await?;
    fixture.until_value("/subject/west", Some("1:second")).await;

    fixture.set_config(SUBJECT, &config("/data/another"));
    until_problem(&fixture.engine, "/data/value is not among the declared fields").await;
    fixture.until_value("/subject/east", Some("1:second")).await;
    Ok(())
}

/// The API server's count of the Secrets that were fetched and found.
async fn secrets_fetched(cluster: &Cluster) -> Result<f64> {
    let metrics = cluster.client().request_text(http::Request::get("/metrics").body(Vec::new())?).await?;
    let wanted = ["apiserver_request_total{", r#"code="200""#, r#"resource="secrets""#, r#"verb="GET""#];
    let samples = metrics.lines().filter(|line| wanted.iter().all(|part| line.contains(part)));
    samples.map(|line| Ok(line.rsplit(' ').next().unwrap_or_default().parse::<f64>()?)).sum()
}

#[tokio::test]
async fn a_restart_does_not_fetch_each_secret_and_still_repairs_one_that_changed() -> Result<()> {
    const COPIES: usize = 30;
    let (cluster, mut engine) = (Cluster::start_bare().await?, binary::engine()?);
    for number in 0..COPIES {
        cluster.create_namespace(&format!("team-{number}")).await?;
    }
    engine.connect_to(&cluster);
    engine.install("secret-replication").await?;
    engine.start().await?;
    cluster.wait_for_kind(Kind::CLUSTER_SECRET).await?;
    let data = |value: &str| json!({"token": secret::encode(value)});
    cluster.cluster_secrets().create("shared", json!({"matchNamespace": ["team-.*"], "data": data("right")})).await?;
    let is_settled = async |engine: &Engine| {
        let copies = cluster.secrets_named("shared").await?;
        let is_idle = engine.plugin_status("secret-replication").await?.details["pending"] == 0;
        anyhow::Ok(is_idle && copies.values().filter(|copy| copy["data"] == data("right")).count() == COPIES)
    };
    engine.until("every copy", async || is_settled(&engine).await).await?;

    engine.terminate().await?;
    cluster.secrets("team-7").patch("shared", json!({"data": data("wrong")})).await?;
    let before = secrets_fetched(&cluster).await?;
    engine.start().await?;
    engine.until("the copy to be repaired", async || is_settled(&engine).await).await?;
    let fetched = secrets_fetched(&cluster).await? - before;
    assert!((1.0..10.0).contains(&fetched), "{fetched} were fetched");
    Ok(())
}
