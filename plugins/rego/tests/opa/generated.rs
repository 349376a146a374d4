//! Seeded random policies, which nest negations, closures and iteration in ways that nobody would write by hand.

use fastrand::Rng;
use reeve_rego::{Module, NoData, Policy, Version, from_json};

use crate::{evaluate, normal, setting, to_json};

const INPUT: &str = r#"{"a": [1, 2, false, {"a": 1, "b": [2]}], "b": {"a": "a", "b": false, "c": [1, "b"]}, "c": 1}"#;

/// No rule here can have two values. `any` hides a type from OPA's checker.
const PRELUDE: &str = r#"import future.keywords
any_(x) := object.get({}, 0, x)
member(x) { input.a[_] == x }
pick(x) := x.a { x.a } else := x[0] { x[0] } else := input.b.b
items[x] { x := input.a[_] }
maps[x] { x := [input.b, input.a[3], input.b][_] }
absent := input.z
"#;

struct Generator {
    random: Rng,
    bound: Vec<String>,
    variables: usize,
}

impl Generator {
    fn choose(&mut self, options: &[&str]) -> String {
        options[self.random.usize(..options.len())].into()
    }

    fn variable(&mut self) -> String {
        self.variables += 1;
        self.bound.push(format!("v{}", self.variables));
        format!("v{}", self.variables)
    }

    /// A wildcard would be unsafe under a negation, so `iterates` is false there.
    fn term(&mut self, depth: u8, iterates: bool) -> String {
        let inner = |this: &mut Self| this.term(depth - 1, iterates);
        match self.random.u8(..if depth == 0 { 4 } else { 12 }) {
            0 | 1 if !self.bound.is_empty() => {
                let variable = self.bound[self.random.usize(..self.bound.len())].clone();
                variable + &self.choose(&["", "", "", ".a", "[0]"])
            }
            2 if iterates => self.choose(&["input.a[_]", "input.b[_]", "items[_]", "maps[_]", "input[_][_]"]),
            0..4 => self.choose(&["input.a", "input.b", "input.c", "input.b.b", "input.b.c", "input.z", "absent"]),
            4 => format!("input.{}[{}]", self.choose(&["a", "b"]), inner(self)),
            5 => format!("{}[{}]", self.choose(&["items", "maps"]), inner(self)),
            6 => format!("pick({})", inner(self)),
            7 => format!("any_(count({}))", inner(self)),
            8 => format!("any_({} {} {})", inner(self), self.choose(&["+", "==", "!="]), inner(self)),
            9 => format!("any_([{}, {}])", inner(self), inner(self)),
            _ => {
                let outer = self.bound.len();
                let (body, head) = (self.body(depth - 1), self.term(0, false));
                self.bound.truncate(outer);
                format!("any_([{head} | {body}])")
            }
        }
    }

    fn condition(&mut self, depth: u8, iterates: bool) -> String {
        let (left, right) = (self.term(depth, iterates), self.term(depth, iterates));
        match self.random.u8(..4) {
            0 => left,
            1 => format!("member({left})"),
            _ => format!("{left} {} {right}", self.choose(&["==", "=", "!=", "!=", "in"])),
        }
    }

    /// An array is always true. Here it keeps OPA from refusing a variable that is declared and not used.
    fn body(&mut self, depth: u8) -> String {
        let statements = (0..self.random.u8(1..4)).map(|_| match self.random.u8(..if depth == 0 { 7 } else { 8 }) {
            0 | 1 => format!("{1} := {0}", self.term(depth, true), self.variable()),
            2 => format!("some {1}, {2} in {0}; [{1}, {2}]", self.term(depth, false), self.variable(), self.variable()),
            3 => format!("[{1}, _] := {0}", self.term(depth, true), self.variable()),
            4 => self.condition(depth, true),
            5 | 6 => format!("not {}", self.condition(depth, false)),
            _ => {
                let (domain, outer) = (self.term(0, false), self.bound.len());
                let statement =
                    format!("every {0} in {domain} {{ [{0}]; {1} }}", self.variable(), self.body(depth - 1));
                self.bound.truncate(outer);
                statement
            }
        });
        statements.collect::<Vec<_>>().join("; ")
    }
}

#[test]
fn random_rules_have_the_values_that_they_have_in_opa() {
    let mut generator =
        Generator { random: Rng::with_seed(setting("REEVE_TEST_SEED", 1)), bound: vec![], variables: 0 };
    let rule = |number| {
        generator.bound.clear();
        let body = generator.body(2);
        format!("r{number}[[{}]] {{ {body} }}\n", generator.bound.join(", "))
    };
    let mut rules: Vec<_> = (0..setting("REEVE_TEST_ROUNDS", 150) * 4).map(rule).collect();
    let module = |rules: &str| format!("package test\n{PRELUDE}{rules}");
    let expected = loop {
        match evaluate("data.test", &[("test.rego", &module(&rules.concat())), ("input.json", INPUT)]) {
            Ok(values) => break normal(&values),
            // OPA's checker still finds a type now and then. Such a rule gives way to an empty one.
            Err(printed) => {
                let error = &serde_json::from_str::<serde_json::Value>(&printed).expect(&printed)["errors"][0];
                assert_eq!(error["code"], "rego_type_error", "{printed}");
                let number = error["location"]["row"].as_u64().unwrap() as usize - module("").lines().count() - 1;
                rules[number] = format!("r{number}[1] {{ false }}\n");
            }
        }
    };
    let mut defined = 0;
    for (number, rule) in rules.iter().enumerate() {
        let (name, text) = (format!("r{number}"), module(rule));
        let policy = Policy::compile(&[Module { name: "test", text: &text }], Version::V0, &name).expect(rule);
        let actual = to_json(&policy.evaluate(from_json(INPUT).unwrap(), &NoData).unwrap());
        assert_eq!(actual, expected[&name], "{rule}");
        defined += usize::from(actual[0].is_array());
    }
    assert!(defined > rules.len() / 8, "only {defined} rules have a solution");
}
