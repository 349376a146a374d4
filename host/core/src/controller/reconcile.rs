//! Runs one unit: calls the plugin, checks its answer, and sends what the answer needs written.

use std::{sync::Arc, time::Duration};

use reeve_contract::{Answer, ChildState, Work};

use super::{Controller, InFlight, conclude::UnitRun, plan::WritePlan};
use crate::{
    Guest, HookError, Input, InvalidAnswer, ReplayInput,
    actions::validate::{ValidAction, validate},
    controller::{
        queue::Cause,
        units::{MAX_DEPTH, Run, Unit, check_named},
    },
    view::{
        Body, View,
        children::{UnitId, UnitResult},
        reader::{CallReads, Reader},
        reads::Read,
    },
};

/// A run costs in proportion to the children that it names, so a large parent rests between runs
/// and takes a burst of changes in one.
const REST_PER_CHILD: Duration = Duration::from_micros(20);
/// A run that adds a few children looks through the rest. With no rest, a burst of such runs would keep them all waiting.
const REST_PER_EARLIER_CHILD: Duration = Duration::from_micros(1);
/// Keeps `revisit_after` from making a busy loop.
const SOONEST_REVISIT: Duration = Duration::from_millis(100);
/// No event says that an object without the watched labels has changed or gone.
const REVISIT_UNWATCHED: Duration = Duration::from_secs(30);

impl Controller {
    pub(super) fn reconcile(&mut self, guest: &mut dyn Guest, id: UnitId, now_ms: u64) {
        let Some(unit) = self.units.get_mut(id) else { return };
        unit.complete = false;
        let cause = self.queue.take_cause(id);
        // A call that is made again, with what it lacked, is still the same run.
        let resumed = unit.last_run.take().filter(|_| unit.suspended).map(|run| run.cause);
        unit.last_run = Some(Run { cause: resumed.or(cause).unwrap_or(Cause::Timer), unix_ms: now_ms });
        let is_fetching = |address: &_| matches!(self.view.bodies.get(address), Some(Body::Fetching(_)));
        while unit.awaited.pop_if(|address| !is_fetching(address)).is_some() {}
        if !unit.awaited.is_empty() {
            return self.queue.release(id);
        }

        unit.suspended = false;
        let (payload, depth) = (unit.payload.clone(), unit.path.0.len());
        let (work, reader) = prepare(unit, &self.view, now_ms);
        let result = guest.reconcile(reader.clone(), work);
        let mut record = reader.take_reads();
        // Otherwise the next change to the view would copy it.
        drop(reader);

        if let Some(why) = record.failed_fetch.take() {
            // Its bodies would keep the namespace full for other units. It fetches them again after its backoff.
            record.reads.retain(|read| !matches!(read, Read::Body(_)));
            return self.fail_call(id, &payload, why, record, guest.last_took());
        }
        if record.waiting {
            return self.suspend(id, record);
        }
        let result = result.map_err(HookError::Call).and_then(|answer| Ok(self.check(answer, depth)?));
        let result = result.map_err(|error| error.redacted(|text| self.redact(text)));
        if let Some(unit) = self.units.get(id) {
            guest.ended(result.as_ref().err(), &|| {
                let (work, reader) = prepare(unit, &self.view, now_ms);
                ReplayInput { input: Input::Reconcile(work), host: Some(reader), view: Some(self.view.clone()) }
            });
        }
        match result {
            Ok((answer, actions)) => self.carry_out(id, payload, answer, actions, record, now_ms),
            Err(error) => self.fail_call(id, &payload, error.to_string(), record, guest.last_took()),
        }
    }

    fn check(&self, mut answer: Answer, depth: usize) -> Result<(Answer, Vec<ValidAction>), InvalidAnswer> {
        if depth == MAX_DEPTH && !answer.children.is_empty() {
            return Err(InvalidAnswer(format!("units may nest {MAX_DEPTH} deep at most")));
        }
        check_named(&mut answer.children)?;
        if answer.actions.iter().any(|action| action.options.orphan_with.is_some_and(|at| at >= depth - 1)) {
            return Err("`orphanWith` must be a position among the unit's parents".into());
        }
        let actions = validate(std::mem::take(&mut answer.actions), self.rights())?;
        Ok((answer, actions))
    }

