//! Evaluation, with the treatment of missing keys that Kyverno's fork of go-jmespath has.

use std::{cell::Cell, slice};

use jmespath::ast::Comparator;
use serde_json::{Map, Value};

use crate::{
    Environment, Error, Result, as_text,
    data::{Data, owned},
    descend,
    functions::Arguments,
    node::{Call, Integer, Node},
};

pub(crate) struct Interpreter<'e, 'a> {
    pub environment: &'e dyn Environment<'a>,
    /// How often `random` has been called.
    pub draws: Cell<u64>,
    bound: &'e [Value],
}

impl<'e, 'a> Interpreter<'e, 'a> {
    pub(crate) fn new(environment: &'e dyn Environment<'a>, bound: &'e [Value]) -> Self {
        Self { environment, draws: Cell::new(0), bound }
    }

    pub(crate) fn run(&self, node: &'a Node, current: &Data<'a>) -> Result<Data<'a>> {
        match node {
            Node::Current => Ok(current.clone()),
            Node::Literal(value) => Ok(Data::Borrowed(value)),
            Node::Parameter(token) => owned(self.bound[*token].clone()),
            Node::Operand(token) if !self.bound[*token].is_string() => owned(self.bound[*token].clone()),
            Node::Operand(token) | Node::ParameterKey(token) => self.parameter_key(*token, current),
            Node::Keys(keys) => match current {
                Data::Variables => self.environment.variable(keys).map(Data::from),
                _ => current.select(|value| descend(value, keys)),
            },
            Node::Index(index) => Ok(item(current, self.integer(*index))),
            Node::Slice { start, stop, step } => {
                let [start, stop] = [start, stop].map(|bound| bound.map(|bound| self.integer(bound)));
                current.items().map_or(Ok(Data::NULL), |items| sliced(&items, start, stop, self.integer(*step)))
            }
            Node::Path(steps) => {
                let Some((first, rest)) = steps.split_first() else { return Ok(current.clone()) };
                rest.iter().try_fold(self.run(first, current)?, |current, step| self.run(step, &current))
            }
            Node::Pipe(sides) => self.or_null(&sides[1], &self.or_null(&sides[0], current)?),
            Node::Or(sides) => match self.or_null(&sides[0], current)? {
                left if left.is_true() => Ok(left),
                _ => self.or_null(&sides[1], current),
            },
            Node::And(sides) => match self.or_null(&sides[0], current)? {
                left if left.is_true() => self.run(&sides[1], current),
                left => Ok(left),
            },
            Node::Not(operand) => owned(!self.or_null(operand, current)?.is_true()),
            Node::Compare(comparator, sides) => {
                owned(compare(comparator, &self.or_null(&sides[0], current)?, &self.or_null(&sides[1], current)?))
            }
            Node::Flatten(list) => Ok(flattened(&self.forgiving(list, current)?)),
            Node::Values(object) => Ok(self.forgiving(object, current)?.values().unwrap_or(Data::NULL)),
            Node::Project { list, filter, each } => self.project(list, filter.as_deref(), each, current),
            Node::List(_) | Node::Object(_) if current.is_null() => Ok(Data::NULL),
            Node::List(items) => items.iter().map(|item| self.or_null(item, current)).collect(),
            Node::Object(pairs) => self.object(pairs, current),
            Node::Call(call) => self.call(call, current),
            Node::Reference(_) => Err(Error::invalid("only map, max_by, min_by and sort_by take an `&`")),
        }
    }

    pub(crate) fn or_null(&self, node: &'a Node, current: &Data<'a>) -> Result<Data<'a>> {
        match self.run(node, current) {
            Err(Error::MissingKey(_)) => Ok(Data::NULL),
            result => result,
        }
    }

    /// Before `[]`, `[?` and `.*`, Go also takes a function's error for null. Policies write `keys(labels)[]`.
    fn forgiving(&self, node: &'a Node, current: &Data<'a>) -> Result<Data<'a>> {
        match self.run(node, current) {
            Err(Error::MissingKey(_) | Error::Invalid(_)) => Ok(Data::NULL),
            result => result,
        }
    }

    fn parameter_key(&self, token: usize, current: &Data<'a>) -> Result<Data<'a>> {
        if matches!(current, Data::Variables) {
            return Err(Error::Unsupported("a variable whose name comes from a variable"));
        }
        let key = as_text(&self.bound[token]).into_owned();
        current.select(|value| descend(value, slice::from_ref(&key)))
    }

    fn integer(&self, integer: Integer) -> i64 {
        match integer {
            Integer::Fixed(fixed) => fixed.into(),
            Integer::Parameter { token, sign } => self.bound[token].as_i64().unwrap_or(0).saturating_mul(sign.into()),
        }
    }

    fn project(
        &self,
        list: &'a Node,
        filter: Option<&'a Node>,
        each: &'a Node,
        current: &Data<'a>,
    ) -> Result<Data<'a>> {
        let list = if filter.is_some() { self.forgiving(list, current) } else { self.or_null(list, current) };
        let Some(items) = list?.items() else { return Ok(Data::NULL) };
        let mut results = Vec::new();
        for item in items.iter() {
            if let Some(filter) = filter
                && !self.or_null(filter, item)?.is_true()
            {
                continue;
            }
            results.extend(Some(self.or_null(each, item)?).filter(|result| !result.is_null()));
        }
        Ok(Data::List(results.into()))
    }

    fn object(&self, pairs: &'a [(Node, Node)], current: &Data<'a>) -> Result<Data<'a>> {
        let mut object = Map::new();
        for (key, value) in pairs {
            let key = self.run(key, current)?.into_cow();
            object.insert(as_text(&key).into(), self.or_null(value, current)?.into_value());
        }
        owned(object)
    }

    fn call(&self, call: &'a Call, current: &Data<'a>) -> Result<Data<'a>> {
        let evaluate = |argument: &'a Node| match argument {
            Node::Reference(_) => Ok(Data::NULL),
            _ => self.or_null(argument, current),
        };
        let values = call.arguments.iter().map(evaluate).collect::<Result<Vec<_>>>()?;
        let arguments = Arguments { values: &values, nodes: &call.arguments, interpreter: self };
        (call.function)(&arguments).map_err(|error| match error {
            Error::Invalid(cause) => Error::Invalid(format!("JMESPath function '{}': {cause}", call.name)),
            error => error,
        })
    }
}

