//! What constraints, mutators and expansion templates make of a request.

use reeve_sdk::Subject;

use super::*;

fn owners<const N: usize>(specs: [(&str, &str); N]) -> Fixture {
    let mut world = Fixture::empty();
    world.write([template("Owner", OWNER)]).write(specs.map(|(name, spec)| constraint("Owner", name, spec)));
    world
}

#[test]
fn each_constraint_has_its_own_parameters_action_and_result() {
    let world = owners([
        ("a", "{}"),
        ("b", "{enforcementAction: warn, parameters: {label: team}}"),
        ("c", "{enforcementAction: dryrun, parameters: {label: null}}"),
        ("d", "match: {kinds: [{apiGroups: [apps], kinds: [Pod]}]}"),
    ]);
    let expected = ["Fail Deny [a] needs owner", "Fail Warn [b] needs team", "Fail Audit [c] needs owner"];
    assert_eq!(world.create(&pod("shop", "{}")), expected);

    let results = world.admit(&creation(&pod("shop", "{owner: x, team: x}")), SystemTime::UNIX_EPOCH).unwrap().results;
    let results = Vec::from_iter(results.iter().map(|it| (it.policy.as_str(), it.rule.as_str(), it.outcome)));
    assert_eq!(results, ["a", "b", "c"].map(|name| (name, "Owner", PolicyOutcome::Pass)));
}

#[test]
fn a_scoped_action_applies_only_at_its_enforcement_points() {
    let scoped = |actions: &[(&str, &str)]| {
        let entry = |&(action, point): &(&str, &str)| json!({"action": action, "enforcementPoints": [{"name": point}]});
        json!({"enforcementAction": "scoped", "scopedEnforcementActions": Vec::from_iter(actions.iter().map(entry))})
            .to_string()
    };
    let mut world = owners([
        ("a", &scoped(&[("warn", "*"), ("deny", "validation.gatekeeper.sh")])),
        ("b", &scoped(&[("deny", "gator.gatekeeper.sh")])),
        ("c", &scoped(&[("warn", "vap.k8s.io")])),
    ]);
    let (request, stored) = (creation(&pod("shop", "{}")), with(creation(&pod("shop", "{}")), |it| it.audit = true));
    assert_eq!(world.ask(&request), ["Fail Deny [a] needs owner", "Fail Warn [c] needs owner"]);
    assert_eq!(world.ask(&stored), ["Fail Warn [a] needs owner"]);
    world.reconfigure(json!({"enforcementPoint": "gator.gatekeeper.sh"})).settle();
    assert_eq!(world.ask(&stored), ["Fail Warn [a] needs owner", "Fail Deny [b] needs owner"]);

    let audited = owners([("a", &scoped(&[("deny", "audit.gatekeeper.sh")]))]).admits();
    assert!(!audited.is_empty() && audited.iter().all(|rule| rule.audit_only));
}

#[test]
fn a_namespace_whose_labels_are_not_known_counts_as_matched() {
    let mut world = owners([
        ("prod", "match: {namespaceSelector: {matchLabels: {env: prod}}}"),
        ("shop", "match: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: shop}}}"),
    ]);
    world.put(&Kind::NAMESPACE.named("dev"), yaml("metadata: {labels: {env: dev}}")).settle();
    assert_eq!(world.create(&pod("dev", "{}")), NOTHING);
    assert_eq!(world.create(&pod("new", "{}")), ["Fail Deny [prod] needs owner"]);
    assert_eq!(world.create(&pod("shop", "{}")).len(), 2);
}

#[test]
fn removing_a_label_does_not_escape_a_constraint_that_selects_it() {
    let world = owners([("a", "match: {labelSelector: {matchLabels: {tier: web}}}")]);
    let old_object = Some(pod("shop", "{tier: web}").to_string());
    assert_eq!(world.create(&pod("shop", "{}")), NOTHING);
    assert_eq!(world.ask(&Review { operation: "UPDATE".into(), old_object, ..creation(&pod("shop", "{}")) }).len(), 1);
}

