use serde_json::json;

use super::*;

/// A replica that has made this of the generation, which is 2 unless changed.
fn replica(state: State) -> Report {
    let message = (!state.is_done()).then(|| "why".into());
    let plugin = VersionReport { state, message, version: Some("1.0".into()), ..VersionReport::default() };
    Report::new(false, [("a".into(), ObjectReport { uid: "u".into(), generation: 2, plugin, candidate: None })].into())
}

fn changed(mut report: Report, change: impl FnOnce(&mut ObjectReport)) -> Report {
    change(report.objects.get_mut("a").unwrap());
    report
}

fn starting(mut report: Report) -> Report {
    report.is_starting = true;
    report
}

fn status_after(old: &ObjectStatus, reports: &[Report], missing: Option<&[&str]>) -> ObjectStatus {
    let observed = Observed {
        name: "a",
        uid: "u",
        generation: 2,
        has_candidate: reports.iter().flat_map(|report| report.objects.values()).any(|it| it.candidate.is_some()),
        old,
        installation: "reeve",
        reports: &reports.iter().enumerate().map(|(at, report)| (format!("r{at}"), report.clone())).collect(),
        missing_rights: missing.map(|missing| missing.iter().map(ToString::to_string).collect()),
        now: if old.conditions.is_empty() { "first" } else { "later" },
    };
    observed.status()
}

fn status(reports: &[Report]) -> ObjectStatus {
    status_after(&ObjectStatus::default(), reports, Some(&[]))
}

/// The state, the replicas that serve, the condition that is true, and its reason.
fn brief(status: &ObjectStatus) -> String {
    let holding: Vec<_> = status.conditions.iter().filter(|condition| condition.status == "True").collect();
    let [Condition { r#type: kind, reason, .. }] = holding[..] else { panic!("{status:?}") };
    assert!(status.conditions.iter().all(|condition| condition.observed_generation == 2));
    format!("{} {} {kind} {reason}", json!(status.state).as_str().unwrap(), status.serving.as_ref().unwrap())
}

#[test]
fn it_is_ready_only_when_every_replica_that_takes_requests_serves_this_generation() {
    let active = || replica(State::Active);
    let retried = changed(replica(State::Refused), |it| it.plugin.is_retried = true);
    for (other, expected) in [
        (active(), "active 2/2 Ready Serving"),
        (changed(active(), |it| it.generation = 1), "loading 1/2 Reconciling Loading"),
        (changed(active(), |it| it.uid = "deleted".into()), "loading 1/2 Reconciling Loading"),
        (changed(replica(State::Refused), |it| it.generation = 1), "loading 1/2 Reconciling Loading"),
        (Report::decode("from another release"), "loading 1/2 Reconciling Loading"),
        (replica(State::Waiting), "waiting 1/2 Reconciling Waiting"),
        (retried, "refused 1/2 Reconciling Refused"),
        (replica(State::Refused), "refused 1/2 Stalled Refused"),
        (changed(replica(State::Refused), |it| it.plugin.is_out_of_service = true), "refused 1/2 Stalled OutOfService"),
        (replica(State::NeedsGrant), "needs-grant 1/2 Stalled NeedsGrant"),
        (replica(State::NameTaken), "name-taken 1/2 Stalled NameTaken"),
        (starting(replica(State::Loading)), "active 1/1 Ready Serving"),
    ] {
        assert_eq!(brief(&status(&[active(), other.clone()])), expected);
        assert_eq!(brief(&status(&[other, active()])), expected);
    }
    assert_eq!(brief(&status(&[replica(State::Off), replica(State::Off)])), "off 0/2 Ready Off");
}

#[test]
fn replicas_that_never_became_ready_say_why_and_make_nothing_ready() {
    assert_eq!(brief(&status(&[starting(replica(State::Refused))])), "refused 0/1 Stalled Refused");
    assert_eq!(brief(&status(&[starting(replica(State::Active))])), "waiting 1/1 Reconciling Waiting");
}

#[test]
fn a_refusal_names_the_replica_only_if_they_differ() {
    let refused = || changed(replica(State::Refused), |it| it.plugin.digest = Some("sha256:00".into()));
    let message = |reports: &[Report]| status(reports).refusal().unwrap().message.clone();
    assert_eq!(message(&[refused(), refused()]), "why (the last good version keeps serving)");
    assert_eq!(message(&[replica(State::Active), replica(State::Refused)]), "on r1: why");
}

#[test]
fn a_candidate_holds_up_ready_and_leaves_the_plugins_state_alone() {
    for (state, expected) in [
        (State::Shadow, "active 1/1 Ready Serving"),
        (State::Loading, "active 1/1 Reconciling CandidateLoading"),
        (State::NeedsGrant, "active 1/1 Stalled CandidateRefused"),
    ] {
        let candidate = Some(VersionReport { state, ..VersionReport::default() });
        let status = status(&[changed(replica(State::Active), |it| it.candidate = candidate)]);
        assert_eq!(status.refusal().is_some(), state.is_refusal());
        assert_eq!((brief(&status), status.candidate.unwrap().state), (expected.into(), state));
    }
    let refused = Some(VersionReport { state: State::Refused, ..VersionReport::default() });
    assert_eq!(status(&[changed(replica(State::Loading), |it| it.candidate = refused)]).refusal(), None);
}

#[test]
fn rights_are_checked_before_a_generation_is_ready_and_a_new_leader_changes_nothing() {
    let reports = [replica(State::Active)];
    let unchecked = status_after(&ObjectStatus::default(), &reports, None);
    assert_eq!(brief(&unchecked), "loading 1/1 Reconciling Loading");
    assert_eq!(status_after(&unchecked, &reports, None), unchecked);

    let lacking = status_after(&unchecked, &reports, Some(&["a", "b", "c", "d"]));
    assert_eq!(brief(&lacking), "needs-rbac 1/1 Reconciling NeedsRBAC");
    assert!(lacking.ready().unwrap().message.starts_with("Reeve's own account may not a; b; c; and 1 more."));
    assert_eq!(lacking.ready().unwrap().last_transition_time, "first");
    assert_eq!(status_after(&lacking, &reports, None), lacking);

    let ready = status_after(&lacking, &reports, Some(&[]));
    assert_eq!((brief(&ready), ready.missing_rights.len()), ("active 1/1 Ready Serving".into(), 0));
    assert_eq!(ready.ready().unwrap().last_transition_time, "later");
    assert_eq!(status_after(&ready, &reports, None), ready);
    let of_the_last_generation = ObjectStatus { observed_generation: 1, ..ready };
    assert_eq!(brief(&status_after(&of_the_last_generation, &reports, None)), "loading 1/1 Reconciling Loading");
}

#[test]
fn a_status_reads_back_as_it_was_written() {
    let status = status(&[changed(replica(State::Refused), |it| it.candidate = Some(VersionReport::default()))]);
    assert_eq!(ObjectStatus::deserialize(&json!(status)).unwrap(), status);
}
