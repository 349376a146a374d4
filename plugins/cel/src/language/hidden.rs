//! A value that the host has masked. An expression may find that it is there, but one that looks at it fails, since
//! a verdict on the mask would be wrong.

use std::{any::Any, cell::Cell};

use cel::{
    ExecutionError,
    common::{
        traits::Indexer,
        types::{CelString, Kind, Type},
        value::{BuiltinRef, CowVal, Val},
    },
};

use super::{Value, failure, no_such_overload};

const MASKED: &str = "the values of a Secret are hidden from a plugin without the verb `reveal`";
const UNREAD: &str = "only the name, labels and annotations of a Secret can be read for a request or an audit";

thread_local! {
    /// The evaluator lets no comparison fail, so each look is counted, and the program compares the counts.
    static LOOKS: Cell<u64> = const { Cell::new(0) };
    static REASON: Cell<&'static str> = const { Cell::new(MASKED) };
}

pub(super) fn looks() -> u64 {
    LOOKS.get()
}

/// Why the value that was last looked at is hidden.
pub(super) fn reason() -> &'static str {
    REASON.get()
}

fn looked_at<T>(reason: &'static str, answer: T) -> T {
    LOOKS.set(LOOKS.get() + 1);
    REASON.set(reason);
    answer
}

#[derive(Clone, Debug)]
pub(crate) struct Hidden;

impl Val for Hidden {
    fn get_type(&self) -> &Type {
        looked_at(MASKED, Self::cel_type())
    }

    fn cel_type() -> &'static Type {
        CelString::cel_type()
    }

    fn equals(&self, _: &dyn Val) -> bool {
        looked_at(MASKED, false)
    }

    fn as_any(&self) -> Option<&dyn Any> {
        looked_at(MASKED, None)
    }

    fn as_builtin<'b, 'v>(&'b self) -> BuiltinRef<'b, 'v>
    where
        Self: 'v,
    {
        looked_at(MASKED, BuiltinRef::Other)
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v>
    where
        Self: 'v,
    {
        Box::new(Self)
    }
}

/// An object with fields that were not read. Not even whether they are there is known.
#[derive(Clone, Debug)]
struct PartlyRead {
    known: Value,
    unread: &'static [&'static str],
}

impl Value {
    /// A Secret, or its metadata, of which only the map `known` was read. Expressions can only select its fields.
    pub fn partly_read(known: Self, unread: &'static [&'static str]) -> Self {
        Self::new(Box::new(PartlyRead { known, unread }))
    }
}

impl Val for PartlyRead {
    fn get_type(&self) -> &Type {
        Self::cel_type()
    }

    fn cel_type() -> &'static Type {
        static TYPE: Type = Type::new_struct_type("kubernetes.Secret");
        &TYPE
    }

    fn equals(&self, other: &dyn Val) -> bool {
        other.get_type().kind() != Kind::NullType && looked_at(UNREAD, false)
    }

    fn as_indexer<'b, 'v>(&'b self) -> Option<&'b (dyn Indexer + 'v)>
    where
        Self: 'v,
    {
        Some(self)
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v>
    where
        Self: 'v,
    {
        Box::new(self.clone())
    }
}

impl Indexer for PartlyRead {
    fn get<'b, 'v>(&'b self, field: &dyn Val) -> Result<CowVal<'b, 'v>, ExecutionError>
    where
        Self: 'v,
    {
        if field.downcast_ref::<CelString>().is_some_and(|field| self.unread.contains(&field.inner())) {
            return looked_at(UNREAD, Err(failure(UNREAD)));
        }
        self.known.as_indexer().ok_or_else(no_such_overload)?.get(field)
    }

    fn steal<'v>(self: Box<Self>, field: &dyn Val) -> Result<Box<dyn Val + 'v>, ExecutionError>
    where
        Self: 'v,
    {
        self.get(field).map(CowVal::into_owned)
    }
}
