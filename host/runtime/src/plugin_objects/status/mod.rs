//! An object's status, as a pure function of the replicas' reports.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use reeve_engine::Mode;
use serde::{Deserialize, Serialize};

use super::report::{ObjectReport, Report, State, VersionReport};
use crate::events::OUT_OF_SERVICE;

/// A condition names this many missing rights. `missingRights` has them all.
const RIGHTS_IN_A_MESSAGE: usize = 3;
const CANDIDATE_REFUSED: &str = "CandidateRefused";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ObjectStatus {
    pub observed_generation: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub installation: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Mode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<State>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub serving: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub missing_rights: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub replicas: Vec<ReplicaStatus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub candidate: Option<CandidateStatus>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReplicaStatus {
    pub name: String,
    pub state: State,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub module: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_hash: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CandidateStatus {
    pub state: State,
    pub serving: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    pub r#type: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub observed_generation: u64,
    pub last_transition_time: String,
}

/// All that one object's status follows from.
pub(super) struct Observed<'a> {
    pub name: &'a str,
    pub uid: &'a str,
    pub generation: u64,
    pub has_candidate: bool,
    pub old: &'a ObjectStatus,
    pub installation: &'a str,
    /// Of every replica that is alive, by name.
    pub reports: &'a BTreeMap<String, Report>,
    /// None while they are being checked.
    pub missing_rights: Option<Vec<String>>,
    pub now: &'a str,
}

/// How far the replicas that count have got with the plugin, or with its candidate.
struct Progress(Vec<(String, VersionReport)>);

/// Why the object is ready, or is not.
struct Summary {
    state: State,
    /// The plugin is as it should be, and this is about its candidate.
    is_of_candidate: bool,
    reason: &'static str,
    message: String,
    /// Only an edit will make it ready.
    is_stalled: bool,
}

impl ObjectStatus {
    /// Of an object that this installation served until it was labelled for another.
    pub(super) fn given_up(generation: u64, installation: &str, now: &str) -> Self {
        let condition = |kind: &str, status: &str| Condition {
            r#type: kind.into(),
            status: status.into(),
            reason: "NotServed".into(),
            message: format!(
                "{installation} has stopped it, and the installation in its label reeve.dev/installation has not reported"
            ),
            observed_generation: generation,
            last_transition_time: now.into(),
        };
        let conditions = vec![condition("Ready", "False"), condition("Reconciling", "True")];
        Self { observed_generation: generation, conditions, ..Self::default() }
    }

    pub(super) fn ready(&self) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.r#type == "Ready")
    }

    /// Why the plugin or its candidate has been refused.
    pub(super) fn refusal(&self) -> Option<&Condition> {
        self.ready().filter(|ready| self.state.is_some_and(State::is_refusal) || ready.reason == CANDIDATE_REFUSED)
    }
}

