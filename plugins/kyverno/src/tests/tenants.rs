//! A namespace's own policies affect nobody else.

use super::*;

const REFUSES_ALL: &str = "match: {resources: {kinds: ['*']}}, validate: {deny: {}}";

#[test]
fn a_policy_applies_only_within_its_namespace_and_never_to_policies() {
    let everywhere = "match: {resources: {kinds: ['*', Namespace, Policy], namespaces: ['*']}}, validate: {deny: {}}";
    let fixture = Fixture::of([enforcing("shop/p", everywhere)]);
    assert_eq!(fixture.create(&pod("shop", "")), ["Fail Deny shop/p r"]);
    let role = object("rbac.authorization.k8s.io/v1", "ClusterRole", "a", "");
    for other in [pod("bank", ""), role, owners("shop/p")] {
        assert_eq!(fixture.create(&other), NOTHING, "{other}");
    }
    // The API server gives a Namespace's own name as its namespace.
    let shop = Review { target: Kind::NAMESPACE.at("shop", "shop"), ..creation(&namespace("shop", "")) };
    assert_eq!(fixture.ask(&shop), NOTHING);
}

#[test]
fn a_file_that_names_no_namespace_is_in_default() {
    let mut nowhere = enforcing("x/p", REFUSES_ALL);
    nowhere["metadata"] = json!({"name": "p"});
    let mut fixture = Fixture::of([]);
    assert_eq!(fixture.write([nowhere]).create(&pod("default", "")), ["Fail Deny default/p r"]);
    assert_eq!(fixture.create(&pod("shop", "")), NOTHING);
}

#[test]
fn a_namesake_neither_hides_a_cluster_policy_nor_runs_before_it() {
    let mut fixture = Fixture::of([owners("p"), enforcing("a/p", &format!("{PODS}, validate: {{patern: {{}}}}"))]);
    assert_eq!(fixture.create(&pod("a", "")), ["Fail Deny p r", "Error Deny a/p r"]);
    assert_eq!(fixture.create(&pod("b", "owner: ada")), NOTHING);
    assert_eq!(fixture.apply([owners("a/p")]).create(&pod("a", "")), ["Fail Deny p r", "Fail Deny a/p r"]);
    fixture.delete(&kinds::POLICY.at("a", "p")).settle();
    assert_eq!(fixture.create(&pod("a", "")), ["Fail Deny p r"]);
}

#[test]
fn the_webhook_gets_only_namespaced_kinds_that_exist_for_a_tenant() {
    let naming = |count| {
        let kinds = Vec::from_iter((0..count).map(|n| format!("K{n}, v{n}/Service, Service/s{n}"))).join(", ");
        let resources = format!("kinds: [Node, {kinds}], operations: [CREATE]");
        enforcing("shop/p", &format!("match: {{resources: {{{resources}}}}}, validate: {{deny: {{}}}}"))
    };
    let mut fixture = Fixture::of([naming(3)]);
    assert_eq!(fixture.webhook_rules(), ["/* services C", "/* services/* C"]);
    for wide in [enforcing("shop/p", REFUSES_ALL), naming(2000)] {
        let rules = fixture.apply([wide]).admits();
        assert!(rules.iter().all(|rule| rule.group != "*" && !rule.resources[0].starts_with('*')));
        assert!(!rules.iter().any(|rule| rule.resources[0].starts_with("nodes")));
        assert!(rules.iter().any(|rule| rule.resources[0].starts_with("services")));
    }
}

#[test]
fn a_tenants_kinds_are_sent_only_from_its_namespace() {
    let refusing = |name, kinds, operations| {
        enforcing(
            name,
            &format!(
                "match: {{resources: {{kinds: [{kinds}], operations: [{operations}]}}}}, validate: {{deny: {{}}}}"
            ),
        )
    };
    let subresources = "'*', '*/attach', '*/exec', '*/proxy', '*/scale', '*/status'";
    let fixture = Fixture::of([
        refusing("p", "ConfigMap", "CREATE"),
        refusing("shop/p", "Service", "CREATE, DELETE"),
        refusing("bank/p", "Service", "CREATE"),
        refusing("greedy/p", subresources, "UPDATE"),
    ]);
    let spell =
        |rule: &Admits| format!("{} {} {}", rule.resources[0], rule.operations.join(","), rule.namespaces.join(","));
    let (greedy, others): (Vec<_>, Vec<_>) = fixture.admits().iter().map(spell).partition(|it| it.contains("greedy"));
    assert_eq!(others, ["configmaps CREATE ", "services CREATE bank,shop", "services DELETE shop"]);
    assert!(!greedy.is_empty() && greedy.iter().all(|rule| rule.ends_with("/* UPDATE greedy")), "{greedy:?}");
}

#[test]
fn too_many_resources_widen_the_webhook_and_later_policies_still_take_effect() {
    let mut fixture = Fixture::of([]);
    fixture.put_all(KUBERNETES, (0..1100).map(|n| definition(&format!("K{n}"), "many.example", &format!("k{n}s"))));
    fixture.apply([enforcing("shop/p", REFUSES_ALL)]).apply([owners("p")]);
    assert_eq!(fixture.problems(), NOTHING);
    assert!(fixture.webhook_rules().contains(&"many.example/* */* XCDU".to_owned()));
    assert_eq!(fixture.create(&pod("bank", "")), ["Fail Deny p r"]);
}

#[test]
fn a_tenant_that_reads_many_kinds_crowds_no_other_out() {
    let reading = |name, entries: String| {
        let deny = "validate: {deny: {conditions: [{key: '{{ c0.data.a }}', operator: Equals, value: b}]}}";
        enforcing(name, &format!("{PODS}, context: [{entries}], {deny}"))
    };
    let call = |n| format!("{{name: c{n}, apiCall: {{urlPath: /apis/many.example/v1/namespaces/a/k{n}s}}}}");
    let mut fixture = Fixture::of([object("v1", "ConfigMap", "z/limits", "data: {a: b}")]);
    fixture.put_all(KUBERNETES, (0..300).map(|n| definition(&format!("K{n}"), "many.example", &format!("k{n}s"))));
    fixture.apply([
        reading("a/p", Vec::from_iter((0..300).map(call)).join(", ")),
        reading("z/p", "{name: c0, configMap: {namespace: z, name: limits}}".into()),
    ]);
    assert_eq!(fixture.create(&pod("z", "")), ["Fail Deny z/p r"]);
}

#[test]
fn a_tenants_wildcards_never_send_cluster_scoped_kinds_leases_or_events() {
    let kinds = "attach binding eviction exec portforward proxy resize scale status token *";
    let kinds = Vec::from_iter(kinds.split(' ').map(|it| format!("'*/{it}'"))).join(", ");
    let matching = format!("match: {{resources: {{kinds: ['*', {kinds}]}}}}");
    let mutating = enforcing("shop/b", &format!("{matching}, mutate: {{patchStrategicMerge: {{a: b}}}}"));
    let fixture = Fixture::of([enforcing("shop/a", &format!("{matching}, validate: {{deny: {{}}}}")), mutating]);
    let plural = |rule: &Admits| rule.resources[0].split('/').next().unwrap().to_owned();
    let plurals = Vec::from_iter(fixture.admits().iter().map(plural));
    assert!(plurals.contains(&"pods".into()));
    assert!(plurals.iter().all(|it| !["*", "nodes", "namespaces", "leases", "events"].contains(&it.as_str())));
}
