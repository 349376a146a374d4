use super::*;

fn labelling(name: &str, blocks: &str, labels: &str) -> String {
    format!("{{name: {name}, {blocks}, mutate: {{patchStrategicMerge: {{metadata: {{labels: {{{labels}}}}}}}}}}}")
}

fn labels_after(fixture: &Fixture, review: &Review) -> Value {
    fixture.patched(review)["metadata"]["labels"].take()
}

fn after_both_calls(fixture: &Fixture, object: &Value) -> Value {
    labels_after(fixture, &mutation(&fixture.patched(&with(mutation(object), |extra| extra.once = true))))
}

#[test]
fn each_rule_matches_and_reads_the_object_as_the_earlier_ones_left_it() {
    let if_first = "match: {resources: {kinds: [Pod], selector: {matchLabels: {first: a}}}}";
    let second = labelling("second", if_first, "second: '{{ request.object.metadata.labels.first }}b'");
    let third = labelling("third", PODS, "third: '{{ request.object.metadata.labels.second }}c'");
    let fixture = Fixture::of([
        policy("c", &format!("rules: [{third}]")),
        policy("b", &format!("rules: [{}, {second}]", labelling("first", PODS, "first: a"))),
    ]);
    let once = fixture.patched(&mutation(&pod("shop", "")));
    assert_eq!(once["metadata"]["labels"], json!({"first": "a", "second": "ab", "third": "abc"}));
    assert_eq!(fixture.rule_on(&mutation(&once)).patch, [] as [Value; 0]);
}

#[test]
fn apply_rules_one_stops_after_the_first_change() {
    let rules = ["a: b", "c: d", "e: f"].map(|labels| labelling(&labels[..1], PODS, labels)).join(", ");
    let fixture = Fixture::of([policy("p", &format!("applyRules: One, rules: [{rules}]"))]);
    let first = fixture.patched(&with(mutation(&pod("shop", "a: b")), |extra| extra.once = true));
    assert_eq!(labels_after(&fixture, &mutation(&first)), json!({"a": "b", "c": "d"}));
}

#[test]
fn a_tenants_policy_may_replace_a_default_but_not_undo_what_the_cluster_sets() {
    let labels = |name, labels| policy(name, &format!("rules: [{}]", labelling("r", PODS, labels)));
    let fixture =
        Fixture::of([labels("p", "set: ours, +(default): ours"), labels("shop/p", "set: null, default: mine")]);
    assert_eq!(after_both_calls(&fixture, &pod("shop", "")), json!({"set": "ours", "default": "mine"}));
    assert!(fixture.admits().iter().any(|rule| rule.once && rule.resources == ["pods"]));
}

#[test]
fn a_tenants_policy_neither_repeats_nor_undoes_a_mutation_that_is_made_once() {
    let labels = |name, labels| policy(name, &format!("rules: [{}]", labelling("r", PODS, labels)));
    let prefix = labels("p", "a: 'x-{{ request.object.metadata.labels.a }}'");
    let fixture = Fixture::of([prefix, labels("shop/p", "a: mine")]);
    assert_eq!(after_both_calls(&fixture, &pod("shop", "a: b")), json!({"a": "x-mine"}));
}

#[test]
fn a_patch_that_appends_is_asked_for_only_in_the_call_that_is_never_repeated() {
    let append = r#"mutate: {patchesJson6902: '[{"op": "add", "path": "/spec/volumes/-", "value": {"name": "a"}}]'}"#;
    let labels = policy("labels", &format!("rules: [{}]", labelling("r", PODS, "a: b")));
    let fixture = Fixture::of([enforcing("volumes", &format!("{PODS}, {append}")), labels]);
    let web = object("v1", "Pod", "shop/web", "spec: {volumes: []}");
    let first = fixture.patched(&with(mutation(&web), |extra| extra.once = true));
    let second = fixture.patched(&mutation(&first));
    assert_eq!((first.at("metadata.labels"), second.at("metadata.labels")), (&Value::Null, &json!({"a": "b"})));
    assert_eq!(fixture.patched(&mutation(&second)).at("spec.volumes"), &json!([{"name": "a"}]));
    assert!(fixture.admits().iter().any(|rule| rule.once && rule.resources == ["pods"]));
}

#[test]
fn a_rule_that_fails_refuses_the_request_or_with_ignore_leaves_the_other_changes() {
    let rules =
        format!("rules: [{}, {}]", labelling("bad", PODS, "a: '{{ request.x }}'"), labelling("good", PODS, "b: c"));
    let review = mutation(&pod("shop", ""));
    let refusal = Fixture::of([policy("p", &rules)]).rule_on(&review).refusal().unwrap();
    assert!(refusal.starts_with("mutation policy p error: bad: "), "{refusal}");
    let fixture = Fixture::of([policy("p", &format!("failurePolicy: Ignore, {rules}"))]);
    assert_eq!(fixture.ask(&review), ["Error Audit p bad"]);
    assert_eq!(labels_after(&fixture, &review), json!({"b": "c"}));
}

#[test]
fn an_exempt_policy_changes_nothing() {
    let labels = |name: &str| policy(name, &format!("rules: [{}]", labelling("r", PODS, &format!("{name}: x"))));
    let review = with(mutation(&pod("shop", "")), |extra| extra.exempt = vec!["a".into()]);
    assert_eq!(labels_after(&Fixture::of([labels("a"), labels("b")]), &review), json!({"b": "x"}));
}

#[test]
fn a_deployments_replica_set_and_a_stored_job_keep_their_templates() {
    let fixture = Fixture::of([policy("p", &format!("rules: [{}]", labelling("r", PODS, "a: b")))]);
    let mut set = object("apps/v1", "ReplicaSet", "shop/web", "spec: {template: {}}");
    assert_eq!(fixture.patched(&mutation(&set)).at("spec.template.metadata.labels.a"), "b");
    set["metadata"]["ownerReferences"] = yaml("[{kind: Deployment, controller: true}]");
    assert_eq!(fixture.patched(&mutation(&set)), set);
    let job = object("batch/v1", "Job", "shop/web", "spec: {template: {}}");
    assert_ne!(fixture.patched(&mutation(&job)), job);
    assert_eq!(fixture.patched(&Review { operation: "UPDATE".into(), ..mutation(&job) }), job);
}

#[test]
fn a_null_that_the_source_dropped_from_a_file_still_removes_its_field() {
    let mut policy = policy("p", &format!("rules: [{}]", labelling("r", PODS, "")));
    let dropped = json!(["/spec/rules/0/mutate/patchStrategicMerge/metadata/labels/a~1b"]).to_string();
    policy["metadata"]["annotations"] = json!({"reeve.dev/null-fields": dropped});
    let mut fixture = Fixture::of([]);
    assert_eq!(labels_after(fixture.write([policy]), &mutation(&pod("shop", "a/b: c, d: e"))), json!({"d": "e"}));
}
