//! JSON as Go writes it.

use std::{collections::BTreeMap, fmt::Write};

use regorus::Value;

use super::{items, text};
use crate::{bytes, number, order};

/// What starts each line, and what each level of nesting adds to that.
type Layout<'a> = Option<(&'a str, &'a str)>;

pub(super) fn compact(value: &Value) -> Option<String> {
    json(value, None)
}

pub(super) fn with_options(value: &Value, options: &Value) -> Option<String> {
    let (mut is_pretty, mut prefix, mut indent) = (None, None, None);
    for (name, option) in options.as_object().ok()?.iter() {
        match (text(name)?, option) {
            ("pretty", Value::Bool(flag)) => is_pretty = Some(*flag),
            ("prefix", _) => prefix = Some(text(option)?),
            ("indent", _) => indent = Some(text(option)?),
            _ => return None,
        }
    }
    if !is_pretty.unwrap_or(prefix.or(indent).is_some()) {
        return compact(value);
    }
    let prefix = prefix.unwrap_or_default();
    Some([prefix, &json(value, Some((&format!("\n{prefix}"), indent.unwrap_or("\t"))))?].concat())
}

fn json(value: &Value, layout: Layout) -> Option<String> {
    let (line, indent) = layout.unwrap_or_default();
    let inner_line = [line, indent].concat();
    let inner = |value| json(value, layout.map(|_| (inner_line.as_str(), indent)));
    let (open, parts, close) = match value {
        Value::Null | Value::Undefined => return Some("null".into()),
        Value::Bool(flag) => return Some(flag.to_string()),
        Value::Number(_) => return number::text(value),
        Value::String(text) => return Some(quote(text)),
        Value::Array(_) | Value::Set(_) => {
            ('[', items(value)?.into_iter().map(inner).collect::<Option<Vec<_>>>()?, ']')
        }
        Value::Object(_) => {
            let mut fields = BTreeMap::new();
            for (key, field) in order::entries(value) {
                fields.insert(text(&key).map(String::from).or_else(|| compact(&key))?, inner(field)?);
            }
            let space = if layout.is_some() { " " } else { "" };
            ('{', fields.iter().map(|(key, field)| format!("{}:{space}{field}", quote(key))).collect(), '}')
        }
    };
    if parts.is_empty() {
        return Some(format!("{open}{close}"));
    }
    Some(format!("{open}{inner_line}{}{line}{close}", parts.join(&format!(",{inner_line}"))))
}

/// Go also escapes what would end a script in HTML.
fn quote(text: &str) -> String {
    let mut quoted = String::new();
    for character in serde_json::Value::from(text).to_string().chars() {
        match character {
            '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => _ = write!(quoted, "\\u{:04x}", u32::from(character)),
            _ if bytes::stray(character).is_some() => quoted += "\\ufffd",
            _ => quoted.push(character),
        }
    }
    quoted
}
