//! A value that the host has masked. An expression may find that it is there, but one that looks at it fails, since
//! a verdict on the mask would be wrong.

use std::{any::Any, cell::Cell};

use cel::common::{
    types::{CelString, Type},
    value::{BuiltinRef, Val},
};

thread_local! {
    /// The evaluator lets no comparison fail, so each look is counted, and the program compares the counts.
    static LOOKS: Cell<u64> = const { Cell::new(0) };
}

pub(super) fn looks() -> u64 {
    LOOKS.get()
}

fn looked_at<T>(answer: T) -> T {
    LOOKS.set(LOOKS.get() + 1);
    answer
}

#[derive(Clone, Debug)]
pub(crate) struct Hidden;

impl Val for Hidden {
    fn get_type(&self) -> &Type {
        looked_at(Self::cel_type())
    }

    fn cel_type() -> &'static Type {
        CelString::cel_type()
    }

    fn equals(&self, _: &dyn Val) -> bool {
        looked_at(false)
    }

    fn as_any(&self) -> Option<&dyn Any> {
        looked_at(None)
    }

    fn as_builtin<'b, 'v>(&'b self) -> BuiltinRef<'b, 'v>
    where
        Self: 'v,
    {
        looked_at(BuiltinRef::Other)
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v>
    where
        Self: 'v,
    {
        Box::new(Self)
    }
}
