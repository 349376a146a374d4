//! Decides, for each action, whether it needs a write, which, and under what guard.

use std::collections::HashMap;

use reeve_contract::{Action, Code, ObjectRef, Outcome, Verb};
use serde_json::Value;

use super::{Controller, conclude::Sent};
use crate::{
    Failure, Guard, Name, Object, Operation, Step, SyncState, Write,
    compare::{self, Digest},
    intent::Draft,
    mark::{self, Ownership},
    reader::Record,
    reads::Read,
    redact::Needles,
    units::{Unit, UnitId},
    vet::Vetted,
    view::{Address, Unready},
};

/// An applied object is known to be as its unit wants it, for as long as it keeps this revision.
#[derive(Clone, Copy)]
pub(super) struct Settled {
    pub revision: u64,
    pub wanted: Wanted,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Wanted {
    body: Digest,
    /// The fields that can't change without the object being made again.
    fixed: Digest,
}

#[derive(Default)]
pub(super) struct Plan {
    /// One for each action. Those that are sent read `Done` until their results say otherwise.
    pub outcomes: Vec<Outcome>,
    /// One for each action: how many earlier ones have its target.
    pub repeats: Vec<usize>,
    pub steps: Vec<Step>,
    /// One for each step.
    pub sent: Vec<Sent>,
    /// In a rehearsal, one for each step.
    pub drafts: Vec<Draft>,
    pub claims: Vec<Address>,
    pub settled: Vec<(Address, Settled)>,
}

/// Why an action is not sent.
enum Unsent {
    Unchanged,
    Failed(Failure),
    /// It can't be judged until a table or a body has come.
    Waiting,
}

impl From<Unready> for Unsent {
    fn from(unready: Unready) -> Self {
        match unready {
            Unready::Coming => Self::Waiting,
            Unready::Unavailable(why) => failed(Code::Unavailable, why),
        }
    }
}

fn failed(code: Code, message: impl Into<String>) -> Unsent {
    Unsent::Failed(Failure::new(code, message))
}

struct Planner<'a> {
    controller: &'a Controller,
    id: UnitId,
    unit: &'a Unit,
    record: &'a mut Record,
    plan: Plan,
    /// For each action so far, the step that carries it out.
    step_of: Vec<Option<usize>>,
    /// Bodies wanted only to compare with, which are not kept once the plan is made.
    compared: Vec<Address>,
}

impl Controller {
    /// Adds the actions' targets to the unit's reads. Returns none if something must be waited for.
    pub(super) fn plan(&self, id: UnitId, actions: Vec<Vetted>, record: &mut Record) -> Option<Plan> {
        let unit = self.units.get(id)?;
        let mut planner = Planner {
            controller: self,
            id,
            unit,
            record,
            plan: Plan::default(),
            step_of: Vec::new(),
            compared: Vec::new(),
        };
        planner.plan.repeats = count_repeats(actions.iter().map(|vetted| &vetted.action.target));
        actions.into_iter().for_each(|action| planner.add(action));
        if planner.record.waiting {
            planner.record.reads.extend(planner.compared.into_iter().map(Read::Body));
            return None;
        }
        Some(planner.plan)
    }
}

fn count_repeats<'a>(targets: impl Iterator<Item = &'a ObjectRef>) -> Vec<usize> {
    let mut seen = HashMap::new();
    targets.map(|target| *seen.entry(target).and_modify(|repeats| *repeats += 1).or_insert(0)).collect()
}

impl<'a> Planner<'a> {
    fn add(&mut self, vetted: Vetted) {
        let (verb, target) = (vetted.action.verb, vetted.action.target.clone());
        let next_step = self.plan.steps.len();
        let result = self.try_to_send(vetted);
        self.step_of.push(result.is_ok().then_some(next_step));
        let (code, message) = match result {
            Ok(()) => (Code::Done, String::new()),
            Err(Unsent::Unchanged) => (Code::Unchanged, String::new()),
            Err(Unsent::Failed(failure)) => (failure.code, failure.message),
            Err(Unsent::Waiting) => {
                self.record.waiting = true;
                (Code::Unchanged, String::new())
            }
        };
        self.plan.outcomes.push(Outcome { verb, target, code, message });
    }

