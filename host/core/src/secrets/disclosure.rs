//! Objects that are in no plugin's view, on their way to a plugin or a person.

use reeve_contract::ObjectRef;
use serde_json::Value;

use crate::{
    Name, Object, SecretFields,
    access::MASK,
    secrets::redact::{self, RedactionPatterns},
};

impl SecretFields {
    /// The object with its secret fields masked.
    pub fn show(&self, target: &ObjectRef, object: &Object) -> reeve_contract::Object {
        let paths = self.paths(&target.kind, &Name::of(target));
        let body = if paths.is_empty() {
            object.body().to_owned()
        } else {
            let mut body = object.value();
            redact::mask(&mut body, paths.iter().map(String::as_str));
            body.to_string()
        };
        reeve_contract::Object { reference: target.clone(), body }
    }

    /// Whether a plugin without `reveal` is shown the mask at each of these JSON pointers into the body.
    pub fn mask_all(&self, target: &ObjectRef, mut body: Value, pointers: &[&str]) -> bool {
        redact::mask(&mut body, self.paths(&target.kind, &Name::of(target)).iter().map(String::as_str));
        pointers.iter().all(|pointer| body.pointer(pointer).is_some_and(|value| value == MASK))
    }

    /// Blanks the object's secret values wherever the text quotes them.
    pub fn redact(&self, target: &ObjectRef, object: &Object, text: &mut String) {
        let (paths, mut patterns) = (self.paths(&target.kind, &Name::of(target)), RedactionPatterns::default());
        if !paths.is_empty() && !text.is_empty() {
            patterns.collect(object.value(), paths.iter().map(String::as_str));
            patterns.redact(text);
        }
    }

    /// Masks two versions of an object, so that a diff of them shows which secret values change.
    pub fn mask_both(&self, target: &ObjectRef, before: &mut Value, after: &mut Value) {
        let paths = self.paths(&target.kind, &Name::of(target));
        let originals = (before.clone(), after.clone());
        redact::mask(before, paths.iter().map(String::as_str));
        redact::mask(after, paths.iter().map(String::as_str));
        mark_changes(after, &originals.0, &originals.1);
    }
}

fn mark_changes(masked: &mut Value, before: &Value, after: &Value) {
    match masked {
        Value::Object(map) => map.iter_mut().for_each(|(key, it)| mark_changes(it, &before[key], &after[key])),
        Value::Array(items) => {
            items.iter_mut().enumerate().for_each(|(at, it)| mark_changes(it, &before[at], &after[at]))
        }
        _ if masked == MASK && !before.is_null() && before != after => *masked = format!("{MASK} (changed)").into(),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use reeve_contract::Kind;
    use serde_json::json;

    use super::*;

    #[test]
    fn two_masked_versions_differ_where_their_secrets_do() {
        let mut before = json!({"data": {"same": "a", "changed": "b", "gone": "c"}, "type": "x"});
        let mut after = json!({"data": {"same": "a", "changed": "d", "new": "e"}, "type": "y"});
        SecretFields::default().mask_both(&Kind::SECRET.at("shop", "db"), &mut before, &mut after);
        assert_eq!(before, json!({"data": {"same": "***", "changed": "***", "gone": "***"}, "type": "x"}));
        assert_eq!(after, json!({"data": {"same": "***", "changed": "*** (changed)", "new": "***"}, "type": "y"}));
    }
}
