//! What others have done to a configuration: which edits stay, and how often the rest are undone.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use backon::{BackoffBuilder, ExponentialBuilder};
use serde_json::{Map, Value};

use super::desired::NAME_LABEL;

/// This many repairs are made with no delay. More mean that another program wants a different configuration.
const PROMPT_REPAIRS: u32 = 3;
const FIRST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_mins(5);
/// It is longer than the longest wait, and shorter than the life of a path's secret.
const FORGET_AFTER: Duration = Duration::from_mins(6);

/// The desired webhooks, with what others own in the live ones: exclusions, and fields that Reeve does not know.
pub(super) fn merged(desired: Vec<Value>, live: &[Value]) -> Vec<Value> {
    let merge = |mut webhook: Value| {
        let Some(live) = live.iter().find(|live| live["name"] == webhook["name"]) else { return webhook };
        let own: Vec<_> = expressions(&webhook).cloned().collect();
        let mut all: Vec<_> = expressions(live).filter(|it| own.contains(it) || is_exclusion(it)).cloned().collect();
        all.extend(own.into_iter().filter(|it| !expressions(live).any(|there| there == it)));
        if !all.is_empty() {
            webhook["namespaceSelector"]["matchExpressions"] = all.into();
        }
        for (field, value) in fields(live).filter(|(field, _)| *field != "matchConditions") {
            if webhook.get(field).is_none() {
                webhook[field] = value.clone();
            }
        }
        webhook
    };
    desired.into_iter().map(merge).collect()
}

/// The labels by which others have taken namespaces out of the live webhooks, as `KEY` or `KEY=VALUE`.
///
/// A `match` can exclude by label too. Its webhook is renamed when it changes, so Reeve never takes an earlier
/// exclusion of its own for someone else's.
pub(super) fn exclusions(desired: &[Value], live: &[Value]) -> BTreeSet<String> {
    let mut labels = BTreeSet::new();
    let pairs = desired.iter().filter_map(|own| Some((own, live.iter().find(|live| live["name"] == own["name"])?)));
    let added =
        pairs.flat_map(|(own, live)| expressions(live).filter(move |it| !expressions(own).any(|own| own == *it)));
    for expression in added.filter(|it| is_exclusion(it)) {
        let key = expression["key"].as_str().unwrap_or_default();
        match expression["values"].as_array() {
            Some(values) => labels.extend(values.iter().map(|it| format!("{key}={}", it.as_str().unwrap_or_default()))),
            None => _ = labels.insert(key.to_owned()),
        }
    }
    labels
}

/// None if they are equal. It names fields but quotes no value, since a path is a secret.
pub(super) fn difference(desired: &[Value], live: &[Value]) -> Option<String> {
    if desired == live {
        return None;
    }
    for webhook in desired {
        let name = webhook["name"].as_str().unwrap_or_default();
        let Some(live) = live.iter().find(|live| live["name"] == name) else {
            return Some(format!("the webhook {name} is missing"));
        };
        let all = fields(webhook).chain(fields(live)).map(|(field, _)| field.as_str());
        let differing: BTreeSet<_> = all.filter(|field| webhook[*field] != live[*field]).collect();
        if !differing.is_empty() {
            return Some(format!("the webhook {name} has the wrong {}", Vec::from_iter(differing).join(", ")));
        }
    }
    Some("it has webhooks that no plugin needs, or has them in another order".into())
}

/// Platforms such as AKS exclude their own namespaces from every webhook by label. Only Reeve excludes by name.
fn is_exclusion(expression: &Value) -> bool {
    expression["key"] != NAME_LABEL && matches!(expression["operator"].as_str(), Some("NotIn" | "DoesNotExist"))
}

fn expressions(webhook: &Value) -> impl Iterator<Item = &Value> {
    webhook["namespaceSelector"]["matchExpressions"].as_array().into_iter().flatten()
}

fn fields(webhook: &Value) -> impl Iterator<Item = (&String, &Value)> {
    webhook.as_object().into_iter().flat_map(Map::iter)
}

/// The writes that only put back what Reeve already had there.
#[derive(Default)]
pub(super) struct Repairs {
    count: u32,
    last: Option<Instant>,
}

impl Repairs {
    pub(super) fn add(&mut self, now: Instant) {
        *self = Self { count: self.recent(now) + 1, last: Some(now) };
    }

    pub(super) fn is_contested(&self, now: Instant) -> bool {
        self.recent(now) >= PROMPT_REPAIRS
    }

    pub(super) fn must_wait(&self, now: Instant) -> bool {
        let Some(doublings) = self.recent(now).checked_sub(PROMPT_REPAIRS) else { return false };
        let waits = ExponentialBuilder::new().with_min_delay(FIRST_WAIT).with_max_delay(LONGEST_WAIT);
        let wait = waits.without_max_times().build().nth(doublings as usize).unwrap_or(LONGEST_WAIT);
        self.last.is_some_and(|last| now < last + wait)
    }

    fn recent(&self, now: Instant) -> u32 {
        if self.last.is_some_and(|last| now < last + FORGET_AFTER) { self.count } else { 0 }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn selecting(expressions: &[&Value]) -> Value {
        json!({"name": "a", "namespaceSelector": {"matchExpressions": expressions}})
    }

    #[test]
    fn exclusions_by_label_and_unknown_fields_stay_and_all_else_is_put_back() {
        let own = json!({"key": NAME_LABEL, "operator": "NotIn", "values": ["kube-system"]});
        let platform = json!({"key": "managedby", "operator": "NotIn", "values": ["aks"]});
        let unlabelled = json!({"key": "control-plane", "operator": "DoesNotExist"});
        let mut live = selecting(&[&platform, &own, &unlabelled]);
        live["newerField"] = true.into();
        let desired = || vec![selecting(&[&own])];
        assert_eq!(merged(desired(), &[live.clone()]), [live.clone()]);
        assert_eq!(Vec::from_iter(exclusions(&desired(), &[live.clone()])), ["control-plane", "managedby=aks"]);
        assert_eq!(Vec::from_iter(exclusions(&[selecting(&[&own, &platform])], &[live])), ["control-plane"]);

        for edit in [
            json!({"key": NAME_LABEL, "operator": "DoesNotExist"}),
            json!({"key": NAME_LABEL, "operator": "NotIn", "values": ["shop"]}),
            json!({"key": "checked", "operator": "Exists"}),
            json!({"key": "checked", "operator": "In", "values": ["yes"]}),
        ] {
            let live = [selecting(&[&edit])];
            assert_eq!(merged(desired(), &live), desired());
            assert_eq!(difference(&desired(), &live).unwrap(), "the webhook a has the wrong namespaceSelector");
        }
    }

    #[test]
    fn repeated_repairs_back_off_and_are_forgotten_once_they_end() {
        let (mut repairs, start, mut times) = (Repairs::default(), Instant::now(), Vec::new());
        for second in 0..1200 {
            let now = start + Duration::from_secs(second);
            while !repairs.must_wait(now) {
                repairs.add(now);
                times.push(second);
            }
            assert!(repairs.is_contested(now));
        }
        assert_eq!(times, [0, 0, 0, 1, 3, 7, 15, 31, 63, 127, 255, 511, 811, 1111]);
        assert!(!repairs.is_contested(start + Duration::from_secs(1111) + FORGET_AFTER));
    }
}
