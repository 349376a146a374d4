//! Decides, for each action, whether it needs a write, which, and under what guard.

use std::collections::{HashMap, HashSet};

use reeve_contract::{Action, Code, Kind, OWNER_ANNOTATION, ObjectRef, Outcome, Verb};
use serde_json::{Value, json};

use super::{
    Controller,
    conclude::{Sent, Target},
    undone::{ActionKey, Attempt, RecentWrites},
};
use crate::{
    Failure, Guard, Name, Object, Operation, Shape, Step, SyncState, Write,
    access::REVIEW,
    actions::{planned::Draft, validate::ValidAction},
    controller::units::Unit,
    ownership::{Ownership, Proof, Revisions, Signing, Subject, complete_mark, strip_mark},
    secrets::redact::RedactionPatterns,
    store::compare::{self, Digest},
    view::{Address, Body, Unready, children::UnitId, reader::CallReads, reads::Read},
};

/// An applied object is known to be as its unit wants it, for as long as it keeps this revision.
#[derive(Clone, Copy)]
pub(super) struct LastApplied {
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
pub(super) struct WritePlan {
    /// One for each action. Those that are sent read `Done` until their results say otherwise.
    pub outcomes: Vec<Outcome>,
    /// One for each action: how many earlier ones have its target.
    pub repeats: Vec<usize>,
    pub steps: Vec<Step>,
    /// One for each step.
    pub sent: Vec<Sent>,
    /// In a dry run, one for each step.
    pub drafts: Vec<Draft>,
    /// The patches that bind the marks of unchanged objects to their UIDs.
    pub bindings: Vec<(Step, Target)>,
    pub claims: Vec<Address>,
    pub last_applied: Vec<(Address, LastApplied)>,
    /// The target of some action exists without the watched labels.
    pub has_met_unwatched: bool,
}

/// How a unit came by an object that it applies.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Claim {
    /// It is absent, or bears a mark that is bound to it.
    Plain,
    /// Its mark is ours, but is not yet bound to its UID.
    Unbound,
    Adoption,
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
    record: &'a mut CallReads,
    now_ms: u64,
    plan: WritePlan,
    /// For each action so far, the step that carries it out.
    step_of: Vec<Option<usize>>,
    /// Bodies wanted only to compare with, which are not kept once the plan is made.
    compared: Vec<Address>,
}

impl Controller {
    /// Adds the actions' targets to the unit's reads. Returns none if something must be waited for.
    pub(super) fn plan(
        &self,
        id: UnitId,
        actions: Vec<ValidAction>,
        record: &mut CallReads,
        now_ms: u64,
    ) -> Option<WritePlan> {
        let unit = self.units.get(id)?;
        let mut planner = Planner {
            controller: self,
            id,
            unit,
            record,
            now_ms,
            plan: WritePlan::default(),
            step_of: Vec::new(),
            compared: Vec::new(),
        };
        planner.plan.repeats = count_repeats(actions.iter().map(|valid| &valid.action.target));
        actions.into_iter().for_each(|action| planner.add(action));
        if planner.record.waiting {
            planner.record.reads.extend(planner.compared.into_iter().map(Read::Body));
            return None;
        }
        let WritePlan { steps, bindings, .. } = &mut planner.plan;
        // Two writes to one object would race, and the other one wakes the unit again.
        let written: HashSet<_> = steps.iter().map(|step| &step.write.target).collect();
        bindings.retain(|(binding, _)| !written.contains(&binding.write.target));
        Some(planner.plan)
    }
}

fn count_repeats<'a>(targets: impl Iterator<Item = &'a ObjectRef>) -> Vec<usize> {
    let mut seen = HashMap::new();
    targets.map(|target| *seen.entry(target).and_modify(|repeats| *repeats += 1).or_insert(0)).collect()
}

