//! Lets a mutating plugin return the changed object, in place of a JSON patch.
//!
//! ```
//! use reeve_sdk::{patch, prelude::*};
//!
//! let review = Review::create(Kind::POD.at("shop", "web"), &json!({"metadata": {"labels": {"app": "web"}}}));
//! let mut pod: Value = review.parse().unwrap().unwrap_or_default();
//! pod["metadata"]["labels"]["example.com/team"] = "retail".into();
//!
//! let added = json!({"op": "add", "path": "/metadata/labels/example.com~1team", "value": "retail"});
//! assert_eq!(patch::changed(&review, &pod).unwrap().patch, [added]);
//! ```

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{Result, Review, Ruling};

/// Allows the write, with the patch that makes the review's object into `object`. It needs the verb `mutate`.
///
/// Fields that `T` doesn't have stay as they are. So it may be a struct of a few fields, or a type from an older
/// Kubernetes.
pub fn changed<T: Serialize + DeserializeOwned>(review: &Review, object: &T) -> Result<Ruling> {
    let original: Value = review.parse()?.ok_or("the review has no object to change")?;
    let read = serde_json::to_value(T::deserialize(&original)?)?;
    let wanted = carry_over(&original, &read, serde_json::to_value(object)?);
    let mut ruling = Ruling::allow();
    ruling.patch = diff(&original, &wanted);
    Ok(ruling)
}

/// The operations of a JSON patch (RFC 6902) that make `old` into `new`.
pub fn diff(old: &Value, new: &Value) -> Vec<Value> {
    let mut operations = Vec::new();
    compare("", old, new, &mut operations);
    operations
}

fn compare(path: &str, old: &Value, new: &Value, operations: &mut Vec<Value>) {
    match (old, new) {
        _ if old == new => {}
        (Value::Object(old), Value::Object(new)) => {
            let below = |key: &str| format!("{path}/{}", key.replace('~', "~0").replace('/', "~1"));
            operations.extend(old.keys().filter(|key| !new.contains_key(*key)).map(|key| remove(below(key))));
            for (key, value) in new {
                match old.get(key) {
                    Some(before) if before == value => {}
                    Some(before) => compare(&below(key), before, value, operations),
                    None => operations.push(add(below(key), value)),
                }
            }
        }
        (Value::Array(old), Value::Array(new)) => {
            // Without their common end, an item that was put first is one operation.
            let common = old.iter().rev().zip(new.iter().rev()).take_while(|(old, new)| old == new).count();
            let (old, new) = (&old[..old.len() - common], &new[..new.len() - common]);
            for (at, value) in new.iter().enumerate() {
                match old.get(at) {
                    Some(before) => compare(&format!("{path}/{at}"), before, value, operations),
                    None => operations.push(add(format!("{path}/{at}"), value)),
                }
            }
            operations.extend((new.len()..old.len()).rev().map(|at| remove(format!("{path}/{at}"))));
        }
        _ => operations.push(json!({"op": "replace", "path": path, "value": new})),
    }
}

fn add(path: String, value: &Value) -> Value {
    json!({"op": "add", "path": path, "value": value})
}

fn remove(path: String) -> Value {
    json!({"op": "remove", "path": path})
}

/// Makes in `original` the changes from `read`, which is what the plugin's type kept of it, to `changed`.
fn carry_over(original: &Value, read: &Value, changed: Value) -> Value {
    match (original, read, changed) {
        (_, _, changed) if original == read => changed,
        (_, _, changed) if changed == *read => original.clone(),
        (Value::Object(_) | Value::Null, Value::Object(read), Value::Object(changed)) => {
            let mut fields = original.as_object().cloned().unwrap_or_default();
            fields.retain(|key, _| changed.contains_key(key) || !read.contains_key(key));
            for (key, value) in changed.into_iter().filter(|(key, value)| read.get(key) != Some(value)) {
                let value = carry_over(&original[&key], read.get(&key).unwrap_or(&Value::Null), value);
                fields.insert(key, value);
            }
            Value::Object(fields)
        }
        (Value::Array(original), Value::Array(read), Value::Array(changed)) if original.len() == read.len() => {
            let items = origins(read, &changed).into_iter().zip(changed);
            let carry = |(origin, item): (Option<usize>, Value)| match origin {
                Some(at) => carry_over(&original[at], &read[at], item),
                None => item,
            };
            items.map(carry).collect()
        }
        (_, _, changed) => changed,
    }
}

