//! The one thread that scans the directory for every watch.

use std::{path::PathBuf, sync::Arc, thread, time::Duration};

use reeve_formats::{Folder, MAX_MANIFEST_BYTES, Scan};
use reeve_state::StateDirectory;
use tokio::sync::watch;

use super::{
    catalog::{Catalog, Snapshot},
    last_good::LastGood,
    watched::{Kinds, Watched},
};

pub(super) const STOPPED: &str = "the directory is no longer being read";
const INTERVAL: Duration = Duration::from_millis(200);
const RESTORE_INTERVAL: Duration = Duration::from_millis(10);
/// The first answer waits this many polls for files that are being written, which would seem absent.
const STARTUP_POLLS: usize = 10;
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
/// Plugins may be built beside manifests, and these hold thousands of JSON files. Each is known by its project's file.
const BUILD_FOLDERS: &[(&str, &str)] = &[("target", "Cargo.toml"), ("node_modules", "package.json")];
/// Plugins load one by one, so a kind is logged as unread only when the watches have stayed the same for this many polls.
const UNREAD_POLLS: usize = 10;

#[derive(Clone, PartialEq)]
pub(super) enum State {
    Starting,
    Synced(Arc<Snapshot>),
    /// The directory can't be read. This holds the reason, and the last objects if they are known.
    Lost(String, Option<Arc<Snapshot>>),
}

/// The thread ends once every receiver is dropped.
pub(super) fn start(directory: PathBuf, last_good: Option<StateDirectory>, watched: Watched) -> watch::Receiver<State> {
    let (sender, receiver) = watch::channel(State::Starting);
    let folder = Folder::new(directory, true, limit_for).skipping(BUILD_FOLDERS);
    let poll = move || run(folder, last_good, &watched, &sender);
    match thread::Builder::new().name("files".into()).spawn(poll) {
        Ok(_) => receiver,
        Err(error) => watch::channel(State::Lost(format!("cannot start a thread: {error}"), None)).1,
    }
}

fn limit_for(name: &str) -> Option<u64> {
    let (_, extension) = name.rsplit_once('.')?;
    EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)).then_some(MAX_MANIFEST_BYTES)
}

fn run(mut folder: Folder, state: Option<StateDirectory>, watched: &Watched, sender: &watch::Sender<State>) {
    while state.as_ref().is_some_and(|state| !state.is_restored()) {
        if sender.is_closed() {
            return;
        }
        thread::sleep(RESTORE_INTERVAL);
    }
    let mut poller = Poller::new(state.as_ref().map(LastGood::new));
    while !sender.is_closed() {
        if poller.last_good.as_mut().is_some_and(LastGood::was_replaced) {
            poller = Poller::new(poller.last_good);
        }
        let state = match folder.scan() {
            Ok(scan) => poller.take(scan, watched.kinds()),
            Err(error) => Some(State::Lost(error.to_string(), poller.last_seen())),
        };
        if let Some((last_good, state)) = poller.last_good.as_ref().zip(state.as_ref()) {
            last_good.set_current(matches!(state, State::Synced(_)) && poller.is_current);
        }
        if let Some(state) = state.filter(|state| *state != *sender.borrow()) {
            sender.send_replace(state);
        }
        thread::sleep(INTERVAL);
    }
}

#[derive(Default)]
struct Poller {
    catalog: Catalog,
    last_good: Option<LastGood>,
    /// What an earlier run saved, until the directory has been read.
    last_known: Option<Arc<Snapshot>>,
    snapshot: Option<Arc<Snapshot>>,
    polls: usize,
    watched: Kinds,
    /// The poll at which `watched` or the snapshot last changed.
    changed_at: usize,
    logged_unread: Vec<String>,
    /// What the catalog said of itself when it was last saved.
    is_current: bool,
}

impl Poller {
    fn new(last_good: Option<LastGood>) -> Self {
        Self { catalog: Catalog::new(last_good.as_ref().and_then(LastGood::load)), last_good, ..Self::default() }
    }

    /// None while it is starting.
    fn take(&mut self, scan: Scan, watched: Kinds) -> Option<State> {
        let outcome = self.catalog.observe(scan);
        self.polls = self.polls.saturating_add(1);
        let is_due = match self.snapshot {
            Some(_) => outcome.changed || watched != self.watched,
            None => outcome.is_stable || self.polls >= STARTUP_POLLS,
        };
        if is_due {
            if let Err(error) = self.catalog.check_complete() {
                return Some(State::Lost(error.to_string(), None));
            }
            let next = self.catalog.snapshot(&watched);
            warn_of_new(
                &self.snapshot.as_ref().map(|old| old.all_problems()).unwrap_or_default(),
                &next.all_problems(),
            );
            (self.snapshot, self.last_known) = (Some(next.into()), None);
            (self.watched, self.changed_at) = (watched, self.polls);
            // Save before publishing, so that a restart never serves older objects than were seen.
            self.last_good.iter().for_each(|last_good| last_good.store(self.catalog.persistent()));
            self.is_current = self.catalog.is_current();
        }
        let snapshot = self.snapshot.clone()?;
        if self.polls - self.changed_at == UNREAD_POLLS && !self.watched.is_empty() && self.last_good.is_some() {
            let unread = snapshot.unread(|kind| !self.watched.contains(kind));
            warn_of_new(&self.logged_unread, &unread);
            self.logged_unread = unread;
        }
        Some(State::Synced(snapshot))
    }

    fn last_seen(&mut self) -> Option<Arc<Snapshot>> {
        if self.snapshot.is_none() && self.last_known.is_none() && self.catalog.is_known() {
            self.last_known = Some(self.catalog.snapshot(&self.watched).into());
        }
        self.snapshot.clone().or_else(|| self.last_known.clone())
    }
}

/// A file with a problem changes nothing, so whoever edited it has to be told.
fn warn_of_new(old: &[String], problems: &[String]) {
    for problem in problems.iter().filter(|problem| !old.contains(problem)) {
        tracing::warn!(source = %"files", "{problem}");
    }
}