#[test]
fn rego_sees_the_request_as_gatekeeper_gives_it() {
    let mut world = Fixture::empty();
    let mut echo =
        template("Echo", r#"violation[{"msg": json.marshal(input.review)}] { input.review.namespaceObject }"#);
    echo["spec"]["targets"][0]["operations"] = json!(["DELETE"]);
    world.put(&Kind::NAMESPACE.named("shop"), json!({}));
    world.write([echo, constraint("Echo", "echo", "{}"), template("Owner", OWNER), constraint("Owner", "a", "{}")]);
    let seen = |review: &Review| {
        let mut results = world.admit(review, SystemTime::UNIX_EPOCH).unwrap().results;
        let mut seen = yaml(&results.remove(0).message);
        assert_eq!(seen.as_object_mut().unwrap().remove("namespaceObject").unwrap()["metadata"]["name"], "shop");
        (seen, results.len())
    };
    let object = pod("shop", "{}");
    let request = with(creation(&object), |extra| (extra.request_uid, extra.options) = ("7".into(), json!({"a": 1})));
    let subject = Subject { user: "ada".into(), groups: vec!["ops".into()] };
    let deletion =
        Review { operation: "DELETE".into(), object: None, old_object: request.object.clone(), subject, ..request };
    let mut expected = json!({
        "uid": "7", "operation": "DELETE", "name": "web", "namespace": "shop", "dryRun": false, "options": {"a": 1},
        "kind": {"group": "", "version": "v1", "kind": "Pod"}, "resource": {"group": "", "version": "", "resource": ""},
        "userInfo": {"username": "ada", "groups": ["ops"]}, "object": object, "oldObject": object,
    });
    // The other constraint is not asked about a deletion.
    assert_eq!(seen(&deletion), (expected.clone(), 0));

    let unrequested = json!({"uid": "", "operation": "", "userInfo": {}, "oldObject": null, "options": null});
    unrequested.entries().for_each(|(field, value)| expected[field] = value.clone());
    expected.as_object_mut().unwrap().remove("dryRun");
    assert_eq!(seen(&with(creation(&object), |extra| extra.audit = true)), (expected, 1));
}

#[test]
fn rego_that_reads_data_fails_on_a_secret_whose_values_are_masked() {
    let rules = r#"violation[{"msg": "a key"}] { contains(base64.decode(input.review.object["data"][_]), "KEY") }"#;
    let mut world = owners([("a", "{}")]);
    world.write([template("Keys", rules), constraint("Keys", "keys", "{}")]).expect_problem("reveal");
    let secret = yaml("{apiVersion: v1, kind: Secret, metadata: {name: a, namespace: shop}, data: {a: S0VZ}}");
    let masked = "Error Deny [keys] the Secret's values are masked, since the plugin may not `reveal` them";
    assert_eq!(world.create(&secret), [masked, "Fail Deny [a] needs owner"]);
}

fn with_code(code: &str) -> Value {
    let mut template = template("Owner", "");
    template["spec"]["targets"][0] = json!({"target": "admission.k8s.gatekeeper.sh", "code": yaml(code)});
    template
}

#[test]
fn cel_comes_before_rego_unless_the_settings_say_otherwise() {
    let both = with_code(
        r#"
- engine: K8sNativeValidation
  source:
    variables: [{name: labels, expression: variables.anyObject.metadata.labels}]
    validations: [{expression: variables.params.label in variables.labels,
      messageExpression: "'CEL: ' + variables.params.label"}]
- engine: Rego
  source:
    version: v1
    rego: "package a\nimport data.lib.b\nviolation contains {\"msg\": b.message} if true"
    libs: ["package lib.b\nmessage := \"Rego\""]"#,
    );
    let mut world = Fixture::empty();
    world.write([both, constraint("Owner", "a", "{}")]);
    assert_eq!(world.create(&pod("shop", "{}")), ["Fail Deny [a] CEL: owner"]);
    assert_eq!(world.create(&pod("shop", "{owner: x}")), NOTHING);
    world.reconfigure(json!({"preferredEngine": "Rego"})).settle();
    assert_eq!(world.create(&pod("shop", "{}")), ["Fail Deny [a] Rego"]);
}

#[test]
fn an_error_in_the_code_counts_as_its_failure_policy_says() {
    let cel = |policy| {
        with_code(
            &format!(
                "[{{engine: K8sNativeValidation, source: {{failurePolicy: {policy},
            validations: [expression: object.x]}}}}]"
            )
            .replace("object.x", "object.x == 1"),
        )
    };
    let conflict = template("Owner", "v = x { x := [1, 2][_] }\nviolation[{\"msg\": \"\"}] { v }");
    let number = template("Owner", "violation[{\"msg\": 1}] { true }");
    for (template, expected) in [
        (cel("Fail"), "Fail Warn [a] expression 'object.x == 1' resulted in error: no such key: x"),
        (cel("Ignore"), "Error Audit [a] expression 'object.x == 1' resulted in error: no such key: x"),
        (conflict, "Fail Warn [a] rego:2: eval_conflict_error: complete rules must not produce multiple outputs"),
        (number, "Error Warn [a] a violation's msg is not a string"),
    ] {
        let mut world = Fixture::empty();
        world.write([template, constraint("Owner", "a", "enforcementAction: warn")]);
        assert_eq!(world.create(&pod("shop", "{}")), [expected]);
    }
}

