//! Measures a `reeve` binary on real servers. Progress goes to stderr and results to stdout.

mod api;
mod apply;
mod arrivals;
mod author;
mod backtest;
mod chaos;
mod cluster;
mod decide;
mod edit;
mod etcd_users;
mod fan_out;
mod footprint;
mod gatekeeper;
mod in_process;
mod kyverno;
mod large_set;
mod memory;
mod peers;
mod plot;
mod replicate;
mod reports;
mod reviews;
mod roles;
mod scale;
mod webhooks;

use std::fmt::Display;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};
use reeve_harness::unless_interrupted;
use serde::Serialize;

/// Measures a reeve binary on real servers
#[derive(Parser)]
struct Arguments {
    /// The benchmark to run [default: all]
    name: Option<Benchmark>,
    /// Print one line of JSON for each benchmark, in place of a table
    #[arg(long)]
    json: bool,
    /// Also draw the result of `decide` as an SVG
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    /// The reeve binary to measure
    #[arg(long, value_name = "FILE")]
    reeve: PathBuf,
}

#[derive(Clone, Copy, ValueEnum)]
enum Benchmark {
    /// One ClusterSecret to 1,000 namespaces: time, writes, memory and reloading
    Replicate,
    /// 10,000 namespaces: one ClusterSecret to all of them, and one change among 100 ClusterSecrets
    Scale,
    /// An RBAC decision, in process beside Cedar and regorus and over HTTPS, at 10 to 100,000 roles
    Decide,
    /// /authorize and /validate with 50 clients, beside the same server with no plugin
    Webhooks,
    /// Gatekeeper's constraints beside OPA's server, among 200 constraints, and over 10,000 Ingresses
    Gatekeeper,
    /// Kyverno's Pod Security policies with 50 clients, and 300 of its policies at once. It needs Kyverno's library
    Kyverno,
    /// Reports on 10,000 workloads and 20 policies: the first audit, a change, writes at rest, and admission meanwhile
    Reports,
    /// `reeve backtest` with pod-security on a 1 GiB audit log: requests a second, and memory
    Backtest,
    /// All standard plugins together: memory, a restart and reloads
    Footprint,
    /// The memory that unrelated pods and ConfigMaps add, and that 150,000 pods need with reports on
    Memory,
    /// The object API beside bare etcd: a get, a create, lists, and 1,000 watchers
    Api,
    /// `reeve apply` against kubectl, and ordering 10,000 and 100,000 objects
    Apply,
    /// 200 chaos experiments at once: the time until each has its Pod, and the writes
    Chaos,
    /// 500 EtcdUsers on one cluster: the time until all are ready, and the load once they are
    EtcdUsers,
    /// A Rust edit under `reeve plugin build --watch`: the time until an API server enforces it
    Author,
    /// An edited Rust, Python and JavaScript plugin: the time from its drop until it serves
    Edit,
    /// The Helm chart on a real node: the time until a Plugin serves, and what a replica uses. It needs root
    Cluster,
}

impl Benchmark {
    async fn run(self, arguments: &Arguments) -> Result<String> {
        let (reeve, json) = (&*arguments.reeve, arguments.json);
        match self {
            Self::Replicate => render(&replicate::run(reeve).await?, json),
            Self::Scale => render(&scale::run(reeve).await?, json),
            Self::Webhooks => render(&webhooks::run(reeve).await?, json),
            Self::Gatekeeper => render(&gatekeeper::run(reeve).await?, json),
            Self::Kyverno => render(&kyverno::run(reeve).await?, json),
            Self::Reports => render(&reports::run(reeve).await?, json),
            Self::Backtest => render(&backtest::run(reeve).await?, json),
            Self::Footprint => render(&footprint::run(reeve).await?, json),
            Self::Memory => render(&memory::run(reeve).await?, json),
            Self::Api => render(&api::run(reeve).await?, json),
            Self::Apply => render(&apply::run(reeve).await?, json),
            Self::Chaos => render(&chaos::run(reeve).await?, json),
            Self::Author => render(&author::run(reeve).await?, json),
            Self::Edit => render(&edit::run(reeve).await?, json),
            Self::Cluster => render(&cluster::run(reeve).await?, json),
            Self::EtcdUsers => render(&etcd_users::run(reeve).await?, json),
            Self::Decide => {
                let report = decide::run(reeve).await?;
                if let Some(file) = &arguments.plot {
                    plot::decisions(&serde_json::to_value(&report)?, file)?;
                }
                render(&report, json)
            }
        }
    }
}

fn render(report: &(impl Serialize + Display), json: bool) -> Result<String> {
    Ok(if json { serde_json::to_string(report)? } else { report.to_string() })
}

#[tokio::main]
async fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let name = arguments.name;
    let benchmarks = if name.is_some() { name.as_slice() } else { Benchmark::value_variants() };
    for benchmark in benchmarks {
        println!("{}", unless_interrupted(benchmark.run(&arguments)).await?.context("interrupted")?);
    }
    Ok(())
}
