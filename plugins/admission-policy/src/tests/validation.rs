use super::*;

fn limited() -> Value {
    let validation = json!({"expression": "false", "messageExpression": "'at most ' + params.data.most"});
    json!({"paramKind": {"apiVersion": "v1", "kind": "ConfigMap"}, "validations": [validation]})
}

fn limit(most: &str) -> Value {
    json!({"metadata": {"labels": {"role": "limit"}}, "data": {"most": most}})
}

#[test]
fn a_refusal_and_a_warning_are_worded_as_the_api_servers() {
    let policy = json!({"validations": [{"expression": "false", "message": "no", "reason": "Forbidden"}]});
    let ruling = Fixture::with(policy.clone(), json!({})).rule_on(&pod());
    assert_eq!(ruling.refusal().unwrap(), "ValidatingAdmissionPolicy 'p' with binding 'b' denied request: no");
    let result = &ruling.results[0];
    assert_eq!((&*result.policy, &*result.rule, result.code, &*result.reason), ("p", "b", Some(403), "Forbidden"));

    let ruling = Fixture::with(policy, json!({"validationActions": ["Warn"]})).rule_on(&pod());
    assert_eq!(ruling.refusal(), None);
    assert_eq!(ruling.all_warnings(), ["Validation failed for ValidatingAdmissionPolicy 'p' with binding 'b': no"]);
}

#[test]
fn a_failure_follows_the_failure_policy_and_the_bindings_action() {
    const ERROR: &str = "expression 'object.absent == 1' resulted in error: no such key: absent";
    for (failure_policy, action, expected) in
        [("Fail", "Deny", "Deny"), ("Fail", "Warn", "Warn"), ("Ignore", "Deny", "Audit")]
    {
        let validations = json!([{"expression": "object.absent == 1"}, {"expression": "false", "message": "no"}]);
        let policy = json!({"failurePolicy": failure_policy, "validations": validations});
        let results = Fixture::with(policy, json!({"validationActions": [action]})).results(&pod());
        assert_eq!(results, [format!("p Fail/{action}: no"), format!("p Error/{expected}: {ERROR}")]);
    }
}

#[test]
fn a_policy_whose_condition_is_false_says_nothing() {
    let conditions = json!([{"name": "only-db", "expression": "request.name == 'db'"}]);
    let fixture = Fixture::with(over(requiring("false"), json!({"matchConditions": conditions})), json!({}));
    assert_eq!(fixture.results(&pod()), [""; 0]);
    assert_eq!(fixture.results(&creation(json!({"metadata": {"name": "db"}}))), ["p Fail/Deny: no"]);
}

#[test]
fn audit_annotations_are_recorded() {
    let annotations = json!([
        {"key": "who", "valueExpression": "string(object.metadata.name)"},
        {"key": "nothing", "valueExpression": "null"},
    ]);
    let policy = over(requiring("false"), json!({"auditAnnotations": annotations}));
    let ruling = Fixture::with(policy, json!({"validationActions": ["Audit"]})).rule_on(&pod());
    assert!(!ruling.refuses() && ruling.all_warnings().is_empty());
    let recorded = &ruling.results[0].audit_annotations;
    assert_eq!((recorded.len(), &*recorded["who"]), (2, "web"));
    let failure =
        json!({"message": "no", "policy": "p", "binding": "b", "expressionIndex": 0, "validationActions": ["Audit"]});
    assert_eq!(recorded["validation_failure"], json!([failure]).to_string());
}

#[test]
fn parameters_come_from_the_requests_namespace_unless_one_is_named() {
    for (param_ref, expected, self_contained) in [
        (json!({"name": "limit"}), &["at most 1"][..], true),
        (json!({"name": "limit", "namespace": "ops"}), &["at most 3"], false),
        (json!({"selector": {"matchLabels": {"role": "limit"}}}), &["at most 1", "at most 2"], true),
    ] {
        let mut fixture = Fixture::with(limited(), json!({"paramRef": param_ref}));
        for (namespace, name, most) in [("shop", "limit", "1"), ("shop", "second", "2"), ("ops", "limit", "3")] {
            fixture.put(&Kind::CONFIG_MAP.at(namespace, name), limit(most));
        }
        fixture.put(&Kind::CONFIG_MAP.at("shop", "unlabelled"), json!({})).settle();
        let results = fixture.rule_on(&pod()).results;
        assert_eq!(Vec::from_iter(results.iter().map(|result| &result.message)), expected);
        assert_eq!(results[0].self_contained, self_contained);
    }
}

