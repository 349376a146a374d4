//! What all the standard plugins cost together: in memory, to restart, and to reload.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use reeve_harness::machine::Machine;
use reeve_harness::report::Target::AtMost;
use reeve_harness::report::Unit::{Mebibytes, Seconds};
use reeve_harness::report::{Figure, Report, highest, mebibytes};
use reeve_harness::{Api, Cluster, Engine, Kind, Patience, Webhook, plugin};
use tokio::time::sleep;

use crate::fan_out::CONCURRENCY;
use crate::roles;

const BINDINGS: usize = 10_000;
const NAMESPACES: usize = 100;
const ROUNDS: usize = 5;
const IDLE: Duration = Duration::from_secs(2);
const CLOSELY: Patience = Patience { deadline: Duration::from_secs(60), interval: Duration::from_millis(10) };

pub(crate) async fn run(reeve: &Path) -> Result<Report> {
    eprintln!("Starting a control plane");
    let (cluster, mut engine) = (Cluster::start().await?, Engine::empty(reeve)?);
    engine.connect_to(&cluster);
    ensure!(engine.cli(&["init", "."]).await?.status.success(), "reeve init failed");
    Webhook::enable(&mut engine)?;
    Api::enable(&mut engine)?;
    let figures = measure(&cluster, &mut engine).await.map_err(|error| engine.explain(error))?;
    Ok(Report { benchmark: "footprint", machine: Machine::hosting(&cluster).await?, figures })
}

async fn measure(cluster: &Cluster, engine: &mut Engine) -> Result<Vec<Figure>> {
    engine.start().await?;
    cluster.settle().await?;
    let (times, memory) = restarts(engine).await?;
    let mut figures = vec![
        Figure::median("restart", "A warm restart, to ready", Seconds, times).with_target(AtMost(1.0)),
        Figure::median("idle_memory", "Resident memory, idle", Mebibytes, memory).with_target(AtMost(60.0)),
    ];
    figures.extend(reloads(engine).await?);

    create_bindings(cluster).await?;
    let (times, memory) = restarts(engine).await?;
    figures.extend([
        Figure::median("crowded_restart", format!("A warm restart with {BINDINGS} RoleBindings"), Seconds, times),
        Figure::median("crowded_memory", "Resident memory with them", Mebibytes, memory).with_target(AtMost(100.0)),
    ]);
    Ok(figures)
}

/// Returns the seconds until ready, and the mebibytes a little later.
async fn restarts(engine: &mut Engine) -> Result<(Vec<f64>, Vec<f64>)> {
    eprintln!("Restarting {ROUNDS} times");
    let (mut times, mut memory) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        engine.terminate().await?;
        let began = Instant::now();
        engine.spawn()?;
        CLOSELY.until("the engine to be ready", async || engine.get("/readyz").await.map(drop)).await?;
        times.push(began.elapsed().as_secs_f64());
        sleep(IDLE).await;
        let plugins = engine.status().await?.plugins;
        ensure!(plugins.iter().all(|plugin| plugin.state == "active"), "not every plugin is active: {plugins:?}");
        memory.push(mebibytes(engine.memory()?));
    }
    Ok((times, memory))
}

async fn reloads(engine: &Engine) -> Result<[Figure; 2]> {
    eprintln!("Dropping a new version of each plugin");
    let (plugins, mut times) = (engine.status().await?.plugins, Vec::new());
    for name in plugins.iter().map(|plugin| &plugin.name) {
        let next = plugin::recompiled_version(&fs::read(engine.plugin_path(name))?, 0);
        let (digest, began) = (plugin::digest(&next), Instant::now());
        engine.drop_plugin(name, &next)?;
        CLOSELY.until("the new version to serve", async || engine.ensure_serving(name, &digest).await).await?;
        times.push(began.elapsed().as_secs_f64());
    }
    let longest = highest(&times);
    let (slowest, _) = plugins.iter().zip(&times).find(|(_, time)| **time == longest).context("there is no plugin")?;
    let slowest = Figure::new("slowest_reload", format!("The slowest, `{}`", slowest.name), Seconds, longest);
    Ok([
        Figure::median("reload", "A new version of each plugin, from drop to serving", Seconds, times),
        slowest.with_target(AtMost(1.0)),
    ])
}

async fn create_bindings(cluster: &Cluster) -> Result<()> {
    eprintln!("Creating {BINDINGS} RoleBindings");
    let namespace = |index: usize| format!("team-{}", index % NAMESPACES);
    for index in 0..NAMESPACES {
        cluster.create_namespace(&namespace(index)).await?;
    }
    let created = stream::iter(0..BINDINGS).map(async |index| {
        let mut binding = roles::binding(index, &roles::user(index));
        binding["metadata"]["namespace"] = namespace(index).into();
        cluster
            .objects(Kind::ROLE_BINDING)
            .within(&namespace(index))
            .create(&format!("binding-{index}"), binding)
            .await
            .map(drop)
    });
    created.buffer_unordered(CONCURRENCY).try_collect::<()>().await?;
    cluster.settle().await.map(drop)
}
