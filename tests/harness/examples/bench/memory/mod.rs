//! What a cluster's size costs in memory, with the standard plugins: at one size, and at ten times that size.
//!
//! `REEVE_BENCH_PERCENT` scales every size. The targets are for 100.

mod objects;
mod stand_in;

use std::env;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use reeve_harness::machine::Machine;
use reeve_harness::report::Target::AtMost;
use reeve_harness::report::Unit::{Count, Mebibytes, Seconds};
use reeve_harness::report::{Figure, Report, mebibytes};
use reeve_harness::{Api, Cluster, Engine, Patience, Webhook, reports};
use reeve_local::{Options, Server};
use tokio::time::{sleep, timeout};

use self::objects::Sort;
use self::stand_in::StandIn;

const UNRELATED_PODS: usize = 10_000;
const LARGE_MAPS: usize = 200;
/// The most that Kubernetes supports.
const LARGEST: Size = Size { pods: 150_000, namespaces: 10_000, bindings: 50_000 };
const ROUNDS: usize = 3;
const IDLE: Duration = Duration::from_secs(2);
const PATIENCE: Patience = Patience { deadline: Duration::from_mins(30), interval: Duration::from_millis(250) };

#[derive(Clone, Copy)]
struct Size {
    pods: usize,
    namespaces: usize,
    bindings: usize,
}

impl Size {
    fn scaled(self, scale: impl Fn(usize) -> usize) -> Self {
        Self { pods: scale(self.pods), namespaces: scale(self.namespaces), bindings: scale(self.bindings) }
    }

    fn counts(self) -> [(Sort, usize); 5] {
        let Self { pods, namespaces, bindings } = self;
        let [a, b, c] = [Sort::Namespace, Sort::Account, Sort::RootCertificate].map(|sort| (sort, namespaces));
        [a, b, c, (Sort::Binding, bindings), (Sort::Pod, pods)]
    }

    fn describe(self, server: &str) -> String {
        format!("{} pods, {} namespaces and {} bindings on {server}", self.pods, self.namespaces, self.bindings)
    }
}

pub(crate) async fn run(reeve: &Path) -> Result<Report> {
    let percent =
        env::var("REEVE_BENCH_PERCENT").map_or(Ok(100), |text| text.parse()).context("REEVE_BENCH_PERCENT")?;
    let scale = |count: usize| (count * percent / 100).max(10);
    let at_most = |figure: Figure, limit| if percent == 100 { figure.with_target(AtMost(limit)) } else { figure };
    let largest = LARGEST.scaled(scale);
    let tenth = largest.scaled(|count| count / 10);

    let (mut cluster, mut engine) = (start_cluster().await?, Engine::empty(reeve)?);
    let machine = Machine::hosting(&cluster).await?;
    engine.connect_to(&cluster);
    let measured = on_a_real_server(&mut cluster, &mut engine, tenth, scale(UNRELATED_PODS), scale(LARGE_MAPS)).await;
    let [few_pods, pods, few_maps, maps, peak, time] = measured.map_err(|error| engine.explain(error))?;
    let mut figures = vec![few_pods, at_most(pods, 15.0), few_maps, at_most(maps, 5.0), peak, time];
    drop((engine, cluster));

    let [_, peak, _, time] = on_a_stand_in(reeve, tenth, ["tenth_peak", "tenth_memory", "tenth_time"]).await?;
    figures.extend([peak, time]);
    let [pod, peak, memory, time] =
        on_a_stand_in(reeve, largest, ["largest_peak", "largest_memory", "largest_time"]).await?;
    figures.extend([at_most(peak, 400.0), memory, time, pod]);
    Ok(Report { benchmark: "memory", machine, figures })
}

/// The stand-in's namespaces get real reports, and no pod has a real account.
async fn start_cluster() -> Result<Cluster> {
    let api_server_flags = vec!["--disable-admission-plugins=NamespaceLifecycle,ServiceAccount".into()];
    Cluster::start_with(Options { controller_manager: false, api_server_flags }).await
}

async fn install(engine: &mut Engine) -> Result<()> {
    ensure!(engine.cli(&["init", "."]).await?.status.success(), "reeve init failed");
    Webhook::enable(engine)?;
    Api::enable(engine)?;
    // The first start compiles the plugins, which is no part of what a cluster costs.
    engine.install("pod-security").await?;
    start(engine).await
}

async fn start(engine: &mut Engine) -> Result<()> {
    engine.spawn()?;
    PATIENCE.until("the plugins to settle", async || ensure_settled(engine).await).await
}

async fn ensure_settled(engine: &Engine) -> Result<()> {
    let status = engine.status().await?;
    ensure!(status.ready, "it is not ready");
    for plugin in status.plugins {
        ensure!(plugin.state == "active" && plugin.details.get("pending").is_none_or(|it| *it == 0), "{plugin:?}");
    }
    Ok(())
}