/// For each changed item, where it was before. An item that has moved must not get another's unread fields.
fn origins(read: &[Value], changed: &[Value]) -> Vec<Option<usize>> {
    let is_same_length = read.len() == changed.len();
    let clues: [&dyn Fn(usize, usize) -> bool; 4] = [
        &|from, to| is_same_length && from == to && read[from] == changed[to],
        &|from, to| read[from] == changed[to],
        &|from, to| read[from]["name"].is_string() && read[from]["name"] == changed[to]["name"],
        &|from, to| is_same_length && from == to,
    ];
    let mut origins = vec![None; changed.len()];
    let mut is_taken = vec![false; read.len()];
    for clue in clues {
        for (to, origin) in origins.iter_mut().enumerate().filter(|(_, origin)| origin.is_none()) {
            *origin = (0..read.len()).find(|from| !is_taken[*from] && clue(*from, to));
            origin.inspect(|from| is_taken[*from] = true);
        }
    }
    origins
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;
    use crate::Kind;

    #[derive(Default, Serialize, Deserialize)]
    #[serde(default)]
    struct Pod {
        spec: Spec,
    }

    #[derive(Default, Serialize, Deserialize)]
    #[serde(default)]
    struct Spec {
        priority: Option<u32>,
        containers: Vec<Container>,
    }

    #[derive(Default, Serialize, Deserialize)]
    #[serde(default)]
    struct Container {
        name: String,
        image: String,
    }

    fn after(mut object: Value, change: impl FnOnce(&mut Pod)) -> Value {
        let review = Review::create(Kind::POD.at("shop", "web"), &object);
        let mut pod = review.parse().unwrap().unwrap();
        change(&mut pod);
        let patch: json_patch::Patch = serde_json::from_value(changed(&review, &pod).unwrap().patch.into()).unwrap();
        json_patch::patch(&mut object, &patch).unwrap();
        object
    }

    #[test]
    fn what_a_type_drops_or_fills_in_is_no_change() {
        let pod = json!({"kind": "Pod", "spec": {"new": 1, "containers": [{"name": "a", "new": 2}]}});
        assert_eq!(after(pod.clone(), |_| {}), pod);
        assert_eq!(after(json!({}), |pod| pod.spec.priority = Some(1)), json!({"spec": {"priority": 1}}));
    }

    #[test]
    fn unread_fields_move_with_their_item() {
        let of = |containers| json!({"spec": {"containers": containers}});
        let pod = of(json!([{"name": "a", "new": 1}, {"name": "b", "new": 2}]));

        let with_sidecar = after(pod.clone(), |pod| {
            pod.spec.containers[1].image = "b:2".into();
            pod.spec.containers.insert(0, Container { name: "proxy".into(), image: "proxy:1".into() });
        });
        let proxy = json!({"name": "proxy", "image": "proxy:1"});
        assert_eq!(with_sidecar, of(json!([proxy, {"name": "a", "new": 1}, {"name": "b", "image": "b:2", "new": 2}])));

        assert_eq!(after(pod.clone(), |pod| drop(pod.spec.containers.remove(0))), of(json!([{"name": "b", "new": 2}])));
        let renamed = after(pod, |pod| pod.spec.containers[0].name = "c".into());
        assert_eq!(renamed, of(json!([{"name": "c", "new": 1}, {"name": "b", "new": 2}])));
    }

    #[test]
    fn a_delete_has_no_object_to_change() {
        let mut review = Review::create(Kind::POD.at("shop", "web"), &json!({}));
        review.object = None;
        assert_eq!(changed(&review, &json!({})).unwrap_err().to_string(), "the review has no object to change");
    }
}
