use super::*;

const FOR_WEB: &str = "exceptions: [{policyName: p, ruleNames: [r]}], match: {any: [{resources: {names: [web]}}]}";

fn exception(name: &str, spec: &str) -> Value {
    object("kyverno.io/v2", "PolicyException", name, &format!("spec: {{{spec}}}"))
}

fn honouring<const N: usize>(objects: [Value; N]) -> Fixture {
    let mut fixture = Fixture::configured(json!({"exceptionNamespaces": ["ops"]}));
    fixture.apply(objects);
    fixture
}

#[test]
fn an_exception_is_honoured_only_where_the_setting_says() {
    let web = pod("shop", "");
    let mut fixture = honouring([owners("p"), exception("shop/mine", FOR_WEB)]);
    assert_eq!(fixture.create(&web), ["Fail Deny p r"]);
    fixture.expect_problem("the setting exceptionNamespaces does not name shop");
    assert_eq!(fixture.apply([exception("ops/ours", FOR_WEB)]).create(&web), NOTHING);
    fixture.reconfigure(json!({})).settle();
    assert_eq!(fixture.create(&web), ["Fail Deny p r"]);
    fixture.reconfigure(json!({"exceptionNamespaces": ["*"]})).settle();
    assert_eq!(fixture.create(&web), NOTHING);
}

#[test]
fn it_needs_the_policy_the_rule_the_match_and_the_conditions_to_fit() {
    let condition = |key| format!("{FOR_WEB}, conditions: {{all: [{{key: '{key}', operator: Equals, value: shop}}]}}");
    for (spec, is_excepted) in [
        (FOR_WEB.replace("[r]", "['*']"), true),
        (FOR_WEB.replace("[r]", "[autogen-r]"), false),
        (FOR_WEB.replace("Name: p", "Name: shop/p"), false),
        (FOR_WEB.replace("[web]", "[db]"), false),
        (FOR_WEB.replace("names: [web]", "operations: [UPDATE]"), false),
        (FOR_WEB.replace("names: [web]", "nmaes: [db]"), false),
        (FOR_WEB.replace("names: [web]", ""), false),
        (condition("{{ request.namespace }}"), true),
        (condition("{{ request.name }}"), false),
        (condition("{{ request.absent }}"), false),
    ] {
        let fixture = honouring([owners("p"), exception("ops/e", &spec)]);
        assert_eq!(fixture.create(&pod("shop", "")).is_empty(), is_excepted, "{spec}");
    }
}

#[test]
fn it_covers_mutations_broken_rules_and_a_namespaces_own_policy() {
    let web = pod("shop", "");
    let mutating = enforcing("p", &format!("{PODS}, mutate: {{patchStrategicMerge: {{spec: {{a: b}}}}}}"));
    assert_eq!(honouring([mutating, exception("ops/e", FOR_WEB)]).patched(&mutation(&web)), web);
    let broken = enforcing("p", &format!("{PODS}, verifyImages: [{{}}]"));
    assert_eq!(honouring([broken, exception("ops/e", FOR_WEB)]).create(&web), NOTHING);
    let of_shop = exception("ops/e", &FOR_WEB.replace("Name: p", "Name: shop/p"));
    assert_eq!(honouring([owners("shop/p"), of_shop]).create(&web), NOTHING);
}

#[test]
fn without_background_the_violation_is_still_reported() {
    let fixture = honouring([owners("p"), exception("ops/e", &format!("{FOR_WEB}, background: false"))]);
    assert_eq!(fixture.create(&pod("shop", "")), NOTHING);
    assert_eq!(fixture.ask(&audit(&pod("shop", ""))), ["Fail Deny p r"]);
}

#[test]
fn one_for_a_pod_security_control_leaves_the_other_controls() {
    let fixture = honouring([
        enforcing("p", &format!("{PODS}, validate: {{podSecurity: {{level: baseline, version: latest}}}}")),
        exception("ops/e", &format!("{FOR_WEB}, podSecurity: [{{controlName: Host Namespaces}}]")),
    ]);
    let web = |fields| object("v1", "Pod", "shop/web", &format!("spec: {{containers: [{{name: a}}], {fields}}}"));
    assert_eq!(fixture.create(&web("hostPID: true")), NOTHING);
    assert_eq!(fixture.create(&web("hostPID: true, volumes: [{name: a, hostPath: {path: /}}]")), ["Fail Deny p r"]);
}

#[test]
fn one_of_the_other_api_group_is_for_policies_in_cel_under_the_same_setting() {
    let spec = "spec: {validationActions: [Deny], validations: [{expression: 'false'}], matchConstraints: \
                {resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}}";
    let of_cel = |kind, name, spec| object("policies.kyverno.io/v1", kind, name, spec);
    let exception = |name| of_cel("PolicyException", name, "spec: {policyRefs: [{kind: ValidatingPolicy, name: p}]}");
    let mut fixture = honouring([of_cel("ValidatingPolicy", "p", spec), exception("shop/e")]);
    assert_eq!(fixture.create(&pod("shop", "")), ["Fail Deny p "]);
    assert_eq!(fixture.apply([exception("ops/e")]).create(&pod("shop", "")), NOTHING);

    fixture.apply([of_cel("NamespacedValidatingPolicy", "shop/p", spec)]);
    assert_eq!(fixture.create(&pod("shop", "")), ["Fail Deny shop/p "]);
    assert_eq!(fixture.create(&pod("bank", "")), NOTHING);
}

#[test]
fn a_setting_that_names_no_namespace_is_refused() {
    let settings = crate::settings::Settings { exception_namespaces: vec!["team-*".into()], ..Default::default() };
    assert!(settings.check().unwrap_err().starts_with(r#"config.exceptionNamespaces: "team-*" is neither"#));
}
