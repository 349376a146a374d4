//! Keeps an instance running for each plugin and candidate that the sources offer.

mod fetch;
mod history_keeper;
mod history_store;
mod instance;
mod last_good;
mod status;
mod takeover;
mod watchdog;

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use parking_lot::Mutex;
use reeve_state::StateDirectory;
use tokio::sync::watch;
use tokio_util::task::TaskTracker;
use tracing::warn;

pub use self::history_store::HistoryStore;
pub(crate) use self::status::Serving;
use self::{instance::Instance, last_good::LastGood, status::InstanceStatus};
use super::{lifecycle::Role, load::VersionBuilder, source::PluginSources};
use crate::{
    CANDIDATE, LoadStatus, NotReady, PluginFiles, PluginSourceError, PluginSourceEvent, PluginStatus,
    decide::ChainEntry,
};

/// Their place in the policy chain. No plugin has this name.
const UNKNOWN_PLUGINS: &str = "";

pub(crate) struct Supervisor {
    builder: Arc<VersionBuilder>,
    store: LastGood,
    /// The label by which namespaces say whose they are.
    tenant_label: Option<String>,
    tasks: TaskTracker,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By label. An instance outlives its files, so that a plugin which is put back waits for its own last writes.
    instances: BTreeMap<String, Entry>,
    problems: Vec<String>,
    /// Some source has never said which plugins it has.
    is_unlisted: bool,
    /// The last good versions that no source offered at the start. They are kept until every source has been listed.
    unoffered: Vec<String>,
    stopped: bool,
}

struct Entry {
    files: watch::Sender<Option<PluginFiles>>,
    status: watch::Receiver<InstanceStatus>,
}

impl Supervisor {
    /// Blocks.
    pub(crate) fn start(
        builder: Arc<VersionBuilder>,
        state: &StateDirectory,
        sources: &mut PluginSources,
        tenant_label: Option<String>,
    ) -> Result<Self, PluginSourceError> {
        let store = LastGood::new(state);
        let last_served: Vec<_> = store.names().into_iter().map(|name| (name.clone(), store.source(&name))).collect();
        let events = sources.start(&last_served)?;
        let unoffered = last_served.into_iter().map(|(name, _)| name).filter(|name| !sources.has(name)).collect();
        let state = State { unoffered, ..State::default() }.into();
        let supervisor = Self { builder, store, tenant_label, tasks: TaskTracker::new(), state };
        events.into_iter().for_each(|event| supervisor.apply(event, Role::FromStart));
        supervisor.builder.serving.describing.close();
        supervisor.note(sources);
        Ok(supervisor)
    }

    /// Returns whether to go on polling. Blocks.
    pub(crate) fn poll(&self, sources: &mut PluginSources) -> bool {
        // An object in the first list was there at the start, however late that list comes.
        let is_first_list = !self.knows_its_plugins();
        for event in sources.poll(Instant::now()) {
            let is_object = matches!(&event, PluginSourceEvent::Changed(files) if files.paths.is_object());
            self.apply(event, if is_first_list && is_object { Role::FromStart } else { Role::Added });
        }
        self.note(sources);
        !self.is_stopped()
    }

    fn note(&self, sources: &PluginSources) {
        let (problems, unlisted) = (sources.problems(), sources.why_unlisted());
        if unlisted.is_none() {
            let unoffered = std::mem::take(&mut self.state.lock().unoffered);
            unoffered.iter().filter(|name| !sources.has(name)).for_each(|name| self.store.forget(name));
        }
        let mut state = self.state.lock();
        if state.stopped {
            return;
        }
        problems.iter().filter(|problem| !state.problems.contains(problem)).for_each(|problem| warn!("{problem}"));
        state.problems = problems;
        if std::mem::replace(&mut state.is_unlisted, unlisted.is_some()) != state.is_unlisted {
            // With no last good version to go by, any request may be one that an unknown plugin would refuse.
            let why = NotReady("the Plugin objects have not been listed yet".into());
            let entry = (state.is_unlisted && !sources.has_an_object()).then_some(ChainEntry::Awaited(why, None));
            self.builder.serving.set(UNKNOWN_PLUGINS, entry, None);
        }
    }