impl<'a> Planner<'a> {
    fn add(&mut self, valid: ValidAction) {
        let (verb, target) = (valid.action.verb, valid.action.target.clone());
        let next_step = self.plan.steps.len();
        let result = self.try_to_send(valid);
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

    fn try_to_send(&mut self, ValidAction { mut action, version }: ValidAction) -> Result<(), Unsent> {
        let view = &self.controller.view;
        let address = view.address(&action.target);
        let live = match &address {
            Some(address) => self.live(address, action.verb)?,
            None => None,
        };
        let mut wanted = None;
        let operation = match &address {
            // There is no table where the plugin can do no more than create.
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
        if let Some(rejected) = self.unit.rejected_writes.get(&(write.target.clone(), repeats))
            && rejected.write == digest
            && rejected.backoff.until > self.controller.queue.now()
        {
            return Err(Unsent::Failed(rejected.failure.clone()));
        }
        let attempt = self.attempt(&write, action.verb, content, address.as_ref())?;
        let after = earlier().filter_map(|at| self.step_of[at]).collect();
        let patterns = self.secrets_in(&write, action.verb);
        let step = Step { write, after, exact: action.options.exact };
        // No server stores a review, so creating one is no change.
        if self.controller.dry_run.is_some() && step.write.target.kind != REVIEW {
            let whole = address.as_ref().and_then(|address| view.body(address).ok());
            self.plan.drafts.push(self.draft(&step, action.verb, live.map(|live| whole.unwrap_or(live))));
        }
        let target = Target { address, revision, wanted };
        self.plan.sent.push(Sent { action: self.plan.outcomes.len(), digest, target, attempt, patterns });
        self.plan.steps.push(step);
        Ok(())
    }

    /// The object that a write would meet. Where a narrowed table can't say enough of it, it is fetched.
    fn live(&mut self, address: &Address, verb: Verb) -> Result<Option<&'a Object>, Unsent> {
        let view = &self.controller.view;
        let (selection, listed) = (view.selection(address.table), view.object(address));
        let is_known = match listed {
            Some(listed) => !selection.is_on_demand() || listed.body().contains(OWNER_ANNOTATION),
            None => selection.labels.is_empty(),
        };
        if is_known || verb == Verb::Create {
            return Ok(listed);
        }
        self.record.reads.insert(Read::Object(address.clone()));
        view.table_at(address.table, address.name.namespace())?;
        if listed.is_none() && matches!(view.bodies.get(address), Some(Body::Gone)) {
            self.compared.push(address.clone());
            return Ok(None);
        }
        let fetched = self.fetched(address)?;
        self.plan.has_met_unwatched |= listed.is_none();
        match listed {
            // The plugin has not seen this version, and the table is about to bring it.
            Some(listed) if listed.revision() < fetched.revision() => Err(Unsent::Waiting),
            None if verb != Verb::Apply => {
                Err(failed(Code::Refused, format!("it is not among the objects with the labels {}", selection.labels)))
            }
            _ => Ok(Some(fetched)),
        }
    }

    /// An object without the watched labels would never be seen again, or pruned.
    fn check_labels(&self, address: &Address, body: &Value) -> Result<(), Unsent> {
        let labels = &self.controller.view.selection(address.table).labels;
        match labels.matches_with(|key| body["metadata"]["labels"][key].as_str()) {
            true => Ok(()),
            false => Err(failed(Code::Refused, format!("it lacks the labels {labels}, which the plugin watches"))),
        }
    }

    /// Fails while a write that keeps being undone is backed off.
    fn attempt(
        &self,
        write: &Write,
        verb: Verb,
        content: Digest,
        address: Option<&Address>,
    ) -> Result<Attempt, Unsent> {
        let Controller { view, recent_writes, queue, .. } = self.controller;
        let key = ActionKey::new(self.id, &write.target, self.plan.repeats[self.plan.outcomes.len()]);
        let live = address.and_then(|address| view.body(address).ok().or(view.object(address)));
        let is_redo = recent_writes.was_undone(key, content, live, queue.now());
        if is_redo && recent_writes.held_until(key, queue.now()).is_some() {
            return Err(Unsent::Failed(RecentWrites::failure()));
        }
        // A patch of a Secret is not kept, and its table has nothing to compare it with.
        let is_comparable = verb == Verb::Patch && address.is_some() && !write.target.kind.is(&Kind::SECRET);
        let patch = write.operation.body().filter(|_| is_comparable).cloned();
        Ok(Attempt { key, verb, content, patch, is_redo })
    }

    fn draft(&self, step: &Step, verb: Verb, live: Option<&Object>) -> Draft {
        let (name, rights) = (Name::of(&step.write.target), self.controller.rights());
        match rights.on(&step.write.target.kind, verb.into()).ok().filter(|_| self.controller.wants_details(self.id)) {
            Some(rights) => Draft::detailed(step, live, &rights.secret_paths(&name).collect::<Vec<_>>()),
            None => Draft::bare(step, live.is_some()),
        }
    }

    fn secrets_in(&self, write: &Write, verb: Verb) -> RedactionPatterns {
        let (mut patterns, name) = (RedactionPatterns::default(), Name::of(&write.target));
        let rights = self.controller.rights().on(&write.target.kind, verb.into());
        let mut paths = rights.into_iter().flat_map(|rights| rights.secret_paths(&name)).peekable();
        if let (Some(body), Some(_)) = (write.operation.body(), paths.peek()) {
            patterns.collect(body.clone(), paths);
        }
        patterns
    }

    fn decide(
        &mut self,
        action: &mut Action,
        address: &Address,
        live: Option<&'a Object>,
        wanted: &mut Option<Wanted>,
    ) -> Result<Operation, Unsent> {
        self.record.reads.insert(Read::Object(address.clone()));
        let claim = if action.verb == Verb::Apply { self.claim(action, address, live) } else { Ok(Claim::Plain) };
        let is_absent =
            *self.controller.view.table_at(address.table, address.name.namespace())?.sync() == SyncState::Absent;
        match (action.verb, live) {
            (Verb::Delete, _) if live.is_none_or(|live| live.meta().deleting) => Err(Unsent::Unchanged),
            (Verb::Delete, _) if self.record.failed_read.is_none() && self.controller.is_pending_deletion(address) => {
                self.record.reads.insert(Read::Held(address.clone()));
                Err(failed(Code::Skipped, "held back by the deletion guard"))
            }
            (Verb::Delete, _) => self.unless_in_doubt(Operation::Delete),
            _ if is_absent => {
                Err(failed(Code::Missing, format!("the source or the CRD of {} is absent", action.target.kind)))
            }
            (Verb::Create, Some(_)) => Err(failed(Code::Exists, "it already exists")),
            (Verb::Create, None) => {
                self.check_labels(address, &action.body).map(|()| Operation::Create { body: action.body.take() })
            }
            (Verb::Patch, None) => Err(failed(Code::Missing, "it does not exist")),
            (Verb::Patch, Some(live)) => self.patch(action.body.take(), address, live),
            (Verb::Apply, _) => {
                let claim = claim?;
                if self.record.failed_read.is_some() {
                    action.options.exact.clear();
                }
                self.controller.owner.stamp(&mut action.body, &action.target, &self.unit.path, &action.options);
                self.check_labels(address, &action.body)?;
                let fixed: Vec<_> =
                    action.options.recreate.iter().map(|path| (path, action.body.pointer(path))).collect();
                let body = compare::digest(&(&action.body, &action.options.exact));
                let wanted = *wanted.insert(Wanted { body, fixed: compare::digest(&fixed) });
                self.apply(action, address, live, wanted, claim)
            }
        }
    }

    fn unless_in_doubt(&self, removal: Operation) -> Result<Operation, Unsent> {
        self.record
            .failed_read
            .as_ref()
            .map_or(Ok(removal), |failed_read| Err(failed(Code::Skipped, format!("held back, because {failed_read}"))))
    }

    /// Takes the object for this unit if it may have it.
    fn claim(&mut self, action: &Action, address: &Address, live: Option<&Object>) -> Result<Claim, Unsent> {
        let Controller { claims, units, .. } = self.controller;
        let claimant = claims.get(address).filter(|id| **id != self.id).and_then(|id| units.get(*id));
        let ownership = live.map(|live| self.controller.ownership(&action.target, &live.meta())).transpose()?;
        // This unit, or a descendant that it no longer has, or one that is done with the object.
        let is_free = |path| units.nearest(path) == Some(self.id) || self.controller.has_let_go(path);
        let rival = match &ownership {
            _ if claimant.is_some() => claimant.map(|unit| &unit.path),
            Some(Ownership::Ours(mark, _)) if !is_free(&mark.unit) => Some(&mark.unit),
            _ => None,
        };
        if let Some(rival) = rival {
            self.record.reads.insert(Read::Contested(address.clone()));
            return Err(failed(Code::Foreign, format!("it belongs to the unit {rival}")));
        }
        let claim = match ownership {
            None | Some(Ownership::Ours(_, Proof::Bound)) => Claim::Plain,
            Some(Ownership::Ours(..)) => Claim::Unbound,
            Some(Ownership::Theirs(_)) if action.options.adopt => Claim::Adoption,
            Some(Ownership::Theirs(whose)) => return Err(failed(Code::Foreign, format!("it exists, and {whose}"))),
        };
        self.plan.claims.push(address.clone());
        Ok(claim)
    }

    fn apply(
        &mut self,
        action: &mut Action,
        address: &Address,
        live: Option<&'a Object>,
        wanted: Wanted,
        claim: Claim,
    ) -> Result<Operation, Unsent> {
        let (body, options, target) = (action.body.take(), &action.options, &action.target);
        let supersede = if claim == Claim::Adoption { options.supersede.clone() } else { Vec::new() };
        let Some(live) = live else {
            return Ok(Operation::Apply { body: self.signed(body, target, None)?, supersede });
        };
        let is_dry_run = self.controller.dry_run.is_some();
        let is_as_wanted = |live: &Object, current: &Value| {
            compare::holds(current, &body)
                && compare::surplus(current, &body, &options.exact).is_none()
                && compare::additions(current, &body, live.overwritten()).is_empty()
        };
        let needs_recreating =
            |current: &Value| options.recreate.iter().any(|it| compare::differs_at(current, &body, it));
        let agrees = |summary: Object| {
            let mut current = summary.value();
            strip_mark(&mut current);
            !needs_recreating(&current) && is_as_wanted(&summary, &current)
        };
        let is_unchanged = match self.controller.last_applied.get(address).filter(|it| it.revision == live.revision()) {
            Some(last_applied) if last_applied.wanted == wanted => true,
            // A dry run needs the live body, to show what would change.
            Some(last_applied) if last_applied.wanted.fixed == wanted.fixed && !is_dry_run => false,
            _ if claim != Claim::Adoption && self.controller.summarized(address, live, &body).is_some_and(agrees) => {
                self.plan.last_applied.push((address.clone(), LastApplied { revision: live.revision(), wanted }));
                true
            }
            _ => {
                let whole = self.whole(address, live)?;
                let mut current = whole.value();
                strip_mark(&mut current);
                if needs_recreating(&current) {
                    return self.unless_in_doubt(Operation::Recreate { body: self.signed(body, target, None)? });
                }
                let is_as_wanted = is_as_wanted(whole, &current);
                if is_as_wanted && claim != Claim::Adoption {
                    self.plan.last_applied.push((address.clone(), LastApplied { revision: whole.revision(), wanted }));
                }
                is_as_wanted
            }
        };
        // An adopted object may look just as it should, down to a mark that someone has forged.
        if !is_unchanged || claim == Claim::Adoption {
            return Ok(Operation::Apply { body: self.signed(body, target, Some(live))?, supersede });
        }
        if claim == Claim::Unbound && !is_dry_run {
            self.bind_mark(body, address, live, wanted)?;
        }
        Err(Unsent::Unchanged)
    }

    /// Completes the mark of a body that is about to be written to `live`, or with none, to a new object.
    fn signed(&self, mut body: Value, target: &ObjectRef, live: Option<&Object>) -> Result<Value, Unready> {
        let signing = self.controller.key_for(&target.kind)?.map(|key| {
            let subject = live.map_or(Subject::CreatedAt(self.now_ms / 1000), |live| Subject::Uid(live.meta().uid));
            Signing { key, subject }
        });
        let (plugin, policy) = (self.controller.plugin_revision.as_deref(), self.unit.policy_revision.as_deref());
        complete_mark(&mut body, Revisions { plugin, policy }, signing);
        Ok(body)
    }

    /// Only the mark is written, since an object such as a Pod may refuse the apply that made it.
    fn bind_mark(&mut self, body: Value, address: &Address, live: &Object, wanted: Wanted) -> Result<(), Unready> {
        let view = &self.controller.view;
        let target = view.reference(address);
        let mark = self.signed(body, &target, Some(live))?["metadata"]["annotations"][OWNER_ANNOTATION].take();
        let write = Write {
            target,
            version: view.rights.collection(address.table).version.clone(),
            guard: live.meta().into(),
            operation: Operation::Patch { patch: json!({"metadata": {"annotations": {OWNER_ANNOTATION: mark}}}) },
        };
        let target = Target { address: Some(address.clone()), revision: Some(live.revision()), wanted: Some(wanted) };
        self.plan.bindings.push((Step { write, after: Vec::new(), exact: Vec::new() }, target));
        Ok(())
    }

    fn patch(&mut self, patch: Value, address: &Address, live: &'a Object) -> Result<Operation, Unsent> {
        let is_of_metadata = patch.as_object().is_some_and(|fields| fields.keys().all(|field| field == "metadata"));
        let holds_metadata = self.controller.view.selection(address.table).shape == Shape::Uncut;
        let current = if is_of_metadata && holds_metadata { live } else { self.whole(address, live)? }.value();
        if compare::changes(&current, &patch) { Ok(Operation::Patch { patch }) } else { Err(Unsent::Unchanged) }
    }

    fn whole(&mut self, address: &Address, live: &'a Object) -> Result<&'a Object, Unready> {
        if self.controller.view.holds_bodies(address.table) { Ok(live) } else { self.fetched(address) }
    }

    fn fetched(&mut self, address: &Address) -> Result<&'a Object, Unready> {
        self.compared.push(address.clone());
        self.controller.view.body(address).inspect_err(|_| {
            // So that the unit runs again when the fetch is next tried.
            self.record.reads.insert(Read::Body(address.clone()));
        })
    }
}
