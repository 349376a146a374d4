//! What a slot tells of itself, and what follows from that for status, readiness and decisions.

use std::sync::Arc;

use reeve_core::Readiness;
use reeve_sandbox::Hook;
use tokio::sync::watch;

use crate::{
    Mode, OnError, PluginStatus, Refusal, State,
    decisions::{Decider, NotReady, Seat},
    version::Version,
    worker::Report,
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
    pub required: bool,
    pub on_error: OnError,
}

#[derive(Clone)]
pub(crate) struct Serving {
    digest: String,
    version: String,
    hooks: Vec<String>,
    mode: Mode,
    report: watch::Receiver<Report>,
    decider: Option<Arc<Decider>>,
}

impl Serving {
    pub(crate) fn of(version: &Version) -> Self {
        Self {
            digest: version.recipe.digest.clone(),
            version: version.description.version.clone(),
            hooks: version.hooks.iter().map(ToString::to_string).collect(),
            mode: version.recipe.sidecar.mode,
            report: version.worker.report.clone(),
            decider: version.decider.clone(),
        }
    }
}

impl Standing {
    pub(crate) fn is_starting(&self) -> bool {
        self.since_start && !self.loaded
    }

    /// No version serves, and the engine may not go on without one.
    fn is_awaited(&self) -> bool {
        // Not while a new one merely compiles, or dropping it in would fail requests.
        let is_stuck = self.refusal.is_some() || self.waiting.is_some();
        self.serving.is_none() && !self.off && (self.is_starting() || (self.required && is_stuck))
    }

    pub(crate) fn seat(&self, name: &str) -> Option<Seat> {
        if self.is_awaited() {
            let why =
                if self.refusal.is_some() { "is required, and no version of it loads" } else { "is still loading" };
            return Some(Seat::Awaited(NotReady(format!("the plugin {name} {why}")), self.hooks.clone()));
        }
        Some(Seat::Taken(self.serving.as_ref()?.decider.clone()?, self.on_error))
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
        let progress = report.map(|report| report.progress).unwrap_or_default();
        PluginStatus {
            name: name.to_owned(),
            state,
            digest: serving.map(|serving| serving.digest.clone()),
            error,
            waiting,
            ready: !self.is_awaited() && (is_synced || !(self.since_start || self.required)),
            version: serving.map(|serving| serving.version.clone()),
            hooks: serving.map(|serving| serving.hooks.clone()).unwrap_or_default(),
            units: progress.units,
            pending: progress.pending,
            failing: progress.failing,
            problems: progress.problems,
        }
    }
}
