//! A sample of the requests that this replica has been sent, for backtests.
//!
//! A request only joins the [`queue`], and only if its sender has room there. A thread then masks it, finds out
//! whether it is a repeat ([`fingerprint`]), and adds it to the [`sample`], which is saved in a [`file`].

mod file;
mod fingerprint;
mod groups;
mod page;
mod past;
mod queue;
mod sample;
#[cfg(test)]
mod tests;
mod wire;

use std::{
    io,
    path::PathBuf,
    sync::{
        Arc, OnceLock,
        mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel},
    },
    thread,
    time::{Duration, Instant, SystemTime},
};

use parking_lot::{Mutex, MutexGuard};
use reeve_contract::{Question, Review};
use reeve_core::{Resource, SecretFields};
use reeve_sandbox::processor_time;
use reeve_sources::own_kinds::{skips_admission, skips_authorization};
use tracing::warn;

use self::{groups::Groups, queue::Queue, sample::Sample};
pub use self::{
    page::{RequestHistory, RequestHistoryPage},
    past::PastRequest,
};
use crate::{MirroredRequest, Phase, threads};

const SAVE_INTERVAL: Duration = Duration::from_mins(5);
/// Requests gather for this long, so that few of them have to wake the thread.
const MIN_REST: Duration = Duration::from_millis(100);
/// The thread rests this many times as long as it has worked, so a flood costs 2% of one core.
const REST_FACTOR: u32 = 49;

pub struct SamplerOptions {
    pub file: PathBuf,
    /// With 0, nothing is kept.
    pub max_bytes: usize,
}

/// Its thread ends when it is dropped.
pub struct RequestSampler(Option<(Arc<Sampler>, SyncSender<()>)>);

struct Sampler {
    options: SamplerOptions,
    /// All the marks that are known now.
    secret_fields: Box<dyn Fn() -> SecretFields + Send + Sync>,
    /// This is the only lock that a request takes.
    queue: Mutex<Queue>,
    started: SystemTime,
    /// The first use reads the file, so that a start does not wait for that.
    sample: OnceLock<Mutex<Sample>>,
}

impl RequestSampler {
    pub(crate) fn start(
        options: SamplerOptions,
        secret_fields: impl Fn() -> SecretFields + Send + Sync + 'static,
    ) -> io::Result<Self> {
        if options.max_bytes == 0 {
            file::remove(&options.file);
            return Ok(Self(None));
        }
        let sampler = Arc::new(Sampler {
            options,
            secret_fields: Box::new(secret_fields),
            queue: Mutex::default(),
            started: SystemTime::now(),
            sample: OnceLock::new(),
        });
        let ((wake, woken), shared) = (sync_channel(1), sampler.clone());
        threads::spawn("request-history", move || shared.run(&woken))?;
        Ok(Self(Some((sampler, wake))))
    }

    pub fn offer_question(&self, question: &Question) {
        if self.0.is_some() && !skips_authorization(question) {
            let request = || MirroredRequest::Question(question.clone());
            self.offer(&Groups::of_question(question), past::question_bytes(question), request);
        }
    }

    pub fn offer_review(&self, phase: Phase, review: &Review, resource: &Resource) {
        if self.0.is_some() && !skips_admission(review, resource) {
            let request = || MirroredRequest::Review(phase, review.clone(), resource.clone());
            self.offer(&Groups::of_review(review), past::review_bytes(review, resource), request);
        }
    }

    fn offer(&self, groups: &Groups, bytes: usize, request: impl FnOnce() -> MirroredRequest) {
        let Some((sampler, wake)) = &self.0 else { return };
        let mut queue = sampler.queue.lock();
        let was_empty = queue.requests.is_empty();
        queue.offer(groups, bytes, request);
        drop(queue);
        if was_empty {
            _ = wake.try_send(());
        }
    }

    /// The requests whose keys come after this one, up to those that were just offered. None if nothing is kept. Blocks.
    pub fn page(&self, after: &str) -> Option<RequestHistoryPage> {
        self.0.as_ref().map(|(sampler, _)| sampler.catch_up().page(after))
    }

    /// Writes the file now.
    pub(crate) async fn save(&self) {
        if let Some(sampler) = self.0.as_ref().map(|(sampler, _)| sampler.clone()) {
            drop(tokio::task::spawn_blocking(move || sampler.save()).await);
        }
    }
}

impl Sampler {
    fn run(&self, woken: &Receiver<()>) {
        let mut last_saved = Instant::now();
        while woken.recv_timeout(SAVE_INTERVAL) != Err(RecvTimeoutError::Disconnected) {
            let began = processor_time();
            drop(self.catch_up());
            let worked = processor_time().saturating_sub(began);
            if last_saved.elapsed() >= SAVE_INTERVAL {
                self.save();
                last_saved = Instant::now();
            }
            thread::sleep(MIN_REST.max(worked * REST_FACTOR));
        }
    }

    /// Moves the queue into the sample.
    fn catch_up(&self) -> MutexGuard<'_, Sample> {
        let mut sample = self.sample.get_or_init(|| Mutex::new(self.load())).lock();
        let Queue { requests, dropped, .. } = std::mem::take(&mut *self.queue.lock());
        // After the queue was taken, so that it has the marks of every plugin that has seen those requests.
        sample.mask(&(self.secret_fields)());
        sample.count_dropped(dropped);
        requests.into_iter().for_each(|(request, time)| sample.add_new(request, time));
        sample.expire(SystemTime::now());
        sample
    }

    fn load(&self) -> Sample {
        let SamplerOptions { file, max_bytes } = &self.options;
        let loaded = file::read(file, *max_bytes).unwrap_or_else(|error| {
            warn!("the history of requests starts anew, since {} can't be read: {error}", file.display());
            None
        });
        loaded.unwrap_or_else(|| Sample::new(*max_bytes, self.started))
    }

    fn save(&self) {
        let (mut sample, file) = (self.catch_up(), &self.options.file);
        if sample.is_unsaved {
            match file::write(file, &sample) {
                Ok(()) => sample.is_unsaved = false,
                Err(error) => warn!("can't save the history of requests in {}: {error}", file.display()),
            }
        }
    }
}
