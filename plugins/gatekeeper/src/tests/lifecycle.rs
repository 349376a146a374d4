//! What becomes of policies as they are added, broken and removed.

use super::*;

#[test]
fn a_template_gets_a_crd_and_its_constraints_get_rules_and_a_status() {
    let mut world = Fixture::empty();
    let (template, constraint) =
        (template("Owner", OWNER), constraint("Owner", "a", "match: {kinds: [{apiGroups: [batch], kinds: [Job]}]}"));
    world.apply([template.clone()]);
    let crd = world.get(&Kind::CRD.named("owner.constraints.gatekeeper.sh"));
    let parameters = crd["spec"]["versions"][0].at("schema.openAPIV3Schema.properties.spec.properties.parameters");
    assert_eq!(parameters, template.at("spec.crd.spec.validation.openAPIV3Schema"));
    assert_eq!(crd["metadata"]["ownerReferences"][0]["name"], "owner");
    assert_eq!(world.status(&template)["created"], true);
    assert_eq!(world.admits(), []);

    world.apply([constraint.clone()]);
    assert_eq!(world.admits(), [Admits::writes("batch", ["jobs"]).only_in(AdmissionPhase::Validate)]);
    assert_eq!(world.status(&constraint)["byPod"][0]["enforced"], true);
    assert_eq!(world.problems(), NOTHING);

    world.delete(&reference(KUBERNETES, &template)).settle();
    assert_eq!(world.admits(), []);
    assert_eq!(world.status(&constraint)["byPod"][0]["enforced"], false);
    assert_eq!(world.errors(&constraint), ["no ConstraintTemplate defines Owner, so it is not in force"]);
}

#[test]
fn a_broken_edit_leaves_the_last_good_version_in_force_also_after_a_restart() {
    let mut world = Fixture::empty();
    let (broken, misspelt) =
        (template("Owner", "violation[x] {\n  x :=\n}"), constraint("Owner", "a", "match: {namespace: [a]}"));
    world.apply([template("Owner", OWNER), constraint("Owner", "a", "{}"), broken.clone(), misspelt.clone()]);
    world.restart().settle();
    assert_eq!(world.create(&pod("shop", "{}")), ["Fail Deny [a] needs owner"]);
    assert_eq!(world.errors(&broken), ["rego: line 4: expecting expression; the last good version stays in force"]);
    assert!(world.errors(&misspelt)[0].starts_with("spec.match.namespace: is not one of the fields"));
    world.expect_problem("line 4: expecting expression");

    world.apply([template("Owner", "violation[{\"msg\": \"mended\"}] { true }")]);
    assert_eq!(world.create(&pod("shop", "{}")), ["Fail Deny [a] mended"]);
    assert_eq!(world.errors(&broken), NOTHING);
}

#[test]
fn a_new_template_that_does_not_compile_gets_no_crd() {
    let mut world = Fixture::empty();
    let broken = template("Owner", "violation[x] { y }");
    world.apply([broken.clone()]);
    assert_eq!(world.errors(&broken), ["rego: line 2: var y is unsafe"]);
    assert_eq!((world.list(&Kind::CRD), &world.status(&broken)["created"]), (Vec::new(), &json!(false)));
}

#[test]
fn a_constraint_that_cannot_run_fails_what_it_matches_and_the_others_go_on() {
    let remote = template("Remote", "violation[x] {\n  x := http.send({})\n}");
    let mut misnamed = template("Misnamed", OWNER);
    misnamed["spec"]["crd"]["spec"]["names"]["kind"] = "Other".into();
    let mut world = Fixture::empty();
    world.write([template("Owner", OWNER), template("Broken", "violation["), remote, misnamed]).write([
        constraint("Broken", "broken", "match: {namespaces: [broken]}"),
        constraint("Missing", "orphan", "{}"),
        constraint("Owner", "good", "parameters: {lable: team}"),
        constraint("Owner", "typed", "{match: {namespaces: [typed]}, parameters: {label: 7}}"),
        constraint("Remote", "remote", "{match: {namespaces: [remote]}, enforcementAction: warn}"),
    ]);
    assert_eq!(world.create(&pod("shop", "{}")), ["Fail Deny [good] needs owner"]);
    for (namespace, expected) in [
        ("broken", "Error Deny [broken] the template broken: rego: line 2: expecting expression"),
        ("typed", "Error Deny [typed] spec.parameters.label: must be a string"),
        ("remote", "Error Warn [remote] the template remote: rego: line 3: http.send is not supported"),
    ] {
        assert_eq!(world.create(&pod(namespace, "{owner: x}")), [expected]);
    }
    // Status shows only the first few, so each is looked for where it is the only one.
    for (policies, problem) in [
        (constraint("Missing", "a", "{}"), "no ConstraintTemplate defines Missing"),
        (
            constraint("Owner", "a", "parameters: {lable: team}"),
            "spec.parameters.lable: is not in the template's schema",
        ),
        (constraint("Owner", "a", "parameters: {label: 7}"), "spec.parameters.label: must be a string"),
        (
            constraint("Owner", "a", "enforcementAction: Deny"),
            "spec.enforcementAction: must be deny, warn, dryrun or scoped",
        ),
        (template("Remote", "violation[x] { x := external_data({}) }"), "line 2: external_data is not supported"),
    ] {
        Fixture::empty().write([template("Owner", OWNER), policies]).expect_problem(problem);
    }
}

