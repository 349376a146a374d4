//! Strategic merge, as Kustomize does it for Kyverno. What the patch doesn't name is never touched.

use std::mem;

use reeve_cel_policy::schema::Schema;
use reeve_sdk::{Kind, ValueExt};
use serde_json::{Map, Value};

use crate::error::{Error, Result};

/// It has no anchors left.
#[derive(Clone)]
pub(super) enum Patch {
    Map(Directive, Vec<(String, Patch)>),
    List(Directive, Vec<Item>),
    /// Null removes a field.
    Scalar(Value),
}

/// The value of `$patch`.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Directive {
    #[default]
    Merge,
    Replace,
    Delete,
}

#[derive(Clone)]
pub(super) struct Item {
    pub(super) position: Position,
    pub(super) patch: Patch,
}

/// Which item of the live list a patch is for. Kustomize moves each item that a patch names to the front.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Position {
    /// The one with the same merge keys, or else a new one.
    ByKey,
    Move(usize),
    Stay(usize),
}

/// A null `Value` stands for what is absent or removed, here and below.
pub(super) fn apply(object: &mut Value, patch: Patch) -> Result<()> {
    if !matches!(patch, Patch::Map(Directive::Merge, _)) {
        return Err(Error::invalid("patchStrategicMerge must be a map, and can't replace or delete the whole object"));
    }
    let api_version = object["apiVersion"].text();
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let kind = Kind { group: group.to_owned().into(), name: object["kind"].text().to_owned().into(), ..Kind::POD };
    let mut merger = Merger { kind, version: version.into(), path: Vec::new() };
    merger.merge(object, patch).map_err(|error| error.context("failed to patch resource"))
}

struct Merger {
    kind: Kind,
    version: String,
    /// To the value that is being merged. None steps into a list.
    path: Vec<Option<String>>,
}

impl Merger {
    fn merge(&mut self, live: &mut Value, patch: Patch) -> Result<()> {
        if let Patch::Map(Directive::Replace, _) | Patch::List(Directive::Replace, _) = patch {
            *live = Value::Null;
        }
        *live = match (live.take(), patch) {
            (_, Patch::Scalar(Value::Null) | Patch::Map(Directive::Delete, _) | Patch::List(Directive::Delete, _)) => {
                Value::Null
            }
            (Value::Null, Patch::Map(_, fields)) => self.merge_fields(Map::new(), fields)?,
            (Value::Object(map), Patch::Map(_, fields)) => self.merge_fields(map, fields)?,
            (Value::Null, Patch::List(_, items)) => self.merge_items(Vec::new(), items)?,
            (Value::Array(list), Patch::List(_, items)) => self.merge_items(list, items)?,
            (Value::Object(_) | Value::Array(_), _) | (_, Patch::Map(..) | Patch::List(..)) => {
                return Err(self.error("the patch and the object have different types"));
            }
            // Kustomize keeps the quotes of the value that it replaces.
            (Value::String(_), Patch::Scalar(value)) if !value.is_string() => value.to_string().into(),
            (_, Patch::Scalar(value)) => value,
        };
        Ok(())
    }

    fn merge_under(&mut self, step: Option<String>, live: &mut Value, patch: Patch) -> Result<()> {
        self.path.push(step);
        self.merge(live, patch)?;
        self.path.pop();
        Ok(())
    }

    fn merge_fields(&mut self, mut map: Map<String, Value>, fields: Vec<(String, Patch)>) -> Result<Value> {
        for (key, patch) in fields {
            let mut value = map.remove(&key).unwrap_or_default();
            self.merge_under(Some(key.clone()), &mut value, patch)?;
            if !value.is_null() {
                map.insert(key, value);
            }
        }
        Ok(map.into())
    }

