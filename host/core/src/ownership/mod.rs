//! Whose an object is: the mark that says so, and the key that makes a mark proof.

mod key;
mod mark;

pub(crate) use self::mark::{Mark, Ownership, Proof, Revisions, Signing, Subject, UnitPath, complete_mark, strip_mark};
pub use self::{
    key::{MalformedKey, OwnershipKey},
    mark::Owner,
};
