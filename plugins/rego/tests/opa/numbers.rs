//! Seeded random arithmetic, compared with OPA's to the last digit.

use fastrand::Rng;
use reeve_rego::{Module, NoData, Policy, Value, Version};

use crate::{evaluate, setting, to_json};

fn number(random: &mut Rng) -> String {
    let sign = if random.u8(..5) == 0 { "-" } else { "" };
    match random.u8(..6) {
        0 => format!("{sign}{}", random.u16(1..2000)),
        1 => format!("{sign}{}", 1_u128 << random.u8(..80)),
        2 => format!("{sign}{}e{}", random.u16(1..), random.i8(-25..25)),
        3 => format!("{sign}{}.{}1", random.u16(..), random.u64(..)),
        _ => format!("{sign}{}.{}", random.u8(..20), random.u8(1..100) | 1),
    }
}

fn expression(random: &mut Rng, depth: u8) -> String {
    match random.usize(..if depth == 0 { 1 } else { 8 }) {
        0 => number(random),
        1 => format!("{}({})", ["abs", "round", "ceil", "floor"][random.usize(..4)], expression(random, depth - 1)),
        _ => {
            let operator = ["+", "-", "*", "/"][random.usize(..4)];
            format!("({} {operator} {})", expression(random, depth - 1), expression(random, depth - 1))
        }
    }
}

#[test]
fn arithmetic_has_the_digits_that_it_has_in_opa() {
    let mut random = Rng::with_seed(setting("REEVE_TEST_SEED", 1));
    let expressions = Vec::from_iter((0..setting("REEVE_TEST_ROUNDS", 150) * 2).map(|_| expression(&mut random, 3)));
    // Adding zero drops the spelling of a literal.
    let rule = |(index, it)| format!("result[{index}] = [sprintf(\"%v\", [[x]]), x < 1.5] {{ x := {it} + 0 }}\n");
    let rules = Vec::from_iter(expressions.iter().enumerate().map(rule));
    let module = |rules: &str| format!("package test\n{rules}");
    let expected = evaluate("data.test.result", &[("test.rego", &module(&rules.concat()))]).unwrap();
    assert!(expected.as_object().unwrap().len() > rules.len() / 2);
    for (index, rule) in rules.iter().enumerate() {
        let policy = Policy::compile(&[Module { name: "test", text: &module(rule) }], Version::V0, "result").unwrap();
        let actual = to_json(&policy.evaluate(Value::Null, &NoData).unwrap());
        assert_eq!(actual[index.to_string()], expected[index.to_string()], "{rule}");
    }
}
