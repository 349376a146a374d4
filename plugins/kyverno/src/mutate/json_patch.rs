//! `patchesJson6902`. Unlike in RFC 6902, `add` creates what leads to its path, `remove` takes a path that is absent,
//! and a negative index counts from the end.

use reeve_cel_policy::json_patch::{add, get, remove, replace};
use reeve_sdk::{Fault, Field, ValueExt};
use serde_json::{Value, json};

use super::patch_text::{MARK, PatchText};
use crate::{
    error::{Error, Result},
    variables::Scope,
};

/// A variable can put any number of slashes in a path, and a deeper object could not be read back.
const MAX_DEPTH: usize = 100;

pub(super) struct JsonPatch(PatchText);

struct Operation<'a> {
    name: &'a str,
    path: &'a str,
    from: &'a str,
    value: &'a Value,
}

impl JsonPatch {
    pub(super) fn compile(field: &Field) -> Result<Self, Fault> {
        let text = PatchText::compile(field)?;
        if !has_variable(text.tree()) {
            let operations = Field::new(field.invalid("").field, text.tree());
            for operation in operations.items()? {
                if !has_variable(operation.value()) && !has_variable(&operation.value()["op"]) {
                    Operation::read(&operation)?;
                }
            }
        }
        Ok(Self(text))
    }

    /// `guard` is the text of the preconditions and contexts of the loops around it.
    pub(super) fn is_repeatable(&self, guard: &str) -> bool {
        let is_position = |key: &str| is_index(key) || key.contains(MARK);
        let ends_in_position = |path: &Value| path.text().rsplit('/').next().is_some_and(is_position);
        let is_repeatable = |operation: &Value| {
            let field = operation["path"].text().rsplit('/').find(|key| !is_position(key)).unwrap_or_default();
            let is_guarded = !field.is_empty() && guard.contains(field);
            let resizes = ends_in_position(&operation["path"]);
            let extends = self.0.extends(operation["value"].text(), field);
            match operation["op"].text() {
                "test" => true,
                // The element that met the preconditions is gone.
                "remove" => !resizes || !guard.is_empty(),
                "replace" => is_guarded || !extends,
                "add" | "copy" => is_guarded || !(resizes || extends),
                "move" => is_guarded || !(resizes || ends_in_position(&operation["from"])),
                _ => false,
            }
        };
        !has_variable(self.0.tree()) && self.0.tree().items().all(is_repeatable)
    }

    pub(super) fn apply(&self, scope: &Scope, object: &mut Value) -> Result<()> {
        let operations = self.0.evaluate(scope)?;
        for operation in Field::new("patchesJson6902", &operations).items()? {
            Operation::read(&operation)?.apply(object).map_err(|error| error.context("failed to patch resource"))?;
        }
        Ok(())
    }
}

/// Whether it is a string with a variable.
fn has_variable(value: &Value) -> bool {
    value.text().contains(MARK)
}

fn is_index(key: &str) -> bool {
    key == "-" || key.parse::<i64>().is_ok()
}

impl<'a> Operation<'a> {
    fn read(operation: &Field<'a>) -> Result<Self, Fault> {
        let name = operation.get("op").required_text()?;
        let needed: &[&str] = match name {
            "add" | "replace" => &["path", "value"],
            "copy" | "move" => &["path", "from"],
            "remove" | "test" => &["path"],
            _ => return Err(operation.get("op").invalid("must be add, remove, replace, move, copy or test")),
        };
        if let Some(key) = needed.iter().find(|key| operation.value().get(key).is_none()) {
            return Err(operation.get(key).invalid("is required"));
        }
        let pointer = |key| operation.get(key).text().map(Option::unwrap_or_default);
        Ok(Self { name, path: pointer("path")?, from: pointer("from")?, value: &operation.value()["value"] })
    }

    fn apply(&self, object: &mut Value) -> Result<()> {
        let Self { name, path, from, value } = *self;
        let missing =
            |path| Error::invalid(format_args!("{name} operation does not apply: doc is missing path: {path:?}"));
        let done = match name {
            "add" | "replace" if path.is_empty() => replace(object, path, value.clone()),
            "add" => create_parents(object, path).and_then(|()| add(object, path, value.clone())),
            "replace" => remove(object, path).and_then(|_| add(object, path, value.clone())),
            "remove" => {
                remove(object, path);
                Some(())
            }
            "test" if get(object, path).ok_or_else(|| missing(path))? == *value => Some(()),
            "test" => return Err(Error::invalid(format_args!("testing value {path} failed"))),
            _ => {
                let taken = remove(object, from).ok_or_else(|| missing(from))?;
                if name == "copy" {
                    add(object, from, taken.clone());
                }
                add(object, path, taken)
            }
        };
        done.ok_or_else(|| missing(path))
    }
}

/// What comes before an index becomes a list, and anything else a map. A list gains at most the item after its last.
fn create_parents(object: &mut Value, path: &str) -> Option<()> {
    let keys = Vec::from_iter(path.split('/').skip(1));
    if keys.len() > MAX_DEPTH {
        return None;
    }
    let mut within = object;
    for (key, next) in keys.iter().zip(keys.iter().skip(1)) {
        within = match within {
            Value::Object(fields) => fields.entry(key.replace("~1", "/").replace("~0", "~")).or_insert(Value::Null),
            Value::Array(items) => {
                let index: isize = key.parse().ok()?;
                // The last item of an empty list is a new one.
                let index = usize::try_from(index).ok().or_else(|| items.len().max(1).checked_add_signed(index))?;
                if index == items.len() {
                    items.push(Value::Null);
                }
                items.get_mut(index)?
            }
            _ => return None,
        };
        if within.is_null() {
            *within = if is_index(next) { json!([]) } else { json!({}) };
        }
    }
    Some(())
}
