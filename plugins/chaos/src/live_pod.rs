//! A run's Pod, as the cluster has it.

use std::time::{Duration, SystemTime};

use reeve_sdk::{ReadError, ValueExt, prelude::*};

use crate::{
    child::{Child, ChildKind},
    pod::CONTAINER,
    supervision,
};

/// Its value is the experiment's UID. By this a schedule's Pod is found, even once its Job is gone.
pub(crate) const EXPERIMENT_LABEL: &str = "reeve.dev/experiment";
/// Kubernetes puts it on each Pod of a Job.
pub(crate) const JOB_LABEL: &str = "job-name";

#[derive(Deserialize)]
#[serde(from = "Value")]
pub(crate) struct LivePod {
    pub metadata: Metadata,
    pub status: Value,
    spec: Value,
    /// The kubelet has let go of it, or someone has deleted it by force.
    is_abandoned: bool,
}

impl From<Value> for LivePod {
    fn from(mut pod: Value) -> Self {
        let is_abandoned = pod["metadata"]["deletionGracePeriodSeconds"] == 0;
        let metadata = Metadata::deserialize(&pod["metadata"]).unwrap_or_default();
        Self { metadata, status: pod["status"].take(), spec: pod["spec"].take(), is_abandoned }
    }
}

impl LivePod {
    /// The single run's Pod, and those that a schedule has started.
    pub(crate) fn all(cx: &Context, children: &[Child], uid: &str) -> Result<Vec<Self>, ReadError> {
        let mut pods = Vec::new();
        for child in children {
            match child.kind {
                ChildKind::Pod => pods.extend(cx.get(&child.target())?),
                ChildKind::CronJob => pods.extend(Self::labelled(cx, &child.namespace, EXPERIMENT_LABEL, uid)?),
                _ => {}
            }
        }
        Ok(distinct(pods))
    }

    pub(crate) fn labelled(cx: &Context, namespace: &str, key: &str, value: &str) -> Result<Vec<Self>, ReadError> {
        let filter = Filter { namespace: namespace.into(), labels: format!("{key}={value}"), ..Filter::default() };
        cx.list(&Kind::POD, &filter)
    }

    pub(crate) fn target(&self) -> ObjectRef {
        Kind::POD.at(&self.metadata.namespace, &self.metadata.name)
    }

    /// The state of the container that runs the toolkit.
    pub(crate) fn toolkit_state(&self) -> &Value {
        let all = &self.status["containerStatuses"];
        let named = all.items().find(|status| status["name"] == CONTAINER);
        &named.unwrap_or(&all[0])["state"]
    }

    pub(crate) fn is_in_final_phase(&self) -> bool {
        matches!(self.status["phase"].text(), "Succeeded" | "Failed")
    }

    /// A kubelet may report the phase `Failed` at the deadline, while the container is still rolling back.
    pub(crate) fn has_ended(&self) -> bool {
        let is_node_gone = self.status["conditions"].items().any(|it| it["reason"] == "DeletionByPodGC");
        self.is_abandoned || self.is_in_final_phase() && (self.toolkit_state()["running"].is_null() || is_node_gone)
    }

    pub(crate) fn was_stopped(&self) -> bool {
        self.metadata.is_deleting() || self.status["reason"] == "DeadlineExceeded"
    }

    pub(crate) fn was_never_placed(&self) -> bool {
        self.spec["nodeName"].is_null() && self.status["containerStatuses"].is_null()
    }

    pub(crate) fn is_supervised(&self) -> bool {
        self.spec["volumes"].items().any(|volume| volume["name"] == supervision::VOLUME)
    }

    /// When the kubelet stops it.
    pub(crate) fn deadline(&self) -> Option<SystemTime> {
        let started = humantime::parse_rfc3339(self.status["startTime"].as_str()?).ok()?;
        started.checked_add(Duration::from_secs(self.spec["activeDeadlineSeconds"].as_u64()?))
    }
}

pub(crate) fn distinct(mut pods: Vec<LivePod>) -> Vec<LivePod> {
    pods.sort_by_key(LivePod::target);
    pods.dedup_by_key(|pod| pod.target());
    pods
}
