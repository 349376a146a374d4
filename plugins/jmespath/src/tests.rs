//! Unless a table says otherwise, Kyverno 1.17's `kyverno jp query` gives the same answers.

use std::{
    borrow::Cow,
    time::{Duration, SystemTime},
};

use serde_json::{Value, json};

use crate::{Environment, Error, Expression, Piece, Result, to_json};

struct Fixed(&'static str);

impl<'a> Environment<'a> for Fixed {
    fn variable(&self, _: &[String]) -> Result<Cow<'a, Value>> {
        Err(Error::Environment("the read failed".into()))
    }

    fn now(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(1_700_000_000)
    }

    fn seed(&self) -> String {
        self.0.into()
    }
}

fn input() -> Value {
    json!({
        "a": {"b": 1, "n": null, "s": "x", "l": [{"x": 1, "y": {"z": 1}}, {"y": {}}, {"x": null}, 3]},
        "e": [],
        "p": {"q": {"b": [1, 0], "c": {"d": 1}}},
        "r": [0, 1, 2, 3, 4],
        "t": [{"k": "b", "v": 1}, {"k": "a", "v": 2}, {"k": "c", "v": 2}],
    })
}

/// Each `%` in the text is a parameter.
fn search(text: &str, input: &Value, parameters: &[Value]) -> Result<Value> {
    let pieces: Vec<_> = text.split('%').flat_map(|text| [Piece::Parameter, Piece::Text(text)]).skip(1).collect();
    let parameters: Vec<_> = parameters.iter().map(Cow::Borrowed).collect();
    Ok(Expression::with_parameters(&pieces)?.evaluate(Some(input), &parameters, &Fixed(""))?.into_owned())
}

/// Each line is an expression, ` => `, and its JSON or a part of its error after `error: `.
fn check(table: &str) {
    let cases = table.lines().filter_map(|line| line.trim().split_once(" => "));
    let wrong: Vec<_> = cases.filter_map(|(text, expected)| mismatch(text, &[], expected)).collect();
    assert!(table.contains(" => ") && wrong.is_empty(), "{}", wrong.join("\n"));
}

fn mismatch(text: &str, parameters: &[Value], expected: &str) -> Option<String> {
    let found = search(text, &input(), parameters).map(|value| to_json(&value)).map_err(|error| error.to_string());
    let is_right = match (&found, expected.strip_prefix("error: ")) {
        (Ok(found), None) => found == expected,
        (Err(found), Some(part)) => found.contains(part),
        _ => false,
    };
    (!is_right).then(|| format!("{text} gave {found:?}, not {expected}"))
}

#[test]
fn a_missing_key_is_an_error_only_in_a_path() {
    check(
        r#"
        a.m => error: Unknown key "m" in path
        a.m.k => error: Unknown key "m"
        a.m[0] => error: Unknown key "m"
        a.m.k[*] => error: Unknown key "m"
        a.m.[b] => error: Unknown key "m"
        a.b && a.m => error: Unknown key "m"
        a.n.k => null
        a.s.k => null
        a.l[9].x => null
        a.m || 'd' => "d"
        a.m || a.k => null
        a.m && 'd' => null
        !(a.m) => true
        !a.m => null
        a.m != `1` => true
        a.m < `1` => null
        a.m[] => null
        a.m[*] => null
        a.m[?x] => null
        a.m[0:1] => null
        a.m.* => null
        a | m => null
        a.m | 'x' => "x"
        a.[m, b] => [null,1]
        a.{p: m, q: b} => {"p":null,"q":1}
        not_null(a.m, 'd') => "d"
        length(a.m) || 'd' => error: JMESPath function 'length'
        keys(a.m)[] => null
        keys(a.m)[?@] => null
        keys(a.m)[*] => error: JMESPath function 'keys'
        "#,
    );
}

#[test]
fn lists_are_indexed_sliced_and_projected() {
    check(
        r#"
        r[-1] => 4
        r[-9] => null
        r[1:3] => [1,2]
        r[3:1] => []
        r[::2] => [0,2,4]
        r[::-1] => [4,3,2,1,0]
        r[3:0:-2] => [3,1]
        r[-2:-9:-1] => [3,2,1,0]
        r[::0] => error: step
        a.s[0:1] => null
        a.l[].x => [1]
        a.l[*].y.z => [1]
        a.l[?x != `1`] => [{"y":{}},{"x":null},3]
        a.l[?y && y.z].x => [1]
        a.l[].[x, y][] => [1,{"z":1},{}]
        a.n.[b] => null
        t[?v > `1`].k | [0] => "a"
        t[?[k, v] == ['a', `2.0`]].k => ["a"]
        t[:2].k => ["b","a"]
        'a' < 'b' => null
        p.*.b[0] => [1]
        p.*.c.d => null
        p.*.b[?@ == `1`] => []
        p.*.*.d => [[1]]
        "#,
    );
}

