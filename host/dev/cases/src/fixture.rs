//! One case's world: the sandboxed plugin under the engine's own controller, over objects in memory.

use std::{
    rc::Rc,
    sync::Arc,
    time::{SystemTime, UNIX_EPOCH},
};

use reeve_contract::{
    AdmissionPhase, KUBERNETES, Kind, Level, Member, Object, ObjectRef, Observation, Purpose, Review, Ruling, Set,
};
use reeve_core::{
    Failure, Fetcher, Guest, HookError, Owner, Resource, Write,
    simulation::{NeverSettles, START_MS, Simulation},
};
use reeve_engine::Loaded;
use reeve_formats::Data;
use reeve_sandbox::Hook;
use serde_json::{Map, Value, json};

use crate::{
    Admit, Authorize, Case, Expect, ExpectedVerdict, Given, Health, Order, Request, expect,
    guest::{Index, Sandboxed, overlay},
};

pub(crate) struct Fixture {
    loaded: Loaded,
    world: Simulation<Sandboxed>,
    /// What a step's own call is told.
    now_ms: u64,
}

/// Why a step has no result that could be expected of it.
#[derive(Debug, thiserror::Error)]
pub enum StepError {
    /// The plugin does not load under the case's settings, for this cause.
    #[error("{0}")]
    Refused(String),
    #[error("given: a {0} has no `metadata.name`")]
    Unnamed(Kind),
    #[error("delete: there is no {0}")]
    NothingToDelete(String),
    #[error("`admit` has no object")]
    NoObject,
    #[error(transparent)]
    NeverSettles(NeverSettles),
    #[error("after a restart, {0}")]
    NeverSettlesAgain(NeverSettles),
    #[error("a second pass should do nothing, but would {0}")]
    SecondPassWrites(Box<Write>),
    #[error("a second pass should do nothing, but would patch the object again: {0}")]
    SecondPassPatches(Value),
    #[error("on its own patch, {0}")]
    SecondPassFails(HookError),
    #[error("{0}: {1}")]
    Write(Box<Write>, Failure),
}

impl Fixture {
    pub(crate) fn new(loaded: Loaded) -> Self {
        let owner = Owner { installation: "reeve".into(), plugin: loaded.paths.name.clone() };
        let guest = Sandboxed { plugin: loaded.plugin.clone(), index: Index::new(), logs: Rc::default() };
        Self { world: Simulation::new(owner, loaded.rights.clone(), guest), loaded, now_ms: START_MS }
    }

    pub(crate) fn take_logs(&self) -> Vec<(Level, String)> {
        self.world.guest.logs.take()
    }

    pub(crate) fn play(&mut self, shared: &[Given], step: &Case) -> Result<Expect, StepError> {
        self.world.writes.clear();
        self.world.guest.index.clone_from(&step.index);
        self.arrange(shared, step)?;
        if let Some(call) = &step.reconcile {
            let (work, children) = call.work();
            let guest = &mut self.world.guest.clone();
            let hook = |host| guest.reconcile(overlay(host, &step.index), work);
            let answer = self.world.reconcile_alone(children, self.now_ms, hook);
            return Ok(answer.map_or_else(|error| Expect::error(&error.to_string()), |answer| Expect::answer(&answer)));
        }
        self.settle()?;
        let said = match step {
            Case { admit: Some(call), .. } => self.admit(call, &step.index)?,
            Case { authorize: Some(call), .. } => self.authorize(call, &step.index),
            Case { request: Some(call), .. } => self.request(call, &step.index)?,
            Case { order: Some(call), .. } => self.order(call),
            Case { health: Some(call), .. } => self.health(call),
            _ => Ok(Expect::default()),
        };
        let objects = self.world.store.objects().map(|(target, object)| (target.to_string(), object.value()));
        Ok(Expect {
            objects: Some(Data(objects.collect())),
            actions: Some(expect::actions(std::mem::take(&mut self.world.writes))),
            problems: Some(self.world.controller().progress().problems),
            ..said.unwrap_or_else(|error| Expect::error(&error.to_string()))
        })
    }

    fn arrange(&mut self, shared: &[Given], step: &Case) -> Result<(), StepError> {
        if let Some(at) = step.at {
            self.now_ms = unix_ms(at);
            self.world.set_clock(self.now_ms);
        }
        for given in shared.iter().chain(&step.given) {
            if given.target.name.is_empty() {
                return Err(StepError::Unnamed(given.target.kind.clone()));
            }
            let is_new = self.world.store.get(&given.target).is_none();
            let body = if is_new { self.whole(given) } else { given.body.clone() };
            match reeve_core::Object::new(body.clone()) {
                Ok(object) if is_new && step.reconcile.is_some() => self.world.store.hold(&given.target, object),
                _ => self.world.store.put(&given.target, &body),
            }
        }
        for name in &step.delete {
            let found = self.world.store.objects().find(|(target, _)| target.to_string() == *name);
            let target = found.ok_or_else(|| StepError::NothingToDelete(name.clone()))?.0.clone();
            self.world.store.delete(&target);
        }
        Ok(())
    }

