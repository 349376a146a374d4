use reeve_contract::{KUBERNETES, Kind, PolicyAction, Ruling, Subject};
use reeve_core::{Event, Object, Table};
use serde_json::json;
use tokio::sync::watch;

use super::*;

fn watched(tenants: Tenants) -> Failures {
    Failures { watched: Some(Watched { id: 0, tenants, calls: Vec::new() }).into(), news: Notify::new() }
}

/// The namespaces `a1` to `c3` belong to the tenants `a` to `c`.
fn labelled() -> Tenants {
    let names = ["a", "b", "c"].into_iter().flat_map(|tenant| (1..=3).map(move |number| (tenant, number)));
    let namespace = |(tenant, number)| {
        Object::new(json!({"metadata": {"name": format!("{tenant}{number}"), "labels": {"team": tenant}}})).unwrap()
    };
    let mut table = Table::default();
    table.apply(Event::Reset { objects: names.map(namespace).collect(), revision: 1 });
    Tenants::Labelled { key: "team".into(), namespaces: watch::channel(table).1 }
}

/// Each is `USER@NAMESPACE`, where `sa:NAMESPACE` is a service account.
fn callers(all: &str) -> impl Iterator<Item = (Subject, &str)> {
    all.split(' ').map(|caller| {
        let (user, namespace) = caller.split_once('@').unwrap();
        let user = user.strip_prefix("sa:").map_or(user.to_owned(), |home| format!("system:serviceaccount:{home}:x"));
        (Subject { user, groups: Vec::new() }, namespace)
    })
}

fn trap() -> HookError {
    CallError::Trap("oops".into()).into()
}

fn writes_are_suspect(tenants: Tenants, all: &str, ruled: &Ruled) -> bool {
    let failures = watched(tenants);
    for (subject, namespace) in callers(all) {
        let review = Review { subject, ..Review::create(Kind::POD.at(namespace, "web"), &json!({})) };
        failures.note_review(Phase::Validate, &review, &Resource::default(), ruled);
    }
    failures.of_several_tenants().is_some()
}

fn questions_are_suspect(tenants: Tenants, all: &str) -> bool {
    let failures = watched(tenants);
    for (subject, namespace) in callers(all) {
        let question =
            Question { domain: KUBERNETES.into(), subject, namespace: namespace.into(), ..Question::default() };
        failures.note_question(&question, &Err(trap()));
    }
    failures.of_several_tenants().is_some()
}

#[test]
fn it_takes_three_people_in_three_namespaces_however_many_accounts_and_namespaces_one_has() {
    for (all, expected) in [
        ("ann@a1 bob@b1 cy@c1", true),
        ("ann@a1 bob@b1 bob@b2 bob@b3", false),
        ("ann@a1 bob@a1 cy@a1 dee@a1", false),
        ("ann@a1 sa:a2@a2 sa:a3@a3 sa:b1@b1", false),
        ("sa:kube-system@a1 system:kube-scheduler@a2 system:node:n1@a3", false),
    ] {
        assert_eq!(writes_are_suspect(Tenants::Users, all, &Err(trap())), expected, "{all}");
    }
}

#[test]
fn a_question_in_a_namespace_proves_nobody_since_its_admin_can_name_any_user() {
    assert!(!questions_are_suspect(Tenants::Users, "ann@a1 bob@a2 cy@a3"));
    assert!(questions_are_suspect(Tenants::Users, "ann@ bob@ cy@"));
}

#[test]
fn with_a_label_it_takes_three_of_its_values_whoever_writes() {
    assert!(writes_are_suspect(labelled(), "sa:kube-system@a1 sa:kube-system@b1 sa:kube-system@c1", &Err(trap())));
    assert!(!writes_are_suspect(labelled(), "ann@a1 bob@a2 cy@a3 dee@other eve@", &Err(trap())));
    assert!(questions_are_suspect(labelled(), "sa:a1@a2 sa:b1@b1 sa:c1@c3"));
    assert!(!questions_are_suspect(labelled(), "sa:a1@a1 sa:a1@b1 sa:a1@c1 sa:b1@a1 sa:c1@a1"));
}

#[test]
fn only_the_versions_own_failures_count_and_never_its_denials() {
    let with = |outcome| {
        let result =
            PolicyResult { policy: "p".into(), outcome, action: PolicyAction::Deny, ..PolicyResult::default() };
        Ok((Ruling { results: vec![result], ..Ruling::allow() }, None))
    };
    for (ruled, expected) in [
        (Ok((Ruling::deny("no"), None)), false),
        (with(PolicyOutcome::Fail), false),
        (Err(HookError::NotCalled("stale".into())), false),
        (Err(HookError::UnreliableView("lost".into())), false),
        (Err(CallError::Busy.into()), false),
        (with(PolicyOutcome::Error), true),
        (Err(CallError::StackOverflow.into()), true),
    ] {
        assert_eq!(writes_are_suspect(Tenants::Users, "ann@a1 bob@b1 cy@c1", &ruled), expected, "{ruled:?}");
    }
}

#[test]
fn one_tenants_flood_pushes_out_no_other_tenants_call() {
    let flood = Vec::from_iter((0..100).map(|number| format!("eve@n{number} sa:n{number}@n{number}"))).join(" ");
    assert!(writes_are_suspect(Tenants::Users, &format!("ann@a1 bob@b1 {flood}"), &Err(trap())));
}
