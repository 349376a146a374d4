//! Rules pass over what rules write, and a tenant can't have its own writes taken for the cluster's.

use super::*;

const CONFIG_MAPS: &str = "match: {any: [{resources: {kinds: [ConfigMap]}}]}";
const ON_UPDATE: &str = "match: {any: [{resources: {kinds: [ConfigMap], operations: [UPDATE]}}]}";
const MUTATED_BY: &str = "kyverno.reeve.dev/mutated-by";
const MUTATED_FOR: &str = "kyverno.reeve.dev/mutated-for";

fn with_rule(name: &str, rule: &str) -> Value {
    policy(name, &format!("rules: [{{name: r, {rule}}}]"))
}

/// For each ConfigMap that it matches, it generates an object of this kind.
fn copying(selection: &str, kind: &str, flags: &str) -> Value {
    let place = "namespace: '{{request.namespace}}', name: '{{request.name}}-copy'";
    with_rule("copies", &format!("{selection}, generate: {{apiVersion: v1, kind: {kind}, {place}, {flags}}}"))
}

/// For each Pod, it patches every ConfigMap in `shop`.
fn patching(name: &str, kind: &str, patch: &str) -> Value {
    let targets = format!("targets: [{{apiVersion: v1, kind: {kind}, namespace: shop}}]");
    with_rule(name, &format!("{PODS}, mutate: {{mutateExistingOnPolicyUpdate: true, {targets}, {patch}}}"))
}

fn own(review: Review) -> Review {
    with(review, |extra| extra.own = true)
}

#[test]
fn the_marks_of_a_generated_object_do_nothing_for_another_even_with_no_webhook() {
    for (flags, admission) in [(SYNCHRONIZED, true), (SYNCHRONIZED, false), ("generateExisting: true", false)] {
        let mut policy = copying(CONFIG_MAPS, "ConfigMap", flags);
        policy["spec"]["admission"] = admission.into();
        let mut world = Fixture::with_namespaces(&["shop"]);
        world.apply([config_map("shop/a", ""), policy]);
        assert_eq!(world.all(&Kind::CONFIG_MAP), ["shop/a", "shop/a-copy"]);

        let (mut forged, genuine) = (config_map("shop/b", ""), world.get(&Kind::CONFIG_MAP.at("shop", "a-copy")));
        for field in ["labels", "annotations"] {
            forged["metadata"][field] = genuine["metadata"][field].clone();
        }
        assert_eq!(world.apply([forged]).all(&Kind::CONFIG_MAP), ["shop/a", "shop/a-copy", "shop/b", "shop/b-copy"]);
    }
}

#[test]
fn a_rule_that_takes_no_requests_still_hears_of_someones_write_to_a_generated_object() {
    let mut policy = copying(CONFIG_MAPS, "Secret", "generateExisting: true");
    policy["spec"]["admission"] = false.into();
    let mut world = Fixture::with_namespaces(&["shop"]);
    assert_eq!(world.apply([policy]).webhook_rules(), NOTHING);
    world.apply([generating(NAMESPACES, "generateExisting: true", SETTINGS)]);
    assert_eq!((world.served().len(), world.all(&Kind::SECRET).len()), (1, 0));
    assert_eq!(world.webhook_rules(), ["/* configmaps CU"]);
    assert_eq!(world.admitted(&creation(&config_map("shop/plain", ""))), 0);
    world.written_by("ada", &config_map("shop/settings", "data: {level: mine}"));
    assert_eq!(world.all(&Kind::SECRET), ["shop/settings-copy"]);
}

#[test]
fn an_update_by_a_tenants_targets_sets_off_the_clusters_rules_and_one_by_the_clusters_sets_off_none() {
    let forging =
        format!("metadata: {{annotations: {{{MUTATED_BY}: 'cluster {{{{target.metadata.resourceVersion}}}}'}}}}");
    for (writer, labels, more, heard_by_cluster) in [
        ("shop/w", "", "", 1),
        ("shop/w", "", &*forging, 1),
        ("shop/w", "", "metadata: {annotations: null}", 1),
        ("w", "", "", 0),
        ("w", "reeve.dev/plugin: other", "", 0),
        ("w", "kyverno.reeve.dev/rule: forged", "", 0),
    ] {
        for (listener, expected) in [("copies", heard_by_cluster), ("shop/copies", 0)] {
            let mut world = Fixture::with_namespaces(&["shop"]);
            let stored = config_map("shop/a", &format!("metadata: {{labels: {{{labels}}}, annotations: {{a: b}}}}"));
            let copying = merged(policy(listener, ""), json!({"spec": copying(ON_UPDATE, "Secret", "")["spec"]}));
            let old = world.apply([stored.clone(), pod("shop", ""), copying]).get(&reference(KUBERNETES, &stored));
            world.apply([patching(writer, "ConfigMap", &format!("patchStrategicMerge: {{data: {{a: b}}, {more}}}"))]);
            let new = world.get(&reference(KUBERNETES, &stored));
            assert_eq!(new["data"]["a"], "b");
            assert_eq!(world.admitted(&own(update(&old, &new))), expected, "{writer} {labels} {more} for {listener}");
        }
    }
}

