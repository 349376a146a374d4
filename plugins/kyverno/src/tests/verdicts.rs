use super::*;

const UNRESOLVED: &str = "deny: {conditions: [{key: '{{ request.object.absent }}', operator: Equals, value: a}]}";

fn deployment(labels: &str) -> Value {
    object("apps/v1", "Deployment", "shop/web", &format!("spec: {{template: {{metadata: {{labels: {{{labels}}}}}}}}}"))
}

#[test]
fn a_refusal_has_kyvernos_words_and_the_policys_severity() {
    let mut first = enforcing("first", &format!("{PODS}, validate: {{message: not here, deny: {{}}}}"));
    first["metadata"]["annotations"] = yaml("{policies.kyverno.io/severity: high, policies.kyverno.io/category: Ops}");
    let ruling = Fixture::of([owners("second"), first]).rule_on(&creation(&pod("shop", "")));
    let expected = "resource Pod/shop/web was blocked due to the following policies: first: r: not here; second: r: \
                    validation error: it needs an owner. rule r failed at path /metadata/labels/owner/";
    assert_eq!(ruling.refusal().unwrap(), expected);
    let result = &ruling.results[0];
    assert_eq!((&*result.severity, &*result.category, result.self_contained), ("high", "Ops", true));
}

#[test]
fn pod_controllers_are_judged_by_generated_rules() {
    let fixture = Fixture::of([owners("p")]);
    assert_eq!(fixture.create(&deployment("")), ["Fail Deny p autogen-r"]);
    assert_eq!(fixture.create(&deployment("owner: ada")), NOTHING);
    assert_eq!(fixture.create(&object("batch/v1", "CronJob", "shop/web", "")), ["Fail Deny p autogen-cronjob-r"]);
    assert!(fixture.admits().iter().all(|rule| !rule.pod_templates));
}

#[test]
fn the_rules_action_goes_before_the_policys_and_an_override_before_either() {
    let in_shop = "[{action: Enforce, namespaces: [bank]}, {action: Audit, namespaces: ['sh*']}]";
    let in_prod = "[{action: Enforce, namespaceSelector: {matchLabels: {env: prod}}}]";
    for (spec, validate, expected) in [
        ("background: true".to_owned(), String::new(), "Audit"),
        ("emitWarning: true".into(), String::new(), "Warn"),
        ("validationFailureAction: enforce".into(), String::new(), "Deny"),
        ("validationFailureAction: Enforce".into(), "failureAction: Audit,".into(), "Audit"),
        (
            format!("validationFailureAction: Enforce, validationFailureActionOverrides: {in_shop}"),
            String::new(),
            "Audit",
        ),
        (format!("validationFailureActionOverrides: {in_shop}"), "failureAction: Enforce,".into(), "Deny"),
        ("background: true".into(), format!("failureAction: Enforce, failureActionOverrides: {in_shop},"), "Audit"),
        ("background: true".into(), format!("failureActionOverrides: {in_prod},"), "Deny"),
    ] {
        let rules = format!("rules: [{{name: r, {PODS}, validate: {{{validate} {NEEDS_OWNER}}}}}]");
        let fixture = Fixture::of([namespace("shop", "env: prod"), policy("p", &format!("{spec}, {rules}"))]);
        assert_eq!(fixture.create(&pod("shop", "")), [format!("Fail {expected} p r")], "{spec} {validate}");
    }
}

#[test]
fn an_override_that_relaxes_needs_the_namespaces_labels_to_be_known() {
    let overrides = "failureActionOverrides: [{action: Audit, namespaceSelector: {matchLabels: {env: test}}}]";
    let rule = format!("{PODS}, validate: {{{overrides}, {NEEDS_OWNER}}}");
    let mut fixture = Fixture::of([enforcing("p", &rule)]);
    assert_eq!(fixture.create(&pod("shop", "")), ["Fail Deny p r"]);
    assert_eq!(fixture.apply([namespace("shop", "env: test")]).create(&pod("shop", "")), ["Fail Audit p r"]);
}

