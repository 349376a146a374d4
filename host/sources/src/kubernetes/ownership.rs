//! Takes over another tool's fields. An apply removes only the fields that its own manager holds,
//! so those of a tool that Reeve replaces would otherwise stay for ever.

use serde_json::{Value, json};

pub(super) const MANAGER: &str = "reeve";

/// The `managedFields` with those of `managers` moved into Reeve's apply entry; none if they hold none.
pub(super) fn supersede(entries: &[Value], managers: &[String]) -> Option<Vec<Value>> {
    // An apply of the object cannot reach what was written through a subresource, such as status.
    let is_main = |entry: &Value| entry["subresource"].as_str().unwrap_or_default().is_empty();
    let is_ours = |entry: &Value| is_main(entry) && entry["manager"] == MANAGER && entry["operation"] == "Apply";
    let is_theirs =
        |entry: &Value| is_main(entry) && !is_ours(entry) && managers.iter().any(|it| entry["manager"] == *it);

    let first = entries.iter().find(|entry| is_theirs(entry))?;
    let mut ours = entries.iter().find(|entry| is_ours(entry)).unwrap_or(first).clone();
    ours["manager"] = MANAGER.into();
    ours["operation"] = "Apply".into();
    for theirs in entries.iter().filter(|entry| is_theirs(entry)) {
        unite(&mut ours["fieldsV1"], &theirs["fieldsV1"]);
    }
    Some(entries.iter().filter(|entry| !is_ours(entry) && !is_theirs(entry)).cloned().chain([ours]).collect())
}

/// In a field set, a field that is held is `{}` if none of its children are, and has a key `.` otherwise.
fn unite(into: &mut Value, from: &Value) {
    let (Some(into), Some(from)) = (into.as_object_mut(), from.as_object()) else { return };
    if into.is_empty() != from.is_empty() {
        into.insert(".".into(), json!({}));
    }
    for (field, children) in from {
        unite(into.entry(field).or_insert_with(|| children.clone()), children);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(manager: &str, operation: &str, fields: Value) -> Value {
        json!({"manager": manager, "operation": operation, "fieldsV1": fields})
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
        let united = entry(MANAGER, "Apply", json!({"f:data": {".": {}, "f:a": {}}, "f:type": {}}));
        let folded = supersede(&entries, &["old".into()]).unwrap();
        assert_eq!(folded, [status, other, united]);
        assert_eq!(supersede(&folded, &["old".into(), MANAGER.into()]), None);
    }
}