    fn merge_items(&mut self, mut list: Vec<Value>, items: Vec<Item>) -> Result<Value> {
        let schema = self.schema();
        let Some(keys) = schema.list_keys() else { return self.merge_unkeyed(list, items) };
        let mut front = Vec::new();
        for Item { position, patch } in items {
            let found = match position {
                Position::Move(index) | Position::Stay(index) => Vec::from_iter((index < list.len()).then_some(index)),
                Position::ByKey => self.find_or_add(&mut list, &patch, &keys, schema.item())?,
            };
            for index in found {
                self.merge_under(None, &mut list[index], patch.clone())?;
                if !matches!(position, Position::Stay(_)) {
                    front.push(index);
                }
            }
        }
        // What has been taken once is null the second time.
        let order = front.into_iter().chain(0..list.len());
        Ok(order.map(|index| mem::take(&mut list[index])).filter(|item| !item.is_null()).collect())
    }

    /// All the items with the patch's keys, since a duplicate could otherwise undo the patch. With no keys, the list
    /// is a set of scalars.
    fn find_or_add(&self, list: &mut Vec<Value>, patch: &Patch, keys: &[&str], item: Schema) -> Result<Vec<usize>> {
        let key_in_patch = |key: &str| patch.scalar_at(key).or_else(|| item.default_of(key));
        if let Some(key) = keys.first().filter(|key| patch.scalar_at(key).is_none()) {
            return Err(self.error(&format!("an item of the patch has no {key}")));
        }
        let is_same = |live: &Value| match patch {
            Patch::Scalar(value) => live == value,
            _ => keys.iter().all(|key| live.get(key).or_else(|| item.default_of(key)) == key_in_patch(key)),
        };
        let mut found = Vec::from_iter((0..list.len()).filter(|index| is_same(&list[*index])));
        if found.is_empty() {
            found.push(list.len());
            list.push(Value::Null);
        }
        Ok(found)
    }

    /// A list with no merge keys is replaced by the patch's items. If anchors chose all of those from the live list,
    /// they are changed in place: Kyverno would drop the other items, and every field that the patch doesn't name.
    fn merge_unkeyed(&mut self, mut list: Vec<Value>, items: Vec<Item>) -> Result<Value> {
        let is_replaced = items.is_empty() || items.iter().any(|item| item.position == Position::ByKey);
        let mut replacement = Vec::new();
        for Item { position, patch } in items {
            match position {
                Position::ByKey => replacement.push(patch.into_value()),
                Position::Move(index) | Position::Stay(index) => {
                    let Some(item) = list.get_mut(index) else { continue };
                    self.merge_under(None, item, patch)?;
                    replacement.extend((is_replaced && !item.is_null()).then(|| item.clone()));
                }
            }
        }
        list.retain(|item| !item.is_null());
        Ok(if is_replaced { replacement } else { list }.into())
    }

    /// Only Kubernetes' own kinds have one, as in Kyverno. The schemas are loaded when the first list needs them.
    fn schema(&self) -> Schema<'static> {
        let root = Schema::built_in(&self.kind, &self.version).unwrap_or(Schema::ANY);
        self.path.iter().fold(root, |schema, step| match step {
            Some(key) => schema.field(key).unwrap_or(Schema::ANY),
            None => schema.item(),
        })
    }

    fn error(&self, cause: &str) -> Error {
        let steps = self.path.iter().map(|step| step.as_deref().unwrap_or("*"));
        Error::invalid(format_args!("/{}: {cause}", Vec::from_iter(steps).join("/")))
    }
}

impl Patch {
    fn scalar_at(&self, key: &str) -> Option<&Value> {
        let Self::Map(_, fields) = self else { return None };
        fields.iter().find_map(|(name, patch)| match patch {
            Self::Scalar(value) if name == key => Some(value),
            _ => None,
        })
    }

    fn into_value(self) -> Value {
        match self {
            Self::Map(_, fields) => fields.into_iter().map(|(key, patch)| (key, patch.into_value())).collect(),
            Self::List(_, items) => items.into_iter().map(|item| item.patch.into_value()).collect(),
            Self::Scalar(value) => value,
        }
    }
}
