use std::{any::Any, fmt::Debug};

use cel::common::{
    types::Type,
    value::{StaticVal, Val},
};

/// A Rust type whose values expressions handle only through functions.
pub trait OpaqueType: Clone + Debug + PartialEq + Send + Sync + 'static {
    /// An opaque type, named as in the functions' signatures.
    const TYPE: &'static Type;
}

#[derive(Clone, Debug, PartialEq)]
pub struct Opaque<T>(pub T);

impl<T> From<T> for Opaque<T> {
    fn from(value: T) -> Self {
        Self(value)
    }
}

impl<T: OpaqueType> StaticVal for Opaque<T> {}

impl<T: OpaqueType> Val for Opaque<T> {
    fn get_type(&self) -> &Type {
        T::TYPE
    }

    fn cel_type() -> &'static Type {
        T::TYPE
    }

    fn equals(&self, other: &dyn Val) -> bool {
        other.downcast_ref::<Self>() == Some(self)
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v>
    where
        Self: 'v,
    {
        Box::new(self.clone())
    }

    fn as_any(&self) -> Option<&dyn Any> {
        Some(self)
    }
}
