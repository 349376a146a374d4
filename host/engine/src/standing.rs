//! What a slot tells of itself, and what follows from that for status, readiness and decisions.

use std::sync::Arc;

use reeve_contract::Description;
use reeve_core::Readiness;
use reeve_sandbox::Hook;
use tokio::sync::watch;

use crate::{
    Mode, OnError, PluginStatus, Refusal, ShadowStatus, State,
    decisions::{Decider, NotReady, Seat, Shadow},
    recorder::Witness,
    version::Version,
    worker::{Remote, Report},
};

#[derive(Clone, Default)]
pub(crate) struct Standing {
    pub serving: Option<Serving>,
    pub refusal: Option<Refusal>,
    /// Why the newest version, which is not refused, has not yet taken over.
    pub waiting: Option<String>,
    /// Of the last version that got as far as describing itself.
    pub hooks: Option<Vec<Hook>>,
    /// It was there at start-up. A plugin dropped in later holds nothing up unless it is `required`.
    pub since_start: bool,
    /// Its files have been dealt with at least once.
    pub loaded: bool,
    pub removed: bool,
    pub off: bool,
    /// Its sidecar says so, and so nothing waits for it.
    pub in_shadow: bool,
    pub required: bool,
    pub on_error: OnError,
}

#[derive(Clone)]
pub(crate) struct Serving {
    pub digest: String,
    pub description: Arc<Description>,
    hooks: Vec<String>,
    mode: Mode,
    report: watch::Receiver<Report>,
    decider: Option<Arc<Decider>>,
    pub shadow: Option<Arc<Shadow>>,
    pub remote: Remote,
    pub witness: Arc<Witness>,
}

impl Serving {
    pub(crate) fn of(version: &Version) -> Self {
        Self {
            digest: version.recipe.digest.clone(),
            description: version.description.clone().into(),
            hooks: version.hooks.iter().map(ToString::to_string).collect(),
            mode: version.recipe.sidecar.mode,
            report: version.worker.report.clone(),
            decider: version.decider.clone(),
            shadow: version.shadow.clone(),
            remote: version.worker.remote(),
            witness: version.witness.clone(),
        }
    }

    pub(crate) fn is_shadow(&self) -> bool {
        self.mode == Mode::Shadow
    }
}

impl Standing {
    pub(crate) fn is_starting(&self) -> bool {
        self.since_start && !self.loaded
    }

    /// No version serves, and the engine may not go on without one.
    pub(crate) fn is_awaited(&self) -> bool {
        // Not while a new one merely compiles, or dropping it in would fail requests.
        let is_stuck = self.refusal.is_some() || self.waiting.is_some();
        self.serving.is_none() && !self.off && !self.in_shadow && (self.is_starting() || (self.required && is_stuck))
    }

    pub(crate) fn seat(&self, name: &str) -> Option<Seat> {
        if self.is_awaited() {
            let why =
                if self.refusal.is_some() { "is required, and no version of it loads" } else { "is still loading" };
            return Some(Seat::Awaited(NotReady(format!("the plugin {name} {why}")), self.hooks.clone()));
        }
        let Serving { decider, shadow, .. } = self.serving.as_ref()?;
        shadow.clone().map(Seat::Shadow).or_else(|| Some(Seat::Taken(decider.clone()?, self.on_error)))
    }

    pub(crate) fn status(&self, name: &str) -> PluginStatus {
        let serving = self.serving.as_ref();
        let report = serving.map(|serving| serving.report.borrow().clone());
        let crashed = serving.is_some_and(|serving| serving.report.has_changed().is_err());
        let (state, waiting, is_synced) = match (serving.zip(report.as_ref()), &self.refusal) {
            _ if crashed => (State::Failed, None, false),
            (Some((serving, report)), _) => match &report.readiness {
                Readiness::Idle(why) => (State::Idle, Some(why.clone()), true),
                Readiness::Syncing(why) | Readiness::Unavailable(why) => (State::Idle, Some(why.clone()), false),
                Readiness::Ready if !report.indexed => (State::Idle, Some("it is building its index".into()), false),
                Readiness::Ready if serving.mode == Mode::Shadow => (State::Shadow, None, true),
                Readiness::Ready => (State::Active, None, true),
            },
            (None, _) if self.off => (State::Off, None, true),
            (None, None) => (State::Idle, Some(self.waiting.clone().unwrap_or_else(|| "it is loading".into())), true),
            (None, Some(Refusal::NeedsGrant(_))) => (State::NeedsGrant, None, true),
            (None, Some(_)) => (State::Failed, None, true),
        };
        let error = match &self.refusal {
            _ if crashed => Some("its thread crashed, which is a fault in Reeve; see the log, and restart".into()),
            _ if serving.is_some() && self.waiting.is_some() => self.waiting.clone(),
            refusal => refusal.as_ref().map(Refusal::to_string),
        };
        let (progress, held, unmade) = report.map(|it| (it.progress, it.hold, it.unmade)).unwrap_or_default();
        let verdicts = serving.and_then(|serving| serving.shadow.as_ref()).map(|shadow| shadow.verdicts());
        // One in shadow is waited for only until it has loaded, so that it hears the first requests.
        let is_needed = !self.in_shadow && (self.since_start || self.required);
        let is_loading = self.is_awaited() || (self.in_shadow && self.is_starting() && self.refusal.is_none());
        PluginStatus {
            name: name.to_owned(),
            state,
            digest: serving.map(|serving| serving.digest.clone()),
            error,
            waiting,
            ready: !is_loading && (is_synced || !is_needed),
            version: serving.map(|serving| serving.description.version.clone()),
            hooks: serving.map(|serving| serving.hooks.clone()).unwrap_or_default(),
            units: progress.units,
            pending: progress.pending,
            failing: progress.failing,
            problems: progress.problems,
            shadow: unmade.map(|actions| ShadowStatus { verdicts: verdicts.unwrap_or_default(), actions }),
            held,
        }
    }
}
