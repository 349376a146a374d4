use super::*;

fn denying(resources: &str) -> Value {
    enforcing("p", &format!("match: {{resources: {{{resources}}}}}, validate: {{deny: {{}}}}"))
}

#[test]
fn the_webhooks_rules_follow_the_policies_and_the_definitions() {
    let mut fixture = Fixture::of([]);
    assert_eq!(fixture.webhook_rules(), NOTHING);
    for (resources, expected) in [
        ("kinds: [Service]", &["/* services XCDU"][..]),
        ("kinds: [v1/Pod], operations: [UPDATE]", &["/* pods U", "/* pods/ephemeralcontainers U", "/* pods/resize U"]),
        ("kinds: [Pod/exec, Deployment/*], operations: [CONNECT]", &["/* pods/exec X", "apps/* deployments/* X"]),
        ("kinds: ['apps/*/*'], operations: [CREATE]", &["apps/* * C"]),
        ("kinds: ['*Quota'], operations: [DELETE]", &["/* resourcequotas D"]),
        ("kinds: [v1/HorizontalPodAutoscaler], operations: [CREATE]", &["autoscaling/v1 horizontalpodautoscalers C"]),
        ("kinds: [Mouse], operations: [CREATE]", &["*/* mouses C"]),
    ] {
        assert_eq!(fixture.apply([denying(resources)]).webhook_rules(), expected);
    }
    assert_eq!(fixture.readiness(&denying("")), "True Succeeded: Ready, but the cluster has no kind Mouse");
    assert_eq!(fixture.apply([definition("Mouse", "zoo.example", "mice")]).webhook_rules(), ["zoo.example/* mice C"]);
    assert_eq!(fixture.readiness(&denying("")), "True Succeeded: Ready");
    fixture.delete(&kinds::CLUSTER_POLICY.named("p")).settle();
    assert_eq!(fixture.webhook_rules(), NOTHING);
}

#[test]
fn status_has_the_generated_rules_and_is_written_once() {
    let mut policy = owners("p");
    let mut fixture = Fixture::of([policy.clone()]);
    let status = fixture.status(&policy);
    assert_eq!(fixture.readiness(&policy), "True Succeeded: Ready");
    assert_eq!(status["rulecount"], json!({"validate": 1, "mutate": 0, "generate": 0, "verifyimages": 0}));
    let names = Vec::from_iter(status.at("autogen.rules").items().map(|rule| rule["name"].text()));
    assert_eq!(names, ["autogen-r", "autogen-cronjob-r"]);
    assert_eq!(fixture.restart().settle().written(), []);

    policy["metadata"]["annotations"] = json!({"pod-policies.kyverno.io/autogen-controllers": "none"});
    assert_eq!(fixture.apply([policy.clone()]).status(&policy)["autogen"], json!({}));
}

#[test]
fn a_mistake_is_named_with_its_field() {
    let deny = "validate: {deny: {}}";
    let rule = |fields: &str| format!("rules: [{{name: r, {fields}}}]");
    let matching = |resources: &str| rule(&format!("match: {{any: [{{resources: {{{resources}}}}}]}}, {deny}"));
    let good = format!("{{name: r, {PODS}, {deny}}}");
    for (spec, expected) in [
        ("rules: []".to_owned(), "spec.rules: is required"),
        ("rules: [7]".into(), "spec.rules[0].name: is required"),
        (format!("rules: [{good}, {good}]"), "spec.rules[1].name: another rule has this name"),
        (format!("backgrund: true, rules: [{good}]"), "spec.backgrund: is not one of the fields"),
        (format!("failurePolicy: fail, rules: [{good}]"), "spec.failurePolicy: must be Fail or Ignore"),
        (format!("validationFailureAction: Deny, rules: [{good}]"), "spec.validationFailureAction: must be Enforce or"),
        (rule(PODS), "spec.rules[0]: must have exactly one of validate, mutate, generate and verifyImages"),
        (rule(deny), "spec.rules[0].match: must not be empty"),
        (rule(&format!("{PODS}, exlude: {{}}, {deny}")), "spec.rules[0].exlude: is not one of the fields"),
        (matching("names: [a]"), "spec.rules[0].match: must name at least one kind"),
        (matching("kinds: Pod"), "spec.rules[0].match.any[0].resources.kinds: must be a list"),
        (matching("kinds: [Pod], operations: [PUT]"), "spec.rules[0].match.any[0].resources.operations[0]: must be"),
        (
            matching("kinds: [Pod], selector: {matchExpressions: [{key: a}]}"),
            "spec.rules[0].match.any[0].resources.selector.matchExpressions[0].operator: must be In",
        ),
    ] {
        let policy = policy("p", &spec);
        let fixture = Fixture::of([policy.clone()]);
        let readiness = fixture.readiness(&policy);
        assert!(readiness.starts_with(&format!("False Invalid: {expected}")), "{readiness}");
        fixture.expect_problem(expected);
    }
}

