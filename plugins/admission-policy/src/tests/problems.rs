use super::*;

#[track_caller]
fn assert_problem(fixture: &Fixture, words: &str) {
    let problems = fixture.problems();
    assert!(problems.iter().any(|problem| problem.contains(words)), "{words:?} is not in {problems:?}");
}

/// In the cluster it may read only policies and bindings.
fn with_narrow_grant() -> Fixture {
    let rules = [(FILES, "*".to_owned()), (KUBERNETES, format!("*.{GROUP}"))];
    let rules = rules.map(|(source, kinds)| json!({"source": source, "kinds": [kinds], "verbs": ["read"]}));
    Fixture(World::granted(json!({}), json!({"objects": rules})))
}

#[test]
fn a_broken_policy_is_named_and_fails_alone() {
    for (fields, problem) in [
        (requiring("true &&\n)"), "spec.validations[0].expression: line 2, column 1: "),
        (requiring("authorizer.path('/').check('get').allowed()"), "`authorizer` is unsupported"),
        (requiring("params.most > 1"), "spec.paramKind: is required"),
        (json!({"validation": []}), "spec.validation: is not one of the fields"),
        (json!({}), "spec.validations: is required"),
        (json!({"validations": [{"expression": "true", "reason": "Nope"}]}), "spec.validations[0].reason: must be"),
        (over(requiring("true"), json!({"failurePolicy": "ignore"})), "spec.failurePolicy: must be Fail or Ignore"),
    ] {
        let mut fixture = Fixture::with(fields, json!({}));
        fixture.bind(FILES, "p2", requiring("true"), json!({}));
        assert_problem(&fixture, problem);
        let results = fixture.results(&pod());
        assert!(results[0].starts_with("p Error/Deny: ") && results[0].contains(problem), "{results:?}");
        assert_eq!(results[1..], ["p2 passes"]);
    }
}

#[test]
fn an_unsupported_policy_keeps_to_its_conditions_and_its_failure_policy() {
    let conditions = json!([{"name": "only-db", "expression": "request.name == 'db'"}]);
    let fields = json!({"matchConditions": conditions, "failurePolicy": "Ignore"});
    let fixture = Fixture::with(over(requiring("authorizer == null"), fields), json!({}));
    assert_eq!(fixture.results(&pod()), [""; 0]);
    assert!(fixture.results(&creation(json!({"metadata": {"name": "db"}})))[0].starts_with("p Error/Audit: "));
}

#[test]
fn an_edit_that_does_not_compile_leaves_the_last_good_version_in_force() {
    let mut fixture = Fixture::with(requiring("false"), json!({}));
    fixture.put(&POLICY.named("p"), json!({"spec": requiring("tru")})).settle();
    assert_problem(&fixture, "undeclared reference to 'tru'");
    assert_eq!(fixture.results(&pod()), ["p Fail/Deny: no"]);
    fixture.restart().settle();
    assert_eq!(fixture.results(&pod()), ["p Fail/Deny: no"]);

    fixture.put(&POLICY.named("p"), json!({"spec": requiring("true")})).settle();
    assert_eq!((fixture.results(&pod()), fixture.problems()), (vec!["p passes".into()], vec![]));
}

#[test]
fn a_broken_binding_is_named_and_fails_what_its_policy_matches() {
    for (binding, problem) in [
        (json!({"validationActions": []}), "spec.validationActions: is required"),
        (json!({"validationActions": ["Deny", "Warn"]}), "must not have both Deny and Warn"),
        (json!({"paramRef": {"namespace": "ops"}}), "spec.paramRef: must have either a name or a selector"),
        (json!({"matchResources": {"namespaceSelecter": {}}}), "spec.matchResources.namespaceSelecter: is not one of"),
    ] {
        let fixture = Fixture::with(requiring("true"), binding);
        assert_problem(&fixture, problem);
        assert!(fixture.results(&pod())[0].starts_with("p Error/Deny: failed to configure binding: "));
    }
}

#[test]
fn a_file_that_has_no_effect_is_named() {
    let fixture = Fixture::with(requiring("true"), json!({"policyName": "typo"}));
    assert_problem(&fixture, "there is no policy named typo");
    assert_problem(&fixture, "no binding names it");

    let constraints = json!({"resourceRules": [rule(json!({"operations": ["create"]}))]});
    let fixture = Fixture::with(over(requiring("true"), json!({"matchConstraints": constraints})), json!({}));
    assert_problem(&fixture, "spec.matchConstraints.resourceRules[0].operations: must be among CREATE");
}

#[test]
fn parameters_that_are_not_granted_fail_only_their_policy() {
    let mut fixture = with_narrow_grant();
    let policy =
        over(requiring("params.open == true"), json!({"paramKind": {"apiVersion": "example.com/v1", "kind": "Limit"}}));
    fixture.bind(FILES, "p", policy, json!({"paramRef": {"name": "one"}}));
    fixture.bind(FILES, "p2", requiring("true"), json!({}));
    assert_problem(&fixture, "Limit.example.com");
    let results = fixture.results(&pod());
    assert!(results.len() == 2 && results[0].starts_with("p Error/Deny: ") && results[1] == "p2 passes", "{results:?}");

    fixture.put(&Kind::of(FILES, "example.com", "Limit").named("one"), json!({"open": true})).settle();
    assert_eq!((fixture.results(&pod()), fixture.problems()), (vec!["p passes".into(), "p2 passes".into()], vec![]));
}

#[test]
fn a_policy_on_the_values_of_secrets_asks_to_see_them() {
    let constraints = json!({"resourceRules": [rule(json!({"resources": ["secrets"]}))]});
    let policy = over(requiring("object.data.key != 'YQ=='"), json!({"matchConstraints": constraints}));
    let secret = creation(json!({"kind": "Secret", "data": {"key": "YQ=="}}));
    assert_eq!(Fixture::with(policy.clone(), json!({})).results(&secret), ["p Fail/Deny: no"]);

    let mut fixture = with_narrow_grant();
    fixture.bind(FILES, "p", policy, json!({}));
    assert_problem(&fixture, "reveal");
    assert!(fixture.results(&secret)[0].starts_with("p Error/Deny: "));
}
