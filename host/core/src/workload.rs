//! Kubernetes' own workloads: where each keeps its pod template, what its controller makes, and who that controller is.

use std::collections::BTreeMap;

use reeve_contract::{Kind, ObjectRef, Subject};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::LabelSelector;

pub const DEPLOYMENT: Kind = Kind::kubernetes("apps", "Deployment");
pub const REPLICA_SET: Kind = Kind::kubernetes("apps", "ReplicaSet");
pub const STATEFUL_SET: Kind = Kind::kubernetes("apps", "StatefulSet");
pub const DAEMON_SET: Kind = Kind::kubernetes("apps", "DaemonSet");
pub const REPLICATION_CONTROLLER: Kind = Kind::kubernetes("", "ReplicationController");
pub const JOB: Kind = Kind::kubernetes("batch", "Job");
pub const CRON_JOB: Kind = Kind::kubernetes("batch", "CronJob");
pub const POD_TEMPLATE: Kind = Kind::kubernetes("", "PodTemplate");

/// Who all the controllers are, unless kube-controller-manager has `--use-service-account-credentials`.
pub const CONTROLLER_MANAGER: &str = "system:kube-controller-manager";
const CONTROLLER_ACCOUNTS: &str = "system:serviceaccount:kube-system:";

/// The labels that a controller adds to the template of a ReplicaSet or a Job.
const ADDED_LABELS: [&str; 5] = [
    "pod-template-hash",
    "controller-uid",
    "job-name",
    "batch.kubernetes.io/controller-uid",
    "batch.kubernetes.io/job-name",
];

struct Workload {
    kind: Kind,
    makes: Kind,
    /// Its controller's service account.
    account: &'static str,
    template: &'static str,
}

static WORKLOADS: [Workload; 7] = [
    Workload { kind: DEPLOYMENT, makes: REPLICA_SET, account: "deployment-controller", template: "/spec/template" },
    Workload { kind: REPLICA_SET, makes: Kind::POD, account: "replicaset-controller", template: "/spec/template" },
    Workload { kind: STATEFUL_SET, makes: Kind::POD, account: "statefulset-controller", template: "/spec/template" },
    Workload { kind: DAEMON_SET, makes: Kind::POD, account: "daemon-set-controller", template: "/spec/template" },
    Workload {
        kind: REPLICATION_CONTROLLER,
        makes: Kind::POD,
        account: "replication-controller",
        template: "/spec/template",
    },
    Workload { kind: JOB, makes: Kind::POD, account: "job-controller", template: "/spec/template" },
    Workload { kind: CRON_JOB, makes: JOB, account: "cronjob-controller", template: "/spec/jobTemplate/spec/template" },
];

/// An owner reference with `controller: true`. Anyone who writes an object can make one up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ControllerRef {
    pub owner: ObjectRef,
    pub uid: String,
}

fn find(kind: &Kind) -> Option<&'static Workload> {
    WORKLOADS.iter().find(|workload| workload.kind.is(kind))
}

/// The kinds whose controllers make pods, directly or through another workload.
pub fn kinds() -> impl Iterator<Item = &'static Kind> {
    WORKLOADS.iter().map(|workload| &workload.kind)
}

/// The kind of the objects that a workload's controller makes.
pub fn made_by(kind: &Kind) -> Option<&'static Kind> {
    find(kind).map(|workload| &workload.makes)
}

/// Where objects of this kind keep a pod template, as a JSON pointer.
pub fn template_pointer(kind: &Kind) -> Option<&'static str> {
    find(kind).map(|workload| workload.template).or(kind.is(&POD_TEMPLATE).then_some("/template"))
}

/// The pod that a workload's template asks for, under the workload's own name.
pub fn pod_of(kind: &Kind, workload: &Value) -> Option<Value> {
    let template = workload.pointer(template_pointer(kind)?).filter(|template| template["spec"].is_object())?;
    let own = ["name", "generateName", "namespace"].map(|field| (field, &workload["metadata"][field]));
    let templated = ["labels", "annotations", "finalizers"].map(|field| (field, &template["metadata"][field]));
    let metadata: BTreeMap<_, _> = own.into_iter().chain(templated).filter(|(_, value)| !value.is_null()).collect();
    Some(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}))
}

