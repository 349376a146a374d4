//! The units below a policy. A rule names the namespaces and each of those its triggers, so that a change to one
//! object costs only its namespace's list.

use std::collections::BTreeSet;

use reeve_sdk::{Answer, Context, Filter, KUBERNETES, Kind, ReadError, Result, Unit, Work};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    baseline::{Baseline, Before, Entries},
    fire, labels, policy, provenance,
    records::{self, RuleRecord, TriggerRecord},
    rule::{Existing, InForce, Keeps, Mode, Rule},
    synchronize,
    tally::{conclude, wait},
    trigger::{Trigger, TriggerKind, fingerprint},
};
use crate::{index::Origin, settings::Settings};

/// The keys of a CEL policy's only rule, and of the triggers that are in no namespace. No name has brackets.
const UNNAMED_RULE: &str = "(policy)";
const NO_NAMESPACE: &str = "(cluster)";
/// The position of a rule's unit among the parents of a trigger's.
pub(super) const RULE_POSITION: usize = 1;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct RuleTask {
    policy: Origin,
    rule: String,
    revision: String,
    /// The rule no longer synchronizes, and still owns objects that must stay. So no answer below it is complete.
    is_releasing: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct NamespaceTask {
    of: RuleTask,
    salt: String,
    namespace: String,
    baseline: String,
}

#[derive(Serialize, Deserialize)]
struct TriggerTask {
    of: RuleTask,
    salt: String,
    kind: TriggerKind,
    trigger: Trigger,
    before: Option<Before>,
}

/// A stored trigger, and what its rule knows of it.
pub(super) struct Case<'a> {
    pub cx: &'a Context<'a>,
    pub work: &'a Work,
    pub rule: &'a Rule<'a>,
    pub kind: TriggerKind,
    pub trigger: Trigger,
    /// Of a Secret, only the metadata.
    head: Value,
    pub fingerprint: String,
    /// It was there before the rule.
    pub before: Option<Before>,
    /// See [`RuleRecord::salt`].
    pub salt: String,
    /// The record of the trigger itself, and those of its requests.
    pub record: Option<TriggerRecord>,
    pub requests: Vec<TriggerRecord>,
}

impl RuleTask {
    pub(super) fn unit(rule: &Rule) -> serde_json::Result<Unit> {
        let task = Self {
            policy: rule.origin.clone(),
            rule: rule.name.into(),
            revision: rule.revision.clone(),
            is_releasing: false,
        };
        Unit::with(if rule.name.is_empty() { UNNAMED_RULE } else { rule.name }, &task)
    }

    /// A unit that is woken by an edit waits for its parent, whose payload goes with the new version.
    fn run(&self, cx: &Context, settings: &Settings, run: impl FnOnce(&Rule) -> Result<Answer>) -> Result<Answer> {
        let policy = InForce::find(cx, &self.policy)?;
        match policy.as_ref().and_then(|policy| policy.rule(&self.rule)).filter(|rule| rule.revision == self.revision) {
            Some(Rule { fault: Some(fault), .. }) => Err(fault.into()),
            Some(rule) => {
                let mut answer = run(&rule.ignoring(&settings.ignored_triggers(cx)?))?;
                answer.complete &= !self.is_releasing;
                Ok(answer)
            }
            None => wait(cx),
        }
    }
}

