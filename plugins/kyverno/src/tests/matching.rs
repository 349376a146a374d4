use super::*;

/// Whether a rule that refuses everything, with this `match` and `exclude`, is applied.
#[track_caller]
fn applies(fixture: &mut Fixture, blocks: &str, review: &Review) -> bool {
    let rule = format!("{blocks}, validate: {{deny: {{}}, allowExistingViolations: false}}");
    fixture.apply([enforcing("p", &rule)]);
    assert_eq!(fixture.problems(), NOTHING, "{blocks}");
    let results = fixture.ask(review);
    assert!(results.iter().all(|result| result.starts_with("Fail")), "{results:?}");
    !results.is_empty()
}

fn binding(name: &str, role: &str, user: &str) -> Value {
    let kind = if name.contains('/') { "RoleBinding" } else { "ClusterRoleBinding" };
    let (role_kind, role) = role.split_once(' ').unwrap();
    let fields = format!("roleRef: {{kind: {role_kind}, name: {role}}}, subjects: [{{kind: User, name: {user}}}]");
    object("rbac.authorization.k8s.io/v1", kind, name, &fields)
}

fn of_subresource(name: &str, operation: &str, review: Review) -> Review {
    Review { subresource: name.into(), operation: operation.into(), ..review }
}

#[test]
fn every_field_of_resources_must_fit() {
    let mut fixture = Fixture::of([namespace("shop", "env: prod")]);
    let mut web = pod("shop", "app.example/tier: front");
    web["metadata"]["annotations"] = json!({"note": "a b"});
    for (resources, expected) in [
        ("kinds: [Pod]", true),
        ("kinds: [v1/Pod, Service]", true),
        ("kinds: [v2/Pod]", false),
        ("kinds: [apps/v1/Pod]", false),
        ("kinds: ['P*']", true),
        ("kinds: [Pod], operations: [CREATE]", true),
        ("kinds: [Pod], operations: [UPDATE]", false),
        ("kinds: [Pod], name: 'w?b'", true),
        ("kinds: [Pod], names: [db, 'web-*']", false),
        ("kinds: [Pod], namespaces: [bank, 'sh*']", true),
        ("kinds: [Pod], namespaces: [bank]", false),
        ("kinds: [Pod], annotations: {'no*': 'a *'}", true),
        ("kinds: [Pod], annotations: {note: a}", false),
        ("kinds: [Pod], selector: {matchLabels: {app.example/tier: front}}", true),
        ("kinds: [Pod], selector: {matchLabels: {'app.example/*': 'fr*'}}", true),
        ("kinds: [Pod], selector: {matchLabels: {'*': back}}", false),
        ("kinds: [Pod], selector: {matchExpressions: [{key: owner, operator: Exists}]}", false),
        ("kinds: [Pod], namespaceSelector: {matchLabels: {env: 'pr*'}}", true),
        ("kinds: [Pod], namespaceSelector: {matchLabels: {env: test}}", false),
        ("kinds: [Pod], namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: shop}}", true),
    ] {
        let blocks = format!("match: {{resources: {{{resources}}}}}");
        assert_eq!(applies(&mut fixture, &blocks, &creation(&web)), expected, "{resources}");
    }
}

#[test]
fn any_and_all_combine_filters_and_an_empty_one_excludes_nothing() {
    let (yes, no) = ("{resources: {namespaces: [shop]}}", "{resources: {namespaces: [bank]}}");
    let pods = "{resources: {kinds: [Pod]}}";
    let mut fixture = Fixture::of([]);
    for (blocks, expected) in [
        (format!("match: {{any: [{no}, {pods}]}}"), true),
        (format!("match: {{all: [{no}, {pods}]}}"), false),
        (format!("match: {{all: [{yes}, {pods}]}}"), true),
        (format!("match: {{any: [{yes}, {{resources: {{kinds: [Service]}}}}]}}"), false),
        (format!("{PODS}, exclude: {{any: [{no}, {yes}]}}"), false),
        (format!("{PODS}, exclude: {{all: [{no}, {yes}]}}"), true),
        (format!("{PODS}, exclude: {{all: [{yes}, {{resources: {{}}}}]}}"), true),
        (format!("{PODS}, exclude: {yes}"), false),
        (format!("{PODS}, exclude: {{resources: {{}}}}"), true),
    ] {
        assert_eq!(applies(&mut fixture, &blocks, &creation(&pod("shop", ""))), expected, "{blocks}");
    }
}

