//! Every state against every event.

use super::*;

const EVENTS: [&str; 9] =
    ["new module", "bad config", "off", "gone", "secret fields", "waiting", "loaded", "load failed", "timer"];

/// For each state: its name, then for each of [`EVENTS`], the next state and the effects. `=` is no change at all.
const TABLE: [[&str; 10]; 12] = [
    ["absent", "newest: load v3", "refused: report", "off: ", "absent: forget", "=", "=", "=", "=", "="],
    ["off", "newest: remember v1, load v3", "off (refusal): report", "=", "absent: forget", "=", "=", "=", "=", "="],
    [
        "refused",
        "newest (refusal): load v3",
        "refused: report",
        "off: ",
        "absent: forget",
        "=",
        "=",
        "=",
        "=",
        "newest (refusal): load slow",
    ],
    [
        "serving v1",
        "newest v1: load v3",
        "serving v1 (refusal): report",
        "off: remember v1, stop",
        "absent: stop, forget",
        "restrict v1: load v1",
        "=",
        "=",
        "=",
        "=",
    ],
    [
        "serving v1 (refusal)",
        "newest v1 (refusal): load v3",
        "serving v1 (refusal): report",
        "off: remember v1, stop",
        "absent: stop, forget",
        "restrict v1 (refusal): load v1",
        "=",
        "=",
        "=",
        "newest v1 (refusal): load slow",
    ],
    [
        "newest v1",
        "newest v1: load v3",
        "serving v1 (refusal): report",
        "off: remember v1, stop",
        "absent: stop, forget",
        "=",
        "newest v1 (waiting): ",
        "serving v2: swap, remember v2, write",
        "serving v1 (refusal): report",
        "=",
    ],
    [
        "resume",
        "resume: load v1",
        "fallback (refusal): report, load v1",
        "off: remember v1",
        "absent: forget",
        "=",
        "resume (waiting): ",
        "newest v1: swap, load v2",
        "newest: load v2",
        "=",
    ],
    [
        "fallback (refusal)",
        "resume (refusal): load v1",
        "fallback (refusal): report, load v1",
        "off: remember v1",
        "absent: forget",
        "=",
        "fallback (refusal) (waiting): ",
        "serving v1 (refusal): swap, write",
        "refused: report",
        "=",
    ],
    [
        "restrict v1",
        "newest v1: remember v1, load v3",
        "restrict v1: load v1",
        "off: remember v1, stop",
        "absent: stop, forget",
        "=",
        "restrict v1 (waiting): ",
        "serving v1: swap, write",
        "newest (refusal): stop, report, load v1",
        "newest (refusal): stop, report, load v1",
    ],
    [
        "fetch v1",
        "newest v1: load v3",
        "serving v1 (refusal): report",
        "off: remember v1, stop",
        "absent: stop, forget",
        "restrict v1: load v1",
        "=",
        "=",
        "=",
        "slow fetch v1: ",
    ],
    ["fetch", "newest: load v3", "refused: report", "off: ", "absent: forget", "=", "=", "=", "=", "slow fetch: "],
    [
        "restricting fetch v1",
        "newest v1: remember v1, load v3",
        "fallback (refusal): stop, report, load v1",
        "off: remember v1, stop",
        "absent: stop, forget",
        "restricting fetch v1: fetch",
        "=",
        "=",
        "=",
        "fetch (refusal): stop, report, fetch",
    ],
];

const FETCH_EVENTS: [&str; 3] = ["named module", "fetched", "fetch failed"];

/// The same for each of [`FETCH_EVENTS`].
const FETCH_TABLE: [[&str; 4]; 12] = [
    ["absent", "fetch: fetch", "=", "="],
    ["off", "fetch: remember v1, fetch", "=", "="],
    ["refused", "fetch (refusal): fetch", "=", "="],
    ["serving v1", "fetch v1: fetch", "=", "="],
    ["serving v1 (refusal)", "fetch v1 (refusal): fetch", "=", "="],
    ["newest v1", "fetch v1: fetch", "=", "="],
    ["resume", "resume: load v1", "=", "="],
    ["fallback (refusal)", "resume (refusal): load v1", "=", "="],
    ["restrict v1", "fetch v1: remember v1, fetch", "=", "="],
    ["fetch v1", "fetch v1: fetch", "newest v1: load v2", "serving v1 (refusal): report"],
    ["fetch", "fetch: fetch", "newest: load v2", "refused: report"],
    [
        "restricting fetch v1",
        "fetch v1: remember v1, fetch",
        "restrict v1: load modest",
        "fallback (refusal): stop, report, load v1",
    ],
];

