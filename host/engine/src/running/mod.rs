//! The engine of `reeve run`, and what an operator can ask of it.

mod filter;
mod history;
mod operations;
mod reports;
mod versions;
mod violations;
mod why;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use reeve_core::{Collection, Table};
use reeve_state::{StateDirectory, StateStatus};
use tokio::sync::watch;

pub use self::{
    filter::{Choice, Facets, Filter, namespace_choice, policy_choice},
    operations::{Differences, Held, OperationError, Recordings},
    versions::RunningVersions,
    violations::{ViolationList, ViolationPage, ViolationQuery, ViolationRow, Violations},
    why::{OwnedObject, PluginFinding, WhyReport},
};
use crate::{
    Activity, Archive, CallHistory, Decisions, Environment, Leadership, LoadStatus, PluginSource, RequestSampler,
    SamplerOptions, StartError, Status,
    clock::unix_ms,
    plugins::{load::VersionBuilder, source::PluginSources, supervisor::Supervisor},
    record::RecordingThread,
};

const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub struct Engine {
    builder: Arc<VersionBuilder>,
    supervisor: Arc<Supervisor>,
    activity: Activity,
    sampler: RequestSampler,
    held: watch::Sender<Option<String>>,
    withdrawn: watch::Sender<Option<String>>,
    is_leaving: AtomicBool,
    has_had_a_review: AtomicBool,
    reports: reports::Reports,
}

impl Engine {
    /// Starts every plugin in the background. It needs a multi-threaded runtime, and blocks briefly.
    /// Of two sources that offer the same name, the earlier has it.
    pub fn start(
        environment: Environment,
        sources: Vec<Box<dyn PluginSource>>,
        state: &StateDirectory,
        archive: Option<Box<dyn Archive>>,
        sampler: SamplerOptions,
        tenant_label: Option<String>,
    ) -> Result<Self, StartError> {
        let recordings = archive.map(RecordingThread::start).transpose().map_err(StartError::Thread)?;
        let builder = environment.into_builder(Some(state), recordings);
        let marking = builder.clone();
        let sampler = RequestSampler::start(sampler, move || marking.serving.decisions.chain().all_marked_fields());
        let sampler = sampler.map_err(StartError::Thread)?;
        let mut plugins = PluginSources::new(sources);
        let supervisor = Arc::new(Supervisor::start(builder.clone(), state, &mut plugins, tenant_label)?);
        let polled = supervisor.clone();
        let (leadership, metrics) = (builder.workers.leadership.clone(), builder.workers.metrics.clone());
        let runtime = tokio::runtime::Handle::current();
        let poll = move || {
            let _runtime = runtime.enter();
            while polled.poll(&mut plugins) {
                leadership.set_fit(!polled.awaits_a_plugin());
                metrics.history.advance(unix_ms());
                thread::sleep(POLL_INTERVAL);
            }
        };
        thread::Builder::new().name("plugin-source".into()).spawn(poll).map_err(StartError::Thread)?;
        Ok(Self {
            activity: Activity::new(builder.serving.decisions.exemptions().clone()),
            builder,
            supervisor,
            sampler,
            held: watch::Sender::default(),
            withdrawn: watch::Sender::default(),
            has_had_a_review: AtomicBool::default(),
            is_leaving: AtomicBool::default(),
            reports: reports::Reports::default(),
        })
    }

    pub fn decisions(&self) -> &Decisions {
        &self.builder.serving.decisions
    }

    pub fn activity(&self) -> &Activity {
        &self.activity
    }

    /// Keeps the history of requests.
    pub fn sampler(&self) -> &RequestSampler {
        &self.sampler
    }

    pub fn leadership(&self) -> &Leadership {
        &self.builder.workers.leadership
    }

    /// Shares the plugins' watch of a collection.
    pub fn subscribe(&self, collection: &Collection) -> watch::Receiver<Table> {
        self.builder.workers.hub.subscribe(collection)
    }

    /// Keeps the engine unready for this reason. None lifts the hold.
    pub fn hold_readiness(&self, reason: Option<String>) {
        self.held.send_replace(reason);
    }

    /// Keeps the engine unready for this reason, and has its clients move to another replica. None ends that.
    pub fn withdraw(&self, reason: Option<String>) {
        self.withdrawn.send_replace(reason);
    }

    /// Notes that an API server has sent a webhook request.
    pub fn note_a_review(&self) {
        self.reports.note_a_request();
        // Most calls only read, so that the threads that decide do not contend.
        if !self.has_had_a_review.load(Relaxed) {
            self.has_had_a_review.store(true, Relaxed);
        }
    }

    /// Since the last call.
    pub fn has_had_a_review(&self) -> bool {
        self.has_had_a_review.swap(false, Relaxed)
    }

    /// False until every source has said which plugins it has.
    pub fn knows_its_plugins(&self) -> bool {
        self.supervisor.knows_its_plugins()
    }

    /// Whether its plugins let it be ready.
    pub fn has_loaded_its_plugins(&self) -> bool {
        self.knows_its_plugins() && self.supervisor.status().0.iter().all(|plugin| plugin.ready)
    }

    /// Of a plugin, or of `NAME.candidate`.
    pub fn load_status(&self, label: &str) -> Option<LoadStatus> {
        self.supervisor.load_status(label)
    }

    pub fn status(&self) -> Status {
        // First, since the plugins that a list brings are there by the time that it counts.
        let knows_its_plugins = self.knows_its_plugins();
        let (plugins, candidates, mut problems) = self.supervisor.status();
        let held = self.is_leaving.load(Relaxed).then(|| "it is stopping".into()).or(self.held.borrow().clone());
        let held = held.or(self.withdrawn.borrow().clone());
        let ready = held.is_none() && knows_its_plugins && plugins.iter().all(|plugin| plugin.ready);
        problems.extend(held);
        problems.extend(self.saved_state().into_iter().flat_map(|state| state.problems));
        problems.extend(self.decisions().exemptions().problems());
        Status {
            version: env!("CARGO_PKG_VERSION").into(),
            leader: self.leadership().leads(),
            election: self.leadership().election(),
            ready,
            sources: self.builder.workers.hub.status(),
            verdicts: self.activity.verdicts(|name| plugins.iter().any(|plugin| plugin.name == name)),
            plugins,
            candidates,
            exemptions: self.decisions().exemptions().status(),
            reports: self.reports.status.lock().clone(),
            problems,
        }
    }

    /// Whether another replica might decide better. A plugin that only reconciles does not count, since its problem
    /// often affects every replica.
    pub fn is_stale(&self) -> bool {
        self.decisions().is_stale() || self.supervisor.has_unready_decider() || self.withdrawn.borrow().is_some()
    }

    pub fn metrics(&self) -> String {
        let running = self.supervisor.running().into_iter().filter(|(_, serving)| !serving.is_shadow());
        let objects: Vec<_> = running.map(|(name, serving)| serving.object_metrics(name)).collect();
        self.builder.workers.metrics.render(&self.status(), self.saved_state(), &objects)
    }

    pub fn calls(&self) -> CallHistory {
        self.builder.workers.metrics.history.read(unix_ms())
    }

    fn saved_state(&self) -> Option<StateStatus> {
        self.builder.workers.state.as_ref()?.status()
    }

    /// Stays unready from now on, but goes on working.
    pub fn turn_unready(&self) {
        self.is_leaving.store(true, Relaxed);
    }

    /// Turns unready, makes no more calls, and waits for the writes that are under way.
    pub async fn stop(&self) {
        tokio::join!(self.supervisor.stop(), self.sampler.save());
    }
}