    /// Runs the plugin until it is done, and then again from a fresh start, which must write nothing.
    fn settle(&mut self) -> Result<(), StepError> {
        self.world.settle().map_err(StepError::NeverSettles)?;
        let mut again = self.world.fork();
        again.guest.logs = Rc::default();
        again.settle().map_err(StepError::NeverSettlesAgain)?;
        again.writes.first().map_or(Ok(()), |write| Err(StepError::SecondPassWrites(write.clone().into())))
    }

    /// As the API server does, it has the object mutated and then validated. A second mutation must be a no-op.
    fn admit(&self, call: &Admit, index: &Index) -> Result<Result<Expect, HookError>, StepError> {
        let mut review = call.review(|given| self.whole(given).to_string()).ok_or(StepError::NoObject)?;
        let resource = self.resource(call, &review);
        if !self.world.controller().rights().decisions().admits(&review, &resource) {
            let subresource = Some(&review.subresource).filter(|it| !it.is_empty()).map(|it| format!("/{it}"));
            let what = format!("{}{}", resource.plural, subresource.unwrap_or_default());
            let why = format!("its description does not admit a {} of {what}", review.operation);
            return Ok(Ok(Expect::with_reason(ExpectedVerdict::NoOpinion, &why)));
        }
        let parse = |object: &Option<String>| object.as_deref().and_then(|it| serde_json::from_str::<Value>(it).ok());
        let rule_in = |phase, review: &Review| self.rule(&as_sent(review, &resource, phase), index);
        let mutates = self.world.controller().rights().may_mutate(&review.target);
        let first_phase = if mutates { AdmissionPhase::Mutate } else { AdmissionPhase::Validate };
        let (mut ruling, patched) = match rule_in(first_phase, &review) {
            Ok(ruled) => ruled,
            Err(error) => return Ok(Err(error)),
        };
        if patched.is_some() {
            review.object = patched;
            let (second, patched_again) = rule_in(first_phase, &review).map_err(StepError::SecondPassFails)?;
            if patched_again.is_some() && parse(&patched_again) != parse(&review.object) {
                return Err(StepError::SecondPassPatches(second.patch.into()));
            }
        }
        if mutates && !ruling.refuses() {
            let last = match rule_in(AdmissionPhase::Validate, &review) {
                Ok((last, _)) => last,
                Err(error) => return Ok(Err(error)),
            };
            ruling.denial = last.denial;
            add_new(&mut ruling.warnings, last.warnings);
            add_new(&mut ruling.results, last.results);
        }
        let (object, results) = (parse(&review.object).map(Data), Some(expect::results(&ruling)));
        Ok(Ok(Expect { object, results, ..Expect::ruling(&ruling) }))
    }

    /// The ruling, and the object as its patch leaves it.
    fn rule(&self, review: &Review, index: &Index) -> Result<(Ruling, Option<String>), HookError> {
        let (guest, rights, mut patched) = (&self.world.guest, self.world.controller().rights(), None);
        let hook =
            |host, review: &Review, _: &mut _| Ok(guest.finish(guest.plugin.admit(overlay(host, index), review))?);
        let try_patch = |ruling: &Ruling| {
            if rights.may_mutate(&review.target) && ruling.denial.is_none() && !ruling.patch.is_empty() {
                patched = Some(reeve_engine::apply_patch(review.object.as_deref(), &ruling.patch)?);
            }
            Ok(())
        };
        let snapshot = self.world.controller().snapshot();
        let ruling = snapshot.admit(self.now_ms, review, &rights.marked_fields(), &mut Vec::new(), hook, try_patch)?;
        Ok((ruling, patched))
    }

    fn resource(&self, call: &Admit, review: &Review) -> Resource {
        let (kind, object) = (&review.target.kind, call.object.as_ref().or(call.old_object.as_ref()));
        let object = object.map(|given| self.whole(given)).unwrap_or_default();
        let version = object["apiVersion"].as_str().and_then(|it| it.rsplit('/').next()).unwrap_or_default();
        let (plural, group) = call.resource.split_once('.').unwrap_or((&call.resource, &kind.group));
        let plural = if plural.is_empty() { kind.plural() } else { plural.into() };
        Resource { group: group.into(), version: version.into(), plural }
    }

