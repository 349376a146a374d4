//! The inert WASI, mostly as a preview 1 module meets it through the adapter.

use std::sync::Arc;

use insta::assert_snapshot;
use reeve_contract::Answer;
use reeve_sandbox::Call;
use serde_json::json;

use crate::{
    guests::wasi_user,
    world::{World, failure, transcript, work},
};

fn attempt(what: &str, input: &str) -> Call<Answer> {
    wasi_user(json!({"log": "1KiB"})).reconcile(Arc::new(World::default()), work(what, input))
}

/// What the guest says happened.
#[track_caller]
fn report(what: &str, input: &str) -> String {
    String::from_utf8(attempt(what, input).result.unwrap().summary).unwrap()
}

#[test]
fn stdout_and_stderr_become_log_lines() {
    let text = "première\n\nunfinished";
    assert_eq!(transcript(&attempt("stdout", text)), "Info première\nInfo \nInfo unfinished\n");
    assert_eq!(transcript(&attempt("stderr", "careful\n")), "Warn careful\n");
    assert_eq!(report("stdout", text), format!("Ok({})", text.len()));
}

#[test]
fn output_with_no_newline_counts_against_the_log_limit() {
    assert!(attempt("stdout", &"x".repeat(1024 - 32)).result.is_ok());
    let flooded = attempt("stdout", &"x".repeat(1024 - 31));
    assert_eq!(flooded.logs, []);
    assert_snapshot!(failure(flooded), @"logged more than 1KiB in one call (limits.log)");
}

#[test]
fn empty_lines_count_against_the_log_limit() {
    assert!(attempt("stderr", &"\n".repeat(32)).result.is_ok());
    assert_snapshot!(failure(attempt("stderr", &"\n".repeat(33))), @"logged more than 1KiB in one call (limits.log)");
}

#[test]
fn stdin_is_at_its_end() {
    assert_eq!(report("stdin", ""), "Ok(0)");
}

#[test]
fn the_wall_clock_reads_when_the_call_began_or_zero_in_describe() {
    assert_eq!(report("time", ""), "1700000000123000000");
    assert_eq!(wasi_user(json!({})).describe().result.unwrap().version, "0");
}

#[test]
fn a_sleep_of_an_hour_ends_at_once_with_no_time_passed() {
    assert_eq!(report("sleep", ""), "Ok(1) after 0 ns");
}

#[test]
fn randomness_varies_within_a_call_and_repeats_in_the_next() {
    let draw = || serde_json::from_str::<[u64; 2]>(&report("random", "")).unwrap();
    let [first, second] = draw();
    assert_ne!(first, second);
    assert_eq!(draw(), [first, second]);
}

#[test]
fn there_is_no_directory_to_open_a_file_in() {
    const EBADF: u32 = 8;
    let file = tempfile::NamedTempFile::new().unwrap();
    for path in [file.path().to_str().unwrap(), "."] {
        assert_eq!(report("open", path), format!("Err({EBADF})"));
    }
}

#[test]
fn there_is_no_environment_and_there_are_no_arguments() {
    assert_eq!(report("environment", ""), "[Ok(0), Ok(0)]");
}

#[test]
fn exiting_is_a_trap_even_with_success() {
    assert_snapshot!(failure(attempt("exit", "")), @"trapped: it called `wasi:cli/exit#exit`, which a plugin may not");
}

#[test]
fn any_other_function_returns_its_error_or_traps_if_it_has_none() {
    assert_snapshot!(report("connect", ""), @r#"Err(ErrorCode { code: 1, name: "access-denied", message: "" })"#);
    assert_snapshot!(failure(attempt("port", "")), @"trapped: it called `wasi:sockets/probe#port`, which a plugin may not");
}

#[test]
fn handles_cannot_be_hoarded() {
    assert_eq!(report("hoard", "10000"), "10000");
    assert_snapshot!(failure(attempt("hoard", "10001")), @"trapped: cannot allocate another handle: store handle limit exceeded");
}
