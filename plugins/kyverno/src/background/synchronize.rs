//! The unit of a trigger whose rule synchronizes. It owns its objects, so the host repairs and prunes them.

use std::collections::BTreeMap;

use reeve_sdk::{Action, Answer, Code, Metadata, ObjectRef, Result, Verb};

use super::{
    drift,
    evaluation::Effect,
    labels, provenance,
    records::{self, Seen, TriggerRecord},
    rule::{Existing, Keeps, Mode},
    stored_form,
    tally::{conclude, wait},
    tree::{Case, RULE_POSITION},
    trigger::{Occasion, digest},
};
use crate::{error::Error, generate::Downstream, policy::Applied};

/// The field managers of Kyverno's writes, and of what this plugin has created without owning it.
const EARLIER_MANAGERS: [&str; 4] = ["background-controller", "kyverno", "kyverno-generate", "reeve"];

/// What the trigger's occasions want together. A later one has the last word on an object.
struct Wants {
    /// Each with the position of its request, if it is for one.
    objects: BTreeMap<ObjectRef, (Downstream, Option<usize>)>,
    /// All that it leaves out is known to be unwanted.
    is_whole: bool,
    problem: Option<Error>,
}

pub(super) fn reconcile(case: &Case) -> Result<Answer> {
    let Case { cx, rule, .. } = *case;
    let requests = case.requests.iter().filter_map(|record| Some((record, record.request.as_ref()?)));
    let requests = Vec::from_iter(requests.filter(|(_, request)| request.is_kept));
    let is_covered = match rule.events.sees_creation {
        true => case.record.is_some() || !case.is_untouched(),
        false => case.before.is_some(),
    };
    let is_covered = is_covered && !case.is_passed_over()?;
    if !is_covered && requests.is_empty() {
        return wait(cx);
    }

    let mut answer = Answer::complete();
    let mut wants = Wants { objects: BTreeMap::new(), is_whole: true, problem: None };
    let record = if is_covered && !was_skipped(case) { want_for_stored(case, &mut wants)? } else { None };
    let recorded = record.map(|record| answer.push(record.write(case.record.is_some())));
    let mut has_applied = Vec::new();
    for (position, (record, request)) in requests.iter().enumerate() {
        has_applied.push(wants.add(case, &record.occasion(request, Some(&case.object()?)), Some(position)));
    }
    // A request is needed for as long as it has the last word on some object.
    for (position, (record, _)) in requests.iter().enumerate() {
        let is_outdone = wants.objects.values().all(|(_, of)| *of != Some(position));
        if is_outdone && position + 1 < requests.len() && (has_applied[position] || wants.problem.is_none()) {
            answer.push(Action::delete(record.target()));
        }
    }
    for (downstream, _) in wants.objects.into_values() {
        if has_other_random_values(case, &downstream.target)? {
            let why = format!(
                "{} has random values that this rule would replace; delete it to have new ones",
                downstream.target
            );
            wants.is_whole = false;
            wants.problem.get_or_insert(Error::Invalid(why));
            continue;
        }
        let Some(action) = apply(case, downstream)? else { continue };
        let is_exact = matches!(rule.mode, Mode::Synchronize { shares_fields: false, .. });
        let repair = if is_exact { drift::repair(cx, &action.target, &action.body)? } else { None };
        // The apply fails if the object is someone else's.
        let applied = answer.push(action.after_all(recorded));
        answer.actions.extend(repair.map(|patch| patch.after(applied)));
    }
    answer.complete = wants.is_whole;
    conclude(cx, answer, wants.problem)
}

/// A rule for new objects alone did not apply to it when it was new.
fn was_skipped(case: &Case) -> bool {
    let is_current = |seen: &Seen| match case.rule.existing {
        Existing::Ignored => seen.selection == case.rule.selection,
        _ => seen.revision == case.rule.revision,
    };
    case.record.as_ref().and_then(|record| record.seen.as_ref()).is_some_and(|seen| seen.is_skipped && is_current(seen))
}

/// Returns the record that the trigger needs, if it needs one. Most don't.
fn want_for_stored(case: &Case, wants: &mut Wants) -> Result<Option<TriggerRecord>> {
    let Case { cx, rule, trigger, fingerprint, .. } = case;
    let old = case.record.as_ref();
    // The clock moves only when the trigger changes, or each write would call for the next.
    let is_as_seen =
        |record: &&TriggerRecord| record.seen.as_ref().is_some_and(|seen| seen.fingerprint == *fingerprint);
    let time = old.filter(is_as_seen).map_or(cx.now(), TriggerRecord::time);
    let operation = rule.events.operations.first().copied().unwrap_or_default();
    let occasion = case.kind.occasion(&case.object()?, operation, &seed(case, &trigger.uid), time);
    let has_applied = wants.add(case, &occasion, None);

    let is_skipped = !has_applied && wants.is_whole && rule.events.sees_only_creation();
    let was_skipped = old.and_then(|record| record.seen.as_ref()).is_some_and(|seen| seen.is_skipped);
    let is_news = if old.is_some() { was_skipped } else { case.before.is_some() };
    let needs_record = is_skipped || (has_applied && (rule.uses_clock || is_news));
    let record = TriggerRecord {
        seen: Some(Seen::new(rule, fingerprint, is_skipped)),
        ..TriggerRecord::new(rule, trigger, time)
    };
    Ok((needs_record && records::can_be_kept(cx)?).then_some(record))
}

