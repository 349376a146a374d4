//! What is deleted and what stays, when a trigger, a rule or a policy goes or fails.

use super::*;

const SIX: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

impl Fixture {
    fn guarded(&mut self) -> &mut Self {
        self.restart().simulation().controller_mut().guard("1", Some("1"), Default::default());
        self
    }

    /// The check that `settle` makes has no guard.
    fn held_after(&mut self, policy: &Value) -> usize {
        let target = reference(KUBERNETES, policy);
        self.put(&target, json!({"spec": null})).put(&target, policy.clone()).simulation().settle().unwrap();
        self.simulation().controller().hold().map_or(0, |hold| hold.deletions)
    }
}

#[test]
fn when_a_rule_or_its_policy_goes_only_synchronized_data_that_is_not_orphaned_goes_too() {
    let other_rule = policy("p", &format!("rules: [{{name: other, {PODS}, validate: {{{NEEDS_OWNER}}}}}]"));
    let clone = "apiVersion: v1, kind: ConfigMap, name: settings, clone: {namespace: ops, name: source}";
    for (flags, what, stays) in [
        (SYNCHRONIZED, SETTINGS, false),
        ("synchronize: true, generateExisting: true, orphanDownstreamOnPolicyDelete: true", SETTINGS, true),
        (SYNCHRONIZED, clone, true),
        ("generateExisting: true", SETTINGS, true),
    ] {
        for (is_policy_deleted, is_down) in [(true, false), (true, true), (false, false), (false, true)] {
            let policy = generating(NAMESPACES, flags, what);
            let mut world = Fixture::with_namespaces(&["shop"]);
            world.apply([config_map("ops/source", ""), policy.clone()]);
            assert_eq!(world.served(), ["shop"]);
            if is_down {
                world.restart();
            }
            if is_policy_deleted {
                world.remove(&policy)
            } else {
                world.replace(&other_rule)
            };
            let case = format!("{flags}, {what}, {is_policy_deleted}, {is_down}");
            assert_eq!((world.served().len(), world.records()), (usize::from(stays), [0, 0]), "{case}");
            assert!(
                !world.is_owned(&settings("shop")) && world.problems().is_empty(),
                "{case}: {:?}",
                world.problems()
            );
            assert_eq!(world.reconciled(&policy), ": ");
        }
    }
}

#[test]
fn what_must_outlive_its_policy_does_so_even_if_the_records_are_lost() {
    let policy = generating(NAMESPACES, &format!("{SYNCHRONIZED}, orphanDownstreamOnPolicyDelete: true"), SETTINGS);
    let mut world = Fixture::with_namespaces(&["shop"]);
    world.apply([policy.clone()]);
    let kind = Kind::kubernetes("kyverno.reeve.dev", "RuleRecord");
    let record = kind.named(world.list(&kind)[0].at("metadata.name").text());
    world.delete(&record);
    assert_eq!(world.remove(&policy).served(), ["shop"]);
}

#[test]
fn a_trigger_that_goes_or_stops_matching_takes_its_data_and_its_clones() {
    for what in [SETTINGS, REGISTRY] {
        let mut world = Fixture::with_namespaces(&["a", "b", "c"]);
        let flags = format!("{SYNCHRONIZED}, orphanDownstreamOnPolicyDelete: true");
        world.apply([registry("YQ=="), generating(LABELLED, &flags, what)]);
        let count = |world: &Fixture| world.all(&Kind::CONFIG_MAP).len() + world.all(&Kind::SECRET).len() - 1;
        world.change(&Kind::NAMESPACE.named("a"), "{metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}}");
        assert_eq!(count(&world), 3);
        assert_eq!(count(world.remove(&namespace("a", ""))), 2);
        assert_eq!(count(world.change(&Kind::NAMESPACE.named("b"), "{metadata: {labels: null}}")), 1);
    }
}

#[test]
fn preconditions_prune_only_if_they_depend_on_the_trigger_alone() {
    let on_label =
        "preconditions: {all: [{key: '{{request.object.metadata.labels.team}}', operator: Equals, value: a}]}";
    let mut world = Fixture::with_namespaces(&["shop"]);
    world.apply([generating(&format!("{NAMESPACES}, {on_label}"), SYNCHRONIZED, SETTINGS)]);
    assert_eq!(world.served(), ["shop"]);
    assert_eq!(world.apply([namespace("shop", "team: b")]).served(), NOTHING);

    let unless_there = "context: [{name: count, apiCall: {urlPath: '/api/v1/namespaces/shop/configmaps', jmesPath: 'length(items)'}}], \
                        preconditions: {all: [{key: '{{count}}', operator: Equals, value: 0}]}";
    world.replace(&generating(&format!("{NAMESPACES}, {unless_there}"), SYNCHRONIZED, SETTINGS));
    assert_eq!(world.served(), ["shop"]);
}

