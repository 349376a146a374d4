//! The one thread that scans the directory for every watch.

use std::{path::PathBuf, sync::Arc, thread, time::Duration};

use reeve_formats::{Folder, MAX_MANIFEST_BYTES};
use tokio::sync::watch;

use super::{
    catalog::{Catalog, Snapshot},
    last_good::LastGood,
};

pub(super) const STOPPED: &str = "the directory is no longer being read";
const INTERVAL: Duration = Duration::from_millis(200);
/// The first answer waits this many polls for files that are being written, which would seem absent.
const STARTUP_POLLS: usize = 10;
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
/// Policies are built beside their manifests, and these hold thousands of JSON files.
const BUILD_FOLDERS: &[&str] = &["target", "node_modules"];

#[derive(Clone, PartialEq)]
pub(super) enum State {
    Starting,
    Synced(Arc<Snapshot>),
    Lost(String),
}

/// The thread ends once every receiver is dropped.
pub(super) fn start(directory: PathBuf, last_good: Option<PathBuf>) -> watch::Receiver<State> {
    let (sender, receiver) = watch::channel(State::Starting);
    let folder = Folder::new(directory, true, limit_for).skipping(BUILD_FOLDERS);
    let poll = move || run(folder, last_good.map(LastGood::new), &sender);
    match thread::Builder::new().name("files".into()).spawn(poll) {
        Ok(_) => receiver,
        Err(error) => watch::channel(State::Lost(format!("cannot start a thread: {error}"))).1,
    }
}

fn limit_for(name: &str) -> Option<u64> {
    let (_, extension) = name.rsplit_once('.')?;
    EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)).then_some(MAX_MANIFEST_BYTES)
}

fn run(mut folder: Folder, last_good: Option<LastGood>, sender: &watch::Sender<State>) {
    let mut catalog = Catalog::new(last_good.as_ref().map(LastGood::load).unwrap_or_default());
    let (mut snapshot, mut polls) = (None, 0_usize);
    while !sender.is_closed() {
        let state = match folder.scan() {
            Ok(scan) => {
                let progress = catalog.observe(scan);
                polls = polls.saturating_add(1);
                let is_due =
                    if snapshot.is_some() { progress.changed } else { progress.settled || polls >= STARTUP_POLLS };
                if is_due {
                    let next = catalog.snapshot();
                    log_new_problems(snapshot.as_deref(), &next);
                    snapshot = Some(Arc::new(next));
                    // Stored before it is shown, so that a restart never goes back on what was seen.
                    last_good.iter().for_each(|last_good| last_good.store(catalog.memory()));
                }
                snapshot.clone().map(State::Synced)
            }
            Err(error) => Some(State::Lost(error.to_string())),
        };
        if let Some(state) = state.filter(|state| *state != *sender.borrow()) {
            sender.send_replace(state);
        }
        thread::sleep(INTERVAL);
    }
}

/// A file that doesn't parse changes nothing, so whoever edited it has to be told.
fn log_new_problems(old: Option<&Snapshot>, new: &Snapshot) {
    for problem in new.problems.iter().filter(|problem| old.is_none_or(|old| !old.problems.contains(problem))) {
        tracing::warn!(source = %"files", "{problem}");
    }
}
