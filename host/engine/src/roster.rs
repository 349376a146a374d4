//! Keeps a slot running for each plugin in the directory.

use std::{collections::BTreeMap, io, path::PathBuf, sync::Arc, time::Instant};

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::task::TaskTracker;
use tracing::{info, warn};

use crate::{
    Paths, PluginStatus, Shared,
    candidate::Candidate,
    directory::Directory,
    last_good::LastGood,
    plugin_files::Files,
    slot::Slot,
    standing::{Serving, Standing},
};

pub(crate) struct Roster {
    engine: Arc<Shared>,
    store: LastGood,
    tasks: TaskTracker,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// A slot outlives its files, so that a plugin which is put back waits for its own last writes.
    slots: BTreeMap<String, Entry<Files>>,
    candidates: BTreeMap<String, Entry<(Paths, Files)>>,
    problems: Vec<String>,
    stopped: bool,
}

struct Entry<T> {
    files: watch::Sender<Option<T>>,
    standing: watch::Receiver<Standing>,
}

impl Roster {
    /// Fails only if the directory can't be read and there is no last good version to serve. Blocks.
    pub(crate) fn start(
        engine: Arc<Shared>,
        store: LastGood,
        path: PathBuf,
        directory: &mut Directory,
    ) -> io::Result<Self> {
        let kept = store.names();
        directory.expect_required();
        let plugins = directory.first_look().or_else(|error| {
            let unreadable = Files { module: Err(error.to_string()), sidecar: Some(Err(error.to_string())) };
            let plugins: BTreeMap<_, _> = kept.iter().map(|name| (name.clone(), unreadable.clone())).collect();
            directory.assume(plugins.clone());
            if plugins.is_empty() { Err(error) } else { Ok(plugins) }
        })?;
        kept.iter().filter(|name| !plugins.contains_key(*name)).for_each(|name| store.forget(name));
        if plugins.is_empty() {
            info!("there are no plugins in {} yet", path.display());
        }
        let roster = Self { engine, store, tasks: TaskTracker::new(), state: Mutex::default() };
        plugins.into_iter().for_each(|(name, files)| roster.offer(directory.paths(&name), Some(files), true));
        roster.engine.describing.close();
        Ok(roster)
    }

    /// Returns whether to go on polling. Blocks.
    pub(crate) fn poll(&self, directory: &mut Directory) -> bool {
        let problems = match directory.poll(Instant::now()) {
            Ok(changes) => {
                changes.into_iter().for_each(|(name, files)| self.offer(directory.paths(&name), files, false));
                directory.strays.clone()
            }
            Err(error) => vec![format!("{error}; the plugins stay as they are")],
        };
        let mut state = self.state.lock();
        problems.iter().filter(|problem| !state.problems.contains(problem)).for_each(|problem| warn!("{problem}"));
        state.problems = problems;
        !state.stopped
    }

    fn offer(&self, paths: Paths, files: Option<Files>, since_start: bool) {
        let mut state = self.state.lock();
        if state.stopped {
            return;
        }
        if paths.label != paths.name {
            let start = || {
                let ((files, receiver), (sender, standing)) =
                    (watch::channel(None), watch::channel(Standing::default()));
                self.tasks.spawn(Candidate::run(self.engine.clone(), receiver, sender));
                Entry { files, standing }
            };
            let entry = state.candidates.entry(paths.label.clone()).or_insert_with(start);
            entry.files.send_replace(files.map(|files| (paths, files)));
        } else if let Some(entry) = state.slots.get(&paths.name) {
            entry.files.send_replace(files);
        } else {
            let name = paths.name.clone();
            let slot = Slot::new(self.engine.clone(), self.store.clone(), paths, since_start);
            let (files, receiver) = watch::channel(files);
            state.slots.insert(name, Entry { files, standing: slot.standing() });
            self.tasks.spawn(slot.run(receiver));
        }
    }

    /// Of the plugins, of the candidates, and of the directory.
    pub(crate) fn status(&self) -> (Vec<PluginStatus>, Vec<PluginStatus>, Vec<String>) {
        fn of<T>(entries: &BTreeMap<String, Entry<T>>) -> Vec<PluginStatus> {
            let standings = entries.iter().map(|(name, entry)| (name, entry.standing.borrow()));
            standings.filter(|(_, standing)| !standing.removed).map(|(name, standing)| standing.status(name)).collect()
        }
        let state = self.state.lock();
        (of(&state.slots), of(&state.candidates), state.problems.clone())
    }

    /// The versions that are running, candidates too, by label.
    pub(crate) fn running(&self) -> BTreeMap<String, Serving> {
        let state = self.state.lock();
        let plugins = state.slots.iter().map(|(name, entry)| (name, &entry.standing));
        let all = plugins.chain(state.candidates.iter().map(|(label, entry)| (label, &entry.standing)));
        all.filter_map(|(label, standing)| Some((label.clone(), standing.borrow().serving.clone()?))).collect()
    }

    /// Whether one is still starting, or is required and has no version.
    pub(crate) fn awaits_a_plugin(&self) -> bool {
        self.state.lock().slots.values().any(|entry| entry.standing.borrow().is_awaited())
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.state.lock().stopped
    }

    /// Stops every plugin, and waits for the writes that are under way.
    pub(crate) async fn stop(&self) {
        *self.state.lock() = State { stopped: true, ..State::default() };
        self.tasks.close();
        self.tasks.wait().await;
    }
}
