//! GeneratingPolicy, and MutatingPolicy's `mutateExisting`.

use super::*;

const ON_NAMESPACES: &str =
    "{resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [namespaces]}]}";
const DATA: &str = "{'apiVersion': dyn('v1'), 'kind': dyn('ConfigMap'), 'metadata': dyn({'name': 'settings'})}";

fn cel_policy(kind: &str, name: &str, spec: &str) -> Value {
    object("policies.kyverno.io/v1", kind, name, &format!("spec: {{{spec}}}"))
}

fn generating_policy(evaluation: &str, object: &str) -> Value {
    let generate = format!(r#"[{{expression: "generator.Apply(object.metadata.name, [{object}])"}}]"#);
    cel_policy(
        "GeneratingPolicy",
        "p",
        &format!("evaluation: {{{evaluation}}}, matchConstraints: {ON_NAMESPACES}, generate: {generate}"),
    )
}

fn labelling(more: &str) -> Value {
    let expression = "Object{metadata: Object.metadata{labels: {'seen': 'yes'}}}";
    let mutations =
        format!(r#"[{{patchType: ApplyConfiguration, applyConfiguration: {{expression: "{expression}"}}}}]"#);
    let spec = format!(
        "evaluation: {{mutateExisting: {{enabled: true}}}}, matchConstraints: {ON_NAMESPACES}, mutations: {mutations}, {more}"
    );
    cel_policy("MutatingPolicy", "p", &spec)
}

fn labelled(world: &Fixture, kind: &Kind) -> Vec<String> {
    let seen = world.list(kind).into_iter().filter(|it| it["metadata"]["labels"]["seen"] == "yes");
    seen.map(|it| it.at("metadata.name").text().into()).collect()
}

#[test]
fn a_generating_policy_synchronizes_a_clone_and_takes_it_along_unless_it_is_orphaned() {
    for orphans in [false, true] {
        let evaluation = format!(
            "synchronize: {{enabled: true}}, generateExisting: {{enabled: true}}, orphanDownstreamOnPolicyDelete: {{enabled: {orphans}}}"
        );
        let policy = generating_policy(&evaluation, "resource.Get('v1', 'secrets', 'ops', 'registry')");
        let mut world = Fixture::with_namespaces(&["ops", "shop"]);
        world.apply([registry("YQ=="), policy.clone()]).apply([registry("Yg==")]).expect_success(&policy);
        assert_eq!(world.get(&Kind::SECRET.at("shop", "registry"))["data"]["token"], "Yg==");
        assert_eq!(world.remove(&policy).all(&Kind::SECRET).len(), 1 + usize::from(orphans));
    }
}

#[test]
fn by_default_a_generating_policy_acts_once_on_new_triggers() {
    let mut world = Fixture::with_namespaces(&["old"]);
    world.apply([generating_policy("", DATA)]).apply([namespace("new", "")]);
    assert_eq!(world.served(), ["new"]);
    world.delete(&settings("new")).settle();
    assert_eq!(world.served(), NOTHING);
}

#[test]
fn a_generating_policy_knows_who_asked_and_its_match_conditions_hold() {
    let mut policy =
        generating_policy("synchronize: {enabled: true}", &DATA.replace("'settings'", "request.userInfo.username"));
    policy["spec"]["matchConditions"] = yaml("[{name: a, expression: \"request.userInfo.username != 'root'\"}]");
    let mut world = Fixture::with_namespaces(&[]);
    world.apply([policy]).written_by("ada", &namespace("shop", "")).written_by("root", &namespace("ops", ""));
    assert_eq!((world.all(&Kind::CONFIG_MAP), world.records()), (vec!["shop/ada".to_owned()], [1, 1]));
}

#[test]
fn a_mutating_policy_mutates_what_existed_and_leaves_new_objects_to_admission() {
    let mut world = Fixture::with_namespaces(&["old"]);
    world.apply([labelling("")]).apply([namespace("new", "")]).expect_success(&labelling(""));
    assert_eq!(labelled(&world, &Kind::NAMESPACE), ["old"]);
}

#[test]
fn a_mutating_policy_with_targets_of_its_own_mutates_those_for_each_trigger() {
    let targets = ON_NAMESPACES.replace("namespaces", "configmaps");
    let mut world = Fixture::with_namespaces(&["shop"]);
    world.apply([config_map("shop/a", ""), labelling(&format!("targetMatchConstraints: {targets}"))]);
    assert_eq!(labelled(world.apply([config_map("shop/b", "")]), &Kind::CONFIG_MAP), ["a"]);
    assert_eq!(labelled(world.apply([namespace("new", "")]), &Kind::CONFIG_MAP), ["a", "b"]);
    assert_eq!(labelled(&world, &Kind::NAMESPACE), NOTHING);
}

#[test]
fn a_masked_value_is_not_written() {
    let data = "'data': dyn({'a': resource.Get('v1', 'secrets', 'ops', 'registry').data.token}), 'kind'";
    let policy = generating_policy("generateExisting: {enabled: true}", &DATA.replace("'kind'", data));
    let mut grant = yaml(include_str!("../../../kyverno.yaml"))["grant"].take();
    grant["objects"]
        .as_array_mut()
        .unwrap()
        .push(json!({"kinds": ["Secret", "ConfigMap"], "verbs": ["read", "create"]}));
    let mut world = Fixture(World::granted(json!({}), grant)).installed(&["shop"]);
    world.apply([registry("YQ=="), policy.clone()]).expect_failure(&policy, "masked");
    assert_eq!(world.served(), NOTHING);
}
