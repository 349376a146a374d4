//! What outlives a pod. Here a pod is a process, and a new one has an empty state directory.

use std::fs;

use anyhow::{Context, Result, ensure};
use etcd_client::{DeleteOptions, GetOptions};
use reeve_harness::{Cluster, Engine, Kind, Relay, Webhook, copier, judge, plugin::digest};
use serde_json::{Value, json};

use crate::binary;

const RECORDS: Kind = Kind::new("reeve.dev/v1", "SavedState", "savedstates");
const CHUNKS: Kind = Kind::new("reeve.dev/v1", "SavedChunk", "savedchunks");
const CHUNK_BYTES: usize = 768 << 10;

fn pod(cluster: &Cluster, flags: &[&str]) -> Result<Engine> {
    let mut engine = binary::engine()?;
    engine.connect_to(cluster);
    engine.flags = ["--cluster-state"].iter().chain(flags).map(|flag| flag.to_string()).collect();
    Ok(engine)
}

fn delete_pod(engine: &mut Engine) -> Result<()> {
    engine.kill();
    Ok(fs::remove_dir_all(engine.directory().join(".reeve"))?)
}

async fn saved_files(cluster: &Cluster) -> Result<Value> {
    Ok(cluster.objects(RECORDS).within("default").get("reeve").await?["spec"]["files"].take())
}

/// Waits until the cluster holds just so many files, each as this replica has it.
async fn until_saved(cluster: &Cluster, engine: &Engine, count: usize) -> Result<()> {
    let is_saved = async || {
        let files = saved_files(cluster).await?;
        ensure!(files.as_object().context("there are no files")?.len() == count, "the cluster has {files}");
        let is_saved = engine.get("/metrics").await?.contains("\nreeve_state_unsaved_files 0\n");
        ensure!(is_saved, "the status is {}", engine.get("/status").await?);
        Ok(())
    };
    engine.until("the state to be saved", is_saved).await
}

async fn until_unready(engine: &Engine, why: &str) -> Result<()> {
    let says_why = async || {
        let reply = engine.get("/readyz").await.err().context("it is ready")?.to_string();
        ensure!(reply.contains("503") && reply.contains(why), "{reply}");
        Ok(())
    };
    engine.until("a reason to be unready", says_why).await?;
    engine.get("/healthz").await.map(drop)
}

async fn is_denied(engine: &Engine, address: &str) -> Result<bool> {
    let spec = json!({"user": "ann", "nonResourceAttributes": {"verb": "get", "path": "/"}});
    let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec});
    Ok(Webhook::of(engine, address)?.post("/authorize", &review).await?["status"]["denied"] == true)
}

async fn values_under(cluster: &Cluster, prefix: &str) -> Result<Vec<String>> {
    let reply = cluster.etcd().await?.get(prefix, Some(GetOptions::new().with_prefix())).await?;
    Ok(reply.kvs().iter().map(|entry| String::from_utf8_lossy(entry.value()).into_owned()).collect())
}

/// The module with a custom section of 2 MiB that does not compress, so that its chunks are as large as any can be.
fn padded(module: &[u8]) -> Vec<u8> {
    // A custom section, its size in LEB128, and an empty name.
    const HEADER: [u8; 6] = [0, 0x80, 0x80, 0x80, 0x01, 0];
    let mut noise = vec![0; (2 << 20) - 1];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    [module, &HEADER, &noise].concat()
}