#[test]
fn an_error_is_never_a_pass_and_follows_the_failure_policy() {
    let ungranted = "context: [{name: a, apiCall: {urlPath: /api/v1/nodes}}], \
                     validate: {deny: {conditions: [{key: '{{ a }}', operator: Equals, value: a}]}}";
    let unsupported = "verifyImages: [{imageReferences: ['*']}]";
    for rule in [&format!("validate: {{{UNRESOLVED}}}"), ungranted, unsupported] {
        for (spec, expected) in [
            ("validationFailureAction: Enforce", "Deny"),
            ("validationFailureAction: Enforce, failurePolicy: Ignore", "Audit"),
            ("validationFailureAction: Enforce, webhookConfiguration: {failurePolicy: Ignore}", "Audit"),
            ("failurePolicy: Fail", "Audit"),
        ] {
            let failing = policy("a", &format!("{spec}, rules: [{{name: r, {PODS}, {rule}}}]"));
            let fixture = Fixture::of([failing, owners("b")]);
            let expected = [format!("Error {expected} a r"), "Fail Deny b r".into()];
            assert_eq!(fixture.create(&pod("shop", "")), expected, "{spec} {rule}");
            assert_eq!(fixture.create(&object("v1", "Service", "shop/web", "")), NOTHING);
        }
    }
}

#[test]
fn unmet_preconditions_give_no_result_even_for_an_unsupported_rule() {
    let guard = "preconditions: {all: [{key: '{{ request.namespace }}', operator: Equals, value: bank}]}";
    let fixture = Fixture::of([enforcing("p", &format!("{PODS}, {guard}, verifyImages: [{{}}]"))]);
    assert_eq!(fixture.rule_on(&creation(&pod("shop", ""))).results, []);
    assert_eq!(fixture.create(&pod("bank", "")), ["Error Deny p r"]);
}

#[test]
fn apply_rules_one_stops_after_the_first_rule_that_passes_or_fails() {
    let rule =
        |name, kind| format!("{{name: {name}, match: {{resources: {{kinds: [{kind}]}}}}, validate: {{deny: {{}}}}}}");
    let rules = format!("rules: [{}, {}, {}]", rule("a", "Service"), rule("c", "Pod"), rule("b", "Pod"));
    assert_eq!(Fixture::of([policy("p", &rules)]).create(&pod("shop", "")), ["Fail Audit p c", "Fail Audit p b"]);
    let one = policy("p", &format!("applyRules: One, {rules}"));
    assert_eq!(Fixture::of([one]).create(&pod("shop", "")), ["Fail Audit p c"]);
}

#[test]
fn an_update_may_keep_a_violation_but_not_bring_one() {
    let (good, bad) = (pod("shop", "owner: ada"), pod("shop", ""));
    let mut fixture = Fixture::of([owners("p")]);
    assert_eq!(fixture.ask(&update(&bad, &bad)), NOTHING);
    assert_eq!(fixture.ask(&update(&good, &bad)), ["Fail Deny p r"]);
    fixture.apply([enforcing("p", &format!("{PODS}, validate: {{allowExistingViolations: false, {NEEDS_OWNER}}}"))]);
    assert_eq!(fixture.ask(&update(&bad, &bad)), ["Fail Deny p r"]);
}

#[test]
fn an_old_object_that_did_not_match_or_could_not_be_judged_excuses_nothing() {
    let selected = "match: {resources: {kinds: [Pod], selector: {matchLabels: {a: b}}}}";
    let by_tier = "deny: {conditions: [{key: '{{ request.object.metadata.labels.a }}', operator: Equals, value: b}]}";
    for rule in [
        format!("{selected}, validate: {{{NEEDS_OWNER}}}"),
        format!("{PODS}, validate: {{{by_tier}}}"),
        "match: {resources: {kinds: [Pod], operations: [UPDATE]}}, validate: {deny: {}}".into(),
        "match: {resources: {kinds: [Pod]}, subjects: [{kind: User, name: ada}]}, validate: {deny: {}}".into(),
    ] {
        let fixture = Fixture::of([enforcing("p", &rule)]);
        assert_eq!(fixture.ask(&update(&pod("shop", ""), &pod("shop", "a: b"))), ["Fail Deny p r"], "{rule}");
    }
}

