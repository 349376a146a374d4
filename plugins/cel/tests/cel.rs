use reeve_cel::{Environment, Input, Outcome, Source, Validator, Value, Variables, library};
use reeve_sdk::{Fault, GroupVersionKind, ReviewExtra, prelude::*};

fn input() -> Input {
    Input { object: Value::parse(include_str!("object.json")).unwrap(), ..Input::default() }
}

/// In the form of cases.txt.
fn answer(environment: &Environment, expression: &str) -> String {
    let printed = format!(
        "[dyn({expression})].map(x, type(x) != optional_type ? '%s'.format([[x]]) : \
         x.hasValue() ? '[some ' + '%s'.format([[x.value()]]).substring(1) : '[none]')[0]"
    );
    let Ok(program) = environment.compile(&printed) else { return "refused".into() };
    match program.evaluate(&input().scope(&Variables::default())) {
        Ok(value) => value.as_str().map(|text| text[1..text.len() - 1].to_owned()).unwrap(),
        Err(error) => format!("error: {error}"),
    }
}

#[track_caller]
fn assert_answers<'a>(cases: impl IntoIterator<Item = (&'a str, &'a str)>) {
    let environment = Environment::admission();
    let answered = cases.into_iter().map(|(expression, wanted)| (expression, wanted, answer(&environment, expression)));
    let is_wrong = |(_, wanted, got): &(&str, &str, String)| wanted != got && !got.starts_with(&format!("{wanted}: "));
    let wrong: Vec<_> = answered.filter(is_wrong).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

fn compile(source: serde_json::Value) -> Result<Validator, Fault> {
    Validator::compile(&Environment::admission(), &serde_json::from_value::<Source>(source).unwrap())
}

fn validate(source: serde_json::Value, input: &Input) -> Outcome {
    compile(source).unwrap().validate(input)
}

fn holds(expression: &str, input: &Input) -> Result<bool, String> {
    let mut outcome = validate(json!({"validations": [{"expression": expression}]}), input);
    outcome.errors.pop().map_or(Ok(outcome.violations.is_empty()), Err)
}

