//! The body of a `Key`, to and from what etcd stores.

use base64::{Engine, prelude::BASE64_STANDARD};
use etcd_client::KeyValue;
use reeve_contract::Detail;
use reeve_core::{Failure, Object};
use serde::Deserialize;
use serde_json::{Value, json};

use super::marks::Marks;
use crate::failure::refused;

/// What a write sets.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Content {
    pub value: Vec<u8>,
    pub marks: Marks,
}

impl Content {
    /// A body with no value means an empty one.
    pub(super) fn parse(body: &Value) -> Result<Self, Failure> {
        let fields = body.as_object().ok_or_else(|| refused("the body is not a JSON object"))?;
        if fields.contains_key("value") && fields.contains_key("valueBase64") {
            return Err(refused("a Key has `value` or `valueBase64`, not both"));
        }
        let mut content = Self::default();
        for (field, value) in fields {
            let text = || value.as_str().ok_or_else(|| refused(format!("`{field}` is not a string")));
            match field.as_str() {
                "value" => content.value = text()?.into(),
                "valueBase64" => {
                    content.value =
                        BASE64_STANDARD.decode(text()?).map_err(|_| refused("`valueBase64` is not base64"))?;
                }
                "metadata" => {
                    let wrong = || refused("a Key's `metadata` has only `labels` and `annotations`, both of strings");
                    content.marks = Marks::deserialize(value).ok().filter(|_| value.is_object()).ok_or_else(wrong)?;
                }
                _ => return Err(refused(format!("a Key has no field `{field}`"))),
            }
        }
        Ok(content)
    }

    pub(super) fn patched(value: &[u8], marks: &Marks, patch: &Value) -> Result<Self, Failure> {
        let mut body = json!({"metadata": marks});
        // The two spellings are one field: a patch that sets either replaces the other.
        if patch["value"].is_null() && patch["valueBase64"].is_null() {
            set_value(&mut body, value);
        }
        json_patch::merge(&mut body, patch);
        Self::parse(&body)
    }
}

fn set_value(body: &mut Value, value: &[u8]) {
    match str::from_utf8(value) {
        Ok(text) => body["value"] = text.into(),
        Err(_) => body["valueBase64"] = BASE64_STANDARD.encode(value).into(),
    }
}

/// None for a key that is not UTF-8, which no reference could name.
pub(super) fn object(entry: &KeyValue, marks: &Marks, detail: Detail) -> Option<Object> {
    let Ok(name) = entry.key_str() else {
        tracing::warn!(key = %entry.key().escape_ascii(), "skipping an etcd key that is not UTF-8");
        return None;
    };
    let mut metadata = json!(marks);
    metadata["name"] = name.into();
    metadata["uid"] = entry.create_revision().to_string().into();
    metadata["resourceVersion"] = entry.mod_revision().to_string().into();
    let mut body = json!({"apiVersion": "v1", "kind": "Key", "metadata": metadata});
    if detail == Detail::Whole {
        set_value(&mut body, entry.value());
    }
    Object::new(body).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_malformed_body_is_refused_and_not_quoted() {
        for body in [
            json!("hunter2"),
            json!({"vaule": "hunter2"}),
            json!({"value": ["hunter2"]}),
            json!({"valueBase64": "hunter2!"}),
            json!({"value": "hunter2", "valueBase64": ""}),
            json!({"metadata": {"labels": "hunter2"}}),
            json!({"metadata": {"finalizers": []}}),
        ] {
            assert!(!Content::parse(&body).unwrap_err().message.contains("hunter2"));
        }
    }

    #[test]
    fn a_patch_replaces_a_value_in_either_spelling_or_leaves_it() {
        let patched = |value: &[u8], patch| Content::patched(value, &Marks::default(), &patch).unwrap().value;
        assert_eq!(patched(b"\xFF", json!({"value": "a"})), b"a");
        assert_eq!(patched(b"a", json!({"valueBase64": "/w=="})), b"\xFF");
        assert_eq!(patched(b"\xFF", json!({"metadata": null})), b"\xFF");
        assert_eq!(patched(b"a", json!({"value": null})), b"");
    }
}
