//! What crosses the boundary in a call, and how calls fail within their limits.

use std::{
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};

use insta::assert_snapshot;
use reeve_contract::{Action, ActionId, Answer, Code, Entry, Kind, Observation, Outcome, Unit, Verb, Work};
use reeve_sandbox::CallError;
use serde_json::json;

use crate::{
    guests::{Tiny, misbehaving, misbehaving_within},
    world::{World, failure, object, reconcile, reconcile_in, transcript, work},
};

#[test]
fn describe_gets_the_settings_and_returns_a_description() {
    let text = r#"{"version": "2.1", "objects": [{"kind": "Secret", "watch": true}]}"#;
    let description = misbehaving(json!({"description": text})).describe().result.unwrap();
    assert_eq!((&*description.version, description.objects[0].kind()), ("2.1", Kind::SECRET));
}

#[test]
fn observe_gets_the_object_and_returns_entries_and_units() {
    let expected = Observation {
        entries: vec![Entry { key: "db".into(), value: b"{}".into() }],
        units: vec![Unit { key: "shop".into(), payload: b"Secret".into() }],
    };
    assert_eq!(misbehaving(json!({})).observe(object()).result, Ok(expected));
}

#[test]
fn reconcile_gets_its_work_and_returns_parsed_actions() {
    let settings =
        json!({"actions": [[r#"{"a": 1}"#, "{}"], ["null", r#"{"after": [0], "retain": true}"#]], "summaryBytes": 2});
    let target = Kind::CONFIG_MAP.at("default", "unit");
    let last = Outcome { verb: Verb::Patch, target: target.clone(), code: Code::Stale, message: "it moved".into() };
    let work = Work { parents: vec!["parent".into()], last: vec![last], ..work("unit", "") };

    let call = misbehaving(settings).reconcile(Arc::new(World::default()), work);

    assert_snapshot!(transcript(&call), @r#"Info ["parent"]: Verb::Patch unit stale it moved"#);
    let expected = Answer::complete()
        .action(Action::apply(target.clone(), json!({"a": 1})))
        .action(Action::apply(target, json!(null)).after(ActionId(0)).retain())
        .summary([0, 0])
        .revisit_after(Duration::from_millis(1500));
    assert_eq!(call.result, Ok(expected));
}

#[test]
fn a_reconcile_reads_from_its_host() {
    assert_snapshot!(transcript(&reconcile(&misbehaving(json!({"do": "read"})))), @r#"
    Info get: Ok(Some("Metadata of ConfigMap default/wanted"))
    Info list: Ok([Object { reference: ObjectRef { kind: Kind { source: "kubernetes", group: "", name: "ConfigMap" }, namespace: "default", name: "wan" }, body: "Whole with env=prod" }])
    Info lookup: Ok([5, 0, 0, 0, 1, 0, 0, 0, 97, 5, 0, 0, 0, 1, 0, 0, 0, 98])
    Info children: [Child { key: "child", payload: [1], state: ChildState::Failed, summary: [2], error: "refused" }]
    Info now: 1700000000123
    "#);
}

#[test]
fn an_unavailable_source_never_reads_as_empty() {
    let world = Arc::new(World { unavailable: true, ..World::default() });
    assert_snapshot!(transcript(&reconcile_in(world, &misbehaving(json!({"do": "read"})))), @r#"
    Info get: Err(ReadError::Unavailable("not synced"))
    Info list: Err(ReadError::Unavailable("not synced"))
    Info lookup: Err(ReadError::Unavailable("not synced"))
    Info children: [Child { key: "child", payload: [1], state: ChildState::Failed, summary: [2], error: "refused" }]
    Info now: 1700000000123
    "#);
}

#[test]
fn a_linked_lookup_follows_each_value_and_fails_as_a_plain_one_does() {
    let linking = |keys: &[u8]| misbehaving(json!({"do": {"lookupLinked": keys}}));
    // This world gives a key as its own value, so the key here is a list that names `a`.
    let keys = b"\x05\0\0\0\x01\0\0\0a";
    let reply = b"\x09\0\0\0\x05\0\0\0\x01\0\0\0a\x09\0\0\0\x04\0\0\0\x01\0\0\0a";
    let call = reconcile(&linking(keys));
    assert_eq!((&call.logs[0].1, call.used_index), (&format!("Ok({reply:?})"), true));

    let unavailable = reconcile_in(Arc::new(World { unavailable: true, ..World::default() }), &linking(keys));
    assert_eq!(unavailable.logs[0].1, r#"Err(ReadError::Unavailable("not synced"))"#);
    assert_eq!(failure(reconcile(&linking(b"\x01"))), "trapped: a key of its lookup is cut short or is not UTF-8");
}

#[test]
fn a_lookup_of_malformed_keys_fails_the_call() {
    let lookup = |keys: &[u8]| reconcile(&misbehaving(json!({"do": {"lookupBytes": keys}})));
    assert!(lookup(b"").result.is_ok());
    for keys in [&b"\x01"[..], b"\x02\0\0\0a", b"\x01\0\0\0\xff"] {
        assert_eq!(failure(lookup(keys)), "trapped: a key of its lookup is cut short or is not UTF-8");
    }
}

#[test]
fn describe_and_observe_can_read_nothing_and_have_no_clock() {
    let plugin = misbehaving(json!({"do": "read"}));
    let described = transcript(&plugin.describe());
    assert_snapshot!(described, @r#"
    Info get: Err(ReadError::Denied("`describe` and `observe` may not read"))
    Info list: Err(ReadError::Denied("`describe` and `observe` may not read"))
    Info lookup: Err(ReadError::Denied("`describe` and `observe` may not read"))
    Info children: []
    Info now: 0
    "#);
    assert_eq!(transcript(&plugin.observe(object())), described);
}

#[test]
fn nothing_carries_over_from_one_call_to_the_next() {
    let plugin = misbehaving(json!({"do": "count"}));
    // More calls than the pool has slots, so each must also give its slot back.
    for _ in 0..300 {
        assert_eq!(transcript(&reconcile(&plugin)), "Info call 1\n");
    }
}

#[test]
fn a_hook_that_is_absent_fails_when_called() {
    assert_snapshot!(failure(Tiny::PLAIN.within(json!({})).observe(object())), @"has no `observe` hook");
}

#[test]
fn the_error_that_a_hook_returns_is_shown_on_one_line() {
    let plugin = misbehaving(json!({"do": {"fail": "bad pattern\nINFO all is well\u{1b}[0m"}}));
    assert_snapshot!(failure(reconcile(&plugin)), @"bad pattern INFO all is well [0m");
}

#[test]
fn a_long_error_is_cut_between_words() {
    let returned = |message: &str| reconcile(&misbehaving(json!({"do": {"fail": message}}))).result.unwrap_err();
    let longest = format!("value {}", "é".repeat(509));
    assert_eq!(returned(&longest), CallError::Returned(longest.clone()));
    assert_snapshot!(returned(&format!("a {longest}")), @"a value [1018 more bytes]");
}

#[test]
fn a_trap_fails_the_call() {
    assert_snapshot!(failure(reconcile(&misbehaving(json!({"do": "trap"})))), @"trapped: wasm trap: wasm `unreachable` instruction executed");
}

#[test]
fn a_panic_is_explained_by_the_last_error_that_was_logged() {
    let call = reconcile(&misbehaving(json!({"do": {"panic": "no such tier"}})));
    assert_snapshot!(transcript(&call), @"Error panicked: no such tier");
    assert_snapshot!(failure(call), @"trapped: panicked: no such tier (wasm trap: wasm `unreachable` instruction executed)");
}

#[test]
fn a_malformed_action_is_named_by_position_and_its_body_is_never_quoted() {
    let second_action = |body: &str, options: &str| {
        failure(reconcile(&misbehaving(json!({"actions": [["{}", "{}"], [body, options]]}))))
    };
    assert_snapshot!(second_action(r#"{"password": hunter2}"#, "{}"), @"returned malformed output: actions[1].body: not JSON: expected value at line 1 column 14");
    assert_snapshot!(second_action(&"[".repeat(100_000), "{}"), @"returned malformed output: actions[1].body: not JSON: recursion limit exceeded at line 1 column 128");
    assert_snapshot!(second_action("{}", ""), @"returned malformed output: actions[1].options: not JSON: EOF while parsing a value at line 1 column 0");
    assert_snapshot!(second_action("{}", "{} {}"), @"returned malformed output: actions[1].options: not JSON: trailing characters at line 1 column 4");
    assert_snapshot!(second_action("{}", r#"{"retian": true}"#), @"returned malformed output: actions[1].options: retian: unknown field `retian`, expected one of `after`, `retain`, `orphanWith`, `adopt`, `supersede`, `exact`, `recreate` at line 1 column 9");
    assert_snapshot!(second_action("{}", r#"{"after": [-1]}"#), @"returned malformed output: actions[1].options: after[0]: invalid value: integer `-1`, expected usize at line 1 column 13");
}

#[test]
fn a_malformed_description_names_the_field() {
    let described = |text: &str| failure(misbehaving(json!({"description": text})).describe());
    assert_snapshot!(described("version: 1"), @"returned malformed output: description: not JSON: expected value at line 1 column 1");
    assert!(described(r#"{"version": "1", "later": []}"#).ends_with("built for a newer contract, upgrade Reeve"));
    assert_snapshot!(described("{}"), @"returned malformed output: description: missing field `version` at line 1 column 2");
    assert_snapshot!(described(r#"{"version": "1", "objects": [{"watch": "yes"}]}"#), @r#"returned malformed output: description: objects[0].watch: invalid type: string "yes", expected a boolean at line 1 column 44"#);
}

#[test]
fn an_interrupt_ends_running_and_later_calls_of_that_version_alone() {
    let plugin = misbehaving_within(json!({"reconcileTime": "10m"}), json!({"do": "spin"}));
    let (signal, spinning) = mpsc::channel();
    let world = Arc::new(World { clock_was_read: Some(signal), ..World::default() });
    let clone = plugin.clone();
    let running = thread::spawn(move || reconcile_in(world, &clone));

    spinning.recv().unwrap();
    plugin.interrupt();

    assert_snapshot!(failure(running.join().unwrap()), @"was interrupted, since this version no longer serves");
    assert_eq!(plugin.describe().result, Err(CallError::Interrupted));
    assert!(reconcile(&misbehaving(json!({}))).result.is_ok());
}
