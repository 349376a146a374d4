//! Rules that depend on what only a request shows.

use super::*;

const FOR_USER: &str = "apiVersion: v1, kind: ConfigMap, name: 'for-{{request.userInfo.username}}'";
const NOTE: &str = r#"generate: {apiVersion: v1, kind: Event, namespace: '{{request.namespace}}', name: "n-{{random('[a-z]{8}')}}",
    data: {reason: '{{request.operation}}', message: '{{request.name}} by {{request.userInfo.username}}'}}"#;

fn noting(resources: &str) -> Value {
    policy("p", &format!("rules: [{{name: r, match: {{any: [{{resources: {{{resources}}}}}]}}, {NOTE}}}]"))
}

#[test]
fn a_rule_that_needs_only_stored_objects_has_no_request_sent() {
    let mut world = Fixture::with_namespaces(&[]);
    assert_eq!(world.apply([generating(NAMESPACES, SYNCHRONIZED, SETTINGS)]).webhook_rules(), NOTHING);
    assert_eq!(world.replace(&generating(NAMESPACES, SYNCHRONIZED, FOR_USER)).webhook_rules(), ["/* namespaces CU"]);
}

#[test]
fn what_was_generated_for_a_user_is_kept_up_for_that_user_and_goes_with_its_trigger() {
    let selection = format!("{NAMESPACES}, exclude: {{any: [{{subjects: [{{kind: User, name: root}}]}}]}}");
    let policy = generating(&selection, "synchronize: true", FOR_USER);
    let mut world = Fixture::with_namespaces(&["old"]);
    world.apply([policy.clone()]).written_by("ada", &namespace("shop", "")).written_by("root", &namespace("ops", ""));
    assert_eq!(world.all(&Kind::CONFIG_MAP), ["shop/for-ada"]);

    for (user, labels) in [("bob", "a: x"), ("root", "b: x"), ("bob", "c: x"), ("bob", "d: x")] {
        world.written_by(user, &namespace("shop", labels));
    }
    world.wait(7200).delete(&Kind::CONFIG_MAP.at("shop", "for-ada")).restart().settle();
    assert_eq!(world.all(&Kind::CONFIG_MAP), ["shop/for-ada", "shop/for-bob"]);
    assert_eq!(world.records(), [1, 2]);
    world.remove(&namespace("shop", "")).expect_success(&policy);
    assert_eq!((world.all(&Kind::CONFIG_MAP).len(), world.records()), (0, [1, 0]));
}

#[test]
fn a_request_that_is_never_stored_has_no_effect_and_its_record_expires() {
    let mut world = Fixture::with_namespaces(&["old"]);
    world.apply([generating(NAMESPACES, "synchronize: false", FOR_USER)]);
    let old = world.get(&Kind::NAMESPACE.named("old"));
    assert_eq!(world.admitted(&creation(&namespace("refused", ""))) + world.admitted(&update(&old, &old)), 2);
    assert_eq!(world.admitted(&with(creation(&namespace("dry", "")), |extra| extra.dry_run = true)), 0);
    assert_eq!(world.admitted(&audit(&old)), 0);
    world.wait(130);
    assert_eq!((world.all(&Kind::CONFIG_MAP).len(), world.records()), (0, [1, 0]));
}

