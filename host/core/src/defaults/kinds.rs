//! The defaults of workloads, and of the other kinds that policies commonly judge.

use serde_json::{Value, json};

use super::{
    fields::{drop_empty_lists, each, fill},
    pod, quantity,
};

const RBAC: &str = "rbac.authorization.k8s.io";

pub(super) fn replica_set(object: &mut Value) {
    each(object, "spec.template.spec", &mut pod::template);
    fill(object, "spec.replicas", 1);
}

pub(super) fn deployment(object: &mut Value) {
    replica_set(object);
    fill(object, "spec.revisionHistoryLimit", 10);
    fill(object, "spec.progressDeadlineSeconds", 600);
    fill(object, "spec.strategy", json!({}));
    each(object, "spec.strategy", &mut |strategy| rolling_update(strategy, "25%".into(), "25%".into()));
}

pub(super) fn daemon_set(object: &mut Value) {
    each(object, "spec.template.spec", &mut pod::template);
    fill(object, "spec.revisionHistoryLimit", 10);
    fill(object, "spec.updateStrategy", json!({}));
    each(object, "spec.updateStrategy", &mut |strategy| rolling_update(strategy, 1.into(), 0.into()));
}

fn rolling_update(strategy: &mut Value, max_unavailable: Value, max_surge: Value) {
    fill(strategy, "type", "RollingUpdate");
    if strategy["type"] == "RollingUpdate" {
        fill(strategy, "rollingUpdate", json!({}));
        fill(strategy, "rollingUpdate.maxUnavailable", max_unavailable);
        fill(strategy, "rollingUpdate.maxSurge", max_surge);
    }
}

pub(super) fn stateful_set(object: &mut Value) {
    replica_set(object);
    each(object, "spec", &mut |spec| {
        fill(spec, "revisionHistoryLimit", 10);
        fill(spec, "podManagementPolicy", "OrderedReady");
        fill(spec, "updateStrategy", json!({}));
        if spec["updateStrategy"]["type"].is_null() {
            fill(spec, "updateStrategy.type", "RollingUpdate");
            fill(spec, "updateStrategy.rollingUpdate", json!({}));
        }
        fill(spec, "updateStrategy.rollingUpdate.partition", 0);
        fill(spec, "persistentVolumeClaimRetentionPolicy", json!({}));
        fill(spec, "persistentVolumeClaimRetentionPolicy.whenDeleted", "Retain");
        fill(spec, "persistentVolumeClaimRetentionPolicy.whenScaled", "Retain");
        each(spec, "volumeClaimTemplates.*", &mut claim);
    });
}

pub(super) fn job(object: &mut Value) {
    each(object, "spec", &mut |spec| {
        each(spec, "template.spec", &mut pod::template);
        if spec["parallelism"].is_null() {
            fill(spec, "completions", 1);
        }
        let backoff_limit = if spec["backoffLimitPerIndex"].is_null() { 6 } else { i32::MAX };
        let replacement = if spec["podFailurePolicy"].is_null() { "TerminatingOrFailed" } else { "Failed" };
        fill(spec, "parallelism", 1);
        fill(spec, "backoffLimit", backoff_limit);
        fill(spec, "podReplacementPolicy", replacement);
        fill(spec, "completionMode", "NonIndexed");
        fill(spec, "suspend", false);
        fill(spec, "manualSelector", false);
    });
    let labels = object["spec"]["template"]["metadata"]["labels"].clone();
    if labels.is_object() {
        fill(object, "metadata.labels", labels);
    }
}

pub(super) fn cron_job(object: &mut Value) {
    each(object, "spec.jobTemplate.spec.template.spec", &mut pod::template);
    fill(object, "spec.concurrencyPolicy", "Allow");
    fill(object, "spec.suspend", false);
    fill(object, "spec.successfulJobsHistoryLimit", 3);
    fill(object, "spec.failedJobsHistoryLimit", 1);
}

pub(super) fn service(spec: &mut Value) {
    drop_empty_lists(spec);
    fill(spec, "type", "ClusterIP");
    fill(spec, "sessionAffinity", "None");
    fill(spec, "ports.*.protocol", "TCP");
    each(spec, "ports.*", &mut |port| {
        let number = port["port"].clone();
        fill(port, "targetPort", number);
    });
    if spec["type"] != "ExternalName" {
        fill(spec, "internalTrafficPolicy", "Cluster");
    }
    if spec["type"] == "NodePort" || spec["type"] == "LoadBalancer" || spec["externalIPs"].is_array() {
        fill(spec, "externalTrafficPolicy", "Cluster");
    }
    if spec["type"] == "LoadBalancer" {
        fill(spec, "allocateLoadBalancerNodePorts", true);
    }
}

pub(super) fn namespace(object: &mut Value) {
    let name = object["metadata"]["name"].clone();
    fill(object, "metadata.labels", json!({}));
    if let Some(labels) = object.pointer_mut("/metadata/labels").and_then(Value::as_object_mut) {
        labels.insert("kubernetes.io/metadata.name".into(), name);
    }
}

pub(super) fn claim(object: &mut Value) {
    fill(object, "spec.volumeMode", "Filesystem");
    each(object, "spec.resources.*.*", &mut quantity::canonicalize);
}

pub(super) fn volume(object: &mut Value) {
    fill(object, "spec.volumeMode", "Filesystem");
    fill(object, "spec.persistentVolumeReclaimPolicy", "Retain");
    fill(object, "spec.hostPath.type", "");
    each(object, "spec.capacity.*", &mut quantity::canonicalize);
}

pub(super) fn storage_class(object: &mut Value) {
    fill(object, "reclaimPolicy", "Delete");
    fill(object, "volumeBindingMode", "Immediate");
}

pub(super) fn network_policy(spec: &mut Value) {
    drop_empty_lists(spec);
    let types = if spec["egress"].is_null() { json!(["Ingress"]) } else { json!(["Ingress", "Egress"]) };
    fill(spec, "policyTypes", types);
    fill(spec, "podSelector", json!({}));
    fill(spec, "ingress.*.ports.*.protocol", "TCP");
    fill(spec, "egress.*.ports.*.protocol", "TCP");
}

pub(super) fn binding(object: &mut Value) {
    fill(object, "roleRef.apiGroup", RBAC);
    each(object, "subjects.*", &mut |subject| {
        if subject["kind"] == "User" || subject["kind"] == "Group" {
            fill(subject, "apiGroup", RBAC);
        }
    });
}