pub(super) fn of_rule(cx: &Context, settings: &Settings, task: &RuleTask) -> Result<Answer> {
    task.run(cx, settings, |rule| {
        let (stored, is_recorded) = (RuleRecord::read(cx, &rule.id)?, records::can_be_kept(cx)?);
        let mut answer = Answer::complete();
        // What it synchronized until now stays. The rule goes on meanwhile, since a tenant can keep an object labelled.
        let is_releasing = match stored.as_ref().filter(|_| !rule.is_synchronized()) {
            Some(old) => policy::release(cx, &mut answer, &rule.id, old, Keeps::All)?,
            None => false,
        };
        let task = RuleTask { is_releasing, ..task.clone() };
        let kinds = rule.trigger_kinds(cx)?;
        let mut record = record_of(cx, rule, &kinds, stored.as_ref())?;
        if record.selection != rule.selection {
            record.selection.clone_from(&rule.selection);
            let policy_version = stored.as_ref().and_then(|old| old.policy_version);
            record.baseline = Baseline::take(cx, rule, &kinds, policy_version, is_recorded)?;
        }
        let salt = &record.salt;
        if is_recorded {
            answer.push(record.write(&rule.id, stored.is_some()));
        }
        if rule.uses_random && salt.is_none() {
            answer.complete = false;
            let problem =
                (!is_recorded).then_some("`random` needs the CRD of RuleRecord, which `mode: enforce` installs");
            return conclude(cx, answer, problem);
        }
        let unknown = unknown_kind(cx, rule)?;
        if rule.events.sees_creation || rule.is_synchronized() {
            let baseline = record.baseline.by_namespace();
            for namespace in namespaces(cx, rule, &kinds)? {
                let key = if namespace.is_empty() { NO_NAMESPACE.into() } else { namespace.clone() };
                let baseline = baseline.get(&*namespace).copied().unwrap_or_default().into();
                let task =
                    NamespaceTask { of: task.clone(), salt: salt.clone().unwrap_or_default(), namespace, baseline };
                answer.children.push(Unit::with(key, &task)?);
            }
        }
        // A misspelt kind has no objects either.
        answer.complete &= !kinds.is_empty() || unknown.is_none();
        let unknown = unknown.map(|kind| format!("the cluster has no kind {kind}"));
        conclude(cx, answer, unknown.or(kind_out_of_reach(cx, rule)?))
    })
}

/// It has the old record's baseline, with the selection that this was taken for.
pub(super) fn record_of(
    cx: &Context,
    rule: &Rule,
    kinds: &[TriggerKind],
    old: Option<&RuleRecord>,
) -> Result<RuleRecord> {
    let written = if rule.mode == Mode::Mutate { Vec::new() } else { rule.written_kinds(cx)? };
    let generates = Vec::from_iter(written.iter().map(Kind::qualified));
    let mut owns = if rule.is_synchronized() { generates.clone() } else { Vec::new() };
    for kind in old.iter().flat_map(|old| &old.owns) {
        if !owns.contains(kind) && !labels::owned(cx, &Kind::parse(KUBERNETES, kind), rule.origin, &rule.id)?.is_empty()
        {
            owns.push(kind.clone());
        }
    }
    Ok(RuleRecord {
        policy: rule.origin.clone(),
        rule: rule.name.into(),
        selection: old.map(|old| old.selection.clone()).unwrap_or_default(),
        keeps: if let Mode::Synchronize { keeps, .. } = rule.mode { keeps } else { Keeps::All },
        triggers: kinds.iter().map(|kind| kind.resource.kind().qualified()).collect(),
        generates,
        owns,
        policy_gone_at: None,
        policy_version: None,
        salt: old.and_then(|old| old.salt.clone()),
        baseline: old.map(|old| old.baseline.clone()).unwrap_or_default(),
    })
}

fn unknown_kind<'a>(cx: &Context, rule: &'a Rule) -> Result<Option<&'a str>, ReadError> {
    for named in &rule.triggers {
        if named.resolve(cx)?.is_empty() {
            return Ok(Some(&named.pattern.kind));
        }
    }
    Ok(None)
}

fn kind_out_of_reach(cx: &Context, rule: &Rule) -> Result<Option<String>, ReadError> {
    for (named, _) in rule.writes.iter().filter(|_| rule.origin.confinement().is_some()) {
        if !named.resolve(cx)?.iter().any(|resource| resource.is_namespaced) {
            return Ok(Some(format!(
                "a namespaced policy can't write {}, which is no namespaced kind",
                named.pattern.kind
            )));
        }
    }
    Ok(None)
}

