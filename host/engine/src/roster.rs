//! Keeps a slot running for each plugin in the directory.

use std::{
    collections::BTreeMap,
    io,
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Instant,
};

use tokio::sync::watch;
use tokio_util::task::TaskTracker;
use tracing::{info, warn};

use crate::{
    Paths, PluginStatus, Shared,
    directory::{Directory, Files},
    last_good::LastGood,
    slot::Slot,
    standing::Standing,
};

pub(crate) struct Roster {
    engine: Arc<Shared>,
    path: PathBuf,
    store: LastGood,
    tasks: TaskTracker,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// A slot outlives its files, so that a plugin which is put back waits for its own last writes.
    slots: BTreeMap<String, Entry>,
    problems: Vec<String>,
    stopped: bool,
}

struct Entry {
    files: watch::Sender<Option<Files>>,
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
        directory.expected = kept.iter().cloned().collect();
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
        let roster = Self { engine, path, store, tasks: TaskTracker::new(), state: Mutex::default() };
        plugins.into_iter().for_each(|(name, files)| roster.offer(name, Some(files), true));
        roster.engine.describing.close();
        Ok(roster)
    }

    /// Returns whether to go on polling. Blocks.
    pub(crate) fn poll(&self, directory: &mut Directory) -> bool {
        let problems = match directory.poll(Instant::now()) {
            Ok(changes) => {
                changes.into_iter().for_each(|(name, files)| self.offer(name, files, false));
                directory.strays.clone()
            }
            Err(error) => vec![format!("{error}; the plugins stay as they are")],
        };
        let mut state = self.state();
        problems.iter().filter(|problem| !state.problems.contains(problem)).for_each(|problem| warn!("{problem}"));
        state.problems = problems;
        !state.stopped
    }

    fn offer(&self, name: String, files: Option<Files>, since_start: bool) {
        let mut state = self.state();
        if let Some(entry) = state.slots.get(&name) {
            entry.files.send_replace(files);
        } else if !state.stopped {
            let slot = Slot::new(self.engine.clone(), self.store.clone(), Paths::new(&self.path, &name), since_start);
            let (files, receiver) = watch::channel(files);
            state.slots.insert(name, Entry { files, standing: slot.standing() });
            self.tasks.spawn(slot.run(receiver));
        }
    }

    pub(crate) fn status(&self) -> (Vec<PluginStatus>, Vec<String>) {
        let state = self.state();
        let status = |(name, entry): (&String, &Entry)| {
            let standing = entry.standing.borrow();
            (!standing.removed).then(|| standing.status(name))
        };
        (state.slots.iter().filter_map(status).collect(), state.problems.clone())
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.state().stopped
    }

    /// Stops every plugin, and waits for the writes that are under way.
    pub(crate) async fn stop(&self) {
        *self.state() = State { stopped: true, ..State::default() };
        self.tasks.close();
        self.tasks.wait().await;
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
