//! The Helm chart on a real node: how soon a Plugin serves, and what a replica uses.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::future::try_join_all;
use reeve_harness::machine::Machine;
use reeve_harness::real_cluster::{ClusterRegistry, Options, PATIENCE, Processes, REGISTRY_HOST, Replica};
use reeve_harness::report::Target::AtMost;
use reeve_harness::report::Unit::{Mebibytes, Milliseconds, Seconds};
use reeve_harness::report::{Figure, Report, highest, mebibytes};
use reeve_harness::{Patience, RealCluster, labelled, plugin};
use serde_json::{Value, json};
use tokio::time::sleep;

const ROUNDS: u32 = 7;
const SETTLING: Duration = Duration::from_secs(5);
const IDLE: Duration = Duration::from_secs(20);
const CLOSELY: Patience = Patience { interval: Duration::from_millis(20), ..PATIENCE };
const STANDARD: &str = "api-rbac,api-schemas,apply-order,chaos,etcd-cluster,kube-rbac,secret-replication";

pub(crate) async fn run(reeve: &Path) -> Result<Report> {
    eprintln!("Building the plugins and starting a node");
    let (rust, python) = (plugin::build("pod-security")?, labelled::in_python(reeve, '1').await?);
    let options = Options { reeve: Some(reeve.to_owned()), ..Options::default() };
    let figures = RealCluster::run(options, async move |cluster| measure(cluster, &rust, &python).await).await?;
    Ok(Report { benchmark: "cluster", machine: Machine::alone()?, figures: figures.unwrap_or_default() })
}

async fn measure(cluster: &RealCluster, rust: &[u8], python: &[u8]) -> Result<Vec<Figure>> {
    let registry = ClusterRegistry::start(cluster).await?;
    let helm = "helm upgrade --install reeve deploy/helm/reeve -n reeve --reset-then-reuse-values --wait";
    cluster.sh(&format!("{helm} {}", ClusterRegistry::HELM_FLAGS)).await?;
    let mut figures = Vec::from(idle(cluster, ["empty_memory", "empty_time"], "no plugin").await?);
    figures.extend(deliveries(cluster, &registry, rust).await?);

    cluster.sh(&format!("kubectl delete plugins --all; {helm} --set 'plugins.standard={{{STANDARD}}}'")).await?;
    figures.extend(idle(cluster, ["standard_memory", "standard_time"], "the standard plugins").await?);
    figures.extend(compile(cluster, &registry, python).await?);
    figures.extend(idle(cluster, ["python_memory", "python_time"], "those and the Python plugin").await?);
    Ok(figures)
}

/// Pushes and signs a module, and writes the manifest of a Plugin that names it.
async fn publish(cluster: &RealCluster, registry: &ClusterRegistry, module: &[u8], config: Value) -> Result<()> {
    let name = format!("team/policy:{}", &plugin::digest(module)["sha256:".len()..]);
    registry.push(cluster, &name, module).await?;
    registry.sign(cluster, &name).await?;
    let spec = json!({"module": format!("oci://{REGISTRY_HOST}/{name}"), "config": config});
    let object = json!({"apiVersion": "reeve.dev/v1", "kind": "Plugin", "metadata": {"name": "policy"}, "spec": spec});
    Ok(fs::write(cluster.home().join("policy.json"), object.to_string())?)
}

/// Applies that manifest. Returns the seconds until both replicas serve it, and until `kubectl wait` returns.
async fn apply(cluster: &RealCluster, replicas: &[Replica], module: &[u8]) -> Result<(f64, f64)> {
    let (digest, began) = (plugin::digest(module), Instant::now());
    let served = async {
        let look =
            async || try_join_all(replicas.iter().map(|it| it.ensure_serving("policy", &digest))).await.map(drop);
        CLOSELY.until("both replicas to serve", look).await.map(|()| began.elapsed().as_secs_f64())
    };
    let ready = async {
        let script = "kubectl apply -f policy.json; kubectl wait --for=condition=Ready plugin/policy --timeout=5m";
        cluster.sh(script).await.map(|_| began.elapsed().as_secs_f64())
    };
    tokio::try_join!(served, ready)
}

async fn deliveries(cluster: &RealCluster, registry: &ClusterRegistry, module: &[u8]) -> Result<[Figure; 3]> {
    eprintln!("Applying {ROUNDS} versions of a Rust plugin");
    let (replicas, mut times) = (Replica::pair(cluster).await?, Vec::new());
    for round in 0..ROUNDS {
        let module = plugin::recompiled_version(module, round);
        publish(cluster, registry, &module, json!({"level": "baseline"})).await?;
        times.push(apply(cluster, &replicas, &module).await?);
    }
    let (served, ready): (Vec<_>, Vec<_>) = times.into_iter().unzip();
    let slowest = Figure::new("slowest_served", "The slowest of those", Seconds, highest(&served));
    Ok([
        Figure::median("served", "A Rust plugin, from `kubectl apply` until both replicas serve", Seconds, served),
        slowest.with_target(AtMost(3.0)),
        Figure::median("ready", "The same until `kubectl wait` returns", Seconds, ready),
    ])
}

async fn compile(cluster: &RealCluster, registry: &ClusterRegistry, module: &[u8]) -> Result<[Figure; 3]> {
    eprintln!("Applying a Python plugin");
    publish(cluster, registry, module, json!({"label": "owner"})).await?;
    let replicas = Replica::pair(cluster).await?;
    let containers = containers(cluster, &replicas)?;
    let (before, mut peaks) = (processor_seconds(&containers)?, vec![0.0; containers.len()]);
    let sample = async {
        loop {
            for (peak, container) in peaks.iter_mut().zip(&containers) {
                *peak = mebibytes(container.usage()?.memory).max(*peak);
            }
            sleep(CLOSELY.interval).await;
        }
    };
    let (served, _) = tokio::select! {
        outcome = sample => outcome,
        outcome = apply(cluster, &replicas, module) => outcome,
    }?;
    let times = processor_seconds(&containers)?.iter().zip(before).map(|(after, before)| after - before).collect();
    Ok([
        Figure::new("python_served", "A Python plugin, until both replicas serve", Seconds, served),
        Figure::median("compile_time", "A replica's processor time for that", Seconds, times),
        Figure::median("compile_memory", "Its peak memory", Mebibytes, peaks),
    ])
}

async fn idle(cluster: &RealCluster, ids: [&'static str; 2], with: &str) -> Result<[Figure; 2]> {
    eprintln!("Idling with {with}");
    let containers = containers(cluster, &Replica::pair(cluster).await?)?;
    sleep(SETTLING).await;
    let before = processor_seconds(&containers)?;
    sleep(IDLE).await;
    let (mut memory, mut times) = (Vec::new(), Vec::new());
    for (container, before) in containers.iter().zip(before) {
        let usage = container.usage()?;
        memory.push(mebibytes(usage.memory));
        times.push((usage.processor_seconds - before) * 1000.0 / IDLE.as_secs_f64());
    }
    Ok([
        Figure::median(ids[0], format!("A replica's memory, idle with {with}"), Mebibytes, memory),
        Figure::median(ids[1], "Its processor time in a second", Milliseconds, times),
    ])
}

fn containers(cluster: &RealCluster, replicas: &[Replica]) -> Result<Vec<Processes>> {
    replicas.iter().map(|replica| replica.processes(cluster)).collect()
}

fn processor_seconds(containers: &[Processes]) -> Result<Vec<f64>> {
    containers.iter().map(|container| Ok(container.usage()?.processor_seconds)).collect()
}