/// Whether a user is the controller that Kubernetes runs for workloads of this kind.
pub fn is_controller(user: &str, owner: &Kind) -> bool {
    let account = user.strip_prefix(CONTROLLER_ACCOUNTS);
    find(owner).is_some_and(|workload| user == CONTROLLER_MANAGER || account == Some(workload.account))
}

/// The controller that asks for a workload's pods in the end.
pub fn maker_of_pods(kind: &Kind) -> Option<Subject> {
    let workload = find(kind)?;
    let user = format!("{CONTROLLER_ACCOUNTS}{}", workload.account);
    let groups = ["system:serviceaccounts", "system:serviceaccounts:kube-system", "system:authenticated"];
    maker_of_pods(&workload.makes).or(Some(Subject { user, groups: groups.map(String::from).into() }))
}

/// The workload that an object says it belongs to, if that kind of workload makes such objects.
pub fn controller_of(kind: &Kind, object: &Value) -> Option<ControllerRef> {
    let metadata = &object["metadata"];
    let reference = metadata["ownerReferences"].as_array()?.iter().find(|it| it["controller"] == true)?;
    let group = reference["apiVersion"].as_str()?.rsplit_once('/').map_or("", |(group, _)| group);
    let workload = WORKLOADS.iter().find(|it| it.kind.group == group && reference["kind"] == *it.kind.name)?;
    let owner = workload.kind.at(metadata["namespace"].as_str().unwrap_or_default(), reference["name"].as_str()?);
    let uid = reference["uid"].as_str()?.to_owned();
    workload.makes.is(kind).then_some(ControllerRef { owner, uid })
}

/// Whether a stored object looks as its owner's controller would have made it. It refers to the owner by UID, it is
/// named after the owner, and the owner's selector matches it.
pub fn belongs_to(kind: &Kind, object: &Value, owner: &Value) -> bool {
    let Some(ControllerRef { owner: target, uid }) = controller_of(kind, object) else { return false };
    let selector = &owner["spec"]["selector"];
    let is_selected = |selector: &Value| {
        LabelSelector::deserialize(selector).is_ok_and(|selector| selector.matches(&labels_of(object)))
    };
    owner["metadata"]["uid"] == uid
        && is_named_after(object["metadata"]["name"].as_str().unwrap_or_default(), &target.name)
        && match &target.kind {
            kind if *kind == CRON_JOB => true,
            kind if *kind == REPLICATION_CONTROLLER => is_selected(&json!({"matchLabels": selector})),
            _ => is_selected(selector),
        }
}

/// A controller cuts a long name short, to leave room for an index and a random ending.
fn is_named_after(name: &str, owner: &str) -> bool {
    const ALWAYS_KEPT: usize = 45;
    match owner.get(..ALWAYS_KEPT) {
        Some(start) => name.starts_with(start),
        None => name.strip_prefix(owner).is_some_and(|rest| rest.starts_with('-')),
    }
}

/// The workloads that a stored object [belongs to](belongs_to), from its own owner up to the top-level one.
pub fn owners(
    kind: &Kind,
    object: &Value,
    mut get: impl FnMut(&ObjectRef) -> Option<Value>,
) -> Vec<(ObjectRef, Value)> {
    let mut owners: Vec<(ObjectRef, Value)> = Vec::new();
    loop {
        let (kind, object) = owners.last().map_or((kind, object), |(target, owner)| (&target.kind, owner));
        let Some(ControllerRef { owner: target, .. }) = controller_of(kind, object) else { return owners };
        let Some(owner) = get(&target).filter(|owner| belongs_to(kind, object, owner)) else { return owners };
        owners.push((target, owner));
    }
}

