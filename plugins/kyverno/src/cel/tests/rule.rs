use reeve_sdk::{Fault, Field};

use super::*;
use crate::cel::CelRule;

fn compile(cel: Value, fields: Value, is_generated: bool) -> Result<CelRule, Fault> {
    let rule = over(json!({"validate": {"message": "of the rule", "cel": cel}}), fields);
    CelRule::compile(&Field::new("rule", &rule), is_generated)
}

fn evaluate(rule: Result<CelRule, Fault>, confined: Option<&'static str>, review: &Review) -> String {
    let rule = rule.unwrap();
    described(ask(review, move |cx, request| rule.evaluate(cx, request, confined)).map(Some))
}

fn expecting(expression: &str) -> Value {
    json!({"expressions": [{"expression": expression}]})
}

#[test]
fn expressions_are_judged_with_kyvernos_messages() {
    let preconditions = |expression| json!({"celPreconditions": [{"name": "c", "expression": expression}]});
    let with = |fields| json!({"expressions": [over(json!({"expression": "false", "message": "its own"}), fields)]});
    for (cel, fields, expected) in [
        (expecting("namespaceObject.metadata.labels.tier == 'gold'"), json!({}), "pass"),
        (expecting("false"), json!({}), "fail: of the rule"),
        (with(json!({})), json!({}), "fail: its own"),
        (with(json!({"messageExpression": "request.name"})), json!({}), "fail: web"),
        (with(json!({"messageExpression": "string(object.x)"})), json!({}), "fail: its own"),
        (with(json!({"messageExpression": "nonsense"})), json!({}), "fail: its own"),
        (expecting("object.x == 1"), json!({}), "fail: expression 'object.x == 1' resulted in error: no such key: x"),
        (expecting("false"), preconditions("object.kind == 'Node'"), "skip: cel preconditions not met"),
        (expecting("false"), preconditions("object.kind == 'Pod'"), "fail: of the rule"),
    ] {
        assert_eq!(evaluate(compile(cel.clone(), fields, false), None, &pod()), expected, "{cel}");
    }
}

#[test]
fn a_generated_rule_sees_the_pod_template() {
    for review in [deployment(), cron_job()] {
        let rule =
            compile(expecting("has(object.spec.containers) && object.metadata.labels.app == 'web'"), json!({}), true);
        assert_eq!(evaluate(rule, None, &review), "pass");
    }
    assert_eq!(
        evaluate(compile(expecting("has(object.spec.template)"), json!({}), false), None, &deployment()),
        "pass"
    );
}

#[test]
fn parameters_are_found_and_a_policys_stay_in_its_namespace() {
    let error = |cause: &str| format!("error: error in parameterized resource: {cause}");
    let outside = |kind| error(&format!("a policy in the namespace shop may not read a {kind} outside it"));
    for (kind, reference, confined, expected) in [
        ("ConfigMap", json!({"name": "limits"}), Some("shop"), "pass".into()),
        ("ConfigMap", json!({"name": "limits", "namespace": "bank"}), None, "pass".into()),
        ("ConfigMap", json!({"selector": {"matchLabels": {"for": "pods"}}}), None, "pass".into()),
        ("ConfigMap", json!({"selector": {}}), None, "fail: of the rule".into()),
        ("ConfigMap", json!({"name": "x", "parameterNotFoundAction": "Allow"}), None, "pass".into()),
        ("ConfigMap", json!({"name": "x"}), None, error("no params found")),
        (
            "ConfigMop",
            json!({"name": "x", "parameterNotFoundAction": "Allow"}),
            None,
            error("there is no kind ConfigMop"),
        ),
        ("ConfigMap", json!({"name": "limits", "namespace": "bank"}), Some("shop"), outside("ConfigMap")),
        ("Node", json!({"name": "first"}), Some("shop"), outside("Node")),
    ] {
        let parameters = json!({"paramKind": {"apiVersion": "v1", "kind": kind}, "paramRef": reference});
        let rule = compile(over(expecting("int(params.data.most) > 0"), parameters), json!({}), false);
        assert_eq!(evaluate(rule, confined, &pod()), expected, "{kind} {reference}");
    }
}

#[test]
fn a_fault_names_the_field_of_the_rule() {
    let named = json!([{"name": "a", "expression": "x"}]);
    for (cel, fields, expected) in [
        (json!({}), json!({}), "rule.validate.cel.expressions"),
        (json!({"expression": []}), json!({}), "rule.validate.cel.expression"),
        (expecting("image('a').tag() == ''"), json!({}), "rule.validate.cel.expressions[0].expression"),
        (expecting("params.a == 1"), json!({}), "rule.validate.cel.paramKind"),
        (over(expecting("true"), json!({"variables": named})), json!({}), "rule.validate.cel.variables[0].expression"),
        (expecting("true"), json!({"celPreconditions": named}), "rule.celPreconditions[0].expression"),
    ] {
        assert_eq!(compile(cel, fields, false).err().unwrap().field, expected);
    }
    let fault = compile(expecting("authorizer.path('/').check('get').allowed()"), json!({}), false).err().unwrap();
    assert_eq!(fault.reason, error::UNSUPPORTED);
}
