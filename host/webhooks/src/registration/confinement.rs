//! Keeps the rules that name namespaces to those namespaces.
//!
//! A webhook's `namespaceSelector` holds for all of its rules, so this is a match condition. The condition starts with
//! its data as JSON, which is also CEL, so that it can be read back from the server.

use std::collections::{BTreeMap, BTreeSet};

use reeve_contract::Admits;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const NAME: &str = "rule-namespaces";
const ALL: &str = "*";
/// The API server refuses an expression of 100,000 characters, and with it the whole configuration.
const MAX_BYTES: usize = 64 << 10;
/// The API server sends a request for an Event to the rules of either group.
const GROUPS_OF_EVENTS: [&str; 2] = ["", "events.k8s.io"];

const IS_NAMED: &str = r#".exists(rule, request.operation in rule.operations
&& ("*" in rule.namespaces || has(request.namespace) && request.namespace in rule.namespaces)
&& [request.resource.group, "*"].exists(g, [request.resource.resource, "*"].exists(r,
[has(request.subResource) ? request.subResource : "", "*"].exists(s, g + "/" + r + "/" + s in rule.resources))))"#;

/// A request is sent if one of these names it.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Confinement(Vec<Rule>);

#[derive(Debug, Serialize, Deserialize)]
struct Rule {
    namespaces: BTreeSet<String>,
    operations: BTreeSet<String>,
    /// Each is `GROUP/PLURAL/SUBRESOURCE`.
    resources: BTreeSet<String>,
}

impl Confinement {
    /// None if no rule names namespaces. If they name too many, the longest lists count as all namespaces.
    pub(super) fn condition(rules: &[&Admits]) -> Option<Value> {
        let mut longest = rules.iter().map(|rule| rule.namespaces.len()).max()?;
        while rules.iter().any(|rule| (1..=longest).contains(&rule.namespaces.len())) {
            let data = json!(Self::of(rules, longest)).to_string();
            if data.len() <= MAX_BYTES {
                return Some(json!({"name": NAME, "expression": data + &IS_NAMED.replace('\n', " ")}));
            }
            longest /= 2;
        }
        None
    }

    fn of(rules: &[&Admits], longest: usize) -> Self {
        let mut grouped = BTreeMap::<_, BTreeSet<String>>::new();
        for rule in rules {
            let is_confined = (1..=longest).contains(&rule.namespaces.len());
            let namespaces = if is_confined { rule.namespaces.iter().cloned().collect() } else { [ALL.into()].into() };
            let operations = rule.operations.iter().cloned().collect();
            grouped.entry((namespaces, operations)).or_default().extend(resources_of(rule));
        }
        let rule = |((namespaces, operations), resources)| Rule { namespaces, operations, resources };
        Self(grouped.into_iter().map(rule).collect())
    }

    pub(super) fn stored_in(webhook: &Value) -> Option<Self> {
        let condition = webhook["matchConditions"].as_array()?.iter().find(|condition| condition["name"] == NAME)?;
        serde_json::Deserializer::from_str(condition["expression"].as_str()?).into_iter().next()?.ok()
    }

    /// Whether it lets through one resource and operation of the rule, in all of the rule's namespaces.
    pub(super) fn includes(&self, wanted: &Admits, resource: &str, operation: &str) -> bool {
        let resource = spell(&wanted.group, resource);
        let rules =
            self.0.iter().filter(|rule| rule.operations.contains(operation) && rule.resources.contains(&resource));
        let sent: BTreeSet<&str> = rules.flat_map(|rule| &rule.namespaces).map(String::as_str).collect();
        sent.contains(ALL) || (!wanted.namespaces.is_empty() && wanted.namespaces.iter().all(|it| sent.contains(&**it)))
    }
}

fn resources_of(rule: &Admits) -> impl Iterator<Item = String> {
    let is_event = |resource: &String| ["events", "*", "events/*", "*/*"].contains(&resource.as_str());
    let names_events = GROUPS_OF_EVENTS.contains(&rule.group.as_str()) && rule.resources.iter().any(is_event);
    let events = GROUPS_OF_EVENTS.iter().filter(move |_| names_events).map(|group| spell(group, "events"));
    rule.resources.iter().map(|resource| spell(&rule.group, resource)).chain(events)
}

fn spell(group: &str, resource: &str) -> String {
    let (plural, subresource) = resource.split_once('/').unwrap_or((resource, ""));
    format!("{group}/{plural}/{subresource}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored(rules: &[&Admits]) -> Option<Confinement> {
        Confinement::stored_in(&json!({"matchConditions": [Confinement::condition(rules)?]}))
    }

    #[test]
    fn a_rule_that_names_namespaces_is_sent_only_from_those() {
        let (pods, services) = (Admits::writes("", ["pods"]), Admits::writes("", ["services"]));
        assert!(stored(&[&pods, &services]).is_none());
        let in_shop = Admits::writes("", ["pods", "services"]).in_namespaces(["shop"]);
        let stored = stored(&[&pods, &in_shop]).unwrap();
        assert!(stored.includes(&pods, "pods", "CREATE") && stored.includes(&in_shop, "services", "CREATE"));
        assert!(!stored.includes(&services, "services", "CREATE"));
        assert!(!stored.includes(&services.in_namespaces(["shop", "bank"]), "services", "CREATE"));
        assert!(!stored.includes(&in_shop, "services", "DELETE"));
    }

    #[test]
    fn a_list_that_is_too_long_counts_as_all_and_leaves_the_others_alone() {
        let (pods, services) = (Admits::writes("", ["pods"]), Admits::writes("", ["services"]));
        let in_many = pods.clone().in_namespaces((0..10_000).map(|n| format!("team-{n}")));
        assert!(stored(&[&in_many]).is_none());
        let stored = stored(&[&in_many, &services.clone().in_namespaces(["shop"])]).unwrap();
        assert!(stored.includes(&pods, "pods", "CREATE") && !stored.includes(&services, "services", "CREATE"));
    }

    #[test]
    fn a_rule_for_events_lets_those_of_both_groups_through() {
        let stored = stored(&[&Admits::writes("", ["*"]), &Admits::writes("", ["pods"]).in_namespaces(["shop"])]);
        assert!(stored.unwrap().includes(&Admits::writes("events.k8s.io", ["events"]), "events", "CREATE"));
    }
}