/// The empty one is for the kinds that are in no namespace.
fn namespaces(cx: &Context, rule: &Rule, kinds: &[TriggerKind]) -> Result<BTreeSet<String>, ReadError> {
    if let Some(own) = rule.origin.confinement() {
        return Ok([own.into()].into());
    }
    let (namespaced, others): (Vec<_>, Vec<_>) = kinds.iter().partition(|kind| kind.resource.is_namespaced);
    let mut names = BTreeSet::from_iter(others.first().map(|_| String::new()));
    if namespaced.is_empty() {
        return Ok(names);
    }
    let all = cx.list_metadata(&Kind::NAMESPACE, &Filter::default())?;
    if all.iter().any(|namespace| !namespace.resource_version.is_empty()) {
        names.extend(all.into_iter().map(|namespace| namespace.name));
        return Ok(names);
    }
    // Files that stand for a cluster need not have the Namespaces of their objects.
    for kind in namespaced {
        names.extend(kind.list(cx, "")?.into_iter().map(|trigger| trigger.namespace));
    }
    Ok(names)
}

pub(super) fn of_namespace(cx: &Context, settings: &Settings, task: NamespaceTask) -> Result<Answer> {
    task.of.run(cx, settings, |rule| {
        let (mut answer, mut problem, baseline) = (Answer::complete(), None, Entries::new(&task.baseline));
        let mut kinds = rule.trigger_kinds(cx)?;
        kinds.retain(|kind| kind.resource.is_namespaced != task.namespace.is_empty());
        for kind in kinds {
            // The host prunes nothing after a failed read, and the other kinds go on.
            let triggers = kind.list(cx, &task.namespace).inspect_err(|error| problem = Some(error.clone()));
            for metadata in triggers.iter().flatten().filter(|metadata| rule.may_select(cx, &kind, metadata)) {
                let (trigger, before) = (Trigger::new(&kind.resource.kind(), metadata), baseline.get(&metadata.uid));
                if rule.existing != Existing::Only || before.is_some() {
                    let key = format!("{}/{}", trigger.kind, trigger.name);
                    let (of, salt, kind) = (task.of.clone(), task.salt.clone(), kind.clone());
                    answer.children.push(Unit::with(key_for(key), &TriggerTask { of, salt, kind, trigger, before })?);
                }
            }
        }
        answer.complete = problem.is_none();
        conclude(cx, answer, problem)
    })
}

/// RBAC's objects may have almost any name. One that no key can hold must not fail the rest of its namespace.
fn key_for(key: String) -> String {
    const MAX_KEY_BYTES: usize = 512;
    if key.len() > MAX_KEY_BYTES || key.contains(char::is_control) { super::trigger::digest(&key) } else { key }
}

pub(super) fn of_trigger(cx: &Context, settings: &Settings, work: &Work) -> Result<Answer> {
    let TriggerTask { of, salt, kind, trigger, before } = work.unit.parse()?;
    of.run(cx, settings, |rule| {
        // While it is being deleted, its objects stay. The pods of a namespace need its NetworkPolicy to the last.
        let Some(metadata) = trigger.metadata(cx)?.filter(|metadata| !metadata.is_deleting()) else { return wait(cx) };
        let Some(head) = kind.read(cx, &metadata)? else { return wait(cx) };
        let fingerprint = fingerprint(&kind.resource.kind(), &head);
        let records = TriggerRecord::of_trigger(cx, rule, &trigger)?;
        let (requests, mut own): (Vec<_>, Vec<_>) = records.into_iter().partition(|record| record.request.is_some());
        let case = Case { cx, work, rule, kind, trigger, head, fingerprint, before, salt, record: own.pop(), requests };
        if rule.is_synchronized() { synchronize::reconcile(&case) } else { fire::reconcile(&case) }
    })
}

impl Case<'_> {
    /// The whole trigger.
    pub(super) fn object(&self) -> Result<Value, ReadError> {
        let target = self.trigger.reference();
        if target.kind == Kind::SECRET { Ok(self.cx.get(&target)?.unwrap_or_default()) } else { Ok(self.head.clone()) }
    }

    pub(super) fn is_untouched(&self) -> bool {
        self.before.as_ref().is_some_and(|before| before.is_still(&self.fingerprint))
    }

    pub(super) fn is_passed_over(&self) -> Result<bool, ReadError> {
        provenance::is_passed_over(self.cx, self.rule, &self.kind.resource.kind(), &self.head)
    }
}
