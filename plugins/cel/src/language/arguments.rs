//! What a function's implementation uses to read its arguments and to return.

use std::fmt::Display;

use cel::{
    ExecutionError,
    common::{
        types::{CelInt, CelList, CelOptional, CelString},
        value::{CowVal, FromVal, Val},
    },
};

pub type Returned<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

/// The receiver of a method is its first argument.
pub trait Arguments<'v> {
    fn at<'a, T: FromVal<'a, 'v>>(&'a self, index: usize) -> Result<&'a T, ExecutionError>
    where
        'v: 'a;

    fn text<'a>(&'a self, index: usize) -> Result<&'a str, ExecutionError>
    where
        'v: 'a,
    {
        Ok(self.at::<CelString>(index)?.inner())
    }

    fn integer(&self, index: usize) -> Result<i64, ExecutionError> {
        Ok(*self.at::<CelInt>(index)?.inner())
    }

    fn items(&self, index: usize) -> Result<&[Box<dyn Val + 'v>], ExecutionError> {
        Ok(self.at::<CelList>(index)?.inner())
    }
}

impl<'v> Arguments<'v> for Vec<CowVal<'_, 'v>> {
    fn at<'a, T: FromVal<'a, 'v>>(&'a self, index: usize) -> Result<&'a T, ExecutionError>
    where
        'v: 'a,
    {
        self.get(index).and_then(|argument| argument.as_ref().downcast_ref()).ok_or_else(no_such_overload)
    }
}

pub fn failure(message: impl Display) -> ExecutionError {
    ExecutionError::FunctionError { function: String::new(), message: message.to_string() }
}

pub fn no_such_overload() -> ExecutionError {
    failure("no such overload")
}

/// `returns::<CelBool>(true)`.
pub fn returns<'b, 'v, T: Val + 'static>(value: impl Into<T>) -> Returned<'b, 'v> {
    Ok(CowVal::owned(value.into()))
}

pub fn optional<'b, 'v>(value: Option<Box<dyn Val + 'v>>) -> Returned<'b, 'v> {
    Ok(CowVal::owned(CelOptional::from(value)))
}

pub fn list<'b, 'v>(items: impl IntoIterator<Item = Box<dyn Val + 'v>>) -> Returned<'b, 'v> {
    Ok(CowVal::owned(CelList::from(Vec::from_iter(items))))
}

pub fn strings<'v>(texts: impl IntoIterator<Item = impl Into<String>>) -> Box<dyn Val + 'v> {
    let items = texts.into_iter().map(|text| Box::new(CelString::from(text.into())) as Box<dyn Val>);
    Box::new(CelList::from(Vec::from_iter(items)))
}