    fn authorize(&self, call: &Authorize, index: &Index) -> Result<Expect, HookError> {
        let question = call.question(self.loaded.description.authorizes.first().map_or(KUBERNETES, |it| &it.domain));
        if !self.loaded.rights.decisions().authorizes(&question.domain) {
            return Ok(Expect::with_reason(
                ExpectedVerdict::NoOpinion,
                &format!("it is not asked in the domain {}", question.domain),
            ));
        }
        let guest = &self.world.guest;
        let hook = |host| guest.finish(guest.plugin.authorize(overlay(host, index), &question));
        self.world.controller().snapshot().authorize(self.now_ms, &question, hook).map(|it| Expect::verdict(&it))
    }

    fn request(&mut self, call: &Request, index: &Index) -> Result<Result<Expect, HookError>, StepError> {
        let guest = &self.world.guest;
        let hook = |host| guest.finish(guest.plugin.request(overlay(host, index), &call.request()));
        let handled = match self.world.controller().snapshot().request(self.now_ms, hook) {
            Ok(handled) => handled,
            Err(error) => return Ok(Err(error)),
        };
        for write in handled.writes {
            self.world.store.write(&write).map_err(|failure| StepError::Write(write.clone().into(), failure))?;
            self.world.writes.push(write);
        }
        self.settle()?;
        Ok(Ok(Expect { status: Some(handled.status), body: Some(Data(handled.body)), ..Expect::default() }))
    }

    fn order(&self, Order { objects, deleting }: &Order) -> Result<Expect, HookError> {
        let mut guest = self.world.guest.clone();
        let mut member = |given: &Given| {
            let observes = guest.plugin.hooks().contains(&Hook::Observe);
            let observed = if observes { guest.observe(self.shown(given)?)? } else { Observation::default() };
            Ok(Member { reference: given.target.clone(), entries: observed.entries })
        };
        let members = objects.iter().map(&mut member).collect::<Result<_, HookError>>()?;
        let edges = guest.finish(guest.plugin.order(Set { members, purpose: Purpose::deleting(*deleting) }))?;
        Ok(Expect::edges(edges, &objects.iter().map(|given| &given.target).collect::<Vec<_>>()))
    }

    fn health(&self, call: &Health) -> Result<Expect, HookError> {
        let (Loaded { plugin, rights, .. }, store) = (&self.loaded, self.world.store.clone());
        let host = Fetcher {
            rights: rights.clone(),
            secret_fields: rights.marked_fields(),
            now_ms: self.now_ms,
            fetch: move |target: &ObjectRef, _: Option<&str>| Ok(store.get(target).cloned()),
        };
        let assessment =
            self.world.guest.finish(plugin.health(Arc::new(host), call.probe(self.shown(&call.object)?)))?;
        Ok(Expect::assessment(assessment.as_ref()))
    }

    /// As `order` and `health` get an object: with its secret fields masked.
    fn shown(&self, given: &Given) -> Result<Object, HookError> {
        let object =
            reeve_core::Object::new(self.whole(given)).map_err(|error| HookError::NotCalled(error.to_string()))?;
        Ok(self.loaded.rights.marked_fields().show(&given.target, &object))
    }

    /// In the API version that the plugin asks for, unless the case names one.
    fn whole(&self, given: &Given) -> Value {
        let (description, kind) = (&self.loaded.description, &given.target.kind);
        let used = description.objects.iter().find(|access| access.kind() == *kind).and_then(|it| it.version.as_ref());
        let admitted = description.admits.iter().find(|rule| rule.group == kind.group && rule.version != "*");
        given.whole(used.or(admitted.map(|rule| &rule.version)).map(String::as_str))
    }
}

/// With the fields of `extra` that the API server's webhooks would have, where the case does not give them.
fn as_sent(review: &Review, resource: &Resource, phase: AdmissionPhase) -> Review {
    let extra = review.extra.as_deref().map_or(Ok(Map::new()), serde_json::from_str);
    let (Ok(mut extra), KUBERNETES) = (extra, review.domain.as_str()) else { return review.clone() };
    let (kind, Resource { group, version, plural }) = (&review.target.kind, resource);
    let kind = json!({"group": kind.group, "version": version, "kind": kind.name});
    let resource = json!({"group": group, "version": version, "resource": plural});
    let sent = [
        ("phase", json!(phase)),
        ("requestKind", kind.clone()),
        ("kind", kind),
        ("requestResource", resource.clone()),
        ("resource", resource),
    ];
    sent.into_iter().for_each(|(key, value)| _ = extra.entry(key).or_insert(value));
    Review { extra: Some(Value::Object(extra).to_string()), ..review.clone() }
}

/// Most plugins say the same in both phases.
fn add_new<T: PartialEq>(known: &mut Vec<T>, mut more: Vec<T>) {
    more.retain(|item| !known.contains(item));
    known.append(&mut more);
}

fn unix_ms(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis().try_into().unwrap_or(u64::MAX)
}
