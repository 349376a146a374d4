//! What one ClusterSecret over many namespaces costs: in time, in writes, in memory, and to reload.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use reeve_harness::machine::Machine;
use reeve_harness::report::Target::{AtMost, Exactly, Under};
use reeve_harness::report::Unit::{Count, Mebibytes, Seconds};
use reeve_harness::report::{Figure, Report, highest, mebibytes};
use reeve_harness::{Cluster, Engine, Kind, Patience, eventually, plugin, secret};
use serde_json::json;
use tokio::time::sleep;

use crate::fan_out::{self, NAME};

const PLUGIN: &str = "secret-replication";
const NAMESPACES: usize = 1000;
const ROUNDS: u32 = 5;
/// While a CRD is younger than this, the API server delays each create of its kind by two seconds.
pub(crate) const YOUNG_CRD: Duration = Duration::from_secs(5);
const MIB: usize = 1 << 20;
const UNRELATED_MIB: usize = 200;
/// Half of the most that a Secret may hold.
const UNRELATED_SECRET_BYTES: usize = MIB / 2;

pub(crate) async fn run(reeve: &Path) -> Result<Report> {
    eprintln!("Starting a control plane with {NAMESPACES} namespaces");
    let cluster = Cluster::start().await?;
    fan_out::prepare(&cluster, 0..NAMESPACES).await?;
    let mut engine = Engine::run(reeve, &cluster).await?;
    let figures = measure(&cluster, &mut engine).await.map_err(|error| engine.explain(error))?;
    Ok(Report { benchmark: "replicate", machine: Machine::hosting(&cluster).await?, figures })
}

async fn measure(cluster: &Cluster, engine: &mut Engine) -> Result<Vec<Figure>> {
    cluster.wait_for_kind(Kind::CLUSTER_SECRET).await?;
    // Only this start compiles the plugin. Every later one finds the code in the cache.
    let first_start =
        Figure::new("first_start_memory", "Peak memory, first start (compiles)", Mebibytes, peak(engine)?);
    engine.terminate().await?;
    sleep(YOUNG_CRD).await;

    let mut figures = fan_out::rounds(cluster, engine, NAMESPACES, ROUNDS).await?.figures();
    figures.push(first_start);

    // The rest is measured with the ClusterSecret and all its copies in place.
    engine.start().await?;
    fan_out::through_engine(cluster, NAMESPACES).await?;
    let new_namespace = new_namespace(cluster).await?;
    let reloads = reloads(cluster, engine).await?;
    figures.extend(memory_beside_unrelated_secrets(cluster, engine).await?);
    figures.push(new_namespace);
    figures.extend(reloads);
    Ok(figures)
}

async fn new_namespace(cluster: &Cluster) -> Result<Figure> {
    eprintln!("Adding one namespace");
    let before = cluster.settle().await?;
    let namespace = fan_out::namespace(NAMESPACES);
    cluster.create_namespace(&namespace).await?;
    wait_for_copy(cluster, &namespace).await?;
    cluster.settle().await?;
    let writes = cluster.writes_since(&before).await?.to("secrets") as f64;
    Ok(Figure::new("new_namespace_writes", "Secret writes for one new namespace", Count, writes)
        .with_target(Exactly(1.0)))
}

async fn reloads(cluster: &Cluster, engine: &Engine) -> Result<[Figure; 2]> {
    eprintln!("Dropping {ROUNDS} new versions");
    let wasm = fs::read(engine.plugin_path(PLUGIN))?;
    let closely = Patience { interval: Duration::from_millis(10), ..Patience::default() };
    let mut times = Vec::new();
    for round in 0..ROUNDS {
        let next = plugin::recompiled_version(&wasm, round);
        let digest = plugin::digest(&next);
        cluster.settle().await?;
        // Else every drop would land at the same point in the engine's cycle of looking at the directory.
        sleep(Duration::from_millis(137) * round).await;

        let began = Instant::now();
        engine.drop_plugin(PLUGIN, &next)?;
        closely.until("the new version to serve", async || engine.ensure_serving(PLUGIN, &digest).await).await?;
        times.push(began.elapsed().as_secs_f64());
    }
    let slowest = Figure::new("slowest_reload", "The slowest of those", Seconds, highest(&times));
    Ok([
        Figure::median("reload", "A new version, from drop to serving", Seconds, times).with_target(AtMost(0.5)),
        slowest.with_target(AtMost(1.0)),
    ])
}

async fn memory_beside_unrelated_secrets(cluster: &Cluster, engine: &mut Engine) -> Result<[Figure; 3]> {
    eprintln!("Restarting without, then with, {UNRELATED_MIB} MiB of unrelated Secrets");
    engine.terminate().await?;
    let alone =
        Figure::median("restart_memory", "Peak memory, restart", Mebibytes, fresh_peaks(cluster, engine).await?);

    let unrelated = json!({"data": {"filler": secret::encode(vec![b'x'; UNRELATED_SECRET_BYTES])}});
    for index in 0..UNRELATED_MIB * MIB / UNRELATED_SECRET_BYTES {
        cluster.secrets(&fan_out::namespace(index)).create("unrelated", unrelated.clone()).await?;
    }
    let description = format!("The same beside {UNRELATED_MIB} MiB of unrelated Secrets");
    let beside = Figure::median("crowded_restart_memory", description, Mebibytes, fresh_peaks(cluster, engine).await?);

    let growth = Figure::new("unrelated_memory", "The difference", Mebibytes, beside.value() - alone.value());
    Ok([alone, beside, growth.with_target(Under(20.0))])
}

/// Each engine repairs a copy before it is measured, which proves that it has taken the cluster in.
async fn fresh_peaks(cluster: &Cluster, engine: &mut Engine) -> Result<Vec<f64>> {
    let namespace = fan_out::namespace(0);
    let mut peaks = Vec::new();
    for _ in 0..ROUNDS {
        engine.start().await?;
        cluster.secrets(&namespace).delete(NAME).await?;
        wait_for_copy(cluster, &namespace).await?;
        cluster.settle().await?;
        peaks.push(peak(engine)?);
        engine.terminate().await?;
    }
    Ok(peaks)
}

async fn wait_for_copy(cluster: &Cluster, namespace: &str) -> Result<()> {
    eventually("a copy", async || cluster.secrets(namespace).get(NAME).await.map(drop)).await
}

fn peak(engine: &Engine) -> Result<f64> {
    engine.peak_memory().map(mebibytes)
}
