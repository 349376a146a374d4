use reeve_sdk::patch::diff;

use super::*;

fn patching(expression: &str) -> Value {
    json!({"mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": expression}}]})
}

fn applying(expression: &str) -> Value {
    json!({"mutations": [{"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": expression}}]})
}

fn appending(text: &str) -> Value {
    patching(&format!("[JSONPatch{{op: 'add', path: '/spec/hostname', value: object.spec.hostname + '{text}'}}]"))
}

/// The call for policies that are never reinvoked.
fn mutating(object: Value) -> Review {
    with_extra(creation(object), |extra| {
        extra.phase = Some(AdmissionPhase::Mutate);
        extra.once = true;
    })
}

#[track_caller]
fn assert_mutates(fixture: &Fixture, before: Value, after: Value) {
    let (before, after) = (mutating(before), mutating(after));
    let ruling = fixture.rule_on(&before);
    assert_eq!(ruling.refusal(), None);
    assert_eq!(ruling.patch, diff(&before.parse().unwrap().unwrap(), &after.parse().unwrap().unwrap()));
}

fn with_containers(containers: Value) -> Value {
    json!({"spec": {"containers": containers}})
}

fn with_hostname(hostname: &str) -> Value {
    json!({"spec": {"hostname": hostname}})
}

#[test]
fn an_apply_configuration_merges_lists_by_their_keys() {
    let fixture = Fixture::with(
        applying(
            "Object{spec: Object.spec{containers: [
                Object.spec.containers{name: 'first'},
                Object.spec.containers{name: 'b', ports: [Object.spec.containers.ports{containerPort: 80, name: 'web'}]},
                Object.spec.containers{name: 'last'}
            ]}}",
        ),
        json!({}),
    );
    let ports = json!([{"containerPort": 80, "protocol": "UDP"}, {"containerPort": 80, "protocol": "TCP"}]);
    let named = json!([ports[0], {"containerPort": 80, "protocol": "TCP", "name": "web"}]);
    assert_mutates(
        &fixture,
        with_containers(json!([{"name": "a"}, {"name": "b", "image": "kept", "ports": ports}, {"name": "c"}])),
        with_containers(json!([
            {"name": "a"}, {"name": "first"}, {"name": "b", "image": "kept", "ports": named}, {"name": "c"}, {"name": "last"},
        ])),
    );
}

#[test]
fn a_custom_resource_is_merged_by_its_definition() {
    let mut fixture = Fixture::with(applying("Object{spec: Object.spec{tags: ['b', 'c']}}"), json!({}));
    let widget = |tags: Value| json!({"apiVersion": "example.com/v1", "kind": "Widget", "spec": {"tags": tags}});
    assert!(fixture.results(&mutating(widget(json!([]))))[0].contains("its CustomResourceDefinition is needed"));

    let tags = json!({"type": "array", "x-kubernetes-list-type": "set", "items": {"type": "string"}});
    let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": {"tags": tags}}}});
    let versions = json!([{"name": "v1", "schema": {"openAPIV3Schema": schema}}]);
    fixture.put(&Kind::CRD.named("widgets.example.com"), json!({"spec": {"versions": versions}})).settle();
    assert_mutates(&fixture, widget(json!(["a", "b"])), widget(json!(["a", "b", "c"])));
}

#[test]
fn a_mutation_that_the_api_server_would_refuse_changes_nothing() {
    for (policy, error) in [
        (
            applying("Object{spec: Object.spec{tolerations: []}}"),
            "may not mutate atomic arrays, maps or structs: .spec.tolerations",
        ),
        (applying("Object{spec: Object.spec{hostNetwrk: true}}"), ".spec.hostNetwrk: field not declared in schema"),
        (applying("Object{spec: Object.spec{hostname: 1}}"), ".spec.hostname: expected string, got integer"),
        (applying("Object{spec: Object.spec{hostname: null}}"), "can't remove a field with null"),
        (applying("Object{spec: Object.specs{}}"), "type mismatch: unexpected type name"),
        (applying("{'spec': 1}"), "must evaluate to Object but got map(string, int)"),
        (patching("[JSONPatch{op: 'add', path: '/spec/a/b', value: 1}]"), "add operation does not apply"),
        (patching("[JSONPatch{op: 'add', path: '/spec/hostnam', value: 'a'}]"), "field not declared in schema"),
        (patching("[JSONPatch{op: 'remove', path: '/spec/hostname'}, JSONPatch{op: 'drop'}]"), "Unexpected kind: drop"),
    ] {
        let ruling = Fixture::with(policy, json!({})).rule_on(&mutating(with_hostname("a")));
        let refusal = ruling.refusal().unwrap();
        assert!(
            refusal.starts_with("policy 'p' with binding 'b' denied request: ") && refusal.contains(error),
            "{refusal}"
        );
        assert!(ruling.patch.is_empty());
    }
}

#[test]
fn a_test_that_fails_leaves_the_whole_patch_out() {
    let policy = patching(
        "[JSONPatch{op: 'replace', path: '/spec/subdomain', value: 'new'},
          JSONPatch{op: 'test', path: '/spec/hostname', value: 'a'}]",
    );
    let fixture = Fixture::with(policy, json!({}));
    assert_mutates(&fixture, with_hostname("a"), json!({"spec": {"hostname": "a", "subdomain": "new"}}));
    assert_mutates(&fixture, with_hostname("b"), with_hostname("b"));
}

#[test]
fn policies_run_in_the_order_of_their_names_and_again_only_if_they_ask() {
    let mut fixture = Fixture::new();
    fixture.bind(FILES, "p4", over(appending("4"), json!({"reinvocationPolicy": "IfNeeded"})), json!({}));
    fixture.bind(FILES, "p3", appending("3"), json!({}));
    fixture.bind(FILES, "p2", over(patching("[JSONPatch{op: 'drop'}]"), json!({"failurePolicy": "Ignore"})), json!({}));
    fixture.bind(FILES, "p1", appending("1"), json!({}));
    assert_mutates(&fixture, with_hostname("a"), with_hostname("a13"));

    let repeatable = with_extra(mutating(with_hostname("a")), |extra| extra.once = false);
    assert_eq!(fixture.rule_on(&repeatable).patch, diff(&with_hostname("a"), &with_hostname("a44")));
    assert_eq!(Vec::from_iter(fixture.admits().iter().map(|rule| rule.once)), [false, true]);
}

#[test]
fn a_policy_mutates_only_in_its_phase_and_not_what_is_exempt() {
    let fixture = Fixture::with(appending("1"), json!({}));
    let exempt = with_extra(mutating(with_hostname("a")), |extra| extra.exempt = vec!["p".into()]);
    assert_eq!(fixture.rule_on(&exempt), Ruling::allow());
    assert_eq!(fixture.rule_on(&creation(with_hostname("a"))), Ruling::allow());
}