#[test]
fn an_object_that_is_being_deleted_is_still_judged_when_it_is_updated() {
    let mut bad = pod("shop", "");
    bad["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z".into();
    assert_eq!(Fixture::of([owners("p")]).ask(&update(&pod("shop", "owner: ada"), &bad)), ["Fail Deny p r"]);
}

#[test]
fn a_deletion_is_judged_by_deny_and_not_by_a_pattern() {
    let protected = "match: {resources: {kinds: [Pod], selector: {matchLabels: {keep: 'yes'}}}}, validate: {deny: {}}";
    let fixture = Fixture::of([owners("owners"), enforcing("protected", protected)]);
    assert_eq!(fixture.ask(&deletion(&pod("shop", ""))), NOTHING);
    assert_eq!(fixture.ask(&deletion(&pod("shop", "keep: 'yes'"))), ["Fail Deny protected r"]);
}

#[test]
fn admission_and_background_say_where_a_policy_runs() {
    for (field, in_requests, in_audits) in [("admission", false, true), ("background", true, false)] {
        let mut policy = owners("p");
        policy["spec"][field] = false.into();
        let (fixture, web) = (Fixture::of([policy]), pod("shop", ""));
        assert_eq!(!fixture.create(&web).is_empty(), in_requests);
        assert_eq!(!fixture.ask(&audit(&web)).is_empty(), in_audits);
        assert_eq!(fixture.ask(&with(creation(&web), |extra| extra.offline = true)), ["Fail Deny p r"]);
        assert!(fixture.admits().iter().all(|rule| rule.audit_only != in_requests));
    }
}

#[test]
fn a_rule_that_depends_on_the_user_says_nothing_of_a_stored_object() {
    let rule = format!("{PODS}, validate: {{message: '{{{{ request.userInfo.username }}}}', deny: {{}}}}");
    assert_eq!(Fixture::of([enforcing("p", &rule)]).ask(&audit(&pod("shop", ""))), NOTHING);
}

#[test]
fn a_rule_fails_rather_than_take_a_secrets_mask_for_its_value() {
    let secrets = "match: {resources: {kinds: [Secret]}}";
    let reader = enforcing("reader", &format!("{secrets}, validate: {{pattern: {{data: {{mode: '!ZGVidWc='}}}}}}"));
    let other = enforcing("other", &format!("{secrets}, validate: {{pattern: {{metadata: {{name: '?*'}}}}}}"));
    let fixture = Fixture::of([reader.clone(), other]);
    assert_eq!(fixture.create(&object("v1", "Secret", "shop/a", "data: {mode: '***'}")), ["Error Deny reader r"]);
    assert_eq!(fixture.readiness(&reader), "False NotGranted: the plugin needs a grant to reveal Secret");
}

#[test]
fn no_way_of_writing_a_variable_shows_it_a_secrets_mask() {
    for key in ["request.object | data.mode", "request | object.data.mode", "to_string(request.object)"] {
        let deny = format!("deny: {{conditions: [{{key: '{{{{ {key} }}}}', operator: Equals, value: ZGVidWc=}}]}}");
        let policy = enforcing("p", &format!("match: {{resources: {{kinds: [Secret]}}}}, validate: {{{deny}}}"));
        let secret = object("v1", "Secret", "shop/a", "data: {mode: YQ==}");
        assert_eq!(Fixture::of([policy.clone()]).create(&secret), ["Error Deny p r"], "{key}");
        let mut with_every_right = Fixture(World::new(json!({})));
        assert_eq!(with_every_right.apply([policy]).create(&secret), NOTHING, "{key}");
    }
}

#[test]
fn policies_in_cel_are_reported_beside_the_others() {
    let spec = "spec: {validationActions: [Deny], validations: [{expression: 'false', message: never}], \
                matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], \
                resources: [pods]}]}}";
    let policy = object("policies.kyverno.io/v1", "ValidatingPolicy", "never", spec);
    let fixture = Fixture::of([policy.clone(), owners("p")]);
    assert_eq!(fixture.create(&pod("shop", "")), ["Fail Deny p r", "Fail Deny never "]);
    assert_eq!(fixture.create(&deployment("owner: ada")), ["Fail Deny never "]);
    assert_eq!(fixture.readiness(&policy), "True Succeeded: Ready");
    assert_eq!(fixture.status(&policy).at("conditionStatus.ready"), true);
}
