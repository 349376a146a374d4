//! What a ClusterSecret's status says.
//!
//! Its CRD has no status subresource, so each status write raises `generation`. There is no
//! `observedGeneration` for that reason: it could never catch up.

use reeve_sdk::{
    Fault,
    prelude::*,
    status::{Condition, Status},
};

use crate::{
    cluster_secret::{CLUSTER_SECRET, ClusterSecret, SYNCED_FIELD},
    restrictions::{self, Restrictions},
};

const MAX_FAILURES_LISTED: usize = 20;
const MAX_MESSAGE_BYTES: usize = 512;

#[derive(Default)]
pub(crate) struct SyncResults {
    pub synced: Vec<String>,
    failures: Vec<Failure>,
    anchor_failure: Option<String>,
}

#[derive(Serialize)]
struct Failure {
    namespace: String,
    reason: &'static str,
    message: String,
}

impl SyncResults {
    pub(crate) fn fail(&mut self, namespace: String, reason: &'static str, message: impl Into<String>) {
        self.failures.push(Failure { namespace, reason, message: clip(&message.into()) });
    }

    /// An empty message is no failure.
    pub(crate) fn fail_anchor(&mut self, message: &str) {
        self.anchor_failure = (!message.is_empty()).then(|| clip(message));
    }
}

fn clip(message: &str) -> String {
    message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)].to_owned()
}

pub(crate) fn report_results(
    mut answer: Answer,
    cx: &Context,
    parent: &ClusterSecret,
    restrictions: &Restrictions,
    mut results: SyncResults,
) -> Answer {
    let (synced, failed) = (results.synced.len(), results.failures.len());
    let targets = synced + failed;
    results.failures.sort_by(|a, b| a.namespace.cmp(&b.namespace));
    let ready = match results.failures.first() {
        None => {
            Condition::new("Ready", true, "Synced", format!("{synced} of {targets} namespaces hold a current copy"))
        }
        Some(Failure { namespace, reason, message }) => Condition::new(
            "Ready",
            false,
            *reason,
            format!("{failed} of the namespaces failed; {namespace}: {message}"),
        ),
    };
    results.failures.truncate(MAX_FAILURES_LISTED);
    let mut status = status_of(cx, parent, restrictions, &ready);
    status.set(SYNCED_FIELD, json!({"syncedns": results.synced}));
    status.set("targets", targets);
    status.set("synced", synced);
    status.set("failed", failed);
    status.set("failures", json!(results.failures));
    status.set("anchorFailure", results.anchor_failure);
    status.write(&mut answer);
    answer
}

/// Leaves the rest of the status as it is, like the copies that it lists.
pub(crate) fn report_fault(
    mut answer: Answer,
    cx: &Context,
    parent: &ClusterSecret,
    restrictions: &Restrictions,
    fault: Fault,
) -> Answer {
    status_of(cx, parent, restrictions, &fault.condition("Ready")).write(&mut answer);
    answer
}

fn status_of<'a>(
    cx: &'a Context,
    parent: &'a ClusterSecret,
    restrictions: &Restrictions,
    ready: &Condition,
) -> Status<'a> {
    let mut status = Status::new(cx, "clustersecret.io/v1", &CLUSTER_SECRET, &parent.metadata, &parent.status);
    status.report(ready);
    status.set(restrictions::STATUS_FIELD, (!restrictions.is_empty()).then(|| json!(restrictions)));
    status
}
