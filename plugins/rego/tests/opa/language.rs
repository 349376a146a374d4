//! Evaluates each case of `language.txt`. A case is the rules between two blank lines, and its answer is `result`.

use std::{error::Error, sync::Arc};

use reeve_rego::{Environment, EvalError, Key, Module, Phase, Policy, Query, Value, Version, from_json, object};
use serde_json::json;

use crate::{evaluate, normal, to_json};

pub(crate) const INPUT: &str = r#"{"yes": true, "no": false, "nothing": null, "n": 3, "text": "abc", "list": [3, 1, 2],
    "empty": [],
  "map": {"b": 2, "a": 1, "f": false}, "host": "a.example", "pairs": [[1, "x"], [2, "y"], [3]],
  "pods": [{"name": "p", "ports": [80, 443]}, {"name": "q", "ports": []}, {"name": "r"}]}"#;
const INVENTORY: &str = r#"{"cluster": {"v1": {"Node": {"n": {"spec": {"zone": "abc"}}}}}, "namespace": {
  "x": {"v1": {"Route": {"a": {"spec": {"hosts": ["a.example"]}}, "b": {"spec": {"hosts": ["b.example", "abc"]}}}}},
  "y": {"v1": {"Route": {"c": {"spec": {"hosts": ["c.example", "a.example"], "peer": "b"}}}, "Pod": {"p": {}}}}}}"#;
const LIBRARY: &str = "package lib.util
double(x) = y { y := x * 2 }
names[name] { name := input.pods[_].name }
limit := 2";

/// Answers with no more than each query asks for.
struct Minimal;

impl Environment for Minimal {
    fn read(&self, query: &Query) -> Result<Value, Box<dyn Error>> {
        let filter =
            query.filter.as_ref().map(|(path, wanted)| (&path[query.path.len()..], Value::String(wanted.clone())));
        let is_wanted = |document: &Value| {
            filter.as_ref().is_none_or(|(path, wanted)| select(document, path, &|found| found == wanted).is_some())
        };
        Ok(select(&from_json(INVENTORY)?, &query.path, &is_wanted).unwrap_or(Value::Undefined))
    }

    fn now_nanos(&self) -> i64 {
        7
    }
}

fn select(value: &Value, path: &[Option<Arc<str>>], is_wanted: &dyn Fn(&Value) -> bool) -> Option<Value> {
    let Some((key, rest)) = path.split_first() else { return is_wanted(value).then(|| value.clone()) };
    if let Value::Array(items) = value {
        return items.iter().any(|item| select(item, rest, is_wanted).is_some()).then(|| value.clone());
    }
    let fields = value.as_object().ok()?.iter();
    let fields = fields.filter(|(name, _)| key.as_ref().is_none_or(|key| **name == Value::String(key.clone())));
    let kept: Vec<_> =
        fields.filter_map(|(name, field)| Some((name.clone(), select(field, rest, is_wanted)?))).collect();
    (!kept.is_empty()).then(|| object(kept))
}

fn compile(text: &str) -> Result<Policy, reeve_rego::CompileError> {
    let modules = [Module { name: "case", text }, Module { name: "library", text: LIBRARY }];
    Policy::compile(&modules, Version::V0, "result")
}

