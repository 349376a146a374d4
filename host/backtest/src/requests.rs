//! Streams the past requests through the judges: one thread reads, and one for each core judges.

use std::{
    num::NonZero,
    ops::ControlFlow,
    path::PathBuf,
    sync::{Arc, mpsc},
    thread,
    time::SystemTime,
};

use parking_lot::Mutex;
use reeve_audit_log::{AuditLog, LoggedRequest};
use reeve_console::{client, installation::Installation};
use reeve_engine::{PastRequest, RequestHistory, plugin_thread};
use reeve_runtime::settings::Settings;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::{
    Error,
    judges::{Judges, unix_ms},
    tally::{Entry, Tally, rfc3339, title},
};

/// A batch ends at either limit. Two batches for each judge may wait.
const BATCH_REQUESTS: usize = 128;
const BATCH_BYTES: usize = 1 << 20;
/// No more than the instances that a plugin keeps warm.
const MAX_THREADS: usize = 8;
/// An engine on the same machine gets the cores first.
const NICENESS: i32 = 10;

pub(crate) enum Requests {
    Logged(AuditLog),
    Remembered(Vec<PastRequest>),
}

/// Each with its position.
type Batch = Vec<(u64, Request)>;

enum Request {
    Logged(Box<LoggedRequest>),
    /// With its id.
    Remembered(String, Box<PastRequest>),
}

impl Requests {
    /// The engine's history, and the words that say so.
    pub(crate) async fn of_engine(
        settings: &Settings,
        installation: Option<&Installation>,
        problems: &mut Vec<String>,
    ) -> Result<(Self, String), Error> {
        let (RequestHistory { requests, since, dropped }, errors) = match installation {
            Some(installation) => installation.request_history().await?,
            None => (client::request_history(settings.state()).await?, Vec::new()),
        };
        problems.extend(errors.iter().map(|error| format!("the history lacks that of {error}")));
        let why = "which were too large, came too fast or made room for rarer ones; see --max-request-history";
        problems.extend((dropped > 0).then(|| format!("the history has dropped {dropped} requests, {why}")));
        Ok((Self::Remembered(requests), format!("the engine's history since {}", rfc3339(since))))
    }

    /// With `only`, it judges just the requests that have this id.
    pub(crate) async fn judge(
        self,
        judges: Judges,
        tally: Tally,
        only: Option<String>,
    ) -> Result<(Judges, Tally), Error> {
        let ((sender, result), dropped) = (oneshot::channel(), CancellationToken::new());
        let _cancel_on_drop = dropped.clone().drop_guard();
        let run = move || {
            // On Linux this holds for one thread, and for those that it starts.
            _ = rustix::process::nice(NICENESS);
            let tally = Mutex::new(tally);
            let ended = self.stream(&judges, &tally, only.as_deref(), &dropped);
            drop(sender.send(ended.map(|()| (judges, tally.into_inner()))));
        };
        thread::Builder::new().name("backtest".into()).spawn(run).map_err(Error::Thread)?;
        result.await.map_err(|_| Error::Crashed)?
    }

    fn stream(
        self,
        judges: &Judges,
        tally: &Mutex<Tally>,
        only: Option<&str>,
        dropped: &CancellationToken,
    ) -> Result<(), Error> {
        let threads = thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS);
        thread::scope(|scope| {
            let (sender, batches) = mpsc::sync_channel::<Batch>(2 * threads);
            // It ends with the last judge, so the reader never waits for threads that have crashed.
            let batches = Arc::new(Mutex::new(batches));
            for batches in vec![batches; threads] {
                let work = move || {
                    while let Some(batch) = { batches.lock().recv().ok() } {
                        batch.into_iter().for_each(|(position, request)| request.judge(position, judges, tally));
                    }
                };
                plugin_thread("backtest-judge").spawn_scoped(scope, work).map_err(Error::Thread)?;
            }
            let (mut batch, mut bytes, mut position) = (Batch::new(), 0, 0);
            let mut add = |request: Request, size: usize| {
                if only.is_none_or(|only| only == request.id()) {
                    batch.push((position, request));
                    (position, bytes) = (position + 1, bytes + size);
                }
                let is_full = batch.len() >= BATCH_REQUESTS || bytes >= BATCH_BYTES;
                if is_full {
                    bytes = 0;
                }
                let has_failed = is_full && sender.send(std::mem::take(&mut batch)).is_err();
                if has_failed || dropped.is_cancelled() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            };
            match self {
                Self::Logged(log) => {
                    let damage = log.read(&judges.rules(), |request| {
                        let size = request.size();
                        add(Request::Logged(request.into()), size)
                    })?;
                    damage.iter().filter(|_| only.is_none()).for_each(|damage| tally.lock().add_damage(damage));
                }
                Self::Remembered(all) => {
                    _ = all.into_iter().try_for_each(|past| add(Request::Remembered(id_of(&past), past.into()), 0));
                }
            }
            drop(sender.send(batch));
            Ok(())
        })
    }
}

impl Request {
    fn id(&self) -> &str {
        match self {
            Self::Logged(request) => request.id(),
            Self::Remembered(id, _) => id,
        }
    }

    fn judge(&self, position: u64, judges: &Judges, tally: &Mutex<Tally>) {
        let (times, count) = match self {
            Self::Logged(request) => (request.time().map(|time| [time; 2]), 1),
            Self::Remembered(_, past) => (Some([past.first_time, past.time]), past.count),
        };
        let at = times.map_or_else(SystemTime::now, |[_, last]| last);
        let judged = match self {
            Self::Logged(request) => judges.of_logged(request, at),
            Self::Remembered(_, past) => judges.of_history(past),
        };
        tally.lock().add(&Entry { position, id: self.id(), times, at_ms: unix_ms(at), count }, judged);
    }
}

/// It stays the same when the request is repeated, though a generated name does not.
fn id_of(past: &PastRequest) -> String {
    let title = title(&past.request);
    let parts = format!("{:?} {:?}", past.first_time, Vec::from_iter(title.split(' ').take(2)));
    reeve_sandbox::digest(parts.as_bytes())["sha256:".len()..][..12].to_owned()
}

pub(crate) fn describe_files(files: &[PathBuf]) -> String {
    let name =
        |file: &PathBuf| if file.as_os_str() == "-" { "standard input".into() } else { file.display().to_string() };
    match files {
        [first, _, _, ..] => format!("{} and {} more files", name(first), files.len() - 1),
        _ => Vec::from_iter(files.iter().map(name)).join(" and "),
    }
}
