//! The deletion guard. When a new version takes over, each object that the plugin owns is a pending deletion, until
//! that version applies it. None is deleted until so few are pending that all could go within the limits. So the order
//! and pace of the deletions don't matter. `edits` does the same for a new version of a stored policy.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use reeve_contract::Right;
use serde::{Deserialize, Serialize};

use super::{Controller, prune::OwnMark};
use crate::{
    Effect, Reference,
    store::compare,
    view::{Address, reads::Read},
};

/// This many deletions can be a large share of a small plugin's objects, so they are not held by percentage.
const TOO_FEW_FOR_A_SHARE: usize = 2;

/// How much of what the plugin owns a new version may delete unasked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DeletionLimits {
    pub enabled: bool,
    pub count: usize,
    pub percent: usize,
}

impl Default for DeletionLimits {
    fn default() -> Self {
        Self { enabled: true, count: 10, percent: 50 }
    }
}

impl DeletionLimits {
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }

    pub(super) fn are_passed_by(&self, deletions: usize, owned: usize) -> bool {
        let is_large_share = deletions > TOO_FEW_FOR_A_SHARE && deletions * 100 > owned.saturating_mul(self.percent);
        self.enabled && (deletions > self.count || is_large_share)
    }
}

/// Deletions that wait for the operator.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    /// Identifies exactly these deletions by this version.
    pub id: String,
    pub deletions: usize,
    /// Objects that the version has neither applied nor dropped, and so might yet delete.
    pub undecided: usize,
    /// What the plugin owned when the version took over.
    pub owned: usize,
}

pub(super) struct PendingDeletions {
    limits: DeletionLimits,
    /// No version is on record as accepted, so the marks must say which objects this one has wanted.
    trusts_marks: bool,
    objects: BTreeMap<Address, PendingDeletion>,
    owned: usize,
    released: usize,
    /// The deletions alone have passed the limits. They stay held, even if some of them become moot.
    tripped: bool,
}

struct PendingDeletion {
    root: Option<Arc<str>>,
    /// It is never pruned, so a version need not apply it to keep it.
    retained: bool,
    unwanted: bool,
}

impl PendingDeletions {
    fn unwanted(&self) -> impl Iterator<Item = &Address> {
        self.objects.iter().filter(|(_, deletion)| deletion.unwanted).map(|(address, _)| address)
    }

    fn is_too_many(&self, deletions: usize) -> bool {
        deletions > 0 && self.limits.are_passed_by(deletions + self.released, self.owned)
    }
}

impl Controller {
    /// `plugin_revision` stands for this version with its settings, and `accepted` for the last one that the guard
    /// accepted, if that is known. Call it before the first update, and again while it is not active if `accepted`
    /// may have changed.
    pub fn guard(&mut self, plugin_revision: &str, accepted: Option<&str>, limits: DeletionLimits) {
        self.plugin_revision = Some(plugin_revision.to_owned());
        self.edits.limits = Some(limits);
        if accepted == Some(plugin_revision) {
            let pending = self.pending_deletions.take();
            self.update_hold();
            let held = pending.iter().flat_map(PendingDeletions::unwanted);
            return held.for_each(|address| self.wake_readers(Read::Held(address.clone())));
        }
        let trusts_marks = accepted.is_none();
        // What was counted and released so far still holds.
        if self.pending_deletions.as_ref().is_some_and(|pending| pending.trusts_marks == trusts_marks) {
            return;
        }
        self.pending_deletions = Some(PendingDeletions {
            limits,
            trusts_marks,
            objects: BTreeMap::new(),
            owned: 0,
            released: 0,
            tripped: false,
        });
        let view = self.view.clone();
        for (table, objects) in view.tables.iter().enumerate() {
            for object in objects.objects() {
                self.review_pending_deletion(&Address { table, name: object.name().clone() }, true);
            }
        }
    }

    /// Whether the guard has yet to accept this version.
    pub fn is_guarded(&self) -> bool {
        self.pending_deletions.is_some()
    }

    pub fn hold(&self) -> Option<&Hold> {
        self.hold.as_ref()
    }

    /// The hold as it is now, and the objects that it spares.
    pub fn held(&mut self) -> Option<(Hold, Vec<Reference>)> {
        self.hold()?;
        self.update_hold();
        let objects = self.held_objects().into_iter().map(|address| (&self.view.reference(address)).into());
        Some((self.hold()?.clone(), objects.collect()))
    }

    /// Lets the held deletions go, and no others. Returns false if they are not those of this [`Hold::id`].
    pub fn release(&mut self, id: &str) -> bool {
        if self.held().is_none_or(|(hold, _)| hold.id != id) {
            return false;
        }
        let freed: Vec<_> = self.held_objects().into_iter().cloned().collect();
        if let Some(pending) = &mut self.pending_deletions {
            pending.released += pending.unwanted().count();
        }
        self.hold = None;
        self.release_from_edits(&freed);
        self.cancel_pending_deletions(freed);
        true
    }

    fn held_objects(&self) -> BTreeSet<&Address> {
        let of_version = self.pending_deletions.iter().flat_map(PendingDeletions::unwanted);
        of_version.chain(self.edits.held().flat_map(|edit| &edit.unwanted)).collect()
    }

    pub(super) fn is_pending_deletion(&self, address: &Address) -> bool {
        self.pending_deletions.as_ref().is_some_and(|pending| pending.objects.contains_key(address))
    }

