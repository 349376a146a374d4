//! What the `foreach` of a validation and of a mutation share: the list, and each element's context and preconditions.

use std::slice;

use reeve_sdk::{Fault, Field};
use serde_json::Value;

use crate::{
    conditions::Conditions,
    context::{Context, Need},
    error::Result,
    variables::{Query, Scope},
};

pub(crate) struct Loop {
    pub(crate) list: Query,
    context: Context,
    preconditions: Conditions,
    /// How many loops it is within.
    nesting: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct Element<'a> {
    pub(crate) value: &'a Value,
    index: usize,
}

impl Loop {
    /// `others` are the fields that the entry may have beside those that are read here.
    pub(crate) fn compile(entry: &Field, others: &[&str], nesting: usize) -> Result<Self, Fault> {
        entry.expect_only(&[&["list", "context", "preconditions"], others].concat())?;
        entry.get("list").required_text()?;
        Ok(Self {
            list: Query::compile(&entry.get("list"))?,
            context: Context::compile(&entry.get("context"))?,
            preconditions: Conditions::compile(&entry.get("preconditions"))?,
            nesting,
        })
    }

    pub(crate) fn needs(&self) -> impl Iterator<Item = Need> {
        self.context.needs()
    }

    /// Calls `body` in the element's scope. None if the element doesn't meet the preconditions.
    pub(crate) fn visit<T>(
        &self,
        scope: &Scope,
        element: Element,
        body: impl FnOnce(&Scope) -> Result<T>,
    ) -> Result<Option<T>> {
        let scope = scope.with_element_of(&self.list, element.value, element.index, self.nesting);
        let scope = scope.with_context(&self.context);
        let applies = self.preconditions.holds(&scope).map_err(|it| it.context("failed to evaluate preconditions"))?;
        applies.then(|| body(&scope)).transpose()
    }
}

/// What is no list is a list of one. Nulls are passed over, but count for the index.
pub(crate) fn elements(list: &Value) -> impl DoubleEndedIterator<Item = Element<'_>> {
    let items = list.as_array().map_or(slice::from_ref(list), Vec::as_slice);
    items.iter().enumerate().filter(|(_, value)| !value.is_null()).map(|(index, value)| Element { value, index })
}

/// The one of these fields that is set. An empty list or text counts as unset, as in Kyverno.
pub(crate) fn only_one<'a, 'k>(block: &Field<'a>, keys: &[&'k str]) -> Result<(&'k str, Field<'a>), Fault> {
    let is_set = |field: &Field| {
        !field.is_absent() && field.value() != "" && !field.value().as_array().is_some_and(Vec::is_empty)
    };
    let mut set = keys.iter().map(|key| (*key, block.get(key))).filter(|(_, field)| is_set(field));
    match (set.next(), set.next()) {
        (Some(only), None) => Ok(only),
        _ => Err(block.invalid(format_args!("must have exactly one of {}", keys.join(", ")))),
    }
}