fn merged(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

#[test]
fn an_update_by_a_tenants_synchronizing_rule_sets_off_the_clusters_rules_too() {
    for (name, expected) in [("shop/w", 1), ("w", 0)] {
        let generating = |level: &str| {
            let what = SETTINGS.replace("high", level);
            with_rule(name, &format!("{PODS}, generate: {{{SYNCHRONIZED}, namespace: shop, {what}}}"))
        };
        let mut world = Fixture::with_namespaces(&["shop"]);
        world.apply([copying(ON_UPDATE, "Secret", ""), pod("shop", ""), generating("low")]);
        let old = world.get(&settings("shop"));
        let new = world.replace(&generating("top")).get(&settings("shop"));
        assert_eq!(world.admitted(&own(update(&old, &new))), expected, "{name}");
    }
}

#[test]
fn a_tenants_write_of_a_status_fails_if_a_rule_of_the_cluster_would_miss_it() {
    let tenants = patching("shop/w", "Pod/status", "patchStrategicMerge: {status: {reason: mine}}");
    let listener = copying("match: {any: [{resources: {kinds: [Pod/status]}}]}", "Secret", "");
    let mut world = Fixture::with_namespaces(&["shop"]);
    world.apply([pod("shop", ""), listener.clone()]).apply([tenants.clone()]);
    world.expect_failure(&tenants, "can't change its status");
    assert_eq!(world.get(&Kind::POD.at("shop", "web"))["status"], Value::Null);
    assert_eq!(world.remove(&listener).get(&Kind::POD.at("shop", "web"))["status"]["reason"], "mine");
}

#[test]
fn a_tenants_policy_changes_no_mark_in_the_engines_writes_and_has_no_say_in_those_for_the_cluster() {
    let strip =
        "mutate: {patchesJson6902: '[{op: remove, path: /metadata/annotations}, {op: add, path: /data/a, value: b}]'}";
    let rules = format!("{{name: m, {CONFIG_MAPS}, {strip}}}, {{name: v, {CONFIG_MAPS}, validate: {{deny: {{}}}}}}");
    let tenants = policy("shop/p", &format!("validationFailureAction: Enforce, rules: [{rules}]"));
    let mut world = Fixture::with_namespaces(&["shop"]);
    world.apply([tenants, generating(NAMESPACES, SYNCHRONIZED, SETTINGS)]);
    let mutating = |review| {
        with(review, |extra| {
            extra.phase = Some(AdmissionPhase::Mutate);
            extra.once = true;
        })
    };

    let generated = world.get(&settings("shop"));
    assert_eq!(world.patched(&mutating(own(creation(&generated)))), generated);
    assert_eq!(world.ask(&own(creation(&generated))), NOTHING);
    assert_eq!(world.ask(&creation(&generated)), ["Fail Deny shop/p v"]);

    let old = config_map("shop/a", "metadata: {resourceVersion: '7', annotations: {a: b}}, data: {c: d}");
    let new = merged(old.clone(), json!({"metadata": {"annotations": {MUTATED_BY: "namespace 7"}}}));
    let patched = world.patched(&mutating(own(update(&old, &new))));
    assert_eq!(patched["metadata"]["annotations"], json!({MUTATED_BY: "namespace 7"}));
    assert_eq!(patched["data"]["a"], "b");
}

#[test]
fn the_event_that_a_target_lists_can_be_neither_worked_out_nor_used_for_another() {
    let events = |salt: &str| {
        let mut world = Fixture::with_namespaces(&["shop"]);
        let targets = ["a", "b"].map(|it| config_map(&format!("shop/{it}"), &format!("metadata: {{uid: {it}}}")));
        world.apply(targets).apply([patching(
            "p",
            "ConfigMap",
            "patchStrategicMerge: {data: {a: \"{{target.data.a || ''}}+\"}}",
        )]);
        let record = Kind::kubernetes("kyverno.reeve.dev", "RuleRecord").named("9d74fa85fbaab3da");
        world.change(&record, &format!("{{spec: {{salt: {salt}}}}}")).apply([pod("shop", "")]);
        let listed = |it: &Value| it["metadata"]["annotations"][MUTATED_FOR].as_str().unwrap().to_owned();
        Vec::from_iter(world.list(&Kind::CONFIG_MAP).iter().map(listed))
    };
    assert_eq!(events("one"), events("one"));
    assert_eq!(std::collections::BTreeSet::from_iter([events("one"), events("two")].concat()).len(), 4);
}