#[tokio::test]
async fn a_new_pod_enforces_the_last_good_of_whatever_is_broken_or_stays_unready() -> Result<()> {
    let cluster = Cluster::start_bare().await?;
    let (records, chunks) = (cluster.objects(RECORDS).within("default"), cluster.objects(CHUNKS).within("default"));
    let account = cluster.objects(Kind::SERVICE_ACCOUNT).within("default").create("owner", json!({})).await?;
    let mut engine = pod(&cluster, &["--state-owner=owner"])?;
    let address = Webhook::enable(&mut engine)?;

    // Neither plugin is `required`. One denies, and watches rules in etcd. The other copies a policy file to etcd.
    let rules = json!([{"source": "etcd", "kind": "Key", "version": "json", "verbs": ["read"], "watch": true}]);
    let grant = json!({"objects": [{"source": "etcd", "kinds": ["Key"], "verbs": ["read"], "prefixes": ["/rules/"]}]});
    let denying = judge::with(judge::that("deny"), json!({"config": {"uses": rules}, "grant": grant}));
    let (large, small) = (padded(&judge::module('1')), copier::module('1'));
    let (settings, rule) =
        (", source: files, kind: ConfigMap, field: /data/a", "source: files, kinds: [ConfigMap], verbs: [read]");
    engine.write("plugins/judge.yaml", denying.to_string())?;
    engine.drop_plugin("judge", &large)?;
    engine.write("plugins/copier.yaml", copier::config_for("out", settings, rule))?;
    engine.drop_plugin("copier", &small)?;
    engine.write("policies/a.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {a: good}}")?;
    let mut etcd = cluster.etcd().await?;
    etcd.put("/rules/a", r#"{"good":1}"#, None).await?;
    engine.start().await?;
    until_saved(&cluster, &engine, 8).await?;

    let (record, stored) = (records.get("reeve").await?, chunks.list().await?);
    assert_eq!(record["metadata"]["ownerReferences"][0]["uid"], account["metadata"]["uid"]);
    assert!(stored.iter().all(|chunk| chunk["metadata"]["ownerReferences"][0]["uid"] == record["metadata"]["uid"]));
    assert_eq!(stored.len(), large.len().div_ceil(CHUNK_BYTES) + small.len().div_ceil(CHUNK_BYTES));
    assert_eq!(engine.metric("reeve_state_bytes", "").await?, (large.len() + small.len()) as f64);

    // Everything breaks while no pod runs.
    delete_pod(&mut engine)?;
    let before = cluster.writes().await?;
    engine.drop_plugin("judge", b"not a module")?;
    engine.write("plugins/copier.yaml", "mode: [")?;
    engine.write("policies/a.yaml", "kind: [")?;
    etcd.delete("/out/a", None).await?;

    // A pod that can't read the saved state does not start without it.
    let kubeconfig = fs::read_to_string(cluster.plane.reeve_kubeconfig())?;
    let server = kubeconfig.lines().find_map(|line| line.trim().strip_prefix("server: ")).context("no server")?;
    let relay = Relay::to(server).await?;
    relay.cut();
    fs::write(cluster.plane.reeve_kubeconfig(), kubeconfig.replace(server, &relay.url))?;
    engine.spawn()?;
    until_unready(&engine, "can't restore the SavedState default/reeve: cannot reach the API server").await?;
    relay.restore();
    engine.until("readiness", async || engine.get("/readyz").await.map(drop)).await?;
    assert!(is_denied(&engine, &address).await?);
    for (name, module) in [("judge", &large), ("copier", &small)] {
        let status = engine.plugin_status(name).await?;
        assert!(status.digest == Some(digest(module)) && status.error.is_some(), "{status:?}");
    }
    engine.until("a copy", async || Ok(values_under(&cluster, "/out/").await? == ["1:good"])).await?;
    assert!(engine.terminate().await?.success());
    let written = cluster.writes_since(&before).await?;
    assert_eq!((written.to("savedstates"), written.to("savedchunks")), (0, 0), "{}", engine.log());

    // With nothing saved, a rule that is overwritten with a bad value would keep the pod unready.
    delete_pod(&mut engine)?;
    etcd.put("/rules/a", "{", None).await?;
    engine.start().await?;
    assert!(is_denied(&engine, &address).await?);
    etcd.put("/rules/a", r#"{"good":2}"#, None).await?;

    // A pod that can't bring back a plugin is not ready without it, until the plugin's files are mended.
    delete_pod(&mut engine)?;
    let blob = saved_files(&cluster).await?["plugins/judge.last-good"]["parts"][1]["blob"]["id"].take();
    chunks.delete(&format!("reeve-{}-1", blob.as_str().context("the module is no blob")?)).await?;
    engine.spawn()?;
    until_unready(&engine, "judge.wasm").await?;
    engine.drop_plugin("judge", &large)?;
    engine.until_serving("judge", &large).await?;
    until_saved(&cluster, &engine, 8).await?;
    assert_ne!(saved_files(&cluster).await?["plugins/judge.last-good"]["parts"][1]["blob"]["id"], blob);

    // A plugin that is removed takes its state along.
    for file in ["judge.wasm", "judge.yaml"] {
        fs::remove_file(engine.directory().join("plugins").join(file))?;
    }
    let is_collected = async || Ok(chunks.list().await?.len() == small.len().div_ceil(CHUNK_BYTES));
    engine.until("the chunks to go", is_collected).await?;
    engine.until("the entries to go", async || Ok(!saved_files(&cluster).await?.to_string().contains("judge"))).await
}

async fn until_held(engine: &Engine, deletions: Option<u64>) -> Result<()> {
    let is_held = async || {
        let (leads, status) = (engine.status().await?.leader, engine.plugin_status("copier").await?);
        let is_at_rest = leads && status.state == "active" && status.details["pending"] == 0;
        ensure!(is_at_rest && status.details["held"]["deletions"].as_u64() == deletions, "{status:?}");
        Ok(())
    };
    engine.until("the guard's verdict", is_held).await
}

#[tokio::test]
async fn the_deletion_guard_neither_forgets_a_hold_nor_invents_one_when_pods_are_replaced() -> Result<()> {
    let cluster = Cluster::start_bare().await?;
    let mut etcd = cluster.etcd().await?;
    for number in 0..20 {
        etcd.put(format!("/in/{number:02}"), "value", None).await?;
    }
    let reading = |prefix: &str, settings: &str| {
        copier::config_for("out", settings, &format!("source: etcd, kinds: [Key], verbs: [read], prefixes: [{prefix}]"))
    };
    let (one_key, all_keys) = (reading("/in/00", ""), reading("/in/", ""));
    let accepted = async || anyhow::Ok(saved_files(&cluster).await?["plugins/copier.settled"]["parts"].take());
    let until_copies = async |engine: &Engine, count: usize| {
        engine.until("the copies", async || Ok(values_under(&cluster, "/out/").await?.len() == count)).await
    };
    let (mut first, mut second) = (pod(&cluster, &["--leader-elect"])?, pod(&cluster, &["--leader-elect"])?);
    for engine in [&mut first, &mut second] {
        engine.write("plugins/copier.yaml", &one_key)?;
        engine.drop_plugin("copier", &copier::module('1'))?;
        engine.start().await?;
        until_saved(&cluster, engine, 3).await?;
    }

    // The follower never sees the version that makes 20 copies. When it started, its own was the accepted one.
    let at_start = accepted().await?;
    first.write("plugins/copier.yaml", &all_keys)?;
    until_copies(&first, 20).await?;
    first.until("it to be accepted", async || Ok(accepted().await? != at_start)).await?;
    first.write("plugins/copier.yaml", &one_key)?;
    until_held(&first, Some(19)).await?;
    assert!(first.terminate().await?.success());
    until_held(&second, Some(19)).await?;

    assert!(second.terminate().await?.success());
    delete_pod(&mut first)?;
    first.start().await?;
    until_held(&first, Some(19)).await?;
    assert_eq!(values_under(&cluster, "/out/").await?.len(), 20);
    assert!(first.cli(&["plugin", "release", "copier"]).await?.status.success());
    until_copies(&first, 1).await?;
    first.until("it to be accepted", async || Ok(accepted().await? == at_start)).await?;

    // An accepted version prunes what went while no pod ran, though the marks say that an earlier one made it.
    for config in [all_keys, reading("/in/", ", mischievous: true")] {
        let before = accepted().await?;
        first.write("plugins/copier.yaml", config)?;
        until_copies(&first, 20).await?;
        first.until("it to be accepted", async || Ok(accepted().await? != before)).await?;
    }
    assert!(first.terminate().await?.success());
    delete_pod(&mut first)?;
    etcd.delete("/in/", Some(DeleteOptions::new().with_prefix())).await?;
    first.start().await?;
    until_copies(&first, 0).await
}
