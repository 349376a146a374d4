//! One command's cluster, plugins, deadline and progress.

use std::{process::ExitCode, sync::Arc, time::Duration};

use anyhow::{Result, anyhow};
use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use reeve_contract::Code;
use reeve_core::{Graph, StepResult, Waiting};
use reeve_engine::{End, Orderers, Progress, Rollout};
use reeve_sources::Kubernetes;
use tokio::sync::Semaphore;

use super::{
    change::Change,
    items::Item,
    progress::{Board, Outcome, Phase},
};

/// More gains little from one API server, and each costs a connection.
pub(super) const REQUESTS_AT_ONCE: usize = 16;

pub(crate) struct Session {
    pub(super) cluster: Arc<Kubernetes>,
    pub(super) namespace: String,
    pub(super) orderers: Orderers,
    pub(super) waiting: Waiting,
    pub(super) board: Board,
    pub(super) stop: Stop,
}

/// The timeout or Ctrl-C, with the words for it.
pub(super) struct Stop(Shared<BoxFuture<'static, String>>);

impl Stop {
    pub(super) fn after(timeout: Duration) -> Self {
        let expiry = tokio::time::sleep(timeout);
        let stop = async move {
            tokio::select! {
                () = expiry => format!("timed out after {}", humantime::format_duration(timeout)),
                Ok(()) = tokio::signal::ctrl_c() => "interrupted; the same command finishes the job".to_owned(),
            }
        };
        Self(stop.boxed().shared())
    }

    pub(super) async fn unless<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        tokio::select! {
            done = work => Ok(done),
            why = self.0.clone() => Err(anyhow!(why)),
        }
    }
}

impl Session {
    pub(super) fn is_dry(&self) -> bool {
        self.waiting == Waiting::Never
    }

    /// Runs a graph of these items on the board. `change` says what a write that succeeded did. Returns
    /// whether every one ended well.
    pub(super) async fn roll_out<F: Future<Output = StepResult>>(
        &self,
        graph: &Graph,
        items: &[&Item],
        write: impl Fn(usize) -> F,
        change: impl Fn(usize) -> Change,
    ) -> Result<bool> {
        let (board, first_row) = (&self.board, self.board.commit(items));
        let report = |member: usize, progress: Progress| {
            let redacted = |text: &str| {
                let (Item { target, object, .. }, mut text) = (items[member], text.to_owned());
                self.orderers.secret_fields().redact(target, object, &mut text);
                text
            };
            let (phase, reason) = match progress {
                Progress::Waiting(reason) => (Phase::Waiting, reason.to_owned()),
                Progress::Running(reason) => (Phase::Running, redacted(reason)),
                Progress::Done(End::Written(_)) => return board.finish(first_row + member, change(member)),
                Progress::Done(End::Unhealthy(_, why)) => (Phase::Done(Outcome::Failed), redacted(why)),
                Progress::Done(End::Failed(failure)) => {
                    let outcome = if failure.code == Code::Skipped { Outcome::Skipped } else { Outcome::Failed };
                    (Phase::Done(outcome), redacted(&failure.message))
                }
            };
            board.update(first_row + member, phase, reason);
        };
        let targets: Vec<_> = items.iter().map(|item| (&item.target, Some(&*item.version))).collect();
        let rollout = Rollout {
            graph,
            targets: &targets,
            orderers: &self.orderers,
            waiting: self.waiting,
            retries: !self.is_dry(),
            gates_open_at: None,
        };
        let requests = Semaphore::new(REQUESTS_AT_ONCE);
        let in_turn = async |member| {
            let _turn = requests.acquire().await;
            write(member).await
        };
        let ends = tokio::select! {
            ends = rollout.run(in_turn, report, self.stop.0.clone().map(drop)) => ends,
            never = board.animate() => match never {},
        };
        match self.stop.0.peek().filter(|_| ends.iter().any(Option::is_none)) {
            Some(why) => Err(anyhow!(why.clone())),
            None => Ok(ends.iter().all(|end| matches!(end, Some(End::Written(_))))),
        }
    }

    /// Sums up, and names all that went wrong.
    pub(crate) fn conclude(self, outcome: Result<bool>) -> Result<ExitCode> {
        self.board.close(matches!(outcome, Ok(true)));
        Ok(if outcome? { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