#[test]
fn a_subresource_is_named_by_its_parent_and_those_that_change_a_pod_count_as_the_pod() {
    let mut fixture = Fixture::of([definition("Octopus", "sea.example", "octopi")]);
    let web = pod("shop", "");
    let sent_to = |resource: Value, review| with(review, |it| it.resource = serde_json::from_value(resource).ok());
    let exec = sent_to(
        json!({"group": "", "version": "v1", "resource": "pods"}),
        of_subresource("exec", "CONNECT", creation(&object("v1", "PodExecOptions", "shop/web", ""))),
    );
    let scale = sent_to(
        json!({"group": "sea.example", "version": "v1", "resource": "octopi"}),
        of_subresource("scale", "UPDATE", creation(&object("autoscaling/v1", "Scale", "shop/web", ""))),
    );
    let of_pod = |name| of_subresource(name, "UPDATE", update(&web, &web));
    for (kind, review, expected) in [
        ("Pod/exec", &exec, true),
        ("Pod/*", &exec, true),
        ("Pod", &exec, false),
        ("Pod/exec", &creation(&web), false),
        ("sea.example/v1/Octopus/scale", &scale, true),
        ("*/scale", &scale, true),
        ("Deployment/scale", &scale, false),
        ("Pod", &of_pod("ephemeralcontainers"), true),
        ("Pod", &of_pod("resize"), true),
        ("Pod", &of_pod("status"), false),
        ("v1/Pod.status", &of_pod("status"), true),
    ] {
        let blocks = format!("match: {{resources: {{kinds: ['{kind}'], names: [web]}}}}");
        assert_eq!(applies(&mut fixture, &blocks, review), expected, "{kind} {}", review.subresource);
    }
}

#[test]
fn a_namespace_is_in_itself_and_has_no_namespace_to_select() {
    let mut fixture = Fixture::of([]);
    let review = creation(&namespace("shop", ""));
    assert!(applies(&mut fixture, "match: {resources: {kinds: [Namespace], namespaces: [shop]}}", &review));
    assert!(!applies(&mut fixture, "match: {resources: {kinds: [Namespace], namespaceSelector: {}}}", &review));
}

#[test]
fn a_wildcard_leaves_the_control_plane_and_the_policies_alone() {
    let mut fixture = Fixture::of([]);
    let lease = object("coordination.k8s.io/v1", "Lease", "kube-node-lease/a", "");
    for spared in [object("v1", "Node", "a", ""), object("v1", "Event", "shop/a", ""), lease, owners("other")] {
        assert!(!applies(&mut fixture, "match: {resources: {kinds: ['*']}}", &creation(&spared)), "{spared}");
        let by_name = format!("match: {{resources: {{kinds: [{}]}}}}", spared["kind"]);
        assert!(applies(&mut fixture, &by_name, &creation(&spared)));
        let excluded = format!("{by_name}, exclude: {{resources: {{kinds: ['*']}}}}");
        assert!(!applies(&mut fixture, &excluded, &creation(&spared)));
    }
    assert!(applies(&mut fixture, "match: {resources: {kinds: ['*']}}", &creation(&pod("shop", ""))));
}

