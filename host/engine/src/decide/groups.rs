//! Sorts the plugins into the webhooks that the API server calls.
//!
//! A webhook has one scope and one failure policy. So plugins with different `match`es validate through webhooks of
//! their own, and so do those in `warn` and `audit`. The path of each has a key, by which Reeve asks only its members.
//! The keys change whenever the sorting does. A review with an unknown key goes to all plugins, so none is missed
//! while the configuration catches up.

use std::sync::Arc;

use reeve_contract::Admits;
use reeve_core::Match;
use reeve_sandbox::Hook;
use serde::Serialize;

use super::{Decider, Mutations, NotReady, Phase, PolicyChain};
use crate::{Mode, OnError};

/// What a webhook configuration must send to one phase.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WebhookRules {
    /// Those of all plugins but the ones in shadow.
    pub rules: Vec<Admits>,
    pub groups: Vec<WebhookGroup>,
}

/// What one webhook must send.
#[derive(Clone, Debug, PartialEq)]
pub struct WebhookGroup {
    pub strength: Strength,
    pub rules: Vec<Admits>,
    /// A request is needed if any of these includes it. With none, all are.
    pub scopes: Vec<Match>,
    /// Those of the plugins that fail closed, if that is less than all that it sends.
    pub strict_scopes: Vec<Match>,
    /// Goes into the webhook's path, and comes back as [`Delivery::group`](super::Delivery::group).
    pub key: Option<String>,
    pub mutations: Mutations,
}

/// What a plugin needs of the webhook that has its rules. A later variant does for an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Strength {
    /// The answer is given before the plugin is asked.
    Mirrors,
    Warns,
    Decides,
    /// A write is refused when Reeve can't be asked.
    FailsClosed,
}

#[derive(Clone, Default)]
pub(super) struct Groups(Vec<Group>);

#[derive(Clone, Serialize)]
pub(super) struct Group {
    pub members: Vec<Arc<str>>,
    enforces: bool,
    scope: Match,
    /// None if a review that goes to all plugins is just as good.
    key: Option<String>,
}

impl Strength {
    pub fn of(mode: Mode, on_error: OnError) -> Self {
        match (mode, on_error) {
            (Mode::Enforce, OnError::Deny) => Self::FailsClosed,
            (Mode::Enforce, OnError::Ignore) => Self::Decides,
            (Mode::Warn | Mode::Audit, _) => Self::Warns,
            (Mode::Shadow | Mode::Off, _) => Self::Mirrors,
        }
    }
}

impl WebhookRules {
    pub fn fails_closed(&self) -> bool {
        self.groups.iter().any(|group| group.strength == Strength::FailsClosed)
    }
}

impl WebhookGroup {
    pub fn new(strength: Strength, rules: Vec<Admits>, scope: &Match) -> Self {
        let scopes = Vec::from_iter((!scope.is_everything()).then(|| scope.clone()));
        Self { strength, rules, scopes, strict_scopes: Vec::new(), key: None, mutations: Mutations::All }
    }

    /// Tells webhooks with different scopes apart. None for one that has no scope.
    pub fn tag(&self) -> Option<String> {
        let all = [&self.scopes, &self.strict_scopes];
        all.iter().any(|scopes| !scopes.is_empty()).then(|| short_hash(&all, 8))
    }

    /// The scopes of the requests that must fail when Reeve can't be asked. With none, all must.
    fn failing_scopes(&self) -> Option<&[Match]> {
        let scopes = if self.strict_scopes.is_empty() { &self.scopes } else { &self.strict_scopes };
        (self.strength == Strength::FailsClosed).then_some(scopes)
    }

    fn absorb(&mut self, other: Self) {
        let failing = [self.failing_scopes(), other.failing_scopes()].into_iter().flatten().map(<[_]>::to_vec);
        let failing = failing.reduce(|all, more| union(all, &more));
        self.scopes = union(std::mem::take(&mut self.scopes), &other.scopes);
        self.strict_scopes = failing.filter(|failing| *failing != self.scopes).unwrap_or_default();
        self.strength = self.strength.max(other.strength);
        self.rules.extend(other.rules);
        self.key.take_if(|key| Some(&*key) != other.key.as_ref());
    }

    /// It compares only resources, since the API server treats those of some groups and versions as the same.
    fn may_overlap(&self, other: &Self) -> bool {
        fn plurals(group: &WebhookGroup) -> impl Iterator<Item = &str> {
            group.rules.iter().flat_map(|rule| &rule.resources).filter_map(|resource| resource.split('/').next())
        }
        plurals(self).any(|own| plurals(other).any(|theirs| own == theirs || own == "*" || theirs == "*"))
    }
}

