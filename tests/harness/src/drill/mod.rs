//! Faults, made on purpose on real servers, and what the engine does about them.
//!
//! A drill fails with an error when the engine does not recover, and otherwise returns figures with their targets.

mod churn;
mod cluster;
mod etcd;
mod failover;
mod load;
mod manual;
mod neighbours;
mod outages;
mod page;
mod reloads;
mod state;
mod tenants;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::ValueEnum;
use tokio::time::timeout;

pub use self::page::Section;
use crate::report::{Figure, Target, Unit};

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Drill {
    /// The leader is frozen, killed and terminated in mid fan-out
    Failover,
    /// The API server and etcd freeze, restart, go silent, compact and throttle
    Outages,
    /// Reloads under steady decisions, a third of them broken
    Reloads,
    /// One plugin spins and another exhausts its memory
    Neighbours,
    /// One tenant does its worst beside another's steady traffic
    Tenants,
    /// The state directory is full, read-only or corrupt
    State,
    /// Ten minutes of churn
    Churn,
    /// The Helm chart on real nodes: new and broken versions, upgrades, drains and lost pods. It needs root
    Cluster,
    /// An EtcdCluster on a real node grows, is backed up, loses every volume and is restored. It needs root
    Etcd,
    /// The guide "Install on a cluster" as printed, with drains. It needs root, as do the next four
    Install,
    /// The guide "Ship a plugin with GitOps" as printed
    Gitops,
    /// The authorizer's wiring and each recovery from a lock-out, as printed
    Authorizer,
    /// The guide "Move from kubectl or Helm" as printed, for the chart
    Takeover,
    /// The changelog's upgrade from release 0.1. It is skipped unless `REEVE_RELEASED_BINARY` names that release's binary
    Upgrade,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// Small, and with only the targets of correctness, so that it holds on a busy machine.
    Short,
    Full,
}

impl Drill {
    pub async fn run(self, reeve: &Path, form: Form) -> Result<Vec<Figure>> {
        let drill = async {
            match self {
                Self::Failover => failover::run(reeve, form).await,
                Self::Outages => outages::run(reeve, form).await,
                Self::Reloads => reloads::run(reeve, form).await,
                Self::Neighbours => neighbours::run(reeve, form).await,
                Self::Tenants => tenants::run(reeve, form).await,
                Self::State => state::run(reeve, form).await,
                Self::Churn => churn::run(reeve, form).await,
                Self::Cluster => cluster::run(reeve, form).await,
                Self::Etcd => etcd::run(reeve, form).await,
                Self::Install => manual::install(reeve).await,
                Self::Gitops => manual::gitops(reeve).await,
                Self::Authorizer => manual::authorizer(reeve).await,
                Self::Takeover => manual::takeover(reeve).await,
                Self::Upgrade => manual::upgrade(reeve).await,
            }
        };
        let has_nodes = matches!(
            self,
            Self::Cluster
                | Self::Etcd
                | Self::Install
                | Self::Gitops
                | Self::Authorizer
                | Self::Takeover
                | Self::Upgrade
        );
        let limit = Duration::from_mins(if has_nodes { form.pick(20, 40) } else { form.pick(8, 15) });
        timeout(limit, Box::pin(drill)).await.with_context(|| format!("it took over {limit:?}"))?
    }
}

impl Form {
    fn pick<T>(self, short: T, full: T) -> T {
        if self == Self::Short { short } else { full }
    }

    fn election_flags(self) -> impl Iterator<Item = String> {
        ["--leader-elect"].into_iter().chain(self.pick(Some("--lease-duration=6s"), None)).map(String::from)
    }

    /// A target for speed or memory.
    fn at_most(self, figure: Figure, limit: f64) -> Figure {
        if self == Self::Short { figure } else { figure.with_target(Target::AtMost(limit)) }
    }
}

fn seconds(id: &'static str, description: impl Into<String>, time: Duration) -> Figure {
    Figure::new(id, description, Unit::Seconds, time.as_secs_f64())
}

/// A count of things that must not happen.
fn none(id: &'static str, description: impl Into<String>, count: usize) -> Figure {
    Figure::new(id, description, Unit::Count, count as f64).with_target(Target::Exactly(0.0))
}
