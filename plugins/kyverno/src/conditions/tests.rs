use serde_json::{Value, json};

use super::*;
use crate::{
    context::{Context, testing::Objects},
    variables::testing::{assert_gives, creation, in_scope, yaml},
};

/// The object has a few wildcards in it, and so does the ConfigMap `map`.
fn run<T>(conditions: &Value, run: impl FnOnce(&Conditions, &Scope) -> Result<T>) -> Result<T> {
    let conditions = Conditions::compile(&Field::new("conditions", conditions))?;
    let context = yaml(
        "[{name: map, configMap: {name: c}},
          {name: decoded, variable: {jmesPath: base64_decode(request.object.spec.encoded)}},
          {name: again, variable: {value: ['{{ decoded }}b']}},
          {name: mixed, variable: {value: '{{ request.namespace }}/{{ map.data.any }}'}}]",
    );
    let context = Context::compile(&Field::new("", &context))?;
    let map = yaml("{apiVersion: v1, kind: ConfigMap, metadata: {namespace: default, name: c}, data: {any: '*'}}");
    let object = yaml("{kind: Pod, spec: {star: '*', drop: ['A??'], list: 'x,a*', encoded: YT8=}}");
    in_scope(&Objects(vec![map]), &creation(&object), |scope| run(&conditions, &scope.with_context(&context)))
}

/// Each line has a key, an operator and a value, with two spaces between them. `SPEC` is the object's.
fn answers(table: &str, decide: fn(&Conditions, &Scope) -> Result<bool>) -> impl Iterator<Item = (&str, bool)> {
    table.trim().lines().map(move |line| {
        let parts: Vec<_> = line.trim().replace("SPEC", "request.object.spec").split("  ").map(yaml).collect();
        let condition = json!([{"key": parts[0], "operator": parts[1], "value": parts[2]}]);
        (line.trim(), run(&condition, decide).unwrap())
    })
}

#[track_caller]
fn check(holding: &str, failing: &str) {
    let wrong = answers(holding, Conditions::holds).filter(|(_, holds)| !holds);
    let wrong: Vec<_> = wrong.chain(answers(failing, Conditions::holds).filter(|(_, holds)| *holds)).collect();
    assert_eq!(wrong, []);
}

#[test]
fn equality_knows_durations_quantities_and_wildcards() {
    let holding = "
        abc  Equals  a?*
        1  equals  '1.0'
        1Gi  Equal  1024Mi
        1h  Equals  60m
        1h  Equals  3600
        [1, {a: 2}]  Equals  [1.0, {a: 2}]
        true  NotEquals  'true'
        '1'  NotEqual  ''
        a  NotEquals  null
    ";
    let failing = "
        a*  Equals  abc
        '1'  Equals  1
        ''  Equals  '?*'
        [a, b]  Equals  [b, a]
        null  Equals  null
        null  NotEquals  a
    ";
    check(holding, failing);
}

#[test]
fn order_knows_durations_quantities_and_versions() {
    let holding = "
        2  GreaterThan  1.5
        '10'  GreaterThan  9
        1Gi  GreaterThan  1G
        '1'  GreaterThanOrEquals  1000m
        90m  GreaterThan  1h
        59  LessThan  1m0s
        '0'  LessThan  1h
        1.2.3  LessThanOrEquals  1.10.0
        1h  DurationGreaterThan  3599
        60  DurationGreaterThanOrEquals  1m
        '0'  DurationLessThan  1
        1m  DurationLessThanOrEquals  60s
    ";
    let failing = "
        1  GreaterThan  1
        b  GreaterThan  a
        1  LessThan  1Gi
        null  LessThan  1
        '60'  DurationLessThan  1h
    ";
    check(holding, failing);
}

#[test]
fn membership_takes_lists_json_ranges_and_single_values() {
    let holding = r#"
        ab  AnyIn  [x, a*]
        a*  AnyIn  [ab]
        1  AnyIn  ['1']
        true  AnyIn  'true'
        [a, b]  AnyIn  '["b"]'
        [ab]  AllIn  '["a*"]'
        [a, b]  AnyNotIn  [a]
        [a, b]  AllNotIn  c
        [1, 10]  AllIn  1-10
        512Mi  AnyIn  1Mi-2Gi
        [1, 20]  AnyNotIn  1-10
        []  AllIn  [a]
        []  AllNotIn  [a]
        ab  In  [a*]
        [a]  In  [a, b]
        [a, c]  NotIn  [a, b]
    "#;
    let failing = r#"
        a*  AnyIn  ab
        ab  AnyIn  '["a*"]'
        [a, b]  AllIn  [a]
        [a, b]  AllNotIn  [a]
        []  AnyIn  [a]
        []  AnyNotIn  [a]
        [ab]  In  [a*]
        5  In  1-10
        null  AnyNotIn  [a]
        a  AnyNotIn  null
        {a: 1}  AnyNotIn  [a]
    "#;
    check(holding, failing);
}

