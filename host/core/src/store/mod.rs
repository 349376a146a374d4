//! Objects as the host holds them, the tables that watches fill, and the writes that change them.

pub(crate) mod collection;
pub(crate) mod compare;
pub(crate) mod object;
pub(crate) mod reference;
pub(crate) mod table;
pub(crate) mod union;
pub(crate) mod write;