#[test]
fn the_functions_of_lists_and_objects() {
    check(
        r#"
        [contains(r, `2.0`), contains('abc', 'bc'), contains('1', `1`)] => [true,true,false]
        contains(a, 'b') => error: argument #1
        [length('hé'), length(a), length(t[?v == `2`])] => [2,4,2]
        [keys(p), values(p.q.c)] => [["q"],[1]]
        map(&x, a.l) => [1,null,null,null]
        [max(r), min(t[].k), max(e)] => [4,"a",null]
        max(`[1, "a"]`) => error: all numbers or all strings
        [max_by(t, &v).k, min_by(t, &k).k] => ["a","a"]
        [sort(t[].k), sort_by(t, &v)[].k] => [["a","b","c"],["b","a","c"]]
        sort_by(a.l, &x) => error: sort_by
        merge(p.q.c, `{"d": 2, "e": 3}`) => {"d":2,"e":3}
        [reverse('hé'), reverse(r)[0], to_array('a'), to_array(e), type(r[])] => ["éh",4,["a"],[],"array"]
        items(`{"b": 1, "a": 2}`, 'k', 'v') => [{"k":"a","v":2},{"k":"b","v":1}]
        items(['x'], 'k', 'v') => [{"k":0,"v":"x"}]
        object_from_lists(['a', `1`], [`1`]) => {"1":null,"a":1}
        [lookup(a, 's'), lookup(a, 'm'), lookup(r, `2`), lookup(r, `-1`)] => ["x",null,2,null]
        lookup(r, '0') => error: argument #2
        [label_match(`{}`, a), label_match(`{"s": "x"}`, a), label_match(`{"s": "y"}`, a)] => [true,true,false]
        "#,
    );
}

#[test]
fn the_functions_of_text() {
    check(
        r#"
        [compare('a', 'b'), equal_fold('Go', 'gO')] => [-1,true]
        [starts_with('ab', 'a'), ends_with('ab', 'a')] => [true,false]
        [to_upper('aß'), to_lower('É'), trim('xaxy', 'xy'), trim_prefix('aab', 'a')] => ["Aß","é","a","ab"]
        [split('a,b', ','), split('ab', ''), split('', 'x'), join('-', t[].k)] => [["a","b"],["a","b"],[""],"b-a-c"]
        join(',', r) => error: join
        [replace('aaa', 'a', 'b', `2`), replace('aa', 'a', 'b', `-1`), replace_all('aa', 'a', '')] => ["bba","bb",""]
        [truncate('héllo', `2`), truncate('hello', `-2`)] => ["hé",""]
        [regex_match('^\d+$', `1000000`), regex_match('^\d$', '٣'), pattern_match('1?*', `12`)] => [true,false,true]
        regex_replace_all('(a)(?P<n>b)', 'ab', '$1x ${1}x $n $$ $') => " ax b $ $"
        regex_replace_all_literal('(a)', 'ab', '$1') => "$1b"
        regex_match('(', 'a') => error: error parsing regexp
        map(&path_canonicalize(@), ['a//../../b/', '/../a/./b', 'a/..', '']) => ["../b","/a/b",".",""]
        map(&image_normalize(@), ['nginx', 'a/b:1']) => ["docker.io/nginx:latest","docker.io/a/b:1"]
        image_normalize('localhost/c') => "localhost/c:latest"
        image_normalize('index.docker.io/b:1') => "index.docker.io/b:1"
        image_normalize('a b') => error: image_normalize
        map(&is_external_url(@), ['http://127.0.0.1:80/x', 'http://u@[fd00::1]']) => [false,false]
        is_external_url('http://192.0.2.1') => true
        [base64_encode('a'), base64_decode('YQ==')] => ["YQ==","a"]
        base64_decode('YQ') => error: base64
        [md5('a'), sha1('a')] => ["0cc175b9c0f1b6a831c399e269772661","86f7e437faa5a7fce15d1ddcb9eaeaea377667b8"]
        sha256('a') => "ca978112ca1bbdcafac231b39a23dc4da786eff8147c4e72b9807785afee48bb"
        [to_boolean('TruE'), to_number('1e3'), to_number(' 1'), to_number(`true`)] => [true,1000,null,null]
        to_boolean('yes') => error: to_boolean
        to_string(`{"b": 1e21, "a": "<", "c": 1.0, "d": 1e-7}`) => "{\"a\":\"\\u003c\",\"b\":1e+21,\"c\":1,\"d\":1e-7}"
        [parse_json('{"a": [1]}').a, parse_yaml('')] => [[1],null]
        parse_yaml('{a: yes, b: 010, c: 2001-01-01, d: ~}') => {"a":true,"b":8,"c":"2001-01-01","d":null}
        "#,
    );
}

