//! Calls each of OPA's built-in functions with many arguments, of the right types and of wrong ones.

use std::fmt::Write;

use reeve_rego::{Module, NoData, Phase, Policy, Version};
use serde_json::Value;

use crate::{evaluate, normal, opa, setting, to_json};

/// Lines of `FUNCTIONS: POOL POOL …`, with a pool for each argument, and then the pools in Rego. An argument is
/// now and then from the pool `any`, unless its pool has a `!`.
const ARGUMENTS: &str = include_str!("arguments.txt");

/// A value as text, which has each digit and byte and the order of a set. Adding zero drops a number's spelling.
const SHOW: &str = r#"show(x) = sprintf("%v", [[x + 0]]) { is_number(x) } else = sprintf("%v", [[x]])"#;

fn compile(text: &str) -> Result<Policy, reeve_rego::CompileError> {
    Policy::compile(&[Module { name: "test", text }], Version::V0, "result")
}

fn signatures() -> Vec<(&'static str, Vec<&'static str>)> {
    let lines = ARGUMENTS.split("\n\n").next().unwrap().lines().map(|line| line.split_once(": ").unwrap());
    lines.flat_map(|(names, pools)| names.split(' ').map(|name| (name, pools.split(' ').collect()))).collect()
}

fn pool(name: &str) -> Vec<&'static str> {
    let start = format!("{} = ", name.trim_end_matches('!'));
    ARGUMENTS.lines().filter_map(|line| line.strip_prefix(&start)).flat_map(|values| values.split(" ; ")).collect()
}

#[test]
fn each_function_of_opa_is_tested_here_or_refused_as_unsupported() {
    let capabilities = opa(&["capabilities", "--current"], &[]).unwrap();
    let tested = signatures();
    for builtin in capabilities["builtins"].as_array().unwrap() {
        let name = builtin["name"].as_str().unwrap();
        let arguments = vec!["input"; builtin["decl"]["args"].as_array().map_or(0, Vec::len)].join(", ");
        match compile(&format!("package test\nresult {{ {name}({arguments}) }}")) {
            Ok(_) if ["print", "time.now_ns", "walk"].contains(&name) => {}
            Ok(_) => assert!(tested.iter().any(|(tested, _)| *tested == name), "{name} has no line in arguments.txt"),
            Err(error) => assert_eq!(error.phase, Phase::Unsupported, "{name}: {error}"),
        }
    }
}

#[test]
fn functions_give_what_they_give_in_opa() {
    let mut random = fastrand::Rng::with_seed(setting("REEVE_TEST_SEED", 1));
    let rounds = setting("REEVE_TEST_ROUNDS", 150);
    let mut modules = Vec::new();
    for (index, (name, pools)) in signatures().into_iter().enumerate() {
        let (pools, any): (Vec<_>, _) = (pools.into_iter().map(|name| (name, pool(name))).collect(), pool("any"));
        let mut choose = |(name, pool): &(&str, Vec<&'static str>)| {
            let pool = if !name.ends_with('!') && random.u8(..12) == 0 { &any } else { pool };
            pool[random.usize(..pool.len())]
        };
        let mut calls: Vec<_> =
            (0..rounds).map(|_| pools.iter().map(&mut choose).collect::<Vec<_>>().join(", ")).collect();
        calls.sort();
        calls.dedup();
        let arguments: Vec<_> = (0..pools.len()).map(|position| format!("call[{position}]")).collect();
        // The detour through `object.get` hides the types from OPA's checker.
        let text = format!(
            "package p{index}\ncalls := object.get({{}}, 0, [[{}]])\n\
             {SHOW}\nresult := [[[show(x), type_name(x)] | x := {name}({})] | call := calls[_]]",
            calls.join("],\n["),
            arguments.join(", ")
        );
        modules.push((format!("p{index}.rego"), text, name, calls));
    }
    let files: Vec<_> = modules.iter().map(|(file, text, ..)| (file.as_str(), text.as_str())).collect();
    let expected = normal(&evaluate("{name: data[name].result | data[name]}", &files).unwrap());
    let mut differences = String::new();
    for (index, (_, text, name, calls)) in modules.iter().enumerate() {
        let actual = compile(text).unwrap().evaluate(reeve_rego::Value::Null, &NoData);
        let actual = to_json(&actual.unwrap_or_else(|error| panic!("{name}: {error}")));
        let expected: &Vec<Value> = expected[format!("p{index}")].as_array().unwrap();
        assert!(expected.iter().any(|results| results[0].is_array()), "no call of {name} is defined");
        let differing = calls.iter().enumerate().filter(|&(call, _)| actual[call] != expected[call]);
        for (call, arguments) in differing.take(8) {
            writeln!(differences, "{name}({arguments}) is {}, not {}", actual[call][0], expected[call][0]).unwrap();
        }
    }
    assert!(differences.is_empty(), "{differences}");
}
