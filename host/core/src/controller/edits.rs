//! The deletion guard's check of a stored policy that has been edited.
//!
//! The policy's revision goes down its tree of units, and into the marks that they write. An object is in the count
//! until a unit applies it for the policy as it now is. None in the count is pruned unless all of them could be.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use super::{Controller, DeletionLimits, prune::Orphan, queue::Cause};
use crate::{
    Object,
    store::compare,
    view::{Address, children::UnitId},
};

#[derive(Default)]
pub(super) struct Edits {
    /// None in a dry run, which shows all that an edit would delete.
    pub limits: Option<DeletionLimits>,
    revisions: HashMap<Address, Arc<str>>,
    /// The roots that each policy has named, in this version or an earlier one.
    named: HashMap<Address, BTreeSet<Arc<str>>>,
    /// By key.
    roots: HashMap<Arc<str>, Root>,
    /// By root, the edits that would delete too much.
    blocked: BTreeMap<Arc<str>, Edit>,
}

#[derive(Default)]
struct Root {
    /// Several may name it, as a file does that takes another policy's place.
    policies: BTreeMap<Address, Arc<str>>,
    /// Stands for all of them, so it also changes when one goes and another remains.
    revision: Arc<str>,
    /// How many of this revision's deletions the operator has released.
    released: usize,
}

#[derive(Default, PartialEq)]
pub(super) struct Edit {
    pub unwanted: BTreeSet<Address>,
    pub undecided: usize,
    pub owned: usize,
    /// Units are due that may yet bring it within the limits, so the operator is not told.
    is_open: bool,
}

impl Edits {
    pub(super) fn note(&mut self, policy: &Address, object: &Object) {
        self.revisions.insert(policy.clone(), revision_of(object));
    }

    pub(super) fn forget(&mut self, policy: &Address) {
        self.revisions.remove(policy);
    }

    pub(super) fn spares(&self, address: &Address) -> bool {
        self.blocked.values().any(|edit| edit.unwanted.contains(address))
    }

    /// Each with its root.
    pub(super) fn held(&self) -> impl Iterator<Item = (&Arc<str>, &Edit)> {
        self.blocked.iter().filter(|(_, edit)| !edit.is_open)
    }

    pub(super) fn policy_of(&self, root: &str) -> Option<&Address> {
        self.roots.get(root)?.policies.keys().next()
    }

    /// Whether only policies in namespaces name this root, so that tenants may be able to change it.
    pub(super) fn is_namespaced(&self, root: &str) -> bool {
        self.roots.get(root).is_some_and(|root| root.policies.keys().all(|it| !it.name.namespace().is_empty()))
    }

    /// The object's root, if its policy has changed since that last wanted it.
    fn edited_root<'a>(&self, orphan: &'a Orphan) -> Option<&'a Arc<str>> {
        let key = orphan.unit.0.first()?;
        (Some(&self.roots.get(key)?.revision) != orphan.wanted_for.as_ref()).then_some(key)
    }
}

impl Controller {
    /// Call it when an object has been observed.
    pub(super) fn follow_edit(&mut self, policy: &Address) {
        let revision = self.edits.revisions.get(policy).cloned();
        let mut named = self.edits.named.remove(policy).unwrap_or_default();
        if revision.is_some() {
            named.extend(self.observations.roots_of(policy).iter().cloned());
            self.edits.named.insert(policy.clone(), named.clone());
        }
        for key in named {
            let root = self.edits.roots.entry(key.clone()).or_default();
            match &revision {
                Some(revision) => root.policies.insert(policy.clone(), revision.clone()),
                None => root.policies.remove(policy),
            };
            // The last policy that is deleted takes the objects with it.
            if root.policies.is_empty() {
                self.edits.roots.remove(&key);
                if !policy.name.namespace().is_empty() {
                    self.count_apart(&key);
                }
                continue;
            }
            let mut all = Vec::from_iter(root.policies.values());
            all.sort();
            let joint: Arc<str> = hex::encode(&compare::digest(&all)[..8]).into();
            if std::mem::replace(&mut root.revision, joint.clone()) != joint {
                root.released = 0;
            }
            if let Some(id) = self.units.root(&key) {
                self.set_policy_revision(id, Some(&joint));
            }
        }
    }

