//! How the Jobs that have a label, and their pods, have fared.

use reeve_sdk::{ReadError, ValueExt, prelude::*, status};

use super::JOB;
use crate::{names::OWN_PODS, pods::ORDINARY_WAITS};

const MAX_LOG_CHARACTERS: usize = 500;

pub(super) struct Runs {
    pub jobs: Vec<Value>,
    pub pods: Vec<Value>,
}

/// Why an attempt failed, or can't start.
pub(super) struct Failure<'a> {
    /// When the attempt began. Such times sort as text.
    pub began: &'a str,
    pub message: String,
    /// Its pod has no node, as is usual while a volume is provisioned.
    pub is_unscheduled: bool,
}

impl Runs {
    pub(super) fn read(cx: &Context, namespace: &str, label: &str, value: &str) -> Result<Self, ReadError> {
        let filter = Filter { namespace: namespace.into(), labels: format!("{label}={value}"), ..Filter::default() };
        let pods = Filter { labels: format!("{OWN_PODS},{}", filter.labels), ..filter.clone() };
        Ok(Self { jobs: cx.list(&JOB, &filter)?, pods: cx.list(&Kind::POD, &pods)? })
    }

    /// What the last step of each pod that succeeded left as its termination message.
    pub(super) fn reports(&self) -> impl Iterator<Item = &str> {
        let succeeded = self.pods.iter().filter(|pod| pod["status"]["phase"] == "Succeeded");
        succeeded.map(|pod| pod["status"]["containerStatuses"][0].at("state.terminated.message").text())
    }

    /// A pod says more than its Job, but it is deleted if the Job runs out of time.
    pub(super) fn last_failure(&self) -> Option<Failure<'_>> {
        let jobs = self.jobs.iter().filter_map(|job| Some((job, job_failure(job)?)));
        let pods = self.pods.iter().filter_map(|pod| Some((pod, pod_failure(pod)?)));
        let failures = jobs.chain(pods).map(|(object, message)| Failure {
            began: created(object),
            message,
            is_unscheduled: unscheduled(object).is_some(),
        });
        failures.max_by_key(|failure| failure.began)
    }
}

pub(super) fn name(object: &Value) -> &str {
    object.at("metadata.name").text()
}

fn created(object: &Value) -> &str {
    object.at("metadata.creationTimestamp").text()
}

fn job_failure(job: &Value) -> Option<String> {
    let failed = Some(status::condition(&job["status"], "Failed")).filter(|failed| failed["status"] == "True")?;
    Some(format!("the Job {} failed: {}", name(job), failed["message"].text()))
}

fn unscheduled(pod: &Value) -> Option<&str> {
    let scheduled = status::condition(&pod["status"], "PodScheduled");
    (scheduled["status"] == "False").then(|| scheduled["message"].text())
}

fn pod_failure(pod: &Value) -> Option<String> {
    let status = &pod["status"];
    if let Some(why) = unscheduled(pod) {
        return Some(format!("the pod {} has no node: {why}", name(pod)));
    }
    let mut steps = status["initContainerStatuses"].items().chain(status["containerStatuses"].items());
    let of_step = steps.find_map(|step| {
        let (ended, waiting) = (step.at("state.terminated"), step.at("state.waiting"));
        let (verb, state) = match (ended["exitCode"].as_i64(), waiting["reason"].as_str()) {
            (Some(code), _) if code != 0 => ("failed", ended),
            (_, Some(reason)) if !ORDINARY_WAITS.contains(&reason) => ("can't start", waiting),
            _ => return None,
        };
        let why = last_line(state["message"].text()).unwrap_or(state["reason"].text());
        Some(format!("the step {} of the pod {} {verb}: {why}", step["name"].text(), name(pod)))
    });
    let of_pod = || format!("the pod {} failed: {}", name(pod), status["message"].text());
    of_step.or_else(|| (status["phase"] == "Failed").then(of_pod))
}

fn last_line(log: &str) -> Option<&str> {
    let line = log.lines().map(str::trim).rfind(|line| !line.is_empty())?;
    Some(&line[line.char_indices().rev().take(MAX_LOG_CHARACTERS).last()?.0..])
}
