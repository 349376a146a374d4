//! The plugins that judge stored objects, with all that their verdicts rest on.

use std::sync::Arc;

use reeve_contract::{Admits, KUBERNETES};
use reeve_core::{Snapshot, Table};

use crate::{PolicyChain, decide::Decider};

/// One plugin as it stood at one moment.
pub struct Judge {
    pub name: Arc<str>,
    pub snapshot: Arc<Snapshot>,
    /// The namespaces whose labels its `match` goes by. None if it needs none, or if they can't be read.
    pub namespaces: Option<Table>,
    decider: Arc<Decider>,
    is_stale: bool,
}

impl Judge {
    pub fn all_of(chain: &PolicyChain) -> impl Iterator<Item = Self> {
        chain.judges().map(|(decider, _)| Self {
            name: decider.name.clone(),
            snapshot: decider.snapshot(),
            namespaces: decider.scope.namespaces(),
            is_stale: decider.is_stale(),
            decider: decider.clone(),
        })
    }

    pub fn rules(&self) -> impl Iterator<Item = &Admits> {
        self.snapshot.rights().decisions().admission_rules(KUBERNETES)
    }

    /// Whether their verdicts can differ only by what their snapshots and their namespaces hold.
    pub fn judges_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.decider, &other.decider)
            && self.is_stale == other.is_stale
            && self.namespaces.is_some() == other.namespaces.is_some()
    }
}
