//! The members' pods, as Kubernetes reports them.

use std::collections::BTreeMap;

use reeve_sdk::{ReadError, ValueExt, prelude::*, status};

use crate::names::{CLUSTER_LABEL, Names, OWN_PODS, Ordinal};

const REVISION_LABEL: &str = "controller-revision-hash";
/// What every pod waits for, in its first seconds.
pub(crate) const ORDINARY_WAITS: [&str; 2] = ["ContainerCreating", "PodInitializing"];

pub(crate) struct Pods(BTreeMap<Ordinal, Pod>);

#[derive(Deserialize)]
pub(crate) struct Pod {
    pub metadata: Metadata,
    #[serde(default)]
    spec: Value,
    #[serde(default)]
    status: Value,
}

impl Pods {
    pub(crate) fn read(cx: &Context, names: Names) -> Result<Self, ReadError> {
        let name_prefix = format!("{}-", names.cluster);
        let labels = format!("{OWN_PODS},{CLUSTER_LABEL}={}", names.cluster);
        let filter = Filter { namespace: names.namespace.into(), name_prefix, labels };
        let place = |pod: Pod| Some((names.ordinal_of_pod(&pod.metadata.name)?, pod));
        Ok(Self(cx.list::<Pod>(&Kind::POD, &filter)?.into_iter().filter_map(place).collect()))
    }

    pub(crate) fn get(&self, ordinal: Ordinal) -> Option<&Pod> {
        self.0.get(&ordinal)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Pod> {
        self.0.values()
    }
}

impl Pod {
    /// The revision of the StatefulSet's template that it was made from.
    pub(crate) fn revision(&self) -> Option<&str> {
        self.metadata.labels.get(REVISION_LABEL).map(String::as_str)
    }

    pub(crate) fn image(&self) -> &str {
        self.spec["containers"][0]["image"].text()
    }

    pub(crate) fn is_ready(&self) -> bool {
        status::is_true(&self.status, "Ready") && !self.metadata.is_deleting()
    }

    /// Whether it has no node, or a container that Kubernetes can't start.
    pub(crate) fn is_stuck(&self) -> bool {
        status::condition(&self.status, "PodScheduled")["status"] == "False"
            || self.unready_containers().any(|container| wait_reason(container).is_some())
    }

    /// Why it is not ready, if Kubernetes knows. It stays the same while the kubelet retries.
    pub(crate) fn trouble(&self) -> Option<String> {
        let scheduled = status::condition(&self.status, "PodScheduled");
        if scheduled["status"] == "False" {
            return Some(format!("{}: {}", scheduled["reason"].text(), scheduled["message"].text()));
        }
        self.unready_containers().find_map(|container| {
            let exit = &container["lastState"]["terminated"];
            match wait_reason(container) {
                Some("ErrImagePull" | "ImagePullBackOff") => Some(format!("cannot pull {}", container["image"].text())),
                Some("CrashLoopBackOff") | None if exit.is_object() => Some(format!(
                    "{} last exited with the code {}: {}",
                    container["name"].text(),
                    exit["exitCode"],
                    exit["reason"].text()
                )),
                reason => reason.map(str::to_owned),
            }
        })
    }

    fn unready_containers(&self) -> impl Iterator<Item = &Value> {
        let containers = self.status["initContainerStatuses"].items().chain(self.status["containerStatuses"].items());
        containers.filter(|container| container["ready"] != true)
    }
}

fn wait_reason(container: &Value) -> Option<&str> {
    container["state"]["waiting"]["reason"].as_str().filter(|reason| !ORDINARY_WAITS.contains(reason))
}