#[test]
fn a_broken_edit_leaves_the_last_good_version_in_force() {
    let broken = enforcing("p", &format!("{PODS}, validate: {{message: '{{{{ a[ }}}}', deny: {{}}}}"));
    let mut fixture = Fixture::of([owners("p")]);
    fixture.apply([broken.clone()]).restart().settle();
    assert_eq!(fixture.create(&pod("shop", "owner: ada")), NOTHING);
    assert_eq!(fixture.create(&pod("shop", "")), ["Fail Deny p r"]);
    let readiness = fixture.readiness(&broken);
    assert!(
        readiness.starts_with("False Invalid: the last good version stays in force: spec.rules[0]."),
        "{readiness}"
    );
    assert_eq!(Fixture::of([broken]).create(&pod("shop", "owner: ada")), ["Error Deny p r"]);
}

#[test]
fn an_unsupported_rule_is_named_and_the_other_rules_of_its_version_run() {
    let rules = format!("{{name: a, {PODS}, verifyImages: [{{}}]}}, {{name: b, {PODS}, validate: {{deny: {{}}}}}}");
    let edited = policy("p", &format!("rules: [{rules}]"));
    let mut fixture = Fixture::of([owners("p")]);
    assert_eq!(fixture.apply([edited.clone()]).create(&pod("shop", "")), ["Error Deny p a", "Fail Deny p b"]);
    assert_eq!(
        fixture.readiness(&edited),
        "False Unsupported: spec.rules[0].verifyImages: verifyImages is unsupported"
    );

    let never = "match: {resources: {kinds: [Pod], operations: [DELETE]}}, mutate: {patchStrategicMerge: {a: b}}";
    let readiness = fixture.apply([enforcing("never", never)]).readiness(&enforcing("never", never));
    assert!(readiness.starts_with("False Unsupported: spec.rules[0].match: a rule of this type"), "{readiness}");

    let cleanup = object("kyverno.io/v2", "ClusterCleanupPolicy", "c", "spec: {}");
    assert_eq!(fixture.apply([cleanup.clone()]).readiness(&cleanup), "False Unsupported: clean-up is unsupported");
}

#[test]
fn status_names_the_grant_that_a_policy_lacks() {
    let reading = |name, path| {
        enforcing(
            name,
            &format!("{PODS}, context: [{{name: a, apiCall: {{urlPath: {path}}}}}], validate: {{deny: {{}}}}"),
        )
    };
    let (nodes, maps) = (reading("nodes", "/api/v1/nodes"), reading("maps", "/api/v1/configmaps"));
    let secrets = reading("secrets", "/api/v1/secrets");
    let fixture = Fixture::of([nodes.clone(), maps.clone(), secrets.clone()]);
    assert_eq!(fixture.readiness(&secrets), "False NotGranted: the plugin needs a grant to read Secret");
    assert_eq!(fixture.readiness(&nodes), "False NotGranted: the plugin needs a grant to read Node");
    assert_eq!(fixture.readiness(&maps), "True Succeeded: Ready");
}

#[test]
fn each_missing_right_is_named_once_however_many_policies_lack_it() {
    let targets = "mutate: {targets: [{apiVersion: v1, kind: Node}], patchStrategicMerge: {spec: {a: b}}}";
    let patching = |name| enforcing(name, &format!("match: {{resources: {{kinds: [Node, LimitRange]}}}}, {targets}"));
    let expected = "False NotGranted: the plugin needs a grant to read LimitRange and to read, patch Node";
    assert_eq!(Fixture::of([patching("a"), patching("b")]).readiness(&patching("a")), expected);
}

#[test]
fn a_file_hides_the_clusters_policy_of_its_name() {
    let mut fixture = Fixture::of([owners("p")]);
    fixture.write([denying("kinds: [Service], operations: [CREATE]")]);
    assert_eq!(fixture.create(&pod("shop", "")), NOTHING);
    assert_eq!(fixture.webhook_rules(), ["/* services C"]);
    assert_eq!(fixture.readiness(&owners("p")), "False Hidden: a file of the same name takes its place");
}

#[test]
fn what_older_releases_of_kyverno_stored_in_a_policy_is_read() {
    let leftovers = "mutate: {}, generate: {clone: {}, cloneList: {}}, exclude: {resources: {}}";
    let rule = format!("{PODS}, {leftovers}, validate: {{{NEEDS_OWNER}}}");
    let stale = "match: {resources: {kinds: [Job]}}, validate: {deny: {}}";
    let fixture = Fixture::of([policy("p", &format!("rules: [{{name: r, {rule}}}, {{name: autogen-r, {stale}}}]"))]);
    assert_eq!(fixture.problems(), NOTHING);
    assert_eq!(fixture.create(&object("batch/v1", "Job", "shop/a", "")), ["Fail Audit p autogen-r"]);
}