/// In Kyverno neither these nor their opposites hold, so an object could slip past a rule by looking like a number.
#[test]
fn text_that_looks_like_a_number_is_still_compared() {
    let holding = "
        '1'  NotEquals  prod
        '1'  Equals  '?*'
        a  AnyNotIn  '1'
        a  NotIn  b
        [a]  AnyNotIn  1-10
        1000000  AnyIn  ['1000000']
        2  AnyNotIn  1
    ";
    check(holding, "'1'  Equals  prod");
}

#[test]
fn a_wildcard_in_the_object_gets_it_past_no_condition() {
    let holding = r#"
        '{{ SPEC.star }}'  AnyNotIn  [a, b]
        '{{ SPEC.star }}'  NotIn  [a, b]
        [ALL]  AnyNotIn  '{{ SPEC.drop }}'
        "{{ split(SPEC.list, ',') }}"  AllNotIn  [ab]
        a  NotEquals  '{{ SPEC.star }}'
        '{{ SPEC.star }}'  AnyIn  [secrets]
        '{{ request.namespace }}/{{ SPEC.star }}'  AnyNotIn  [shop/a]
        '{{ to_upper(SPEC.list) }}-{{ SPEC.star }}'  NotIn  [AB]
        '{{ again }}'  AnyNotIn  [aab]
        "{{ SPEC.list && to_upper(split(SPEC.list, ',')[1]) || map.data.any }}"  AnyNotIn  [AB]
    "#;
    let policys_own = r#"
        '{{ SPEC.star }}'  AnyNotIn  ['*']
        a  AnyNotIn  ['{{ map.data.any }}']
        a  NotEquals  "{{ SPEC.nothing || '*' }}"
        shop/a  NotEquals  '{{ request.namespace }}/*'
        shop/a  NotEquals  '{{ mixed }}'
    "#;
    check(holding, policys_own);
    assert!(answers("'{{ SPEC.star }}'  AnyIn  [trusted]", Conditions::exempt).all(|(_, is_exempt)| !is_exempt));
}

#[test]
fn any_and_all_stop_where_kyverno_does_and_give_its_messages() {
    for (conditions, expected) in [
        ("null", "[true, '']"),
        ("{all: []}", "[true, '']"),
        ("{any: []}", "[false, '']"),
        ("{any: [F1, T2, T3], all: [T4, T5]}", "[true, Pod 2; Pod 4; Pod 5]"),
        ("{any: [F1, F2], all: [T3, F4, BROKEN]}", "[false, Pod 1; Pod 2; Pod 4]"),
        ("{any: [T1, BROKEN]}", "[true, Pod 1]"),
        ("[T1, F2]", "[false, Pod 2]"),
        ("{any: [F1], all: [BROKEN]}", "error: failed to resolve nothing at conditions.all[0].key"),
        ("[{key: a, operator: Equals, value: a, message: '{{ nothing }}'}]", "[true, '']"),
        ("[{key: a, operator: Is, value: a}]", "error: conditions[0].operator: must be one of Equals"),
        ("{every: []}", "error: conditions.every: is not one of the fields"),
    ] {
        let mut written = conditions.replace("BROKEN", "{key: '{{ nothing }}', operator: Equals, value: a}");
        for (number, (letter, value)) in (1..=5).flat_map(|it| [(it, ('T', "a")), (it, ('F', "b"))]) {
            let message = format!("'{{{{ request.object.kind }}}} {number}'");
            let condition = format!("{{key: a, operator: Equals, value: {value}, message: {message}}}");
            written = written.replace(&format!("{letter}{number}"), &condition);
        }
        let verdict = run(&yaml(&written), Conditions::evaluate);
        assert_gives(conditions, verdict.map(|verdict| json!([verdict.holds, verdict.message])), expected);
    }
}