impl Groups {
    pub(super) fn of<'a>(plugins: impl Iterator<Item = (&'a Arc<str>, Mode, &'a Match)>) -> Self {
        let mut groups: Vec<Group> = Vec::new();
        for (name, mode, scope) in plugins {
            let enforces = mode == Mode::Enforce;
            match groups.iter_mut().find(|group| group.enforces == enforces && group.scope == *scope) {
                Some(group) => group.members.push(name.clone()),
                None => groups.push(Group { members: vec![name.clone()], enforces, scope: scope.clone(), key: None }),
            }
        }
        if groups.len() > 1 || groups.iter().any(|group| group.scope.selects_namespaces()) {
            let sorting = short_hash(&groups, 16);
            for (position, group) in groups.iter_mut().enumerate() {
                group.key = Some(format!("{sorting}-{position}"));
            }
        }
        Self(groups)
    }

    pub(super) fn find(&self, key: &str) -> Option<&Group> {
        self.0.iter().find(|group| group.key.as_deref() == Some(key))
    }

    fn key_of(&self, plugin: &Arc<str>) -> Option<String> {
        self.0.iter().find(|group| group.members.contains(plugin))?.key.clone()
    }
}

impl PolicyChain {
    /// Whether a review with this key goes only to plugins that can't refuse it.
    pub fn only_warns(&self, key: &str) -> bool {
        self.groups.find(key).is_some_and(|group| !group.enforces)
    }

    pub fn interest(&self, domain: &str, phase: Phase) -> Result<WebhookRules, NotReady> {
        self.check(Some(Hook::Admit))?;
        self.check_resumed()?;
        let of_plugin = |decider: &Decider, on_error| {
            let rights = decider.live_rights();
            let takes_part = phase == Phase::Validate || (decider.mode == Mode::Enforce && rights.mutates_any());
            // A version in shadow has one webhook for both phases.
            let is_sent = |rule: &&Admits| phase.is_sent(rule) || (decider.mode == Mode::Shadow && !rule.audit_only);
            let rules = Vec::from_iter(rights.decisions().admission_rules(domain).filter(is_sent).cloned());
            let group = WebhookGroup::new(Strength::of(decider.mode, on_error), rules, &decider.scope.rules);
            (takes_part && !group.rules.is_empty())
                .then(|| WebhookGroup { key: self.groups.key_of(&decider.name), ..group })
        };
        let serving = self.deciders().filter_map(|(decider, on_error)| of_plugin(decider, on_error));
        let mut groups = match phase {
            Phase::Validate => merged(serving, |one, other| one.key == other.key),
            Phase::Mutate => for_mutation(serving),
        };
        let rules = groups.iter().flat_map(|group| group.rules.clone()).collect();
        let shadows = self.shadows().filter_map(|shadow| of_plugin(&shadow.decider, OnError::Ignore));
        let for_shadows = for_shadows(shadows, &groups);
        groups.extend(for_shadows);
        Ok(WebhookRules { rules, groups })
    }
}

/// Plugins that may mutate the same object share a webhook, so that each is called once, in order of name. The rules
/// that say `once` come first, in webhooks of their own.
fn for_mutation(plugins: impl Iterator<Item = WebhookGroup>) -> Vec<WebhookGroup> {
    let plugins = Vec::from_iter(plugins);
    let webhooks_for = |mutations| {
        let parts = plugins.iter().filter_map(|plugin| {
            let mut part = WebhookGroup { mutations, ..plugin.clone() };
            part.rules.retain(|rule| rule.once == (mutations == Mutations::Once));
            (!part.rules.is_empty()).then_some(part)
        });
        merged(merged(parts, WebhookGroup::may_overlap).into_iter(), |one, other| one.scopes == other.scopes)
    };
    let mut webhooks = webhooks_for(Mutations::Once);
    webhooks.extend(webhooks_for(if webhooks.is_empty() { Mutations::All } else { Mutations::Repeatable }));
    webhooks
}

/// One webhook for the requests that no serving plugin brings.
fn for_shadows(shadows: impl Iterator<Item = WebhookGroup>, serving: &[WebhookGroup]) -> Option<WebhookGroup> {
    let beyond_serving = |mut shadow: WebhookGroup| {
        let as_wide = || serving.iter().filter(|group| group.scopes.is_empty() || group.scopes == shadow.scopes);
        shadow.rules.retain(|rule| !as_wide().any(|group| group.rules.contains(rule)));
        (!shadow.rules.is_empty()).then_some(shadow)
    };
    merged(shadows.filter_map(beyond_serving), |_, _| true).pop()
}

/// An empty list stands for everything.
fn union(mut scopes: Vec<Match>, more: &[Match]) -> Vec<Match> {
    if scopes.is_empty() || more.is_empty() {
        return Vec::new();
    }
    let added = Vec::from_iter(more.iter().filter(|scope| !scopes.contains(scope)).cloned());
    scopes.extend(added);
    scopes
}

