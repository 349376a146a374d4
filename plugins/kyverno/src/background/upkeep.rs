//! The unit of a trigger's record. It acts on a recorded request, and deletes a record that is no longer needed.

use std::time::Duration;

use reeve_sdk::{Action, Answer, Context, Level, Metadata, Result, Work, log};
use serde_json::{Value, json};

use super::{
    RECORD, fire,
    records::{self, RecordedRequest, RuleRecord, TRIGGER_RECORD, TriggerRecord},
    rule::{InForce, Rule},
    tally::conclude,
};
use crate::policy::Applied;

/// The API server gives up on a request after a minute. One with no effect by now was refused by someone else.
const TO_TAKE_EFFECT: Duration = Duration::from_secs(120);
/// A request that can't be acted on is dropped after this long, so that failures don't pile up.
const TO_SUCCEED: Duration = Duration::from_secs(3600);

pub(super) fn reconcile(cx: &Context, work: &Work) -> Result<Answer> {
    let name = &work.unit.key[RECORD.len()..];
    let Some(record) = TriggerRecord::read(cx, name)? else { return Ok(Answer::complete()) };
    let delete = Action::delete(TRIGGER_RECORD.named(name));
    let Some(request) = record.request.as_ref().filter(|request| !request.is_kept) else {
        return Ok(if is_needed(cx, &record)? { Answer::complete() } else { Answer::complete().action(delete) });
    };
    let age = cx.now().duration_since(record.time()).unwrap_or_default();
    let policy = InForce::find(cx, &record.policy)?;
    let rule = policy.as_ref().and_then(|policy| policy.rule(&record.rule));
    let stored = match &rule {
        Some(_) if request.subresource.is_empty() => record.trigger.metadata(cx)?,
        _ => None,
    };
    let rule = rule.filter(|_| has_taken_effect(request, stored.as_ref()));
    let patience = if rule.is_some() { TO_SUCCEED } else { TO_TAKE_EFFECT };
    if age >= patience {
        if rule.is_some() {
            log(
                Level::Warn,
                &format!(
                    "{} has not acted on a request for {} in an hour",
                    record.policy.key(),
                    record.trigger.reference()
                ),
            );
        }
        return Ok(Answer::complete().action(delete));
    }
    let answer = Answer::complete().revisit_after(patience - age);
    match rule {
        Some(rule) => act(cx, work, &rule, (&record, request), answer),
        None => Ok(answer),
    }
}

/// A webhook is asked before the write is stored, and a later one may refuse it.
fn has_taken_effect(request: &RecordedRequest, stored: Option<&Metadata>) -> bool {
    match request.operation.as_str() {
        _ if !request.subresource.is_empty() => true,
        "DELETE" => stored.is_none_or(Metadata::is_deleting),
        _ => stored.is_some_and(|stored| is_later(&stored.resource_version, &request.resource_version)),
    }
}

/// This replica's watch may be further behind than the version that the request replaced.
fn is_later(version: &str, replaced: &str) -> bool {
    match (version.parse::<u64>(), replaced.parse::<u64>()) {
        (Ok(version), Ok(replaced)) => version > replaced,
        _ => version != replaced,
    }
}

fn act(
    cx: &Context,
    work: &Work,
    rule: &Rule,
    (record, request): (&TriggerRecord, &RecordedRequest),
    mut answer: Answer,
) -> Result<Answer> {
    let is_stored = request.subresource.is_empty() && request.operation != "DELETE";
    let stored = if is_stored { cx.get::<Value>(&record.trigger.reference())? } else { None };
    let occasion = record.occasion(request, stored.as_ref());
    let target = TRIGGER_RECORD.named(&work.unit.key[RECORD.len()..]);
    let problem = match rule.evaluate(cx, &occasion.request(), true) {
        Ok(Applied::NoMatch | Applied::Skip(_)) => None,
        // From here on the trigger's own unit has it, and tries again if it fails.
        _ if is_stored && rule.is_synchronized() => {
            return Ok(answer.action(Action::patch(target, json!({"spec": {"request": {"isKept": true}}}))));
        }
        Ok(Applied::Done(effect)) => fire::act(cx, work, rule, (&occasion, &record.trigger.uid), effect, &mut answer)?,
        Err(error) => Some(error),
    };
    if problem.is_none() {
        fire::push_last(&mut answer, Action::delete(target));
    }
    let of_rule = format!("{} {} for {}", rule.origin.key(), rule.name, record.trigger.reference());
    conclude(cx, answer, problem.map(|problem| problem.context(of_rule)))
}

/// Either the rule's record or the rule itself may be the first to name the trigger's kind.
fn is_needed(cx: &Context, record: &TriggerRecord) -> Result<bool> {
    let of_rule = RuleRecord::find(cx, &records::rule_id(&record.policy, &record.rule))?;
    if !of_rule.is_some_and(|of_rule| of_rule.triggers.contains(&record.trigger.kind)) {
        let policy = InForce::find(cx, &record.policy)?;
        let kinds = policy.as_ref().and_then(|policy| policy.rule(&record.rule)).map(|rule| rule.trigger_kinds(cx));
        let kind = record.trigger.reference().kind;
        if !kinds.transpose()?.is_some_and(|kinds| kinds.iter().any(|it| it.resource.kind() == kind)) {
            return Ok(false);
        }
    }
    Ok(record.trigger.metadata(cx)?.is_some())
}
