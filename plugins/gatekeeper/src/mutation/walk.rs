//! Follows a location through an object, and makes what is missing on the way.

use std::collections::BTreeMap;

use reeve_sdk::{Fault, Field};
use serde_json::{Map, Value, json};

use super::location::{self, Step};

/// By the position of a step: whether what it names must exist, or must not.
#[derive(Default)]
pub(super) struct PathTests(BTreeMap<usize, bool>);

/// Returns the value for the end of the location, given the one that is there. None leaves it absent.
pub(super) type Edit<'a> = &'a dyn Fn(Option<&Value>) -> Result<Option<Value>, &'static str>;

pub(super) struct Walk<'a> {
    pub steps: &'a [Step],
    pub tests: &'a PathTests,
    pub edit: Edit<'a>,
    pub has_changed: bool,
}

impl PathTests {
    pub(super) fn parse(field: &Field, steps: &[Step]) -> Result<Self, Fault> {
        let mut tests = BTreeMap::new();
        for test in field.items()? {
            test.expect_only(&["subPath", "condition"])?;
            let sub_path = location::parse(&test.get("subPath"))?;
            if !steps.starts_with(&sub_path) {
                return Err(test.get("subPath").invalid("must be the start of the location"));
            }
            let must_exist = match test.get("condition").required_text()? {
                "MustExist" => true,
                "MustNotExist" => false,
                _ => return Err(test.get("condition").invalid("must be MustExist or MustNotExist")),
            };
            if tests.insert(sub_path.len() - 1, must_exist) == Some(!must_exist) {
                return Err(test.invalid("contradicts an earlier test"));
            }
        }
        if !tests.values().rev().is_sorted() {
            return Err(field.invalid("require something inside a field that must not exist"));
        }
        Ok(Self(tests))
    }

    pub(super) fn must_not_exist(position: usize) -> Self {
        Self([(position, false)].into())
    }

    fn allow(&self, position: usize, exists: bool) -> bool {
        self.0.get(&position).is_none_or(|&must_exist| must_exist == exists)
    }
}

impl Walk<'_> {
    /// Returns whether the end of the location was reached. What was missing is made only then.
    pub(super) fn visit(&mut self, value: &mut Value, position: usize) -> Result<bool, String> {
        match (&self.steps[position], value) {
            (Step::Field(name), Value::Object(fields)) => self.visit_field(fields, name, position),
            (Step::Items { key, value }, Value::Array(items)) => match value {
                Some(value) => self.visit_keyed(items, key, value, position),
                None => self.visit_all(items.iter_mut().collect(), position),
            },
            (Step::Field(name), _) => Err(format!("what should hold the field {name:?} is not a map")),
            (Step::Items { key, .. }, _) => Err(format!("what should hold items with the key {key:?} is not a list")),
        }
    }

    fn visit_field(&mut self, fields: &mut Map<String, Value>, name: &str, position: usize) -> Result<bool, String> {
        if !self.tests.allow(position, fields.contains_key(name)) {
            return Ok(false);
        }
        let Some(next) = self.steps.get(position + 1) else {
            let edited = self.edited(fields.get(name))?;
            fields.extend(edited.map(|value| (name.to_owned(), value)));
            return Ok(true);
        };
        if let Some(value) = fields.get_mut(name) {
            return self.visit(value, position + 1);
        }
        let made = self.make(if matches!(next, Step::Field(_)) { json!({}) } else { json!([]) }, position)?;
        Ok(made.map(|value| fields.insert(name.to_owned(), value)).is_some())
    }

    fn visit_keyed(&mut self, items: &mut Vec<Value>, key: &str, id: &Value, position: usize) -> Result<bool, String> {
        let is_last = position + 1 == self.steps.len();
        let mut found: Vec<_> = items.iter_mut().filter(|item| item.get(key) == Some(id)).collect();
        if !self.tests.allow(position, !found.is_empty()) {
            return Ok(false);
        }
        let new_item = match (found.first_mut(), is_last) {
            (Some(item), true) => {
                if let Some(edited) = self.edited(Some(item))? {
                    **item = edited;
                }
                return Ok(true);
            }
            (Some(_), false) => return self.visit_all(found, position),
            (None, true) => self.edited(None)?,
            (None, false) => self.make(json!({key: id}), position)?,
        };
        Ok(new_item.map(|item| items.push(item)).is_some())
    }

    fn visit_all(&mut self, items: Vec<&mut Value>, position: usize) -> Result<bool, String> {
        let mut is_reached = false;
        if self.tests.allow(position, true) {
            for item in items {
                is_reached |= self.visit(item, position + 1)?;
            }
        }
        Ok(is_reached)
    }

    /// Goes on in a new value, and returns it if it is to be kept.
    fn make(&mut self, mut value: Value, position: usize) -> Result<Option<Value>, String> {
        let is_reached = self.visit(&mut value, position + 1)?;
        self.has_changed |= is_reached;
        Ok(is_reached.then_some(value))
    }

    fn edited(&mut self, old: Option<&Value>) -> Result<Option<Value>, String> {
        let new = (self.edit)(old)?;
        self.has_changed |= new.as_ref() != old;
        Ok(new)
    }
}