#[test]
fn users_are_matched_by_name_group_and_role() {
    let mut fixture = Fixture::of([
        binding("a", "ClusterRole auditor", "ada"),
        binding("shop/b", "Role keeper", "ada"),
        binding("bank/c", "Role teller", "ada"),
        binding("d", "ClusterRole cluster-admin", "root"),
    ]);
    for (users, user, expected) in [
        ("subjects: [{kind: User, name: 'a*'}]", "ada", true),
        ("subjects: [{kind: User, name: staff}]", "ada", false),
        ("subjects: [{kind: Group, name: staff}]", "ada", true),
        ("subjects: [{kind: ServiceAccount, namespace: ci, name: '*'}]", "system:serviceaccount:ci:bot", true),
        ("subjects: [{kind: ServiceAccount, namespace: ci, name: '*'}]", "system:serviceaccount:shop:bot", false),
        ("clusterRoles: [auditor]", "ada", true),
        ("clusterRoles: [cluster-admin]", "ada", false),
        ("roles: ['shop:keeper']", "ada", true),
        ("roles: ['bank:teller']", "ada", true),
        ("roles: ['shop:teller']", "ada", false),
        ("clusterRoles: [auditor], subjects: [{kind: User, name: root}]", "ada", false),
    ] {
        let review = by(user, creation(&pod("shop", "")));
        let matching = format!("match: {{resources: {{kinds: [Pod]}}, {users}}}");
        assert_eq!(applies(&mut fixture, &matching, &review), expected, "{users}");
        assert_eq!(applies(&mut fixture, &format!("{PODS}, exclude: {{{users}}}"), &review), !expected, "{users}");
    }
}

#[test]
fn a_cluster_role_that_a_tenant_binds_in_their_namespace_lets_nobody_off() {
    let mut fixture = Fixture::of([binding("shop/mine", "ClusterRole cluster-admin", "ada")]);
    let review = creation(&pod("shop", ""));
    assert!(applies(&mut fixture, &format!("{PODS}, exclude: {{clusterRoles: [cluster-admin]}}"), &review));
    assert!(applies(&mut fixture, "match: {resources: {kinds: [Pod]}, clusterRoles: [cluster-admin]}", &review));

    let deny = "validate: {message: '{{ request.clusterRoles }} {{ request.roles }}', deny: {}}";
    let others = [binding("a", "ClusterRole view", "ada"), binding("shop/b", "Role keeper", "ada")];
    fixture.apply(others).apply([enforcing("p", &format!("{PODS}, {deny}"))]);
    assert_eq!(fixture.rule_on(&review).results[0].message, r#"["view"] ["shop:keeper"]"#);
}

#[test]
fn a_namespace_that_is_too_new_to_be_known_escapes_no_rule() {
    let mut fixture = Fixture::of([]);
    let review = creation(&pod("new", ""));
    let selected =
        |labels| format!("{{resources: {{kinds: [Pod], namespaceSelector: {{matchLabels: {{{labels}}}}}}}}}");
    assert!(applies(&mut fixture, &format!("match: {}", selected("env: prod")), &review));
    assert!(applies(&mut fixture, &format!("{PODS}, exclude: {}", selected("env: test")), &review));
    assert!(!applies(&mut fixture, &format!("match: {}", selected("kubernetes.io/metadata.name: old")), &review));
    let offline = with(review, |extra| extra.offline = true);
    assert!(!applies(&mut fixture, &format!("match: {}", selected("env: prod")), &offline));

    let mutate = "mutate: {patchStrategicMerge: {metadata: {labels: {a: b}}}}";
    fixture.apply([enforcing("p", &format!("match: {}, {mutate}", selected("env: prod")))]);
    assert_eq!(fixture.ask(&mutation(&pod("new", ""))), ["Error Deny p r"]);
}

#[test]
fn the_conditions_of_the_webhook_configuration_narrow_every_rule() {
    let mut policy = owners("p");
    let condition = json!({"name": "people", "expression": "request.userInfo.username != 'bot'"});
    policy["spec"]["webhookConfiguration"] = json!({"matchConditions": [condition]});
    let fixture = Fixture::of([policy]);
    assert_eq!(fixture.create(&pod("shop", "")), ["Fail Deny p r"]);
    assert_eq!(fixture.ask(&by("bot", creation(&pod("shop", "")))), NOTHING);
}
