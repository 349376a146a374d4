//! The tree of units: roots named by `observe`, and the children that answers name.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use reeve_contract::{ObjectRef, Outcome};

use crate::{
    Failure, InvalidAnswer,
    controller::queue::{Backoff, Cause},
    ownership::UnitPath,
    store::compare::Digest,
    view::{
        Address,
        children::{Children, UnitId},
        reads::Read,
    },
};

/// Keys are stored in every ownership mark, which must stay a small annotation.
const MAX_KEY_BYTES: usize = 512;
pub(crate) const MAX_DEPTH: usize = 6;

/// A write that the source turned down, which is not sent again unchanged until its time comes.
#[derive(Clone)]
pub(crate) struct RejectedWrite {
    pub write: Digest,
    pub failure: Failure,
    pub backoff: Backoff,
}

#[derive(Clone)]
pub(crate) struct Run {
    pub cause: Cause,
    pub unix_ms: u64,
}

pub(crate) struct Unit {
    pub path: UnitPath,
    pub parent: Option<UnitId>,
    pub payload: Arc<[u8]>,
    pub children: Arc<Children>,
    pub pending_children: usize,
    /// Its last answer was complete, so what that left out may be pruned.
    pub complete: bool,
    /// Sorted.
    pub reads: Vec<Read>,
    /// The objects that its last answer applied, sorted.
    pub claims: Vec<Address>,
    /// Stands for the version of the stored policy that it was last named for. None if no policy names its root.
    pub policy_revision: Option<Arc<str>>,
    /// What that was when it made its claims.
    pub claimed_for: Option<Arc<str>>,
    /// The bodies being fetched for it.
    pub awaited: Vec<Address>,
    /// Its last call lacked something that is on its way.
    pub suspended: bool,
    pub last: Vec<Outcome>,
    pub last_run: Option<Run>,
    /// The last run that sent a write.
    pub last_write: Option<Run>,
    pub call_backoff: Backoff,
    /// By target, and by how many of the answer's actions on that target come earlier.
    pub rejected_writes: BTreeMap<(ObjectRef, usize), RejectedWrite>,
    /// When its writes so far would have ended, had they come at the steady rate.
    pub paced_until: Option<Duration>,
}

#[derive(Default)]
pub(crate) struct Units {
    units: HashMap<UnitId, Unit>,
    roots: HashMap<Arc<str>, UnitId>,
    last_id: UnitId,
}

impl Units {
    pub(crate) fn len(&self) -> usize {
        self.units.len()
    }

    pub(crate) fn get(&self, id: UnitId) -> Option<&Unit> {
        self.units.get(&id)
    }

    pub(crate) fn get_mut(&mut self, id: UnitId) -> Option<&mut Unit> {
        self.units.get_mut(&id)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (UnitId, &Unit)> {
        self.units.iter().map(|(id, unit)| (*id, unit))
    }

    pub(crate) fn any_is_suspended(&self) -> bool {
        self.units.values().any(|unit| unit.suspended)
    }

    pub(crate) fn root(&self, key: &str) -> Option<UnitId> {
        self.roots.get(key).copied()
    }

    /// The unit at this path, or else its nearest ancestor that exists.
    pub(crate) fn nearest(&self, path: &UnitPath) -> Option<UnitId> {
        let (root, rest) = path.0.split_first()?;
        let mut id = self.root(root)?;
        for key in rest {
            let Some(child) = self.units[&id].children.get(key) else { break };
            id = child.id;
        }
        Some(id)
    }

    /// Whether the unit at this position of the path exists.
    pub(crate) fn reaches(&self, path: &UnitPath, position: usize) -> bool {
        self.nearest(path).is_some_and(|id| self.units[&id].path.0.len() > position)
    }

    /// The caller files a child in its parent's `children`.
    pub(crate) fn insert(&mut self, parent: Option<UnitId>, key: Arc<str>, payload: Arc<[u8]>) -> UnitId {
        self.last_id += 1;
        let ancestors = parent.map_or(&[][..], |parent| &self.units[&parent].path.0);
        let unit = Unit {
            path: UnitPath(ancestors.iter().chain([&key]).cloned().collect()),
            parent,
            payload,
            children: Arc::default(),
            pending_children: 0,
            complete: false,
            reads: Vec::new(),
            claims: Vec::new(),
            policy_revision: None,
            claimed_for: None,
            awaited: Vec::new(),
            suspended: false,
            last: Vec::new(),
            last_run: None,
            last_write: None,
            call_backoff: Backoff::default(),
            rejected_writes: BTreeMap::new(),
            paced_until: None,
        };
        if parent.is_none() {
            self.roots.insert(key, self.last_id);
        }
        self.units.insert(self.last_id, unit);
        self.last_id
    }

    /// Removes a unit and its descendants, and returns them.
    pub(crate) fn remove(&mut self, id: UnitId) -> Vec<(UnitId, Unit)> {
        let (mut removed, mut next) = (Vec::new(), vec![id]);
        while let Some(id) = next.pop() {
            let Some(unit) = self.units.remove(&id) else { continue };
            if unit.parent.is_none() {
                self.roots.remove(&unit.path.0[0]);
            }
            next.extend(unit.children.values().map(|child| child.id));
            removed.push((id, unit));
        }
        removed
    }
}

/// Checks the units that one call named, and sorts them by key.
pub(crate) fn check_named(units: &mut [reeve_contract::Unit]) -> Result<(), InvalidAnswer> {
    let is_bad = |key: &str| key.is_empty() || key.len() > MAX_KEY_BYTES || key.contains(char::is_control);
    if let Some(position) = units.iter().position(|unit| is_bad(&unit.key)) {
        return Err(InvalidAnswer(format!(
            "unit {position}: a key is 1 to {MAX_KEY_BYTES} bytes with no control characters"
        )));
    }
    units.sort_by(|a, b| a.key.cmp(&b.key));
    match units.windows(2).find(|pair| pair[0].key == pair[1].key) {
        Some(pair) => Err(InvalidAnswer(format!("the unit {:?} is named twice", pair[0].key))),
        None => Ok(()),
    }
}
