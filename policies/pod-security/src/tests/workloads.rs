//! Templates, and updates of objects that are older than the policy.

use reeve_sdk::prelude::*;

use super::{create, faulted_fields, host_pid_pod, merged};

const TEMPLATES: [(&str, &str); 8] = [
    ("PodTemplate", "template"),
    ("ReplicationController", "spec.template"),
    ("DaemonSet.apps", "spec.template"),
    ("Deployment.apps", "spec.template"),
    ("ReplicaSet.apps", "spec.template"),
    ("StatefulSet.apps", "spec.template"),
    ("Job.batch", "spec.template"),
    ("CronJob.batch", "spec.jobTemplate.spec.template"),
];

fn nested(path: &str, value: Value) -> Value {
    path.rsplit('.').fold(value, |inner, key| json!({key: inner}))
}

fn lets_through(kind: &str, old: Value, patch: &Value) -> bool {
    let old_object = Some(old.to_string());
    let update = Review { operation: "UPDATE".into(), old_object, ..create(kind, &merged(old, patch)) };
    faulted_fields("baseline", &update).is_empty()
}

#[test]
fn the_template_of_every_workload_is_checked() {
    for (kind, path) in TEMPLATES {
        let review = create(kind, &nested(path, host_pid_pod()));
        assert_eq!(faulted_fields("baseline", &review), [format!("{path}.spec.hostPID")], "{kind}");
    }
}

#[test]
fn a_workload_with_no_template_has_nothing_to_fault() {
    for (kind, path) in TEMPLATES {
        for object in [json!({}), nested(path, Value::Null)] {
            assert_eq!(faulted_fields("restricted", &create(kind, &object)), [""; 0], "{kind}");
        }
    }
}

#[test]
fn a_bad_pod_is_checked_again_only_for_a_new_image_or_container() {
    let updates = [
        (json!({"metadata": {"labels": null, "finalizers": null}}), true),
        (json!({"spec": {"activeDeadlineSeconds": 1, "tolerations": [{"operator": "Exists"}]}}), true),
        (json!({"spec": {"containers": [{"name": "app", "image": "app:2"}]}}), false),
        (json!({"spec": {"initContainers": [{"name": "setup", "image": "setup:2"}]}}), false),
        (json!({"spec": {"ephemeralContainers": [{"name": "debug", "image": "app:1"}]}}), false),
    ];
    let rest = json!({
        "metadata": {"labels": {"app": "web"}, "finalizers": ["example.com/drain"]},
        "spec": {"initContainers": [{"name": "setup", "image": "setup:1"}]},
    });
    for (patch, passes) in updates {
        assert_eq!(lets_through("Pod", merged(host_pid_pod(), &rest), &patch), passes, "{patch}");
    }
}

#[test]
fn a_bad_workload_is_checked_again_only_when_its_template_changes() {
    for (kind, path) in TEMPLATES {
        let updates = [
            (json!({"metadata": {"labels": {"app": "web"}}, "spec": {"replicas": 0, "suspend": true}}), true),
            (nested(path, json!({"metadata": {"annotations": {"restartedAt": "noon"}}})), false),
            (nested(path, json!({"spec": {"hostPID": false}})), true),
        ];
        for (patch, passes) in updates {
            assert_eq!(lets_through(kind, nested(path, host_pid_pod()), &patch), passes, "{kind}: {patch}");
        }
    }
}
