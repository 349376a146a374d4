//! The reconcile loop. Each version of a plugin has a thread of its own, so one that spins holds up
//! no other, and a new version builds its index while the old one serves.

mod accepted;
mod guest;
mod keys;
mod policies;
mod run;
mod tables;
mod trace;

use std::{collections::BTreeMap, io, sync::Arc, time::Instant};

use reeve_contract::ObjectRef;
use reeve_core::{
    BatchId, Controller, DeletionLimits, Fetch, Handover, Hold, Owner, Progress, Readiness, Rights, Samples,
    StepResult, Tally,
};
use reeve_sandbox::{Hook, Plugin};
use reeve_state::StateDirectory;
use tokio::{
    runtime::Handle,
    sync::{mpsc, oneshot, watch},
};

pub(crate) use self::{accepted::AcceptedRevision, policies::SavedPolicies};
use self::{accepted::GuardKeeper, guest::Sandboxed, keys::KeyLoader, run::Loop, tables::Tables, trace::Trace};
use super::executor::Executor;
use crate::{
    Leadership, Mode, Orderers,
    decide::{Published, Publisher},
    hub::Hub,
    metered::MeteredPlugin,
    metrics::Metrics,
    plugin_log::PluginLog,
    threads,
};

/// A version in shadow keeps the fields of this many units' writes, as examples.
const DETAILED_UNITS: usize = 100;

/// What the workers of all plugins share.
pub(crate) struct WorkerFactory {
    pub installation: String,
    pub namespace: Option<Arc<str>>,
    /// None when plugins are loaded for one command.
    pub state: Option<StateDirectory>,
    pub hub: Arc<Hub>,
    pub leadership: Leadership,
    pub metrics: Arc<Metrics>,
    pub orderers: watch::Receiver<Orderers>,
}

pub(crate) struct WorkerOptions<'a> {
    /// The plugin that owns what it makes. For a candidate, this is not its label.
    pub name: &'a str,
    /// By which the deletion guard knows this version.
    pub revision: String,
    pub guard: DeletionLimits,
    pub mode: Mode,
    /// Told when its admission rules have followed its policies.
    pub rules_changed: watch::Sender<()>,
}

/// Dropping it stops the thread.
pub(crate) struct Worker {
    plugin: Plugin,
    inbox: mpsc::UnboundedSender<Message>,
    handover: Option<oneshot::Receiver<Handover>>,
    pub report: watch::Receiver<WorkerReport>,
    /// None for a plugin that makes no decisions.
    pub published: Option<Arc<Published>>,
}

#[derive(Clone)]
pub(crate) struct WorkerReport {
    pub readiness: Readiness,
    /// It has, at some time, observed all that its required watches held.
    pub indexed: bool,
    /// The objects on which `observe` fails, each with the reason.
    pub unobserved: BTreeMap<ObjectRef, String>,
    /// What the plugin says is wrong with each of its policies.
    pub policy_problems: Vec<(ObjectRef, String)>,
    pub policy_warnings: Vec<(ObjectRef, String)>,
    pub progress: Progress,
    pub samples: Samples,
    pub hold: Option<Hold>,
    /// In shadow, what it would write.
    pub planned: Option<Tally>,
}

/// Reaches a worker's controller between its calls.
#[derive(Clone)]
pub(crate) struct WorkerHandle(mpsc::UnboundedSender<Message>);

impl WorkerHandle {
    /// None if the worker has ended.
    pub(crate) async fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&mut Controller) -> T + Send + 'static,
    ) -> Option<T> {
        let (reply, answer) = oneshot::channel();
        self.0.send(Message::Ask(Box::new(|controller| drop(reply.send(question(controller)))))).ok()?;
        answer.await.ok()
    }
}

enum Message {
    Activate(Handover),
    Stop,
    Ask(Box<dyn FnOnce(&mut Controller) + Send>),
    Fetched(Fetch, StepResult),
    Finished(BatchId, Vec<StepResult>),
}

impl WorkerFactory {
    pub(crate) fn executor(&self, plugin: &str) -> Executor {
        Executor::new(plugin, self.hub.clone(), self.metrics.clone(), self.orderers.clone())
    }