    pub(super) fn is_held(&self, address: &Address) -> bool {
        let pending = self.pending_deletions.as_ref().and_then(|pending| pending.objects.get(address));
        pending.is_some_and(|it| it.unwanted) || self.edits.spares(address)
    }

    /// Looks at an object that has changed, or with `is_new`, that has just come into view.
    pub(super) fn review_pending_deletion(&mut self, address: &Address, is_new: bool) {
        let Some(trusts_marks) = self.pending_deletions.as_ref().map(|pending| pending.trusts_marks) else { return };
        let is_inherited = (is_new || !self.active) && !self.claims.contains_key(address);
        if !is_inherited && !self.is_pending_deletion(address) {
            return;
        }
        let mark = self.own_mark(address);
        let may_prune =
            self.view.allows(Right::Apply, address) && mark.as_ref().is_some_and(|it| it.proof.allows_pruning());
        let mark = mark.filter(|OwnMark { mark, is_deleting, .. }| {
            let was_wanted = trusts_marks && mark.plugin_revision == self.plugin_revision;
            !is_deleting && !was_wanted && (may_prune || self.view.allows(Right::Delete, address))
        });
        let Some(pending) = &mut self.pending_deletions else { return };
        let unwanted = pending.objects.remove(address).is_some_and(|deletion| deletion.unwanted);
        if let Some(OwnMark { mark, .. }) = mark {
            let deletion =
                PendingDeletion { root: mark.unit.0.first().cloned(), retained: mark.retain || !may_prune, unwanted };
            pending.objects.insert(address.clone(), deletion);
        }
        // Until units run, all that the plugin owns are orphans.
        let owned = self.orphans.len().max(pending.objects.len());
        pending.owned = if self.active { pending.owned.max(owned) } else { owned };
    }

    /// Someone has deleted the object that named this root unit, so the loss of its objects is their doing.
    pub(super) fn allow_deletions_of_root(&mut self, root: &Arc<str>) {
        let objects = self.pending_deletions.iter().flat_map(|pending| &pending.objects);
        let allowed = objects.filter(|(_, deletion)| deletion.root.as_ref() == Some(root));
        self.cancel_pending_deletions(allowed.map(|(address, _)| address.clone()).collect());
    }

    pub(super) fn cancel_pending_deletion(&mut self, address: &Address) {
        if self.pending_deletions.as_mut().is_some_and(|pending| pending.objects.remove(address).is_some()) {
            self.wake_readers(Read::Held(address.clone()));
        }
    }

    fn cancel_pending_deletions(&mut self, addresses: Vec<Address>) {
        addresses.iter().for_each(|address| self.cancel_pending_deletion(address));
    }

    /// Call it when no unit is due. Returns whether the version has just been accepted.
    pub(super) fn review_guard(&mut self) -> bool {
        let Some(mut pending) = self.pending_deletions.take() else { return false };
        for (address, deletion) in pending.objects.iter_mut().filter(|(_, deletion)| !deletion.unwanted) {
            deletion.unwanted =
                self.is_unwanted(address) || self.subscriptions.readers(Read::Held(address.clone())).next().is_some();
        }
        let unwanted = pending.unwanted().count();
        pending.tripped = unwanted > 0 && (pending.tripped || pending.is_too_many(unwanted));
        let has_seen_all = !pending.tripped && self.sees_all_it_owns();
        if has_seen_all && unwanted == 0 && self.is_drained() {
            let is_left_behind = |address: &_| self.orphans.get(address).is_some_and(|it| self.is_left_behind(it));
            pending.objects.retain(|address, deletion| !deletion.retained && !is_left_behind(address));
        }
        if has_seen_all && !pending.is_too_many(pending.objects.len()) {
            pending.unwanted().for_each(|address| self.wake_readers(Read::Held(address.clone())));
            self.update_hold();
            return true;
        }
        self.pending_deletions = Some(pending);
        self.update_hold();
        false
    }

    fn sees_all_it_owns(&self) -> bool {
        let may_hold_some = |table: &usize| {
            let verbs = &self.rights().of_table(*table).access.verbs;
            verbs.contains(&Right::Apply) || verbs.contains(&Right::Delete)
        };
        (0..self.view.tables.len()).filter(may_hold_some).all(|table| self.view.table(table).is_ok())
            && self.key_problems().next().is_none()
            && !self.units.any_is_suspended()
    }

    pub(super) fn update_hold(&mut self) {
        let held = self.held_objects().into_iter();
        let held: Vec<_> = held.map(|address| (address.table, address.name.namespace(), address.name.name())).collect();
        // A new version's count takes in the objects of every policy.
        let (undecided, owned) = match self.pending_deletions.as_ref().filter(|it| it.unwanted().next().is_some()) {
            Some(pending) => (pending.objects.len() - pending.unwanted().count(), pending.owned),
            None => self.edits.held().fold((0, 0), |sum, edit| (sum.0 + edit.undecided, sum.1 + edit.owned)),
        };
        let hold = (!held.is_empty()).then(|| Hold {
            id: hex::encode(&compare::digest(&(&self.plugin_revision, &held))[..6]),
            deletions: held.len(),
            undecided,
            owned,
        });
        if let Some(Hold { deletions, owned, .. }) = hold.as_ref().filter(|_| self.hold.is_none()) {
            let plugin = &self.owner.plugin;
            self.effects.push(Effect::Warn(format!(
                "the deletion guard holds {deletions} deletions, of {owned} objects that it owns; \
                 see them with `reeve plugin release {plugin} --dry-run`"
            )));
        }
        self.hold = hold;
    }
}
