//! `synchronize: true`, while nothing goes.

use super::*;

#[test]
fn data_appears_in_old_and_new_namespaces_follows_the_rule_and_is_repaired_in_place() {
    let policy = generating(NAMESPACES, SYNCHRONIZED, SETTINGS);
    let mut world = Fixture::with_namespaces(&["old"]);
    world.apply([policy.clone()]).apply([namespace("new", "")]);
    assert_eq!(world.served(), ["new", "old"]);
    assert_eq!(world.records(), [1, 0]);
    world.expect_success(&policy);

    let uid = world.uid(&settings("old"));
    world.change(&settings("old"), "{data: {level: low}}");
    assert_eq!(world.get(&settings("old"))["data"], json!({"level": "high"}));
    world.change(&settings("old"), "{metadata: {labels: null, annotations: null}, data: {level: low}}");
    assert_eq!(world.get(&settings("old"))["data"], json!({"level": "high"}));
    world.replace(&generating(NAMESPACES, SYNCHRONIZED, &SETTINGS.replace("level: high", "tier: gold")));
    assert_eq!(world.get(&settings("old"))["data"], json!({"tier": "gold"}));
    assert_eq!(world.uid(&settings("old")), uid);
    world.delete(&settings("new")).settle();
    assert_eq!(world.served(), ["new", "old"]);
}

#[test]
fn what_someone_adds_is_removed_unless_the_policy_shares_its_fields() {
    let deny = "apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, name: deny, data: {spec: {podSelector: {}}}";
    let target = Kind::kubernetes("networking.k8s.io", "NetworkPolicy").at("shop", "deny");
    for shares in [false, true] {
        let mut policy = generating(NAMESPACES, SYNCHRONIZED, deny);
        policy["spec"]["useServerSideApply"] = shares.into();
        let mut world = Fixture::with_namespaces(&["shop"]);
        world.apply([policy]).change(&target, "{spec: {ingress: [{}]}}");
        assert_eq!(world.get(&target)["spec"]["ingress"].is_array(), shares);
    }
}

#[test]
fn objects_have_kyvernos_labels() {
    let mut world = Fixture::with_namespaces(&["shop"]);
    world.apply([registry("YQ=="), generating(NAMESPACES, SYNCHRONIZED, REGISTRY)]);
    let labels = world.get(&Kind::SECRET.at("shop", "registry"))["metadata"]["labels"].take();
    let (trigger, source) = (world.uid(&Kind::NAMESPACE.named("shop")), world.uid(&Kind::SECRET.at("ops", "registry")));
    for (key, value) in [
        ("policy-name", "p"),
        ("policy-namespace", ""),
        ("rule-name", "r"),
        ("trigger-kind", "Namespace"),
        ("trigger-version", "v1"),
        ("trigger-uid", &trigger),
        ("source-namespace", "ops"),
        ("source-uid", &source),
    ] {
        assert_eq!(labels[format!("generate.kyverno.io/{key}")], value, "{key}");
    }
    assert_eq!(labels["app.kubernetes.io/managed-by"], "kyverno");
}

#[test]
fn a_clone_waits_for_its_source_follows_it_and_goes_with_it() {
    let policy = generating(NAMESPACES, SYNCHRONIZED, REGISTRY);
    let mut world = Fixture::with_namespaces(&["ops", "shop"]);
    world.apply([policy.clone()]).expect_failure(&policy, "the source Secret ops/registry does not exist");
    for token in ["YQ==", "Yg=="] {
        world.apply([registry(token)]).expect_success(&policy);
        assert_eq!(world.get(&Kind::SECRET.at("shop", "registry"))["data"], json!({"token": token}));
    }
    assert!(!world.is_owned(&Kind::SECRET.at("ops", "registry")));
    world.remove(&registry(""));
    assert_eq!(world.all(&Kind::SECRET), NOTHING);
}

#[test]
fn a_clone_list_follows_its_selector() {
    let list =
        "cloneList: {namespace: ops, kinds: [v1/Secret, v1/ConfigMap], selector: {matchLabels: {shared: 'yes'}}}";
    let shared = "metadata: {labels: {shared: 'yes'}}";
    let mut world = Fixture::with_namespaces(&["ops", "shop"]);
    world.apply([config_map("ops/a", shared), config_map("ops/b", ""), object("v1", "Secret", "ops/c", shared)]);
    world.apply([generating(NAMESPACES, SYNCHRONIZED, list)]);
    assert_eq!(
        [world.all(&Kind::CONFIG_MAP), world.all(&Kind::SECRET)].concat(),
        ["ops/a", "ops/b", "shop/a", "ops/c", "shop/c"]
    );
    world.change(&Kind::CONFIG_MAP.at("ops", "a"), "{metadata: {labels: null}}").apply([config_map("ops/b", shared)]);
    assert_eq!(world.all(&Kind::CONFIG_MAP), ["ops/a", "ops/b", "shop/b"]);
}

