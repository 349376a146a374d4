//! Ctrl-C as cancellation, so that destructors stop the servers and remove their files.

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};

/// Runs `work`, or drops it and returns `None` on SIGINT, SIGTERM or SIGHUP.
pub async fn unless_interrupted<T>(work: impl Future<Output = Result<T>>) -> Result<Option<T>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    tokio::select! {
        biased;
        _ = interrupt.recv() => Ok(None),
        _ = terminate.recv() => Ok(None),
        _ = hangup.recv() => Ok(None),
        outcome = work => outcome.map(Some),
    }
}
