//! What `/status` says. Scripts read these fields, so they are only ever added to.

use reeve_core::Readiness;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::{
    Mode,
    version::{Refusal, Version},
    worker::Report,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    /// Reeve's own.
    pub version: String,
    pub leader: bool,
    pub ready: bool,
    pub plugins: Vec<PluginStatus>,
    pub sources: Vec<SourceStatus>,
    /// With the plugin directory itself.
    pub problems: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PluginStatus {
    pub name: String,
    pub state: State,
    /// Of the file that is serving.
    pub digest: Option<String>,
    /// Why the newest file is not the one serving.
    pub error: Option<String>,
    /// Why it is idle.
    pub waiting: Option<String>,
    /// Whether it lets the engine be ready.
    pub ready: bool,
    pub version: Option<String>,
    pub hooks: Vec<String>,
    pub units: usize,
    /// Calls and writes that are due or under way.
    pub pending: usize,
    /// Units, observations and prunes whose last try failed.
    pub failing: usize,
    /// Why the first few of those failed.
    pub problems: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Active,
    Shadow,
    Off,
    Idle,
    NeedsGrant,
    Failed,
}

impl std::fmt::Display for State {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SourceStatus {
    pub name: String,
    pub watches: Vec<WatchStatus>,
    pub problems: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WatchStatus {
    pub kind: String,
    /// Of etcd keys; otherwise empty.
    pub prefix: String,
    pub synced: bool,
    pub objects: usize,
    /// Why the watch is down.
    pub error: Option<String>,
}

/// What a slot tells of itself.
#[derive(Clone, Default)]
pub(crate) struct Standing {
    pub serving: Option<Serving>,
    pub refusal: Option<Refusal>,
    /// Why the newest version, which is not refused, has not yet taken over.
    pub waiting: Option<String>,
    /// Its files have been dealt with at least once.
    pub loaded: bool,
    pub removed: bool,
    pub off: bool,
    pub required: bool,
}

#[derive(Clone)]
pub(crate) struct Serving {
    digest: String,
    version: String,
    hooks: Vec<String>,
    mode: Mode,
    report: watch::Receiver<Report>,
}

impl Serving {
    pub(crate) fn of(version: &Version) -> Self {
        Self {
            digest: version.recipe.digest.clone(),
            version: version.description.version.clone(),
            hooks: version.hooks.iter().map(ToString::to_string).collect(),
            mode: version.recipe.sidecar.mode,
            report: version.worker.report.clone(),
        }
    }
}

impl Standing {
    /// A plugin that is dropped in later takes the engine out of service only if it is `required`.
    pub(crate) fn status(&self, name: &str, since_start: bool) -> PluginStatus {
        let serving = self.serving.as_ref();
        let report = serving.map(|serving| serving.report.borrow().clone());
        let crashed = serving.is_some_and(|serving| serving.report.has_changed().is_err());
        let (state, waiting, is_settled) = match (serving.zip(report.as_ref()), &self.refusal) {
            _ if crashed => (State::Failed, None, false),
            (Some((serving, report)), _) => match &report.readiness {
                Readiness::Idle(why) => (State::Idle, Some(why.clone()), true),
                Readiness::Syncing(why) | Readiness::Unavailable(why) => (State::Idle, Some(why.clone()), false),
                Readiness::Ready if !report.indexed => (State::Idle, Some("it is building its index".into()), false),
                Readiness::Ready if serving.mode == Mode::Shadow => (State::Shadow, None, true),
                Readiness::Ready => (State::Active, None, true),
            },
            (None, _) if self.off => (State::Off, None, true),
            (None, None) => (State::Idle, Some(self.waiting.clone().unwrap_or_else(|| "it is loading".into())), false),
            (None, Some(Refusal::NeedsGrant(_))) => (State::NeedsGrant, None, self.loaded && !self.required),
            (None, Some(_)) => (State::Failed, None, self.loaded && !self.required),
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
            ready: is_settled || !(since_start || self.required),
            version: serving.map(|serving| serving.version.clone()),
            hooks: serving.map(|serving| serving.hooks.clone()).unwrap_or_default(),
            units: progress.units,
            pending: progress.pending,
            failing: progress.failing,
            problems: progress.problems,
        }
    }
}
