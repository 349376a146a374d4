//! Whether a plugin's verdicts rest on an object.

use reeve_contract::{ObjectRef, Right};

use super::Snapshot;
use crate::{Reads, view::reads::Read};

impl Snapshot {
    /// True if the plugin indexes the object or asks for it by name, or if `prepare` or one of these calls read it.
    pub fn depends_on<'a>(&'a self, target: &ObjectRef, calls: impl IntoIterator<Item = &'a Reads>) -> bool {
        let Some(address) = self.view.address(target).filter(|it| self.view.allows(Right::Read, it)) else {
            return false;
        };
        let is_of_it = |read: &Read| match read {
            Read::Object(read) | Read::Body(read) => *read == address,
            // A change to its labels may take it out of a list, so the list's query is not looked at.
            Read::List(table, _) => *table == address.table,
            _ => false,
        };
        let access = &self.rights().of_table(address.table).access;
        let mut calls = calls.into_iter().chain([self.prepared_reads()]);
        access.watch || access.prefixes.is_some() || calls.any(|reads| reads.0.iter().any(is_of_it))
    }
}
