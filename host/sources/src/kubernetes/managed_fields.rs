//! Reads and edits `managedFields`, the server's record of who wrote each field.

use reeve_core::{Failure, pointer};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::api::parse;

pub const MANAGER: &str = "reeve";
/// Holds what `reeve apply` has written with a patch or a create, until those fields are recorded as applied.
pub(super) const MERGE_MANAGER: &str = "reeve-merge";

/// One entry of `managedFields`.
struct Entry<'a>(&'a Value);

impl<'a> Entry<'a> {
    /// An apply of the object cannot reach what was written through a subresource, such as status.
    fn is_main(&self) -> bool {
        self.0["subresource"].as_str().unwrap_or_default().is_empty()
    }

    fn is_ours(&self) -> bool {
        self.is_main() && self.0["manager"] == MANAGER && self.0["operation"] == "Apply"
    }

    fn fields(&self) -> &'a Value {
        &self.0["fieldsV1"]
    }
}

/// The entries of an object. The rest of it is not parsed.
pub(super) fn entries(json: &[u8]) -> Result<Vec<Value>, Failure> {
    #[derive(Deserialize)]
    struct Head {
        metadata: Metadata,
    }
    #[derive(Deserialize)]
    struct Metadata {
        #[serde(rename = "managedFields", default)]
        entries: Vec<Value>,
    }
    Ok(parse::<Head>(json)?.metadata.entries)
}

/// The entry that records Reeve's last apply of an object.
pub(super) fn last_apply(json: &[u8]) -> Result<Option<Value>, Failure> {
    Ok(ours(&entries(json)?).cloned())
}

pub(super) fn ours(entries: &[Value]) -> Option<&Value> {
    entries.iter().find(|entry| Entry(entry).is_ours())
}

pub(super) fn is_applied(entries: &[Value]) -> bool {
    ours(entries).is_some() || entries.iter().any(|entry| entry["manager"] == MERGE_MANAGER)
}

/// The JSON pointers of the atomic maps and lists that another manager holds, and Reeve does not.
///
/// Whoever changes anything inside an atomic field becomes the only manager of all of it.
pub(super) fn overwritten(object: &Value) -> Vec<String> {
    let Some(entries) = object["metadata"]["managedFields"].as_array().filter(|entries| !entries.is_empty()) else {
        // Someone has cleared the record, so any field may have been overwritten. The next apply starts a new one.
        let fields = object.as_object().into_iter().flatten().map(|(field, _)| field);
        return fields.filter(|it| !matches!(it.as_str(), "metadata" | "status")).map(|it| pointer("", it)).collect();
    };
    let entries: Vec<_> = entries.iter().map(Entry).filter(Entry::is_main).collect();
    let ours = entries.iter().find(|entry| entry.is_ours()).map_or(&Value::Null, Entry::fields);
    let mut found = Vec::new();
    for theirs in entries.iter().filter(|entry| !entry.is_ours()) {
        find_overwritten(theirs.fields(), ours, object, "", &mut found);
    }
    found.sort();
    found.dedup();
    found
}

fn find_overwritten(theirs: &Value, ours: &Value, live: &Value, path: &str, found: &mut Vec<String>) {
    for (member, theirs) in theirs.as_object().into_iter().flatten() {
        let Some((step, live)) = select(live, member).filter(|(_, live)| live.is_object() || live.is_array()) else {
            continue;
        };
        let path = pointer(path, &step);
        if theirs.as_object().is_some_and(|children| !children.is_empty()) {
            find_overwritten(theirs, &ours[member], live, &path, found);
        } else if ours[member].is_null() {
            found.push(path);
        }
    }
}

/// The key or position that a member of a field set names, and the value there.
fn select<'a>(live: &'a Value, member: &str) -> Option<(String, &'a Value)> {
    if let Some(field) = member.strip_prefix("f:") {
        return Some((field.to_owned(), live.get(field)?));
    }
    let keys: Map<String, Value> = serde_json::from_str(member.strip_prefix("k:")?).ok()?;
    let mut items = live.as_array()?.iter().enumerate();
    let (position, item) = items.find(|(_, item)| keys.iter().all(|(key, value)| item[key] == *value))?;
    Some((position.to_string(), item))
}

