use super::*;

/// Whether a policy with these constraints judges the request.
fn matches(constraints: Value, review: &Review) -> bool {
    let constraints = over(json!({"resourceRules": [rule(json!({}))]}), constraints);
    let mut fixture = Fixture::with(over(requiring("false"), json!({"matchConstraints": constraints})), json!({}));
    fixture.put(&Kind::NAMESPACE.named("shop"), json!({"metadata": {"labels": {"env": "prod"}}})).settle();
    assert_eq!(fixture.problems(), [""; 0]);
    !fixture.results(review).is_empty()
}

fn namespace(labels: Value) -> Review {
    creation(json!({"kind": "Namespace", "metadata": {"name": "shop", "namespace": "shop", "labels": labels}}))
}

fn node() -> Review {
    creation(json!({"kind": "Node", "metadata": {"namespace": ""}}))
}

#[test]
fn rules_cover_what_they_do_in_kubernetes() {
    let status = Review { subresource: "status".into(), ..pod() };
    for (fields, review, expected) in [
        (json!({"resources": ["pods"], "apiGroups": [""], "apiVersions": ["v1"]}), pod(), true),
        (json!({"apiGroups": ["apps"]}), pod(), false),
        (json!({"resources": ["*"]}), status.clone(), false),
        (json!({"resources": ["*/status"]}), status.clone(), true),
        (json!({"resources": ["*/status"]}), pod(), false),
        (json!({"resources": ["pods/*"]}), status, true),
        (json!({"resources": ["pods/*"]}), pod(), true),
        (json!({"operations": ["UPDATE"]}), pod(), false),
        (json!({"resourceNames": ["web"]}), pod(), true),
        (json!({"resourceNames": ["db"]}), pod(), false),
        (json!({"scope": "Cluster"}), pod(), false),
        (json!({"scope": "Cluster"}), namespace(json!({})), true),
        (json!({"scope": "Namespaced"}), node(), false),
    ] {
        assert_eq!(matches(json!({"resourceRules": [rule(fields.clone())]}), &review), expected, "{fields}");
        let all = rule(json!({"resources": ["*/*"]}));
        let all_but = json!({"resourceRules": [all], "excludeResourceRules": [rule(fields.clone())]});
        assert_eq!(matches(all_but, &review), !expected, "{fields}");
    }
}

#[test]
fn an_object_selector_looks_at_the_old_object_too() {
    let selector = || json!({"objectSelector": {"matchLabels": {"tier": "web"}}});
    let labelled = creation(json!({"metadata": {"labels": {"tier": "web"}}}));
    assert!(matches(selector(), &labelled) && !matches(selector(), &pod()));
    assert!(matches(selector(), &Review { operation: "UPDATE".into(), old_object: labelled.object, ..pod() }));
}

#[test]
fn a_namespace_selector_misses_nothing() {
    let unseen = || creation(json!({"metadata": {"namespace": "new"}}));
    for (labels, review, expected) in [
        (json!({"env": "prod"}), pod(), true),
        (json!({"env": "test"}), pod(), false),
        (json!({"env": "test"}), node(), true),
        (json!({"env": "test"}), namespace(json!({"env": "test"})), true),
        (json!({"env": "test"}), Review { operation: "DELETE".into(), ..namespace(json!({"env": "test"})) }, false),
        (json!({"env": "test"}), unseen(), true),
        (json!({"kubernetes.io/metadata.name": "other"}), unseen(), false),
    ] {
        assert_eq!(matches(json!({"namespaceSelector": {"matchLabels": labels}}), &review), expected, "{labels}");
    }
}

