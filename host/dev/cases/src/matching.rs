//! Holds what happened against what was expected.
//!
//! The result is what happened, in the expectation's own terms: with only the keys that it names,
//! and with its wildcards wherever they fit. So the step passes if the two are equal, a diff of
//! them shows only what is wrong, and an update changes only that.

use reeve_formats::Data;
use serde_json::{Map, Value};

use crate::Expect;

/// In a string it stands for any text, and alone for any value.
const ANY: &str = "...";

#[derive(Clone, Copy, PartialEq)]
enum Keys {
    All,
    /// Those that the expectation names; null stands for one that is absent.
    Named,
}

pub(crate) fn restate(expected: Option<&Expect>, actual: &Expect) -> Expect {
    let (wanted, mut found) = (expected.map(Expect::fields).unwrap_or_default(), actual.fields());
    let is_another_story = wanted.is_empty()
        || wanted.contains_key("error") != found.contains_key("error")
        || wanted.get("verdict").is_some_and(|verdict| found.get("verdict") != Some(verdict));
    let is_settling = found.keys().all(|key| ["actions", "objects", "problems"].contains(&key.as_str()));
    found.retain(|key, value| {
        let says_something = value != "" && *value != Value::Array(Vec::new()) && *value != Value::Object(Map::new());
        match key.as_str() {
            _ if wanted.contains_key(key) => true,
            "error" | "problems" => says_something,
            "object" | "objects" => false,
            "actions" => is_another_story && is_settling,
            "edges" => is_another_story,
            _ => is_another_story && says_something,
        }
    });
    for (key, value) in &mut found {
        let Some(wanted) = wanted.get(key) else { continue };
        *value = match key.as_str() {
            "object" | "objects" => project(wanted, value, Keys::Named),
            "actions" | "edges" | "results" => project_headed(wanted, value),
            _ => project(wanted, value, Keys::All),
        };
    }
    let mut restated: Expect = serde_json::from_value(found.into()).unwrap_or_else(|_| actual.clone());
    // Null would read as no expectation.
    restated.body = restated.body.filter(|Data(body)| !body.is_null());
    restated
}

fn project(wanted: &Value, found: &Value, keys: Keys) -> Value {
    match (wanted, found) {
        (Value::String(any), found) if any == ANY && !found.is_null() => wanted.clone(),
        (Value::String(pattern), Value::String(text)) if fits(pattern, text) => wanted.clone(),
        (Value::Number(a), Value::Number(b)) if (a.is_f64() || b.is_f64()) && a.as_f64() == b.as_f64() => {
            wanted.clone()
        }
        (Value::Object(named), Value::Object(_)) if keys == Keys::Named && !named.is_empty() => {
            named.iter().map(|(key, wanted)| (key, project(wanted, &found[key], keys))).collect()
        }
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().map(|(key, found)| (key, project(&wanted[key], found, keys))).collect()
        }
        (Value::Array(_), Value::Array(items)) => {
            items.iter().enumerate().map(|(position, found)| project(&wanted[position], found, keys)).collect()
        }
        _ => found.clone(),
    }
}

/// For a list whose items are a head, or a head over its detail. An item is held against the next
/// expected one whose head fits, so that one more or fewer does not disturb the rest.
fn project_headed(wanted: &Value, found: &Value) -> Value {
    fn parts(item: &Value) -> (&str, Option<&Value>) {
        match item.as_object().filter(|map| map.len() == 1).and_then(|map| map.iter().next()) {
            Some((head, detail)) => (head, Some(detail)),
            None => (item.as_str().unwrap_or_default(), None),
        }
    }
    let mut wanted: Vec<_> = wanted.as_array().into_iter().flatten().map(parts).collect();
    let only_heads = !wanted.is_empty() && wanted.iter().all(|(_, detail)| detail.is_none());
    let mut restated = Vec::new();
    for item in found.as_array().into_iter().flatten() {
        let (head, detail) = parts(item);
        let position = wanted.iter().position(|(pattern, _)| fits(pattern, head));
        restated.push(match (position.map(|position| wanted.remove(position)), detail) {
            (Some((pattern, Some(wanted))), Some(detail)) => {
                Map::from_iter([(pattern.to_owned(), project(wanted, detail, Keys::All))]).into()
            }
            (Some((pattern, _)), _) => pattern.into(),
            (None, _) if only_heads => head.into(),
            (None, _) => item.clone(),
        });
    }
    restated.into()
}

