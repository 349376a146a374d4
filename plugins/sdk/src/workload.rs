//! Finds the pod in any workload, and the containers in that.
//!
//! A workload is a Pod, one of Kubernetes' own kinds that has a pod template, or any other object that has
//! `spec.template.spec.containers`.
//!
//! ```
//! use reeve_sdk::{prelude::*, workload};
//!
//! let spec = json!({"initContainers": [{"name": "setup"}], "containers": [{"name": "web"}]});
//! let deployment = json!({"kind": "Deployment", "spec": {"template": {"spec": spec}}});
//! assert_eq!(Vec::from_iter(workload::containers(&deployment).map(|it| &it["name"])), ["setup", "web"]);
//! ```

use serde_json::Value;

use crate::{Admits, ValueExt};

const CONTAINER_LISTS: [&str; 3] = ["initContainers", "containers", "ephemeralContainers"];

/// The writes that can change a pod's containers: those of pods, and of Kubernetes' own workloads.
pub fn admits() -> Vec<Admits> {
    vec![
        Admits::writes("", ["pods", "pods/ephemeralcontainers", "podtemplates", "replicationcontrollers"]),
        Admits::writes("apps", ["daemonsets", "deployments", "replicasets", "statefulsets"]),
        Admits::writes("batch", ["cronjobs", "jobs"]),
    ]
}

/// None if the object is no workload, or has no pod spec.
pub fn pod_spec(object: &Value) -> Option<&Value> {
    object.pointer(pointer(object)?).filter(|spec| spec.is_object())
}

pub fn pod_spec_mut(object: &mut Value) -> Option<&mut Value> {
    object.pointer_mut(pointer(object)?).filter(|spec| spec.is_object())
}

/// The init, regular and ephemeral containers of a workload, in that order.
pub fn containers(object: &Value) -> impl Iterator<Item = &Value> {
    pod_spec(object).into_iter().flat_map(|spec| CONTAINER_LISTS.into_iter().flat_map(|list| spec[list].items()))
}

pub fn containers_mut(object: &mut Value) -> impl Iterator<Item = &mut Value> {
    let mut lists = [const { None }; CONTAINER_LISTS.len()];
    for (key, value) in pod_spec_mut(object).and_then(Value::as_object_mut).into_iter().flatten() {
        if let Some(at) = CONTAINER_LISTS.iter().position(|list| list == key) {
            lists[at] = value.as_array_mut();
        }
    }
    lists.into_iter().flatten().flatten()
}

fn pointer(object: &Value) -> Option<&'static str> {
    const TEMPLATE: &str = "/spec/template/spec";
    match object["kind"].text() {
        "Pod" => Some("/spec"),
        "PodTemplate" => Some("/template/spec"),
        "CronJob" => Some("/spec/jobTemplate/spec/template/spec"),
        "DaemonSet" | "Deployment" | "Job" | "ReplicaSet" | "ReplicationController" | "StatefulSet" => Some(TEMPLATE),
        _ => object.at("spec.template.spec.containers").is_array().then_some(TEMPLATE),
    }
}
