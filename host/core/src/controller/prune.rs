//! Deletes what the plugin applied and no longer wants. The marks on the objects are the only
//! record, so the same code finishes the job after a crash.

use std::{sync::Arc, time::Duration};

use reeve_contract::{Code, OWNER_ANNOTATION, Right};

use super::{Controller, InFlight, MAX_IN_FLIGHT, Readiness};
use crate::{
    Effect, Failure, Operation, Step, Write,
    controller::queue::Backoff,
    ownership::{Mark, Ownership, Proof, UnitPath},
    view::{Address, reads::Read},
};

/// One version of an object that bears our mark and that no unit claims.
pub(super) struct Orphan {
    pub unit: UnitPath,
    /// The version of a stored policy that last wanted it, as far as this process or else its mark knows.
    pub wanted_for: Option<Arc<str>>,
    orphan_with: Option<usize>,
    /// It was applied with `retain`, is already being deleted, or can't be proved to be ours.
    pub kept: bool,
    /// What to tell the operator, if only they can say whether it should go.
    failed_read: Option<String>,
    sent: bool,
    backoff: Backoff,
    problem: Option<String>,
}

/// An object's mark, if it is ours.
pub(super) struct OwnMark {
    pub mark: Mark,
    pub proof: Proof,
    pub is_deleting: bool,
}

impl Controller {
    /// Looks afresh at an object that changed or lost its claim.
    pub(super) fn review_orphan(&mut self, address: &Address) {
        match self.as_orphan(address) {
            Some(orphan) => self.orphans.insert(address.clone(), orphan),
            None => self.orphans.remove(address),
        };
    }

    fn as_orphan(&self, address: &Address) -> Option<Orphan> {
        if self.claims.contains_key(address) || !self.view.allows(Right::Apply, address) {
            return None;
        }
        let OwnMark { mark, proof, is_deleting } = self.own_mark(address)?;
        let is_prunable = !mark.retain && !is_deleting;
        let failed_read = (is_prunable && proof == Proof::PredatesKey).then(|| {
            let object = self.view.reference(address);
            format!("pruning {object}: its ownership mark was never signed, so check it and delete it yourself")
        });
        let kept = !is_prunable || !proof.allows_pruning();
        let known = self.orphans.get(address).filter(|known| self.active && known.unit == mark.unit);
        Some(Orphan {
            wanted_for: known.map_or(mark.policy_revision, |known| known.wanted_for.clone()),
            orphan_with: mark.orphan_with.map(usize::from),
            unit: mark.unit,
            kept,
            failed_read,
            sent: false,
            backoff: Backoff::default(),
            problem: None,
        })
    }

    /// Whether it stays, even once its unit has let go of it.
    pub(super) fn is_kept(&self, orphan: &Orphan) -> bool {
        orphan.kept || self.is_left_behind(orphan)
    }

    /// Whether the unit that its `orphanWith` names is known to have gone.
    pub(super) fn is_left_behind(&self, orphan: &Orphan) -> bool {
        orphan.orphan_with.is_some_and(|at| !self.units.reaches(&orphan.unit, at) && self.has_let_go(&orphan.unit))
    }

    pub(super) fn own_mark(&self, address: &Address) -> Option<OwnMark> {
        let meta = self.view.object(address).filter(|object| object.body().contains(OWNER_ANNOTATION))?.meta();
        let Ok(Ownership::Ours(mark, proof)) = self.ownership(&self.view.reference(address), &meta) else {
            return None;
        };
        Some(OwnMark { mark, proof, is_deleting: meta.deleting })
    }

    /// Whether a unit is known not to want the objects that it does not claim: it, or the ancestor
    /// that would name it, has given a complete answer that nothing has outdated.
    pub(super) fn has_let_go(&self, path: &UnitPath) -> bool {
        match self.units.nearest(path) {
            Some(id) => self.units.get(id).is_some_and(|unit| unit.complete) && !self.queue.is_dirty(id),
            None => {
                self.view.index_is_whole()
                    || path.0.first().is_some_and(|root| self.observations.departed.contains(root))
            }
        }
    }

