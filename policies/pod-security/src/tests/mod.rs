//! Our own cases. tests/e2e/policies holds the compiled plugin to the API server's verdicts.

mod controls;
mod workloads;

use std::time::SystemTime;

use reeve_sdk::{prelude::*, testing::World};

use crate::PodSecurity;

fn create(kind: &str, object: &Value) -> Review {
    Review::create(Kind::parse("kubernetes", kind).at("shop", "web"), object)
}

fn denial(config: Value, review: &Review) -> Result<Option<String>, String> {
    Ok(World::<PodSecurity>::new(config).settle().admit(review, SystemTime::UNIX_EPOCH)?.denial)
}

/// The field paths that the denial names, sorted. None if the write is let through.
fn faulted_fields(level: &str, review: &Review) -> Vec<String> {
    let Some(denial) = denial(json!({"level": level}), review).unwrap() else { return Vec::new() };
    let violations = denial.split_once(": ").unwrap().1.split("; ");
    let mut fields: Vec<_> = violations.map(|violation| violation.split_once(' ').unwrap().0.to_owned()).collect();
    fields.sort();
    fields
}

fn merged(mut object: Value, patch: &Value) -> Value {
    json_patch::merge(&mut object, patch);
    object
}

fn host_pid_pod() -> Value {
    json!({"spec": {"hostPID": true, "containers": [{"name": "app", "image": "app:1"}]}})
}

#[test]
fn the_message_lists_every_violation_with_its_field() {
    let pod = json!({"spec": {"hostPID": true, "securityContext": {"runAsNonRoot": true}, "containers": [
        {"securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"add": ["BPF"], "drop": ["ALL"]}}},
    ]}});
    assert_eq!(
        denial(json!({"level": "restricted"}), &create("Pod", &pod)).unwrap().unwrap(),
        "violates the restricted Pod Security Standard: spec.hostPID must not be true; \
         spec.containers[0].securityContext.capabilities.add must not include \"BPF\"; \
         spec.containers[0].securityContext.seccompProfile.type must be RuntimeDefault or Localhost, here or on the pod"
    );
}

#[test]
fn the_default_level_is_baseline() {
    assert_eq!(
        denial(json!({}), &create("Pod", &host_pid_pod())).unwrap().unwrap(),
        "violates the baseline Pod Security Standard: spec.hostPID must not be true"
    );
}

#[test]
#[should_panic(expected = "config.level: unknown variant `restriced`")]
fn a_misspelt_level_is_refused() {
    World::<PodSecurity>::new(json!({"level": "restriced"}));
}

#[test]
fn only_the_named_namespaces_are_exempt() {
    let review = create("Pod", &host_pid_pod());
    assert_eq!(denial(json!({"exemptNamespaces": ["infra", "shop"]}), &review), Ok(None));
    assert!(denial(json!({"exemptNamespaces": ["infra", "sho"]}), &review).unwrap().is_some());
}

#[test]
fn a_field_of_the_wrong_type_fails_the_call() {
    assert!(denial(json!({}), &create("Pod", &json!({"spec": {"hostPID": "true"}}))).is_err());
}