const SERVICE_EVENTS: [&str; 2] = ["v1 is out of service", "back in service"];

/// The same for each of [`SERVICE_EVENTS`]. Before `v1` there was `v0`.
const SERVICE_TABLE: [[&str; 3]; 12] = [
    ["absent", "=", "="],
    ["off", "off: remember v0", "="],
    ["refused", "newest (refusal): load slow", "="],
    ["serving v1", "fallback v1 (refusal): remember v0, report, load v0", "="],
    ["serving v1 (refusal)", "newest v1 (refusal): remember v0, load slow", "="],
    ["newest v1", "newest v1: remember v0, load v2", "="],
    ["resume", "resume: remember v0, load v0", "="],
    ["fallback (refusal)", "fallback (refusal): remember v0, load v0", "="],
    ["restrict v1", "restrict v1: remember v0, load v0", "="],
    ["fetch v1", "fetch v1: remember v0, fetch", "="],
    ["fetch", "fetch: fetch", "="],
    ["restricting fetch v1", "restricting fetch v1: remember v0, fetch", "="],
];

fn serving(module: &str, config: &str) -> Fixture {
    let mut fixture = Fixture::new(Role::Added, None);
    fixture.send(files(module, config));
    fixture.end_all_loads();
    fixture
}

fn with(line: &str) -> String {
    format!("{GRANT}\n{line}")
}

fn in_state(state: &str) -> Fixture {
    let mut fixture = match state {
        "absent" => return Fixture::new(Role::Added, None),
        "refused" => return serving("slow", GRANT),
        "fetch" => Fixture::new(Role::FromStart, None),
        "resume" | "fallback (refusal)" => Fixture::new(Role::FromStart, serving("v1", GRANT).stored),
        _ => serving("v1", GRANT),
    };
    match state {
        "off" => drop(fixture.send(files("v1", &with("mode: off")))),
        "newest v1" | "resume" => drop(fixture.send(files("v2", GRANT))),
        "fetch" | "fetch v1" => drop(fixture.send(files("@v2", GRANT))),
        "restricting fetch v1" => drop(fixture.send(files("@modest", "{}"))),
        "fallback (refusal)" => drop(fixture.send(files("missing", GRANT))),
        "restrict v1" => drop(fixture.send(files("v1", &with("mode: shadow")))),
        "serving v1 (refusal)" => {
            fixture.send(files("slow", GRANT));
            fixture.end_all_loads();
        }
        _ => {}
    }
    fixture
}

fn event(name: &str, fixture: &Fixture) -> Event {
    match name {
        "new module" => files("v3", GRANT),
        "named module" => files("@v3", GRANT),
        "fetched" => fetch_outcome(fixture.fetching.clone().unwrap_or_else(|| desired("@v9", GRANT).config.unwrap())),
        "fetch failed" => fetch_outcome(desired("@down", GRANT).config.unwrap()),
        "v1 is out of service" => removal("v1", GRANT, "v0"),
        "back in service" => Event::BackInService,
        "bad config" => files("v1", "mode: ["),
        "off" => files("v1", &with("mode: off")),
        "gone" => Event::FilesGone,
        "secret fields" => Event::SecretFieldsChanged(marked_fields()),
        "waiting" => Event::Waiting("for etcd".into()),
        "loaded" => {
            let spec = fixture.loading.clone().unwrap_or_else(|| desired("v9", GRANT).spec.unwrap().unwrap());
            outcome(&spec, &fixture.secret_fields)
        }
        "load failed" => Event::LoadFailed(Refusal::new(LoadPhase::Read, "it failed")),
        _ => Event::TimerFired,
    }
}

