//! Kyverno's variables, JMESPath, and the grammars of its functions.

use std::{borrow::Cow, time::SystemTime};

use reeve_jmespath::{Environment, Expression, Piece, Result};
use serde_json::{Value, json};

use crate::braces;

/// Each `|[@,@]` doubles a result. In a plugin that fails one policy.
const MAX_BYTES: usize = 80;

const READERS: [&str; 14] = [
    "divide(@, `0.3`)",
    "image_normalize(@)",
    "is_external_url(@)",
    "modulo(@, '7')",
    "multiply(@, `1e9`)",
    "parse_yaml(@)",
    "path_canonicalize(@)",
    "random(@)",
    "semver_compare('1.2.3', @)",
    "time_parse(@, '2006-01-02')",
    "time_truncate('2006-01-02T15:04:05Z', @)",
    "time_utc(@)",
    "x509_decode(@)",
    "x509_decode(join('\n', ['-----BEGIN CERTIFICATE-----', @, '-----END CERTIFICATE-----']))",
];

struct Empty;

impl<'a> Environment<'a> for Empty {
    fn variable(&self, _: &[String]) -> Result<Cow<'a, Value>> {
        Ok(Cow::Owned(Value::Null))
    }

    fn now(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH
    }

    fn seed(&self) -> String {
        String::new()
    }
}

pub(crate) fn run(text: &str) {
    let mut end = 0;
    for range in braces::variables(text) {
        let variable = &text[range.clone()];
        assert!(end <= range.start && variable.len() >= 4 && variable.starts_with("{{") && variable.ends_with("}}"));
        end = range.end;
    }
    let value = json!(text);
    READERS.into_iter().for_each(|reader| drop(search(&[Piece::Text(reader)], &value, &value)));
    a_parameter_stays_data(&value);
    if text.len() <= MAX_BYTES {
        let pieces: Vec<_> = text.split('%').flat_map(|text| [Piece::Parameter, Piece::Text(text)]).skip(1).collect();
        drop(search(&pieces, &json!({"a": [{"b": "1Gi"}, {"b": 2.5}, [null]], "b": {"a": "é"}}), &json!(-1)));
    }
}

fn a_parameter_stays_data(value: &Value) {
    for (before, after) in [("'", "'"), ("`\"", "\"`"), ("keys({\"", "\": @})[0]")] {
        let found = search(&[Piece::Text(before), Piece::Parameter, Piece::Text(after)], value, value);
        assert_eq!(found.ok().as_ref(), Some(value), "within {before}{after}");
    }
}

fn search(pieces: &[Piece], input: &Value, parameter: &Value) -> Result<Value> {
    let parameters = vec![Cow::Borrowed(parameter); pieces.len()];
    Ok(Expression::with_parameters(pieces)?.evaluate(Some(input), &parameters, &Empty)?.into_owned())
}
