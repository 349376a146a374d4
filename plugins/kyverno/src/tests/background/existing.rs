//! `targets`.

use super::*;

const ON_SOURCE: &str = "match: {any: [{resources: {kinds: [Secret], names: [registry]}}]}";
const APPENDING: &str = "patchStrategicMerge: {data: {log: '{{target.data.log}}+'}}";

fn mutating(selection: &str, targets: &str, patch: &str) -> Value {
    policy(
        "p",
        &format!("rules: [{{name: r, {selection}, mutate: {{targets: [{{apiVersion: v1, {targets}}}], {patch}}}}}]"),
    )
}

fn logs(world: &Fixture) -> Vec<String> {
    world.list(&Kind::CONFIG_MAP).iter().map(|it| it["data"]["log"].text().into()).collect()
}

fn two_logs() -> Fixture {
    let mut world = Fixture::with_namespaces(&["ops", "shop"]);
    world.apply([config_map("shop/a", "data: {log: a}"), config_map("shop/b", "data: {log: b}"), registry("YQ==")]);
    world
}

#[test]
fn targets_are_mutated_once_for_each_change_of_the_trigger_even_one_made_while_reeve_was_down() {
    let policy = mutating(ON_SOURCE, "kind: ConfigMap, namespace: shop", APPENDING);
    let mut world = two_logs();
    assert_eq!(logs(world.apply([policy.clone()])), ["a", "b"]);
    assert_eq!(logs(world.apply([registry("Yg==")])), ["a+", "b+"]);
    world.restart();
    assert_eq!(logs(world.apply([registry("Yw==")])), ["a++", "b++"]);
    assert_eq!(logs(world.apply([config_map("shop/a", "data: {log: mine}")]).remove(&policy)), ["mine", "b++"]);
    assert_eq!(world.records(), [0, 0]);
}

#[test]
fn a_target_that_keeps_failing_has_no_other_mutated_twice() {
    let policy = mutating(ON_SOURCE, "kind: ConfigMap, namespace: shop", APPENDING);
    let mut world = two_logs();
    world.apply([policy.clone()]).refuse(|target| target.name == "a");
    world.apply([registry("Yg==")]).expect_failure(&policy, "patch ConfigMap shop/a: refused");
    assert_eq!(logs(&world), ["a", "b+"]);
    world.refuse(|_| false).restart().settle();
    assert_eq!(logs(&world), ["a+", "b+"]);
}

#[test]
fn on_policy_update_it_runs_for_existing_triggers_and_again_for_each_edit() {
    let patch = |log| format!("mutateExistingOnPolicyUpdate: true, patchStrategicMerge: {{data: {{log: {log}}}}}");
    let targets = "kind: ConfigMap, name: a, namespace: '{{request.object.metadata.name}}'";
    let mut world = two_logs();
    assert_eq!(logs(world.apply([mutating(NAMESPACES, targets, &patch("one"))])), ["one", "b"]);
    assert_eq!(logs(world.replace(&mutating(NAMESPACES, targets, &patch("two")))), ["two", "b"]);
    assert!(world.get(&Kind::CONFIG_MAP.at("shop", "a"))["metadata"]["annotations"].is_null());
}

#[test]
fn a_rule_that_does_the_same_for_every_trigger_goes_through_its_targets_once() {
    let patch = "mutateExistingOnPolicyUpdate: true, patchStrategicMerge: {metadata: {labels: {seen: 'yes'}}}";
    let mut world = Fixture::with_namespaces(&["a", "b", "c", "d"]);
    world.apply([mutating(NAMESPACES, "kind: Namespace", patch)]).apply([namespace("e", "")]);
    assert!(world.list(&Kind::NAMESPACE).iter().all(|it| it["metadata"]["labels"]["seen"] == "yes"));

    let mut world = two_logs();
    let appending = format!("mutateExistingOnPolicyUpdate: true, {APPENDING}");
    assert_eq!(logs(world.apply([mutating(NAMESPACES, "kind: ConfigMap", &appending)])), ["a+", "b+"]);
}

#[test]
fn a_rule_that_mutates_its_own_triggers_is_not_set_off_by_its_own_writes() {
    let selection = "match: {any: [{resources: {kinds: [ConfigMap], names: [a]}}]}";
    let mut world = two_logs();
    world.apply([mutating(selection, "kind: ConfigMap, namespace: shop, name: a", APPENDING)]);
    assert_eq!(logs(world.written_by("ada", &config_map("shop/a", "data: {log: x}"))), ["x+", "b"]);
    assert_eq!(world.apply([config_map("shop/unnamed", "")]).records(), [1, 0]);
    let stored = world.get(&Kind::CONFIG_MAP.at("shop", "a"));
    assert_eq!(world.admitted(&with(update(&stored, &stored), |extra| extra.own = true)), 0);
}

#[test]
fn a_rule_for_updates_sees_the_old_object_and_no_creation() {
    let selection = format!(
        "{ON_SOURCE}, preconditions: {{all: [{{key: '{{{{request.operation}}}}', operator: Equals, value: UPDATE}}]}}"
    );
    let patch = "patchStrategicMerge: {data: {log: '{{request.oldObject.type}} to {{request.object.type}}'}}";
    let mut world = two_logs();
    world.remove(&registry("")).apply([mutating(&selection, "kind: ConfigMap, namespace: shop, name: a", patch)]);
    assert_eq!(logs(world.written_by("ada", &registry("YQ=="))), ["a", "b"]);
    assert_eq!(
        logs(world.written_by("ada", &object("v1", "Secret", "ops/registry", "type: Other"))),
        ["Opaque to Other", "b"]
    );
}