#[test]
fn each_state_answers_each_event_as_the_table_says() {
    let mut wrong = Vec::new();
    let rows = TABLE.into_iter().zip(FETCH_TABLE).zip(SERVICE_TABLE);
    for (([state, row @ ..], [fetch_state, fetches @ ..]), [service_state, services @ ..]) in rows {
        assert_eq!([fetch_state, service_state], [state; 2]);
        let more = FETCH_EVENTS.into_iter().zip(fetches).chain(SERVICE_EVENTS.into_iter().zip(services));
        for (name, expected) in EVENTS.into_iter().zip(row).chain(more) {
            let mut fixture = in_state(state);
            assert_eq!(fixture.state(), state);
            let effects = fixture.send(event(name, &fixture));
            let found = format!("{}: {effects}", fixture.state());
            if found != expected && !(expected == "=" && found == format!("{state}: ")) {
                wrong.push(format!("{state} + {name} gave {found:?}, not {expected:?}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn at_start_the_last_good_version_decides_first_and_writes_only_if_it_stays() {
    for (newest, effects) in [("v2", "swap, remember v2, write"), ("broken", "report, write")] {
        let mut fixture = Fixture::new(Role::FromStart, serving("v1", GRANT).stored);
        assert_eq!(fixture.send(files(newest, GRANT)), "load v1");
        assert!(fixture.lifecycle.is_awaited());
        assert_eq!(fixture.end_load(), format!("swap, load {newest}"));
        assert!(!fixture.lifecycle.is_awaited());
        assert_eq!(fixture.end_load(), effects);
    }
    let mut fixture = in_state("resume");
    fixture.end_load();
    assert_eq!(fixture.send(Event::Waiting("for etcd".into())), "write");
}

#[test]
fn a_withdrawn_right_stops_a_version_at_once_unless_a_newer_one_comes_with_it() {
    assert_eq!(serving("v1", GRANT).send(files("v1", "{}")), "remember v1, stop, load v1");
    let mut fixture = serving("v1", GRANT);
    assert_eq!(fixture.send(files("modest", "{}")), "remember v1, load modest");
    assert_eq!(fixture.lifecycle.timer(), Some(Timer::Deadline));
    assert_eq!(fixture.end_load(), "swap, remember modest, write");
}

#[test]
fn a_refusal_that_may_pass_is_tried_again_less_and_less_often_until_the_files_change() {
    let mut fixture = serving("slow", GRANT);
    for seconds in [2, 4, 8, 16, 32, 64, 128, 256, 300, 300] {
        assert_eq!(fixture.lifecycle.timer(), Some(Timer::Retry(Duration::from_secs(seconds))));
        fixture.send(Event::TimerFired);
        fixture.end_all_loads();
    }
    fixture.send(files("slow", &with("onError: ignore")));
    fixture.end_all_loads();
    assert_eq!(fixture.lifecycle.timer(), Some(Timer::Retry(FIRST_RETRY)));
    assert_eq!(serving("broken", GRANT).lifecycle.timer(), None);
}

#[test]
fn a_candidate_is_never_remembered_or_waited_for() {
    let mut fixture = Fixture::new(Role::Candidate, None);
    fixture.send(files("v1", &with("mode: shadow")));
    assert_eq!(fixture.end_load(), "swap, write");
    assert_eq!(fixture.send(files("v1", "required: true\nmode: [")), "stop, report");
    assert!(!fixture.lifecycle.is_awaited());
}

#[test]
fn at_start_only_a_plugin_with_no_last_good_version_waits_for_its_registry() {
    let mut fixture = Fixture::new(Role::FromStart, serving("@v1", GRANT).stored);
    assert_eq!(fixture.send(files("@v2", GRANT)), "load v1");
    assert_eq!(fixture.end_load(), "swap, fetch");
    assert!(!fixture.lifecycle.is_awaited());
    assert_eq!(fixture.send(Event::TimerFired), "write");

    let mut fixture = in_state("fetch");
    assert!(fixture.lifecycle.is_awaited() && fixture.lifecycle.holds_up_others());
    fixture.send(Event::TimerFired);
    assert!(fixture.lifecycle.is_awaited() && !fixture.lifecycle.holds_up_others());
}

#[test]
fn a_right_that_is_withdrawn_waits_for_no_registry() {
    assert_eq!(serving("@v1", GRANT).send(files("@v1", "{}")), "remember v1, stop, fetch");
    let mut fixture = serving("@v1", GRANT);
    assert_eq!(fixture.send(files("@down", &with("mode: shadow"))), "remember v1, load v1");
    assert_eq!(fixture.end_load(), "swap, fetch");
}

#[test]
fn a_fetch_is_tried_again_three_times_a_minute_unless_the_registry_asks_for_fewer_requests() {
    for (module, delays) in [("@down", [2, 4, 8, 16, 20, 20]), ("@busy", [2, 4, 8, 16, 32, 64])] {
        let mut fixture = serving(module, GRANT);
        for seconds in delays {
            assert_eq!(fixture.lifecycle.timer(), Some(Timer::Retry(Duration::from_secs(seconds))));
            assert_eq!(fixture.send(Event::TimerFired), "fetch");
            fixture.end_all_loads();
        }
    }
    let mut fixture = serving("@slow", GRANT);
    assert_eq!(fixture.send(Event::TimerFired), "load slow");
}

#[test]
fn a_replica_that_missed_a_version_serves_it_in_place_of_its_own_last_good_one() {
    let mut fixture = in_state("serving v1");
    fixture.send(files("missing", GRANT));
    assert_eq!(fixture.send(Event::LastGoodChanged(serving("v2", GRANT).stored.unwrap().into())), "load v2");
    fixture.end_all_loads();
    assert_eq!(fixture.state(), "serving v2 (refusal)");
    assert_eq!(in_state("absent").send(Event::LastGoodChanged(serving("v2", GRANT).stored.unwrap().into())), "");
}

#[test]
fn a_plugin_that_served_on_earlier_replicas_is_awaited_unless_they_would_have_stopped_it() {
    let restarted = |stored: Option<PluginSpec>, event| {
        let mut fixture = Fixture::new(Role::FromStart, stored);
        fixture.lifecycle.set_history(History::Served);
        fixture.send(event);
        fixture.end_all_loads();
        fixture
    };
    let mut fixture = restarted(None, files("@down", GRANT));
    assert!(fixture.lifecycle.is_awaited());
    fixture.send(Event::OnlyReconciles);
    assert!(!fixture.lifecycle.is_awaited());
    assert!(restarted(None, files("v1", "{}")).lifecycle.is_awaited());
    for event in [files("v1", "{}"), files("@down", "{}"), files("v1", "mode: off"), Event::FilesGone] {
        assert!(!restarted(serving("v1", GRANT).stored, event).lifecycle.is_awaited());
    }
}

#[test]
fn a_plugin_that_earlier_replicas_ran_without_holds_decisions_for_a_slow_registry_only_if_it_is_required() {
    for is_required in [false, true] {
        let mut fixture = Fixture::new(Role::FromStart, None);
        fixture.lifecycle.set_history(History::NeverServed);
        fixture.send(files("@v1", &with(&format!("required: {is_required}"))));
        assert!(fixture.lifecycle.is_awaited());
        fixture.send(Event::TimerFired);
        assert_eq!(fixture.lifecycle.is_awaited(), is_required);
    }
}

#[test]
fn a_new_required_plugin_fails_requests_only_once_its_pulls_have_failed_for_half_a_minute() {
    let mut fixture = serving("@down", &with("required: true"));
    for _ in [2, 4, 8, 16] {
        assert!(!fixture.lifecycle.is_awaited());
        fixture.send(Event::TimerFired);
        fixture.end_all_loads();
    }
    assert!(fixture.lifecycle.is_awaited());

    fixture.send(Event::TimerFired);
    fixture.send(fetch_outcome(desired("@broken", &with("required: true")).config.unwrap()));
    assert!(!fixture.lifecycle.is_awaited());
    fixture.end_all_loads();
    assert!(fixture.lifecycle.is_awaited());
}

#[test]
fn a_version_serves_until_the_one_before_it_is_ready_and_stays_out_until_its_files_change() {
    let mut fixture = serving("v2", GRANT);
    fixture.send(removal("v2", GRANT, "v1"));
    assert!(fixture.lifecycle.out_of_service().is_none());
    assert_eq!(fixture.end_load(), "swap, write");
    assert!(fixture.lifecycle.out_of_service().is_some() && fixture.lifecycle.timer().is_none());
    assert_eq!(fixture.send(files("v2", GRANT)), "");
    assert_eq!(fixture.clone().send(Event::BackInService), "load v2");

    fixture.send(files("v2", &with("onError: ignore")));
    fixture.end_all_loads();
    assert_eq!(fixture.state(), "serving v2");
    assert!(fixture.lifecycle.out_of_service().is_none() && fixture.lifecycle.accepted().is_some());
}

#[test]
fn a_restart_never_serves_a_version_that_is_out_of_service_even_if_that_is_stored_as_the_last_good_one() {
    let mut fixture = Fixture::new(Role::FromStart, serving("v2", GRANT).stored);
    assert_eq!(fixture.send(removal("v2", GRANT, "v1")), "");
    assert_eq!(fixture.send(files("v2", GRANT)), "remember v1, report, load v1");
}

#[test]
fn the_version_before_gets_back_no_right_and_no_laxer_mode() {
    let mut fixture = serving("modest", "mode: warn");
    fixture.send(removal("modest", "mode: warn", "v1"));
    let loading = &fixture.loading.as_ref().unwrap().config;
    assert!(loading.grant.is_empty() && loading.mode == Mode::Warn);
    assert_eq!(fixture.end_load(), "report");
    assert_eq!(fixture.state(), "serving modest (refusal)");
    assert!(fixture.lifecycle.out_of_service().is_none());
}

#[test]
fn the_version_before_is_tried_again_if_it_may_load_another_time() {
    let mut fixture = serving("v2", GRANT);
    fixture.send(removal("v2", GRANT, "slow"));
    fixture.end_all_loads();
    assert_eq!(fixture.send(Event::TimerFired), "report, load slow");
}
