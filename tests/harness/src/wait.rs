//! Waiting on a condition, so that nothing has to sleep for a guessed time.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use tokio::time::{sleep, timeout};

/// The longest that a costly look puts off the next one. Benchmarks are optimised, and keep to their interval.
const MAX_REST: Duration = Duration::from_millis(if cfg!(debug_assertions) { 200 } else { 0 });

/// Polls `condition` until it holds, with the default [`Patience`].
///
/// `false`, `None` and any error all mean "not yet". An error is the most useful of them, as the last one is reported
/// with `what` if time runs out.
pub async fn eventually<T: Outcome>(what: &str, condition: impl AsyncFnMut() -> Result<T>) -> Result<T::Value> {
    Patience::default().until(what, condition).await
}

/// How long to wait for a condition, and how often to look.
#[derive(Clone, Copy, Debug)]
pub struct Patience {
    pub deadline: Duration,
    pub interval: Duration,
}

impl Default for Patience {
    /// Generous, since only a failure waits this long, and a step may be the first to compile three large plugins.
    fn default() -> Self {
        Self { deadline: Duration::from_mins(3), interval: Duration::from_millis(25) }
    }
}

impl Patience {
    /// Like [`eventually`].
    pub async fn until<T: Outcome>(
        self,
        what: &str,
        mut condition: impl AsyncFnMut() -> Result<T>,
    ) -> Result<T::Value> {
        let mut last_error = None;
        let poll = async {
            loop {
                let began = Instant::now();
                match condition().await.map(T::into_value) {
                    Ok(Some(value)) => return value,
                    outcome => last_error = outcome.err(),
                }
                // Otherwise, looking would take much of the processor time that the servers need.
                sleep((began.elapsed() * 4).min(MAX_REST).max(self.interval)).await;
            }
        };
        timeout(self.deadline, poll).await.map_err(|_| {
            let message = format!("waited {:?} in vain for {what}", self.deadline);
            match last_error {
                Some(error) => error.context(message),
                None => anyhow!(message),
            }
        })
    }
}

/// What a condition may answer.
pub trait Outcome {
    type Value;

    /// `None` while the condition does not hold.
    fn into_value(self) -> Option<Self::Value>;
}

impl Outcome for bool {
    type Value = ();

    fn into_value(self) -> Option<()> {
        self.then_some(())
    }
}

impl<T> Outcome for Option<T> {
    type Value = T;

    fn into_value(self) -> Self {
        self
    }
}

/// For a condition written with `ensure!`.
impl Outcome for () {
    type Value = ();

    fn into_value(self) -> Option<()> {
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use super::*;

    const BRIEF: Patience = Patience { deadline: Duration::from_millis(20), interval: Duration::from_millis(1) };

    #[tokio::test]
    async fn errors_and_absence_mean_not_yet() {
        let mut answers = [Err(anyhow!("refused")), Ok(None), Ok(Some(7))].into_iter();
        assert_eq!(eventually("a number", async || answers.next().unwrap()).await.unwrap(), 7);
    }

    #[tokio::test]
    async fn a_timeout_says_what_was_awaited_and_last_seen() {
        let error = BRIEF.until("three copies", async || Err::<(), _>(anyhow!("there are two"))).await.unwrap_err();
        assert_eq!(format!("{error:#}"), "waited 20ms in vain for three copies: there are two");
    }

    #[tokio::test]
    async fn a_condition_that_is_false_or_hangs_times_out() {
        assert!(BRIEF.until("the truth", async || Ok(false)).await.is_err());
        assert!(BRIEF.until("an answer", pending::<Result<()>>).await.is_err());
    }
}