    fn carry_out(
        &mut self,
        id: UnitId,
        payload: Arc<[u8]>,
        answer: Answer,
        actions: Vec<ValidAction>,
        mut record: CallReads,
        now_ms: u64,
    ) {
        let Some(plan) = self.plan(id, actions, &mut record, now_ms) else { return self.suspend(id, record) };
        let (now, complete) = (self.queue.now(), answer.complete && record.failed_read.is_none());
        let earlier_children = self.units.get(id).map_or(0, |unit| unit.children.len());
        for (rest, children) in [(REST_PER_CHILD, answer.children.len()), (REST_PER_EARLIER_CHILD, earlier_children)] {
            self.queue.rest_until(id, now + rest * u32::try_from(children).unwrap_or(u32::MAX));
        }
        if let Some(delay) = answer.revisit_after {
            self.queue.wake_at(id, now.saturating_add(delay.max(SOONEST_REVISIT)));
        }
        if plan.has_met_unwatched {
            self.queue.wake_at(id, now + REVISIT_UNWATCHED);
        }
        self.set_planned(id, plan.drafts);
        self.set_reads(id, record.reads.into_iter().collect());
        self.set_claims(id, plan.claims);
        self.set_children(id, answer.children, complete);
        self.last_applied.extend(plan.last_applied);
        if let Some(unit) = self.units.get_mut(id) {
            (unit.complete, unit.call_backoff) = (complete, Default::default());
            if !plan.steps.is_empty() {
                unit.last_write.clone_from(&unit.last_run);
            }
        }
        let WritePlan { outcomes, repeats, mut steps, sent, bindings, .. } = plan;
        let (binding_steps, bindings): (Vec<_>, Vec<_>) = bindings.into_iter().unzip();
        steps.extend(binding_steps);
        let pass = UnitRun { unit: id, payload, summary: answer.summary, outcomes, repeats, sent, bindings };
        if steps.is_empty() {
            self.conclude(pass, Vec::new());
        } else {
            self.send(steps, InFlight::UnitRun(pass));
        }
    }

    /// Drops the answer, and runs the unit again when what it lacked has come. So a plugin never
    /// reports as unavailable what is merely on its way.
    fn suspend(&mut self, id: UnitId, mut record: CallReads) {
        self.read_ahead(id, &mut record.reads);
        let awaited = self.fetch_for(&record.reads);
        self.set_reads(id, record.reads.into_iter().collect());
        if let Some(unit) = self.units.get_mut(id) {
            (unit.awaited, unit.suspended) = (awaited, true);
        }
        self.queue.release(id);
    }

    /// Nothing is written or pruned for a failed call, and the unit keeps its children.
    fn fail_call(&mut self, id: UnitId, payload: &Arc<[u8]>, error: String, record: CallReads, took: Duration) {
        self.set_planned(id, Vec::new());
        self.set_reads(id, record.reads.into_iter().collect());
        if let Some(unit) = self.units.get_mut(id) {
            unit.call_backoff = unit.call_backoff.after_failed_call(self.queue.now(), took);
            self.queue.wake_at(id, unit.call_backoff.until);
        }
        self.report(id, payload, UnitResult { state: ChildState::Failed, summary: Vec::new(), error });
        self.queue.release(id);
    }
}

fn prepare(unit: &Unit, view: &Arc<View>, now_ms: u64) -> (Work, Arc<Reader>) {
    let mut parents: Vec<_> = unit.path.0.iter().map(|key| key.to_string()).collect();
    let named = reeve_contract::Unit { key: parents.pop().unwrap_or_default(), payload: unit.payload.to_vec() };
    let reader = Reader::new(view.clone(), unit.children.clone(), now_ms);
    (Work { parents, unit: named, last: unit.last.clone() }, reader.into())
}