    /// Whether the object would be pruned, but for the deletion guard.
    pub(super) fn is_unwanted(&self, address: &Address) -> bool {
        self.orphans.get(address).is_some_and(|orphan| !self.is_kept(orphan) && self.has_let_go(&orphan.unit))
    }

    fn is_contested(&self, address: &Address) -> bool {
        self.subscriptions.readers(Read::Contested(address.clone())).next().is_some()
    }

    pub(super) fn due_prunes(&self) -> impl Iterator<Item = &Address> {
        let due = self.orphans.iter().filter(|(address, orphan)| {
            let stays = self.is_kept(orphan) || self.is_pending_deletion(address) || self.edits.spares(address);
            !orphan.sent
                && (!stays || self.is_contested(address))
                && orphan.backoff.until <= self.queue.now()
                && self.view.table_at(address.table, address.name.namespace()).is_ok()
                && self.has_let_go(&orphan.unit)
        });
        due.map(|(address, _)| address)
    }

    /// In a dry run, a prune that was sent leaves its object where it is.
    pub(super) fn planned_prunes(&self) -> impl Iterator<Item = (&Address, &UnitPath)> {
        let orphans = self.orphans.iter().take_while(|_| self.dry_run.is_some());
        orphans.filter(|(_, orphan)| orphan.sent).map(|(address, orphan)| (address, &orphan.unit))
    }

    /// Returns whether it did anything.
    pub(super) fn prune(&mut self) -> bool {
        self.review_edits();
        let room = MAX_IN_FLIGHT - self.in_flight.len();
        let (contested, unwanted): (Vec<_>, Vec<_>) =
            self.due_prunes().take(room).cloned().partition(|address| self.is_contested(address));
        // The unit that wants one takes it as it is.
        contested.into_iter().for_each(|address| self.wake_readers(Read::Contested(address)));
        let busy = !unwanted.is_empty() || self.queue.ready() > 0;
        unwanted.into_iter().for_each(|address| self.send_prune(address));
        busy
    }

    fn send_prune(&mut self, address: Address) {
        let (Some(orphan), Some(live)) = (self.orphans.get_mut(&address), self.view.object(&address)) else { return };
        orphan.sent = true;
        let write = Write {
            target: self.view.reference(&address),
            version: self.view.rights.collection(address.table).version.clone(),
            guard: live.meta().into(),
            operation: Operation::Delete,
        };
        let purpose = InFlight::Prune(address, live.revision());
        self.send(vec![Step { write, after: Vec::new(), exact: Vec::new() }], purpose);
    }

    pub(super) fn fail_prune(&mut self, address: &Address, failure: Failure) {
        let problem = format!("pruning {}: {}", self.view.reference(address), self.redact(failure.message));
        let Some(orphan) = self.orphans.get_mut(address) else { return };
        (orphan.sent, orphan.backoff) = (false, orphan.backoff.after_failure(self.queue.now()));
        if failure.code != Code::Stale && orphan.problem.replace(problem.clone()).as_ref() != Some(&problem) {
            self.effects.push(Effect::Warn(problem));
        }
    }

    pub(super) fn prune_retries(&self) -> impl Iterator<Item = Duration> {
        self.orphans.values().map(|orphan| orphan.backoff.until)
    }

    pub(super) fn prune_problems(&self) -> impl Iterator<Item = &str> {
        // A unit that has yet to run may still claim the object.
        let is_idle = self.active && self.is_indexed() && self.readiness() == Readiness::Ready;
        self.orphans.values().filter_map(move |orphan| {
            let failed_read = orphan.failed_read.as_deref().filter(|_| is_idle && self.has_let_go(&orphan.unit));
            orphan.problem.as_deref().or(failed_read)
        })
    }
}
