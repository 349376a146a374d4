//! The deletion guard. When a new version takes over, each object that the plugin owns is a pending deletion, until
//! that version applies it. None is deleted until so few are pending that all could go within the limits. So the order
//! and pace of the deletions don't matter. `edits` does the same for a new version of a stored policy.
//!
//! The objects of each namespaced policy are counted apart, or its tenant could have everyone's deletions held.

use std::{collections::BTreeMap, sync::Arc};

use reeve_contract::Right;
use serde::{Deserialize, Serialize};

use super::{
    Controller,
    hold::{ByPolicy, Spared},
    prune::OwnMark,
};
use crate::view::{Address, reads::Read};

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
        let is_large_share = deletions > TOO_FEW_FOR_A_SHARE && self.share_is_passed_by(deletions, owned);
        is_large_share || (self.enabled && deletions > self.count)
    }

    fn share_is_passed_by(&self, deletions: usize, owned: usize) -> bool {
        self.enabled && deletions * 100 > owned.saturating_mul(self.percent)
    }
}

pub(super) struct PendingDeletions {
    limits: DeletionLimits,
    /// No version is on record as accepted, so the marks must say which objects this one has wanted.
    trusts_marks: bool,
    objects: BTreeMap<Address, PendingDeletion>,
    /// What the plugin owned when the version took over, each with its root, and how many each root had.
    inherited: BTreeMap<Address, Option<Arc<str>>>,
    owned: BTreeMap<Option<Arc<str>>, usize>,
    /// One for each namespaced policy, and one for all other objects.
    counts: ByPolicy<Count>,
}

#[derive(Default)]
struct Count {
    is_namespaced: bool,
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

    /// The key of the count that takes in the objects of this root.
    fn count_of(&self, root: &Option<Arc<str>>) -> Option<Arc<str>> {
        root.clone().filter(|_| self.counts.contains_key(root))
    }

    fn is_too_many(&self, count: &Count, deletions: usize) -> bool {
        let all = deletions + count.released;
        // However few they are, or a version could delete all that a thousand small policies own.
        let is_large_share = count.is_namespaced && self.limits.share_is_passed_by(all, count.owned);
        deletions > 0 && (is_large_share || self.limits.are_passed_by(all, count.owned))
    }

    fn inherit(&mut self, address: &Address, root: Option<Arc<str>>) {
        self.disown(address);
        *self.owned.entry(root.clone()).or_default() += 1;
        self.inherited.insert(address.clone(), root);
    }