#[test]
fn without_generate_existing_an_old_trigger_waits_for_a_change_and_is_then_kept_up() {
    let mut world = Fixture::with_namespaces(&["old", "touched"]);
    world.apply([namespace("unlabelled", "")]).apply([generating(LABELLED, "synchronize: true", SETTINGS)]);
    world.change(&Kind::NAMESPACE.named("old"), "{status: {phase: Active}}");
    assert_eq!(world.served(), NOTHING);

    // All of this happens while Reeve is down.
    world.restart();
    world.apply([namespace("new", "team: a"), namespace("unlabelled", "team: b"), namespace("touched", "more: x")]);
    assert_eq!(world.served(), ["new", "touched", "unlabelled"]);
    world.change(&Kind::NAMESPACE.named("touched"), "{metadata: {labels: {more: null}}}");
    world.delete(&settings("touched")).restart().settle();
    assert_eq!(world.served(), ["new", "touched", "unlabelled"]);

    // A wider match takes in no existing trigger, and loses none that it had.
    world.apply([namespace("bare", "")]).replace(&generating(NAMESPACES, "synchronize: true", SETTINGS));
    world.delete(&settings("new")).settle();
    assert_eq!(world.served(), ["new", "touched", "unlabelled"]);
    world.replace(&generating(NAMESPACES, SYNCHRONIZED, SETTINGS));
    assert_eq!(world.served(), ["bare", "new", "old", "touched", "unlabelled"]);
    world.replace(&generating(NAMESPACES, "synchronize: true", SETTINGS)).delete(&settings("old")).settle();
    assert_eq!(world.served().len(), 5);
}

#[test]
fn a_trigger_that_came_just_after_its_policy_is_new_even_if_both_are_seen_at_once() {
    let created = |mut object: Value, time: &str| {
        object["metadata"]["creationTimestamp"] = time.into();
        object
    };
    let mut policy = created(generating(NAMESPACES, "synchronize: false", SETTINGS), "2026-01-01T00:00:00Z");
    policy["metadata"]["generation"] = 1.into();
    let mut world = Fixture::with_namespaces(&[]);
    let [before, after] = ["before", "after"].map(|name| created(namespace(name, ""), "2026-01-01T00:00:00Z"));
    world.apply([before, policy, after]);
    assert_eq!(world.served(), ["after"]);
}

#[test]
fn foreach_follows_its_list_and_one_bad_element_spares_the_rest() {
    let each = "list: 'request.object.spec.teams', apiVersion: v1, kind: ConfigMap, name: settings, \
                namespace: '{{element.name}}', data: {data: {size: '{{element.size}}', index: 'n{{elementIndex}}'}}, \
                preconditions: {all: [{key: '{{element.name}}', operator: NotEquals, value: skipped}]}";
    let rule = format!("{{name: r, {NAMESPACES}, generate: {{synchronize: true, foreach: [{{{each}}}]}}}}");
    let policy = policy("p", &format!("rules: [{rule}]"));
    let hub = |teams: &str| object("v1", "Namespace", "hub", &format!("spec: {{teams: [{teams}]}}"));
    let mut world = Fixture::with_namespaces(&[]);
    world.apply([policy.clone()]).apply([hub("{name: a, size: s}, {name: skipped}, {name: b, size: m}")]);
    assert_eq!(world.served(), ["a", "b"]);
    assert_eq!(world.get(&settings("b"))["data"], json!({"size": "m", "index": "n2"}));

    world.apply([hub("{name: a}, {name: c, size: l}")]).expect_failure(&policy, "element 0");
    assert_eq!(world.served(), ["a", "b", "c"]);
    world.apply([hub("{name: a, size: s}, {name: c, size: l}")]).expect_success(&policy);
    assert_eq!(world.served(), ["a", "c"]);
}

#[test]
fn the_clock_and_chance_stand_still_until_the_trigger_changes() {
    let data = r#"data: {data: {at: '{{time_now_utc()}}', password: "{{random('[a-z]{16}')}}"}}"#;
    let policy =
        generating(NAMESPACES, SYNCHRONIZED, &format!("apiVersion: v1, kind: ConfigMap, name: settings, {data}"));
    let mut world = Fixture::with_namespaces(&["a", "b"]);
    let first = world.apply([policy.clone()]).get(&settings("a"))["data"].take();
    assert_ne!(first["password"], world.get(&settings("b"))["data"]["password"]);
    world.wait(600).delete(&settings("a")).restart().settle();
    assert_eq!(world.get(&settings("a"))["data"], first);
    let later = world.apply([namespace("a", "more: x")]).get(&settings("a"))["data"].take();
    assert!(later["password"] == first["password"] && later["at"] != first["at"]);

    // All that a tenant can see is the same here, and only the rule's record differs.
    let mut other = Fixture::with_namespaces(&["a", "b"]);
    other.apply([config_map("x/y", "")]).apply([policy]);
    assert_ne!(other.get(&settings("a"))["data"]["password"], first["password"]);
}

#[test]
fn with_apply_rules_one_only_the_first_rule_that_applies_generates() {
    let rule = |name: &str, selection| {
        format!(
            "{{name: {name}, {selection}, generate: {{{SYNCHRONIZED}, {IN_NAMESPACE}, {}}}}}",
            SETTINGS.replace("settings", name)
        )
    };
    let mut world = Fixture::with_namespaces(&["shop"]);
    let spec = format!("applyRules: One, rules: [{}, {}]", rule("first", LABELLED), rule("second", NAMESPACES));
    world.apply([namespace("bare", ""), policy("p", &spec)]);
    assert_eq!(world.all(&Kind::CONFIG_MAP), ["bare/second", "shop/first"]);
}