    /// `role` is for a plugin that has no instance yet.
    fn apply(&self, event: PluginSourceEvent, role: Role) {
        let (label, files) = match event {
            PluginSourceEvent::Changed(files) => (files.paths.label.clone(), Some(*files)),
            PluginSourceEvent::Removed(label) => (label, None),
        };
        if let Some(files) = files.as_ref().filter(|files| !files.paths.is_candidate()) {
            self.store.set_source(&label, files.paths.object.as_ref().map(|object| object.crd.clone()));
        }
        let mut state = self.state.lock();
        if let Some(entry) = state.instances.get(&label) {
            entry.files.send_replace(files);
            return;
        }
        let Some(files) = files.filter(|_| !state.stopped) else { return };
        let role = if files.paths.is_candidate() { Role::Candidate } else { role };
        let (builder, tenant_label) = (self.builder.clone(), self.tenant_label.clone());
        let instance = Instance::new(builder, self.store.clone(), files.paths.clone(), role, tenant_label);
        let (files, receiver) = watch::channel(Some(files));
        state.instances.insert(label, Entry { files, status: instance.status() });
        self.tasks.spawn(instance.run(receiver));
    }

    /// The status of the plugins, the status of the candidates, and the sources' problems.
    pub(crate) fn status(&self) -> (Vec<PluginStatus>, Vec<PluginStatus>, Vec<String>) {
        let state = self.state.lock();
        let all = state.instances.iter().map(|(label, entry)| (label, entry.status.borrow()));
        let all = all.filter(|(_, status)| !status.is_removed()).map(|(label, status)| status.status(label));
        let (candidates, plugins) = all.partition(|status| status.name.ends_with(CANDIDATE));
        (plugins, candidates, state.problems.clone())
    }

    pub(crate) fn load_status(&self, label: &str) -> Option<LoadStatus> {
        let status = self.state.lock().instances.get(label)?.status.clone();
        let status = status.borrow();
        (!status.is_removed()).then(|| status.load_status(label, &self.store))
    }

    /// None if there is no such plugin.
    pub(crate) fn history(&self, name: &str) -> Option<HistoryStore> {
        self.state.lock().instances.contains_key(name).then(|| HistoryStore::beside(&self.store, name))
    }

    pub(crate) fn knows_its_plugins(&self) -> bool {
        let state = self.state.lock();
        !state.is_unlisted && !state.stopped
    }

    /// The versions that are running, candidates too, by label.
    pub(crate) fn running(&self) -> BTreeMap<String, Serving> {
        let serving = |(label, entry): (&String, &Entry)| Some((label.clone(), entry.status.borrow().serving.clone()?));
        self.state.lock().instances.iter().filter_map(serving).collect()
    }

    /// Whether one is still starting, or is required and has no version, or may have yet to be found.
    pub(crate) fn awaits_a_plugin(&self) -> bool {
        !self.knows_its_plugins()
            || self.state.lock().instances.values().any(|entry| entry.status.borrow().is_awaited())
    }

    /// A plugin that was there at the start, and has yet to serve or to fail.
    pub(crate) fn starting(&self) -> Option<String> {
        let state = self.state.lock();
        state.instances.iter().find(|(_, entry)| entry.status.borrow().is_starting()).map(|(label, _)| label.clone())
    }

    pub(crate) fn has_unready_decider(&self) -> bool {
        let state = self.state.lock();
        state.is_unlisted || state.instances.values().any(|entry| entry.status.borrow().is_unready_decider())
    }

    fn is_stopped(&self) -> bool {
        self.state.lock().stopped
    }

    /// Stops every plugin, and waits for the writes that are under way.
    pub(crate) async fn stop(&self) {
        *self.state.lock() = State { stopped: true, ..State::default() };
        self.tasks.close();
        self.tasks.wait().await;
    }
}