impl Wants {
    /// Returns whether the rule applies.
    fn add(&mut self, case: &Case, occasion: &Occasion, request: Option<usize>) -> bool {
        let was_admitted = request.is_some() || !case.rule.events.sees_creation;
        // Conditions on other objects often ask whether what the rule generates is missing, and then no longer hold.
        let conditions_prune = case.rule.is_pure && !was_admitted;
        let wanted = match case.rule.evaluate(case.cx, &occasion.request(), was_admitted) {
            Ok(Applied::Done(Effect::Objects(wanted))) => wanted,
            Ok(Applied::NoMatch | Applied::Done(Effect::Targets(_))) => return false,
            // An exception lets a trigger off the rule, and takes nothing away from it.
            Ok(Applied::Skip(why)) => {
                self.is_whole &= conditions_prune && why.ends_with("conditions not met");
                return false;
            }
            Err(error) => {
                self.is_whole = false;
                self.problem.get_or_insert(error);
                return false;
            }
        };
        self.is_whole &= wanted.errors.is_empty() && (conditions_prune || !wanted.has_skips);
        self.problem = self.problem.take().or(wanted.problem());
        for mut downstream in wanted.objects {
            labels::add(&mut downstream, case.rule, occasion, &case.trigger.uid);
            self.objects.insert(downstream.target.clone(), (downstream, request));
        }
        true
    }
}

/// None if another trigger of the rule has the object. This one takes it over in place when that one goes.
fn apply(case: &Case, Downstream { target, mut object, source }: Downstream) -> Result<Option<Action>> {
    let Mode::Synchronize { keeps, shares_fields } = case.rule.mode else { return Ok(None) };
    let live = case.cx.metadata(&target)?;
    let is_ours = |code| matches!(code, Code::Done | Code::Unchanged | Code::Stale);
    let was_ours = case.work.last.iter().any(|it| it.verb == Verb::Apply && it.target == target && is_ours(it.code));
    if let Some(owner) = live.as_ref().and_then(|live| labels::owner(live, case.rule)).filter(|_| !was_ours)
        && is_wanted_for(case, &owner, &target)?
    {
        return Ok(None);
    }

    provenance::sign(case.cx, case.rule, &target, &mut object)?;
    stored_form::normalize(&target.kind, &mut object);
    if !shares_fields {
        stored_form::fill_in_lists(&target.kind, &mut object);
    }
    let exact = if shares_fields { &[] } else { stored_form::exact_maps(&target.kind, &object) };
    let mut action = exact.iter().copied().fold(Action::apply(target, object), Action::exact);
    if keeps == Keeps::All || (keeps == Keeps::Clones && source.is_some()) {
        action = action.orphan_with(RULE_POSITION);
    }
    // `kubectl replace` takes the labels and the mark off. What someone else has made is never overwritten.
    if live.is_some_and(|live| was_ours || labels::is_of_policy(&live, case.rule.origin)) {
        action = EARLIER_MANAGERS.into_iter().fold(action.adopt(), Action::supersede);
    }
    Ok(Some(action))
}

/// Anyone can write what names the other trigger, so the rule must be seen to want the object for that one.
fn is_wanted_for(case: &Case, other: &ObjectRef, target: &ObjectRef) -> Result<bool> {
    let Case { cx, rule, .. } = *case;
    let is_in_reach = rule.origin.confinement().is_none_or(|own| own == other.namespace);
    let kind = rule.trigger_kinds(cx)?.into_iter().find(|kind| kind.resource.kind() == other.kind);
    let Some(kind) = kind.filter(|_| is_in_reach && *other != case.trigger.reference()) else { return Ok(false) };
    let Some(metadata) = cx.metadata(other)?.filter(|it| rule.may_select(cx, &kind, it)) else { return Ok(false) };
    let occasion = kind.occasion(&cx.get(other)?.unwrap_or_default(), "CREATE", &seed(case, &metadata.uid), cx.now());
    Ok(match rule.evaluate(cx, &occasion.request(), true) {
        Ok(Applied::Done(Effect::Objects(wanted))) => wanted.objects.iter().any(|it| it.target == *target),
        _ => false,
    })
}

fn seed(case: &Case, trigger_uid: &str) -> String {
    digest(&(&case.salt, &case.rule.id, trigger_uid))
}

/// To adopt it would replace what may be a password in use.
fn has_other_random_values(case: &Case, target: &ObjectRef) -> Result<bool> {
    let is_of_another = |live: Metadata| {
        labels::is_of_policy(&live, case.rule.origin) && live.labels.get(labels::RULE) != Some(&case.rule.id)
    };
    Ok(case.rule.uses_random && case.cx.metadata(target)?.is_some_and(is_of_another))
}
