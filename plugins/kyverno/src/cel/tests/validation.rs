use reeve_sdk::PolicyAction;

use super::*;

#[test]
fn the_first_validation_that_does_not_hold_decides() {
    for (validations, expected) in [
        (json!([]), "pass"),
        (json!([{"expression": "object.spec.containers[0].image == 'nginx' && oldObject == null"}]), "pass"),
        (json!([{"expression": "true"}, {"expression": "false"}]), "fail: CEL expression validation failed at index 1"),
        (json!([{"expression": "false", "message": "a\n"}, {"expression": "object.x == 1"}]), "fail: a"),
        (json!([{"expression": "false", "message": "a", "messageExpression": "'of ' + request.name"}]), "fail: of web"),
        (
            json!([{"expression": "false", "messageExpression": "string(object.x)"}]),
            "fail: failed to evaluate message expression: no such key: x",
        ),
        (
            json!([{"expression": "object.x == 1"}, {"expression": "false"}]),
            "error: expression 'object.x == 1' resulted in error: no such key: x",
        ),
    ] {
        assert_eq!(judge(json!({"validations": validations}), &pod()), expected, "{validations}");
    }
}

#[test]
fn a_variable_is_evaluated_only_if_it_is_used() {
    let variables = json!([
        {"name": "broken", "expression": "object.x"},
        {"name": "tier", "expression": "namespaceObject.metadata.labels.tier"},
        {"name": "is_gold", "expression": "variables.tier == 'gold'"},
    ]);
    assert_eq!(judge(over(requiring("variables.is_gold"), json!({"variables": variables})), &pod()), "pass");
}

#[test]
fn a_false_match_condition_outweighs_one_that_fails() {
    for (conditions, expected) in [
        (&["true", "namespaceObject.metadata.name == 'shop'"][..], "fail: no"),
        (&["object.x == 1", "false"], "skip: match conditions not met"),
        (&["true", "object.x == 1"], "error: expression 'object.x == 1' resulted in error: no such key: x"),
    ] {
        let conditions = Vec::from_iter(conditions.iter().map(|it| json!({"name": "c", "expression": it})));
        assert_eq!(judge(over(requiring("false"), json!({"matchConditions": conditions})), &pod()), expected);
    }
}

#[test]
fn constraints_and_the_policys_namespace_say_what_it_matches() {
    let gold = json!({"namespaceSelector": {"matchLabels": {"tier": "gold"}}});
    for (kind, constraints, review, expected) in [
        ("ValidatingPolicy", json!({}), pod_in("bank"), "fail: no"),
        ("ValidatingPolicy", json!({}), creation(json!({"kind": "ConfigMap"})), "no match"),
        ("ValidatingPolicy", gold.clone(), pod(), "fail: no"),
        ("ValidatingPolicy", gold, pod_in("bank"), "no match"),
        ("ValidatingPolicy", json!({"objectSelector": {"matchLabels": {"app": "db"}}}), pod(), "no match"),
        ("NamespacedValidatingPolicy", json!({}), pod(), "fail: no"),
        ("NamespacedValidatingPolicy", json!({}), pod_in("bank"), "no match"),
        (
            "NamespacedValidatingPolicy",
            rules("*", "*"),
            creation(json!({"kind": "Namespace", "metadata": {"name": "shop"}})),
            "no match",
        ),
    ] {
        let spec = over(requiring("false"), json!({"matchConstraints": over(rules("", "pods"), constraints)}));
        assert_eq!(judge_with(policy(kind, spec.clone()), Vec::new(), &review), expected, "{kind} {spec}");
    }
}

#[test]
fn a_namespace_that_is_not_known_is_an_error() {
    let spec = requiring("!has(namespaceObject.metadata.labels)");
    assert_eq!(judge(spec, &pod_in("new")), r#"error: namespaces "new" not found"#);
}

#[test]
fn an_audit_annotation_that_fails_hides_no_violation() {
    let annotations = json!([
        {"key": "name", "valueExpression": "request.name"},
        {"key": "broken", "valueExpression": "string(object.x)"},
        {"key": "none", "valueExpression": "null"},
    ]);
    let policy = policy("ValidatingPolicy", over(requiring("false"), json!({"auditAnnotations": annotations})));
    let judged = ask(&pod(), move |cx, request| policy.validate(cx, request, &[])).unwrap().unwrap();
    assert_eq!(judged.outcome, Outcome::Fail("no".into()));
    assert_eq!(judged.audit_annotations, [("name".into(), "web".into())].into());
}

#[test]
fn the_strongest_action_counts() {
    for (actions, expected) in [
        (json!(null), PolicyAction::Deny),
        (json!(["Audit"]), PolicyAction::Audit),
        (json!(["Audit", "Warn"]), PolicyAction::Warn),
        (json!(["Warn", "Deny"]), PolicyAction::Deny),
    ] {
        assert_eq!(policy("ValidatingPolicy", json!({"validationActions": actions})).action(), expected);
    }
}

#[test]
fn evaluation_settings_say_which_calls_a_policy_asks_for() {
    let off = json!({"enabled": false});
    let rule = Admits::writes("", ["secrets"]).version("v1").no_pod_templates();
    let rule = rule.operations(["CREATE", "UPDATE", "DELETE", "CONNECT"]);
    let [validating, mutating] = [AdmissionPhase::Validate, AdmissionPhase::Mutate].map(|it| rule.clone().only_in(it));
    let existing = json!({"mutateExisting": {"enabled": true}});
    for (kind, spec, expected) in [
        ("ValidatingPolicy", json!({}), Some(validating.clone())),
        ("ValidatingPolicy", json!({"evaluation": {"admission": off}}), Some(validating.audit_only())),
        ("ValidatingPolicy", json!({"evaluation": {"admission": off, "background": off}}), None),
        ("ValidatingPolicy", json!({"evaluation": {"mode": "JSON"}}), None),
        ("MutatingPolicy", json!({"evaluation": existing}), Some(mutating.clone().once())),
        ("MutatingPolicy", json!({"reinvocationPolicy": "IfNeeded"}), Some(mutating)),
        ("MutatingPolicy", json!({"evaluation": {"admission": off}}), None),
        ("MutatingPolicy", json!({"evaluation": existing, "targetMatchConstraints": rules("", "pods")}), None),
        ("GeneratingPolicy", json!({}), None),
    ] {
        let policy = policy(kind, over(json!({"matchConstraints": rules("", "secrets")}), spec.clone()));
        assert_eq!(policy.admits(), Vec::from_iter(expected), "{kind} {spec}");
    }
}
