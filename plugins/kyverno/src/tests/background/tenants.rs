//! A namespace's own policies, and what its users can do to the cluster's.

use super::*;

const FROM_POD: &str = "'{{request.object.metadata.labels.place}}'";

fn tenants_policy(action: &str) -> Value {
    policy("shop/p", &format!("rules: [{{name: r, {PODS}, {action}}}]"))
}

fn outside(world: &Fixture) -> Vec<Value> {
    let kinds = ["ConfigMap", "Secret", "Namespace", "ClusterRole.rbac.authorization.k8s.io"];
    let all = kinds.into_iter().flat_map(|kind| world.list(&Kind::parse(KUBERNETES, kind)));
    all.filter(|it| it["metadata"]["namespace"] != "shop").collect()
}

#[test]
fn a_namespaced_policy_generates_and_mutates_in_its_namespace_for_its_own_triggers() {
    let mut world = Fixture::with_namespaces(&["ops", "shop"]);
    let policy = tenants_policy(&format!("generate: {{{SYNCHRONIZED}, {SETTINGS}}}"));
    assert_eq!(world.apply([pod("ops", ""), policy.clone()]).served(), NOTHING);
    assert_eq!(world.apply([pod("shop", "")]).served(), ["shop"]);

    let mutate = "mutate: {mutateExistingOnPolicyUpdate: true, targets: [{apiVersion: v1, kind: ConfigMap, name: '*'}], \
                  patchStrategicMerge: {data: {log: x}}}";
    world.apply([config_map("ops/a", ""), config_map("shop/a", "")]).remove(&policy).replace(&tenants_policy(mutate));
    assert_eq!(
        Vec::from_iter(world.list(&Kind::CONFIG_MAP).iter().map(|it| it["data"]["log"].text().to_owned())),
        ["", "x"]
    );
}

#[test]
fn a_namespaced_policy_reads_and_writes_nothing_outside_whatever_its_variables_say() {
    let generate = |fields: &str| format!("generate: {{{SYNCHRONIZED}, {fields}}}");
    let mutate = |target: &str| {
        format!(
            "mutate: {{mutateExistingOnPolicyUpdate: true, targets: [{{apiVersion: v1, {target}}}], patchStrategicMerge: {{metadata: {{labels: {{a: b}}}}}}}}"
        )
    };
    let role = "apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, name: x";
    for action in [
        generate(&format!("{SETTINGS}, namespace: ops")),
        generate(&format!("{SETTINGS}, namespace: {FROM_POD}")),
        generate(&format!("foreach: [{{list: \"['ops']\", {SETTINGS}, namespace: '{{{{element}}}}'}}]")),
        generate(REGISTRY),
        generate(&REGISTRY.replace("ops", FROM_POD)),
        generate(&format!("cloneList: {{namespace: {FROM_POD}, kinds: [v1/Secret]}}")),
        generate(role),
        generate(&format!("{role}, namespace: shop")),
        generate("apiVersion: v1, kind: Namespace, name: x"),
        mutate(&format!("kind: ConfigMap, namespace: {FROM_POD}")),
        mutate("kind: Namespace, name: ops"),
        mutate("kind: Namespace"),
    ] {
        let mut world = Fixture::with_namespaces(&["ops", "shop"]);
        world.apply([registry("YQ=="), config_map("ops/a", ""), pod("shop", "place: ops")]);
        let (before, policy) = (outside(&world), tenants_policy(&action));
        world.apply([policy.clone()]);
        assert_eq!((outside(&world), world.all(&Kind::SECRET).len()), (before, 1), "{action}");
        assert!(world.reconciled(&policy).starts_with("False"), "{action}: {}", world.reconciled(&policy));
    }
}

#[test]
fn what_data_says_of_its_own_kind_and_place_counts_for_nothing() {
    let data = "data: {apiVersion: v1, kind: Secret, metadata: {name: registry, namespace: ops}}";
    let mut world = Fixture::with_namespaces(&["shop"]);
    let generate = format!("generate: {{{SYNCHRONIZED}, apiVersion: v1, kind: ConfigMap, name: settings, {data}}}");
    world.apply([pod("shop", ""), tenants_policy(&generate)]);
    assert_eq!((world.served(), world.all(&Kind::SECRET).len()), (vec!["shop".to_owned()], 0));
}

#[test]
fn a_namespaced_generating_policy_is_confined_too() {
    let pods = "{resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}";
    for (namespace, kind, expected) in
        [("shop", "ConfigMap", 1), ("ops", "ConfigMap", 0), ("", "Namespace", 0), ("shop", "Namespace", 0)]
    {
        let made = format!("{{'apiVersion': dyn('v1'), 'kind': dyn('{kind}'), 'metadata': dyn({{'name': 'x'}})}}");
        let spec = format!(
            r#"spec: {{matchConstraints: {pods}, generate: [{{expression: "generator.Apply('{namespace}', [{made}])"}}]}}"#
        );
        let mut world = Fixture::with_namespaces(&["ops", "shop"]);
        let before = outside(&world);
        world
            .apply([object("policies.kyverno.io/v1", "NamespacedGeneratingPolicy", "shop/p", &spec)])
            .apply([pod("shop", "")]);
        assert_eq!((outside(&world), world.all(&Kind::CONFIG_MAP).len()), (before, expected), "{kind} in {namespace}");
    }
}