#[test]
fn an_exception_stops_the_repairs_and_deletes_nothing() {
    let spec = format!("spec: {{exceptions: [{{policyName: p, ruleNames: [r]}}], {LABELLED}}}");
    let mut world = Fixture::with_namespaces(&["shop"]);
    world.apply([generating(NAMESPACES, SYNCHRONIZED, SETTINGS)]);
    world.apply([object("kyverno.io/v2", "PolicyException", "ops/e", &spec)]).apply([namespace("new", "team: b")]);
    world.change(&settings("shop"), "{data: {level: low}}");
    assert_eq!(
        (world.served(), &world.get(&settings("shop"))["data"]["level"]),
        (vec!["shop".to_owned()], &json!("low"))
    );
}

#[test]
fn no_error_prunes() {
    let unsupported = "context: [{name: a, imageRegistry: {reference: a}}]";
    let unread = "context: [{name: a, configMap: {name: absent, namespace: ops}}]";
    let renamed = |name: &str| SETTINGS.replace("name: settings", &format!("name: '{name}'"));
    for (selection, what, words) in [
        (NAMESPACES.to_owned(), renamed("{{request.object.metadata.labels.absent}}"), "absent"),
        (format!("{NAMESPACES}, {unread}"), renamed("{{a.data.name}}"), "absent"),
        (format!("{NAMESPACES}, {unsupported}"), renamed("other"), "imageRegistry is unsupported"),
        (NAMESPACES.replace("[Namespace]", "[Namespce]"), renamed("other"), "the cluster has no kind Namespce"),
        (NAMESPACES.replace("[Namespace]", "['*']"), renamed("other"), "is unsupported"),
        (NAMESPACES.to_owned(), SETTINGS.replace("ConfigMap", "'{{request.kind.kind}}'"), "is unsupported"),
    ] {
        let mut world = Fixture::with_namespaces(&["shop"]);
        world.apply([generating(NAMESPACES, SYNCHRONIZED, SETTINGS)]);
        let failing = generating(&selection, SYNCHRONIZED, &what);
        world.replace(&failing).expect_failure(&failing, words);
        assert_eq!(world.restart().settle().list(&Kind::CONFIG_MAP).len(), 1, "{words}");
        let mended = generating(NAMESPACES, SYNCHRONIZED, &renamed("mended"));
        world.replace(&mended).expect_success(&mended);
        assert_eq!(world.all(&Kind::CONFIG_MAP), ["shop/mended"]);
    }
}

