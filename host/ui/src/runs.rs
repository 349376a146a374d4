//! Long work that a view starts and later looks at: one run at a time, off the server's threads, with the result kept.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, SystemTime},
};

use parking_lot::Mutex;
use serde_json::Value;
use tokio::{
    runtime::Handle,
    sync::oneshot::{self, error::TryRecvError},
};

use crate::problem::{Problem, ProblemKind};

/// For a problem that ends by itself, or by an administrator's hand.
const RETRY_AFTER: Duration = Duration::from_secs(10);

/// When it ended, and how.
pub(crate) type Finished = (SystemTime, Result<Value, Problem>);

#[derive(Default)]
pub(crate) struct Runs {
    by_name: Mutex<BTreeMap<String, Run>>,
    turn: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Default)]
struct Run {
    /// What the result depends on.
    inputs: String,
    /// Dropping it stops the work.
    running: Option<oneshot::Receiver<Finished>>,
    finished: Option<Finished>,
}

impl Runs {
    /// Never waits. It starts the work if there is no result for these inputs, or with `again`, and returns whether it is
    /// running, and its last result.
    pub(crate) fn look(
        &self,
        name: &str,
        inputs: &str,
        again: bool,
        work: impl AsyncFnOnce() -> Result<Value, Problem> + Send + 'static,
    ) -> (bool, Option<Finished>) {
        let mut by_name = self.by_name.lock();
        let run = by_name.entry(name.to_owned()).or_default();
        if run.inputs != inputs {
            *run = Run { inputs: inputs.to_owned(), ..Run::default() };
        }
        run.collect();
        if run.running.is_none() && (again || run.finished.as_ref().is_none_or(is_worth_a_retry)) {
            run.running = Some(self.start(work));
        }
        (run.running.is_some(), run.finished.clone())
    }

    fn start(
        &self,
        work: impl AsyncFnOnce() -> Result<Value, Problem> + Send + 'static,
    ) -> oneshot::Receiver<Finished> {
        let ((mut sender, receiver), turn) = (oneshot::channel(), self.turn.clone());
        let run = async move || {
            let in_turn = async {
                let _turn = turn.lock().await;
                work().await
            };
            tokio::select! {
                result = in_turn => drop(sender.send((SystemTime::now(), result))),
                () = sender.closed() => {}
            }
        };
        tokio::task::spawn_blocking(move || Handle::current().block_on(run()));
        receiver
    }
}

impl Run {
    fn collect(&mut self) {
        let finished = match self.running.as_mut().map(oneshot::Receiver::try_recv) {
            None | Some(Err(TryRecvError::Empty)) => return,
            Some(Ok(finished)) => finished,
            Some(Err(TryRecvError::Closed)) => {
                (SystemTime::now(), Err(Problem::new(ProblemKind::Failed, "it ended with no result")))
            }
        };
        (self.running, self.finished) = (None, Some(finished));
    }
}

fn is_worth_a_retry((time, result): &Finished) -> bool {
    let may_pass = |problem: &Problem| {
        matches!(problem.kind, ProblemKind::Disconnected | ProblemKind::Forbidden | ProblemKind::Waiting)
    };
    result.as_ref().is_err_and(may_pass) && time.elapsed().is_ok_and(|age| age > RETRY_AFTER)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Looks until nothing runs. Only the first look may ask for it again.
    async fn result(runs: &Runs, name: &str, inputs: &str, mut again: bool, gives: u32) -> Value {
        loop {
            if let (false, Some((_, result))) = runs.look(name, inputs, again, async move || Ok(gives.into())) {
                return result.unwrap();
            }
            again = false;
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn a_result_is_kept_until_its_inputs_change_or_it_is_asked_for_again() {
        let runs = Runs::default();
        assert_eq!(result(&runs, "p", "v1", false, 1).await, 1);
        assert_eq!(result(&runs, "p", "v1", false, 2).await, 1);
        assert_eq!(result(&runs, "p", "v1", true, 3).await, 3);
        let (is_running, old) = runs.look("p", "v2", false, async || Ok(4.into()));
        assert!(is_running && old.is_none());
        assert_eq!(result(&runs, "p", "v2", false, 5).await, 4);
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn work_that_never_ends_holds_up_no_look_and_stops_when_its_inputs_change() {
        let (runs, (started, has_started)) = (Runs::default(), oneshot::channel());
        let endless = async move || {
            started.send(()).unwrap();
            std::future::pending().await
        };
        assert!(runs.look("p", "v1", false, endless).0);
        has_started.await.unwrap();
        assert!(runs.turn.try_lock().is_err() && runs.look("q", "v1", false, async || Ok(1.into())).0);
        assert_eq!(result(&runs, "p", "v2", false, 2).await, 2);
        assert_eq!(result(&runs, "q", "v1", false, 3).await, 1);
    }
}