/// The `managedFields` with those of `managers` moved into Reeve's apply entry; none if they hold none.
///
/// An apply removes only the fields that its own manager holds, so those of a tool that Reeve replaces
/// would otherwise stay for ever.
pub(super) fn supersede(entries: &[Value], managers: &[String]) -> Option<Vec<Value>> {
    let is_ours = |entry: &Value| Entry(entry).is_ours();
    let is_theirs =
        |entry: &Value| Entry(entry).is_main() && !is_ours(entry) && managers.iter().any(|it| entry["manager"] == *it);

    let first = entries.iter().find(|entry| is_theirs(entry))?;
    let mut ours = entries.iter().find(|entry| is_ours(entry)).unwrap_or(first).clone();
    ours["manager"] = MANAGER.into();
    ours["operation"] = "Apply".into();
    for theirs in entries.iter().filter(|entry| is_theirs(entry)) {
        merge_field_sets(&mut ours["fieldsV1"], &theirs["fieldsV1"]);
    }
    Some(entries.iter().filter(|entry| !is_ours(entry) && !is_theirs(entry)).cloned().chain([ours]).collect())
}

/// In a field set, a field that is held is `{}` if none of its children are, and has a key `.` otherwise.
fn merge_field_sets(into: &mut Value, from: &Value) {
    let (Some(into), Some(from)) = (into.as_object_mut(), from.as_object()) else { return };
    if into.is_empty() != from.is_empty() {
        into.insert(".".into(), json!({}));
    }
    for (field, children) in from {
        merge_field_sets(into.entry(field).or_insert_with(|| children.clone()), children);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(manager: &str, operation: &str, fields: Value) -> Value {
        json!({"manager": manager, "operation": operation, "fieldsV1": fields})
    }

    #[test]
    fn an_atomic_field_is_overwritten_once_another_manager_alone_holds_it() {
        let container = |fields| json!({"f:containers": {r#"k:{"name":"b"}"#: fields}});
        let mut status = entry("other", "Update", json!({"f:status": {"f:list": {}}}));
        status["subresource"] = "status".into();
        let entries = [
            entry(MANAGER, "Apply", json!({"f:data": {"f:a": {}}, "f:shared": {}, "f:spec": container(json!({}))})),
            entry("other", "Update", json!({"f:data": {"f:b": {}}, "f:shared": {}, "f:selector": {}, "f:count": {}})),
            entry("third", "Apply", json!({"f:data": {}, "f:spec": container(json!({"f:args": {}}))})),
            status,
        ];
        let object = json!({
            "metadata": {"managedFields": entries},
            "data": {"a": "1", "b": "2"},
            "shared": [1],
            "selector": {"a": "1"},
            "count": 1,
            "spec": {"containers": [{"name": "a"}, {"name": "b", "args": ["x"]}]},
            "status": {"list": [1]},
        });
        assert_eq!(overwritten(&object), ["/selector", "/spec/containers/1/args"]);
        assert_eq!(overwritten(&json!({"metadata": {}, "spec": {}, "status": {}})), ["/spec"]);
    }

    #[test]
    fn only_the_named_managers_fields_join_ours() {
        let mut status = entry("old", "Update", json!({"f:status": {}}));
        status["subresource"] = "status".into();
        let other = entry("other", "Update", json!({"f:x": {}}));
        let entries = [
            entry("old", "Update", json!({"f:data": {"f:a": {}}, "f:type": {}})),
            entry(MANAGER, "Apply", json!({"f:data": {}, "f:type": {}})),
            status.clone(),
            other.clone(),
        ];
        let merged = entry(MANAGER, "Apply", json!({"f:data": {".": {}, "f:a": {}}, "f:type": {}}));
        let folded = supersede(&entries, &["old".into()]).unwrap();
        assert_eq!(folded, [status, other, merged]);
        assert_eq!(supersede(&folded, &["old".into(), MANAGER.into()]), None);
    }
}
