//! An object that Kyverno, someone else, another trigger or another rule already has.

use super::*;

fn by_kyverno(namespace: &str, policy: &str, trigger: &str) -> Value {
    let labels = [("policy-name", policy), ("policy-namespace", "''"), ("rule-name", "r"), ("trigger-namespace", "''")];
    let labels = labels.map(|(key, value)| format!("generate.kyverno.io/{key}: {value}")).join(", ");
    let fields = format!("metadata: {{labels: {{{labels}, generate.kyverno.io/{trigger}}}}}, data: {{level: stale}}");
    config_map(&format!("{namespace}/settings"), &fields)
}

#[test]
fn what_kyverno_generated_is_adopted_in_place_even_for_existing_triggers() {
    let mut world = Fixture::with_namespaces(&["by-name", "by-uid", "never"]);
    let uid = format!("trigger-uid: '{}'", world.uid(&Kind::NAMESPACE.named("by-uid")));
    world.apply([by_kyverno("by-uid", "p", &uid), by_kyverno("by-name", "p", "trigger-name: by-name")]);
    let uids = |world: &Fixture| ["by-name", "by-uid"].map(|name| world.uid(&settings(name)));
    let (before, policy) = (uids(&world), generating(NAMESPACES, "synchronize: true", SETTINGS));
    world.apply([policy.clone()]).expect_success(&policy);
    assert_eq!((uids(&world), world.served().len()), (before, 2));
    assert!(world.is_owned(&settings("by-uid")) && world.get(&settings("by-name"))["data"]["level"] == "high");
    world.delete(&settings("by-uid")).restart().settle();
    assert_eq!(world.served(), ["by-name", "by-uid"]);
}

#[test]
fn what_someone_else_made_is_named_and_is_never_overwritten_or_deleted() {
    for theirs in
        [config_map("shop/settings", "data: {level: stale}"), by_kyverno("shop", "another", "trigger-name: shop")]
    {
        let policy = generating(NAMESPACES, SYNCHRONIZED, SETTINGS);
        let mut world = Fixture::with_namespaces(&["other", "shop"]);
        world
            .apply([theirs.clone(), policy.clone()])
            .expect_failure(&policy, "ConfigMap shop/settings: it exists, and was not made by Reeve");
        assert!(world.is_owned(&settings("other")));
        world.wait(60).remove(&policy);
        assert_eq!(world.get(&settings("shop"))["data"]["level"], "stale");

        world.apply([policy.clone()]);
        world
            .change(&settings("shop"), "{metadata: {labels: {generate.kyverno.io/policy-name: p}}}")
            .expect_success(&policy);
    }
}

#[test]
fn of_two_rules_that_want_one_object_the_first_has_it_until_it_lets_go() {
    let first = generating(NAMESPACES, SYNCHRONIZED, SETTINGS);
    let mut second = generating(NAMESPACES, SYNCHRONIZED, &SETTINGS.replace("high", "low"));
    second["metadata"]["name"] = "q".into();
    let mut world = Fixture::with_namespaces(&["shop"]);
    let uid = world.apply([first.clone()]).uid(&settings("shop"));
    world.apply([second.clone()]).expect_failure(&second, "it belongs to the unit policy/ClusterPolicy.kyverno.io/p");
    assert_eq!(world.get(&settings("shop"))["data"]["level"], "high");
    world.remove(&first).expect_success(&second);
    assert_eq!((world.uid(&settings("shop")), &world.get(&settings("shop"))["data"]["level"]), (uid, &json!("low")));
}

#[test]
fn triggers_of_one_rule_share_an_object_until_the_last_has_gone() {
    let rule = format!("{PODS}, generate: {{{SYNCHRONIZED}, namespace: '{{{{request.namespace}}}}', {SETTINGS}}}");
    let policy = policy("p", &format!("rules: [{{name: r, {rule}}}]"));
    let pods = ["shop/a", "shop/b", "shop/c"].map(|name| object("v1", "Pod", name, ""));
    let mut world = Fixture::with_namespaces(&["shop"]);
    world.apply(pods.clone()).apply([policy.clone()]).expect_success(&policy);
    let uid = world.uid(&settings("shop"));
    for pod in &pods[..2] {
        world.remove(pod).expect_success(&policy);
        assert_eq!(world.uid(&settings("shop")), uid);
    }
    assert_eq!(world.remove(&pods[2]).served(), NOTHING);
}

#[test]
fn a_copy_of_another_triggers_object_does_not_stand_in_for_ones_own() {
    let mut world = Fixture::with_namespaces(&["first"]);
    world.apply([generating(NAMESPACES, SYNCHRONIZED, SETTINGS)]);
    let mut copy = world.get(&settings("first"));
    (copy["metadata"]["namespace"], copy["metadata"]["uid"]) = ("shop".into(), "copy".into());
    copy["data"]["level"] = "low".into();
    world.apply([copy, namespace("shop", "")]);
    assert_eq!(world.get(&settings("shop"))["data"]["level"], "high");
}

#[test]
fn random_values_are_replaced_neither_by_adoption_nor_by_a_restore_of_the_records() {
    let random = r#"apiVersion: v1, kind: ConfigMap, name: settings, data: {data: {level: "{{random('[a-z]{16}')}}"}}"#;
    let policy = generating(NAMESPACES, SYNCHRONIZED, random);
    let mut world = Fixture::with_namespaces(&["new", "shop"]);
    world
        .apply([by_kyverno("shop", "p", "trigger-name: shop"), policy.clone()])
        .expect_failure(&policy, "has random values");
    assert_eq!(world.get(&settings("shop"))["data"]["level"], "stale");

    let (kind, before) =
        (Kind::kubernetes("kyverno.reeve.dev", "RuleRecord"), world.get(&settings("new"))["data"].take());
    let mut record = world.list(&kind).remove(0);
    record["metadata"]["uid"] = "restored".into();
    let target = kind.named(record.at("metadata.name").text());
    world.delete(&target).put(&target, record).restart().settle();
    assert_eq!(world.get(&settings("new"))["data"], before);
}