    /// The worker indexes at once, and reconciles once it is activated.
    pub(crate) fn start(
        &self,
        metered: Arc<MeteredPlugin>,
        rights: Rights,
        options: WorkerOptions,
    ) -> io::Result<Worker> {
        let WorkerOptions { name, revision, guard, mode, rules_changed } = options;
        let (label, plugin) = (metered.label.clone(), metered.plugin.clone());
        let mut controller =
            Controller::new(Owner { installation: self.installation.clone(), plugin: name.to_owned() }, rights);
        controller.set_own_namespace(self.namespace.clone());
        if metered.has(Hook::Prepare) {
            controller.expect_prepare();
        }
        let tables = Tables::new(self.hub.clone(), name, controller.shared_rights());
        let policies =
            self.state.as_ref().filter(|_| metered.has(Hook::Observe)).map(|state| SavedPolicies::new(state, name));
        let accepted =
            self.state.as_ref().filter(|_| mode == Mode::Enforce).map(|state| AcceptedRevision::new(state, name));
        let mut guard = accepted.map(|accepted| GuardKeeper::new(accepted, revision, guard));
        match &mut guard {
            Some(guard) => guard.arm(&mut controller),
            None => controller.start_dry_run(if self.state.is_some() { DETAILED_UNITS } else { usize::MAX }),
        }
        let publisher = decides(&controller).then(|| Publisher::new(&controller, rules_changed));
        let published = publisher.as_ref().map(|publisher| publisher.0.clone());
        let (inbox, messages) = mpsc::unbounded_channel();
        let keys = KeyLoader {
            installation: self.installation.clone(),
            leadership: self.leadership.clone(),
            is_dry_run: guard.is_none(),
            inbox: inbox.clone(),
        };
        keys.start(&self.hub, &mut controller);
        let (reports, report) = watch::channel(WorkerReport::of(&controller, false));
        let (retired, handover) = oneshot::channel();
        let run = Loop {
            guest: Sandboxed::new(metered),
            executor: Arc::new(self.executor(name)),
            guest_log: PluginLog::new(label.clone()),
            log: PluginLog::new(label.clone()),
            runtime: Handle::current(),
            inbox: inbox.clone(),
            started: Instant::now(),
            reported: Instant::now(),
            stopping: false,
            is_activated: false,
            label: label.clone(),
            lead: self.leadership.changes(),
            leadership: self.leadership.clone(),
            trace: Trace::default(),
            is_writing: false,
            is_candidate: label != name,
            policies,
            guard,
            publisher,
            controller,
            mode,
            tables,
            messages,
            reports,
        };
        threads::spawn(&label, move || drop(retired.send(run.run())))?;
        Ok(Worker { plugin, inbox, handover: Some(handover), report, published })
    }
}

impl Worker {
    pub(crate) fn handle(&self) -> WorkerHandle {
        WorkerHandle(self.inbox.clone())
    }

    pub(crate) fn activator(&self) -> impl FnOnce(Handover) + use<> {
        let inbox = self.inbox.clone();
        move |handover| drop(inbox.send(Message::Activate(handover)))
    }

    /// It makes no call from now on. Resolves once its writes have ended and are in the view.
    pub(crate) fn retire(mut self) -> impl Future<Output = Handover> {
        let handover = self.handover.take();
        async { futures::future::OptionFuture::from(handover).await.and_then(Result::ok).unwrap_or_default() }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        // The message goes first, so that the loop knows an interrupted call for what it is.
        drop(self.inbox.send(Message::Stop));
        self.plugin.interrupt();
    }
}

impl WorkerReport {
    fn of(controller: &Controller, was_indexed: bool) -> Self {
        let readiness = if decides(controller) { controller.readiness_to_decide() } else { controller.readiness() };
        Self {
            indexed: was_indexed
                || (controller.is_indexed() && matches!(readiness, Readiness::Ready | Readiness::Idle(_))),
            unobserved: controller.unobserved().map(|(object, why)| (object, why.to_owned())).collect(),
            policy_problems: controller.policy_problems().map(|(object, why)| (object, why.to_owned())).collect(),
            policy_warnings: controller.policy_warnings().to_vec(),
            progress: controller.progress(),
            samples: controller.samples().clone(),
            hold: controller.hold().cloned(),
            planned: controller.tally(),
            readiness,
        }
    }
}

fn decides(controller: &Controller) -> bool {
    !controller.rights().decisions().is_empty()
}
