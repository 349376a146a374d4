use super::*;

/// The value as CEL prints it in a list, or the error.
fn evaluate(kind: &'static str, expression: &str) -> String {
    let validation = json!({"expression": "false", "messageExpression": format!("'%s'.format([[dyn({expression})]])")});
    let judged = judge_with(policy(kind, json!({"validations": [validation]})), Vec::new(), &pod());
    let printed = judged.strip_prefix("fail: [").and_then(|rest| rest.strip_suffix(']'));
    printed.map_or_else(|| judged.replace("fail: failed to evaluate message expression", "error"), String::from)
}

#[track_caller]
fn assert_answers(kind: &'static str, cases: &[(&str, &str)]) {
    let answered = cases.iter().map(|(expression, expected)| (expression, expected, evaluate(kind, expression)));
    let wrong = Vec::from_iter(answered.filter(|(_, expected, answer)| *expected != answer));
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn resource_gets_and_lists() {
    assert_answers(
        "ValidatingPolicy",
        &[
            ("resource.Get('v1', 'configmaps', 'bank', 'limits').data.most", r#""9""#),
            ("resource.Get('v1', 'namespaces', '', request.namespace).metadata.labels.tier", r#""gold""#),
            ("resource.Get(resource.ToGVR('v1', 'ConfigMap'), 'shop', 'limits').data.most", r#""2""#),
            (
                "resource.Get('v1', 'configmaps', 'shop', 'x')",
                r#"error: failed to get resource: configmaps "x" not found"#,
            ),
            (
                "resource.Get('v1', 'configmaps', 'shop', '../../bank/configmaps/limits')",
                r#"error: failed to get resource: configmaps "../../bank/configmaps/limits" not found"#,
            ),
            ("resource.List('v1', 'configmaps', '').items.map(it, it.data.most)", r#"["9", "2", "0"]"#),
            ("resource.List('v1', 'configmaps', 'shop').items.size()", "2"),
            ("resource.List('v1', 'configmaps', 'none').kind", r#""ConfigMapList""#),
            (
                "resource.List('v1', 'configmaps', 'shop', {'for': 'pods'}).items.map(it, it.metadata.name)",
                r#"["limits"]"#,
            ),
            ("resource.List(resource.ToGVR('v1', 'ConfigMap'), '', {'for': 'pods'}).items.size()", "2"),
            ("resource.List('a.example/v1', 'bees', '')", "error: failed to list resource: bees resource not found"),
            ("resource.ToGVR('toys.example/v1', 'Robot') == resource.ToGVR('toys.example/v1', 'Robot')", "true"),
            ("resource.ToGVR('v1', 'Bee')", r#"error: no matches for kind "Bee" in version "v1""#),
            ("resource.List('v1', 'secrets', 'shop').items.map(it, it.metadata.name)", r#"["key"]"#),
            (
                "resource.List('v1', 'secrets', 'shop').items.exists(it, has(it.data.key))",
                "error: only the name, labels and annotations of a Secret can be read for a request or an audit",
            ),
        ],
    );
}

#[test]
fn a_field_of_a_secret_that_was_not_read_is_neither_there_nor_absent() {
    let of_secret = |it: &str| format!("cel.bind(it, resource.Get('v1', 'secrets', 'shop', 'key'), {it})");
    assert_eq!(evaluate("ValidatingPolicy", &of_secret("dyn(it) != null && !has(it.metadata.labels)")), "true");
    for look in
        ["has(it.metadata.ownerReferences)", "it.metadata.?generateName.hasValue() || true", "has(it.type)", "it == it"]
    {
        let answer = evaluate("ValidatingPolicy", &of_secret(look));
        assert!(answer.ends_with("can be read for a request or an audit"), "{look}: {answer}");
    }
}

#[test]
fn text_from_an_object_cannot_add_to_a_selector() {
    let answer = evaluate("ValidatingPolicy", "resource.List('v1', 'configmaps', '', {'for': 'pods,!other'})");
    assert!(answer.starts_with("error: failed to list resource: "), "{answer}");
}

#[test]
fn a_namespaced_policy_reads_only_in_its_namespace() {
    const REFUSED: &str = "error: a policy in the namespace shop may not read configmaps outside it";
    assert_answers(
        "NamespacedValidatingPolicy",
        &[
            ("resource.Get('v1', 'configmaps', 'limits').data.most", r#""2""#),
            ("resource.Get('v1', 'configmaps', 'shop', 'limits').data.most", r#""2""#),
            ("resource.Get(resource.ToGVR('v1', 'ConfigMap'), 'limits').data.most", r#""2""#),
            ("resource.List('v1', 'configmaps').items.size()", "2"),
            ("resource.List('v1', 'configmaps', {'for': 'pods'}).items.size()", "1"),
            ("resource.List(resource.ToGVR('v1', 'ConfigMap')).items.size()", "2"),
            ("resource.Get('v1', 'configmaps', 'bank', 'limits')", REFUSED),
            ("resource.Get('v1', 'configmaps', 'bank', 'absent')", REFUSED),
            ("resource.Get(resource.ToGVR('v1', 'ConfigMap'), 'ba' + 'nk', 'limits')", REFUSED),
            ("resource.List('v1', 'configmaps', '')", REFUSED),
            ("resource.List('v1', 'configmaps', 'bank', {'for': 'pods'}).size() > 0 || true", REFUSED),
            (
                "resource.Get('v1', 'namespaces', 'bank')",
                "error: a policy in the namespace shop may not read namespaces outside it",
            ),
            ("resource.List('v1', 'nodes')", "error: a policy in the namespace shop may not read nodes outside it"),
        ],
    );
}

#[test]
fn no_operator_passes_over_a_read_that_fails() {
    let policy = policy("ValidatingPolicy", requiring("resource.List('v1', 'services', '').items.size() == 0 || true"));
    let judged = ask(&pod(), move |cx, request| policy.validate(cx, request, &[]));
    assert!(matches!(judged, Err(error::Error::Read(_))), "{judged:?}");
}

#[test]
fn image_gives_the_parts_of_a_reference() {
    let digest = format!("sha256:{}", "a".repeat(64));
    for (reference, expected) in [
        ("nginx", "index.docker.io library/nginx latest latest  false".into()),
        ("docker.io/team/app:1", "index.docker.io team/app 1 1  false".into()),
        ("localhost:5000/app", "localhost:5000 app latest latest  false".into()),
        (&format!("registry.example/app:1@{digest}"), format!("registry.example app {digest}  {digest} true")),
    ] {
        let parts = "[i.registry(), i.repository(), i.identifier(), i.tag(), i.digest(), string(i.containsDigest())]";
        let answer = evaluate("ValidatingPolicy", &format!("cel.bind(i, image('{reference}'), {parts}.join(' '))"));
        assert_eq!(answer, format!("{expected:?}"));
    }
    assert_answers(
        "ValidatingPolicy",
        &[
            (
                "[isImage('nginx'), isImage('app:'), isImage('App'), isImage('app@sha256:12')]",
                "[true, false, false, false]",
            ),
            ("image('app:')", "error: could not parse reference: app:"),
            ("image('nginx') == image('docker.io/library/nginx:latest')", "true"),
            ("['nginx'].all(image, image(image).tag() == 'latest' && image.startsWith('n'))", "true"),
        ],
    );
}

#[test]
fn user_and_time() {
    assert_answers(
        "ValidatingPolicy",
        &[
            ("[parseServiceAccount('system:serviceaccount:a:b')].map(it, it.Namespace + it.Name)", r#"["ab"]"#),
            ("parseServiceAccount('system:serviceaccount:a').Name + parseServiceAccount('a:b').Namespace", r#""""#),
            ("string(time.now())", r#""2025-03-05T10:11:12Z""#),
            ("string(time.truncate(time.now(), duration('1h')))", r#""2025-03-05T10:00:00Z""#),
            ("string(time.truncate(time.now(), duration('168h')))", r#""2025-03-03T00:00:00Z""#),
            ("time.truncate(time.now(), duration('0s')) == time.now()", "true"),
            ("time.toCron(timestamp('2025-03-02T10:11:12+02:00'))", r#""11 10 2 3 0""#),
        ],
    );
}

#[test]
fn data_is_hashed_parsed_and_reshaped() {
    assert_answers(
        "ValidatingPolicy",
        &[
            (
                "[md5('a'), sha1('a'), sha256('a')].map(it, it.substring(0, 8))",
                r#"["0cc175b9", "86f7e437", "ca978112"]"#,
            ),
            ("type(json.unmarshal('{\"a\": [1]}').a[0]) == double", "true"),
            ("yaml.parse('a: [yes, 010]').a == [dyn(true), dyn(8.0)]", "true"),
            (
                "[math.round(2.345, 2) == 2.35, math.round(1234.5, -2) == 1200.0, math.round(2.5) == 3.0]",
                "[true, true, true]",
            ),
            ("listObjToMap([{'k': 'a'}, {'k': 'b'}], [{'v': 1}, {'w': 2}], 'k', 'v')", r#"{"a":1, "b":null}"#),
            ("listObjToMap([{'k': 'a'}], [], 'k', 'v')", "error: listObjToMap must take lists of equal length"),
            ("listObjToMap([{'k': 1}], [{}], 'k', 'v')", "error: listObjToMap: a key is not a string"),
            (
                "random().matches('^[0-9a-z]{8}$') && random('x[ab]{3}').matches('^x[ab]{3}$') && random() != random()",
                "true",
            ),
        ],
    );
    for expression in ["json.unmarshal('{')", "yaml.parse('a: [')", "x509.decode('a')"] {
        let answer = evaluate("ValidatingPolicy", expression);
        assert!(answer.starts_with("error: ") && !answer.contains("spec.validations"), "{expression}: {answer}");
    }
}
