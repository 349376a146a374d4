//! Whether what a mutation adds fits the object's schema.

use reeve_sdk::{ValueExt, prelude::Value};

use crate::schema::Schema;

/// Passes over what is as it was `before`, which may have fields of a later Kubernetes.
pub(super) fn check(value: &Value, before: &Value, schema: Schema, path: &str) -> Result<(), String> {
    let found = match value {
        _ if value == before => return Ok(()),
        Value::Null => return Ok(()),
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() || schema.type_name() == "number" => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    };
    if !["", found].contains(&schema.type_name()) {
        return Err(format!("{path}: expected {}, got {found}", schema.type_name()));
    }
    for (key, field) in value.entries().filter(|(key, field)| before.get(key) != Some(field)) {
        let path = format!("{path}.{key}");
        let schema = schema.field(key).ok_or_else(|| format!("{path}: field not declared in schema"))?;
        check(field, &before[key], schema, &path)?;
    }
    for (index, item) in value.items().enumerate() {
        if before[index] != *item && !before.items().any(|earlier| earlier == item) {
            check(item, &before[index], schema.item(), &format!("{path}[{index}]"))?;
        }
    }
    Ok(())
}