#[test]
fn arithmetic_takes_numbers_quantities_and_durations() {
    check(
        r#"
        [abs(`-1.5`), ceil(`1.2`), floor(`1.8`), avg(r), round(`1.255`, `2`), sum(r)] => [1.5,2,1,2,1.25,10]
        [add('1', '2'), add('1Gi', '512Mi'), add('1h', '30s'), sum(['250m', '1'])] => ["3","1536Mi","1h0m30s","1250m"]
        [subtract(`1`, `3`), subtract('1Gi', '1Mi'), subtract('1s', '1h')] => [-2,"1023Mi","-59m59s"]
        add('1m', '1h') => error: types
        add('1', `1`) => error: types
        sum(e) => error: empty
        [multiply('1Gi', `0.3`), multiply(`2`, '1Gi'), multiply('1h', `1.5`)] => ["322122547200m","2Gi","1h30m0s"]
        [divide('10Gi', `3`), divide('1', `3`), divide('100m', `3`)] => ["3579139413","0","33m"]
        divide('1k', `3`) => "333"
        [divide('1.5Gi', `7`), divide('10', `0.3`), divide('1Gi', `2`)] => ["230087533714285714n","33300m","512Mi"]
        [divide('1Gi', '512Mi'), divide('1h', '30m0s'), divide('1h', `4`), divide(`1`, `4`)] => [2,2,"15m0s",0.25]
        divide('1', '0') => error: zero
        [modulo(`-7`, `4`), modulo('10Mi', '3Mi'), modulo('1h', '25m0s')] => [-3,"1Mi","10m0s"]
        modulo(`1.5`, `1`) => error: whole
        "#,
    );
}

#[test]
fn the_functions_of_times_and_versions() {
    check(
        r#"
        time_add('2021-01-02T15:04:05.5+02:00', '1h') => "2021-01-02T16:04:05+02:00"
        time_diff('2021-01-02T15:04:05.5+02:00', '2021-01-02T15:04:05Z') => "1h59m59.5s"
        time_utc('2021-01-02T15:04:05+02:00') => "2021-01-02T13:04:05Z"
        time_parse('Mon Jan 02 2006 15:04:05 -0700', 'Fri Jun 22 2022 17:45:00 +0100') => "2022-06-22T17:45:00+01:00"
        [time_parse('1', '1702691171'), time_parse('15:04', '12:30')] => ["2023-12-16T01:46:11Z","0000-01-01T12:30:00Z"]
        time_to_cron('2023-02-05T15:04:05-07:00') => "4 15 5 2 0"
        time_truncate('2023-02-05T15:04:05+05:30', '24h') => "2023-02-05T05:30:00+05:30"
        time_truncate('2023-02-05T15:04:05Z', '168h') => "2023-01-30T00:00:00Z"
        time_since('2006-01-02', '2023-02-05', '2023-02-06') => "24h0m0s"
        time_between('2023-02-05T15:04:05Z', '2023-02-05T15:04:05Z', '2024-02-05T15:04:05Z') => false
        time_before('2001-01-01T00:00:00Z', time_now()) => true
        time_after('2001-01-01T00:00:00Z', time_now()) => false
        time_utc('2021-01-02') => error: argument #1
        semver_compare('1.2.3', '>=1.2.x <2.0.0 || 3.0.0') => true
        [semver_compare('1.2.3', '> 1.0.0 !1.2.3'), semver_compare('1.2.3', '1.x')] => [false,true]
        [semver_compare('1.2.3', '>1.2.x'), semver_compare('1.2.3', '<=1.2.x')] => [false,true]
        [semver_compare('1.0.0-rc.1', '<1.0.0'), semver_compare('latest', '<1.0.0')] => [true,true]
        semver_compare('1.2.3', '>1.2') => error: range
        "#,
    );
}

