//! Keeps the tree of units, and what each has read and claimed, in step with what the plugin names.

use std::{sync::Arc, time::Duration};

use reeve_contract::ChildState;

use super::Controller;
use crate::{
    Effect,
    controller::queue::Cause,
    view::{
        Address,
        children::{ChildEntry, UnitId, UnitResult},
        reads::Read,
    },
};

/// A parent hears of its children shortly after the last one ends, so that a burst is one run.
const CHILDREN_ENDED_DELAY: Duration = Duration::from_millis(100);
/// While some are pending, it hears this seldom, so that a large fan-out is a few runs.
const CHILDREN_BUSY: Duration = Duration::from_secs(2);

impl Controller {
    /// Makes, changes or, with no payload, removes a root unit.
    pub(super) fn set_root(&mut self, key: &Arc<str>, payload: Option<Arc<[u8]>>) {
        match (self.units.root(key), payload) {
            (Some(id), Some(payload)) => self.set_payload(id, payload),
            (None, Some(payload)) => {
                let id = self.units.insert(None, key.clone(), payload);
                self.queue.add(id, 0);
            }
            (Some(id), None) => {
                self.remove_unit(id);
                if !self.view.index_is_whole() {
                    self.observations.departed.insert(key.clone());
                }
            }
            (None, None) => {}
        }
    }

    /// Takes the children of an answer, sorted by key.
    pub(super) fn set_children(&mut self, id: UnitId, named: Vec<reeve_contract::Unit>, complete: bool) {
        let Some(unit) = self.units.get_mut(id) else { return };
        if named.is_empty() && unit.children.is_empty() {
            return;
        }
        let (depth, policy_revision) = (unit.path.0.len(), unit.policy_revision.clone());
        let mut children = Arc::unwrap_or_clone(std::mem::take(&mut unit.children));
        let before = children.len();
        if complete {
            let is_omitted = |key: &str| named.binary_search_by(|child| (*child.key).cmp(key)).is_err();
            for (_, child) in children.extract_if(.., |key, _| is_omitted(key)) {
                self.remove_unit(child.id);
            }
        }
        let lost_some = children.len() < before;
        for reeve_contract::Unit { key, payload } in named {
            let child = match children.get_mut(&*key) {
                Some(child) if *child.payload == *payload => child.id,
                Some(child) => {
                    (child.payload, child.report) = (payload.into(), UnitResult::default());
                    self.set_payload(child.id, child.payload.clone());
                    child.id
                }
                None => {
                    let (key, payload) = (Arc::<str>::from(key), Arc::<[u8]>::from(payload));
                    let child = self.units.insert(Some(id), key.clone(), payload.clone());
                    self.queue.add(child, depth);
                    children.insert(key, ChildEntry { id: child, payload, report: UnitResult::default() });
                    child
                }
            };
            self.set_policy_revision(child, policy_revision.as_ref());
        }
        let Some(unit) = self.units.get_mut(id) else { return };
        unit.pending_children = children.values().filter(|child| child.report.state == ChildState::Pending).count();
        unit.children = Arc::new(children);
        if lost_some {
            self.tell_of_children(id);
        }
    }

    fn set_payload(&mut self, id: UnitId, payload: Arc<[u8]>) {
        if let Some(unit) = self.units.get_mut(id).filter(|unit| unit.payload != payload) {
            unit.payload = payload;
            self.queue.wake_for(id, Cause::Payload);
        }
    }

    fn remove_unit(&mut self, id: UnitId) {
        for (id, unit) in self.units.remove(id) {
            self.queue.remove(id);
            self.failing.remove(&id);
            self.set_planned(id, Vec::new());
            self.swap_reads(id, &unit.reads, &[]);
            unit.claims.iter().for_each(|address| self.drop_claim(address, unit.claimed_for.as_ref()));
        }
    }

    /// Takes the reads of a call, sorted.
    pub(super) fn set_reads(&mut self, id: UnitId, reads: Vec<Read>) {
        let Some(unit) = self.units.get_mut(id).filter(|unit| unit.reads != reads) else { return };
        let old = std::mem::replace(&mut unit.reads, reads.clone());
        self.swap_reads(id, &old, &reads);
    }

    fn swap_reads(&mut self, id: UnitId, old: &[Read], new: &[Read]) {
        for address in self.subscriptions.replace(id, old, new) {
            self.drop_body(&address);
        }
    }

    /// Takes the objects that an answer applied, none of which another unit claims.
    pub(super) fn set_claims(&mut self, id: UnitId, mut claims: Vec<Address>) {
        claims.sort();
        let Some(unit) = self.units.get_mut(id) else { return };
        let claimed_for = std::mem::replace(&mut unit.claimed_for, unit.policy_revision.clone());
        if unit.claims == claims {
            return;
        }
        let old = std::mem::replace(&mut unit.claims, claims.clone());
        for address in old.iter().filter(|address| claims.binary_search(address).is_err()) {
            self.drop_claim(address, claimed_for.as_ref());
        }
        for address in claims {
            self.orphans.remove(&address);
            self.cancel_pending_deletion(&address);
            self.claims.insert(address, id);
        }
    }

    fn drop_claim(&mut self, address: &Address, claimed_for: Option<&Arc<str>>) {
        self.claims.remove(address);
        self.review_orphan(address);
        if let Some((orphan, revision)) = self.orphans.get_mut(address).zip(claimed_for) {
            orphan.wanted_for = Some(revision.clone());
        }
        self.wake_readers(Read::Contested(address.clone()));
    }

    /// Records how a run with this payload ended, for the operator and for the unit's parent.
    pub(super) fn report(&mut self, id: UnitId, payload: &Arc<[u8]>, report: UnitResult) {
        let Some(unit) = self.units.get(id) else { return };
        if report.state == ChildState::Failed {
            let problem = format!("unit {}: {}", unit.path, report.error);
            if self.failing.insert(id, problem.clone()).as_ref() != Some(&problem) {
                self.effects.push(Effect::Warn(problem));
            }
        } else {
            self.failing.remove(&id);
        }

        let (Some(parent_id), Some(key)) = (unit.parent, unit.path.0.last().cloned()) else { return };
        let Some(parent) = self.units.get_mut(parent_id) else { return };
        let Some(child) = Arc::make_mut(&mut parent.children).get_mut(&key) else { return };
        if child.payload == *payload && child.report != report {
            parent.pending_children -= usize::from(child.report.state == ChildState::Pending);
            child.report = report;
            self.tell_of_children(parent_id);
        }
    }

    fn tell_of_children(&mut self, id: UnitId) {
        if let Some(parent) = self.units.get(id).filter(|_| self.subscriptions.has(id, Read::Children)) {
            let delay = if parent.pending_children == 0 { CHILDREN_ENDED_DELAY } else { CHILDREN_BUSY };
            self.queue.note_cause(id, Cause::Read(Read::Children));
            self.queue.wake_at(id, self.queue.now() + delay);
        }
    }
}
