//! What 10,000 namespaces cost: a fan-out to all of them, and one change, beside the same on a small cluster.

use std::path::Path;
use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::TryStreamExt;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{Api, ListParams, WatchEvent, WatchParams};
use reeve_harness::machine::Machine;
use reeve_harness::report::Target::{AtMost, Exactly};
use reeve_harness::report::Unit::{Count, Milliseconds, Ratio};
use reeve_harness::report::{Figure, Report};
use reeve_harness::{Cluster, Engine, Kind};
use tokio::time::{sleep, timeout};

use crate::fan_out::{self, cluster_secret, namespace, settle};
use crate::replicate::YOUNG_CRD;

const TINY: usize = 10;
const SMALL: usize = 1000;
const LARGE: usize = 10_000;
/// Each has a hundredth of the namespaces.
const CLUSTER_SECRETS: usize = 100;
const FAN_OUTS: u32 = 3;
const CHANGES: usize = TINY;
/// Lets the status write and the controller manager's work for one change end before the next.
const PAUSE: Duration = Duration::from_millis(600);
const DEADLINE: Duration = Duration::from_secs(30);

pub(crate) async fn run(reeve: &Path) -> Result<Report> {
    let cluster = Cluster::start().await?;
    fan_out::prepare(&cluster, 0..TINY).await?;
    let mut engine = Engine::run(reeve, &cluster).await?;
    let figures = measure(&cluster, &mut engine).await.map_err(|error| engine.explain(error))?;
    Ok(Report { benchmark: "scale", machine: Machine::hosting(&cluster).await?, figures })
}

async fn measure(cluster: &Cluster, engine: &mut Engine) -> Result<Vec<Figure>> {
    cluster.wait_for_kind(Kind::CLUSTER_SECRET).await?;
    sleep(YOUNG_CRD).await;
    eprintln!("Making changes among {TINY} namespaces");
    create_cluster_secrets(cluster, 1, "tiny-").await?;
    let tiny = [new_namespaces(cluster, &group(0), "tiny-").await?, deleted_copies(cluster).await?];
    cluster.cluster_secrets().delete(&group(0)).await?;
    settle(cluster).await?;
    engine.terminate().await?;

    let mut figures = fan_outs(cluster, engine).await?;

    eprintln!("Making changes among {LARGE} namespaces and {CLUSTER_SECRETS} ClusterSecrets");
    engine.start().await?;
    create_cluster_secrets(cluster, CLUSTER_SECRETS, "large-").await?;
    let before = cluster.writes().await?;
    let added = new_namespaces(cluster, &group(0), "large-").await?;
    let writes = cluster.writes_since(&before).await?.to("secrets") as f64 / CHANGES as f64;
    let large = [added, deleted_copies(cluster).await?];
    let mut tiny_times = Vec::new();
    let names = [
        (["tiny_new_namespace", "new_namespace", "new_namespace_ratio"], "A new namespace to its copy"),
        (["tiny_deleted_copy", "deleted_copy", "deleted_copy_ratio"], "A deleted copy to its repair"),
    ];
    for (((ids, change), tiny), large) in names.into_iter().zip(tiny).zip(large) {
        let tiny = Figure::median(ids[0], format!("{change}, with {TINY} and one ClusterSecret"), Milliseconds, tiny);
        let large = Figure::median(ids[1], format!("The same with {LARGE} and {CLUSTER_SECRETS}"), Milliseconds, large);
        let ratio = Figure::new(ids[2], "Their ratio", Ratio, large.value() / tiny.value());
        tiny_times.push(tiny.value());
        figures.extend([tiny, large, ratio.with_target(AtMost(2.0))]);
    }
    figures.push(Figure::new("writes", "Secret writes for a new namespace", Count, writes).with_target(Exactly(1.0)));

    fan_out::through_engine(cluster, LARGE).await?;
    settle(cluster).await?;
    let widest = new_namespaces(cluster, fan_out::NAME, "bench-x").await?;
    let description = format!("A new namespace, if its ClusterSecret has all {LARGE}");
    let widest = Figure::median("widest_new_namespace", description, Milliseconds, widest);
    let description = format!("That over the time with {TINY}");
    let ratio = Figure::new("widest_new_namespace_ratio", description, Ratio, widest.value() / tiny_times[0]);
    figures.extend([widest, ratio.with_target(AtMost(2.0))]);
    Ok(figures)
}

