use super::*;

const LABEL: &str = "Object{metadata: Object.metadata{labels: {'by': request.name}}}";

fn config_map(namespace: &str) -> Review {
    creation(json!({"kind": "ConfigMap", "metadata": {"name": "limits", "namespace": namespace}}))
}

fn for_existing(kind: &'static str, fields: Value) -> CelPolicy {
    let spec = json!({"evaluation": {"mutateExisting": {"enabled": true}}, "mutations": [applying(LABEL)]});
    policy(kind, over(spec, fields))
}

#[test]
fn each_mutation_sees_what_those_before_it_did() {
    let spec = json!({
        "variables": [{"name": "count", "expression": "object.spec.containers.size()"}],
        "mutations": [
            applying("Object{spec: Object.spec{containers: [Object.spec.containers{name: 'n' + string(variables.count)}]}}"),
            patching("[JSONPatch{op: 'add', path: '/metadata/labels/' + jsonpatch.escapeKey('a/b'), value: string(variables.count)}]"),
        ],
    });
    let mutated = mutate(spec, &pod()).unwrap();
    assert_eq!(mutated.at("spec.containers"), &json!([{"name": "main", "image": "nginx"}, {"name": "n1"}]));
    assert_eq!(mutated.at("metadata.labels"), &json!({"app": "web", "a/b": "2"}));
}

#[test]
fn a_mutation_that_fails_fails_the_policy() {
    for (mutation, expected) in [
        (applying("Object{spec: Object.spec{hostname: object.x}}"), "no such key: x"),
        (applying("Object{spec: Object.spec{hostnme: 'a'}}"), ".spec.hostnme: field not declared in schema"),
        (applying("Object{spec: Object.spec{tolerations: [Object.spec.tolerations{key: 'a'}]}}"), ".spec.tolerations"),
        (
            patching("[JSONPatch{op: 'add', path: '/metadata/annotations/a', value: 'b'}]"),
            r#""/metadata/annotations/a""#,
        ),
    ] {
        let error = mutate(json!({"mutations": [applying(LABEL), mutation]}), &pod()).unwrap_err();
        assert!(error.starts_with("error: spec.mutations[1]: ") && error.ends_with(expected), "{error}");
    }
}

#[test]
fn a_policy_applies_only_where_its_conditions_hold() {
    let spec = |condition| over(json!({"mutations": [applying("Object{}")]}), only_if(condition));
    assert_eq!(mutate(spec("false"), &pod()), Err("skip: match conditions not met".into()));
    assert_eq!(mutate(spec("true"), &pod()).ok(), pod().parse().unwrap());
    assert_eq!(mutate(spec("true"), &config_map("shop")), Err("no match".into()));
}

#[test]
fn a_custom_resource_is_merged_by_its_definition_if_there_is_one() {
    let mutation = applying("Object{spec: Object.spec{parts: ['leg']}}");
    let spec = json!({"matchConstraints": rules("toys.example", "*"), "mutations": [mutation]});
    for (kind, expected) in [("Robot", json!(["arm", "leg"])), ("Doll", json!(["leg"]))] {
        let review = creation(json!({"apiVersion": "toys.example/v1", "kind": kind, "spec": {"parts": ["arm"]}}));
        assert_eq!(mutate(spec.clone(), &review).unwrap().at("spec.parts"), &expected);
    }
}

#[test]
fn an_existing_object_is_mutated_if_it_is_a_target() {
    let on_delete = json!({"resourceRules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["DELETE"]}]});
    let gold = over(rules("", "configmaps"), json!({"namespaceSelector": {"matchLabels": {"tier": "gold"}}}));
    let targets = |constraints: &Value| json!({"targetMatchConstraints": constraints});
    for (kind, fields, target, expected) in [
        ("MutatingPolicy", json!({"matchConstraints": on_delete}), config_map("shop"), Ok("web")),
        ("MutatingPolicy", json!({}), deployment(), Err("no match")),
        ("MutatingPolicy", targets(&gold), config_map("shop"), Ok("web")),
        ("MutatingPolicy", targets(&gold), config_map("bank"), Err("no match")),
        ("MutatingPolicy", targets(&gold), pod(), Err("no match")),
        (
            "MutatingPolicy",
            over(targets(&gold), only_if("object.kind == 'Pod'")),
            config_map("shop"),
            Err("skip: match conditions not met"),
        ),
        ("NamespacedMutatingPolicy", targets(&on_delete), config_map("shop"), Ok("web")),
        ("NamespacedMutatingPolicy", targets(&on_delete), config_map("bank"), Err("no match")),
    ] {
        let policy = for_existing(kind, fields.clone());
        let mutated = changed(ask(&target, move |cx, target| {
            let trigger = pod();
            policy.mutate_target(cx, target, &Request::new(&trigger, &trigger.extras().unwrap()), &[])
        }));
        let label = mutated.as_ref().map(|object| object.at("metadata.labels.by").text()).map_err(String::as_str);
        assert_eq!(label, expected, "{kind} {fields}");
    }
}

#[test]
fn a_policy_with_targets_of_its_own_leaves_its_trigger_alone() {
    for (review, condition, is_trigger) in
        [(pod(), "true", true), (pod(), "false", false), (deployment(), "true", false)]
    {
        let fields = over(json!({"targetMatchConstraints": rules("", "configmaps")}), only_if(condition));
        let policy = for_existing("MutatingPolicy", fields);
        let answers = ask(&review, move |cx, request| {
            (policy.is_triggered_by(cx, request), policy.mutate(cx, request, request.object().unwrap(), &[]))
        });
        assert_eq!(answers, (Ok(is_trigger), Ok(None)));
    }
}

#[test]
fn an_expression_gives_targets() {
    let config_maps = |names: &[&str]| Vec::from_iter(names.iter().map(|name| Kind::CONFIG_MAP.at("shop", *name)));
    for (expression, expected) in [
        ("resource.Get('v1', 'configmaps', object.metadata.namespace, 'other')", Some(config_maps(&["other"]))),
        ("resource.List('v1', 'configmaps', 'shop')", Some(config_maps(&["limits", "other"]))),
        ("object.metadata", None),
    ] {
        let policy = for_existing("MutatingPolicy", json!({"targetMatchConstraints": {"expression": expression}}));
        let given = ask(&pod(), move |cx, request| policy.given_targets(cx, request));
        assert_eq!(given.ok().flatten(), expected, "{expression}");
    }
}
