//! What the API server does to a built-in object before admission sees it: it fills in defaults, drops empty fields
//! and rewrites quantities. A manifest, or a pod made from a template, is judged in that form.

mod fields;
mod kinds;
mod pod;
mod quantity;
mod schema;
#[cfg(test)]
mod tests;

use serde_json::Value;

pub use self::schema::apply_schema;

/// It leaves alone an object of another kind or version, and any field of the wrong type.
pub fn apply(object: &mut Value) {
    let text = |field: &str| object[field].as_str().unwrap_or_default().to_owned();
    match (&*text("apiVersion"), &*text("kind")) {
        ("v1", "Pod") => fields::each(object, "spec", &mut pod::pod),
        ("v1", "PodTemplate") => fields::each(object, "template.spec", &mut pod::template),
        ("v1", "ReplicationController") | ("apps/v1", "ReplicaSet") => kinds::replica_set(object),
        ("apps/v1", "Deployment") => kinds::deployment(object),
        ("apps/v1", "DaemonSet") => kinds::daemon_set(object),
        ("apps/v1", "StatefulSet") => kinds::stateful_set(object),
        ("batch/v1", "Job") => kinds::job(object),
        ("batch/v1", "CronJob") => kinds::cron_job(object),
        ("v1", "Service") => fields::each(object, "spec", &mut kinds::service),
        ("v1", "Namespace") => kinds::namespace(object),
        ("v1", "Secret") => fields::fill(object, "type", "Opaque"),
        ("v1", "PersistentVolumeClaim") => kinds::claim(object),
        ("v1", "PersistentVolume") => kinds::volume(object),
        ("v1", "ResourceQuota") => fields::each(object, "spec.hard.*", &mut quantity::canonicalize),
        ("v1", "Endpoints") => fields::fill(object, "subsets.*.ports.*.protocol", "TCP"),
        ("networking.k8s.io/v1", "NetworkPolicy") => fields::each(object, "spec", &mut kinds::network_policy),
        ("rbac.authorization.k8s.io/v1", "RoleBinding" | "ClusterRoleBinding") => kinds::binding(object),
        ("autoscaling/v1" | "autoscaling/v2", "HorizontalPodAutoscaler") => fields::fill(object, "spec.minReplicas", 1),
        ("storage.k8s.io/v1", "StorageClass") => kinds::storage_class(object),
        _ => {}
    }
}
