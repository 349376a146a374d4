//! Takes the results of a unit's writes, and holds the unit until the view shows them.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use reeve_contract::{ChildState, Code, Outcome};

use super::{
    Controller, InFlight,
    plan::{LastApplied, Wanted},
    undone::{ActionKey, Attempt, RecentWrites},
};
use crate::{
    BatchId, Effect, Object, StepResult,
    controller::{queue::Cause, units::RejectedWrite},
    secrets::redact::RedactionPatterns,
    store::compare::Digest,
    view::{
        Address, View,
        children::{UnitId, UnitResult},
    },
};

/// A watch that has not shown a write by now has lost it, as after a restore from backup. The
/// guards still keep the unit from doing harm.
const FENCE_TIMEOUT: Duration = Duration::from_secs(30);
/// Losing a race is no failure to report, until it happens this often in a row.
const RACES_FORGIVEN: u32 = 3;
/// A unit may write in a burst, and then at a steady pace, so that a plugin which never settles, or
/// fights another controller, can't flood a server.
const PACE: Duration = Duration::from_millis(200);
const BURST: Duration = Duration::from_secs(10);
/// An object is safe while its mark is not bound to its UID, so a refused binding need not be retried soon.
const REBIND_AFTER: Duration = Duration::from_secs(30);

/// One run of a unit, from its answer until its writes have ended.
pub(super) struct UnitRun {
    pub unit: UnitId,
    pub payload: Arc<[u8]>,
    pub summary: Vec<u8>,
    pub outcomes: Vec<Outcome>,
    /// For each outcome, how many earlier ones have its target.
    pub repeats: Vec<usize>,
    pub sent: Vec<Sent>,
    /// One for each step after those of `sent`. These bind marks to UIDs, and the plugin does not hear of them.
    pub bindings: Vec<Target>,
}

/// What is remembered of a step while it runs.
pub(super) struct Sent {
    pub action: usize,
    pub digest: Digest,
    pub target: Target,
    pub attempt: Attempt,
    /// The write's own secret values, which a refusal may quote after the view has lost them.
    pub patterns: RedactionPatterns,
}

/// The object of a write, as the view had it.
pub(super) struct Target {
    pub address: Option<Address>,
    pub revision: Option<u64>,
    pub wanted: Option<Wanted>,
}

pub(super) struct Fenced {
    /// None for a prune.
    unit: Option<UnitId>,
    fences: Vec<Fence>,
    pub deadline: Duration,
}

enum Fence {
    /// The table has every write up to this revision.
    Reaches(Address, u64),
    /// The object no longer has this revision. A delete tells no revision to wait for.
    Leaves(Address, Option<u64>),
}

impl Fence {
    fn is_passed(&self, view: &View) -> bool {
        match self {
            Self::Reaches(address, _) | Self::Leaves(address, _) if view.is_cut_off(address) => true,
            Self::Reaches(address, revision) => view.has_reached(address, *revision),
            Self::Leaves(address, revision) => view.object(address).map(Object::revision) != *revision,
        }
    }
}

impl Controller {
    /// Takes the results of an [`Effect::Write`](crate::Effect::Write), one for each step.
    pub fn finished(&mut self, batch: BatchId, results: Vec<StepResult>) {
        match self.in_flight.remove(&batch) {
            Some(InFlight::UnitRun(pass)) => self.conclude(pass, results),
            Some(InFlight::Prune(address, revision)) => match results.into_iter().next() {
                Some(Ok(_)) => self.fence(None, vec![Fence::Leaves(address, Some(revision))]),
                Some(Err(failure)) => self.fail_prune(&address, failure),
                None => {}
            },
            None => {}
        }
    }

    /// Ends a batch that was not run, as if it had gone well.
    pub fn discarded(&mut self, batch: BatchId) {
        self.finished(batch, Vec::new());
    }

