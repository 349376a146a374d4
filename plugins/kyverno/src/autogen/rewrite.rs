//! Turns what a rule says of a pod into the same of a pod template.

use serde_json::{Value, json};

/// `template` is the path to the pod template. CEL stays as it is, since it is shown the template as the object.
pub(super) fn for_template(rule: &mut Value, template: &[&str]) {
    let is_cel = !rule["validate"]["cel"].is_null();
    for part in ["context", "preconditions", "validate", "mutate", "verifyImages"] {
        if let Some(part) = rule.get_mut(part).filter(|_| !(is_cel && part == "validate")) {
            rewrite_variables(part, &template.join("."));
        }
    }
    if let Some(validate) = rule.get_mut("validate") {
        validate.get_mut("pattern").into_iter().for_each(|pattern| nest(pattern, template));
        items(validate, "anyPattern").for_each(|pattern| nest(pattern, template));
        if let Some(Value::String(message)) = validate.get_mut("message") {
            *message = shift_references(message, &template.join("/"));
        }
    }
    rule.get_mut("mutate").into_iter().for_each(|mutation| nest_patches(mutation, template));
    // Their paths lead into a pod, and a controller's images are found without them.
    rule.as_object_mut().map(|rule| rule.remove("imageExtractors"));
}

fn items<'a>(value: &'a mut Value, key: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    value.get_mut(key).and_then(Value::as_array_mut).into_iter().flatten()
}

fn nest(value: &mut Value, template: &[&str]) {
    *value = template.iter().rev().fold(value.take(), |inner, key| json!({*key: inner}));
}

fn nest_patches(mutation: &mut Value, template: &[&str]) {
    mutation.get_mut("patchStrategicMerge").into_iter().for_each(|patch| nest(patch, template));
    items(mutation, "foreach").for_each(|inner| nest_patches(inner, template));
}

fn rewrite_variables(value: &mut Value, template: &str) {
    match value {
        Value::String(text) => *text = rewritten(text, template),
        Value::Array(items) => items.iter_mut().for_each(|item| rewrite_variables(item, template)),
        Value::Object(entries) => {
            entries.values_mut().for_each(|entry| rewrite_variables(entry, template));
            *entries = std::mem::take(entries).into_iter().map(|(key, it)| (rewritten(&key, template), it)).collect();
        }
        _ => {}
    }
}

fn rewritten(text: &str, template: &str) -> String {
    let mut text = text.to_owned();
    // `spec` comes first, because the other replacement writes that word.
    for field in ["spec", "metadata"] {
        for object in ["request.object", "request.oldObject"] {
            let path = format!("{object}.{field}");
            if text.contains(&path) {
                text = text.replace(&path, &format!("{object}.{template}.{field}"));
            }
        }
    }
    text
}

/// A message's `$(./../pattern/spec/x)` must follow the pattern to its new place.
fn shift_references(message: &str, template: &str) -> String {
    let shifted = |piece: &str| {
        let reference = piece.split_once(')')?.0;
        let after = |pivot: &str| reference.find(pivot).map(|start| start + pivot.len());
        let after_index = |start: usize| Some(start + reference[start..].find('/')? + 1);
        let (head, tail) = piece.split_at(after("/pattern/").or_else(|| after_index(after("/anyPattern/")?))?);
        Some(format!("{head}{template}/{tail}"))
    };
    let mut pieces = message.split("$(");
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |so_far, piece| so_far + "$(" + shifted(piece).as_deref().unwrap_or(piece))
}
