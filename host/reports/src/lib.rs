//! Keeps the `Report`s and `ClusterReport`s of OpenReports in step with a cluster's objects and its policies.
//!
//! Start at [`keep`]. The thread in [`audit`] judges objects, and puts the [`content`] of each report on the [`board`].
//! The task in [`write`](mod@write) makes the cluster's reports say the same.
#![allow(rustdoc::private_intra_doc_links)]

mod audit;
mod board;
mod content;
mod options;
mod search;
mod write;

use std::{io, sync::Arc, time::Duration};

use reeve_engine::{Engine, ReportsStatus};
use reeve_sources::Kubernetes;
use tokio::time::sleep;
use tracing::error;

use crate::{board::Board, search::Search};
pub use crate::{
    options::Options,
    write::{CRDS, GROUP, PLURALS},
};

const RESTART_AFTER: Duration = Duration::from_secs(10);

/// Runs until it is dropped. Only the leader audits, and each term as the leader starts with a full audit.
pub async fn keep(engine: Arc<Engine>, cluster: Arc<Kubernetes>, options: Options) {
    let mut leads = engine.leadership().changes();
    engine.set_reports(ReportsStatus::default());
    while leads.wait_for(|leads| *leads).await.is_ok() {
        let mut status = ReportsStatus::default();
        tokio::select! {
            cause = lead(&engine, &cluster, &options) => {
                error!("the audit has stopped, and starts again: {cause}");
                status.problems.push(format!("the audit has stopped, and starts again: {cause}"));
            }
            () = async { drop(leads.wait_for(|leads| !*leads).await) } => {}
        }
        let has_failed = !status.problems.is_empty();
        engine.set_reports(status);
        engine.set_violations(None);
        engine.decisions().exemptions().set_reliance(None);
        if has_failed {
            sleep(RESTART_AFTER).await;
        }
    }
}

async fn lead(engine: &Arc<Engine>, cluster: &Arc<Kubernetes>, options: &Options) -> io::Error {
    let board = Arc::new(Board::default());
    engine.set_violations(Some(Arc::new(Search(board.clone()))));
    tokio::select! {
        cause = audit::run(engine, cluster, board.clone()) => cause,
        never = write::run(engine, cluster, options, &board) => match never {},
    }
}
