use super::*;

fn exception(name: &str, spec: Value) -> CelException {
    let references = json!({"policyRefs": [{"kind": "ValidatingPolicy", "name": "p"}]});
    CelException::compile(&filed("PolicyException", name, over(references, spec)))
}

#[test]
fn an_exception_skips_the_policy_that_it_names_where_its_conditions_hold() {
    const SKIP: &str = "skip: rule is skipped due to policy exception: shop/e";
    let naming = |kind, name| json!({"policyRefs": [{"kind": kind, "name": name}]});
    for (spec, expected) in [
        (json!({}), SKIP),
        (json!({"reportResult": "pass"}), "pass"),
        (naming("ValidatingPolicy", "pp"), "fail: no"),
        (naming("NamespacedValidatingPolicy", "p"), "fail: no"),
        (only_if("object.metadata.name == 'web' && namespaceObject.metadata.labels.tier == 'gold'"), SKIP),
        (only_if("object.metadata.name == 'db'"), "fail: no"),
        (only_if("resource.Get('v1', 'configmaps', 'shop', 'limits').data.most == '2'"), SKIP),
        // None of these can be evaluated.
        (only_if("resource.Get('v1', 'configmaps', 'bank', 'limits').data.most == '9' || true"), "fail: no"),
        (only_if("object.x == 1"), "fail: no"),
        (only_if("nonsense"), "fail: no"),
        (json!({"matchCondition": []}), "fail: no"),
    ] {
        let policy = policy("ValidatingPolicy", requiring("false"));
        assert_eq!(judge_with(policy, vec![exception("e", spec.clone())], &pod()), expected, "{spec}");
    }
}

#[test]
fn images_and_values_are_shown_to_the_policy() {
    let allowed = "object.spec.containers[0].image in exceptions.allowedImages && 'x' in exceptions.allowedValues";
    let (images, values) = (json!({"images": ["nginx"]}), json!({"allowedValues": ["x"]}));
    for (specs, expected) in [
        (vec![], "fail: no"),
        (vec![images.clone()], "fail: no"),
        (vec![images.clone(), values.clone()], "pass"),
        (vec![images.clone(), over(values, only_if("false"))], "fail: no"),
        (vec![images, json!({})], "skip: rule is skipped due to policy exception: shop/e"),
    ] {
        let exceptions = specs.into_iter().map(|spec| exception("e", spec)).collect();
        assert_eq!(judge_with(policy("ValidatingPolicy", requiring(allowed)), exceptions, &pod()), expected);
    }
}

#[test]
fn an_exception_sees_a_controller_as_it_is_and_holds_for_a_broken_policy() {
    let exceptions = vec![exception("e", only_if("object.metadata.labels.app == 'outer'"))];
    let judged = judge_with(policy("ValidatingPolicy", requiring("nonsense")), exceptions, &deployment());
    assert_eq!(judged, "skip: rule is skipped due to policy exception: shop/e");
}

#[test]
fn a_fault_is_named() {
    for (spec, expected) in [
        (json!({"policyRefs": []}), "spec.policyRefs: is required"),
        (json!({"reportResult": "fail"}), "spec.reportResult: must be skip or pass"),
        (only_if("1"), "spec.matchConditions[0].expression: must evaluate to bool but got int"),
    ] {
        assert_eq!(exception("e", spec).fault().unwrap().to_string(), expected);
    }
}
