//! Rules that act once for each event: `generate` without `synchronize`, and `targets`. They own nothing.

use reeve_sdk::{Action, ActionId, Answer, Code, Context, Kind, Result, ValueExt, Work};
use serde_json::{Map, Value};

use super::{
    evaluation::Effect,
    labels,
    needs::Needs,
    provenance,
    records::{self, Seen, TriggerRecord},
    rule::{Existing, Rule},
    stored_form,
    tally::{conclude, wait},
    tree::Case,
    trigger::{Occasion, digest},
};
use crate::{error::Error, existing::Target, generate::Wanted, outcome::Mutated, policy::Applied};

/// Lists the events for which an object has been mutated, where a second time would change it again. It is written
/// with the mutation, so neither a crash nor a retry for another target repeats that.
const MUTATED_FOR: &str = "kyverno.reeve.dev/mutated-for";
const EVENTS_LISTED: usize = 8;

/// The unit of a stored trigger.
pub(super) fn reconcile(case: &Case) -> Result<Answer> {
    let Case { cx, work, rule, trigger, fingerprint, .. } = case;
    let seen = case.record.as_ref().and_then(|record| record.seen.as_ref());
    let is_update =
        rule.events.sees_updates && seen.map_or(case.before.is_some(), |seen| seen.fingerprint != *fingerprint);
    let is_for_revision = rule.existing != Existing::Ignored && seen.is_none_or(|seen| seen.revision != rule.revision);
    let is_due = match rule.existing {
        Existing::Only => is_for_revision,
        _ => !case.is_untouched() && (seen.is_none() || is_update || is_for_revision),
    };
    if !is_due || case.is_passed_over()? {
        return wait(cx);
    }

    if case.record.is_none() {
        TriggerRecord::new(rule, trigger, cx.now()).reserve(cx, &mut 0)?;
    }
    // The time of the last record tells a change from an earlier one that left the trigger just the same.
    let event = (&case.salt, &rule.id, &trigger.uid, fingerprint, case.record.as_ref().map(|record| record.time));
    let occasion =
        case.kind.occasion(&case.object()?, if is_update { "UPDATE" } else { "CREATE" }, &digest(&event), cx.now());
    // Partial, since the rule may have synchronized until now.
    let mut answer = Answer::partial();
    let applied = rule.evaluate(cx, &occasion.request(), false)?;
    let is_skipped = !matches!(applied, Applied::Done(_));
    let problem = match applied {
        Applied::Done(effect) => act(cx, work, rule, (&occasion, &trigger.uid), effect, &mut answer)?,
        _ => None,
    };
    if problem.is_none() && records::can_be_kept(cx)? {
        let record = TriggerRecord {
            seen: Some(Seen::new(rule, fingerprint, is_skipped)),
            ..TriggerRecord::new(rule, trigger, cx.now())
        };
        push_last(&mut answer, record.write(case.record.is_some()));
    }
    conclude(cx, answer, problem)
}

/// Adds an action that runs once all the others have succeeded.
pub(super) fn push_last(answer: &mut Answer, action: Action) {
    let earlier = (0..answer.actions.len()).map(ActionId);
    answer.push(action.after_all(earlier));
}

/// Adds the writes that can be made, and returns what keeps the rest back.
pub(super) fn act(
    cx: &Context,
    work: &Work,
    rule: &Rule,
    (occasion, trigger_uid): (&Occasion, &str),
    effect: Effect,
    answer: &mut Answer,
) -> Result<Option<Error>> {
    match effect {
        Effect::Objects(wanted) => create(cx, work, rule, (occasion, trigger_uid), wanted, answer),
        Effect::Targets(targets) => {
            let mut problem = None;
            for target in targets {
                // What one target shows must not let anyone mark another as done.
                let event = digest(&(&occasion.extra.request_uid, target.object.at("metadata.uid")));
                match patch(cx, rule, target, &event) {
                    Ok(action) => answer.actions.extend(action),
                    Err(error) => problem = problem.or(Some(error)),
                }
            }
            Ok(problem)
        }
    }
}

fn create(
    cx: &Context,
    work: &Work,
    rule: &Rule,
    (occasion, trigger_uid): (&Occasion, &str),
    wanted: Wanted,
    answer: &mut Answer,
) -> Result<Option<Error>> {
    let (problem, mut targets) = (wanted.problem(), std::collections::BTreeSet::new());
    for mut downstream in wanted.objects.into_iter().filter(|downstream| targets.insert(downstream.target.clone())) {
        let target = downstream.target.clone();
        let exists = match is_unwatched(&target.kind) {
            true => work.last.iter().any(|it| it.target == target && matches!(it.code, Code::Done | Code::Exists)),
            false => cx.metadata(&target)?.is_some(),
        };
        if !exists {
            labels::add(&mut downstream, rule, occasion, trigger_uid);
            provenance::sign(cx, rule, &target, &mut downstream.object)?;
            stored_form::normalize(&target.kind, &mut downstream.object);
            answer.push(Action::create(target, downstream.object));
        }
    }
    Ok(problem)
}

/// A cluster's Events are too many to watch only to see whether one exists.
pub(super) fn is_unwatched(kind: &Kind) -> bool {
    kind.name == "Event" && matches!(&*kind.group, "" | "events.k8s.io")
}

fn patch(cx: &Context, rule: &Rule, target: Target, event: &str) -> Result<Option<Action>, Error> {
    let Target { target, is_status, object, result, is_idempotent } = target;
    let events = Vec::from_iter(object["metadata"]["annotations"][MUTATED_FOR].text().split_whitespace());
    let result = if events.contains(&event) { return Ok(None) } else { result };
    let Mutated::Changed(mut mutated) = result.map_err(|error| error.context(&target))? else { return Ok(None) };
    provenance::keep_marks(&object, &mut mutated);
    if changes(&object, &mutated, is_status).is_empty() {
        return Ok(None);
    }
    if !is_status {
        provenance::mark_mutation(rule, &mut mutated, object.at("metadata.resourceVersion").text());
        if !is_idempotent || rule.uses_clock {
            let latest = &events[events.len().saturating_sub(EVENTS_LISTED - 1)..];
            provenance::annotate(&mut mutated, MUTATED_FOR, [latest, &[event]].concat().join(" "));
        }
    } else if rule.origin.confinement().is_some() && Needs::cluster_hears_updates(cx, &target.kind)? {
        let why = "a namespaced policy can't change its status, since a rule of the cluster would not hear of that";
        return Err(Error::invalid(why).context(&target));
    }
    Ok(Some(Action::patch(target, changes(&object, &mutated, is_status).into())))
}

/// The server takes the status, or else all the rest.
fn changes(object: &Value, mutated: &Value, is_status: bool) -> Map<String, Value> {
    let Value::Object(mut fields) = merge_patch(object, mutated) else { return Map::new() };
    fields.retain(|field, _| (field == "status") == is_status);
    fields
}

/// The host sends it only to the version of the object that the rule saw, so a whole list can be replaced safely.
fn merge_patch(old: &Value, new: &Value) -> Value {
    let (Some(old), Some(new)) = (old.as_object(), new.as_object()) else { return new.clone() };
    let removed = old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = new.iter().filter(|(key, value)| old.get(*key) != Some(value));
    let changed = changed.map(|(key, value)| (key.clone(), merge_patch(old.get(key).unwrap_or(&Value::Null), value)));
    Value::Object(Map::from_iter(removed.chain(changed)))
}
