//! What someone has added to a synchronized custom resource. The host restores only the fields that were applied.
//!
//! Its CRD tells the server's defaults from additions. Nothing does for Kubernetes' own kinds, so `stored_form` lists
//! those that have none.

use reeve_sdk::{Action, Context, Kind, ObjectRef, ReadError, ValueExt};
use serde_json::{Map, Value};

use crate::{discovery, objects};

const NOT_COMPARED: [&str; 5] = ["apiVersion", "kind", "metadata", "status", "unreadable"];

/// The patch that removes the additions, if there are any.
pub(super) fn repair(cx: &Context, target: &ObjectRef, wanted: &Value) -> Result<Option<Action>, ReadError> {
    let Some(resource) = discovery::by_kind(cx, &target.kind)? else { return Ok(None) };
    let definition = Kind::CRD.named(format!("{}.{}", resource.plural, resource.group));
    if resource.group.is_empty() || cx.metadata(&definition)?.is_none() {
        return Ok(None);
    }
    let Some(Value::Object(mut live)) = cx.get::<Value>(target)? else { return Ok(None) };
    let version = objects::version_of(live.get("apiVersion").map_or("", Value::text)).to_owned();
    // A controller that holds a finalizer may keep in the spec what it has made, as Crossplane does.
    let is_finalized = live.get("metadata").is_some_and(|metadata| metadata["finalizers"].items().next().is_some());
    live.retain(|field, _| !NOT_COMPARED.contains(&field.as_str()));
    if is_finalized || additions(&live, wanted, &Value::Null).is_empty() {
        return Ok(None);
    }
    let definition = cx.get::<Value>(&definition)?.unwrap_or_default();
    let schema = definition.at("spec.versions").items().find(|it| it["name"] == version);
    let patch = schema.map(|it| additions(&live, wanted, it.at("schema.openAPIV3Schema")));
    Ok(patch.filter(|patch| !patch.is_empty()).map(|patch| Action::patch(target.clone(), patch.into())))
}

/// As a merge patch that takes them away.
fn additions(live: &Map<String, Value>, wanted: &Value, schema: &Value) -> Map<String, Value> {
    let removal = |(key, live): (&String, &Value)| {
        let schema = schema_of(schema, key);
        let patch = match (live, &wanted[key]) {
            (live, Value::Null) => (*live != defaulted(schema["default"].clone(), schema)).then_some(Value::Null),
            (Value::Object(live), wanted @ Value::Object(_)) => {
                Some(additions(live, wanted, schema)).filter(|patch| !patch.is_empty()).map(Value::Object)
            }
            // An apply leaves the items that others have added to a list with keys.
            (Value::Array(live), Value::Array(items)) => (live.len() > items.len()).then(|| items.clone().into()),
            _ => None,
        };
        Some((key.clone(), patch?))
    };
    live.iter().filter_map(removal).collect()
}

fn schema_of<'a>(schema: &'a Value, key: &str) -> &'a Value {
    schema["properties"].get(key).unwrap_or(&schema["additionalProperties"])
}

/// As the server fills it in.
fn defaulted(value: Value, schema: &Value) -> Value {
    match value {
        Value::Object(mut map) => {
            for (key, property) in schema["properties"].entries().filter(|(_, it)| !it["default"].is_null()) {
                map.entry(key).or_insert_with(|| property["default"].clone());
            }
            let fill = |(key, value): (String, Value)| (key.clone(), defaulted(value, schema_of(schema, &key)));
            Value::Object(map.into_iter().map(fill).collect())
        }
        Value::Array(items) => items.into_iter().map(|item| defaulted(item, &schema["items"])).collect(),
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn all_is_taken_away_that_neither_the_rule_nor_a_default_gives() {
        let retry = json!({"default": {}, "properties": {"times": {"default": 3}}});
        let routes = json!({"additionalProperties": {"properties": {"weight": {"default": 1}}}});
        let schema = json!({"properties": {"action": {"default": "DENY"}, "retry": retry, "routes": routes}});
        let wanted = json!({"routes": {"a": {}}, "ports": [1], "name": "x"});
        let stored = json!({"action": "DENY", "retry": {"times": 3}, "routes": {"a": {"weight": 1}}, "ports": [1]});
        for (change, expected) in [
            (json!({"name": "changed", "ports": []}), json!({})),
            (json!({"rules": [{}]}), json!({"rules": null})),
            (json!({"action": "ALLOW", "retry": {"times": 9}}), json!({"action": null, "retry": null})),
            (json!({"routes": {"a": {"host": "h"}, "b": {}}}), json!({"routes": {"a": {"host": null}, "b": null}})),
            (json!({"ports": [1, 2]}), json!({"ports": [1]})),
        ] {
            let mut live = stored.clone();
            json_patch::merge(&mut live, &change);
            assert_eq!(json!(additions(live.as_object().unwrap(), &wanted, &schema)), expected, "{change}");
        }
    }
}