#[test]
fn parameters_in_a_file_win_and_need_no_namespace() {
    let mut fixture = Fixture::with(limited(), json!({"paramRef": {"name": "limit"}}));
    fixture.put(&Kind::CONFIG_MAP.at("shop", "limit"), limit("99"));
    fixture.put(&Kind::CONFIG_MAP.in_source(FILES).named("limit"), limit("1")).settle();
    assert_eq!(fixture.results(&pod()), ["p Fail/Deny: at most 1"]);
}

#[test]
fn missing_parameters_refuse_whatever_the_action_unless_they_may_be_missing() {
    let with = |action: &str, review: &Review| {
        let param_ref = json!({"name": "limit", "parameterNotFoundAction": action});
        Fixture::with(limited(), json!({"paramRef": param_ref, "validationActions": ["Warn"]})).results(review).join("")
    };
    assert_eq!(with("Allow", &pod()), "");
    assert!(with("Deny", &pod()).starts_with("p Error/Deny: failed to configure binding: no params found"));
    let node = creation(json!({"kind": "Node", "metadata": {"namespace": ""}}));
    assert!(with("Allow", &node).contains("cannot use namespaced paramRef"));
}

#[test]
fn parameters_that_may_be_missing_hide_no_mistake() {
    let node = creation(json!({"kind": "Node", "metadata": {"namespace": ""}}));
    for (api_version, kind, review, cause) in [
        ("v1", "Configmap", pod(), "failed to find resource referenced by paramKind"),
        ("example.com/v1", "Limti", pod(), "failed to find resource referenced by paramKind"),
        ("example.com/v1", "Limit", node, "cannot use namespaced paramRef"),
    ] {
        let policy = over(limited(), json!({"paramKind": {"apiVersion": api_version, "kind": kind}}));
        let mut fixture =
            Fixture::with(policy, json!({"paramRef": {"name": "limit", "parameterNotFoundAction": "Allow"}}));
        fixture.put(&Kind::kubernetes("example.com", "Limit").at("shop", "limit"), limit("1")).settle();
        assert!(fixture.results(&review).join("").contains(cause), "{kind}");
    }
}

#[test]
fn a_kind_of_parameters_that_has_no_objects_is_known_by_its_crd() {
    let policy = over(limited(), json!({"paramKind": {"apiVersion": "example.com/v1", "kind": "Limit"}}));
    let mut fixture = Fixture::with(policy, json!({"paramRef": {"name": "limit", "parameterNotFoundAction": "Allow"}}));
    for (version, faults) in [("v2", 1), ("v1", 0)] {
        let spec = json!({"group": "example.com", "names": {"kind": "Limit"}, "versions": [{"name": version, "served": true}]});
        fixture.put(&Kind::CRD.named("limits.example.com"), json!({"spec": spec})).settle();
        assert_eq!(
            (fixture.results(&pod()).len(), fixture.problems().len()),
            (faults, faults),
            "{:?}",
            fixture.problems()
        );
    }
}

#[test]
fn a_namespace_that_is_not_known_fails_a_request_and_is_bare_offline() {
    let mut fixture = Fixture::with(requiring("!('frozen' in namespaceObject.metadata.labels)"), json!({}));
    assert_eq!(fixture.results(&pod()), [r#"p Error/Deny: namespaces "shop" not found"#]);
    assert_eq!(fixture.results(&offline(pod())), ["p passes"]);
    fixture.put(&Kind::NAMESPACE.named("shop"), json!({"metadata": {"labels": {"frozen": ""}}})).settle();
    assert_eq!(fixture.results(&pod()), ["p Fail/Deny: no"]);
}
