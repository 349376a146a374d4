//! The policies in CEL, as the plugin runs them. Their own rules are tested in `cel`.

use super::*;

const API_VERSION: &str = "policies.kyverno.io/v1";
const FOR_PODS: &str = "matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}";

fn for_pods(kind: &str, name: &str, spec: &str) -> Value {
    object(API_VERSION, kind, name, &format!("spec: {{{FOR_PODS}, {spec}}}"))
}

fn validating(settings: &str, expression: &str) -> Value {
    for_pods("ValidatingPolicy", "p", &format!("validations: [{{expression: {expression:?}}}], {settings}"))
}

#[test]
fn actions_and_the_failure_policy_say_what_a_result_does() {
    const CALLS_OUT: &str = "http.Get('https://service.example') != null";
    for (settings, expression, expected) in [
        ("validationActions: [Warn, Audit]", "false", "Fail Warn p "),
        ("validationActions: [Audit]", "object.x == 1", "Error Audit p "),
        ("failurePolicy: Ignore", "false", "Fail Deny p "),
        ("failurePolicy: Ignore", "object.x == 1", "Error Audit p "),
        ("failurePolicy: Ignore", CALLS_OUT, "Error Audit p "),
        ("failurePolicy: Fail", CALLS_OUT, "Error Deny p "),
        ("failurePolicy: Fail", "resource.List('v1', 'nodes', '').items.size() == 0 || true", "Error Deny p "),
    ] {
        let fixture = Fixture::of([validating(settings, expression)]);
        assert_eq!(fixture.create(&pod("shop", "")), [expected], "{settings} {expression}");
    }
}

#[test]
fn status_names_what_is_unsupported_or_not_granted() {
    for (expression, expected) in [
        ("globalContext.Get('a', '') != null", "`globalContext` is unsupported"),
        ("resource.List('v1', 'nodes', '').items.size() == 0", "the plugin needs a grant to read Node"),
    ] {
        let policy = validating("", expression);
        let readiness = Fixture::of([policy.clone()]).readiness(&policy);
        assert!(readiness.starts_with("False ") && readiness.ends_with(expected), "{readiness}");
    }
}

#[test]
fn a_policy_is_used_for_requests_and_audits_as_it_says() {
    for (switch, expected) in [("admission", [0, 1]), ("background", [1, 0])] {
        let fixture = Fixture::of([validating(&format!("evaluation: {{{switch}: {{enabled: false}}}}"), "false")]);
        assert_eq!([creation, audit].map(|review| fixture.ask(&review(&pod("shop", ""))).len()), expected, "{switch}");
    }
}

#[test]
fn an_exception_counts_only_in_a_namespace_that_the_setting_names() {
    let exception =
        |name| object(API_VERSION, "PolicyException", name, "spec: {policyRefs: [{kind: ValidatingPolicy, name: p}]}");
    let mut fixture = Fixture::configured(json!({"exceptionNamespaces": ["ops"]}));
    assert_eq!(
        fixture.apply([validating("", "false"), exception("shop/e")]).create(&pod("shop", "")),
        ["Fail Deny p "]
    );
    assert_eq!(fixture.apply([exception("ops/e")]).create(&pod("shop", "")), NOTHING);
}

#[test]
fn a_mutation_runs_in_the_call_that_its_reinvocation_policy_names() {
    let expression = "[JSONPatch{op: 'add', path: '/metadata/labels/by', value: request.userInfo.username}]";
    let mutations = format!("mutations: [{{patchType: JSONPatch, jsonPatch: {{expression: {expression:?}}}}}]");
    for (reinvocation, expected) in [("Never", ["ada", ""]), ("IfNeeded", ["", "ada"])] {
        let policy = for_pods("MutatingPolicy", "p", &format!("reinvocationPolicy: {reinvocation}, {mutations}"));
        let fixture = Fixture::of([policy]);
        let patched = |once| fixture.patched(&with(mutation(&pod("shop", "")), |extra| extra.once = once));
        assert_eq!([true, false].map(|once| patched(once).at("metadata.labels.by").text().to_owned()), expected);
    }
}