/// What decides a workload's pods. It is equal for a Deployment and its newest ReplicaSet, and for a CronJob and a Job
/// that has just been made from it.
pub(crate) fn template_of(kind: &Kind, workload: &Value) -> Option<Value> {
    let template = workload.pointer(template_pointer(kind)?)?;
    let mut labels = labels_of(template);
    labels.retain(|key, _| !ADDED_LABELS.contains(&key.as_str()));
    Some(json!({"labels": labels, "annotations": template["metadata"]["annotations"], "spec": template["spec"]}))
}

pub(crate) fn labels_of(object: &Value) -> BTreeMap<String, String> {
    let labels = object["metadata"]["labels"].as_object().into_iter().flatten();
    labels.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn owned(name: &str, (api_version, kind, owner): (&str, &str, &str)) -> Value {
        let reference =
            json!({"apiVersion": api_version, "kind": kind, "name": owner, "uid": owner, "controller": true});
        json!({
            "metadata": {"namespace": "a", "name": name, "uid": name, "labels": {"app": "web"}, "ownerReferences": [reference]},
            "spec": {"selector": {"matchLabels": {"app": "web"}}},
        })
    }

    #[test]
    fn a_pod_has_its_templates_labels_and_its_workloads_name() {
        let template = json!({"metadata": {"name": "ignored", "labels": {"app": "web"}}, "spec": {"hostPID": true}});
        let metadata = json!({"name": "nightly", "namespace": "a", "labels": {"own": "label"}});
        let cron_job = json!({"metadata": metadata, "spec": {"jobTemplate": {"spec": {"template": template}}}});
        let metadata = json!({"name": "nightly", "namespace": "a", "labels": {"app": "web"}});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"hostPID": true}});
        assert_eq!(pod_of(&CRON_JOB, &cron_job), Some(pod));
        assert_eq!(pod_of(&JOB, &cron_job), None);
        assert_eq!(pod_of(&Kind::kubernetes("example.com", "CronJob"), &cron_job), None);
    }

    #[test]
    fn each_controller_stands_only_for_its_own_kind() {
        let account = "system:serviceaccount:kube-system:job-controller";
        assert!(is_controller(account, &JOB) && is_controller(CONTROLLER_MANAGER, &JOB));
        assert!(!is_controller(account, &REPLICA_SET) && !is_controller(CONTROLLER_MANAGER, &Kind::POD));
        assert!(!is_controller("system:serviceaccount:team:job-controller", &JOB));
    }

    #[test]
    fn owners_end_at_the_first_reference_that_does_not_hold() {
        let deployment = owned("web", ("example.com/v1", "Site", "site"));
        let replica_set = owned("web-1", ("apps/v1", "Deployment", "web"));
        let get = |target: &ObjectRef| {
            [&deployment, &replica_set].into_iter().find(|it| it["metadata"]["name"] == target.name).cloned()
        };
        let names = |pod: &Value| Vec::from_iter(owners(&Kind::POD, pod, get).into_iter().map(|(it, _)| it.name));

        let pod = owned("web-1-abcde", ("apps/v1", "ReplicaSet", "web-1"));
        assert_eq!(names(&pod), ["web-1", "web"]);
        for (pointer, value) in [
            ("/metadata/name", json!("web-10-abcde")),
            ("/metadata/labels/app", json!("other")),
            ("/metadata/ownerReferences/0/uid", json!("earlier")),
            ("/metadata/ownerReferences/0/controller", json!(false)),
            ("/metadata/ownerReferences/0/apiVersion", json!("example.com/v1")),
            (
                "/metadata/ownerReferences",
                owned("", ("apps/v1", "Deployment", "web"))["metadata"]["ownerReferences"].take(),
            ),
        ] {
            let mut changed = pod.clone();
            *changed.pointer_mut(pointer).unwrap() = value;
            assert_eq!(names(&changed), [""; 0], "{pointer}");
        }
    }
}
