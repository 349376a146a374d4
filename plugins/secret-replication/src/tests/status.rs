//! What status says of the namespaces, and how often it is written.

use std::time::Duration;

use super::*;

fn numbered(count: usize) -> Fixture {
    let names: Vec<_> = (0..count).map(|number| format!("team-{number:03}")).collect();
    Fixture::new(&names.iter().map(String::as_str).collect::<Vec<_>>())
}

#[test]
fn each_namespace_that_fails_is_listed_with_its_reason_and_the_rest_proceed() {
    let mut cluster = Fixture::new(&["fine", "refusing", "taken"]);
    cluster.put(&Kind::NAMESPACE.named("ending"), json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}));
    cluster.put(&secret_in("taken"), json!({})).refuse(|target| target.namespace == "refusing");
    let mut status = cluster.edit(json!({"data": password(OLD)})).status();

    let verdict = "Terminating: 3 of the namespaces failed; ending: the namespace is terminating";
    assert_eq!((cluster.verdict(), cluster.events()), (verdict.into(), vec![verdict.into()]));
    status.as_object_mut().unwrap().remove("conditions");
    let anchor_failure = status.as_object_mut().unwrap().remove("anchorFailure");
    assert_eq!(anchor_failure.unwrap(), "anchorNamespace: there is no namespace kube-system");
    let failures = json!([
        {"namespace": "ending", "reason": "Terminating", "message": "the namespace is terminating"},
        {"namespace": "refusing", "reason": "WriteFailed", "message": "apply Secret refusing/db: refused"},
        {"namespace": "taken", "reason": "Conflict", "message": "someone else's Secret has this name"},
    ]);
    assert_eq!(
        status,
        json!({"create_fn": {"syncedns": ["fine"]}, "targets": 4, "synced": 1, "failed": 3, "failures": failures})
    );
}

#[test]
fn a_copy_that_could_not_be_updated_leaves_syncedns_until_it_is() {
    let mut cluster = Fixture::new(&["fine", "refusing"]);
    cluster.edit(json!({"data": password(OLD)})).refuse(|target| target.namespace == "refusing");
    assert_eq!(cluster.edit(json!({"data": password(NEW)})).status()["create_fn"]["syncedns"], json!(["fine"]));

    cluster.refuse(|_| false).settle();
    assert_eq!(cluster.status()["create_fn"]["syncedns"], json!(["fine", "refusing"]));
    assert_eq!((cluster.failures(), cluster.data_in("refusing")), (vec![], password(NEW)));
}

#[test]
fn the_failures_are_counted_in_full_and_listed_up_to_twenty() {
    let mut cluster = numbered(21);
    cluster.refuse(|target| target.kind == Kind::SECRET);
    assert_eq!(cluster.edit(json!({"data": {}})).status()["failed"], 21);
    assert_eq!(cluster.failures().len(), 20);
}

#[test]
fn a_fan_out_writes_status_once_and_a_rotation_not_at_all() {
    let status_writes = |cluster: &Fixture| cluster.written().iter().filter(|target| **target == parent()).count();
    let mut cluster = numbered(200);
    assert_eq!(status_writes(cluster.edit(json!({"data": password(OLD)}))), 1);
    assert_eq!(status_writes(cluster.edit(json!({"data": password(NEW)}))), 0);
    assert_eq!(cluster.written().len(), 200);
}

#[test]
fn a_new_namespace_gets_its_copy_from_a_run_that_does_not_name_the_rest() {
    let mut cluster = numbered(200);
    cluster.edit(json!({"matchNamespace": ["team-"], "data": password(OLD)}));
    cluster.simulation().pass_time(Duration::from_secs(1));
    // The parent rests 20 µs for each child that it names, and 1 µs for each that it has.
    for namespace in ["team-a", "team-b"] {
        cluster.put(&Kind::NAMESPACE.named(namespace), json!({}));
        let world = cluster.simulation();
        world.pass_time(Duration::from_millis(1));
        world.deliver_all();
        while world.step() || world.carry_out(0) {}
        assert_eq!(cluster.data_in(namespace), password(OLD));
    }
    cluster.settle();
    assert_eq!(cluster.status()["synced"], 202);
}