impl Observed<'_> {
    pub(super) fn status(&self) -> ObjectStatus {
        let plugin = self.progress(|report| Some(&report.plugin));
        let candidate = self.has_candidate.then(|| self.progress(|report| report.candidate.as_ref()));
        let old = Some(self.old).filter(|old| old.observed_generation == self.generation);
        // A new leader goes by the last one's answers until it has its own.
        let was_checked = |old: &&ObjectStatus| {
            !old.missing_rights.is_empty() || old.ready().is_some_and(|ready| ready.status == "True")
        };
        let missing = self.missing_rights.clone().or(old.filter(was_checked).map(|old| old.missing_rights.clone()));
        let summary = self.summary(&plugin, candidate.as_ref(), missing.as_deref());
        ObjectStatus {
            observed_generation: self.generation,
            installation: Some(self.installation.to_owned()),
            mode: plugin.worst().1.mode,
            version: plugin.each(|report| &report.version),
            state: Some(if summary.is_of_candidate { plugin.worst().1.state } else { summary.state }),
            serving: Some(plugin.serving()),
            missing_rights: missing.unwrap_or_default(),
            candidate: candidate.map(|candidate| CandidateStatus {
                state: candidate.worst().1.state,
                serving: candidate.serving(),
                version: candidate.each(|report| &report.version),
                digest: candidate.each(|report| &report.digest),
                message: candidate.worst().1.message,
            }),
            conditions: self.conditions(&summary),
            replicas: plugin.0.into_iter().map(replica_status).collect(),
        }
    }

    fn is_starting(&self) -> bool {
        self.reports.values().all(|report| report.is_starting)
    }

    /// A replica that is starting takes no requests, so it counts only if there is no other to say what is wrong.
    fn progress(&self, pick: impl Fn(&ObjectReport) -> Option<&VersionReport>) -> Progress {
        let counted = self.reports.iter().filter(|(_, report)| !report.is_starting || self.is_starting());
        let of_replica = |(replica, report): (&String, &Report)| {
            let object = report.objects.get(self.name);
            let version = object.and_then(&pick).cloned().unwrap_or_default();
            let is_current = object.is_some_and(|it| it.uid == self.uid && it.generation == self.generation);
            let loading = VersionReport { state: State::Loading, message: None, is_retried: false, ..version.clone() };
            (replica.clone(), if is_current { version } else { loading })
        };
        Progress(counted.map(of_replica).collect())
    }

    fn summary(&self, plugin: &Progress, candidate: Option<&Progress>, missing: Option<&[String]>) -> Summary {
        let passing = |state, reason, message: &str| Summary {
            state,
            reason,
            message: message.into(),
            is_stalled: false,
            is_of_candidate: false,
        };
        let own = plugin.summary();
        if let Some(missing) = missing.filter(|missing| !missing.is_empty() && !own.state.is_refusal()) {
            let (named, rest) = missing.split_at(missing.len().min(RIGHTS_IN_A_MESSAGE));
            let more = if rest.is_empty() { String::new() } else { format!("; and {} more", rest.len()) };
            let how = "`reeve rbac -f MANIFEST` prints the roles to apply";
            let message = format!("Reeve's own account may not {}{more}. {how}", named.join("; "));
            return passing(State::NeedsRbac, "NeedsRBAC", &message);
        }
        match candidate.map(Progress::summary).filter(|candidate| !candidate.state.is_done()) {
            _ if !own.state.is_done() => own,
            _ if self.is_starting() => passing(State::Waiting, "Waiting", "no replica of Reeve is ready"),
            Some(candidate) => {
                let reason = if candidate.state.is_refusal() { CANDIDATE_REFUSED } else { "CandidateLoading" };
                Summary {
                    reason,
                    message: format!("the candidate: {}", candidate.message),
                    is_of_candidate: true,
                    ..candidate
                }
            }
            None if missing.is_none() => passing(State::Loading, "Loading", "Reeve is checking its own rights"),
            None => own,
        }
    }

    /// Flux waits while Reconciling is true, and gives up at once if Stalled is. Each is absent when it is not true.
    fn conditions(&self, summary: &Summary) -> Vec<Condition> {
        let condition = |kind: &str, status: &str| {
            let old = self.old.conditions.iter().find(|old| old.r#type == kind && old.status == status);
            Condition {
                r#type: kind.into(),
                status: status.into(),
                reason: summary.reason.into(),
                message: summary.message.clone(),
                observed_generation: self.generation,
                last_transition_time: old.map_or(self.now, |old| &old.last_transition_time).into(),
            }
        };
        if summary.state.is_done() {
            return vec![condition("Ready", "True")];
        }
        vec![condition("Ready", "False"), condition(if summary.is_stalled { "Stalled" } else { "Reconciling" }, "True")]
    }
}

impl Progress {
    fn worst(&self) -> (String, VersionReport) {
        self.0.iter().max_by_key(|(_, report)| (report.state, !report.is_retried)).cloned().unwrap_or_default()
    }

    fn serving(&self) -> String {
        let serving = self.0.iter().filter(|(_, report)| matches!(report.state, State::Active | State::Shadow));
        format!("{}/{}", serving.count(), self.0.len())
    }

    /// The values that the replicas have, each once.
    fn each(&self, field: impl Fn(&VersionReport) -> &Option<String>) -> Option<String> {
        let values: BTreeSet<_> = self.0.iter().filter_map(|(_, report)| field(report).as_deref()).collect();
        (!values.is_empty()).then(|| Vec::from_iter(values).join(","))
    }

    fn summary(&self) -> Summary {
        let (replica, VersionReport { state, message, is_retried, is_out_of_service, digest, .. }) = self.worst();
        let (reason, otherwise) = match state {
            State::Active => ("Serving", "every replica serves this generation"),
            State::Shadow => ("Shadow", "every replica runs this generation in shadow"),
            State::Off => ("Off", "every replica has stopped it"),
            State::Loading => ("Loading", "it is loading"),
            State::Waiting | State::NeedsRbac => ("Waiting", "it is waiting"),
            State::Refused if is_out_of_service => (OUT_OF_SERVICE, "it was taken out of service"),
            State::Refused => ("Refused", "it is refused"),
            State::NeedsGrant => ("NeedsGrant", "it needs a grant"),
            State::NameTaken => ("NameTaken", "its name is taken"),
        };
        let mut message = message.unwrap_or(otherwise.into());
        if self.0.iter().any(|(_, other)| other.state != state) {
            message = format!("on {replica}: {message}");
        }
        if state.is_refusal() && digest.is_some() {
            message += " (the last good version keeps serving)";
        }
        Summary { state, reason, message, is_stalled: state.is_refusal() && !is_retried, is_of_candidate: false }
    }
}

fn replica_status((name, report): (String, VersionReport)) -> ReplicaStatus {
    let VersionReport { state, version, module, digest, config_hash, message, .. } = report;
    ReplicaStatus { name, state, version, module, digest, config_hash, message }
}