    fn try_to_send(&mut self, Vetted { mut action, version }: Vetted) -> Result<(), Unsent> {
        let view = &self.controller.view;
        let address = view.address(&action.target);
        let live = address.as_ref().and_then(|address| view.object(address));
        let mut wanted = None;
        let operation = match &address {
            // Only a kind that the plugin can do no more than create has no table.
            None => Ok(Operation::Create { body: action.body.take() }),
            Some(address) => self.decide(&mut action, address, live, &mut wanted),
        };
        let earlier = || action.options.after.iter().map(|earlier| earlier.0);
        if !matches!(operation, Err(Unsent::Waiting)) && earlier().any(|at| !self.plan.outcomes[at].code.is_success()) {
            return Err(Unsent::Failed(Step::skipped()));
        }
        let guard = live.map_or(Guard::Absent, |live| live.meta().into());
        let write = Write { target: action.target.clone(), version, guard, operation: operation? };

        let revision = live.map(Object::revision);
        let content = wanted.map_or_else(|| compare::digest(&write.operation.body()), |wanted: Wanted| wanted.body);
        let digest = compare::digest(&(content, action.verb as u8, revision));
        let repeats = self.plan.repeats[self.plan.outcomes.len()];
        if let Some(penalty) = self.unit.penalties.get(&(write.target.clone(), repeats))
            && penalty.write == digest
            && penalty.backoff.until > self.controller.queue.now()
        {
            return Err(Unsent::Failed(penalty.failure.clone()));
        }
        let after = earlier().filter_map(|at| self.step_of[at]).collect();
        let needles = self.secrets_in(&write, action.verb);
        let step = Step { write, after, exact: action.options.exact };
        if self.controller.rehearsal.is_some() {
            let whole = address.as_ref().and_then(|address| view.body(address).ok());
            self.plan.drafts.push(self.draft(&step, action.verb, live.map(|live| whole.unwrap_or(live))));
        }
        self.plan.sent.push(Sent { action: self.plan.outcomes.len(), digest, address, revision, wanted, needles });
        self.plan.steps.push(step);
        Ok(())
    }

    fn draft(&self, step: &Step, verb: Verb, live: Option<&Object>) -> Draft {
        let (name, rights) = (Name::of(&step.write.target), self.controller.rights());
        match rights.on(&step.write.target.kind, verb.into()).ok().filter(|_| self.controller.wants_details(self.id)) {
            Some(rights) => Draft::detailed(step, live, &rights.secret_paths(&name).collect::<Vec<_>>()),
            None => Draft::bare(step, live.is_some()),
        }
    }

    fn secrets_in(&self, write: &Write, verb: Verb) -> Needles {
        let (mut needles, name) = (Needles::default(), Name::of(&write.target));
        let rights = self.controller.rights().on(&write.target.kind, verb.into());
        let mut paths = rights.into_iter().flat_map(|rights| rights.secret_paths(&name)).peekable();
        if let (Some(body), Some(_)) = (write.operation.body(), paths.peek()) {
            needles.collect(body.clone(), paths);
        }
        needles
    }

    fn decide(
        &mut self,
        action: &mut Action,
        address: &Address,
        live: Option<&'a Object>,
        wanted: &mut Option<Wanted>,
    ) -> Result<Operation, Unsent> {
        self.record.reads.insert(Read::Object(address.clone()));
        let adopting = if action.verb == Verb::Apply { self.claim(action, address, live) } else { Ok(false) };
        let is_absent =
            *self.controller.view.table_at(address.table, address.name.namespace())?.sync() == SyncState::Absent;
        match (action.verb, live) {
            (Verb::Delete, _) if live.is_none_or(|live| live.meta().deleting) => Err(Unsent::Unchanged),
            (Verb::Delete, _) if self.record.doubt.is_none() && self.controller.is_suspect(address) => {
                self.record.reads.insert(Read::Held(address.clone()));
                Err(failed(Code::Skipped, "held back by the deletion guard"))
            }
            (Verb::Delete, _) => self.unless_in_doubt(Operation::Delete),
            _ if is_absent => {
                Err(failed(Code::Missing, format!("the source or the CRD of {} is absent", action.target.kind)))
            }
            (Verb::Create, Some(_)) => Err(failed(Code::Exists, "it already exists")),
            (Verb::Create, None) => Ok(Operation::Create { body: action.body.take() }),
            (Verb::Patch, None) => Err(failed(Code::Missing, "it does not exist")),
            (Verb::Patch, Some(live)) => self.patch(action.body.take(), address, live),
            (Verb::Apply, _) => {
                let adopting = adopting?;
                if self.record.doubt.is_some() {
                    action.options.exact.clear();
                }
                self.controller.owner.stamp(&mut action.body, &action.target, &self.unit.path, action.options.retain);
                let fixed: Vec<_> =
                    action.options.recreate.iter().map(|path| (path, action.body.pointer(path))).collect();
                let body = compare::digest(&(&action.body, &action.options.exact));
                let wanted = *wanted.insert(Wanted { body, fixed: compare::digest(&fixed) });
                self.apply(action, address, live, wanted, adopting)
            }
        }
    }