#[test]
fn a_missing_grant_is_named_and_nothing_is_written_until_it_is_given() {
    let policy = generating(NAMESPACES, SYNCHRONIZED, REGISTRY);
    let mut world = Fixture::configured(json!({})).installed(&["shop"]);
    world.apply([registry("YQ=="), policy.clone()]);
    let said = world.readiness(&policy);
    assert!(said.starts_with("False NotGranted") && said.contains("reveal, apply, adopt, patch Secret"), "{said}");
    assert_eq!(world.all(&Kind::SECRET), ["ops/registry"]);
}

#[test]
fn with_no_crds_for_records_it_still_says_what_it_would_write() {
    let mut world = Fixture(World::new(json!({})));
    let policy = generating(NAMESPACES, SYNCHRONIZED, SETTINGS);
    world.apply([namespace("shop", ""), policy.clone()]).expect_success(&policy);
    assert_eq!((world.served(), world.records()), (vec!["shop".to_owned()], [0, 0]));
}

#[test]
fn the_namespaces_that_the_cluster_needs_are_no_triggers_unless_the_setting_says_so() {
    let mut world = Fixture::with_namespaces(&["kube-system", "reeve", "shop"]);
    assert_eq!(world.apply([generating(NAMESPACES, SYNCHRONIZED, SETTINGS)]).served(), ["shop"]);
    world.reconfigure(json!({"ignoredTriggerNamespaces": ["reeve"]})).settle();
    assert_eq!(world.served(), ["kube-system", "shop"]);

    world.replace(&generating(NAMESPACES, SYNCHRONIZED, &SETTINGS.replace("high", "'{{request.userInfo.username}}'")));
    assert_eq!(["reeve", "new"].map(|name| world.admitted(&creation(&namespace(name, "")))), [0, 1]);
}

#[test]
fn reeves_own_namespace_is_no_trigger_whatever_the_setting_says() {
    let mut world = Fixture(World::new(json!({"ignoredTriggerNamespaces": []})));
    world.simulation().controller_mut().set_own_namespace(Some("guard".into()));
    let mut world = world.installed(&["guard", "shop"]);
    assert_eq!(world.apply([generating(NAMESPACES, SYNCHRONIZED, SETTINGS)]).served(), ["shop"]);

    world.replace(&generating(NAMESPACES, SYNCHRONIZED, &SETTINGS.replace("high", "'{{request.userInfo.username}}'")));
    assert_eq!(["guard", "new"].map(|name| world.admitted(&creation(&namespace(name, "")))), [0, 1]);
}

#[test]
fn what_someone_adds_to_a_custom_resource_is_removed_unless_it_is_shared_or_a_controller_holds_the_object() {
    let mut gates = definition("Gate", "example.com", "gates");
    let schema = "{properties: {spec: {properties: {action: {default: DENY}}}}}";
    gates["spec"]["versions"] = yaml(&format!("[{{name: v1, schema: {{openAPIV3Schema: {schema}}}}}]"));
    let target = Kind::kubernetes("example.com", "Gate").at("shop", "deny");
    for (shares, finalizers, stays) in [(false, "[]", false), (true, "[]", true), (false, "[example.com/a]", true)] {
        let what = "apiVersion: example.com/v1, kind: Gate, name: deny, data: {spec: {port: 1}}";
        let mut policy = generating(NAMESPACES, SYNCHRONIZED, what);
        policy["spec"]["useServerSideApply"] = shares.into();
        let mut world = Fixture::with_namespaces(&["shop"]);
        world.apply([gates.clone(), policy.clone()]);
        let change = "apiVersion: example.com/v1, spec: {action: DENY, rules: [{}], port: 2}, status: {a: b}";
        world.change(&target, &format!("{{metadata: {{finalizers: {finalizers}}}, {change}}}")).expect_success(&policy);
        let mut expected = json!({"action": "DENY", "port": 1});
        if stays {
            expected["rules"] = json!([{}]);
        }
        assert_eq!((&world.get(&target)["spec"], &world.get(&target)["status"]), (&expected, &json!({"a": "b"})));
    }
}

#[test]
fn rights_that_someone_puts_in_an_empty_role_or_binding_are_removed() {
    for (kind, list) in [("Role", "rules"), ("RoleBinding", "subjects")] {
        let what = format!("apiVersion: rbac.authorization.k8s.io/v1, kind: {kind}, name: none, data: {{}}");
        let target = Kind::kubernetes("rbac.authorization.k8s.io", kind).at("shop", "none");
        let mut world = Fixture::with_namespaces(&["shop"]);
        world.apply([generating(NAMESPACES, SYNCHRONIZED, &what)]).change(&target, &format!("{{{list}: [{{a: b}}]}}"));
        assert_eq!(world.get(&target)[list], json!([]));
    }
}