    pub(super) fn conclude(&mut self, mut pass: UnitRun, results: Vec<StepResult>) {
        let (id, now) = (pass.unit, self.queue.now());
        let mut rejected_writes =
            self.units.get_mut(id).map(|unit| std::mem::take(&mut unit.rejected_writes)).unwrap_or_default();
        let (mut fences, mut was_cut_short) = (Vec::new(), false);
        let has_written = !pass.sent.is_empty() || !pass.bindings.is_empty();
        let mut results = results.into_iter();
        for (sent, result) in std::mem::take(&mut pass.sent).into_iter().zip(&mut results) {
            fences.extend(self.remember(id, &sent.target, &result));
            let outcome = &mut pass.outcomes[sent.action];
            let mut failure = match result {
                Ok(written) => {
                    let has_changed_it = written.as_ref().map(Object::revision) != sent.target.revision;
                    // An object with no table is never read back, so Reeve can't tell if the write was undone.
                    if has_changed_it && sent.target.address.is_some() {
                        self.recent_writes.note(sent.attempt, written.as_ref(), now);
                    }
                    continue;
                }
                Err(failure) => failure,
            };
            sent.patterns.redact(&mut failure.message);
            failure.message = self.redact(failure.message);
            (outcome.code, outcome.message) = (failure.code, failure.message.clone());
            was_cut_short |= failure.code == Code::Skipped;
            if failure.code != Code::Skipped {
                let key = (outcome.target.clone(), pass.repeats[sent.action]);
                let before = rejected_writes.get(&key).map(|rejected| rejected.backoff).unwrap_or_default();
                rejected_writes
                    .insert(key, RejectedWrite { write: sent.digest, failure, backoff: before.after_failure(now) });
            }
        }
        for (target, result) in pass.bindings.iter().zip(results) {
            fences.extend(self.conclude_binding(id, target, result));
        }
        self.fail_undone(&mut pass);
        let actions = pass.outcomes.iter().zip(&pass.repeats);
        let failures = actions.filter(|(outcome, _)| !outcome.code.is_success());
        let failures: Vec<_> =
            failures.map(|(outcome, repeats)| (outcome, (outcome.target.clone(), *repeats))).collect();
        let rejected_writes: BTreeMap<_, _> =
            failures.iter().filter_map(|(_, key)| rejected_writes.remove_entry(key)).collect();

        let is_forgiven =
            |key| rejected_writes.get(key).is_some_and(|rejected| rejected.backoff.failures() <= RACES_FORGIVEN);
        // An orderer may have an action skipped for a later one, so the first failure need not be a cause.
        match failures.iter().find(|(outcome, _)| outcome.code != Code::Skipped).or(failures.first()) {
            Some((outcome, key)) if outcome.code == Code::Stale && is_forgiven(key) => {}
            Some((Outcome { verb, target, message, .. }, _)) => {
                let error = format!("{verb} {target}: {message}");
                self.report(id, &pass.payload, UnitResult { state: ChildState::Failed, summary: pass.summary, error });
            }
            None => self.report(
                id,
                &pass.payload,
                UnitResult { state: ChildState::Done, summary: pass.summary, error: String::new() },
            ),
        }

        if let Some(unit) = self.units.get_mut(id) {
            if let Some(retry) =
                rejected_writes.values().map(|rejected| rejected.backoff.until).filter(|due| *due > now).min()
            {
                self.queue.wake_at(id, retry);
            }
            // The plugin gets to see each new failure, which it may want to put in a status. And a
            // write that was ordered after a failing one gets out only while that one is backed off.
            if was_cut_short || (!failures.is_empty() && unit.last != pass.outcomes) {
                self.queue.note_cause(id, Cause::FailedWrite);
                self.queue.wake_at(id, now + PACE);
            }
            if has_written {
                let paced_until = unit.paced_until.map_or(now, |until| until.max(now)) + PACE;
                unit.paced_until = Some(paced_until);
                self.queue.rest_until(id, paced_until.saturating_sub(BURST));
            }
            (unit.last, unit.rejected_writes) = (pass.outcomes, rejected_writes);
        }
        self.fence(Some(id), fences);
    }

    fn conclude_binding(&mut self, unit: UnitId, target: &Target, result: StepResult) -> Option<Fence> {
        let Err(failure) = result else { return self.remember(unit, target, &result) };
        self.queue.wake_at(unit, self.queue.now() + REBIND_AFTER);
        // The change that made it stale wakes the unit.
        if failure.code != Code::Stale {
            let object = self.view.reference(target.address.as_ref()?);
            let warning = format!("signing the ownership mark of {object}: {}", self.redact(failure.message));
            self.effects.push(Effect::Warn(warning));
        }
        None
    }

    /// An action that keeps being undone has not succeeded until a write of it lasts.
    fn fail_undone(&mut self, pass: &mut UnitRun) {
        let now = self.queue.now();
        for (outcome, repeats) in pass.outcomes.iter_mut().zip(&pass.repeats) {
            let key = ActionKey::new(pass.unit, &outcome.target, *repeats);
            if let Some(due) = self.recent_writes.held_until(key, now) {
                self.queue.wake_at(pass.unit, due);
            }
            if let Some(due) = self.recent_writes.in_doubt_until(key, now).filter(|_| outcome.code.is_success()) {
                let failure = RecentWrites::failure();
                outcome.code = failure.code;
                outcome.message = failure.message;
                self.queue.wake_at(pass.unit, due);
            }
        }
    }

    /// Releases the unit once the view has passed all of these.
    fn fence(&mut self, unit: Option<UnitId>, mut fences: Vec<Fence>) {
        fences.retain(|fence| !fence.is_passed(&self.view));
        if !fences.is_empty() {
            self.fenced.push(Fenced { unit, fences, deadline: self.queue.now() + FENCE_TIMEOUT });
        } else if let Some(unit) = unit {
            self.queue.release(unit);
        }
    }

    /// Notes what a write left, and returns what the view must show before its unit runs again.
    fn remember(&mut self, unit: UnitId, sent: &Target, result: &StepResult) -> Option<Fence> {
        let address = sent.address.clone()?;
        self.last_applied.remove(&address);
        let Some(written) = result.as_ref().ok()? else { return Some(Fence::Leaves(address, sent.revision)) };
        let fence = Fence::Reaches(address.clone(), written.revision());
        self.keep_written(unit, &address, written);
        // The change would wake it anyway, unless someone undoes it between two snapshots.
        if sent.revision != Some(written.revision()) {
            let cause = self.queue.take_cause(unit).filter(|cause| *cause != Cause::Changed(address.clone()));
            self.queue.wake_for(unit, cause.unwrap_or(Cause::OwnWrite));
        }
        if let Some(wanted) = sent.wanted {
            self.last_applied.insert(address, LastApplied { revision: written.revision(), wanted });
        }
        Some(fence)
    }

    pub(super) fn lift_fences(&mut self) {
        let now = self.queue.now();
        let is_lifted = |fenced: &mut Fenced| {
            while fenced.fences.pop_if(|fence| fence.is_passed(&self.view)).is_some() {}
            fenced.fences.is_empty() || fenced.deadline <= now
        };
        for unit in self.fenced.extract_if(.., is_lifted).filter_map(|fenced| fenced.unit) {
            self.queue.release(unit);
        }
    }
}
