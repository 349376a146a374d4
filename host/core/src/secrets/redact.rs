//! Keeps secret values from plugins that may not see them, and out of text meant for people.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::Value;

use crate::access::{MASK, visit};

/// Shorter values would match ordinary words.
pub(crate) const MIN_PATTERN_BYTES: usize = 6;
/// A longer value is known by its start, so that large values cost little.
const MAX_PATTERN_BYTES: usize = 64;
pub(crate) const MAX_LINES: usize = 128;

/// Replaces every value at or below these paths, and keeps the keys.
pub(crate) fn mask<'a>(body: &mut Value, paths: impl Iterator<Item = &'a str>) {
    fn blank(value: &mut Value) {
        match value {
            Value::Object(map) => map.values_mut().for_each(blank),
            Value::Array(items) => items.iter_mut().for_each(blank),
            Value::Null => {}
            _ => *value = MASK.into(),
        }
    }
    paths.for_each(|path| visit(body, path, &mut blank));
}

/// The secret values of some objects, as they might appear in a message: a line at a time, as
/// stored and as decoded. They catch plugins and servers that quote what they were given.
#[derive(Default)]
pub struct RedactionPatterns(Vec<String>);

impl RedactionPatterns {
    /// Takes the string at each path, or the strings directly below it.
    pub fn collect<'a>(&mut self, mut body: Value, paths: impl Iterator<Item = &'a str>) {
        for path in paths {
            visit(&mut body, path, &mut |field| match field {
                Value::Object(map) => map.values().for_each(|value| self.add(value)),
                Value::Array(items) => items.iter().for_each(|value| self.add(value)),
                value => self.add(value),
            });
        }
    }

    pub(crate) fn append(&mut self, mut more: Self) {
        self.0.append(&mut more.0);
    }

    fn add(&mut self, value: &Value) {
        let Some(stored) = value.as_str() else { return };
        let decoded = STANDARD.decode(stored.trim()).ok().and_then(|bytes| String::from_utf8(bytes).ok());
        for text in [Some(stored), decoded.as_deref()].into_iter().flatten() {
            let lines = text.lines().map(str::trim).filter(|line| line.len() >= MIN_PATTERN_BYTES).take(MAX_LINES);
            self.0.extend(lines.map(|line| line[..line.ceil_char_boundary(MAX_PATTERN_BYTES)].to_owned()));
        }
    }

    /// Whether any string in the value quotes one, plainly or in base64.
    pub(crate) fn are_in(&self, value: &Value) -> bool {
        let quotes = |text: &str| self.0.iter().any(|pattern| text.contains(pattern));
        match value {
            Value::Object(map) => map.iter().any(|(key, value)| quotes(key) || self.are_in(value)),
            Value::Array(items) => items.iter().any(|value| self.are_in(value)),
            Value::String(text) => {
                quotes(text) || STANDARD.decode(text.trim()).is_ok_and(|bytes| quotes(&String::from_utf8_lossy(&bytes)))
            }
            other => quotes(&other.to_string()),
        }
    }

    pub fn redact(&self, text: &mut String) {
        let mut found: Vec<_> = self.0.iter().filter(|pattern| text.contains(*pattern)).collect();
        // A value that holds another must go first, or the rest of it would stay.
        found.sort_by_key(|pattern| std::cmp::Reverse(pattern.len()));
        for pattern in found {
            match text.find(pattern) {
                // Where a long value ends is not known.
                Some(start) if pattern.len() >= MAX_PATTERN_BYTES => text.replace_range(start.., MASK),
                _ => *text = text.replace(pattern, MASK),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn redacted(data: &Value, text: &str) -> String {
        let (mut patterns, mut text) = (RedactionPatterns::default(), text.to_owned());
        patterns.collect(json!({"data": data}), ["/data"].into_iter());
        patterns.redact(&mut text);
        text
    }

    #[test]
    fn masking_keeps_keys_and_other_fields() {
        let mut body = json!({"data": {"a": "x", "n": 1}, "users": [{"name": "u", "password": "p"}]});
        mask(&mut body, ["/data", "/users/*/password", "/absent"].into_iter());
        assert_eq!(body, json!({"data": {"a": "***", "n": "***"}, "users": [{"name": "u", "password": "***"}]}));
    }

    #[test]
    fn a_value_is_found_as_stored_and_as_decoded() {
        let data = json!({"password": STANDARD.encode("hunter22\n")});
        assert_eq!(redacted(&data, "got aHVudGVyMjIK, which is \"hunter22\\n\""), "got ***, which is \"***\\n\"");
    }

    #[test]
    fn a_value_that_holds_another_goes_whole() {
        let data = json!({"a": "hunter22", "b": "hunter22-and-more"});
        assert_eq!(redacted(&data, "<hunter22-and-more>"), "<***>");
    }

    #[test]
    fn a_long_value_takes_the_rest_of_the_message_with_it() {
        let long = "é".repeat(500);
        assert_eq!(redacted(&json!({"key": long}), &format!("bad key {}…", &long[..400])), "bad key ***");
    }
}
