//! What an instance tells of itself, and what follows from that for status, readiness and decisions.

use std::{collections::BTreeMap, sync::Arc};

use reeve_contract::Description;
use reeve_core::{Match, Readiness};
use reeve_sandbox::Hook;
use tokio::sync::watch;

use super::last_good::LastGood;
use crate::{
    LoadPhase, LoadStatus, Loaded, Mode, Needs, ObjectVersion, OutOfService, PluginSpec, PluginStatus, Refusal,
    Revisions, ShadowStatus, State,
    decide::{ChainEntry, Decider, NotReady, Shadow},
    metered::MeteredPlugin,
    metrics::ObjectMetrics,
    plugins::{
        lifecycle::{self, Lifecycle, Role, Running},
        load::Version,
    },
    reconcile::worker::{WorkerHandle, WorkerReport},
};

pub(super) struct InstanceStatus {
    lifecycle: Lifecycle,
    pub serving: Option<Serving>,
    capabilities: Option<Capabilities>,
    /// What the lifecycle was last told of, if that is a `Plugin` object.
    pub object: Option<ObjectVersion>,
    pub revisions: Arc<Revisions>,
    pub promoted_mode: Option<Mode>,
}

/// What the last version to describe itself can do.
#[derive(Clone)]
pub(super) struct Capabilities {
    pub hooks: Vec<Hook>,
    pub decides: bool,
    needs: Needs,
}