    fn disown(&mut self, address: &Address) {
        if let Some(owned) = self.inherited.remove(address).and_then(|root| self.owned.get_mut(&root)) {
            *owned -= 1;
        }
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
            inherited: BTreeMap::new(),
            owned: BTreeMap::new(),
            counts: ByPolicy::new(),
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

    /// The held objects that this version would delete.
    pub(super) fn spared_from_version(&self) -> ByPolicy<Spared> {
        let mut all = ByPolicy::<Spared>::new();
        let Some(pending) = self.pending_deletions.as_ref().filter(|it| it.unwanted().next().is_some()) else {
            return all;
        };
        let policy_of = |root: &Option<Arc<str>>| {
            root.clone().filter(|key| self.edits.policy_of(key).is_some() || pending.counts.contains_key(root))
        };
        for (root, owned) in &pending.owned {
            all.entry(policy_of(root)).or_default().owned += owned;
        }
        for (address, deletion) in &pending.objects {
            let spared = all.entry(policy_of(&deletion.root)).or_default();
            if deletion.unwanted {
                spared.unwanted.insert(address.clone());
            } else {
                spared.undecided += 1;
            }
        }
        all.retain(|_, spared| !spared.unwanted.is_empty());
        all
    }

    pub(super) fn release_from_version(&mut self, released: &[Address]) {
        let Some(pending) = &mut self.pending_deletions else { return };
        for deletion in released.iter().filter_map(|address| pending.objects.get(address)) {
            let key = pending.count_of(&deletion.root);
            pending.counts.entry(key).or_default().released += 1;
        }
        self.cancel_pending_deletions(released.to_vec());
    }

    /// Keeps the objects of a namespaced policy in a count of their own, now that the policy has gone.
    pub(super) fn count_apart(&mut self, root: &Arc<str>) {
        let key = Some(root.clone());
        if let Some(pending) = self.pending_deletions.as_mut().filter(|pending| pending.owned.contains_key(&key)) {
            pending.counts.entry(key).or_default();
        }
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
        let may_delete = self.view.allows(Right::Apply, address) || self.view.allows(Right::Delete, address);
        let owner = mark.as_ref().filter(|_| may_delete).map(|it| it.mark.unit.0.first().cloned());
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
        match owner {
            Some(root) => pending.inherit(address, root),
            None if !self.active => pending.disown(address),
            None => {}
        }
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

    /// Call it when no unit is due. Returns whether it has let any objects go, or accepted the version.
    pub(super) fn review_guard(&mut self) -> bool {
        let Some(mut pending) = self.pending_deletions.take() else { return false };
        for (address, deletion) in pending.objects.iter_mut().filter(|(_, deletion)| !deletion.unwanted) {
            deletion.unwanted =
                self.is_unwanted(address) || self.subscriptions.readers(Read::Held(address.clone())).next().is_some();
        }
        let (sees_all, mut has_let_go) = (self.sees_all_it_owns(), false);
        self.update_counts(&mut pending);
        let mut by_count = ByPolicy::<BTreeMap<_, _>>::new();
        for (address, deletion) in std::mem::take(&mut pending.objects) {
            by_count.entry(pending.count_of(&deletion.root)).or_default().insert(address, deletion);
        }
        for (key, mut objects) in by_count {
            let mut count = pending.counts.remove(&key).unwrap_or_default();
            let unwanted = objects.values().filter(|deletion| deletion.unwanted).count();
            count.tripped = unwanted > 0 && (count.tripped || pending.is_too_many(&count, unwanted));
            let has_seen_all = !count.tripped && sees_all;
            if has_seen_all && unwanted == 0 && self.is_drained() {
                let is_left_behind = |address: &_| self.orphans.get(address).is_some_and(|it| self.is_left_behind(it));
                objects.retain(|address, deletion| !deletion.retained && !is_left_behind(address));
            }
            if has_seen_all && !pending.is_too_many(&count, objects.len()) {
                objects.retain(|_, deletion| deletion.unwanted);
                objects.into_keys().for_each(|address| self.wake_readers(Read::Held(address)));
                has_let_go = true;
            } else {
                pending.objects.extend(objects);
            }
            pending.counts.insert(key, count);
        }
        let is_accepted = sees_all && pending.objects.is_empty();
        self.pending_deletions = (!is_accepted).then_some(pending);
        self.update_hold();
        has_let_go || is_accepted
    }

    /// Gives each namespaced policy a count, and tells each count how many objects it is of.
    fn update_counts(&self, pending: &mut PendingDeletions) {
        pending.counts.values_mut().for_each(|count| count.owned = 0);
        for (root, owned) in &pending.owned {
            let key = root.clone().filter(|root| self.edits.is_namespaced(root)).or_else(|| pending.count_of(root));
            let is_namespaced = key.is_some();
            let count = pending.counts.entry(key).or_default();
            count.is_namespaced = is_namespaced;
            count.owned += owned;
        }
    }

    fn sees_all_it_owns(&self) -> bool {
        let may_hold_some = |table: &usize| {
            let verbs = &self.rights().of_table(*table).access.verbs;
            verbs.contains(&Right::Apply) || verbs.contains(&Right::Delete)
        };
        (0..self.view.tables.len()).filter(may_hold_some).all(|table| self.view.table(table).is_ok())
            && self.view.namespace_problems().next().is_none()
            && self.key_problems().next().is_none()
            && !self.units.any_is_suspended()
    }
}