async fn on_a_real_server(
    cluster: &mut Cluster,
    engine: &mut Engine,
    size: Size,
    pods: usize,
    maps: usize,
) -> Result<[Figure; 6]> {
    for (sort, count) in size.counts().into_iter().filter(|(sort, _)| *sort != Sort::Pod) {
        sort.create_all(cluster, 0..count, size.namespaces).await?;
    }
    install(engine).await?;
    let ids = ["few_pods", "pods"];
    let [few_pods, all_pods] = added(cluster, engine, Sort::Pod, pods, size, ids, "unrelated pods").await?;
    let (ids, what) = (["few_config_maps", "config_maps"], "MB of ConfigMaps with the plugins' labels");
    let [few_maps, all_maps] = added(cluster, engine, Sort::LargeMap, maps, size, ids, what).await?;

    Sort::Pod.create_all(cluster, pods..size.pods, size.namespaces).await?;
    let time = first_audit(engine, size).await?;
    eprintln!("Restarting the API server, so that every watch lists again");
    cluster.plane.stop_server(Server::ApiServer).await;
    PATIENCE.until("the watches to be lost", async || Ok(reports::ensure_current(engine).await.is_err())).await?;
    cluster.plane.start_server(Server::ApiServer).await?;
    until_current(engine, size).await?;
    let (what, peak) = (size.describe("an API server"), mebibytes(engine.peak_memory()?));
    let peak = Figure::new("real_peak", format!("{what}: peak memory"), Mebibytes, peak);
    let time = Figure::new("real_time", "From a start until its reports are written", Seconds, time);
    Ok([few_pods, all_pods, few_maps, all_maps, peak, time])
}

/// What a tenth of these objects adds to the memory of an engine that has just listed them, and then what all do.
async fn added(
    cluster: &Cluster,
    engine: &mut Engine,
    sort: Sort,
    count: usize,
    size: Size,
    ids: [&'static str; 2],
    what: &str,
) -> Result<[Figure; 2]> {
    let before = Figure::median("", "", Mebibytes, memory_after_restarts(engine).await?).value();
    let mut add = async |id, numbers: std::ops::Range<usize>| {
        let description = format!("Memory that {} {what} add", numbers.end);
        sort.create_all(cluster, numbers, size.namespaces).await?;
        let added = memory_after_restarts(engine).await?.into_iter().map(|after| after - before);
        anyhow::Ok(Figure::median(id, description, Mebibytes, added.collect()))
    };
    Ok([add(ids[0], 0..count / 10).await?, add(ids[1], count / 10..count).await?])
}

async fn memory_after_restarts(engine: &mut Engine) -> Result<Vec<f64>> {
    let mut memory = Vec::new();
    for _ in 0..ROUNDS {
        start(engine).await?;
        sleep(IDLE).await;
        memory.push(mebibytes(engine.memory()?));
    }
    engine.kill();
    Ok(memory)
}

async fn on_a_stand_in(reeve: &Path, size: Size, ids: [&'static str; 3]) -> Result<[Figure; 4]> {
    let (cluster, mut engine) = (start_cluster().await?, Engine::empty(reeve)?);
    let stand_in = StandIn::start(&cluster, size.namespaces, &size.counts()).await?;
    engine.write("kubeconfig", &stand_in.kubeconfig)?;
    engine.flags.push("--kubeconfig=kubeconfig".into());
    engine.etcd_url = cluster.plane.etcd_url().into();
    let measured = async {
        install(&mut engine).await?;
        let time = first_audit(&mut engine, size).await?;
        eprintln!("Making every watch list again");
        timeout(PATIENCE.deadline, stand_in.force_relists()).await.context("a watch did not list again")??;
        until_current(&engine, size).await?;
        anyhow::Ok((time, mebibytes(engine.peak_memory()?), mebibytes(engine.memory()?)))
    };
    let (time, peak, memory) = measured.await.map_err(|error| engine.explain(error))?;
    Ok([
        Figure::new("pod_bytes", "Bytes in a pod, as it is sent", Count, stand_in.bytes_of_a_pod() as f64),
        Figure::new(ids[0], format!("{}: peak memory", size.describe("a stand-in")), Mebibytes, peak),
        Figure::new(ids[1], "Its memory after the relists", Mebibytes, memory),
        Figure::new(ids[2], "From a start until its reports are written", Seconds, time),
    ])
}

/// Starts the engine with reports on, and returns the seconds until they are current.
async fn first_audit(engine: &mut Engine, size: Size) -> Result<f64> {
    eprintln!("Auditing {} pods", size.pods);
    engine.flags.push("--reports".into());
    let began = Instant::now();
    engine.spawn()?;
    until_current(engine, size).await?;
    Ok(began.elapsed().as_secs_f64())
}

async fn until_current(engine: &Engine, size: Size) -> Result<()> {
    let is_current = async || {
        let status = reports::ensure_current(engine).await?;
        ensure!(status["objects"].as_u64() >= Some(size.pods as u64), "not every pod is audited: {status}");
        ensure_settled(engine).await
    };
    PATIENCE.until("every report", is_current).await
}
