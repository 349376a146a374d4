//! The triggers that were there before a rule. Unless it is for existing ones, it leaves each alone until it changes.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::{Duration, SystemTime},
};

use reeve_sdk::{Context, Metadata, ReadError};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    labels,
    rule::{Existing, Rule},
    trigger::{TriggerKind, digest, fingerprint},
};
use crate::policy::Applied;

/// How many hex digits are kept of the digest of a UID, and of a fingerprint.
const UID_DIGITS: usize = 12;
const FINGERPRINT_DIGITS: usize = 6;
/// In place of a fingerprint, for a trigger whose changes don't count.
const ANY: &str = "------";
/// How long after a trigger its rule may first be seen, as when one `kubectl apply` makes both.
const SLACK: Duration = Duration::from_secs(60);

/// Each namespace, with its triggers' entries end to end. It is a list so that a merge patch replaces all of it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Baseline(Vec<(String, String)>);

/// A trigger's fingerprint when the rule came.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Before(String);

impl Baseline {
    /// Without `is_stored`, it is taken again each time, and so need not tell changes.
    pub(super) fn take(
        cx: &Context,
        rule: &Rule,
        kinds: &[TriggerKind],
        policy_version: Option<u64>,
        is_stored: bool,
    ) -> Result<Self, ReadError> {
        if !rule.events.sees_creation {
            return Self::of_covered(cx, rule, kinds);
        }
        if rule.existing == Existing::Included {
            return Ok(Self::default());
        }
        let mut policy = Written::of(cx, rule)?;
        policy.version = policy_version.or(policy.version);
        let generated_for =
            if rule.is_synchronized() { labels::triggers_of_objects(cx, rule)? } else { BTreeSet::new() };
        let (mut entries, mut needs_one) = (BTreeMap::<_, String>::new(), rule.existing == Existing::One);
        for kind in kinds {
            for trigger in kind.list(cx, rule.origin.confinement().unwrap_or_default())? {
                let is_new = rule.existing != Existing::Only && policy.came_before(&trigger, rule, cx.now());
                let is_covered =
                    generated_for.contains(&trigger.uid) || generated_for.contains(&labels::place(&trigger));
                if is_new || is_covered || !rule.may_select(cx, kind, &trigger) {
                    continue;
                }
                if needs_one && sets_off(cx, rule, kind, &trigger)? {
                    needs_one = false;
                    continue;
                }
                let object = if rule.events.sees_updates && is_stored { kind.read(cx, &trigger)? } else { None };
                let before = object.map_or(ANY.into(), |object| fingerprint(&kind.resource.kind(), &object));
                let entry = [&digest(&trigger.uid)[..UID_DIGITS], &before[..FINGERPRINT_DIGITS]];
                entries.entry(trigger.namespace).or_default().extend(entry);
            }
        }
        Ok(Self(entries.into_iter().collect()))
    }

    /// For a rule that needs requests, it lists instead the triggers that it synchronizes for although it has none.
    fn of_covered(cx: &Context, rule: &Rule, kinds: &[TriggerKind]) -> Result<Self, ReadError> {
        let is_for_writes = matches!(rule.events.operations.first(), Some(&"CREATE" | &"UPDATE"));
        if !rule.is_synchronized() || rule.uses_request_values || !is_for_writes {
            return Ok(Self::default());
        }
        let (generated_for, mut entries) = (labels::triggers_of_objects(cx, rule)?, BTreeMap::<_, String>::new());
        for kind in kinds {
            for trigger in kind.list(cx, rule.origin.confinement().unwrap_or_default())? {
                let is_covered =
                    generated_for.contains(&trigger.uid) || generated_for.contains(&labels::place(&trigger));
                if is_covered || (rule.existing == Existing::Included && sets_off(cx, rule, kind, &trigger)?) {
                    entries.entry(trigger.namespace).or_default().extend([&digest(&trigger.uid)[..UID_DIGITS], ANY]);
                }
            }
        }
        Ok(Self(entries.into_iter().collect()))
    }

    pub(super) fn by_namespace(&self) -> BTreeMap<&str, &str> {
        self.0.iter().map(|(namespace, entries)| (namespace.as_str(), entries.as_str())).collect()
    }
}

/// One namespace's part of a baseline.
pub(super) struct Entries<'a>(BTreeMap<&'a [u8], &'a [u8]>);

impl<'a> Entries<'a> {
    pub(super) fn new(entries: &'a str) -> Self {
        Self(
            entries
                .as_bytes()
                .chunks_exact(UID_DIGITS + FINGERPRINT_DIGITS)
                .map(|it| it.split_at(UID_DIGITS))
                .collect(),
        )
    }

    pub(super) fn get(&self, uid: &str) -> Option<Before> {
        let before = self.0.get(&digest(&uid).as_bytes()[..UID_DIGITS])?;
        Some(Before(String::from_utf8_lossy(before).into()))
    }
}

impl Before {
    pub(super) fn is_still(&self, fingerprint: &str) -> bool {
        self.0 == ANY || fingerprint.starts_with(&self.0)
    }
}

fn sets_off(cx: &Context, rule: &Rule, kind: &TriggerKind, trigger: &Metadata) -> Result<bool, ReadError> {
    let Some(object) = kind.read(cx, trigger)?.filter(|_| !trigger.is_deleting()) else { return Ok(false) };
    let occasion = kind.occasion(&object, "CREATE", "", cx.now());
    Ok(!matches!(rule.evaluate(cx, &occasion.request(), false), Ok(Applied::NoMatch | Applied::Skip(_))))
}

/// When a policy was written. A file doesn't tell.
#[derive(Default)]
struct Written {
    created: Option<SystemTime>,
    version: Option<u64>,
    was_edited: bool,
}

impl Written {
    fn of(cx: &Context, rule: &Rule) -> Result<Self, ReadError> {
        let target = rule.origin.reference();
        let Some((metadata, object)) = cx.metadata(&target)?.zip(cx.get::<Value>(&target)?) else {
            return Ok(Self::default());
        };
        let (version, was_edited) = (metadata.resource_version.parse().ok(), object["metadata"]["generation"] != 1);
        Ok(Self { created: metadata.created().filter(|_| !rule.origin.is_file()), version, was_edited })
    }

    /// Times are in whole seconds, so the order of resource versions settles the rest. A trigger that has been there
    /// for long may have been Kyverno's to act on, and only what is synchronized can safely be made again.
    fn came_before(&self, trigger: &Metadata, rule: &Rule, now: SystemTime) -> bool {
        let Some((own, its)) = self.created.zip(trigger.created()) else { return false };
        let was_written_later = trigger.resource_version.parse().ok() > self.version;
        let is_later = (its > own && !self.was_edited) || (its >= own && was_written_later);
        is_later && (its + SLACK >= now || (rule.is_synchronized() && !self.was_edited))
    }
}