#[test]
fn a_broken_edit_prunes_nothing_with_or_without_a_last_good_version() {
    let good = generating(NAMESPACES, SYNCHRONIZED, SETTINGS);
    for (old, new) in [(r#""generate""#, r#""generat""#), (r#""kinds""#, r#""kind""#), (r#""rules""#, r#""rule""#)] {
        let broken: Value = serde_json::from_str(&good.to_string().replace(old, new)).unwrap();
        let mut world = Fixture::with_namespaces(&["shop"]);
        world.apply([good.clone()]).replace(&broken).apply([namespace("new", "")]);
        assert_eq!(world.served(), ["new", "shop"], "{new}");
        world.reconfigure(json!({})).settle();
        assert_eq!(world.wait(60).served(), ["new", "shop"], "{new}");
    }
}

#[test]
fn a_policy_that_is_back_within_seconds_or_has_moved_to_a_file_loses_nothing() {
    let policy = generating(NAMESPACES, SYNCHRONIZED, SETTINGS);
    let mut world = Fixture::with_namespaces(&["shop"]);
    let uid = world.apply([policy.clone()]).uid(&settings("shop"));
    let simulation = world.delete(&reference(KUBERNETES, &policy)).simulation();
    for _ in 0..20 {
        simulation.deliver_all();
        while simulation.step() || simulation.carry_out(0) {}
        simulation.pass_time(std::time::Duration::from_millis(100));
    }
    assert_eq!(world.apply([policy.clone()]).uid(&settings("shop")), uid);
    assert_eq!(world.write([policy.clone()]).remove(&policy).uid(&settings("shop")), uid);
    world.delete(&reference(kinds::FILES, &policy)).settle();
    assert_eq!(world.served(), NOTHING);
}

#[test]
fn a_policy_that_goes_with_its_crd_leaves_its_objects() {
    let (policy, crd) = (generating(NAMESPACES, SYNCHRONIZED, SETTINGS), Kind::CRD.named("clusterpolicies.kyverno.io"));
    for state in ["{deletionTimestamp: '2026-01-01T00:00:00Z'}", "{creationTimestamp: '2027-01-01T00:00:00Z'}"] {
        let mut world = Fixture::with_namespaces(&["shop"]);
        world.apply([policy.clone()]).change(&crd, &format!("{{metadata: {state}}}")).remove(&policy);
        assert!(world.served() == ["shop"] && !world.is_owned(&settings("shop")), "{state}");
    }
}

#[test]
fn switching_synchronize_off_lets_go_of_the_objects_and_switching_it_on_takes_them_back() {
    let mut world = Fixture::with_namespaces(&["a", "b"]);
    let uid = world.apply([generating(LABELLED, SYNCHRONIZED, SETTINGS)]).uid(&settings("a"));
    world.replace(&generating(LABELLED, "synchronize: false", SETTINGS));
    world.change(&settings("a"), "{data: {level: low}}").remove(&namespace("b", ""));
    assert!(world.served() == ["a", "b"] && !world.is_owned(&settings("a")));
    world.replace(&generating(LABELLED, "synchronize: true", SETTINGS));
    assert_eq!((world.uid(&settings("a")), &world.get(&settings("a"))["data"]["level"]), (uid, &json!("high")));
}

#[test]
fn an_object_that_cant_be_let_go_of_stays_and_holds_up_no_other_namespace() {
    let mut world = Fixture::with_namespaces(&["a", "b"]);
    world.apply([generating(LABELLED, SYNCHRONIZED, SETTINGS)]).refuse(|target| *target == settings("a"));
    world.replace(&generating(LABELLED, "synchronize: false", SETTINGS)).apply([namespace("c", "team: a")]);
    assert_eq!(world.served(), ["a", "b", "c"]);
    assert!(world.is_owned(&settings("a")) && !world.is_owned(&settings("b")));
    world.refuse(|_| false).restart().settle();
    assert!(world.served() == ["a", "b", "c"] && !world.is_owned(&settings("a")));
}

#[test]
fn a_renamed_rule_keeps_its_objects_in_place_and_a_changed_kind_is_pruned_even_after_a_restart() {
    let mut policy = generating(NAMESPACES, SYNCHRONIZED, SETTINGS);
    let mut world = Fixture::with_namespaces(&["shop"]);
    let uid = world.apply([policy.clone()]).uid(&settings("shop"));
    policy["spec"]["rules"][0]["name"] = "renamed".into();
    assert_eq!(world.replace(&policy).uid(&settings("shop")), uid);
    policy["spec"]["rules"][0]["generate"]["kind"] = "ServiceAccount".into();
    world.restart();
    assert_eq!(world.replace(&policy).served(), NOTHING);
    assert_eq!(world.records(), [1, 0]);
}

#[test]
fn the_guard_holds_an_edit_that_would_delete_them_all_and_not_the_deletion_of_their_triggers() {
    let policy = generating(LABELLED, SYNCHRONIZED, SETTINGS);
    let mut world = Fixture::with_namespaces(&SIX);
    let uid = world.guarded().apply([policy.clone()]).uid(&settings("a"));
    for edit in [
        generating(&LABELLED.replace("team", "taem"), SYNCHRONIZED, SETTINGS),
        generating(LABELLED, SYNCHRONIZED, &REGISTRY.replace("Secret", "ConfigMap")),
        enforcing("p", &format!("{PODS}, validate: {{{NEEDS_OWNER}}}")),
    ] {
        assert_eq!(world.held_after(&edit), 6, "{edit}");
        assert_eq!(world.guarded().held_after(&edit), 6, "{edit}");
        assert_eq!((world.held_after(&policy), world.uid(&settings("a"))), (0, uid.clone()));
    }
    let hiding = generating(&LABELLED.replace("team", "taem"), SYNCHRONIZED, SETTINGS);
    let file = reference(kinds::FILES, &hiding);
    world.put(&file, hiding);
    assert_eq!(world.held_after(&policy), 6);
    world.delete(&file);
    assert_eq!(world.held_after(&policy), 0);
    SIX[1..].iter().for_each(|name| _ = world.delete(&Kind::NAMESPACE.named(*name)));
    assert_eq!((world.held_after(&policy), world.served()), (0, vec!["a".to_owned()]));
}

#[test]
fn the_guard_holds_a_faulty_copy_that_takes_over_when_the_file_that_hid_it_goes() {
    let (good, typo) = (generating(LABELLED, SYNCHRONIZED, SETTINGS), LABELLED.replace("team", "taem"));
    let faulty = generating(&typo, SYNCHRONIZED, SETTINGS);
    let mut world = Fixture::with_namespaces(&SIX);
    assert_eq!(world.guarded().write([good.clone()]).held_after(&faulty), 0);
    world.delete(&reference(kinds::FILES, &good));
    assert_eq!(world.held_after(&faulty), 6);
}
