//! The functions of the specification, and Kyverno's.

mod arithmetic;
mod certificates;
mod collections;
mod encoding;
mod random;
mod strings;
mod time;
mod versions;

use std::{borrow::Cow, rc::Rc};

use serde_json::{Map, Value};

use crate::{Error, Result, as_text, data::Data, interpreter::Interpreter, node::Node};

pub(crate) type Function = for<'a> fn(&Arguments<'_, 'a>) -> Result<Data<'a>>;

/// A name, how many arguments it takes, and the function.
type Entry = (&'static str, usize, Function);

const ONE_OR_MORE: usize = usize::MAX;

const TABLES: [&[Entry]; 8] = [
    arithmetic::FUNCTIONS,
    certificates::FUNCTIONS,
    collections::FUNCTIONS,
    encoding::FUNCTIONS,
    random::FUNCTIONS,
    strings::FUNCTIONS,
    time::FUNCTIONS,
    versions::FUNCTIONS,
];

pub(crate) fn find(name: &str, arguments: usize) -> Result<Function> {
    let entry = TABLES.into_iter().flatten().find(|(known, ..)| *known == name);
    match *entry.ok_or_else(|| Error::invalid(format_args!("unknown function: {name}")))? {
        (_, ONE_OR_MORE, _) if arguments == 0 => Err(Error::invalid(format_args!("{name} needs an argument"))),
        // Kyverno doesn't count the arguments of a function that takes none.
        (_, count, function) if count == arguments || count == ONE_OR_MORE || count == 0 => Ok(function),
        (_, count, _) => Err(Error::invalid(format_args!("{name} takes {count} arguments, not {arguments}"))),
    }
}

/// There are as many as the function's entry says. Each reader checks the type.
pub(crate) struct Arguments<'c, 'a> {
    pub values: &'c [Data<'a>],
    pub nodes: &'a [Node],
    pub interpreter: &'c Interpreter<'c, 'a>,
}

impl<'c, 'a> Arguments<'c, 'a> {
    fn mismatch(&self, index: usize, expected: &str) -> Error {
        let found = self.values[index].type_name();
        Error::invalid(format_args!("argument #{} must be {expected}, but its type is {found}", index + 1))
    }

    fn text(&self, index: usize) -> Result<&'c str> {
        self.values[index].as_str().ok_or_else(|| self.mismatch(index, "a string"))
    }

    /// A string, or a number as text.
    fn scalar(&self, index: usize) -> Result<Cow<'c, str>> {
        let scalar = self.values[index].as_value().filter(|value| value.is_string() || value.is_number());
        scalar.map(as_text).ok_or_else(|| self.mismatch(index, "a string or a number"))
    }

    fn number(&self, index: usize) -> Result<f64> {
        self.values[index].as_f64().ok_or_else(|| self.mismatch(index, "a number"))
    }

    fn list(&self, index: usize) -> Result<Rc<Vec<Data<'a>>>> {
        self.values[index].items().ok_or_else(|| self.mismatch(index, "an array"))
    }

    fn object(&self, index: usize) -> Result<&'c Map<String, Value>> {
        self.values[index].as_value().and_then(Value::as_object).ok_or_else(|| self.mismatch(index, "an object"))
    }

    /// The result of an argument such as `&name`, for each item.
    fn apply(&self, index: usize, items: &[Data<'a>]) -> Result<Vec<Data<'a>>> {
        let Node::Reference(node) = &self.nodes[index] else { return Err(self.mismatch(index, "an `&` expression")) };
        items.iter().map(|item| self.interpreter.or_null(node, item)).collect()
    }
}
