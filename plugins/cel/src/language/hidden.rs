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
    static LAST: Cell<Hidden> = const { Cell::new(Hidden::Masked) };
}

pub(super) fn looks() -> u64 {
    LOOKS.get()
}

/// Why the value that was last looked at is hidden.
pub(super) fn reason() -> &'static str {
    match LAST.get() {
        Hidden::Masked => "the values of a Secret are hidden from a plugin without the verb `reveal`",
        Hidden::Unread => "only the metadata of a Secret can be read for a request or an audit",
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Hidden {
    Masked,
    Unread,
}

impl Hidden {
    fn looked_at<T>(self, answer: T) -> T {
        LOOKS.set(LOOKS.get() + 1);
        LAST.set(self);
        answer
    }
}

impl Val for Hidden {
    fn get_type(&self) -> &Type {
        self.looked_at(Self::cel_type())
    }

    fn cel_type() -> &'static Type {
        CelString::cel_type()
    }

    fn equals(&self, _: &dyn Val) -> bool {
        self.looked_at(false)
    }

    fn as_any(&self) -> Option<&dyn Any> {
        self.looked_at(None)
    }

    fn as_builtin<'b, 'v>(&'b self) -> BuiltinRef<'b, 'v>
    where
        Self: 'v,
    {
        self.looked_at(BuiltinRef::Other)
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v>
    where
        Self: 'v,
    {
        Box::new(*self)
    }
}
