//! Carries out one plugin's fetches and writes. Every choice was made by the plan.

use std::sync::Arc;

use futures::{
    FutureExt,
    future::{BoxFuture, Shared, join_all},
};
use reeve_core::{Fetch, Step, StepResult, Write};
use tokio::sync::Semaphore;
use tracing::info;

use crate::Shared as Engine;

/// Each plugin has its own allowance, so that a fan-out delays no other. More gains little from
/// one API server.
const REQUESTS_AT_ONCE: usize = 32;

pub(crate) struct Executor {
    engine: Arc<Engine>,
    plugin: String,
    requests: Semaphore,
}

impl Executor {
    pub(crate) fn new(engine: Arc<Engine>, plugin: String) -> Self {
        Self { engine, plugin, requests: Semaphore::new(REQUESTS_AT_ONCE) }
    }

    pub(crate) async fn fetch(&self, fetch: &Fetch) -> StepResult {
        let _turn = self.requests.acquire().await;
        self.engine.hub.source(&fetch.target.kind)?.get(&fetch.target, fetch.version.as_deref()).await
    }

    /// Each step starts as soon as those that it comes after have succeeded.
    pub(crate) async fn run(&self, steps: Vec<Step>) -> Vec<StepResult> {
        let mut running: Vec<Shared<BoxFuture<'_, StepResult>>> = Vec::with_capacity(steps.len());
        for step in steps {
            let earlier: Vec<_> = step.after.iter().map(|position| running[*position].clone()).collect();
            let run = async move {
                for earlier in earlier {
                    earlier.await.map_err(|_| Step::skipped())?;
                }
                let written = self.write(&step.write).await?;
                match written.as_ref().and_then(|written| step.follow_up(written)) {
                    Some(follow_up) => self.write(&follow_up).await,
                    None => Ok(written),
                }
            };
            running.push(run.boxed().shared());
        }
        join_all(running).await
    }

    pub(crate) async fn write(&self, write: &Write) -> StepResult {
        let _turn = self.requests.acquire().await;
        let result = self.engine.hub.source(&write.target.kind)?.write(write).await;
        self.engine.metrics.count_write(&self.plugin, &write.operation, &result);
        // A failure is logged by the controller, which can redact it and knows whether it is news.
        if result.is_ok() {
            info!(plugin = %self.plugin, "{write}");
        }
        result
    }
}