async fn fan_outs(cluster: &Cluster, engine: &mut Engine) -> Result<Vec<Figure>> {
    eprintln!("Adding namespaces, up to {SMALL}");
    fan_out::prepare(cluster, TINY..SMALL).await?;
    let small = fan_out::rounds(cluster, engine, SMALL, FAN_OUTS).await?;
    eprintln!("Adding namespaces, up to {LARGE}");
    fan_out::prepare(cluster, SMALL..LARGE).await?;
    let large = fan_out::rounds(cluster, engine, LARGE, FAN_OUTS).await?;

    let small = small.engine_time("small_fan_out");
    let growth = (large.engine_time("fan_out").value() / LARGE as f64) / (small.value() / SMALL as f64);
    let growth = Figure::new("growth", format!("Time a namespace, with {LARGE} over that"), Ratio, growth);
    Ok([small, growth.with_target(AtMost(1.25))].into_iter().chain(large.figures()).collect())
}

fn group(index: usize) -> String {
    format!("group-{index:02}")
}

/// The first also has the namespaces that start with `newcomers`.
async fn create_cluster_secrets(cluster: &Cluster, count: usize, newcomers: &str) -> Result<()> {
    for index in 0..count {
        let own = format!("bench-{index:02}");
        let patterns = if index == 0 { vec![&*own, newcomers] } else { vec![&*own] };
        cluster.cluster_secrets().create(&group(index), cluster_secret(&patterns)).await?;
    }
    settle(cluster).await?;
    let last = cluster.cluster_secrets().get(&group(count - 1)).await?;
    ensure!(last["status"]["synced"].as_u64() >= Some(TINY as u64), "the last ClusterSecret has no copies");
    Ok(())
}

async fn new_namespaces(cluster: &Cluster, secret: &str, prefix: &str) -> Result<Vec<f64>> {
    let mut times = Vec::new();
    for index in 0..CHANGES {
        let namespace = format!("{prefix}{index}");
        times.push(until_copied(cluster, &namespace, secret, cluster.create_namespace(&namespace)).await?);
    }
    Ok(times)
}

async fn deleted_copies(cluster: &Cluster) -> Result<Vec<f64>> {
    let (secret, mut times) = (group(0), Vec::new());
    for namespace in (0..CHANGES).map(namespace) {
        times.push(until_copied(cluster, &namespace, &secret, cluster.secrets(&namespace).delete(&secret)).await?);
    }
    Ok(times)
}

/// In milliseconds, from just before the change's request until a watch has seen the copy.
async fn until_copied(
    cluster: &Cluster,
    namespace: &str,
    secret: &str,
    change: impl Future<Output = Result<()>>,
) -> Result<f64> {
    let (secrets, fields) = (Api::<Secret>::namespaced(cluster.client(), namespace), format!("metadata.name={secret}"));
    let listed = secrets.list_metadata(&ListParams::default().fields(&fields)).await?;
    let version = listed.metadata.resource_version.context("the list has no resourceVersion")?;
    let events = secrets.watch_metadata(&WatchParams::default().fields(&fields), &version).await?;
    let mut added = pin!(events.try_filter(|event| std::future::ready(matches!(event, WatchEvent::Added(_)))));
    // The watch may have taken the last idle connection, and opening another takes longer than the change.
    secrets.list_metadata(&ListParams::default().fields(&fields)).await?;

    let began = Instant::now();
    change.await?;
    timeout(DEADLINE, added.try_next()).await.context("the copy did not arrive")??.context("the watch ended")?;
    let took = began.elapsed();
    sleep(PAUSE).await;
    Ok(took.as_secs_f64() * 1000.0)
}