    /// The unit must answer again, even if the edit has changed nothing that it reads.
    pub(super) fn set_policy_revision(&mut self, id: UnitId, revision: Option<&Arc<str>>) {
        if let Some(unit) = self.units.get_mut(id).filter(|unit| unit.policy_revision.as_ref() != revision) {
            unit.policy_revision = revision.cloned();
            self.queue.wake_for(id, Cause::PolicyEdited);
        }
    }

    /// Call it before pruning.
    pub(super) fn review_edits(&mut self) {
        let Some(limits) = self.edits.limits.filter(|_| !self.edits.roots.is_empty() || self.hold.is_some()) else {
            return self.edits.blocked.clear();
        };
        let mut edits = BTreeMap::<Arc<str>, Edit>::new();
        for (address, orphan) in &self.orphans {
            if let Some(root) = self.edits.edited_root(orphan).filter(|_| self.is_unwanted(address)) {
                edits.entry(root.clone()).or_default().unwanted.insert(address.clone());
            }
        }
        if !edits.is_empty() {
            self.count_objects(&mut edits);
        }
        edits.retain(|key, edit| {
            let released = self.edits.roots.get(key).map_or(0, |root| root.released);
            let is_too_many = |deletions| limits.are_passed_by(deletions + released, edit.owned + released);
            edit.is_open &= !is_too_many(edit.unwanted.len());
            is_too_many(edit.unwanted.len() + edit.undecided)
        });
        if edits != self.edits.blocked {
            self.edits.blocked = edits;
            self.update_hold();
        }
    }

    fn count_objects(&self, edits: &mut BTreeMap<Arc<str>, Edit>) {
        for (address, orphan) in self.orphans.iter().filter(|(_, orphan)| !self.is_kept(orphan)) {
            let Some(edit) = orphan.unit.0.first().and_then(|key| edits.get_mut(key)) else { continue };
            edit.owned += 1;
            edit.undecided += usize::from(self.edits.edited_root(orphan).is_some() && !edit.unwanted.contains(address));
        }
        for (id, unit) in self.units.iter() {
            let key = &unit.path.0[0];
            let Some((edit, root)) = edits.get_mut(key).zip(self.edits.roots.get(key)) else { continue };
            edit.owned += unit.claims.len();
            if unit.claimed_for.as_ref() != Some(&root.revision) {
                edit.undecided += unit.claims.len();
                edit.is_open |= self.queue.is_dirty(id) || unit.suspended;
            }
        }
    }

    /// Their deletions now count as those of the policy as it is.
    pub(super) fn release_from_edits(&mut self, released: &[Address]) {
        for address in released {
            let Some(orphan) = self.orphans.get_mut(address) else { continue };
            let Some(key) = self.edits.edited_root(orphan).cloned() else { continue };
            let Some(root) = self.edits.roots.get_mut(&key) else { continue };
            orphan.wanted_for = Some(root.revision.clone());
            root.released += 1;
            if self.edits.blocked.get(&key).is_some_and(|edit| !edit.is_open) {
                self.edits.blocked.remove(&key);
            }
        }
    }
}

/// Stands for all of the policy that its author writes. It is stored in marks.
fn revision_of(policy: &Object) -> Arc<str> {
    let (mut body, meta) = (policy.value(), policy.meta());
    if let Some(fields) = body.as_object_mut() {
        fields.retain(|field, _| !matches!(field.as_str(), "metadata" | "status"));
    }
    hex::encode(&compare::digest(&(body, meta.labels, meta.annotations))[..8]).into()
}
