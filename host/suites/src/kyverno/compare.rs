//! Compares a patched or generated object with the expected one, as Kyverno's CLI does.

use std::collections::BTreeSet;

use reeve_contract::Kind;
use reeve_sources::fold_string_data;
use serde_json::Value;

use super::files::{Resource, SECRET_FIELDS};

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
const MAX_SHOWN_CHARS: usize = 200;

/// A line for each field that differs. Nulls, empty maps and empty lists count as absent.
pub(super) fn differences(expected: &Resource, found: &Resource) -> Vec<String> {
    let mut comparison = Comparison { is_secret: found.target.kind == Kind::SECRET, lines: Vec::new() };
    comparison.compare("", comparable(expected).as_ref(), comparable(found).as_ref());
    comparison.lines
}

/// Without the labels by which Kyverno marks what it generates.
fn comparable(resource: &Resource) -> Option<Value> {
    let mut object = resource.object.clone();
    fold_string_data(&resource.target.kind, &mut object);
    if let Some(Value::Object(labels)) = object.pointer_mut("/metadata/labels") {
        labels
            .retain(|key, value| !(key.starts_with("generate.kyverno.io/") || key == MANAGED_BY && value == "kyverno"));
    }
    without_blanks(object)
}

fn without_blanks(value: Value) -> Option<Value> {
    let kept: Value = match value {
        Value::Object(fields) => fields.into_iter().filter_map(|(key, it)| Some((key, without_blanks(it)?))).collect(),
        Value::Array(items) => items.into_iter().filter_map(without_blanks).collect(),
        scalar => scalar,
    };
    let is_empty = kept.as_object().is_some_and(|it| it.is_empty()) || kept.as_array().is_some_and(Vec::is_empty);
    (!kept.is_null() && !is_empty).then_some(kept)
}

struct Comparison {
    is_secret: bool,
    lines: Vec<String>,
}

impl Comparison {
    fn compare(&mut self, path: &str, expected: Option<&Value>, found: Option<&Value>) {
        match (expected, found) {
            (Some(Value::Object(expected)), Some(Value::Object(found))) => {
                for key in BTreeSet::from_iter(expected.keys().chain(found.keys())) {
                    self.compare(&format!("{path}/{key}"), expected.get(key), found.get(key));
                }
            }
            (Some(Value::Array(expected)), Some(Value::Array(found))) => {
                for at in 0..expected.len().max(found.len()) {
                    self.compare(&format!("{path}/{at}"), expected.get(at), found.get(at));
                }
            }
            _ if expected == found => {}
            // `2.0` is `2`.
            (Some(Value::Number(a)), Some(Value::Number(b)))
                if (a.is_f64() || b.is_f64()) && a.as_f64() == b.as_f64() => {}
            _ => {
                let (expected, found) = (self.shown(path, expected), self.shown(path, found));
                self.lines.push(format!("{path}: expected {expected}, found {found}"));
            }
        }
    }

    fn shown(&self, path: &str, value: Option<&Value>) -> String {
        let Some(text) = value.map(Value::to_string) else { return "nothing".into() };
        if self.is_secret && SECRET_FIELDS.iter().any(|field| path.starts_with(field)) {
            return "a secret value".into();
        }
        match text.char_indices().nth(MAX_SHOWN_CHARS) {
            Some((end, _)) => format!("{}…", &text[..end]),
            None => text,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{super::files::Files, *};

    fn between(kind: &str, expected: Value, found: Value) -> Vec<String> {
        let [expected, found] = [expected, found].map(|mut object| {
            (object["apiVersion"], object["kind"], object["metadata"]["name"]) = ("v1".into(), kind.into(), "a".into());
            Files::beside("".as_ref()).place(object).unwrap()
        });
        differences(&expected, &found)
    }

    #[test]
    fn what_a_cluster_would_not_tell_apart_is_equal() {
        let labels = json!({MANAGED_BY: "kyverno", "generate.kyverno.io/rule-name": "r"});
        for (expected, found) in [
            (json!({"spec": {"a": null, "b": {}, "c": [{}]}}), json!({})),
            (json!({"spec": {"replicas": 2.0}}), json!({"spec": {"replicas": 2}})),
            (json!({"metadata": {"namespace": "default", "labels": labels}}), json!({})),
        ] {
            assert_eq!(between("Pod", expected, found), [""; 0]);
        }
        assert_eq!(between("Secret", json!({"stringData": {"k": "v"}}), json!({"data": {"k": "dg=="}})), [""; 0]);
    }

    #[test]
    fn each_difference_is_named_and_no_secret_is_shown() {
        let expected = json!({"spec": {"args": ["a", "b"], "port": 80}, "metadata": {"labels": {MANAGED_BY: "helm"}}});
        assert_eq!(
            between("Pod", expected, json!({"spec": {"args": ["b"], "port": "80", "paused": false}})),
            [
                r#"/metadata/labels: expected {"app.kubernetes.io/managed-by":"helm"}, found nothing"#,
                r#"/spec/args/0: expected "a", found "b""#,
                r#"/spec/args/1: expected "b", found nothing"#,
                "/spec/paused: expected nothing, found false",
                r#"/spec/port: expected 80, found "80""#,
            ]
        );
        assert_eq!(
            between("Secret", json!({"data": {"k": "YQ=="}}), json!({"data": {"k": "Yg=="}})),
            ["/data/k: expected a secret value, found a secret value"]
        );
    }
}
