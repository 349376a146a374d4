//! Each limit, from just inside and just outside.

use std::{
    sync::{Arc, atomic::Ordering},
    thread,
    time::Duration,
};

use insta::assert_snapshot;
use reeve_contract::Answer;
use reeve_sandbox::{Call, CallError, Limits, Plugin, Sandbox, Size};
use serde_json::{Value, json};

use crate::{
    guests::{Tiny, misbehaving, misbehaving_within},
    world::{World, failure, object, reconcile, reconcile_in},
};

/// Checks that the call succeeds at this amount, and returns how it fails with one more.
#[track_caller]
fn edge<T>(most: usize, call: impl Fn(usize) -> Call<T>) -> String {
    assert_eq!(call(most).result.err(), None);
    failure(call(most + 1))
}

fn reconcile_within(limits: Value, settings: Value) -> Call<Answer> {
    reconcile(&misbehaving_within(limits, settings))
}

#[test]
fn every_hook_is_stopped_at_its_time_limit() {
    let plugin = misbehaving_within(json!({"reconcileTime": "50ms"}), json!({"do": "spin"}));
    let reconciled = failure(reconcile(&plugin));
    assert_snapshot!(reconciled, @"ran for longer than 50ms (limits.reconcileTime)");
    assert_eq!(failure(plugin.describe()), reconciled);
    assert_eq!(failure(plugin.observe(object())), reconciled);
}

#[test]
fn a_guest_gets_all_of_its_time_however_often_others_are_interrupted() {
    let plugin = misbehaving_within(json!({"reconcileTime": "100ms"}), json!({"do": "spin"}));
    let other = misbehaving(json!({}));
    let running = thread::spawn(move || reconcile(&plugin));
    while !running.is_finished() {
        other.interrupt();
    }
    let call = running.join().unwrap();
    assert!(matches!(call.result, Err(CallError::Timeout { limit, .. }) if call.elapsed >= limit), "{call:?}");
}

#[test]
fn a_start_function_is_timed_even_after_the_sandbox_is_dropped() {
    let wasm = Tiny { core: "(func $spin (loop br 0)) (start $spin)", ..Tiny::PLAIN }.wasm();
    let module = Sandbox::new(None).unwrap().load(&wasm).unwrap();
    let limits = Limits { reconcile_time: Duration::from_millis(50), ..Limits::default() };
    assert_snapshot!(failure(Plugin::new(module, &json!({}), limits).describe()), @"ran for longer than 50ms (limits.reconcileTime)");
}

#[test]
fn endless_recursion_overflows_only_the_guests_stack() {
    assert_snapshot!(failure(reconcile(&misbehaving(json!({"do": "recurse"})))), @"overflowed its stack; look for unbounded recursion");
}

#[test]
fn endless_allocation_is_stopped() {
    assert_snapshot!(failure(reconcile(&misbehaving(json!({"do": "allocate"})))), @"needed more than 128MiB of memory (limits.memory)");
}

#[test]
fn growing_past_the_memory_limit_fails_a_guest_that_would_carry_on() {
    // 64 pages, and half of one for the tables.
    let grow = |pages| reconcile_within(json!({"memory": "4128KiB"}), json!({"do": {"growTo": pages}}));
    assert_snapshot!(edge(64, grow), @"needed more than 4128KiB of memory (limits.memory)");
}

#[test]
fn the_largest_memory_limit_can_be_used() {
    assert!(reconcile_within(json!({"memory": "4GiB"}), json!({"do": {"growTo": 65_535}})).result.is_ok());
}

#[test]
fn memory_is_summed_over_all_memories() {
    let with_more = |pages| {
        Tiny { core: &format!("(memory 8) (memory {pages})"), ..Tiny::PLAIN }
            .within(json!({"memory": "1MiB"}))
            .describe()
    };
    assert_snapshot!(edge(7, with_more), @"needed more than 1MiB of memory (limits.memory)");
}

#[test]
fn tables_count_as_memory() {
    let with_table = |elements| {
        let core = &format!("(memory 14) (table {elements} funcref)");
        Tiny { core, ..Tiny::PLAIN }.within(json!({"memory": "1MiB"})).describe()
    };
    assert_snapshot!(edge((64 << 10) / size_of::<usize>(), with_table), @"needed more than 1MiB of memory (limits.memory)");
}

#[test]
fn a_list_too_large_for_the_guest_fails_the_call() {
    let plugin = misbehaving_within(json!({"memory": "4MiB"}), json!({"do": "list"}));
    let list = |padding| reconcile_in(Arc::new(World { padding, ..World::default() }), &plugin).result;
    assert!(list(2 << 20).is_ok());
    assert_eq!(list(4 << 20), Err(CallError::Memory(Size(4 << 20))));
}

