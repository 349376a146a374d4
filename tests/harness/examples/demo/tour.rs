//! The scenes of the demo. Every result that they print was first read back from a server.

use std::fs;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use reeve_harness::{Cluster, Engine, eventually, plugin, secret};
use serde_json::json;

use crate::narration::{act, confirm, heading, quote};

pub(crate) const PLUGIN: &str = "secret-replication";
pub(crate) const PASSWORD_KEY: &str = "/secrets/db/password";
const TOKEN: &str = "demo-token";

pub(crate) struct Tour<'a> {
    pub(crate) cluster: &'a Cluster,
    pub(crate) engine: &'a Engine,
}

impl Tour<'_> {
    pub(crate) async fn run(&self) -> Result<()> {
        let wasm = fs::read(self.engine.plugin_path(PLUGIN))?;
        self.replicate().await?;
        self.repair().await?;
        self.follow_etcd().await?;
        self.refuse_broken_plugin(&wasm).await?;
        self.swap_plugin(&wasm).await
    }

    async fn replicate(&self) -> Result<()> {
        heading("A ClusterSecret reaches its namespaces");
        act("create the namespaces team-a, team-b and sandbox");
        for namespace in ["team-a", "team-b", "sandbox"] {
            self.cluster.create_namespace(namespace).await?;
        }

        act("create the ClusterSecret registry, for namespaces that match team-.*");
        let registry = json!({"matchNamespace": ["team-.*"], "data": {"token": secret::encode(TOKEN)}});
        self.cluster.cluster_secrets().create("registry", registry).await?;
        // Timed from here, as the API server holds back the first objects of a new CRD for two seconds.
        let began = Instant::now();
        self.wait_for_copies("registry", &["team-a", "team-b"], "token", TOKEN).await?;
        confirm(began, "team-a and team-b hold the Secret, and no other namespace does");

        let synced = json!(["team-a", "team-b"]);
        eventually("the ClusterSecret's status", async || {
            let status = &self.cluster.cluster_secrets().get("registry").await?["status"];
            ensure!(status["create_fn"]["syncedns"] == synced, "it is {status}");
            Ok(())
        })
        .await?;
        confirm(began, format!("its status lists {synced}"));
        Ok(())
    }

    async fn repair(&self) -> Result<()> {
        heading("A deleted copy is repaired");
        act("delete the Secret team-a/registry");
        let secrets = self.cluster.secrets("team-a");
        let deleted = secrets.get("registry").await?;
        let began = Instant::now();
        secrets.delete("registry").await?;
        let repaired = eventually("the copy to come back", async || secrets.find("registry").await).await?;
        ensure!(repaired["metadata"]["uid"] != deleted["metadata"]["uid"], "the copy was never deleted");
        ensure!(repaired["data"] == deleted["data"], "the copy came back with other data");
        confirm(began, "it is back, as a new object with the same data");
        Ok(())
    }

    async fn follow_etcd(&self) -> Result<()> {
        heading("A value changed in etcd reaches the copies");
        act("create the ClusterSecret db, which takes its data from the etcd prefix /secrets/db/");
        let db = json!({
            "metadata": {"annotations": {"reeve.dev/etcd-prefix": "/secrets/db/"}},
            "matchNamespace": ["team-.*"],
        });
        self.cluster.cluster_secrets().create("db", db).await?;

        let mut etcd = self.cluster.etcd().await?;
        for password in ["first-password", "rotated-password"] {
            act(format!("put {PASSWORD_KEY} = {password}"));
            let began = Instant::now();
            etcd.put(PASSWORD_KEY, password, None).await?;
            self.wait_for_copies("db", &["team-a", "team-b"], "password", password).await?;
            confirm(began, format!("team-a/db and team-b/db hold password = {password}"));
        }
        Ok(())
    }

    async fn refuse_broken_plugin(&self, wasm: &[u8]) -> Result<()> {
        heading("A broken plugin file is refused");
        act(format!("overwrite plugins/{PLUGIN}.wasm with its first half"));
        let began = Instant::now();
        self.engine.drop_plugin(PLUGIN, &wasm[..wasm.len() / 2])?;
        let reason = eventually("the file to be refused", async || Ok(self.engine.plugin_status(PLUGIN).await?.error));
        let reason = reason.await?;
        confirm(began, "Reeve says why:");
        quote(&reason);

        act("create the namespace team-c");
        let began = Instant::now();
        self.cluster.create_namespace("team-c").await?;
        self.wait_for_copies("registry", &["team-a", "team-b", "team-c"], "token", TOKEN).await?;
        let serving = self.engine.plugin_status(PLUGIN).await?.digest.context("no version is serving")?;
        ensure!(serving == plugin::digest(wasm), "{serving} is serving, which is not the last good version");
        confirm(began, format!("the last good version, {}, still serves: team-c has its copy", short(&serving)));
        Ok(())
    }

    async fn swap_plugin(&self, wasm: &[u8]) -> Result<()> {
        heading("A good one is swapped in, with no restart");
        let before = self.cluster.settle().await?;
        let next = plugin::new_version(wasm, 2);
        let digest = plugin::digest(&next);

        act("drop in a new version: the same code, with a version mark appended");
        let began = Instant::now();
        self.engine.drop_plugin(PLUGIN, &next)?;
        eventually("the new version to serve", async || self.engine.ensure_serving(PLUGIN, &digest).await).await?;
        confirm(began, format!("{} is loaded and serving", short(&digest)));

        self.cluster.settle().await?;
        let writes = self.cluster.writes_since(&before).await?;
        ensure!(writes.to("secrets") + writes.to("clustersecrets") == 0, "the swap caused writes: {writes:?}");
        confirm(began, "the API server counted no write to a Secret or a ClusterSecret");
        Ok(())
    }

    /// Waits until exactly these namespaces hold the Secret, each with this value.
    async fn wait_for_copies(&self, name: &str, namespaces: &[&str], key: &str, value: &str) -> Result<()> {
        eventually(&format!("copies of {name} in {namespaces:?}"), async || {
            let copies = self.cluster.secrets_named(name).await?;
            ensure!(copies.keys().eq(namespaces), "they are in {:?}", copies.keys());
            for (namespace, copy) in &copies {
                ensure!(secret::value(copy, key)? == value, "{namespace} holds another value");
            }
            Ok(())
        })
        .await
    }
}

fn short(digest: &str) -> String {
    format!("{digest:.19}…")
}
