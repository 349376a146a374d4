//! Shows Reeve at work on a private control plane.

mod chaos;
mod install;
mod invitation;
mod narration;
mod object_api;
mod page;
mod policy;
mod tour;

use std::io::{IsTerminal, stdout};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;
use clap::Parser;
use reeve_harness::{Api, Cluster, Engine, Kind, Webhook, unless_interrupted};

use crate::chaos::ChaosScene;
use crate::narration::{confirm, heading};
use crate::page::PageScene;
use crate::policy::PolicyScene;
use crate::tour::{PLUGIN, Tour};

/// Shows Reeve at work on a private control plane. On a terminal, it then stays up until Ctrl-C.
#[derive(Parser)]
struct Arguments {
    /// The reeve binary to show
    #[arg(long, value_name = "FILE")]
    reeve: PathBuf,
    /// Also start `reeve ui`, with something to see in each view, and stay up until Ctrl-C
    #[arg(long)]
    ui: bool,
}

#[tokio::main]
async fn main() -> Result<ExitCode> {
    let Arguments { reeve, ui } = Arguments::parse();
    let Some((cluster, engine)) = unless_interrupted(present(&reeve)).await? else {
        return Ok(ExitCode::FAILURE);
    };
    if ui {
        unless_interrupted(stay_up_with_page(&reeve, &cluster, &engine)).await?;
    } else if stdout().is_terminal() {
        invitation::print(&reeve, &cluster, &engine)?;
        unless_interrupted(stay_up(&cluster, &engine)).await?;
    }
    drop((engine, cluster));
    println!("\nThe servers are stopped and their files removed.");
    Ok(ExitCode::SUCCESS)
}

async fn present(reeve: &Path) -> Result<(Cluster, Engine)> {
    heading("Start a private control plane, and Reeve beside it");
    let began = Instant::now();
    let cluster = Cluster::start().await?;
    let version = cluster.client().apiserver_version().await?.git_version;
    confirm(began, format!("etcd, kube-apiserver and kube-controller-manager {version} are up on loopback"));

    let began = Instant::now();
    let mut engine = Engine::init(reeve, &cluster).await?;
    Webhook::enable(&mut engine)?;
    let api = Api::enable(&mut engine)?;
    engine.flags.extend(["--manage-webhooks".into(), "--reports".into()]);
    engine.start().await?;
    let tour = async {
        cluster.wait_for_kind(Kind::CLUSTER_SECRET).await?;
        confirm(began, format!("Reeve loaded plugins/{PLUGIN}.wasm, which installed the ClusterSecret CRD"));
        Tour { cluster: &cluster, engine: &engine }.run().await?;
        PolicyScene { cluster: &cluster, engine: &engine }.run().await?;
        ChaosScene { cluster: &cluster, engine: &engine }.run().await?;
        object_api::run(&engine, &api).await
    };
    tour.await.map_err(|error| engine.explain(error))?;
    install::run(reeve, &cluster).await?;
    Ok((cluster, engine))
}

/// Returns only if something dies.
async fn stay_up_with_page(reeve: &Path, cluster: &Cluster, engine: &Engine) -> Result<()> {
    let scene = PageScene { cluster, engine };
    let ui = scene.run().await.map_err(|error| engine.explain(error))?;
    invitation::print(reeve, cluster, engine)?;
    heading(&format!("Open the page: {}", ui.url));
    tokio::select! {
        outcome = stay_up(cluster, engine) => outcome,
        outcome = scene.keep_busy() => outcome,
        error = ui.process.exited() => Err(error.into()),
    }
}

/// Returns only if something dies.
async fn stay_up(cluster: &Cluster, engine: &Engine) -> Result<()> {
    let engine = engine.process()?;
    tokio::select! {
        error = cluster.plane.exited() => Err(error.into()),
        error = engine.exited() => Err(error.into()),
    }
}
