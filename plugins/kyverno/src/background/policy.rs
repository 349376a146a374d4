//! A policy's unit. It names the rules, clears up after those that have gone, and says in the status how they fare.

use std::time::{Duration, SystemTime};

use reeve_sdk::{Action, Answer, Context, KUBERNETES, Kind, Result, ValueExt, Work, status::Condition};
use serde_json::{Value, json};

use super::{
    labels,
    records::{self, RULE_RECORD, RuleRecord},
    rule::{InForce, Keeps, Rule},
    tally::{Tally, conclude},
    tree::{self, RuleTask},
};
use crate::{index::Origin, kinds};

const CONDITION: &str = "Reconciled";
/// A policy that is back within this time has lost nothing, as after `kubectl replace --force` or a `git checkout`.
const GRACE: Duration = Duration::from_secs(5);

pub(super) fn reconcile(cx: &Context, work: &Work) -> Result<Answer> {
    let origin: &Origin = &work.unit.parse()?;
    let records = RuleRecord::of_policy(cx, origin)?;
    let Some(policy) = InForce::find(cx, origin)? else { return clear_up_after(cx, origin, &records) };
    let rules = policy.rules();
    let mut answer = if policy.is_understood() { Answer::complete() } else { Answer::partial() };
    answer.children = rules.iter().map(RuleTask::unit).collect::<Result<_, _>>()?;
    let (known, mut first) = (cx.children(), Answer::partial());
    for (rule, unit) in rules.iter().zip(&answer.children) {
        if records.iter().all(|(id, _)| *id != rule.id) && known.iter().all(|child| child.unit.key != unit.key) {
            first.actions.extend(first_record(cx, work, rule)?);
        }
    }
    if !first.actions.is_empty() {
        // In a plan no write brings this unit back, so a child that has nothing to report does.
        return conclude(cx, first, Some(""));
    }
    if policy.is_understood() {
        for (id, record) in records.iter().filter(|(id, _)| rules.iter().all(|rule| rule.id != *id)) {
            retire(cx, &mut answer, id, record, record.keeps)?;
        }
    }
    if !policy.origin().is_file() {
        answer.actions.extend(status(cx, policy.origin(), &answer)?);
    }
    Ok(answer)
}

/// A new rule waits for its record, whose salt it signs with. It waits for one try only, since a plan stores nothing.
fn first_record(cx: &Context, work: &Work, rule: &Rule) -> Result<Option<Action>> {
    let was_tried = work.last.iter().any(|outcome| outcome.target == RULE_RECORD.named(&rule.id));
    if was_tried || rule.fault.is_some() || !records::can_be_kept(cx)? {
        return Ok(None);
    }
    let mut record = tree::record_of(cx, rule, &rule.trigger_kinds(cx)?, None)?;
    record.policy_version = cx.metadata(&rule.origin.reference())?.and_then(|it| it.resource_version.parse().ok());
    Ok(Some(record.write(&rule.id, false)))
}

/// The index has no version of the policy.
fn clear_up_after(cx: &Context, origin: &Origin, records: &[(String, RuleRecord)]) -> Result<Answer> {
    for source in [KUBERNETES, kinds::FILES] {
        // It is there, and can't be read.
        if cx.metadata(&origin.kind().in_source(source).at(&origin.namespace, &origin.name))?.is_some() {
            return Ok(Answer::partial());
        }
    }
    let now = cx.now().duration_since(SystemTime::UNIX_EPOCH)?;
    let gone_at = records.iter().map(|(_, record)| record.policy_gone_at.map_or(now, Duration::from_secs)).max();
    let left = gone_at.map(|gone_at| (gone_at + GRACE).saturating_sub(now)).unwrap_or_default();
    let mut answer = if left.is_zero() { Answer::complete() } else { Answer::partial().revisit_after(left) };
    for (id, record) in records {
        if record.policy_gone_at.is_none() {
            answer.push(Action::patch(RULE_RECORD.named(id), json!({"spec": {"policyGoneAt": now.as_secs()}})));
        } else if left.is_zero() {
            let keeps = if went_with_its_kind(cx, id, &record.policy)? { Keeps::All } else { record.keeps };
            retire(cx, &mut answer, id, record, keeps)?;
        }
    }
    Ok(answer)
}

/// Uninstalling Kyverno deletes its CRDs, and so every policy. Nobody means that to delete what they generated.
fn went_with_its_kind(cx: &Context, id: &str, policy: &Origin) -> Result<bool> {
    if policy.is_file() {
        return Ok(false);
    }
    let kind = policy.kind();
    let definition = cx.metadata(&Kind::CRD.named(format!("{}.{}", kind.plural(), kind.group)))?;
    // Reeve installs the CRD again as soon as it has gone, and it is then younger than the record.
    let recorded = cx.metadata(&RULE_RECORD.named(id))?.and_then(|record| record.created());
    Ok(definition.is_none_or(|definition| definition.is_deleting() || definition.created() > recorded))
}

/// Releases the objects that outlive a rule. The host prunes the rest, and the record goes last.
fn retire(cx: &Context, answer: &mut Answer, id: &str, record: &RuleRecord, keeps: Keeps) -> Result<()> {
    if !release(cx, answer, id, record, keeps)? {
        answer.push(Action::delete(RULE_RECORD.named(id)));
    }
    Ok(())
}

/// Returns whether the rule owns any object. The answer is partial for as long as it releases some.
pub(super) fn release(cx: &Context, answer: &mut Answer, id: &str, record: &RuleRecord, keeps: Keeps) -> Result<bool> {
    let mut owns_any = false;
    for kind in record.owns.iter().map(|kind| Kind::parse(KUBERNETES, kind)) {
        for object in labels::owned(cx, &kind, &record.policy, id)? {
            owns_any = true;
            if keeps == Keeps::All || (keeps == Keeps::Clones && labels::is_clone(&object)) {
                answer.push(Action::release(kind.at(&object.namespace, &object.name)));
                answer.complete = false;
            }
        }
    }
    Ok(owns_any)
}

fn status(cx: &Context, origin: &Origin, answer: &Answer) -> Result<Option<Action>> {
    let (target, tally) = (origin.reference(), Tally::of(cx, answer));
    let Some(object) = cx.get::<Value>(&target)?.filter(|_| !tally.is_pending) else { return Ok(None) };
    let is_classic = target.kind.group == kinds::GROUP;
    let old = object.at(if is_classic { "status" } else { "status.conditionStatus" });
    let condition = match tally.failed {
        0 => Condition::new(CONDITION, true, "Succeeded", "every trigger has been acted on"),
        1 => Condition::new(CONDITION, false, "Failed", tally.first),
        failed => Condition::new(
            CONDITION,
            false,
            "Failed",
            format!("{failed} failures, of which the first is {}", tally.first),
        ),
    };
    let others = Vec::from_iter(old["conditions"].items().filter(|it| it["type"] != CONDITION));
    let conditions = match answer.children.is_empty() {
        true if others.len() == old["conditions"].items().count() => return Ok(None),
        true => json!({"conditions": others}),
        false => json!({"conditions": condition.merged_into(old, cx)}),
    };
    let status = if is_classic { conditions } else { json!({"conditionStatus": conditions}) };
    Ok(Some(Action::patch(target, json!({"status": status}))))
}