#[test]
fn what_kyverno_cannot_be_asked() {
    check(
        r#"
        [time_now_utc(), time_since('', '2023-11-14T22:00:00Z', '')] => ["2023-11-14T22:13:20Z","13m20s"]
        is_external_url('https://example.com') => error: unsupported
        multiply('8E', `1e30`) => error: too large
        random('(abcdefghijabcdefghijabcdefghijabcdefghijabcdefghijabcdefghijabcdefghij){1000}') => error: too long
        random('(a{100}){700}') => error: invalid repeat count
        nothing(a) => error: unknown function: nothing
        length(a, a) => error: takes 1 arguments, not 2
        a ? b : c => error: Invalid character
        'open => error: not closed
        "#,
    );
}

#[test]
fn a_parameter_fills_one_token() {
    let hostile = "x'] || t[?k != '";
    let cases = [
        ("a.%", json!("s"), "\"x\""),
        ("p.%", json!("q.b"), "error: Unknown key \"q.b\""),
        ("a.\"%\"", json!("s\" || a.\"b"), "error: Unknown key"),
        ("t[?k == '%'].v", json!("a"), "[2]"),
        ("t[?k == '%'].v", json!(hostile), "[]"),
        ("t[?% == 'a'].v", json!("k"), "[2]"),
        (r"'it\'s %'", json!([1]), "\"it's [1]\""),
        ("r[%]", json!(2), "2"),
        ("r[-%:]", json!("2"), "[3,4]"),
        ("r[%]", json!("*"), "error: no integer"),
        ("`%`", json!({"a": "`"}), r#"{"a":"`"}"#),
        ("`%`", json!("5"), "5"),
        (r#"`{"a": "<%>"}`.a"#, json!("\", \"b\": \""), r#""\u003c\", \"b\": \"\u003e""#),
        (r#"`{"a": %}`"#, json!("1, \"b\": 2"), "error: not JSON"),
        ("{\"%\": a.b}", json!("k"), r#"{"k":1}"#),
        ("length(%)", json!(["a", "b"]), "2"),
        ("%", json!("a.b"), "error: an expression that comes from a variable is unsupported"),
    ];
    let wrong: Vec<_> =
        cases.into_iter().filter_map(|(text, value, expected)| mismatch(text, &[value], expected)).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn no_operator_hides_a_failure_of_the_environment() {
    for text in ["a || 'd'", "a[]", "a[?b]", "a.*", "!a", "not_null(a, 'd')", "[a]", "a | b", "a == b"] {
        let expression = Expression::parse(text).unwrap();
        assert!(matches!(expression.evaluate(None, &[], &Fixed("")), Err(Error::Environment(_))), "{text}");
    }
}

#[test]
fn a_path_copies_nothing() {
    let input = input();
    let expression = Expression::parse("a.m || (t[?k == 'a'] | [0])").unwrap();
    let found = expression.evaluate(Some(&input), &[], &Fixed("")).unwrap();
    assert!(matches!(found, Cow::Borrowed(found) if std::ptr::eq(found, &input["t"][1])));
}

#[test]
fn it_knows_which_variables_it_reads() {
    let expression = Expression::parse("a.b[?c == d].e | f || join(g, [h.i, '*'])").unwrap();
    assert_eq!((expression.variables(), expression.has_wildcard()), (&["a".to_owned()][..], true));
    let expression = Expression::parse("a[*] || join(g, [h.i])").unwrap();
    assert_eq!((expression.variables().join(" "), expression.has_wildcard()), ("a g h".into(), false));
}

#[test]
fn a_deep_expression_is_refused() {
    for text in ["(".repeat(100_000), "!".repeat(399) + "a", "(".repeat(399), "a".to_owned() + &".a".repeat(399)] {
        assert!(matches!(Expression::parse(&text), Err(Error::Invalid(_))));
    }
}

#[test]
fn random_text_matches_its_pattern_and_follows_the_seed() {
    let pattern = r"id-[a-f\d]{16}(x|y)+.?";
    let expression = Expression::parse(&format!("[random('{pattern}'), random('{pattern}')]")).unwrap();
    let draw = |seed| expression.evaluate(None, &[], &Fixed(seed)).unwrap().into_owned();
    let regex = regex::Regex::new(&format!("^{pattern}$")).unwrap();
    for seed in ["a", "b", "c"] {
        assert!(regex.is_match(draw(seed)[0].as_str().unwrap()));
        assert_ne!(draw(seed)[0], draw(seed)[1]);
    }
    assert_eq!(draw("a"), draw("a"));
    assert_ne!(draw("a"), draw("b"));
}

const CERTIFICATE: &str = "\
-----BEGIN CERTIFICATE-----
MIICWzCCAcSgAwIBAgIBBzANBgkqhkiG9w0BAQsFADAfMQ8wDQYDVQQKDAZhZG1p
bnMxDDAKBgNVBAMMA2FubjAeFw0yNjEyMzExMjIxMTlaFw0yNzAxMzAxMjIxMTla
MB8xDzANBgNVBAoMBmFkbWluczEMMAoGA1UEAwwDYW5uMIGfMA0GCSqGSIb3DQEB
AQUAA4GNADCBiQKBgQDhaZhFH6uww1fGwSZjlMYyeZTeNoHBqThwYOD08lvwQAhh
5gdNkkn3aiYcBd8HB3rH94Gvsh6NqnyVtw9bPoUF9cCxWNoGl3CjJuVZObescSn3
fcMfYV8ICV3bFckCyHrekROZFcIkTTPXrT0pSW6HwW5FQGWQG71UUBx7KGCpEQID
AQABo4GmMIGjMB0GA1UdDgQWBBR9m3jW+7aE8mKZJs3MqHko8GofVzAfBgNVHSME
GDAWgBR9m3jW+7aE8mKZJs3MqHko8GofVzAPBgNVHRMBAf8EBTADAQH/MC4GA1Ud
EQQnMCWCCWEuZXhhbXBsZYcEfwAAAYYSc3BpZmZlOi8vZXhhbXBsZS94MAsGA1Ud
DwQEAwIChDATBgNVHSUEDDAKBggrBgEFBQcDAjANBgkqhkiG9w0BAQsFAAOBgQAH
djtn0aE+FbIv3p3Vnysftr/+E4fFvBntBalhZ46lDt7fKuvXT48E0zQh6JkFTfnP
eSJYG8FBDaLgad/xFrm237bSrAhX2WZZghzWe8v7YkaD28qSekLQYGEO2SX0TCcc
WQU+0dQ1Kd1rCwRCGJJAlxcD0EXuSLmxc9JaBAyvPg==
-----END CERTIFICATE-----
";

const REQUEST: &str = "\
-----BEGIN CERTIFICATE REQUEST-----
MIIBoDCCAQkCAQAwHzEPMA0GA1UECgwGYWRtaW5zMQwwCgYDVQQDDANhbm4wgZ8w
DQYJKoZIhvcNAQEBBQADgY0AMIGJAoGBAOFpmEUfq7DDV8bBJmOUxjJ5lN42gcGp
OHBg4PTyW/BACGHmB02SSfdqJhwF3wcHesf3ga+yHo2qfJW3D1s+hQX1wLFY2gaX
cKMm5Vk5t6xxKfd9wx9hXwgJXdsVyQLIet6RE5kVwiRNM9etPSlJbofBbkVAZZAb
vVRQHHsoYKkRAgMBAAGgQTA/BgkqhkiG9w0BCQ4xMjAwMC4GA1UdEQQnMCWCCWEu
ZXhhbXBsZYcEfwAAAYYSc3BpZmZlOi8vZXhhbXBsZS94MA0GCSqGSIb3DQEBCwUA
A4GBAJceoJSHYgkYgVkjF+8xtG/3sj0Z+d7nKMIusacyVpUg59Cse+zi4UXWvwmj
D9NsqeN1NLj1MLKmfc8/guxLyZS4hw90d4oyquMXYUqrHm5Rx4xmNl8HQVdPdnPi
zx3NhaQ8AWZ8Sb4sBC80eQKGxJanQCoodJshryozIb2Qh6vd
-----END CERTIFICATE REQUEST-----
";

#[test]
fn certificates_and_requests_have_the_fields_that_go_gives_them() {
    let decode = |pem: &str, fields: &str| search(&format!("x509_decode(@).[{fields}]"), &json!(pem), &[]);
    for pem in [REQUEST, CERTIFICATE] {
        let subject = decode(pem, "Subject.CommonName, Subject.Organization, Subject.Country, PublicKey.E");
        assert_eq!(subject.unwrap(), json!(["ann", ["admins"], null, 65537]));
        let names = decode(pem, "DNSNames, IPAddresses, URIs[].[Scheme, Host, Path]");
        assert_eq!(names.unwrap(), json!([["a.example"], ["127.0.0.1"], [["spiffe", "example", "/x"]]]));
    }
    let terms = "NotAfter, SerialNumber, Version, IsCA, MaxPathLen, KeyUsage, ExtKeyUsage, SignatureAlgorithm";
    assert_eq!(decode(CERTIFICATE, terms).unwrap(), json!(["2027-01-30T12:21:19Z", 7, 3, true, -1, 33, [2], 4]));
    assert!(decode("text", "Version").is_err());
}
