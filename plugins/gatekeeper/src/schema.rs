//! The schema of a constraint's parameters. The API server applies it to constraints in the cluster, and this does the
//! same for those in files.

use reeve_sdk::{Fault, Field, ValueExt};
use serde_json::{Value, json};

const KEEPS_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";
const INT_OR_STRING: &str = "x-kubernetes-int-or-string";
const TYPES: [&str; 6] = ["array", "boolean", "integer", "number", "object", "string"];

/// The schema in the form that a CRD needs. A place with no type may hold anything, and in a legacy schema every
/// object may have more fields.
pub(crate) fn structural(field: &Field, is_legacy: bool) -> Result<Value, Fault> {
    field.entries()?;
    let mut schema = if field.is_absent() { json!({}) } else { field.value().clone() };
    let type_ = field.get("type").text()?;
    if type_.is_some_and(|type_| !TYPES.contains(&type_)) {
        return Err(field.get("type").invalid(format_args!("must be one of {}", TYPES.join(", "))));
    }
    for (name, property) in field.get("properties").entries()? {
        schema["properties"][name] = structural(&property, is_legacy)?;
    }
    if schema["additionalProperties"].is_object() {
        schema["additionalProperties"] = structural(&field.get("additionalProperties"), is_legacy)?;
    }
    // Old templates often have a mere word here, which Gatekeeper took for anything.
    if schema["items"].is_object() {
        schema["items"] = structural(&field.get("items"), is_legacy)?;
    } else if type_ == Some("array") {
        schema["items"] = json!({KEEPS_UNKNOWN: true});
    }
    let is_open = is_legacy && type_ == Some("object") && schema.get("additionalProperties").is_none();
    if is_open || type_.is_none() && schema.get(INT_OR_STRING).is_none() {
        schema[KEEPS_UNKNOWN] = true.into();
    }
    Ok(schema)
}

/// Drops the nulls that the schema doesn't allow, and fills in its defaults.
pub(crate) fn apply_defaults(value: &mut Value, schema: &Value) {
    if value.is_null() && schema["nullable"] != true {
        *value = schema["default"].clone();
    }
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| apply_defaults(item, &schema["items"])),
        Value::Object(fields) => {
            for (name, property) in schema["properties"].entries().filter(|(_, it)| it.get("default").is_some()) {
                fields.entry(name).or_insert_with(|| property["default"].clone());
            }
            fields.retain(|name, field| {
                let Some(schema) = property(schema, name) else { return true };
                apply_defaults(field, schema);
                !field.is_null() || schema["nullable"] == true
            });
        }
        _ => {}
    }
}

fn property<'a>(schema: &'a Value, name: &str) -> Option<&'a Value> {
    schema["properties"].get(name).or(schema.get("additionalProperties").filter(|it| it.is_object()))
}

pub(crate) fn validate(field: &Field, schema: &Value) -> Result<(), Fault> {
    let value = field.value();
    if value.is_null() && (schema["nullable"] == true || schema.get("type").is_none()) {
        return Ok(());
    }
    check_type(field, schema)?;
    check_bounds(field, schema)?;
    if schema["enum"].as_array().is_some_and(|allowed| !allowed.contains(value)) {
        return Err(field.invalid(format_args!("must be one of {}", schema["enum"])));
    }
    if let Some((text, pattern)) = value.as_str().zip(schema["pattern"].as_str())
        && !reeve_re2::compile(pattern).is_ok_and(|regex| regex.is_match(text))
    {
        return Err(field.invalid(format_args!("must match {pattern}")));
    }
    schema["allOf"].items().try_for_each(|part| validate(field, part))?;
    let holding = |keyword: &str| schema[keyword].items().filter(|part| validate(field, part).is_ok()).count();
    let is_broken = |keyword: &&str| match (*keyword, schema.get(keyword)) {
        (_, None) => false,
        ("anyOf", _) => holding(keyword) == 0,
        ("oneOf", _) => holding(keyword) != 1,
        (_, Some(forbidden)) => validate(field, forbidden).is_ok(),
    };
    if let Some(keyword) = ["anyOf", "oneOf", "not"].into_iter().find(is_broken) {
        return Err(field.invalid(format_args!("breaks the schema's `{keyword}`")));
    }
    if let Some(missing) = schema["required"].items().find(|name| value.is_object() && value.get(name.text()).is_none())
    {
        return Err(field.get(missing.text()).invalid("is required"));
    }
    parts(field, schema).into_iter().try_for_each(|(part, schema)| schema.map_or(Ok(()), |it| validate(&part, it)))
}

/// The first field that the API server would drop.
pub(crate) fn unknown_field(field: &Field, schema: &Value) -> Option<Fault> {
    let is_open = schema[KEEPS_UNKNOWN] == true || schema["additionalProperties"] == true;
    parts(field, schema).into_iter().find_map(|(part, schema)| match schema {
        Some(schema) => unknown_field(&part, schema),
        None => (!is_open).then(|| part.invalid("is not in the template's schema")),
    })
}

/// The items or fields of a value, each with its schema.
fn parts<'a, 's>(field: &Field<'a>, schema: &'s Value) -> Vec<(Field<'a>, Option<&'s Value>)> {
    let items = field.items().into_iter().flatten().map(|item| (item, schema.get("items")));
    let fields = field.entries().into_iter().flatten().map(|(name, field)| (field, property(schema, name)));
    items.chain(fields).collect()
}

fn check_type(field: &Field, schema: &Value) -> Result<(), Fault> {
    let value = field.value();
    let is_integer = value.as_f64().is_some_and(|number| number.fract() == 0.0);
    let (holds, expected) = match schema["type"].text() {
        _ if schema[INT_OR_STRING] == true => (is_integer || value.is_string(), "a whole number or a string"),
        "array" => (value.is_array(), "a list"),
        "boolean" => (value.is_boolean(), "true or false"),
        "integer" => (is_integer, "a whole number"),
        "number" => (value.is_number(), "a number"),
        "object" => (value.is_object(), "a map"),
        "string" => (value.is_string(), "a string"),
        _ => return Ok(()),
    };
    if holds { Ok(()) } else { Err(field.invalid(format_args!("must be {expected}"))) }
}

fn check_bounds(field: &Field, schema: &Value) -> Result<(), Fault> {
    let (size, [least, most]) = match field.value() {
        Value::Number(number) => (number.as_f64().unwrap_or_default(), ["minimum", "maximum"]),
        Value::String(text) => (text.chars().count() as f64, ["minLength", "maxLength"]),
        Value::Array(items) => (items.len() as f64, ["minItems", "maxItems"]),
        Value::Object(fields) => (fields.len() as f64, ["minProperties", "maxProperties"]),
        _ => return Ok(()),
    };
    for (keyword, exclusive, sign) in [(least, "exclusiveMinimum", 1.0), (most, "exclusiveMaximum", -1.0)] {
        let margin = schema[keyword].as_f64().map_or(1.0, |bound| (size - bound) * sign);
        if margin < 0.0 || margin == 0.0 && schema[exclusive] == true {
            return Err(field.invalid(format_args!("breaks the schema's `{keyword}: {}`", schema[keyword])));
        }
    }
    Ok(())
}