fn item<'a>(list: &Data<'a>, index: i64) -> Data<'a> {
    let position = |length: usize| usize::try_from(if index < 0 { index + length as i64 } else { index }).ok();
    let item = match list {
        Data::Borrowed(Value::Array(items)) => position(items.len()).and_then(|at| items.get(at)).map(Data::Borrowed),
        _ => list.items().and_then(|items| items.get(position(items.len())?).cloned()),
    };
    item.unwrap_or(Data::NULL)
}

fn sliced<'a>(items: &[Data<'a>], start: Option<i64>, stop: Option<i64>, step: i64) -> Result<Data<'a>> {
    let length = items.len() as i64;
    let stride = usize::try_from(step.unsigned_abs()).unwrap_or(usize::MAX);
    // A backward slice's bounds lie one before the items that they name.
    let shift = i64::from(step < 0);
    let position = |bound: i64| (if bound < 0 { bound + length } else { bound }).saturating_add(shift).clamp(0, length);
    let [start, stop] = [start, stop].map(|bound| bound.map(|bound| position(bound) as usize));
    let between = |from: Option<usize>, to: Option<usize>| {
        items.get(from.unwrap_or(0)..to.unwrap_or(items.len())).unwrap_or_default().iter().cloned()
    };
    match step {
        0 => Err(Error::invalid("a slice's step can't be 0")),
        1.. => Ok(between(start, stop).step_by(stride).collect()),
        _ => Ok(between(stop, start).rev().step_by(stride).collect()),
    }
}

fn flattened<'a>(list: &Data<'a>) -> Data<'a> {
    let Some(items) = list.items() else { return Data::NULL };
    let mut flat = Vec::with_capacity(items.len());
    for item in items.iter() {
        match item.items() {
            Some(inner) => flat.extend_from_slice(&inner),
            None => flat.push(item.clone()),
        }
    }
    Data::List(flat.into())
}

/// Only numbers have an order. For anything else the answer is null.
fn compare<'a>(comparator: &Comparator, left: &Data<'a>, right: &Data<'a>) -> Option<bool> {
    Some(match comparator {
        Comparator::Equal => left.equals(right),
        Comparator::NotEqual => !left.equals(right),
        Comparator::LessThan => left.as_f64()? < right.as_f64()?,
        Comparator::LessThanEqual => left.as_f64()? <= right.as_f64()?,
        Comparator::GreaterThan => left.as_f64()? > right.as_f64()?,
        Comparator::GreaterThanEqual => left.as_f64()? >= right.as_f64()?,
    })
}
