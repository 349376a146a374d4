use super::*;
use crate::{context::Need, error::UNSUPPORTED};

#[test]
fn what_calls_out_is_named_when_the_policy_loads_and_fails_what_it_matches() {
    for (expression, feature) in [
        ("http.Get('https://service.example').ok == true", "`http`"),
        ("globalContext.Get('entry', '') != null", "`globalContext`"),
        ("object.spec.containers.all(c, image.GetMetadata(c.image) != null)", "`image.GetMetadata`"),
        ("['a'].all(image, image.GetMetadata(image) != null)", "`image.GetMetadata`"),
        ("resource.Post('v1', 'pods', {}) != null", "`resource.Post`"),
        ("resource.Get('v1', 'pods/log', 'a', 'b').size() > 0", "reading a subresource"),
        (
            "resource.List('v1', request.name, '').size() > 0",
            "`resource.List` of a kind that is not written as literal strings",
        ),
        (
            "resource.Get(resource.ToGVR('v1', object.kind), 'a', 'b').size() > 0",
            "`resource.Get` of a kind that is not written as literal strings",
        ),
    ] {
        // Not even an operand that is never evaluated hides it.
        let spec = requiring(&format!("true || {expression}"));
        let fault = policy("ValidatingPolicy", spec.clone()).fault().unwrap().clone();
        assert_eq!((fault.reason, &*fault.field), (UNSUPPORTED, "spec.validations[0].expression"));
        assert!(fault.cause.ends_with(&format!("{feature} is unsupported")), "{fault}");
        assert_eq!(judge(spec.clone(), &deployment()), format!("error: {fault}"));
        assert_eq!(judge(over(spec, only_if("false")), &pod()), "skip: match conditions not met");
    }
}

#[test]
fn an_image_validating_policy_fails_what_it_matches() {
    let judged = judge_with(policy("ImageValidatingPolicy", json!({"attestors": []})), Vec::new(), &pod());
    assert_eq!(judged, "error: kind: ImageValidatingPolicy is unsupported");
}

#[test]
fn each_mistake_is_named_with_its_field() {
    let variable = |expression: &str| json!({"variables": [{"name": "v", "expression": expression}]});
    let generating = |expression: &str| json!({"generate": [{"expression": expression}]});
    let existing =
        |targets| json!({"evaluation": {"mutateExisting": {"enabled": true}}, "targetMatchConstraints": targets});
    for (kind, spec, expected) in [
        ("ValidatingPolicy", json!({"validation": []}), "spec.validation: is not one of the fields"),
        ("ValidatingPolicy", json!({"mutations": []}), "spec.mutations: is not one of the fields"),
        ("ValidatingPolicy", json!({"matchConstraints": null}), "spec.matchConstraints.resourceRules: is required"),
        ("ValidatingPolicy", json!({"validationActions": ["Enforce"]}), "spec.validationActions[0]: must be Deny or"),
        ("ValidatingPolicy", json!({"failurePolicy": "ignore"}), "spec.failurePolicy: must be Fail or Ignore"),
        ("ValidatingPolicy", json!({"evaluation": {"admission": false}}), "spec.evaluation.admission: must be a map"),
        (
            "ValidatingPolicy",
            json!({"evaluation": {"mode": "JSON"}}),
            "spec.evaluation.mode: the mode JSON is unsupported",
        ),
        (
            "ValidatingPolicy",
            json!({"autogen": {"podControllers": {"controllers": "none"}}}),
            "spec.autogen.podControllers.controllers: must be",
        ),
        (
            "ValidatingPolicy",
            requiring("object.x"),
            "spec.validations[0].expression: must evaluate to bool but got dyn",
        ),
        ("ValidatingPolicy", only_if("a b"), "spec.matchConditions[0].expression: line 1"),
        ("ValidatingPolicy", variable("params"), "spec.variables[0].expression: undeclared reference to 'params'"),
        (
            "ValidatingPolicy",
            variable("generator.Apply('a', [])"),
            "spec.variables[0].expression: only a GeneratingPolicy",
        ),
        (
            "ValidatingPolicy",
            variable("resource.List('v1', 'pods')"),
            "spec.variables[0].expression: `resource.List` must be given a namespace",
        ),
        ("MutatingPolicy", json!({}), "spec.mutations: is required"),
        (
            "MutatingPolicy",
            json!({"mutations": [patching("Object{}")]}),
            "spec.mutations[0].jsonPatch.expression: must evaluate to",
        ),
        (
            "MutatingPolicy",
            existing(json!({"resourceRules": [{}]})),
            "spec.targetMatchConstraints.resourceRules[0].apiGroups: is required",
        ),
        ("GeneratingPolicy", json!({}), "spec.generate: is required"),
        (
            "GeneratingPolicy",
            generating("generator.Apply('a', [{'apiVersion': dyn('v1'), 'kind': object.spec.kind}])"),
            "spec.generate[0].expression: writing an object whose apiVersion and kind are not literal strings is unsupported",
        ),
    ] {
        let fault = policy(kind, spec).fault().map(ToString::to_string).unwrap_or_default();
        assert!(fault.starts_with(expected), "{fault:?} should start with {expected:?}");
    }
}

#[test]
fn a_policy_says_what_it_reads() {
    let variables = json!([
        {"name": "version", "expression": "'apps/v1'"},
        {"name": "nodes", "expression": "resource.ToGVR('v1', 'Node')"},
    ]);
    let reads =
        "resource.List(variables.version, 'deployments', '') != resource.Get(variables.nodes, '', request.name)";
    let reading = policy("ValidatingPolicy", over(requiring(reads), json!({"variables": variables})));
    assert_eq!(
        reading.needs(),
        [Need::Resource { group: "apps".into(), plural: "deployments".into() }, Need::Kind(NODE)]
    );
    assert!(!reading.is_self_contained());

    assert!(policy("ValidatingPolicy", requiring("true")).is_self_contained());

    for (expression, expected) in [("has(object.type)", false), ("object.data.a == ''", true)] {
        let spec = over(requiring(expression), json!({"matchConstraints": rules("", "secrets")}));
        assert_eq!(policy("ValidatingPolicy", spec).reveals_secrets(), expected);
    }
}
