//! Data that comes from etcd. This etcd is not the API server's, so that it can be down alone.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use etcd_client::Client;
use reeve_harness::{Engine, secret::encode};
use reeve_local::{Etcd, Options};
use serde_json::json;
use tempfile::TempDir;

use super::scene::{Scene, for_teams, from_etcd, password};

const TEAMS: [&str; 2] = ["team-a", "team-b"];

#[tokio::test]
async fn copies_follow_granted_etcd_keys_and_ride_out_an_outage_with_a_missed_delete() -> Result<()> {
    let directory = TempDir::new()?;
    let mut etcd = Etcd::start(directory.path()).await?;
    let mut scene = Scene::prepare(Options::default(), &TEAMS).await?;
    scene.engine.etcd_url = etcd.url().to_owned();
    scene.start_engine().await?;
    let (parents, mut keys) = (scene.parents(), Client::connect([etcd.url()], None).await?);

    parents.create("one", from_etcd("key", "/secrets/db/password")).await?;
    scene.verdict("one", "SourceMissing", "/secrets/db/password").await?;
    keys.put("/secrets/db/password", "first", None).await?;
    scene.copies("one", &TEAMS, &password("first")).await?;

    parents.create("all", from_etcd("prefix", "/secrets/db/")).await?;
    keys.put("/secrets/db/password", "second", None).await?;
    keys.put("/secrets/db/binary", [0xff, 0], None).await?;
    scene.copies("one", &TEAMS, &password("second")).await?;
    let both = json!({"password": encode("second"), "binary": encode([0xff, 0])});
    let copies = scene.copies("all", &TEAMS, &both).await?;

    keys.put("/private/password", "forbidden", None).await?;
    for (name, choice, path) in [("key", "key", "/private/password"), ("wider", "prefix", "/")] {
        parents.create(name, from_etcd(choice, path)).await?;
        scene.verdict(name, "SourceNotGranted", &format!("reeve.dev/etcd-{choice}")).await?;
        scene.holders(name, &[]).await?;
    }

    etcd.stop().await;
    scene.verdict("all", "SourceUnavailable", "reeve.dev/etcd-prefix").await?;
    scene.engine.restart().await?;
    parents.create("inline", for_teams(password("goes on"))).await?;
    scene.copies("inline", &TEAMS, &password("goes on")).await?;
    scene.settle().await?;
    assert_eq!(scene.cluster.secrets_named("all").await?, copies);
    etcd.restart().await?;
    scene.verdict("all", "Synced", "2 of 2").await?;

    // Paused, the engine can't reconnect before the delete has been compacted out of etcd's history.
    signal(&scene.engine, "STOP")?;
    etcd.stop().await;
    etcd.restart().await?;
    let mut keys = Client::connect([etcd.url()], None).await?;
    keys.delete("/secrets/db/binary", None).await?;
    let later = keys.put("/secrets/db/password", "third", None).await?;
    keys.compact(later.header().context("etcd gave no revision")?.revision(), None).await?;
    signal(&scene.engine, "CONT")?;
    scene.copies("all", &TEAMS, &password("third")).await.map(drop)
}

fn signal(engine: &Engine, name: &str) -> Result<()> {
    let status = Command::new("sh").arg("-c").arg(format!("kill -{name} {}", engine.process()?.id())).status()?;
    ensure!(status.success(), "cannot send SIG{name}");
    Ok(())
}
