//! Intermediate results.

use std::{borrow::Cow, rc::Rc};

use serde_json::Value;

use crate::{Result, json};

#[derive(Clone)]
pub(crate) enum Data<'a> {
    Borrowed(&'a Value),
    Owned(Value),
    /// A list that an expression made. Its items may still be borrowed, so a projection copies nothing.
    List(Rc<Vec<Data<'a>>>),
    /// The environment's variables, which can only be read by name.
    Variables,
}

impl<'a> Data<'a> {
    pub(crate) const NULL: Self = Self::Borrowed(&Value::Null);

    pub(crate) fn number(float: f64) -> Result<Self> {
        json::number(float).map(Self::Owned)
    }

    /// None for what is not held as one value.
    pub(crate) fn as_value(&self) -> Option<&Value> {
        match self {
            Self::Borrowed(value) => Some(value),
            Self::Owned(value) => Some(value),
            Self::List(_) | Self::Variables => None,
        }
    }

    pub(crate) fn as_str(&self) -> Option<&str> {
        self.as_value()?.as_str()
    }

    pub(crate) fn as_f64(&self) -> Option<f64> {
        self.as_value()?.as_f64()
    }

    pub(crate) fn is_null(&self) -> bool {
        self.as_value().is_some_and(Value::is_null)
    }

    pub(crate) fn is_true(&self) -> bool {
        match (self, self.as_value()) {
            (Self::List(items), _) => !items.is_empty(),
            (_, Some(Value::Null)) => false,
            (_, Some(Value::Bool(flag))) => *flag,
            (_, Some(Value::String(text))) => !text.is_empty(),
            (_, Some(Value::Array(items))) => !items.is_empty(),
            (_, Some(Value::Object(fields))) => !fields.is_empty(),
            (_, Some(Value::Number(_)) | None) => true,
        }
    }

    pub(crate) fn type_name(&self) -> &'static str {
        match (self, self.as_value()) {
            (Self::List(_), _) | (_, Some(Value::Array(_))) => "array",
            (_, Some(Value::Null)) => "null",
            (_, Some(Value::Bool(_))) => "boolean",
            (_, Some(Value::Number(_))) => "number",
            (_, Some(Value::String(_))) => "string",
            (_, Some(Value::Object(_)) | None) => "object",
        }
    }

    /// A part of one value, which stays borrowed if the whole is. A list that an expression made has none.
    pub(crate) fn select(&self, part: impl Fn(&Value) -> Result<&Value>) -> Result<Self> {
        match self {
            Self::Borrowed(value) => part(value).map(Self::Borrowed),
            Self::Owned(value) => part(value).cloned().map(Self::Owned),
            Self::List(_) | Self::Variables => Ok(Self::NULL),
        }
    }

    /// None if it is no list.
    pub(crate) fn items(&self) -> Option<Rc<Vec<Self>>> {
        match self {
            Self::List(items) => Some(items.clone()),
            Self::Borrowed(Value::Array(items)) => Some(Rc::new(items.iter().map(Self::Borrowed).collect())),
            Self::Owned(Value::Array(items)) => Some(Rc::new(items.iter().cloned().map(Self::Owned).collect())),
            _ => None,
        }
    }

    /// None if it is no object.
    pub(crate) fn values(&self) -> Option<Self> {
        match self {
            Self::Borrowed(Value::Object(fields)) => Some(fields.values().map(Self::Borrowed).collect()),
            Self::Owned(Value::Object(fields)) => Some(fields.values().cloned().map(Self::Owned).collect()),
            _ => None,
        }
    }

    pub(crate) fn equals(&self, other: &Self) -> bool {
        if let (Some(one), Some(other)) = (self.as_value(), other.as_value()) {
            return json::equal(one, other);
        }
        self.items().zip(other.items()).is_some_and(|(one, other)| {
            one.len() == other.len() && one.iter().zip(other.iter()).all(|(one, other)| one.equals(other))
        })
    }

    pub(crate) fn into_cow(self) -> Cow<'a, Value> {
        match self {
            Self::Borrowed(value) => Cow::Borrowed(value),
            Self::Owned(value) => Cow::Owned(value),
            Self::List(items) => Cow::Owned(Rc::unwrap_or_clone(items).into_iter().map(Self::into_value).collect()),
            Self::Variables => Cow::Owned(Value::Null),
        }
    }

    pub(crate) fn into_value(self) -> Value {
        self.into_cow().into_owned()
    }
}

impl<'a> From<Cow<'a, Value>> for Data<'a> {
    fn from(value: Cow<'a, Value>) -> Self {
        match value {
            Cow::Borrowed(value) => Self::Borrowed(value),
            Cow::Owned(value) => Self::Owned(value),
        }
    }
}

impl<'a> FromIterator<Self> for Data<'a> {
    fn from_iter<I: IntoIterator<Item = Self>>(items: I) -> Self {
        Self::List(Rc::new(items.into_iter().collect()))
    }
}

pub(crate) fn owned<'a>(value: impl Into<Value>) -> Result<Data<'a>> {
    Ok(Data::Owned(value.into()))
}
