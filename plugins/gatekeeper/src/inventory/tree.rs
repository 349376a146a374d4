//! Objects in the layout of `data.inventory`. A clone shares all but what is then changed.

use reeve_rego::Value;
use reeve_sdk::ObjectRef;

#[derive(Clone)]
pub(super) struct Tree {
    root: Value,
    /// Those of the objects that were inserted.
    api_versions: Vec<Value>,
}

impl Default for Tree {
    fn default() -> Self {
        Self { root: Value::Undefined, api_versions: Vec::new() }
    }
}

impl Tree {
    /// Leaves out `managedFields`, which are often half of an object.
    pub(super) fn insert(&mut self, target: &ObjectRef, mut object: Value) {
        if let Some(Ok(metadata)) = field(&mut object, &"metadata".into()).map(Value::as_object_mut) {
            metadata.remove(&"managedFields".into());
        }
        self.remove(target);
        let api_version = object["apiVersion"].clone();
        put(&mut self.root, &path(target, &api_version), object);
        if !self.api_versions.contains(&api_version) {
            self.api_versions.push(api_version);
        }
    }

    pub(super) fn remove(&mut self, target: &ObjectRef) {
        self.api_versions.iter().for_each(|version| put(&mut self.root, &path(target, version), Value::Undefined));
    }

    pub(super) fn merge(&mut self, other: &Self) {
        merge(&mut self.root, &other.root);
    }

    pub(super) fn without_namespaces(mut self, is_left_out: impl Fn(&str) -> bool) -> Value {
        let names = self.root["namespace"].as_object().into_iter().flat_map(|namespaces| namespaces.keys());
        let left_out = Vec::from_iter(names.filter(|name| name.as_string().is_ok_and(|it| is_left_out(it))).cloned());
        left_out.into_iter().for_each(|name| put(&mut self.root, &["namespace".into(), name], Value::Undefined));
        self.root
    }
}

fn path(target: &ObjectRef, api_version: &Value) -> Vec<Value> {
    let scope = match target.namespace.as_str() {
        "" => vec!["cluster".into()],
        namespace => vec!["namespace".into(), namespace.into()],
    };
    [scope, vec![api_version.clone(), (*target.kind.name).into(), target.name.as_str().into()]].concat()
}

fn field<'a>(object: &'a mut Value, key: &Value) -> Option<&'a mut Value> {
    object.as_object_mut().ok()?.get_mut(key)
}

/// Putting an undefined value removes the key, and each map above it that is then empty.
fn put(place: &mut Value, path: &[Value], value: Value) {
    let Some((key, rest)) = path.split_first() else { return *place = value };
    if !matches!(place, Value::Object(_)) {
        *place = Value::new_object();
    }
    let Ok(fields) = place.as_object_mut() else { return };
    let inner = fields.get_or_insert_with(key.clone(), || Value::Undefined);
    put(inner, rest, value);
    if matches!(inner, Value::Undefined) {
        fields.remove(key);
    }
    if fields.is_empty() {
        *place = Value::Undefined;
    }
}

fn merge(into: &mut Value, other: &Value) {
    match (&mut *into, other) {
        (Value::Undefined, _) => *into = other.clone(),
        (Value::Object(ours), Value::Object(theirs)) if !std::sync::Arc::ptr_eq(ours, theirs) => {
            let ours = std::sync::Arc::make_mut(ours);
            theirs
                .iter()
                .for_each(|(key, value)| merge(ours.get_or_insert_with(key.clone(), || Value::Undefined), value));
        }
        _ => {}
    }
}