fn fits(pattern: &str, text: &str) -> bool {
    // Of a longer run of dots, the last three are the wildcard: `web....` is `web.` and anything.
    let Some(first_dot) = pattern.find(ANY) else { return pattern == text };
    let dots = pattern[first_dot..].bytes().take_while(|byte| *byte == b'.').count();
    let (start, rest) = (&pattern[..first_dot + dots - ANY.len()], &pattern[first_dot + dots..]);
    let Some(mut text) = text.strip_prefix(start) else { return false };
    let (middle, end) = rest.rsplit_once(ANY).unwrap_or(("", rest));
    middle.split(ANY).all(|piece| text.split_once(piece).map(|(_, after)| text = after).is_some())
        && text.ends_with(end)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// What an update would write.
    fn restated(expected: Value, actual: Value) -> Value {
        let read = |value: Value| reeve_formats::settings::<Expect>("a", value.to_string().as_bytes()).unwrap();
        json!(restate(Some(expected).filter(|it| !it.is_null()).map(read).as_ref(), &read(actual)))
    }

    #[test]
    fn a_wildcard_stands_for_any_text_and_nothing_else_does() {
        for pattern in ["web.1a", "web...", "...1a", "w...b...a", "web....", "...", "web.1a..."] {
            assert!(fits(pattern, "web.1a"), "{pattern}");
        }
        for pattern in ["web", "eb...", "...1", "w...a...b", "we....", "web.1...1a", ""] {
            assert!(!fits(pattern, "web.1a"), "{pattern}");
        }
    }

    #[test]
    fn only_what_is_named_is_checked_but_a_failure_always_shows() {
        let denied = json!({"verdict": "deny", "reason": "too big", "warnings": [], "actions": [], "problems": []});
        assert_eq!(restated(json!("deny"), denied.clone()), "deny");
        assert_eq!(restated(json!({"reason": "too ..."}), denied.clone()), json!({"reason": "too ..."}));
        for expected in [json!("allow"), json!(null), json!({}), json!({"error": "..."})] {
            assert_eq!(restated(expected, denied.clone()), json!({"verdict": "deny", "reason": "too big"}));
        }
        assert_eq!(restated(json!("deny"), json!({"error": "trapped"})), json!({"error": "trapped"}));
        let troubled = json!({"actions": [], "problems": ["a: failed"]});
        assert_eq!(restated(json!({"actions": []}), troubled.clone()), troubled);
    }

    #[test]
    fn objects_match_in_part_and_bodies_in_whole() {
        let (part, whole) = (json!({"a": 1, "gone": null, "list": ["..."]}), json!({"a": 1.0, "b": 2, "list": [{}]}));
        assert_eq!(restated(json!({"object": part}), json!({"object": whole})), json!({"object": part}));
        let body = json!({"a": 1, "b": 2, "list": ["..."]});
        assert_eq!(restated(json!({"body": part}), json!({"body": whole})), json!({"body": body}));
        for wrong in [json!({"b": null}), json!({"list": []}), json!({"c": "..."}), json!({})] {
            assert_ne!(restated(json!({"object": wrong}), json!({"object": whole})), json!({"object": wrong}));
        }
    }

    #[test]
    fn one_more_action_leaves_the_others_as_they_were_written() {
        let actual = json!({"actions": [{"apply A a": {"x": 1}}, "delete B b", {"patch C c": {"y": "long"}}]});
        assert_eq!(
            restated(json!({"actions": ["apply A ...", {"patch C c": {"y": "..."}}]}), actual),
            json!({"actions": ["apply A ...", "delete B b", {"patch C c": {"y": "..."}}]})
        );
    }
}