#[test]
fn each_case_has_the_answer_that_it_has_in_opa() {
    let data = format!(r#"{{"inventory": {INVENTORY}}}"#);
    let common = [("input.json", INPUT), ("data.json", &data), ("library.rego", LIBRARY)];
    let (mut answered, mut differences) = (Vec::new(), Vec::new());
    for (index, case) in include_str!("language.txt").split("\n\n").enumerate() {
        let text = format!("package cases.c{index}\n{case}");
        let answer = compile(&text)
            .map_err(|error| error.to_string())
            .and_then(|policy| policy.evaluate(from_json(INPUT).unwrap(), &Minimal).map_err(|error| error.to_string()));
        match answer {
            Ok(Value::Undefined) => answered.push((format!("c{index}.rego"), text, json!([]))),
            Ok(value) => answered.push((format!("c{index}.rego"), text, json!([to_json(&value)]))),
            // One error fails all that `opa` is asked at once, so each of these has a run of its own.
            Err(error) => {
                let files = [&common[..], &[("case.rego", &text)]].concat();
                let expected = evaluate(&format!("[x | x := data.cases.c{index}.result]"), &files);
                let cause = case.lines().next().and_then(|line| line.strip_prefix("# fails: "));
                if !cause.is_some_and(|cause| error.contains(cause) && expected.is_err()) {
                    differences.push(format!("{case}\nfails with {error}, and in opa gives {expected:?}"));
                }
            }
        }
    }
    let files = answered.iter().map(|(file, text, _)| (file.as_str(), text.as_str())).chain(common);
    let results =
        answered.iter().map(|(file, ..)| format!("[x | x := data.cases.{}.result]", file.replace(".rego", "")));
    let query = format!("[{}]", results.collect::<Vec<_>>().join(", "));
    let expected = evaluate(&query, &files.collect::<Vec<_>>());
    let expected = normal(&expected.unwrap_or_else(|error| panic!("{error}\n{}", differences.join("\n\n"))));
    for (index, (_, text, actual)) in answered.iter().enumerate().filter(|(index, case)| case.2 != expected[index]) {
        differences.push(format!("{text}\ngives {actual}, not {}", expected[index]));
    }
    assert!(differences.is_empty(), "{}", differences.join("\n\n"));
}

#[test]
fn what_cannot_be_run_is_named_with_its_line() {
    let chain: String = (0..20).map(|step| format!("f{step}(x) := f{}(x)\n", step + 1)).collect();
    let values: Vec<_> = (0..300).map(|index| format!("input.x{index}")).collect();
    for (rules, phase, message) in [
        ("result {\n  x := \n}", Phase::Parse, "case:4: expecting expression"),
        ("result {\n  true\n  http.send({})\n}", Phase::Unsupported, "case:4: http.send is not supported"),
        ("result := external_data({})", Phase::Unsupported, "case:2: external_data is not supported"),
        ("result := $\"{input.n}\"", Phase::Unsupported, "case:2: string interpolation is not supported"),
        ("import future.keywords.not\nresult := 1", Phase::Unsupported, "import future.keywords.not is not"),
        ("result { true with data.inventory as {} }", Phase::Unsupported, "`with` on anything but input is not"),
        (&format!("result := f0(1)\n{chain}f20(x) := x"), Phase::Unsupported, "a chain of 17 rules"),
        (&format!("result := [{}]", values.join(", ")), Phase::Unsupported, "more than 250 values at once"),
        (
            "result := data.secrets",
            Phase::Compile,
            "case:2: data.secrets is neither in a library nor in data.inventory",
        ),
        ("result := 1e-401", Phase::Unsupported, "case:2: a number with more than 400 digits is not supported"),
        ("default result[1] := 2", Phase::Unsupported, "a default for a key that is not a string"),
        ("f(x) := x\nresult { count([]) with count as f }", Phase::Unsupported, "`with` on anything but input"),
        (&format!("result := 1{}", " + 1".repeat(40)), Phase::Unsupported, "case:2: expression nesting too deep"),
        ("old { true }\nresult if { false }", Phase::Parse, "case:3: `if` needs version 1"),
        ("other := 1", Phase::Compile, "case:1: the rule result is missing"),
    ] {
        let error = compile(&format!("package case\n{rules}")).err().expect(rules);
        assert!(error.phase == phase && error.to_string().contains(message), "{rules}: {error:?}");
    }
}

#[test]
fn version_1_is_not_misread_as_a_rule_named_if() {
    let evaluate =
        |rules: &str| compile(&format!("package case\n{rules}")).unwrap().evaluate(Value::Null, &Minimal).unwrap();
    assert_eq!(evaluate("result if { 1 == 2 }"), Value::Undefined);
    assert_eq!(evaluate("result contains 1 if { 1 == 2 }"), Value::new_set());
}

#[test]
fn what_has_no_sure_answer_fails_the_evaluation_even_under_a_negation() {
    let deep = format!(r#"json.unmarshal("{}{}")"#, "[".repeat(200), "]".repeat(200));
    for (call, cause) in [
        (r"regex.match(`^\pL{1,1000}$`, input.text)", "a regular expression of this size"),
        (r"regex.match(`[\x{D800}-\x{DFFF}]`, input.text)", "a surrogate"),
        (r#"to_number("0x1p2")"#, "a hexadecimal float"),
        (r#"to_number("1e-999999999")"#, "more than 400 digits"),
        (r#"units.parse("1e999999999")"#, "more than 400 digits"),
        ("mul(1e300, 1e300)", "more than 400 digits"),
        ("bits.lsh(1, 3000)", "more than 400 digits"),
        ("numbers.range(1, 1000001)", "a range of more than 1000000 numbers"),
        (&deep, "JSON with 128 levels"),
        (&deep.replace("json", "yaml"), "YAML that is this deep"),
    ] {
        let policy = compile(&format!("package case\nresult {{ not {call} }}")).unwrap();
        let error = policy.evaluate(from_json(INPUT).unwrap(), &Minimal).expect_err(call);
        assert!(matches!(&error, EvalError::Unsupported(what) if what.contains(cause)), "{call}: {error}");
    }
}

#[test]
fn a_rule_that_nothing_uses_may_be_unsupported_and_the_clock_is_the_callers() {
    let policy = compile("package case\nunused := http.send({})\nresult := time.now_ns()").unwrap();
    assert_eq!(policy.evaluate(Value::Null, &Minimal).unwrap(), 7_u64.into());
}

#[test]
fn a_comparison_with_a_known_value_narrows_a_scan_wherever_it_stands() {
    let scan = "other := data.inventory.namespace[_][_].Route[_]";
    for body in [
        format!("host := input.host; {scan}; other.spec.hosts[_] == host"),
        format!("{scan}; input.host == other.spec.hosts[_]"),
        format!("{scan}; spec := other.spec; spec.hosts[_] = host; host = input.host"),
        format!("{scan}; other.metadata.name == input.text; input.host in other.spec.hosts"),
        "some other in data.inventory.namespace[_][_].Route; some host in other.spec.hosts; host == input.host".into(),
    ] {
        let policy = compile(&format!("package case\nimport future.keywords\nresult {{ {body} }}")).unwrap();
        let filter = policy.references()[0].filter.as_ref().map(|path| &path[5..]);
        assert_eq!(
            filter,
            Some(&[Key::Constant("spec".into()), Key::Constant("hosts".into()), Key::Every][..]),
            "{body}"
        );
    }
}
