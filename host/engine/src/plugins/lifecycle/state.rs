//! The states of a plugin, the events that move it between them, and the effects of a move.

use std::{sync::Arc, time::Duration};

use reeve_contract::Description;
use reeve_core::{Rights, SecretFields};

use crate::{PluginConfig, PluginSpec, Refusal, Retry, StoredRevision};

#[derive(Clone)]
pub(crate) enum State {
    /// It has no files, or they have not been read yet.
    Absent,
    /// Its config says `mode: off`, or did so before it became unreadable.
    Off { refusal: Option<Refusal> },
    /// The newest module is being pulled from a registry. Whatever was serving or refused before still is.
    Fetching { fetch: Fetch, serving: Option<Running>, refusal: Option<Refusal> },
    /// A version is being built aside. Whatever was serving or refused before still is.
    Loading { load: Load, serving: Option<Running>, refusal: Option<Refusal> },
    /// With a refusal, the newest files can't serve and this is the last good version.
    Serving { running: Running, refusal: Option<Refusal> },
    /// No version can serve.
    Refused { refusal: Refusal },
}

#[derive(Clone, Copy)]
pub(crate) struct Fetch {
    /// Of the load that follows it.
    pub purpose: Purpose,
    /// It has taken so long that only decisions still wait for it.
    pub is_slow: bool,
}

#[derive(Clone)]
pub(crate) struct Load {
    pub purpose: Purpose,
    /// What it is waiting for, such as a source that is out of reach.
    pub waiting: Option<String>,
}

/// Why a version is loaded, which decides what comes next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// It is made from the newest files.
    Newest,
    /// At start-up the last good version goes first, since its compiled code is cached.
    Resume,
    /// The newest files were refused, so the last good version serves.
    Fallback,
    /// The serving version has rights that it may no longer have. It is stopped unless this replaces it in time.
    Restrict,
}

/// What the lifecycle knows of a version that has loaded.
#[derive(Clone)]
pub(crate) struct Running {
    pub spec: PluginSpec,
    pub description: Arc<Description>,
    /// Under the secret fields that were known when it started.
    pub rights: Rights,
}

/// A plugin's files, read but not yet compiled.
#[derive(Clone)]
pub(crate) struct Desired {
    pub config: Result<PluginConfig, Refusal>,
    /// None while the module has yet to be fetched.
    pub spec: Option<Result<PluginSpec, Refusal>>,
    /// For a config that can't be parsed, since a typo elsewhere must not undo `required`.
    pub seems_required: bool,
    /// What to say if the config file is empty and once had settings. It is then most likely half-written.
    pub if_emptied: Option<Refusal>,
}

/// A version that fails calls which an earlier one answers.
#[derive(Clone)]
pub(crate) struct Removal {
    pub failed: StoredRevision,
    /// What its files get, for as long as they stay as they are.
    pub refusal: Refusal,
    /// It becomes the last good version again.
    pub previous: PluginSpec,
}

#[derive(Clone)]
pub(crate) enum Event {
    FilesChanged(Box<Desired>),
    FilesGone,
    /// Some plugin has marked more fields as secret.
    SecretFieldsChanged(SecretFields),
    /// This replica has missed a version, and now has that as its last good one.
    LastGoodChanged(Box<PluginSpec>),
    /// By this replica or another, in this run or an earlier one.
    TakenOutOfService(Box<Removal>),
    /// Another replica serves that version again.
    BackInService,
    /// The version that is loading has turned out to decide no requests.
    OnlyReconciles,
    Fetched(Box<PluginSpec>),
    FetchFailed(Refusal, Retry),
    Waiting(String),
    Loaded(Box<Running>),
    LoadFailed(Refusal),
    /// The time of [`Lifecycle::timer`](super::Lifecycle::timer) has passed.
    TimerFired,
}

pub(crate) enum Effect {
    /// Cancels any fetch that is under way, and starts one of the newest module. Leaving [`State::Fetching`] cancels it too.
    Fetch,
    /// Cancels any load that is under way, and starts this one. Leaving [`State::Loading`] cancels it too.
    Load(Box<LoadOrder>),
    /// The version that has just loaded takes over decisions, and the old one is retired.
    Swap,
    /// The serving version may reconcile, once the writes of the one before it have ended.
    StartWriting,
    Stop,
    /// Stores the last good version.
    Remember(Box<PluginSpec>),
    /// Removes all that is stored of the plugin.
    Forget,
    ReportRefusal(Refusal),
    ReportFallbackFailure(Refusal),
}

pub(crate) struct LoadOrder {
    pub spec: PluginSpec,
    pub purpose: Purpose,
    /// If it fails, a last good version that is not yet serving could serve in its place.
    pub has_fallback: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Timer {
    /// A version may keep withdrawn rights for at most `--stale-after`.
    Deadline,
    Retry(Duration),
    /// After this long, a fetch counts as slow.
    SlowFetch(Duration),
}

impl State {
    pub(crate) fn running(&self) -> Option<&Running> {
        match self {
            Self::Fetching { serving, .. } | Self::Loading { serving, .. } => serving.as_ref(),
            Self::Serving { running, .. } => Some(running),
            Self::Absent | Self::Off { .. } | Self::Refused { .. } => None,
        }
    }

    pub(crate) fn refusal(&self) -> Option<&Refusal> {
        match self {
            Self::Off { refusal }
            | Self::Fetching { refusal, .. }
            | Self::Loading { refusal, .. }
            | Self::Serving { refusal, .. } => refusal.as_ref(),
            Self::Refused { refusal } => Some(refusal),
            Self::Absent => None,
        }
    }

    pub(crate) fn is_at_rest(&self) -> bool {
        !matches!(self, Self::Fetching { .. } | Self::Loading { .. })
    }

    pub(crate) fn fetch(&self) -> Option<Fetch> {
        if let Self::Fetching { fetch, .. } = self { Some(*fetch) } else { None }
    }

    pub(crate) fn load(&self) -> Option<&Load> {
        if let Self::Loading { load, .. } = self { Some(load) } else { None }
    }

    pub(crate) fn waiting(&self) -> Option<&str> {
        self.load()?.waiting.as_deref()
    }
}

impl Running {
    /// None if this config does not grant what the version asks for.
    pub(super) fn rights_under(&self, config: &PluginConfig, secret_fields: &SecretFields) -> Option<Rights> {
        Some(Rights::new(&self.description, &config.grant).ok()?.with_secret_fields(secret_fields))
    }

    /// A field that another plugin marks must be masked in all that this one has indexed.
    pub(super) fn is_outdated_by(&self, secret_fields: &SecretFields) -> bool {
        self.rights.clone().with_secret_fields(secret_fields) != self.rights
    }

    /// A comment, or a grant of something that it does not ask for, is no reason to build it again.
    pub(super) fn is_built_from(&self, spec: &PluginSpec, secret_fields: &SecretFields) -> bool {
        let (old, new) = (&self.spec.config, &spec.config);
        self.spec.digest == spec.digest
            && (old.mode, &old.settings, &old.limits, old.guard) == (new.mode, &new.settings, &new.limits, new.guard)
            && old.scope == new.scope
            && self.rights_under(new, secret_fields).as_ref() == Some(&self.rights)
    }
}