const LABEL_PODS: &str = "
apiVersion: mutations.gatekeeper.sh/v1
kind: AssignMetadata
metadata: {name: label}
spec:
  match: {kinds: [{apiGroups: [''], kinds: [Pod]}], namespaces: [shop]}
  location: metadata.labels.owner
  parameters: {assign: {value: nobody}}";

fn patch(world: &Fixture, object: &Value) -> Vec<Value> {
    let review = with(creation(object), |extra| extra.phase = Some(AdmissionPhase::Mutate));
    let ruling = world.admit(&review, SystemTime::UNIX_EPOCH).unwrap();
    assert_eq!(ruling.results, []);
    ruling.patch
}

#[test]
fn mutators_patch_requests_and_what_workloads_expand_to() {
    let mut world = owners([("a", "match: {kinds: [{apiGroups: [''], kinds: [Pod]}]}")]);
    let expansion = yaml(
        "{apiVersion: expansion.gatekeeper.sh/v1beta1, kind: ExpansionTemplate, metadata: {name: pods}, spec: {
          applyTo: [{groups: [apps], versions: [v1], kinds: [Deployment]}], templateSource: spec.template,
          generatedGVK: {version: v1, kind: Pod}, enforcementAction: warn}}",
    );
    world.write([yaml(LABEL_PODS), expansion]);
    assert_eq!(
        patch(&world, &pod("shop", "{}")),
        [json!({"op": "add", "path": "/metadata/labels/owner", "value": "nobody"})]
    );

    let deployment = |namespace: &str| {
        yaml(&format!(
            "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: a, namespace: {namespace}}},
                spec: {{template: {{}}}}}}"
        ))
    };
    assert_eq!(world.create(&deployment("shop")), NOTHING);
    assert_eq!(world.create(&deployment("other")), ["Fail Warn [a] [Implied by pods] needs owner"]);

    let has_rule =
        |resource: &str, phase| world.admits().iter().any(|it| it.resources == [resource] && it.phase == Some(phase));
    assert!(has_rule("pods", AdmissionPhase::Mutate) && has_rule("deployments", AdmissionPhase::Validate));
    assert!(!has_rule("deployments", AdmissionPhase::Mutate));
}

#[test]
fn only_the_operators_config_excludes_namespaces_and_only_from_its_processes() {
    let config = |namespace: &str, excluded: &str, process: &str| {
        json!({"apiVersion": "config.gatekeeper.sh/v1alpha1", "kind": "Config", "metadata": {"name": "config",
            "namespace": namespace},
            "spec": {"match": [{"excludedNamespaces": [excluded], "processes": [process]}]}})
    };
    let mut world = owners([("a", "{}")]);
    world.write([yaml(LABEL_PODS)]).apply([config("shop", "shop", "*")]);
    world.expect_problem("only the Config gatekeeper-system/config counts");
    let object = pod("shop", "{}");
    for (process, expected) in
        [("webhook", [0, 1, 1]), ("audit", [1, 0, 1]), ("mutation-webhook", [1, 1, 0]), ("*", [0; 3])]
    {
        world.apply([config("gatekeeper-system", "sh*", process)]);
        let audited = world.ask(&with(creation(&object), |extra| extra.audit = true));
        assert_eq!([world.create(&object).len(), audited.len(), patch(&world, &object).len()], expected, "{process}");
    }
    assert_eq!(world.create(&yaml("{apiVersion: v1, kind: Namespace, metadata: {name: shop}}")), NOTHING);
    assert_eq!(world.create(&pod("other", "{}")).len(), 1);
}
