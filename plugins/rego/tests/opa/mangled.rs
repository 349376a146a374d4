//! The cases of `language.txt` with pieces of others spliced in. Few are valid, and none may cause a panic.

use std::panic;

use fastrand::Rng;
use reeve_rego::{Module, NoData, Policy, Version, from_json};

use crate::{language::INPUT, setting};

const CASES: &str = include_str!("language.txt");

/// Words, and each other character alone.
fn pieces(text: &str) -> Vec<&str> {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || !byte.is_ascii();
    let pieces = text.as_bytes().chunk_by(|one, next| is_word(one) && is_word(next));
    pieces.map(|piece| str::from_utf8(piece).unwrap()).collect()
}

#[test]
fn a_mangled_policy_is_refused_or_evaluated_and_never_panics() {
    let mut random = Rng::with_seed(setting("REEVE_TEST_SEED", 1));
    let (cases, all) = (Vec::from_iter(CASES.split("\n\n")), pieces(CASES));
    let (rounds, mut evaluated) = (setting("REEVE_TEST_ROUNDS", 150) * 10, 0);
    for _ in 0..rounds {
        let mut case = pieces(cases[random.usize(..cases.len())]);
        for _ in 0..random.u8(1..3) {
            let (at, from) = (random.usize(..case.len()), random.usize(..all.len() - 4));
            case.splice(
                at..case.len().min(at + random.usize(..3)),
                all[from..from + random.usize(..4)].iter().copied(),
            );
        }
        let text = format!("package case\n{}", case.concat());
        let outcome = panic::catch_unwind(|| {
            let policy = Policy::compile(&[Module { name: "case", text: &text }], Version::V0, "result");
            policy.is_ok_and(|policy| policy.evaluate(from_json(INPUT).unwrap(), &NoData).is_ok())
        });
        evaluated += u64::from(outcome.expect(&text));
    }
    assert!(evaluated > rounds / 20, "only {evaluated} were evaluated");
}