/// Joins groups until no two belong together.
fn merged(
    groups: impl Iterator<Item = WebhookGroup>,
    belong_together: impl Fn(&WebhookGroup, &WebhookGroup) -> bool,
) -> Vec<WebhookGroup> {
    let mut all: Vec<WebhookGroup> = Vec::new();
    for mut group in groups {
        while let Some(position) = all.iter().position(|earlier| belong_together(earlier, &group)) {
            let mut earlier = all.remove(position);
            earlier.absorb(group);
            group = earlier;
        }
        all.push(group);
    }
    all
}

/// Tells one `match` from another. None if it matches everything.
pub(super) fn tag_of(scope: &Match) -> Option<String> {
    (!scope.is_everything()).then(|| short_hash(scope, 16))
}

fn short_hash(value: &impl Serialize, digits: usize) -> String {
    reeve_sandbox::digest(&serde_json::to_vec(value).unwrap_or_default())["sha256:".len()..][..digits].to_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn only(namespace: &str) -> Match {
        if namespace.is_empty() {
            Match::default()
        } else {
            serde_json::from_value(json!({"namespaces": [namespace]})).unwrap()
        }
    }

    fn sorted(plugins: &[(&str, Mode, &str)]) -> Groups {
        let plugins = Vec::from_iter(plugins.iter().map(|&(name, mode, scope)| (name.into(), mode, only(scope))));
        Groups::of(plugins.iter().map(|(name, mode, scope)| (name, *mode, scope)))
    }

    fn on(resources: &[&str], namespace: &str) -> WebhookGroup {
        WebhookGroup::new(Strength::Decides, vec![Admits::writes("", resources.iter().copied())], &only(namespace))
    }

    #[test]
    fn plugins_share_a_webhook_only_with_the_same_match_and_the_same_power_to_refuse() {
        let plugins =
            [("a", Mode::Enforce, ""), ("b", Mode::Warn, ""), ("c", Mode::Enforce, "shop"), ("d", Mode::Audit, "")];
        let groups = sorted(&plugins);
        let members_with =
            |plugin: &str| groups.find(&groups.key_of(&plugin.into()).unwrap()).unwrap().members.concat();
        assert_eq!(["a", "b", "c", "d"].map(members_with), ["a", "bd", "c", "bd"]);
        assert_eq!(sorted(&[("a", Mode::Enforce, ""), ("b", Mode::Enforce, "")]).key_of(&"a".into()), None);
    }

    #[test]
    fn no_key_outlives_a_move_of_any_plugin() {
        let before = sorted(&[("a", Mode::Enforce, ""), ("b", Mode::Warn, ""), ("c", Mode::Warn, "")]);
        for (mode, scope) in [(Mode::Enforce, ""), (Mode::Warn, "shop")] {
            let after = sorted(&[("a", Mode::Enforce, ""), ("b", Mode::Warn, ""), ("c", mode, scope)]);
            assert!(before.0.iter().all(|group| after.find(group.key.as_ref().unwrap()).is_none()));
        }
    }

    #[test]
    fn mutators_of_one_resource_share_a_webhook_and_the_others_keep_their_own_scope() {
        let plugins =
            [on(&["pods"], "a"), on(&["services"], "b"), on(&["jobs"], "c"), on(&["pods/status", "jobs"], "a")];
        let scopes = |plugins: &[WebhookGroup]| {
            Vec::from_iter(for_mutation(plugins.iter().cloned()).into_iter().map(|group| group.scopes))
        };
        assert_eq!(scopes(&plugins), [vec![only("b")], vec![only("c"), only("a")]]);
        assert_eq!(scopes(&[on(&["pods"], "a"), on(&["*"], "")]), [[]]);
        assert_eq!(scopes(&[on(&["pods"], ""), on(&["services"], "")]), [[]]);
    }

    #[test]
    fn a_mutator_that_fails_closed_does_so_only_within_its_own_match() {
        let strict = |namespace| WebhookGroup { strength: Strength::FailsClosed, ..on(&["pods"], namespace) };
        let strict_scopes = |plugins: &[WebhookGroup]| for_mutation(plugins.iter().cloned()).remove(0).strict_scopes;
        assert_eq!(strict_scopes(&[strict("a"), on(&["pods"], ""), strict("b")]), [only("a"), only("b")]);
        assert_eq!(strict_scopes(&[on(&["pods"], "a"), strict("b")]), [only("b")]);
        assert_eq!(strict_scopes(&[on(&["pods"], "a"), strict("b"), strict("")]), []);
        assert_eq!(strict_scopes(&[strict("a"), strict("b")]), []);
    }

    #[test]
    fn a_shadow_needs_a_webhook_only_for_what_no_serving_plugin_brings() {
        let is_needed = |shadow, serving| for_shadows([shadow].into_iter(), &[serving]).is_some();
        assert!(!is_needed(on(&["pods"], "shop"), on(&["pods"], "")));
        assert!(!is_needed(on(&["pods"], "shop"), on(&["pods"], "shop")));
        assert!(is_needed(on(&["pods"], ""), on(&["pods"], "shop")));
        assert!(is_needed(on(&["jobs"], ""), on(&["pods"], "")));
    }
}