#[test]
fn a_deletion_is_acted_on_once_it_has_happened_and_its_record_holds_no_secret_value() {
    let mut secret = registry("c2VjcmV0");
    secret["metadata"]["annotations"] =
        json!({"kubectl.kubernetes.io/last-applied-configuration": r#"{"token":"c2VjcmV0"}"#});
    let mut world = Fixture::with_namespaces(&["ops"]);
    // The second policy has the plugin shown the values.
    let mut revealing = generating(NAMESPACES, "synchronize: true", REGISTRY);
    revealing["metadata"]["name"] = "q".into();
    world.apply([secret.clone(), noting("kinds: [Secret], operations: [DELETE]"), revealing]);
    let stored = world.get(&reference(KUBERNETES, &secret));
    assert_eq!((world.admitted(&deletion(&stored)), world.events().len()), (1, 0));
    let records = json!(world.list(&Kind::kubernetes("kyverno.reeve.dev", "TriggerRecord"))).to_string();
    assert!(records.contains("token") && !records.contains("c2VjcmV0"), "{records}");
    world.restart();
    assert_eq!(world.remove(&secret).events(), ["DELETE: registry by ada"]);
    assert_eq!(world.records(), [2, 0]);
}

#[test]
fn each_exec_is_acted_on() {
    let mut world = Fixture::with_namespaces(&["shop"]);
    assert_eq!(world.apply([noting("kinds: [Pod/exec]")]).webhook_rules(), ["/* pods/exec XCU"]);
    let options = object("v1", "PodExecOptions", "shop/web", "command: [sh]");
    let exec = Review { operation: "CONNECT".into(), subresource: "exec".into(), ..creation(&options) };
    let exec = with(exec, |extra| extra.resource.iter_mut().for_each(|resource| resource.resource = "pods".into()));
    assert_eq!(world.admitted(&exec) + world.admitted(&by("bob", exec.clone())), 2);
    assert_eq!(world.events(), ["CONNECT: web by ada", "CONNECT: web by bob"]);
    assert_eq!(world.records(), [1, 0]);
}

#[test]
fn what_a_rule_with_an_unsupported_feature_matches_fails_as_the_failure_policy_says() {
    let mut policy = generating(
        &format!("{LABELLED}, context: [{{name: a, imageRegistry: {{reference: a}}}}]"),
        SYNCHRONIZED,
        SETTINGS,
    );
    let mut world = Fixture::with_namespaces(&[]);
    world.apply([policy.clone()]);
    assert_eq!(world.create(&namespace("shop", "team: a")), ["Error Deny p r"]);
    assert_eq!(world.create(&namespace("shop", "")), NOTHING);
    policy["spec"]["failurePolicy"] = "Ignore".into();
    assert_eq!(world.apply([policy]).create(&namespace("shop", "team: a")), ["Error Audit p r"]);
}

#[test]
fn a_rule_that_comes_to_exclude_a_user_goes_on_synchronizing_for_its_triggers() {
    let selection = format!("{NAMESPACES}, exclude: {{any: [{{subjects: [{{kind: User, name: root}}]}}]}}");
    let mut world = Fixture::with_namespaces(&["old"]);
    world.apply([generating(NAMESPACES, "synchronize: true", SETTINGS)]).apply([namespace("shop", "")]);
    world.replace(&generating(&selection, "synchronize: true", SETTINGS)).written_by("root", &namespace("ops", ""));
    world.delete(&settings("shop")).restart().settle();
    assert_eq!(world.served(), ["shop"]);
    assert_eq!(world.replace(&generating(&selection, SYNCHRONIZED, SETTINGS)).served(), ["old", "ops", "shop"]);
}

#[test]
fn the_engines_update_of_another_plugins_object_sets_a_rule_off() {
    let mut world = Fixture::with_namespaces(&["shop"]);
    world.apply([noting("kinds: [ConfigMap], operations: [UPDATE]")]);
    for (labels, expected) in [("", 0), ("reeve.dev/plugin: other", 1)] {
        let object = config_map("shop/a", &format!("metadata: {{labels: {{{labels}}}}}"));
        assert_eq!(world.admitted(&with(update(&object, &object), |extra| extra.own = true)), expected);
    }
}

#[test]
fn a_secrets_values_are_never_taken_from_a_mask() {
    let policy =
        noting("kinds: [Secret], operations: [DELETE]").to_string().replace("request.name}", "request.object.data.a}");
    let policy: Value = serde_json::from_str(&policy).unwrap();
    let mut world = Fixture::with_namespaces(&["shop"]);
    assert!(world.apply([policy.clone()]).readiness(&policy).contains("as it was before a request is unsupported"));
}
