//! Reaches fields by paths such as `ports.*.protocol`, in which `*` is each item of a list or value of a map.

use serde_json::Value;

/// Visits the values that are there.
pub(super) fn each(value: &mut Value, path: &str, visit: &mut dyn FnMut(&mut Value)) {
    if path.is_empty() {
        return visit(value);
    }
    let (step, rest) = path.split_once('.').unwrap_or((path, ""));
    match (step, value) {
        ("*", Value::Array(items)) => items.iter_mut().for_each(|item| each(item, rest, visit)),
        ("*", Value::Object(fields)) => fields.values_mut().for_each(|field| each(field, rest, visit)),
        (_, Value::Object(fields)) => fields.get_mut(step).into_iter().for_each(|field| each(field, rest, visit)),
        _ => {}
    }
}

/// Sets the field where its parent is there, and it is absent or an empty string.
pub(super) fn fill(value: &mut Value, path: &str, default: impl Into<Value>) {
    let ((parent, name), default) = (path.rsplit_once('.').unwrap_or(("", path)), default.into());
    each(value, parent, &mut |parent| {
        if let Some(fields) = parent.as_object_mut()
            && !default.is_null()
            && fields.get(name).is_none_or(|field| field.is_null() || field == "")
        {
            fields.insert(name.to_owned(), default.clone());
        }
    });
}

/// Removes the fields that are false. Go leaves out such a field unless it is a pointer.
pub(super) fn drop_false(value: &mut Value, parent: &str, names: &[&str]) {
    each(value, parent, &mut |parent| {
        if let Some(fields) = parent.as_object_mut() {
            fields.retain(|name, field| *field != false || !names.contains(&name.as_str()));
        }
    });
}

/// Removes each field that is an empty list, at any depth.
pub(super) fn drop_empty_lists(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.as_array().is_some_and(Vec::is_empty));
            fields.values_mut().for_each(drop_empty_lists);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_empty_lists),
        _ => {}
    }
}