#[test]
fn a_policy_for_another_version_judges_or_fails_but_never_passes_unseen() {
    let for_version = |version: &str, policy: &str| {
        let constraints = json!({"resourceRules": [rule(json!({"apiVersions": [version]}))], "matchPolicy": policy});
        Fixture::with(over(requiring("false"), json!({"matchConstraints": constraints})), json!({}))
    };
    let request = creation(json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler"}));
    let autoscaler = offline(request.clone());
    let unsupported = ["p Error/Deny: converting the object to v1 is unsupported"];
    assert_eq!(for_version("v1", "Equivalent").results(&autoscaler), unsupported);
    assert_eq!(for_version("v1", "Exact").results(&autoscaler), [""; 0]);
    assert_eq!(for_version("v2beta1", "Equivalent").results(&autoscaler), [""; 0]);

    // Of the calls that the API server makes for one request, each policy judges the one in its own version.
    let converted = with_extra(request.clone(), |extra| {
        extra.request_resource = extra.resource.clone().map(|it| GroupVersionResource { version: "v1".into(), ..it });
    });
    assert_eq!(for_version("v2", "Equivalent").results(&converted), ["p Fail/Deny: no"]);
    assert_eq!(for_version("v2", "Exact").results(&converted), [""; 0]);
    assert_eq!(for_version("*", "Equivalent").results(&converted), [""; 0]);
    assert_eq!(for_version("v1", "Equivalent").results(&request), [""; 0]);

    let widget = offline(creation(json!({"apiVersion": "example.com/v2", "kind": "Widget"})));
    let mut fixture = for_version("v1", "Equivalent");
    let mut with_definition = |spec: Value| {
        fixture.put(&Kind::CRD.named("widgets.example.com"), json!({"spec": spec})).settle();
        fixture.results(&widget)
    };
    assert_eq!(with_definition(json!({"versions": [{"name": "v1", "served": false}]})), [""; 0]);
    assert_eq!(with_definition(json!({"versions": [{"name": "v1", "served": true}]})), ["p Fail/Deny: no"]);
    assert_eq!(with_definition(json!({"conversion": {"strategy": "Webhook"}})), unsupported);
}

#[test]
fn a_version_that_is_not_served_neither_excludes_nor_binds() {
    let of_version = |version| json!([rule(json!({"apiVersions": [version]}))]);
    let autoscaler = creation(json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler"}));
    for (version, is_served) in [("v1", true), ("v2beta1", false)] {
        assert_eq!(matches(json!({"excludeResourceRules": of_version(version)}), &autoscaler), !is_served);
        let fixture =
            Fixture::with(requiring("false"), json!({"matchResources": {"resourceRules": of_version(version)}}));
        assert_eq!(fixture.results(&autoscaler).len(), usize::from(is_served));
    }
}

#[test]
fn no_policy_can_refuse_a_policy() {
    let kind = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingAdmissionPolicyBinding"});
    assert!(!matches(json!({}), &creation(kind)));
}

#[test]
fn the_rules_follow_the_bound_policies() {
    let for_pods = rule(json!({"apiGroups": [""], "resources": ["pods"], "operations": ["CREATE"]}));
    let policy = over(requiring("false"), json!({"matchConstraints": {"resourceRules": [for_pods]}}));
    let expected = Admits::writes("", ["pods"]).operations(["CREATE"]).only_in(AdmissionPhase::Validate);
    let mut fixture = Fixture::with(policy.clone(), json!({}));
    assert_eq!(fixture.admits(), std::slice::from_ref(&expected));
    fixture.delete(&BINDING.named("b")).settle();
    assert_eq!(fixture.admits(), []);
    fixture.bind(KUBERNETES, "p", policy, json!({}));
    assert_eq!(fixture.admits(), [expected.audit_only()]);
}

#[test]
fn a_stored_policy_is_left_to_the_api_server_but_for_audits() {
    let mut fixture = Fixture::new();
    fixture.bind(KUBERNETES, "p", requiring("false"), json!({}));
    assert_eq!(fixture.results(&pod()), [""; 0]);
    assert_eq!(fixture.results(&offline(pod())), ["p Fail/Deny: no"]);
    assert_eq!(fixture.results(&with_extra(pod(), |extra| extra.audit = true)), ["p Fail/Deny: no"]);

    fixture.bind(FILES, "p", requiring("true"), json!({}));
    assert_eq!(fixture.results(&offline(pod())), ["p passes"]);
}
