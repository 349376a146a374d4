use std::time::Duration;

use reeve_contract::{Kind, Subject};
use reeve_core::workload::CONTROLLER_MANAGER;
use serde_json::{Value, json};

use super::*;
use crate::Mode;

fn refusal(message: &str) -> Finding {
    let (plugin, message) = ("p".into(), message.into());
    Finding { plugin, verdict: FindingVerdict::Deny, enforced: true, message, ..Finding::default() }
}

fn pod(namespace: &str, name: &str, metadata: Value) -> Review {
    let subject = Subject { user: CONTROLLER_MANAGER.into(), groups: Vec::new() };
    Review { subject, ..Review::create(Kind::POD.at(namespace, name), &json!({"metadata": metadata})) }
}

fn decide(activity: &Activity, review: &Review, findings: &[Finding]) {
    activity.admitted(Phase::Validate, review, &Decision { findings: findings.into(), ..Decision::default() });
}

fn names(activity: &Activity, query: DenialQuery) -> Vec<String> {
    activity.denials(&query).into_iter().map(|denial| denial.name).collect()
}

#[test]
fn refusals_and_warnings_are_listed_once_for_each_policy_and_nothing_else_is() {
    let activity = Activity::default();
    let unenforced = |policy: &str, mode| Finding { policy: policy.into(), mode, enforced: false, ..refusal("no") };
    let findings = [
        refusal("one"),
        Finding { warns: true, ..unenforced("warned", Mode::Warn) },
        unenforced("audited", Mode::Audit),
        Finding { verdict: FindingVerdict::Exempt, ..unenforced("exempt", Mode::Enforce) },
        Finding { verdict: FindingVerdict::Error, detail: Some("private".into()), ..refusal(&"é".repeat(5000)) },
        refusal("two"),
    ];
    decide(&activity, &pod("a", "web", json!({})), &findings);
    let listed = activity.denials(&DenialQuery::default());
    let shown = Vec::from_iter(listed.iter().map(|it| (it.outcome.to_string(), it.message.clone())));
    let expected = [("refused", "one; two"), ("warned", "no"), ("failed", &("é".repeat(1024) + "..."))];
    assert_eq!(shown, expected.map(|(outcome, message)| (outcome.to_owned(), message.to_owned())));
    assert!(!json!(listed).to_string().contains("private"));
}

#[test]
fn a_request_that_passes_the_mutating_phase_is_counted_only_when_it_is_validated() {
    let (activity, review) = (Activity::default(), pod("a", "web", json!({})));
    let passed = Decision { findings: vec![Finding::default()], ..Decision::default() };
    for phase in [Phase::Mutate, Phase::Validate] {
        activity.admitted(phase, &review, &passed);
    }
    assert_eq!(activity.verdicts(|_| true)[0].pass, 1);
}

#[test]
fn a_controllers_retries_are_one_entry_which_its_workloads_lead_to() {
    let activity = Activity::default();
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-1", "uid": "u", "controller": true});
    for name in ["web-1-aaaaa", "web-1-bbbbb"] {
        let metadata = json!({"generateName": "web-1-", "ownerReferences": [owner]});
        decide(&activity, &pod("a", name, metadata), &[refusal("no")]);
    }
    let [only] = &activity.denials(&DenialQuery::default())[..] else { panic!("they are not one entry") };
    assert_eq!((&*only.name, only.count, only.first_time < only.time), ("web-1-*", 2, true));

    for (kind, namespace, name, is_found) in [
        ("pod", Some("a"), "web-1-bbbbb", true),
        ("replicasets.apps", Some("a"), "web-1", true),
        ("Deployment", Some("a"), "web", true),
        ("pod", Some("a"), "web", false),
        ("cronjob", Some("a"), "web", false),
        ("deployment", Some("b"), "web", false),
        ("deployment", None, "web", false),
    ] {
        let object =
            ObjectQuery { source: None, kind: kind.into(), namespace: namespace.map(Into::into), name: name.into() };
        let found = names(&activity, DenialQuery { object: Some(object), ..DenialQuery::default() });
        assert_eq!(!found.is_empty(), is_found, "{kind} {namespace:?} {name}");
    }
}

#[test]
fn a_query_picks_by_namespace_by_age_and_by_what_was_already_given() {
    let activity = Activity::default();
    let two_hours_ago = SystemTime::now() - Duration::from_hours(2);
    let old = pod("a", "old", json!({}));
    activity.recent.lock().add(Tenant::of_review(&old), Denial::of_review(&old), two_hours_ago);
    decide(&activity, &pod("b", "first", json!({})), &[refusal("no")]);
    decide(&activity, &pod("a", "second", json!({})), &[refusal("no")]);

    let all = DenialQuery::default;
    assert_eq!(names(&activity, DenialQuery { namespace: Some("a".into()), ..all() }), ["old", "second"]);
    assert_eq!(names(&activity, DenialQuery { since: Some(Duration::from_hours(1)), ..all() }), ["first", "second"]);
    let sent: Vec<Denial> = serde_json::from_value(json!(activity.denials(&all()))).unwrap();
    assert_eq!(names(&activity, DenialQuery { after: Some(sent[1].time), ..all() }), ["second"]);
}

#[test]
fn a_flood_from_one_namespace_displaces_only_its_own() {
    let activity = Activity::default();
    decide(&activity, &pod("quiet", "kept", json!({})), &[refusal("no")]);
    for number in 0..recent::CAPACITY + 10 {
        decide(&activity, &pod("loud", &number.to_string(), json!({})), &[refusal("no")]);
    }
    let listed = names(&activity, DenialQuery::default());
    assert_eq!((listed.len(), &*listed[0], &*listed[1]), (recent::CAPACITY, "kept", "11"));
}
