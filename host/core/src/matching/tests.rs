use serde_json::{Value, json};

use super::*;

fn parse(scope: Value) -> Match {
    serde_json::from_value(scope).unwrap()
}

fn labelled(labels: Value) -> Value {
    json!({"metadata": {"name": "web", "labels": labels}})
}

fn pod_in(namespace: &str) -> Review {
    Review::create(Kind::POD.at(namespace, "web"), &labelled(json!(null)))
}

fn update(target: reeve_contract::ObjectRef, old: Value, new: Value) -> Review {
    let old_object = Some(labelled(old).to_string());
    Review { operation: "UPDATE".into(), old_object, ..Review::create(target, &labelled(new)) }
}

/// Only `shop` and `lab` have been seen.
fn includes(scope: &Match, review: &Review) -> bool {
    scope.includes_review(review, |namespace| match namespace {
        "shop" => Some([("env".into(), "prod".into())].into()),
        "lab" => Some(Labels::new()),
        _ => None,
    })
}

#[test]
fn an_exclusion_wins_over_the_list_of_namespaces() {
    let scope = parse(json!({"namespaces": ["team-*", "shop"], "excludeNamespaces": ["team-legacy", "*-test"]}));
    let names = ["team-a", "shop", "team-legacy", "team-a-test", "shops"];
    assert_eq!(names.map(|name| includes(&scope, &pod_in(name))), [true, true, false, false, false]);
    let of_itself = |name| Review::create(Kind::NAMESPACE.named(name), &json!({"metadata": {"name": name}}));
    assert_eq!(names.map(|name| includes(&scope, &of_itself(name))), [true, true, false, false, false]);
}

#[test]
fn a_namespace_whose_labels_have_not_been_seen_is_matched() {
    let scope = parse(json!({"namespaceSelector": {"matchLabels": {"env": "prod"}}}));
    assert_eq!(["shop", "lab", "new"].map(|name| includes(&scope, &pod_in(name))), [true, false, true]);
}

#[test]
fn every_namespace_has_the_label_of_its_name() {
    let scope = parse(json!({"namespaceSelector": {"matchLabels": {NAMESPACE_NAME_LABEL: "lab"}}}));
    assert_eq!(["shop", "lab"].map(|name| includes(&scope, &pod_in(name))), [false, true]);
    let of_itself = |name| Review::create(Kind::NAMESPACE.named(name), &json!({"metadata": {"name": name}}));
    assert_eq!(["shop", "lab"].map(|name| includes(&scope, &of_itself(name))), [false, true]);
}

#[test]
fn a_choice_of_namespaces_leaves_cluster_scoped_objects_matched() {
    let scope = parse(json!({"namespaces": ["shop"], "namespaceSelector": {"matchLabels": {"env": "prod"}}}));
    assert!(includes(&scope, &Review::create(Kind::CRD.named("web"), &labelled(json!({})))));
}

#[test]
fn an_object_or_a_namespace_is_matched_by_its_old_or_its_new_labels() {
    let (prod, none) = (|| json!({"env": "prod"}), || json!({}));
    for (key, target) in
        [("objectSelector", Kind::POD.at("lab", "web")), ("namespaceSelector", Kind::NAMESPACE.named("web"))]
    {
        let scope = parse(json!({key: {"matchLabels": prod()}}));
        let is_included = |(old, new)| includes(&scope, &update(target.clone(), old, new));
        assert_eq!([(prod(), none()), (none(), prod()), (none(), none())].map(is_included), [true, true, false]);
        let deletion = |old| Review { operation: "DELETE".into(), object: None, ..update(target.clone(), old, none()) };
        assert_eq!([prod(), none()].map(|old| includes(&scope, &deletion(old))), [true, false]);
    }
}

#[test]
fn a_request_that_lacks_the_labels_of_its_object_is_matched() {
    let scope = parse(json!({"objectSelector": {"matchLabels": {"env": "prod"}}}));
    let of = |operation: &str, subresource: &str| Review {
        operation: operation.into(),
        subresource: subresource.into(),
        ..pod_in("lab")
    };
    for (operation, subresource, lacks_labels) in [
        ("CONNECT", "exec", true),
        ("UPDATE", "scale", true),
        ("CREATE", "eviction", true),
        ("UPDATE", "status", false),
    ] {
        assert_eq!(includes(&scope, &of(operation, subresource)), lacks_labels, "{subresource}");
        let rule = Admits::writes("", [format!("pods/{subresource}")]).operations([operation]);
        assert_eq!(carries_labels(&rule), !lacks_labels, "{subresource}");
    }
    assert!(!carries_labels(&Admits::writes("", ["pods/*"])));
    assert!(includes(&scope, &Review::create(Kind::POD.at("lab", "web"), &labelled(json!({"env": 1})))));
}

#[test]
fn users_groups_and_namespaces_scope_questions_as_they_do_reviews() {
    let scope = parse(json!({"namespaces": ["shop"], "excludeUsers": ["ci:*"], "excludeGroups": ["admins"]}));
    for (user, group, namespace, expected) in [
        ("ann", "devs", "shop", true),
        ("ann", "devs", "", true),
        ("ann", "devs", "lab", false),
        ("ci:runner", "devs", "shop", false),
        ("ann", "admins", "shop", false),
    ] {
        let subject = Subject { user: user.into(), groups: vec!["everyone".into(), group.into()] };
        let question = Question { subject: subject.clone(), namespace: namespace.into(), ..Question::default() };
        assert_eq!(scope.includes_question(&question), expected, "{question:?}");
        assert_eq!(includes(&scope, &Review { subject, ..pod_in(namespace) }), expected, "{question:?}");
    }
    assert!(scope.includes_question(&Question { namespace: "*".into(), ..Question::default() }));
}