#[test]
fn one_tenants_odd_object_fails_for_no_other_and_its_text_is_not_evaluated() {
    let what = SETTINGS.replace("high", "'{{request.object.metadata.annotations.note}}'");
    let noted =
        |name, note: &str| object("v1", "Namespace", name, &format!("metadata: {{annotations: {{note: '{note}'}}}}"));
    let policy = generating(NAMESPACES, SYNCHRONIZED, &what);
    let mut world = Fixture::with_namespaces(&["odd"]);
    world.apply([policy.clone(), noted("shop", "{{request.object.metadata.uid}}"), noted("gone", "a")]);
    world.remove(&namespace("gone", "")).expect_failure(&policy, "Namespace/odd");
    assert_eq!(world.served(), ["shop"]);
    assert_eq!(world.get(&settings("shop"))["data"]["level"], "{{request.object.metadata.uid}}");
}

#[test]
fn a_generated_object_is_no_trigger_but_one_that_only_claims_to_be_is() {
    let copy = "apiVersion: v1, kind: ConfigMap, namespace: '{{request.namespace}}', name: '{{request.name}}-copy'";
    let rule =
        format!("match: {{any: [{{resources: {{kinds: [ConfigMap]}}}}]}}, generate: {{synchronize: true, {copy}}}");
    let mut world = Fixture::with_namespaces(&["shop"]);
    world.apply([policy("p", &format!("rules: [{{name: r, {rule}}}]"))]).written_by("ada", &config_map("shop/a", ""));
    assert_eq!(world.all(&Kind::CONFIG_MAP), ["shop/a", "shop/a-copy"]);
    let generated = world.get(&Kind::CONFIG_MAP.at("shop", "a-copy"));
    assert_eq!(world.admitted(&with(creation(&generated), |extra| extra.own = true)), 0);

    let mut forged = config_map("shop/b", "");
    forged["metadata"]["labels"] = generated["metadata"]["labels"].clone();
    assert!(world.written_by("ada", &forged).all(&Kind::CONFIG_MAP).contains(&"shop/b-copy".into()));

    // Nor does it help to have a policy of one's own write it.
    world.apply([tenants_policy(&format!("generate: {{{SYNCHRONIZED}, {SETTINGS}}}")), pod("shop", "")]);
    assert!(world.all(&Kind::CONFIG_MAP).contains(&"shop/settings-copy".into()));
}

#[test]
fn a_tenants_records_are_bounded_and_only_its_own_requests_fail_for_it() {
    let rule = |number| {
        let generate = "generate: {apiVersion: v1, kind: ConfigMap, name: '{{request.oldObject.absent}}'}";
        format!("{{name: r{number}, match: {{any: [{{resources: {{kinds: [ConfigMap]}}}}]}}, {generate}}}")
    };
    let rules = Vec::from_iter((0..10).map(rule)).join(", ");
    let mut world = Fixture::with_namespaces(&["ops", "shop"]);
    world.apply([policy("shop/p", &format!("rules: [{rules}]"))]);
    let large = |name: &str| {
        let mut object = config_map(name, "");
        object["data"]["a"] = "a".repeat(1_000_000).into();
        update(&object, &object)
    };
    assert_eq!(world.ask(&large("shop/a")), ["Error Deny shop/p r8", "Error Deny shop/p r9"]);
    assert_eq!(world.ask(&large("ops/a")), NOTHING);
}

#[test]
fn a_generated_object_that_is_older_than_a_rule_is_its_trigger() {
    let mut world = Fixture::with_namespaces(&["shop"]);
    world.apply([generating(NAMESPACES, SYNCHRONIZED, SETTINGS)]);
    world.change(&settings("shop"), "{metadata: {creationTimestamp: '2025-01-01T00:00:00Z'}}");
    let generate =
        "generate: {generateExisting: true, apiVersion: v1, kind: Secret, namespace: shop, name: '{{request.name}}'}";
    let later = policy(
        "q",
        &format!("rules: [{{name: r, match: {{any: [{{resources: {{kinds: [ConfigMap]}}}}]}}, {generate}}}]"),
    );
    world.apply([later]);
    // The simulation gives no object a time of creation.
    let kind = Kind::kubernetes("kyverno.reeve.dev", "RuleRecord");
    for record in world.list(&kind) {
        world.change(
            &kind.named(record.at("metadata.name").text()),
            "{metadata: {creationTimestamp: '2026-01-01T00:00:00Z'}}",
        );
    }
    assert_eq!(world.all(&Kind::SECRET), ["shop/settings"]);
}

#[test]
fn a_tenants_rule_has_requests_sent_only_from_its_namespace() {
    let rule = "generate: {apiVersion: v1, kind: ConfigMap, name: '{{request.userInfo.username}}'}";
    let mut world = Fixture::with_namespaces(&["shop"]);
    let namespaces = |world: &Fixture| Vec::from_iter(world.admits().iter().map(|rule| rule.namespaces.concat()));
    assert_eq!(namespaces(world.apply([tenants_policy(rule)])), ["shop"]);
    world.apply([policy("p", &format!("rules: [{{name: r, {PODS}, {rule}}}]"))]);
    assert_eq!(namespaces(&world), ["", "shop"]);
}
