//! `synchronize: false`.

use super::*;

#[test]
fn an_object_is_made_once_for_each_change_of_its_trigger_and_is_then_its_users() {
    let policy = generating(NAMESPACES, "synchronize: false", SETTINGS);
    let mut world = Fixture::with_namespaces(&["old"]);
    world.apply([policy.clone()]).apply([namespace("new", "")]).expect_success(&policy);
    assert!(world.served() == ["new"] && !world.is_owned(&settings("new")));

    world.change(&settings("new"), "{data: {level: low}}").apply([namespace("new", "team: a")]);
    assert_eq!(world.get(&settings("new"))["data"]["level"], "low");
    world.delete(&settings("new")).restart().settle();
    world.replace(&generating(NAMESPACES, "synchronize: false", &SETTINGS.replace("high", "top")));
    assert_eq!(world.change(&Kind::NAMESPACE.named("new"), "{status: {phase: Active}}").served(), NOTHING);

    world.apply([namespace("new", "team: b"), namespace("old", "team: b")]);
    assert_eq!((world.served().len(), world.records()), (2, [1, 2]));
    world.remove(&namespace("new", ""));
    assert_eq!((world.served().len(), world.records()), (2, [1, 1]));
}

#[test]
fn with_generate_existing_each_edit_of_the_rule_makes_what_is_missing() {
    let mut world = Fixture::with_namespaces(&["a", "b"]);
    world.apply([
        config_map("b/settings", "data: {mine: x}"),
        generating(NAMESPACES, "generateExisting: true", SETTINGS),
    ]);
    world.delete(&settings("a")).settle();
    assert_eq!(world.served(), ["b"]);
    world.replace(&generating(NAMESPACES, "generateExisting: true", &SETTINGS.replace("high", "top")));
    assert_eq!(world.get(&settings("a"))["data"], json!({"level": "top"}));
    assert_eq!(world.get(&settings("b"))["data"], json!({"mine": "x"}));
}

#[test]
fn a_clone_waits_for_its_source_and_then_neither_follows_it_nor_goes_with_it() {
    let mut world = Fixture::with_namespaces(&["shop"]);
    world.apply([generating(NAMESPACES, "generateExisting: true", REGISTRY)]).apply([registry("YQ==")]);
    world.apply([registry("Yg==")]).remove(&registry(""));
    assert_eq!(world.get(&Kind::SECRET.at("shop", "registry"))["data"]["token"], "YQ==");
}

#[test]
fn a_random_name_is_used_once_wherever_reeve_is_killed() {
    let what = r#"apiVersion: v1, kind: ConfigMap, name: "run-{{random('[a-z]{8}')}}""#;
    for steps in [0, 3, 6, 30] {
        let mut world = Fixture::with_namespaces(&[]);
        world.apply([generating(NAMESPACES, "synchronize: false", what)]);
        world.refuse(|target| target.kind.name == "TriggerRecord");
        let simulation = world.put(&Kind::NAMESPACE.named("shop"), namespace("shop", "")).simulation();
        for _ in 0..steps {
            simulation.deliver_all();
            _ = simulation.step() || simulation.carry_out(0);
        }
        world.refuse(|_| false).restart().settle();
        assert_eq!(world.all(&Kind::CONFIG_MAP).len(), 1, "after {steps} steps");
    }
}

#[test]
fn a_rule_for_creations_passes_over_what_comes_to_match_later() {
    let selection = LABELLED.replace("kinds:", "operations: [CREATE], kinds:");
    for flags in ["synchronize: true", "synchronize: false"] {
        let mut world = Fixture::with_namespaces(&["old"]);
        world
            .apply([generating(&selection, flags, SETTINGS)])
            .apply([namespace("a", "team: a"), namespace("late", "")]);
        world.apply([namespace("late", "team: a"), namespace("old", "more: x")]).restart().settle();
        assert_eq!(world.served(), ["a"], "{flags}");
    }
}

#[test]
fn a_refused_write_is_reported_and_made_when_it_can_be() {
    let policy = generating(NAMESPACES, "generateExisting: true", SETTINGS);
    let mut world = Fixture::with_namespaces(&["full", "shop"]);
    world.refuse(|target| target.namespace == "full");
    world.apply([policy.clone()]).expect_failure(&policy, "create ConfigMap full/settings: refused");
    assert_eq!(world.served(), ["shop"]);
    world.refuse(|_| false);
    world.wait(60).expect_success(&policy);
    assert_eq!(world.served(), ["full", "shop"]);
}
