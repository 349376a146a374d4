//! Whether the configuration on the server sends Reeve the requests that one plugin asks for.

use std::collections::BTreeSet;

use reeve_contract::Admits;
use reeve_core::Match;
use reeve_engine::{Strength, WebhookGroup};
use serde::Deserialize;
use serde_json::Value;

use super::{
    confinement::Confinement,
    desired::{stem_of, tag_in},
};

/// What one stored configuration sends.
pub(super) struct Coverage {
    webhooks: Vec<Webhook>,
}

struct Webhook {
    strength: Strength,
    rules: Vec<Rule>,
    /// The `match`es whose requests it sends. With none, it sends all.
    scopes: Vec<Match>,
    confinement: Option<Confinement>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Rule {
    api_groups: BTreeSet<String>,
    api_versions: BTreeSet<String>,
    resources: BTreeSet<String>,
    operations: BTreeSet<String>,
}

impl Coverage {
    /// A webhook with a scope that none of the `needed` ones has is left out.
    pub(super) fn new(stored: &[Value], needed: &[WebhookGroup]) -> Self {
        let read = |webhook: &Value| {
            let name = webhook["name"].as_str().unwrap_or_default();
            let is_named_for = |strength: &Strength| name.starts_with(stem_of(*strength, ""));
            let strength = match [Strength::Mirrors, Strength::Warns].into_iter().find(is_named_for) {
                Some(strength) => strength,
                None if webhook["failurePolicy"] == "Fail" => Strength::FailsClosed,
                None => Strength::Decides,
            };
            let scopes = match tag_in(name) {
                Some(tag) => needed.iter().find(|group| group.tag().as_deref() == Some(tag))?.scopes.clone(),
                None => Vec::new(),
            };
            let rules = Vec::deserialize(&webhook["rules"]).unwrap_or_default();
            Some(Webhook { strength, rules, scopes, confinement: Confinement::stored_in(webhook) })
        };
        Self { webhooks: stored.iter().filter_map(read).collect() }
    }

    /// Reeve writes each rule as the plugin spelt it, so there is no wildcard to expand.
    pub(super) fn includes(&self, wanted: &Admits, scope: &Match, strength: Strength) -> bool {
        let is_as_wide = |webhook: &&Webhook| webhook.scopes.is_empty() || webhook.scopes.contains(scope);
        let webhooks = || self.webhooks.iter().filter(|webhook| webhook.strength >= strength).filter(is_as_wide);
        let has = |resource: &String, operation: &String| {
            let is_let_through = |webhook: &&Webhook| {
                webhook.confinement.as_ref().is_none_or(|it| it.includes(wanted, resource, operation))
            };
            webhooks().filter(is_let_through).flat_map(|webhook| &webhook.rules).any(|rule| {
                rule.api_groups.contains(&wanted.group)
                    && rule.api_versions.contains(&wanted.version)
                    && rule.resources.contains(resource)
                    && rule.operations.contains(operation)
            })
        };
        wanted.resources.iter().all(|resource| wanted.operations.iter().all(|operation| has(resource, operation)))
    }
}

#[cfg(test)]
mod tests {
    use reeve_engine::Phase;
    use serde_json::json;

    use super::{super::desired::tests::webhooks, *};

    fn stored(groups: &[WebhookGroup]) -> Coverage {
        Coverage::new(&webhooks(Phase::Validate, groups), groups)
    }

    #[test]
    fn a_rule_is_covered_only_whole_and_by_a_webhook_that_is_strong_enough() {
        let (pods, all) = (Admits::writes("", ["pods"]), &Match::default());
        let strengths = [Strength::Mirrors, Strength::Warns, Strength::Decides, Strength::FailsClosed];
        for had in strengths {
            let coverage = stored(&[WebhookGroup::new(had, vec![pods.clone()], all)]);
            for wanted in strengths {
                assert_eq!(coverage.includes(&pods, all, wanted), wanted <= had, "{had:?} for {wanted:?}");
            }
            for wider in [
                pods.clone().operations(["DELETE"]),
                pods.clone().version("v1"),
                Admits::writes("", ["pods", "services"]),
            ] {
                assert!(!coverage.includes(&wider, all, Strength::Mirrors), "{wider:?}");
            }
        }
    }

    #[test]
    fn a_webhook_with_a_scope_covers_only_that_match() {
        let only = |namespace| Match::deserialize(json!({"namespaces": [namespace]})).unwrap();
        let (pods, scopes) = (Admits::writes("", ["pods"]), [only("shop"), only("lab"), Match::default()]);
        let covered = |had: &Match| {
            let coverage = stored(&[WebhookGroup::new(Strength::FailsClosed, vec![pods.clone()], had)]);
            scopes.each_ref().map(|wanted| coverage.includes(&pods, wanted, Strength::FailsClosed))
        };
        assert_eq!([covered(&scopes[0]), covered(&scopes[2])], [[true, false, false], [true; 3]]);
    }
}