impl Capabilities {
    pub(super) fn of(loaded: &Loaded) -> Self {
        Self {
            hooks: loaded.plugin.hooks().to_vec(),
            decides: !loaded.rights.decisions().is_empty(),
            needs: Needs::of(loaded),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Serving {
    pub digest: String,
    pub spec: PluginSpec,
    pub description: Arc<Description>,
    mode: Mode,
    outdated_crds: watch::Receiver<BTreeMap<String, String>>,
    pub(super) report: watch::Receiver<WorkerReport>,
    pub(super) decider: Option<Arc<Decider>>,
    pub shadow: Option<Arc<Shadow>>,
    pub handle: WorkerHandle,
    pub plugin: Arc<MeteredPlugin>,
}

impl Serving {
    pub(crate) fn of(version: &Version) -> Self {
        Self {
            digest: version.spec.digest.clone(),
            spec: version.spec.clone(),
            description: version.description.clone(),
            mode: version.spec.config.mode,
            outdated_crds: version.outdated_crds.clone(),
            report: version.worker.report.clone(),
            decider: version.decider.clone(),
            shadow: version.shadow.clone(),
            handle: version.worker.handle(),
            plugin: version.plugin.clone(),
        }
    }

    pub(crate) fn object_metrics(&self, plugin: String) -> ObjectMetrics {
        ObjectMetrics { plugin, description: self.description.clone(), samples: self.report.borrow().samples.clone() }
    }

    pub(crate) fn is_shadow(&self) -> bool {
        self.mode == Mode::Shadow
    }
}

/// An operator who writes a `match` must learn if it limits nothing.
pub(super) fn why_match_is_idle(scope: &Match, hooks: &[Hook]) -> Option<&'static str> {
    if scope.is_everything() || hooks.contains(&Hook::Admit) {
        None
    } else if !hooks.contains(&Hook::Authorize) {
        Some("match: it limits only decisions, and this plugin makes none; limit its writes with its grant")
    } else if scope.selects_namespaces() || !scope.object_selector.is_empty() {
        Some("match: selectors limit only admission, and this plugin only authorizes; list namespaces by name")
    } else {
        None
    }
}

impl InstanceStatus {
    pub(super) fn new(lifecycle: &Lifecycle, serving: Option<Serving>, capabilities: Option<Capabilities>) -> Self {
        Self {
            lifecycle: lifecycle.clone(),
            serving,
            capabilities,
            object: None,
            revisions: Arc::default(),
            promoted_mode: None,
        }
    }

    pub(super) fn is_removed(&self) -> bool {
        matches!(self.lifecycle.state(), lifecycle::State::Absent) && !self.lifecycle.is_starting()
    }

    /// Whether the newest files have yet to serve, or to be refused.
    fn is_loading(&self) -> bool {
        use lifecycle::State::{Off, Refused, Serving};
        !matches!(self.lifecycle.state(), Off { .. } | Serving { .. } | Refused { .. })
    }

    /// One that waits for something, such as a source, may do so for ever.
    pub(super) fn is_starting(&self) -> bool {
        self.lifecycle.is_starting() && self.serving.is_none() && self.lifecycle.state().waiting().is_none()
    }

    pub(super) fn is_awaited(&self) -> bool {
        self.lifecycle.is_awaited()
    }

    pub(super) fn chain_entry(&self, name: &str) -> Option<ChainEntry> {
        if self.is_awaited() {
            let why = match self.lifecycle.state().refusal() {
                Some(_) if self.lifecycle.is_required() => "is required, and no version of it loads",
                _ => "is still loading",
            };
            let hooks = self.capabilities.as_ref().map(|capabilities| capabilities.hooks.clone());
            return Some(ChainEntry::Awaited(NotReady(format!("the plugin {name} {why}")), hooks));
        }
        let config = self.lifecycle.config();
        let Some(Serving { decider, shadow, .. }) = &self.serving else {
            let is_resuming = self.lifecycle.is_starting() && self.lifecycle.last_good().is_some();
            let why = || NotReady(format!("the plugin {name} is still loading"));
            return (is_resuming && config.mode.is_advisory()).then(|| ChainEntry::Resuming(why()));
        };
        let deciding = || Some(ChainEntry::Deciding(decider.clone()?, config.on_error));
        shadow.clone().map(ChainEntry::Shadow).or_else(deciding)
    }

    /// A plugin that has not loaded counts too, since it might decide.
    pub(super) fn is_unready_decider(&self) -> bool {
        let may_decide = self.serving.as_ref().is_none_or(|serving| serving.decider.is_some());
        let may_count = self.lifecycle.role() != Role::Candidate && !self.lifecycle.config().mode.is_advisory();
        may_decide && may_count && !self.status("").ready
    }

    /// Whether this plugin lets the replica answer decisions correctly.
    ///
    /// A plugin that only reconciles is waited for while it starts, so that its kinds exist once Reeve is ready.
    /// Its troubles show in status, and never take the webhooks out of service. Nor do those of a plugin in `warn`
    /// or `audit`.
    fn is_ready(&self, report: Option<&WorkerReport>, has_crashed: bool) -> bool {
        let (state, config) = (self.lifecycle.state(), self.lifecycle.config());
        let is_stuck = state.refusal().is_some() || state.waiting().is_some();
        // It is waited for only until it has loaded, so that it sees the first requests.
        if config.mode == Mode::Shadow || (config.mode.is_advisory() && self.serving.is_none()) {
            return !self.lifecycle.is_starting() || is_stuck;
        }
        let Some((serving, report)) = self.serving.as_ref().zip(report) else {
            let only_reconciles = self.capabilities.as_ref().is_some_and(|capabilities| !capabilities.decides);
            return !self.is_awaited() || (only_reconciles && state.waiting().is_some());
        };
        let decides = serving.decider.is_some() && serving.mode == Mode::Enforce;
        if self.lifecycle.role() != Role::FromStart && !(config.required && decides) {
            return true;
        }
        match (&report.readiness, decides) {
            (_, decides) if has_crashed => !decides,
            (Readiness::Idle(_), _) | (Readiness::Unavailable(_), false) => true,
            (Readiness::Syncing(_) | Readiness::Unavailable(_), true) => false,
            (Readiness::Ready, _) | (Readiness::Syncing(_), false) => report.indexed,
        }
    }

    pub(super) fn load_status(&self, name: &str, store: &LastGood) -> LoadStatus {
        let (state, config) = (self.lifecycle.state(), self.lifecycle.config());
        let of_running = |running: &Running| Needs {
            mode: running.spec.config.mode,
            scope: running.spec.config.scope.clone(),
            description: running.description.clone(),
            rights: running.rights.clone(),
        };
        let described = self.capabilities.as_ref().filter(|_| self.is_loading());
        let kept = self.serving.as_ref().filter(|_| self.lifecycle.role() != Role::Candidate);
        LoadStatus {
            plugin: self.status(name),
            object: self.object.clone(),
            is_loading: self.is_loading(),
            waiting: state.waiting().map(str::to_owned),
            refusal: state.refusal().cloned(),
            mode: config.mode,
            on_error: config.on_error,
            needs: described.map(|capabilities| capabilities.needs.clone()).or_else(|| state.running().map(of_running)),
            live_rights: self.serving.as_ref().and_then(|serving| Some(serving.decider.as_ref()?.live_rights())),
            unsaved: kept.and_then(|serving| store.why_unsaved(name, &serving.digest, config)),
        }
    }

    pub(super) fn status(&self, name: &str) -> PluginStatus {
        let (serving, lifecycle) = (self.serving.as_ref(), self.lifecycle.state());
        let report = serving.map(|serving| serving.report.borrow().clone());
        let has_crashed = serving.is_some_and(|serving| serving.report.has_changed().is_err());
        let (state, waiting) = match (serving.zip(report.as_ref()), lifecycle.refusal()) {
            _ if has_crashed => (State::Failed, None),
            (Some((serving, report)), _) => match &report.readiness {
                Readiness::Idle(why) | Readiness::Syncing(why) | Readiness::Unavailable(why) => {
                    (State::Idle, Some(why.clone()))
                }
                Readiness::Ready if !report.indexed => (State::Idle, Some("it is building its index".into())),
                Readiness::Ready if serving.mode == Mode::Shadow => (State::Shadow, None),
                Readiness::Ready => (State::Active, None),
            },
            (None, _) if matches!(lifecycle, lifecycle::State::Off { .. }) => (State::Off, None),
            (None, None) if lifecycle.fetch().is_some() => (State::Idle, Some("it is pulling its module".into())),
            (None, None) => (State::Idle, Some(lifecycle.waiting().unwrap_or("it is loading").to_owned())),
            (None, Some(refusal)) if refusal.phase == LoadPhase::Grant => (State::NeedsGrant, None),
            (None, Some(_)) => (State::Failed, None),
        };
        let error = match lifecycle.waiting() {
            _ if has_crashed => Some("its thread crashed, which is a fault in Reeve; see the log, and restart".into()),
            Some(waiting) if serving.is_some() => Some(waiting.to_owned()),
            _ => lifecycle.refusal().map(Refusal::to_string),
        };
        let ready = self.is_ready(report.as_ref(), has_crashed);
        let (progress, held, planned) = report.map(|it| (it.progress, it.hold, it.planned)).unwrap_or_default();
        let outdated_crds = serving.map(|serving| serving.outdated_crds.borrow().clone()).unwrap_or_default();
        let verdicts = serving.and_then(|serving| serving.shadow.as_ref()).map(|shadow| shadow.verdicts());
        let planned = planned.filter(|_| serving.is_some_and(Serving::is_shadow));
        let scope = &self.lifecycle.config().scope;
        let idle_match = serving.and_then(|it| why_match_is_idle(scope, it.plugin.plugin.hooks())).map(str::to_owned);
        let revision = lifecycle.running().and_then(|Running { spec, .. }| {
            self.revisions.running(&spec.digest, &spec.config.under(self.lifecycle.config()))
        });
        let out_of_service = self.lifecycle.out_of_service().map(|failed| OutOfService {
            revision: failed.revision,
            version: failed.version.clone(),
            digest: failed.digest.clone(),
            since: failed.until,
        });
        PluginStatus {
            name: name.to_owned(),
            state,
            mode: serving.map(|serving| serving.mode),
            promoted_mode: self.promoted_mode,
            digest: serving.map(|serving| serving.digest.clone()),
            config_hash: serving.map(|_| self.lifecycle.config().hash()),
            module: self.lifecycle.origin().map(|origin| origin.reference.clone()),
            signer: self.lifecycle.origin().and_then(|origin| origin.signer.clone()),
            generation: self.object.as_ref().map(|object| if self.is_loading() { 0 } else { object.generation }),
            error,
            waiting,
            ready,
            version: serving.map(|serving| serving.description.version.clone()),
            hooks: serving.iter().flat_map(|serving| serving.plugin.plugin.hooks()).map(Hook::to_string).collect(),
            units: progress.units,
            pending: progress.pending,
            failing: progress.failing,
            problems: outdated_crds.into_values().chain(idle_match).chain(progress.problems).collect(),
            shadow: planned.map(|actions| ShadowStatus { verdicts: verdicts.unwrap_or_default(), actions }),
            held,
            revision: revision.map(|it| it.revision),
            out_of_service,
        }
    }
}