#[test]
fn a_lookup_stops_as_soon_as_its_reply_could_not_fit() {
    let world = Arc::new(World { padding: 1 << 20, ..World::default() });
    let plugin = misbehaving_within(json!({"memory": "4MiB"}), json!({"do": {"lookup": 500}}));
    assert_eq!(reconcile_in(world.clone(), &plugin).result, Err(CallError::Memory(Size(4 << 20))));
    assert_eq!(world.keys_looked_up.load(Ordering::Relaxed), 4);
}

#[test]
fn a_guest_cannot_fill_the_host_with_reads_to_remember() {
    let get = |times| reconcile_within(json!({"memory": "8MiB"}), json!({"do": {"getLongNames": times}}));
    assert_snapshot!(edge(8, get), @"needed more than 8MiB of memory (limits.memory)");
}

#[test]
fn a_list_that_points_many_times_at_the_same_bytes_is_not_copied() {
    let alias =
        |times| reconcile_within(json!({"memory": "4MiB", "output": "4MiB"}), json!({"aliasedChildren": times}));
    assert!(alias(1).result.is_ok());
    assert_snapshot!(failure(alias(9)), @"trapped: too much data is being copied between the host and the guest: fuel allocated for hostcalls has been exhausted");
}

#[test]
fn one_message_may_fill_the_log() {
    let log = |bytes| reconcile_within(json!({}), json!({"do": {"log": {"messages": 1, "bytes": bytes}}}));
    assert_snapshot!(edge((64 << 10) - 32, log), @"logged more than 64KiB in one call (limits.log)");
}

#[test]
fn empty_messages_fill_the_log_too_and_those_that_fit_are_kept() {
    let log =
        |messages| reconcile_within(json!({"log": "1KiB"}), json!({"do": {"log": {"messages": messages, "bytes": 0}}}));
    assert_snapshot!(edge(32, log), @"logged more than 1KiB in one call (limits.log)");
    assert_eq!(log(usize::from(u16::MAX)).logs.len(), 32);
}

#[test]
fn an_answer_may_fill_the_output_limit() {
    let summary = |bytes| reconcile_within(json!({}), json!({"summaryBytes": bytes}));
    assert_snapshot!(edge(32 << 20, summary), @"returned more than 32MiB of output (limits.output)");
}

#[test]
fn bodies_count_as_output() {
    // 32 for the action, 30 for its target, and 2 each for the options and the quotes.
    let body = |bytes| {
        reconcile_within(json!({"output": "1KiB"}), json!({"actions": [[format!("{:?}", "{".repeat(bytes)), "{}"]]}))
    };
    assert_snapshot!(edge(1024 - 66, body), @"returned more than 1KiB of output (limits.output)");
}

#[test]
fn empty_children_and_entries_count_as_output() {
    let limited = |settings| misbehaving_within(json!({"output": "1KiB"}), settings);
    assert_snapshot!(edge(32, |count| reconcile(&limited(json!({"emptyChildren": count})))), @"returned more than 1KiB of output (limits.output)");
    // The object's own entry and unit take 78 bytes.
    assert_snapshot!(edge(29, |count| limited(json!({"emptyEntries": count})).observe(object())), @"returned more than 1KiB of output (limits.output)");
}

#[test]
fn a_description_counts_as_output() {
    let padded = |bytes: usize| json!({"description": format!("{:bytes$}", r#"{"version": "1"}"#)});
    assert_snapshot!(edge(1024, |bytes| misbehaving_within(json!({"output": "1KiB"}), padded(bytes)).describe()), @"returned more than 1KiB of output (limits.output)");
}

#[test]
fn json_that_would_swell_when_parsed_is_refused() {
    let nested = |depth| format!("{}0{}", r#"{"":"#.repeat(depth), "}".repeat(depth));
    let body = |depth| reconcile_within(json!({"output": "1KiB"}), json!({"actions": [[nested(depth), "{}"]]}));
    assert_snapshot!(edge(24, body), @"returned more than 1KiB of output (limits.output)");
}

#[test]
fn an_answer_may_hold_as_many_actions_as_the_limit() {
    let actions = |count| reconcile_within(json!({}), json!({"actions": vec![["{}", "{}"]; count]}));
    assert_snapshot!(edge(20_000, actions), @"returned 20001 actions, more than 20000 (limits.actions)");
}
