//! The defaults in a CustomResourceDefinition's schema.

use serde_json::Value;

/// Fills in the `default` of each absent property, from the top down. `schema` is an `openAPIV3Schema`.
pub fn apply_schema(value: &mut Value, schema: &Value) {
    match value {
        Value::Object(fields) => {
            for (name, property) in schema["properties"].as_object().into_iter().flatten() {
                if let Some(default) = property.get("default") {
                    fields.entry(name).or_insert_with(|| default.clone());
                }
            }
            for (name, field) in fields {
                apply_schema(field, schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]));
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| apply_schema(item, &schema["items"])),
        _ => {}
    }
}
