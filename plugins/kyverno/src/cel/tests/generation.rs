use super::*;
use crate::{cel::Generated, context::Need};

const NOTE: &str = "{'apiVersion': dyn('v1'), 'kind': dyn('ConfigMap'), 'metadata': dyn({'name': request.name})}";
const A_NODE: &str = "{'apiVersion': dyn('v1'), 'kind': dyn('Node'), 'metadata': dyn({'name': 'n'})}";

fn generating(kind: &'static str, expression: &str) -> CelPolicy {
    let variables = json!([
        {"name": "limits", "expression": "resource.Get('v1', 'configmaps', 'shop', 'limits')"},
        {"name": "namespaces", "expression": "resource.List('v1', 'namespaces', '').items"},
    ]);
    let expression = expression.replace("NOTE", NOTE).replace("NODE", A_NODE);
    policy(kind, json!({"variables": variables, "generate": [{"expression": expression}]}))
}

/// Each object as `NAMESPACE/NAME`, with `<NAMESPACE` after a clone. Or else the error.
fn generated(kind: &'static str, expression: &str) -> String {
    let policy = generating(kind, expression);
    match ask(&pod(), move |cx, request| policy.generate(cx, request, &[])) {
        Ok(Some(Generated::Objects(objects))) => Vec::from_iter(objects.into_iter().map(|it| {
            let source = it.source.map(|source| format!("<{}", source.namespace)).unwrap_or_default();
            format!("{}/{}{source}", it.object.at("metadata.namespace").text(), it.object.at("metadata.name").text())
        }))
        .join(" "),
        Err(error) => error.to_string(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn what_is_given_to_apply_is_generated() {
    const FAILED: &str = "failed to generate resources";
    for (expression, expected) in [
        ("generator.Apply('bank', [NOTE])", "bank/web"),
        ("generator.Apply('bank', []) && generator.Apply('bank', [NODE])", "/n"),
        ("false && generator.Apply('bank', [NOTE])", ""),
        ("variables.namespaces.all(it, generator.Apply(it.metadata.name, [NOTE]))", "bank/web shop/web"),
        ("generator.Apply('bank', [variables.limits])", "bank/limits<shop"),
        ("generator.Apply('bank', [resource.List('v1', 'configmaps', 'shop')])", "bank/limits<shop bank/other<shop"),
        (
            "generator.Apply('bank', [NOTE]) && generator.Apply('bank', [resource.Get('v1', 'configmaps', 'shop', 'x')])",
            r#"spec.generate[0]: failed to get resource: configmaps "x" not found"#,
        ),
        (
            "generator.Apply('bank', [{'apiVersion': 'v1', 'kind': 'Pod'}]) || true",
            &format!("{FAILED}: an object has no metadata.name"),
        ),
    ] {
        assert_eq!(generated("GeneratingPolicy", expression), expected, "{expression}");
    }
}

#[test]
fn a_secret_is_never_copied_with_its_values_masked() {
    let generate = json!([{"expression": "generator.Apply('bank', [object])"}]);
    let policy = policy("GeneratingPolicy", json!({"matchConstraints": rules("", "secrets"), "generate": generate}));
    let secret = creation(json!({"kind": "Secret", "data": {"key": "c2VjcmV0"}}));
    let error = ask(&secret, move |cx, request| policy.generate(cx, request, &[])).unwrap_err().to_string();
    assert!(error.ends_with("hidden from a plugin without the verb `reveal`"), "{error}");
}

#[test]
fn a_secret_is_read_whole_even_for_a_request_that_was_recorded_in_admission() {
    let policy = generating("GeneratingPolicy", "resource.Get('v1', 'secrets', 'shop', 'key').kind == 'Secret'");
    // These cases run in `admit`, where the host refuses just that read.
    let generated = ask(&pod(), move |cx, request| policy.generate(cx, request, &[]));
    assert!(matches!(generated, Err(error::Error::Read(_))), "{generated:?}");
}

#[test]
fn a_namespaced_policy_generates_only_in_its_namespace() {
    let refused =
        |kind| format!("failed to generate resources: a policy in the namespace shop may not make a {kind} outside it");
    let elsewhere =
        "{'apiVersion': dyn('v1'), 'kind': dyn('Pod'), 'metadata': dyn({'name': 'a', 'namespace': 'bank'})}";
    for (expression, expected) in [
        ("generator.Apply('shop', [NOTE])", "shop/web".into()),
        (&format!("generator.Apply('shop', [{elsewhere}])"), "shop/a".into()),
        ("generator.Apply('bank', [NOTE]) || true", refused("ConfigMap")),
        ("generator.Apply('', [NOTE])", refused("ConfigMap")),
        ("generator.Apply('shop', [NODE])", refused("Node")),
        (
            "generator.Apply('shop', [resource.Get('v1', 'configmaps', 'bank', 'limits')])",
            "a policy in the namespace shop may not read configmaps outside it".into(),
        ),
    ] {
        assert_eq!(generated("NamespacedGeneratingPolicy", expression), expected, "{expression}");
    }
}

#[test]
fn a_policy_asks_to_write_only_the_kinds_that_reach_apply() {
    let plural = |plural: &str| Need::Resource { group: String::new(), plural: plural.into() };
    let with_data = "{'apiVersion': dyn('v1'), 'kind': dyn('Node'), 'spec': dyn([variables.limits.data, dyn(NOTE)])}";
    for (expression, expected) in [
        ("variables.namespaces.all(it, generator.Apply(it.metadata.name, [variables.limits]))", plural("configmaps")),
        ("resource.List('v1', 'secrets', 'a').items.all(it, generator.Apply('b', [it]))", plural("secrets")),
        ("generator.Apply('a', variables.namespaces.map(it, NOTE))", Need::Kind(Kind::CONFIG_MAP)),
        (&format!("generator.Apply('a', [{with_data}])"), Need::Kind(NODE)),
        ("generator.Apply('a', [{'small': NOTE}[request.name]])", Need::Kind(Kind::CONFIG_MAP)),
        ("generator.Apply('a', [{'kind': dyn('List'), 'items': dyn([NOTE])}])", Need::Kind(Kind::CONFIG_MAP)),
        ("generator.Apply('a', [object])", plural("pods")),
    ] {
        let policy = generating("GeneratingPolicy", expression);
        assert_eq!((policy.fault(), policy.writes()), (None, vec![expected]), "{expression}");
    }
}

#[test]
fn evaluation_settings_are_off_but_for_admission() {
    let settings = |evaluation| {
        let it = policy("GeneratingPolicy", json!({"evaluation": evaluation})).generation();
        [it.admission, it.synchronize, it.generate_existing, it.orphan_downstream]
    };
    assert_eq!(settings(json!({})), [true, false, false, false]);
    for (index, name) in ["synchronize", "generateExisting", "orphanDownstreamOnPolicyDelete"].into_iter().enumerate() {
        let expected = std::array::from_fn(|place| place == index + 1);
        assert_eq!(settings(json!({"admission": {"enabled": false}, name: {"enabled": true}})), expected);
    }
}
