//! What `/status` says. Scripts read these fields, so they are only ever added to.

use std::{collections::BTreeSet, time::SystemTime};

use reeve_core::{Hold, Tally};
use serde::{Deserialize, Serialize};

use crate::Mode;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    /// Reeve's own.
    pub version: String,
    pub leader: bool,
    /// With `--leader-elect`.
    pub election: Option<ElectionStatus>,
    pub ready: bool,
    pub plugins: Vec<PluginStatus>,
    /// The versions on trial, each named `NAME.candidate`.
    #[serde(default)]
    pub candidates: Vec<PluginStatus>,
    pub sources: Vec<SourceStatus>,
    #[serde(default)]
    pub exemptions: Vec<ExemptionStatus>,
    /// In the order of plugin, policy, mode and hook.
    #[serde(default)]
    pub verdicts: Vec<VerdictCounts>,
    /// With `--reports`.
    #[serde(default)]
    pub reports: Option<ReportsStatus>,
    /// With the plugin directory itself, or the start of the object API.
    pub problems: Vec<String>,
}

/// A replica that does not lead has zeros, and is not current.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ReportsStatus {
    /// Every object has been judged, and the reports in the cluster say so.
    pub current: bool,
    /// Of the kinds that are audited.
    pub objects: usize,
    /// Objects that wait to be judged, and reports that wait to be written.
    pub pending: usize,
    pub reports: usize,
    pub problems: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ElectionStatus {
    pub lease: String,
    /// This process's.
    pub identity: String,
    pub holder: Option<String>,
    /// Why the last claim got no answer.
    pub error: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PluginStatus {
    pub name: String,
    pub state: State,
    /// Of the version that is serving.
    pub mode: Option<Mode>,
    /// For a candidate, which runs in shadow, the mode that a promotion would give it.
    #[serde(rename = "promotedMode")]
    pub promoted_mode: Option<Mode>,
    /// Of the file that is serving.
    pub digest: Option<String>,
    /// Of the plugin config that the serving version runs under.
    #[serde(rename = "configHash")]
    pub config_hash: Option<String>,
    /// The reference of the module that is serving, unless that is a file.
    pub module: Option<String>,
    /// The digest of the trusted key that signed it. None if no signature was checked.
    pub signer: Option<String>,
    /// For a plugin from a `Plugin` object, the generation that has been loaded or refused. It is 0 during a load.
    pub generation: Option<u64>,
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
    /// What the deletion guard holds.
    pub held: Option<Hold>,
    /// For a version in shadow, how far it differs from the one that serves, or from no plugin at all.
    pub shadow: Option<ShadowStatus>,
    /// The number that the serving version has in the plugin's history.
    pub revision: Option<u64>,
    /// A newer version that failed calls, and in whose place this one serves.
    #[serde(rename = "outOfService")]
    pub out_of_service: Option<OutOfService>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OutOfService {
    pub revision: u64,
    pub version: Option<String>,
    pub digest: String,
    #[serde(default, with = "humantime_serde")]
    pub since: Option<SystemTime>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ShadowStatus {
    pub verdicts: Verdicts,
    /// What it would write to the world as it now is.
    pub actions: Tally,
}

/// Since the version started.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Verdicts {
    pub compared: u64,
    pub differing: u64,
    /// Requests that it was too slow to be asked about.
    pub dropped: u64,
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
    /// From all its watches, since the start.
    pub events: u64,
    pub problems: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WatchStatus {
    pub kind: String,
    /// Of etcd keys; otherwise empty.
    pub prefix: String,
    pub synced: bool,
    /// The source has no such kind, as when its CRD is not installed.
    #[serde(default)]
    pub absent: bool,
    pub objects: usize,
    /// Why the watch is down.
    pub error: Option<String>,
    /// For how long it has been known to be.
    #[serde(rename = "staleSeconds")]
    pub stale_seconds: f64,
}

/// Requests since the start. Each counts once for a policy, under the gravest verdict that the policy gave.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct VerdictCounts {
    pub plugin: String,
    /// Empty for the plugin itself.
    pub policy: String,
    pub mode: Mode,
    /// `admit` or `authorize`.
    pub hook: String,
    pub pass: u64,
    pub deny: u64,
    pub warn: u64,
    pub exempt: u64,
    pub error: u64,
    /// Those of the denies and errors that refused the request.
    pub refused: u64,
}

impl VerdictCounts {
    /// Adds another replica's counts to a list.
    pub fn add_to(&self, all: &mut Vec<Self>) {
        let at = all.binary_search_by(|known| known.key().cmp(&self.key()));
        let sum = match at {
            Ok(at) => &mut all[at],
            Err(at) => return all.insert(at, self.clone()),
        };
        sum.pass += self.pass;
        sum.deny += self.deny;
        sum.warn += self.warn;
        sum.exempt += self.exempt;
        sum.error += self.error;
        sum.refused += self.refused;
    }

    pub(crate) fn key(&self) -> (&str, &str, Mode, &str) {
        (&self.plugin, &self.policy, self.mode, &self.hook)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ExemptionStatus {
    pub name: String,
    /// `kubernetes` or `files`.
    pub source: String,
    /// Of an object in the cluster.
    pub generation: Option<u64>,
    pub state: ExemptionState,
    /// The plugins that it names.
    pub plugins: BTreeSet<String>,
    pub not_after: Option<String>,
    /// The objects that would be in violation without it. None unless the replica writes reports.
    pub objects: Option<usize>,
    /// When it last let a request through.
    pub last_used: Option<String>,
    /// Why it is invalid.
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ExemptionState {
    Active,
    Expired,
    Invalid,
}

impl std::fmt::Display for ExemptionState {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl ExemptionStatus {
    /// Why it exempts nothing.
    pub fn why_idle(&self) -> Option<String> {
        match self.state {
            ExemptionState::Active => None,
            ExemptionState::Expired => Some(format!("it expired at {}", self.not_after.as_ref()?)),
            ExemptionState::Invalid => self.error.clone(),
        }
    }
}