#[test]
fn expressions_evaluate_as_in_the_api_server() {
    let lines = include_str!("cases.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    assert_answers(lines.map(|line| line.split_once("  =>  ").unwrap()));
}

/// Kubernetes 1.34 evaluates these, but takes them in a new policy only from 1.35 on.
#[test]
fn the_lists_extension_is_there() {
    assert_answers([
        ("[3, 1, 2].sort() + object.spec.l.reverse()", "[1, 2, 3, 3, 2, 1]"),
        ("['bb', 'a', 'ccc'].sortBy(x, -size(x))", r#"["ccc", "bb", "a"]"#),
        ("(object.spec.l + object.spec.l).distinct().slice(1, 3)", "[2, 3]"),
        ("[object.spec.l, object.spec.e].flatten() + [[[4]]].flatten(2)", "[1, 2, 3, 4]"),
        ("lists.range(3) + lists.range(-1)", "[0, 1, 2]"),
        ("lists.range(1000001)", "error"),
    ]);
}

#[test]
fn a_map_is_visited_in_the_order_of_its_keys() {
    assert_answers([("{'d': 1, 'b': 1, 'e': 1, 'a': 1, 'f': 1, 'c': 1}.map(key, key).join()", r#""abcdef""#)]);
}

#[test]
fn a_fault_names_the_field_the_place_and_the_cause() {
    let deep = format!("{}1 > 0", "1 + ".repeat(300));
    for (expression, reason, cause) in [
        (
            "true &&\n  object.name.startswith('a')",
            "Invalid",
            "line 2, column 25: undeclared reference to 'startswith'",
        ),
        ("object.a ==\n== 1", "Invalid", "line 2, column 1: "),
        ("request.user == 'a'", "Invalid", "undefined field 'user'"),
        ("request.name > 1", "Invalid", "found no matching overload for '_>_' applied to '(string, int)'"),
        ("object.spec.paused", "Invalid", "must evaluate to bool but got dyn"),
        ("variables.missing", "Invalid", "undefined field 'missing'"),
        (" ", "Invalid", "is required"),
        (&deep, "Invalid", "it is nested more than 250 deep"),
        (&"a".repeat(100_001), "Invalid", "it is longer than 100000 characters"),
        ("authorizer.path('/').check('get').allowed()", "Unsupported", "line 1, column 1: `authorizer` is unsupported"),
        ("google.protobuf.Int64Value{value: 1} == 1", "Unsupported", "`google.protobuf.Int64Value` is unsupported"),
        ("{1.5: 1}.size() == 1", "Unsupported", "a map with keys of the type double is unsupported"),
        (
            "{'a': object.b, ?'a': object.?a} == {}",
            "Unsupported",
            "an optional entry that repeats a key is unsupported",
        ),
        ("dyn(variables) == null", "Unsupported", "`variables` with no field after it is unsupported"),
    ] {
        let fault =
            compile(json!({"validations": [{"expression": "true"}, {"expression": expression}]})).err().unwrap();
        assert_eq!((fault.reason, fault.field.as_str()), (reason, "validations[1].expression"), "{fault}");
        assert!(fault.cause.contains(cause), "{fault}");
    }
}

#[test]
fn variables_are_lazy_and_see_only_earlier_ones() {
    let variables = json!([
        {"name": "broken", "expression": "object.missing"},
        {"name": "n", "expression": "size(object.spec.l)"},
        {"name": "n", "expression": "variables.n + 1"},
    ]);
    let validations = json!([{"expression": "variables.n == 4"}, {"expression": "variables.broken == 1"}]);
    let outcome = validate(json!({"variables": variables, "validations": validations}), &input());
    let error = "expression 'variables.broken == 1' resulted in error: \
                 composited variable \"broken\" fails to evaluate: no such key: missing";
    assert_eq!((outcome.violations, outcome.errors), (vec![], vec![error.to_owned()]));

    let forward = json!([{"name": "a", "expression": "variables.b"}, {"name": "b", "expression": "1"}]);
    assert_eq!(compile(json!({"variables": forward})).err().unwrap().field, "variables[0].expression");
}

#[test]
fn a_variable_keeps_the_ways_of_its_type() {
    let variables =
        json!([{"name": "m", "expression": "object.spec.?m"}, {"name": "q", "expression": "quantity('3')"}]);
    let expressions = ["!variables.m.?a.hasValue()", "variables.m.value().a == 1", "variables.q == object.spec.i"];
    let validations = expressions.map(|expression| json!({"expression": expression}));
    let outcome = validate(json!({"variables": variables, "validations": validations}), &input());
    let error = "expression 'variables.q == object.spec.i' resulted in error: no such overload";
    assert_eq!((outcome.violations, outcome.errors), (vec![], vec![error.to_owned()]));
}

#[test]
fn a_mangled_expression_is_refused_or_evaluated_and_never_panics() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().expect(name));
    let mut random = fastrand::Rng::with_seed(setting("REEVE_TEST_SEED", 1));
    let is_word = |it: &char| it.is_alphanumeric();
    let pieces = |text: &str| {
        Vec::from_iter(
            Vec::from_iter(text.chars()).chunk_by(|one, next| is_word(one) && is_word(next)).map(String::from_iter),
        )
    };
    let cases =
        Vec::from_iter(include_str!("cases.txt").lines().filter_map(|line| Some(pieces(line.split_once("  =>  ")?.0))));
    let (all, environment, scope) = (cases.concat(), Environment::admission(), input().scope(&Variables::default()));
    let (rounds, mut compiled) = (setting("REEVE_TEST_ROUNDS", 150) * 20, 0);
    for _ in 0..rounds {
        let mut case = cases[random.usize(..cases.len())].clone();
        let (at, from) = (random.usize(..case.len()), random.usize(..all.len() - 4));
        case.splice(at..case.len().min(at + random.usize(..3)), all[from..from + random.usize(..4)].iter().cloned());
        let text = case.concat();
        let run = || environment.compile(&text).map(|program| program.evaluate(&scope)).is_ok();
        compiled += u64::from(std::panic::catch_unwind(std::panic::AssertUnwindSafe(run)).expect(&text));
    }
    assert!(compiled > rounds / 10, "only {compiled} compiled");
}

#[test]
fn a_message_falls_back_as_in_the_api_server() {
    let too_long = format!("'{}'", "a".repeat(5121));
    for (message_expression, message, expected) in [
        ("' is ' + object.spec.s", "plain", "is abc"),
        ("'is ' + object.missing", " plain ", "plain"),
        ("'two\\nlines'", "plain", "plain"),
        (&too_long, "plain", "plain"),
        ("' '", "", "failed expression: 1 > 2"),
    ] {
        let validation = json!({"expression": " 1 > 2\n", "message": message, "messageExpression": message_expression});
        assert_eq!(validate(json!({"validations": [validation]}), &input()).violations[0].message, expected);
    }
}

#[test]
fn a_false_condition_outweighs_one_that_fails() {
    let with = |second: &str| {
        let conditions = json!([{"expression": "object.missing == 1"}, {"expression": second}]);
        validate(json!({"matchConditions": conditions, "validations": [{"expression": "false"}]}), &input())
    };
    assert_eq!(with("false"), Outcome::default());
    let Outcome { matched, violations, errors, .. } = with("true");
    assert_eq!((matched, violations.len(), errors.len()), (true, 0, 1));
}

#[test]
fn a_request_lacks_the_fields_that_are_empty() {
    let kind = GroupVersionKind { group: String::new(), version: "v1".into(), kind: "Node".into() };
    let mut review = Review::create(Kind::kubernetes("", "Node").named("one"), &json!({}))
        .with_extras(&ReviewExtra { kind: Some(kind), ..ReviewExtra::default() });
    review.subject.user = "alice".into();
    let input = Input::of(&review).unwrap();
    for expression in [
        "request.name == 'one' && request.userInfo.username == 'alice' && !request.dryRun && oldObject == null",
        "request.kind.group == '' && request.requestKind.version == 'v1'",
        "!has(request.namespace) && !has(request.subResource) && !has(request.userInfo.groups)",
    ] {
        assert_eq!(holds(expression, &input), Ok(true), "{expression}");
    }
}

#[test]
fn a_masked_value_of_a_secret_is_never_judged() {
    let of = |value| {
        let secret = json!({"kind": "Secret", "type": "Opaque", "data": {"key": value}});
        Input::of(&Review::create(Kind::SECRET.at("shop", "login"), &secret)).unwrap()
    };
    let keys = "has(object.data.key) && 'key' in object.data && object.data.all(key, key != '') && object.type != ''";
    assert_eq!(holds(keys, &of("***")), Ok(true));
    for expression in
        ["object.data.key != 'a'", "'a' != object.data.key", "size(object.data.key) > 1", "object == object"]
    {
        assert!(holds(expression, &of("***")).unwrap_err().contains("`reveal`"), "{expression}");
        assert_eq!(holds(expression, &of("Yg==")), Ok(true), "{expression}");
    }
}

#[test]
fn objects_become_json_and_are_named_after_their_fields() {
    let environment = Environment::new(&[library::kubernetes, library::patch_types]);
    let evaluate =
        |expression| environment.compile(expression).unwrap().evaluate(&Variables::default().scope([])).unwrap();
    let object = evaluate("Object{spec: Object.spec{a: [Object.spec.a{n: 2.0, ?none: optional.none()}], b: b'hi'}}");
    assert_eq!(object.to_json().unwrap(), json!({"spec": {"a": [{"n": 2}], "b": "aGk="}}));
    assert_eq!(library::check_type_names(&object), Ok(()));

    let patch = evaluate("[JSONPatch{path: jsonpatch.escapeKey('a/~'), value: Object.a{b: Object.c{}}}]");
    assert_eq!(patch.to_json().unwrap()[0]["path"], "a~1~0");
    assert!(library::check_type_names(&patch).unwrap_err().contains(r#""Object.c", expected "Object.a.b""#));
    assert!(environment.compile("JSONPatch{opp: 'add'}").is_err());
}

#[test]
fn the_extensions_are_there_only_for_who_asks() {
    let environment = Environment::new(&[library::kubernetes, library::extensions, Input::declare]);
    for (expression, wanted) in [
        ("cel.bind(x, 1 + 1, cel.bind(y, x * 2, [x, y]))", "[2, 4]"),
        ("[math.greatest(1, 2.5, 3u) == 3u, math.least(2, 1) == 1, math.least([3, 2]) == 2]", "[true, true, true]"),
        ("math.greatest(object.spec.l) + math.greatest(1) + math.abs(-2) + math.bitShiftLeft(1, 2)", "10"),
        ("int(math.ceil(1.2) + math.round(2.5) + math.sqrt(4))", "7"),
        ("base64.encode(b'ab') + string(base64.decode('YWI'))", r#""YWI=ab""#),
    ] {
        assert_eq!(answer(&environment, expression), wanted, "{expression}");
        assert_eq!(answer(&Environment::admission(), expression), "refused", "{expression}");
    }
    for expression in ["cel.bind(a.b, 1, 2)", "math.greatest()", "math.least('a', 'b')"] {
        assert_eq!(answer(&environment, expression), "refused", "{expression}");
    }
}

#[test]
fn literals_are_followed_through_variables_and_loops() {
    use reeve_cel::{Literals, Origin::*};

    let environment = Environment::admission();
    let mut variables = Variables::default();
    variables.push("word", environment.compile("'w'").unwrap());
    variables.push("quoted", environment.compile_with("[strings.quote(variables.word)]", &variables).unwrap());
    for (expression, text, origins) in [
        ("variables.word", Some("w"), vec![]),
        ("variables.word + 'x'", None, vec![]),
        ("variables.quoted.filter(q, q != object.a)", None, vec![Call(0)]),
        ("variables.quoted.map(q, {'k': q})", None, vec![Map(0)]),
        ("request.dryRun ? object.list[params.index] : []", None, vec![Global("object".into())]),
    ] {
        let mut literals = Literals::default();
        variables.programs().for_each(|program| literals.add_variable(program));
        let known = literals.add(&environment.compile_with(expression, &variables).unwrap());
        assert_eq!((known.text.as_deref(), Vec::from_iter(known.origins)), (text, origins), "{expression}");
        assert_eq!((&*literals.calls[0].0, literals.calls[0].1[0].text.as_deref()), ("strings.quote", Some("w")));
    }
}
