//! What the sandbox asks of a call's host, beyond the contract's plain reads.

use std::sync::Arc;

use reeve_contract::{Changes, Detail, Filter, Host, Kind, ReadError};

use crate::{Rights, Table};

/// The reads offered to one call.
pub type SharedHost = Arc<dyn CallHost + Send + Sync>;

/// The defaults suit a host with no view behind it, such as a recording.
pub trait CallHost: Host {
    /// What has changed since the instance that owns the cursors last asked.
    fn changes(&self, kind: &Kind, cursors: &mut Cursors) -> Result<Changes, ReadError> {
        cursors.take(kind);
        Ok(Changes { reset: true, changed: self.list(kind, &Filter::default(), Detail::Whole)?, removed: Vec::new() })
    }

    /// A cursor holds on to a whole table, so one for a kind that is no longer read must go.
    fn drop_unused(&self, _cursors: &mut Cursors) {}

    /// While this is on, the caller sees to it that a failed read fails the policy that made it.
    fn isolate_reads(&self, _is_on: bool) {}

    /// Whether the call has read something that is on its way. Its answer is then dropped, and it is made again.
    fn is_waiting(&self) -> bool {
        false
    }

    /// Which prepared instances suit this call. A later one is greater. With none, the call needs an instance
    /// of its own, which is prepared with this host.
    fn preparation(&self) -> Option<u64> {
        None
    }

    /// The host with which to prepare an instance for [`CallHost::preparation`].
    fn for_prepare(&self) -> Option<SharedHost> {
        None
    }
}

/// What one instance has been shown of each kind whose changes it follows.
#[derive(Default)]
pub struct Cursors(Vec<Cursor>);

pub(crate) struct Cursor {
    pub kind: Kind,
    pub rights: Arc<Rights>,
    pub table: Table,
}

impl Cursors {
    pub(crate) fn take(&mut self, kind: &Kind) -> Option<Cursor> {
        let position = self.0.iter().position(|cursor| cursor.kind == *kind)?;
        Some(self.0.swap_remove(position))
    }

    pub(crate) fn retain(&mut self, is_kept: impl Fn(&Kind) -> bool) {
        self.0.retain(|cursor| is_kept(&cursor.kind));
    }

    pub(crate) fn put(&mut self, cursor: Cursor) {
        self.0.push(cursor);
    }
}
