//! Stops an experiment by its inventory alone, so that no broken spec or template can stand in the way.
//!
//! ```text
//! finalizer on the Pod ─▶ delete it, and its Job ─▶ it rolls back and ends ─▶ result in the record ─▶ finalizer off
//! ```
//!
//! Without the finalizer, the kubelet would remove the Pod a moment after it has reported the verdict.

use reeve_sdk::{Code, Outcome, ReadError, Verb, finalizer, prelude::*};

use crate::{
    child::{Child, ChildKind, JOB},
    experiment::FINALIZER,
    live_pod::{self, EXPERIMENT_LABEL, JOB_LABEL, LivePod},
    record::Record,
    status::{Phase, Report},
};

pub(crate) const STOP_REFUSED: &str = "StopRefused";

/// What a [`Job`] has, beside its name.
pub(crate) const JOB_FIELDS: [&str; 4] = [
    "/metadata/ownerReferences/*/kind",
    "/metadata/ownerReferences/*/name",
    "/status/conditions/*/type",
    "/status/conditions/*/status",
];

#[derive(Deserialize)]
struct Job {
    metadata: JobMetadata,
    #[serde(default)]
    status: JobStatus,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct JobMetadata {
    name: String,
    #[serde(default)]
    owner_references: Vec<Owner>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Owner {
    kind: String,
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct JobStatus {
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
}

/// What some of an experiment's workloads have running.
pub(crate) struct Activity<'a> {
    uid: &'a str,
    /// Those that are not suspended.
    cron_jobs: Vec<ObjectRef>,
    /// Those that have not ended, and so may start a Pod.
    jobs: Vec<ObjectRef>,
    pods: Vec<LivePod>,
}

impl<'a> Activity<'a> {
    pub(crate) fn of(cx: &Context, uid: &'a str, children: &[Child]) -> Result<Self, ReadError> {
        let (mut cron_jobs, mut jobs, mut pods) = (Vec::new(), Vec::new(), LivePod::all(cx, children, uid)?);
        for cron_job in children.iter().filter(|child| child.kind == ChildKind::CronJob) {
            let live = cx.get::<Value>(&cron_job.target())?;
            cron_jobs.extend(live.filter(|live| live["spec"]["suspend"] != true).map(|_| cron_job.target()));
            for job in unfinished_jobs(cx, cron_job)? {
                // The Pods of a CronJob that Reeve has yet to update lack its label.
                pods.extend(LivePod::labelled(cx, &job.namespace, JOB_LABEL, &job.name)?);
                jobs.push(job);
            }
        }
        Ok(Self { uid, cron_jobs, jobs, pods: live_pod::distinct(pods) })
    }

    pub(crate) fn is_running(&self) -> bool {
        !self.jobs.is_empty() || self.pods.iter().any(|pod| !pod.has_ended())
    }

    /// What has yet to happen before all is stopped.
    pub(crate) fn awaited(&self) -> Option<String> {
        let pod = self.pods.iter().find(|pod| !pod.has_ended() || pod.metadata.has_finalizer(FINALIZER));
        let pod = pod.map(|pod| format!("the Pod {} to roll back and end", pod.metadata.name));
        let job = || Some(format!("the Job {} to go", self.jobs.first()?.name));
        pod.or_else(job).or_else(|| Some(format!("the CronJob {} to be suspended", self.cron_jobs.first()?.name)))
    }

    /// Lets no schedule start another run, and deletes what is running. What has ended stays, with its logs.
    pub(crate) fn stop(&self, work: &Work, may_hold: bool) -> Vec<Action> {
        let mut actions = Vec::from_iter(self.cron_jobs.iter().cloned().map(suspension));
        let mut is_holding = false;
        // The API server gives a Pod in a final phase no grace period, though it may still be rolling back.
        for pod in self.pods.iter().filter(|pod| !pod.has_ended() && !pod.is_in_final_phase()) {
            // Losing the verdict is better than letting the faults go on.
            let may_hold = may_hold && !work.last.iter().any(|last| last.target == pod.target() && has_failed(last));
            match finalizer::add(&Kind::POD, &pod.metadata, FINALIZER).filter(|_| may_hold) {
                Some(mut hold) => {
                    hold.body["metadata"]["labels"] = json!({EXPERIMENT_LABEL: self.uid});
                    actions.push(hold);
                    is_holding = true;
                }
                None => actions.push(Action::delete(pod.target())),
            }
        }
        // Deleting a Job deletes its Pods, and a Pod that is being deleted takes no finalizer.
        actions.extend(self.jobs.iter().filter(|_| !is_holding).cloned().map(Action::delete));
        actions
    }

    /// None once all is stopped. `why` is as in "stopping for a new run".
    pub(crate) fn report(&self, work: &Work, why: &str) -> Option<Report> {
        let awaited = self.awaited()?;
        let is_still_needed = |last: &&Outcome| {
            let mut pods = self.pods.iter().filter(|pod| !pod.has_ended() && !pod.metadata.is_deleting());
            self.cron_jobs.contains(&last.target)
                || self.jobs.contains(&last.target)
                || last.verb == Verb::Delete && pods.any(|pod| pod.target() == last.target)
        };
        Some(match work.last.iter().filter(is_still_needed).find(|last| last.code == Code::Refused) {
            Some(Outcome { verb, target, message, .. }) => {
                Report::new(Phase::Stopping, STOP_REFUSED, format!("stopping {why}: {verb} {target}: {message}"))
            }
            None => Report::stopping(format!("stopping {why}: waiting for {awaited}")),
        })
    }
}

fn has_failed(outcome: &Outcome) -> bool {
    matches!(outcome.code, Code::Refused | Code::Unavailable)
}

fn unfinished_jobs(cx: &Context, cron_job: &Child) -> Result<Vec<ObjectRef>, ReadError> {
    let beside = Filter { namespace: cron_job.namespace.clone(), ..Filter::default() };
    let is_owner = |owner: &Owner| owner.kind == "CronJob" && owner.name == cron_job.name;
    let is_end = |it: &Condition| matches!(&*it.r#type, "Complete" | "Failed") && it.status == "True";
    let is_ours = |job: &Job| job.metadata.owner_references.iter().any(is_owner);
    let jobs = cx.list::<Job>(&JOB, &beside)?;
    let unfinished = jobs.iter().filter(|job| is_ours(job) && !job.status.conditions.iter().any(is_end));
    Ok(unfinished.map(|job| JOB.at(&cron_job.namespace, &job.metadata.name)).collect())
}

fn suspension(cron_job: ObjectRef) -> Action {
    Action::patch(cron_job, json!({"spec": {"suspend": true}}))
}

/// Lets no schedule start another run.
pub(crate) fn suspend(cx: &Context, record: &Record) -> Result<Vec<Action>> {
    let mut actions = Vec::new();
    for cron_job in record.of_kind(ChildKind::CronJob) {
        actions.extend(cron_job.exists(cx)?.then(|| suspension(cron_job.target())));
    }
    Ok(actions)
}

/// Takes the finalizer off these Pods. Their results must be in the stored record.
pub(crate) fn release<'a>(pods: impl IntoIterator<Item = &'a LivePod>) -> Vec<Action> {
    pods.into_iter().filter_map(|pod| finalizer::release(&Kind::POD, &pod.metadata, &[FINALIZER])).collect()
}

/// Says so if a Pod is being stopped by someone else, or by its deadline.
pub(crate) fn under_way(cx: &Context, pods: &[LivePod]) -> Option<Report> {
    pods.iter().filter(|pod| !pod.has_ended()).find_map(|pod| {
        let is_overdue = pod.deadline().is_some_and(|deadline| deadline <= cx.now());
        let why = if is_overdue { "at its maximum duration" } else { "since it was deleted" };
        let message = format!("stopping {why}: waiting for the Pod {} to roll back and end", pod.metadata.name);
        (is_overdue || pod.metadata.is_deleting()).then(|| Report::stopping(message))
    })
}
