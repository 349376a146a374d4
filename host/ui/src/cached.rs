//! One answer that all requests share, so that open tabs don't multiply the load on the replicas.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use crate::problem::{Problem, ProblemKind};

/// How long a request waits for a new answer before it makes do with the last. A replica that hangs takes far longer.
const PATIENCE: Duration = Duration::from_secs(1);
/// An answer that is older than this is not passed off as the present.
const TOO_OLD: Duration = Duration::from_secs(20);

pub(crate) type Answer<T> = Result<Arc<T>, Problem>;
type Dated<T> = (Instant, Answer<T>);

pub(crate) struct Cached<T> {
    fresh_for: Duration,
    last: Arc<Mutex<Option<Dated<T>>>>,
    /// Held while an answer is being fetched.
    fetching: Arc<tokio::sync::Mutex<()>>,
}

impl<T: Send + Sync + 'static> Cached<T> {
    pub(crate) fn new(fresh_for: Duration) -> Self {
        Self { fresh_for, last: Arc::default(), fetching: Arc::default() }
    }

    /// `fetch` gets the last answer, if that was a success. It goes on if this request is dropped.
    pub(crate) async fn get<F>(&self, fetch: impl FnOnce(Option<Arc<T>>) -> F) -> Answer<T>
    where
        F: Future<Output = Result<T, Problem>> + Send + 'static,
    {
        if let Some(answer) = self.younger_than(self.fresh_for) {
            return answer;
        }
        if let Ok(guard) = self.fetching.clone().try_lock_owned() {
            let (fetched, last) = (fetch(self.younger_than(Duration::MAX).and_then(Result::ok)), self.last.clone());
            tokio::spawn(async move {
                let answer = fetched.await.map(Arc::new);
                *last.lock() = Some((Instant::now(), answer));
                drop(guard);
            });
        }
        drop(timeout(PATIENCE, self.fetching.lock()).await);
        if let Some(answer) = self.younger_than(TOO_OLD) {
            return answer;
        }
        drop(self.fetching.lock().await);
        self.younger_than(TOO_OLD)
            .unwrap_or_else(|| Err(Problem::new(ProblemKind::Failed, "the request was cut short")))
    }

    fn younger_than(&self, age: Duration) -> Option<Answer<T>> {
        self.last.lock().as_ref().filter(|(time, _)| time.elapsed() < age).map(|(_, answer)| answer.clone())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use futures::future::join_all;
    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test]
    async fn requests_share_one_fetch_while_it_is_under_way_or_fresh() {
        let (cached, fetches) = (Cached::new(Duration::MAX), AtomicUsize::new(0));
        let get = || cached.get(|_| std::future::ready(Ok(fetches.fetch_add(1, Relaxed))));
        let answers = join_all([get(), get(), get()]).await.into_iter().chain([get().await]);
        assert_eq!(Vec::from_iter(answers.map(|answer| *answer.unwrap())), [0; 4]);
    }

    #[tokio::test]
    async fn a_fetch_that_hangs_holds_up_no_request_that_has_a_recent_answer() {
        let (cached, (release, released)) = (Cached::new(Duration::ZERO), oneshot::channel());
        assert_eq!(*cached.get(async |_| Ok(1)).await.unwrap(), 1);
        let slow = async move |last: Option<Arc<u32>>| Ok(*last.unwrap() + released.await.unwrap_or(0));
        assert_eq!(*cached.get(slow).await.unwrap(), 1);
        release.send(10).unwrap();
        assert_eq!(*cached.get(async |_| Ok(0)).await.unwrap(), 11);
    }
}