#[test]
fn a_file_hides_the_clusters_policy_of_the_same_name() {
    let mut world = Fixture::empty();
    let stored = constraint("Owner", "a", "enforcementAction: dryrun");
    world.apply([template("Owner", OWNER), stored.clone()]).write([constraint("Owner", "a", "{}")]);
    assert_eq!(world.create(&pod("shop", "{}")), ["Fail Deny [a] needs owner"]);
    assert_eq!(world.errors(&stored), ["a file of the same name takes its place"]);
}

#[test]
fn mutators_that_conflict_say_so() {
    let assign = |name: &str, location: &str| {
        json!({"apiVersion": "mutations.gatekeeper.sh/v1", "kind": "Assign", "metadata": {"name": name}, "spec": {
            "applyTo": [{"groups": [""], "versions": ["v1"], "kinds": ["Pod"]}],
            "location": location, "parameters": {"assign": {"value": 1}}}})
    };
    let mut world = Fixture::empty();
    let first = assign("a", "spec.containers[name: *].x");
    assert_eq!(world.apply([first.clone()]).status(&first)["byPod"][0]["enforced"], true);
    assert_eq!(world.apply([assign("b", "spec.containers.x")]).status(&first)["byPod"][0]["enforced"], false);
    assert_eq!(world.errors(&first), ["spec.location: takes a field to be of another type than Assign b does"]);
    world.expect_problem("another type than Assign a does");
}

#[test]
fn a_constraints_status_counts_its_violations_in_the_reports_and_lists_twenty() {
    let mut world = Fixture::empty();
    let constraint = constraint("Owner", "a", "enforcementAction: dryrun");
    assert_eq!(
        world.apply([template("Owner", OWNER), constraint.clone()]).status(&constraint)["totalViolations"],
        Value::Null
    );

    let report = |namespace: &str, results: &[(&str, &str, usize)]| {
        let result = |&(policy, result, times): &(&str, &str, usize)| {
            let resources =
                json!([{"apiVersion": "apps/v1", "kind": "Deployment", "namespace": namespace, "name": "web"}]);
            vec![
                json!({"policy": policy, "rule": "Owner", "result": result, "message": "needs owner",
                    "resources": resources});
                times
            ]
        };
        json!({"apiVersion": "openreports.io/v1alpha1", "kind": "Report", "metadata": {"name": "reeve",
            "namespace": namespace},
            "source": "reeve", "results": Vec::from_iter(results.iter().flat_map(result))})
    };
    world.apply([
        report("x", &[("a", "fail", 15), ("a", "skip", 1), ("b", "fail", 1)]),
        report("y", &[("a", "warn", 10)]),
    ]);
    let status = world.status(&constraint);
    assert_eq!((&status["totalViolations"], status["violations"].items().count()), (&json!(25), 20));
    let first = "{enforcementAction: dryrun, group: apps, version: v1, kind: Deployment, namespace: x, name: web,
        message: needs owner}";
    assert_eq!(status["violations"][0], yaml(first));
    assert!(status["auditTimestamp"].is_string());

    let status = world.apply([report("x", &[]), report("y", &[])]).status(&constraint);
    assert_eq!((&status["totalViolations"], &status["violations"]), (&json!(0), &Value::Null));
}

#[test]
fn parameters_are_checked_and_defaulted_as_the_api_server_does() {
    let schema = yaml(
        "{type: object, required: [rules], properties: {
          port: {x-kubernetes-int-or-string: true}, free: {type: array, items: string},
          limits: {type: object, additionalProperties: {type: integer, minimum: 1, maximum: 9, exclusiveMaximum: true}},
          rules: {type: array, maxItems: 2, items: {type: object, oneOf: [required: [name], required: [id]],
              properties: {
            name: {type: string, pattern: '^\\w+$'}, id: {type: number}, level: {type: string, enum: [low, high],
                default: low}}}}}}",
    );
    let schema = crate::schema::structural(&reeve_sdk::Field::new("", &schema), false).unwrap();
    let template = crate::template::Template { schema, ..Default::default() };
    let check = |parameters: &str| {
        let constraint =
            crate::constraint::Constraint::parse(&constraint("A", "a", &format!("parameters: {parameters}")));
        constraint.unwrap().parameters(&template).map_err(|fault| fault.to_string())
    };
    let defaulted = yaml("{rules: [{name: a, level: low}], port: http, free: [1]}");
    assert_eq!(check("{rules: [{name: a, id: null}], port: http, free: [1]}"), Ok(defaulted));
    for (parameters, fault) in [
        ("{}", "rules: is required"),
        ("{rules: a}", "rules: must be a list"),
        ("{rules: [id: 1, id: 2, id: 3]}", "rules: breaks the schema's `maxItems: 2`"),
        ("{rules: [{id: 1, name: a}]}", "rules[0]: breaks the schema's `oneOf`"),
        ("{rules: [name: é]}", "rules[0].name: must match ^\\w+$"),
        ("{rules: [{id: 1, level: mid}]}", "rules[0].level: must be one of [\"low\",\"high\"]"),
        ("{rules: [], port: 1.5}", "port: must be a whole number or a string"),
        ("{rules: [], limits: {a: 0}}", "limits.a: breaks the schema's `minimum: 1`"),
        ("{rules: [], limits: {a: 9}}", "limits.a: breaks the schema's `maximum: 9`"),
    ] {
        assert_eq!(check(parameters), Err(format!("spec.parameters.{fault}")));
    }
}