    fn unless_in_doubt(&self, removal: Operation) -> Result<Operation, Unsent> {
        self.record
            .doubt
            .as_ref()
            .map_or(Ok(removal), |doubt| Err(failed(Code::Skipped, format!("held back, because {doubt}"))))
    }

    /// Takes the object for this unit if it may have it. Returns whether that is an adoption.
    fn claim(&mut self, action: &Action, address: &Address, live: Option<&Object>) -> Result<bool, Unsent> {
        let Controller { owner, claims, units, .. } = self.controller;
        let claimant = claims.get(address).filter(|id| **id != self.id).and_then(|id| units.get(*id));
        let ownership = live.map(|live| owner.ownership(&action.target, &live.meta()));
        // This unit, or a descendant that it no longer has, or one that is done with the object.
        let is_free = |path| units.nearest(path) == Some(self.id) || self.controller.has_let_go(path);
        let rival = match &ownership {
            _ if claimant.is_some() => claimant.map(|unit| &unit.path),
            Some(Ownership::Ours(mark)) if !is_free(&mark.unit) => Some(&mark.unit),
            _ => None,
        };
        if let Some(rival) = rival {
            self.record.reads.insert(Read::Contested(address.clone()));
            return Err(failed(Code::Foreign, format!("it belongs to the unit {rival}")));
        }
        match ownership {
            Some(Ownership::Theirs(whose)) if !action.options.adopt => {
                Err(failed(Code::Foreign, format!("it exists, and {whose}")))
            }
            _ => {
                self.plan.claims.push(address.clone());
                Ok(matches!(ownership, Some(Ownership::Theirs(_))))
            }
        }
    }

    fn apply(
        &mut self,
        action: &mut Action,
        address: &Address,
        live: Option<&'a Object>,
        wanted: Wanted,
        adopting: bool,
    ) -> Result<Operation, Unsent> {
        let (body, options) = (action.body.take(), &action.options);
        let supersede = if adopting { options.supersede.clone() } else { Vec::new() };
        let Controller { edition, rehearsal, .. } = self.controller;
        // Only now, since the edition is never a reason to write.
        let signed = |mut body| {
            mark::sign(&mut body, edition.as_deref());
            body
        };
        let Some(live) = live else { return Ok(Operation::Apply { body: signed(body), supersede }) };
        match self.controller.settled.get(address).filter(|settled| settled.revision == live.revision()) {
            Some(settled) if settled.wanted == wanted => return Err(Unsent::Unchanged),
            // A rehearsal needs the live body, to show what would change.
            Some(settled) if settled.wanted.fixed == wanted.fixed && rehearsal.is_none() => {
                return Ok(Operation::Apply { body: signed(body), supersede });
            }
            _ => {}
        }
        let whole = self.whole(address, live)?;
        let mut current = whole.value();
        mark::sign(&mut current, None);
        if options.recreate.iter().any(|path| compare::differs_at(&current, &body, path)) {
            return self.unless_in_doubt(Operation::Recreate { body: signed(body) });
        }
        if compare::holds(&current, &body) && compare::surplus(&current, &body, &options.exact).is_none() {
            self.plan.settled.push((address.clone(), Settled { revision: whole.revision(), wanted }));
            return Err(Unsent::Unchanged);
        }
        Ok(Operation::Apply { body: signed(body), supersede })
    }

    fn patch(&mut self, patch: Value, address: &Address, live: &'a Object) -> Result<Operation, Unsent> {
        let is_of_metadata = patch.as_object().is_some_and(|fields| fields.keys().all(|field| field == "metadata"));
        let current = if is_of_metadata { live } else { self.whole(address, live)? }.value();
        if compare::changes(&current, &patch) { Ok(Operation::Patch { patch }) } else { Err(Unsent::Unchanged) }
    }

    fn whole(&mut self, address: &Address, live: &'a Object) -> Result<&'a Object, Unready> {
        let view = &self.controller.view;
        if view.holds_bodies(address.table) {
            return Ok(live);
        }
        self.compared.push(address.clone());
        view.body(address).inspect_err(|_| {
            // So that the unit runs again when the fetch is next tried.
            self.record.reads.insert(Read::Body(address.clone()));
        })
    }
}
