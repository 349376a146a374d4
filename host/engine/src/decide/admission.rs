//! Decides a write that someone has asked for, and tells the versions in shadow of it.

use std::sync::Arc;

use reeve_contract::{AdmissionPhase, KUBERNETES, Review};
use reeve_core::{Coverage, Labels, Occasion, Resource};
use reeve_sandbox::Hook;
use reeve_sources::own_kinds::skips_admission;

use super::{
    Decider, Decision, MirroredRequest, NotReady, Phase, PolicyChain, Shadow,
    groups::Group,
    round::{Round, has_rule, shown_to, with_extra},
    scope::NamespaceLabels,
    shadow::Comparison,
};
use crate::{Mode, clock::unix_ms};

/// How a review has come to Reeve.
#[derive(Clone, Copy, Default)]
pub struct Delivery<'a> {
    /// The [key](super::WebhookGroup::key) of the webhook that it came through.
    pub group: Option<&'a str>,
    pub mutations: Mutations,
    /// These plugins have already accepted this very object, and are not asked again.
    pub accepted_by: &'a [Arc<str>],
    /// The labels of its namespace, for a review that is not the cluster's.
    pub namespace_labels: Option<&'a Labels>,
}

/// Which rules a review of the mutating phase is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mutations {
    /// Those that say `once`, and then the others.
    #[default]
    All,
    /// The API server never sends this review a second time.
    Once,
    Repeatable,
}

/// One phase of a write, as it was sent.
#[derive(Clone)]
struct Write<'a> {
    phase: Phase,
    /// When mutating, it is for the rules that say `once`, and otherwise for the rest.
    once: bool,
    review: &'a Review,
    resource: &'a Resource,
    /// None if the review is for all plugins.
    group: Option<&'a Group>,
    namespace_labels: Option<&'a Labels>,
    coverage: Coverage,
    now_ms: u64,
}

impl Write<'_> {
    fn is_in_group(&self, decider: &Decider) -> bool {
        self.group.is_some_and(|group| group.members.contains(&decider.name))
    }

    /// Other groups get their own reviews to validate. All that mutate an object share one, so that they take turns.
    fn is_delivered_to(&self, decider: &Decider) -> bool {
        self.group.is_none() || self.phase == Phase::Mutate || self.is_in_group(decider)
    }

    fn concerns(&self, decider: &Decider, phase: Phase, review: &Review) -> bool {
        let labels = match self.namespace_labels {
            Some(labels) => NamespaceLabels::Given(labels),
            None if self.is_in_group(decider) => NamespaceLabels::Checked,
            None => NamespaceLabels::Watched,
        };
        has_rule(decider, phase, (review, self.resource), |rule| phase.is_sent(rule) && phase.calls(rule, self.once))
            && decider.scope.includes(review, labels)
    }

    fn is_put_to(&self, decider: &Decider, phase: Phase) -> bool {
        (phase == Phase::Validate || decider.mode == Mode::Enforce) && self.concerns(decider, phase, self.review)
    }
}

impl PolicyChain {
    /// Blocks while the plugins run. The write may go ahead unless the decision is a refusal.
    pub fn admit(
        &self,
        phase: Phase,
        review: &Review,
        resource: &Resource,
        delivery: Delivery,
    ) -> Result<Decision, NotReady> {
        if skips_admission(review, resource) {
            return Ok(Decision::default());
        }
        self.check(Some(Hook::Admit))?;
        let mut write = self.write(phase, review, resource, delivery);
        write.once = phase == Phase::Mutate && delivery.mutations != Mutations::Repeatable;
        if write.once && self.deciders().any(|(decider, _)| write.is_put_to(decider, phase)) {
            let marked = with_extra(review.clone(), "once", true);
            let first = self.decide(&Write { review: &marked, ..write.clone() }, &[]);
            if delivery.mutations == Mutations::Once {
                return Ok(first);
            }
            let patched = Review { object: first.patched.clone().or(review.object.clone()), ..review.clone() };
            return Ok(first.followed_by(self.decide(&Write { review: &patched, once: false, ..write }, &[])));
        }
        if delivery.mutations == Mutations::Once {
            return Ok(Decision::default());
        }
        Ok(self.decide(&Write { once: false, ..write }, delivery.accepted_by))
    }

    fn decide(&self, write: &Write, accepted_by: &[Arc<str>]) -> Decision {
        let Write { phase, review, resource, now_ms, .. } = *write;
        let (has_shadows, mut patches) = (self.shadows().next().is_some(), Vec::new());
        let mut round = Round::new(phase, review, &write.coverage);
        for (decider, on_error) in self.deciders() {
            // A plugin whose rules tell the calls apart may have left its checks for this one.
            let is_partial = || has_rule(decider, phase, (review, resource), |rule| rule.phase.is_some() || rule.once);
            let is_asked = write.is_delivered_to(decider)
                && (!accepted_by.contains(&decider.name) || is_partial())
                && write.concerns(decider, phase, round.review());
            let Some(shown) = is_asked.then(|| round.review_for(decider)).flatten() else { continue };
            let ruled = decider.admit(now_ms, phase, &shown, &self.secret_fields_for(decider));
            decider.failures.note_review(phase, &shown, resource, &ruled);
            if round.add(decider, on_error, ruled) && has_shadows {
                patches.extend(round.review().object.clone().map(|patched| (&decider.name, patched)));
            }
        }
        let decision = round.finish();
        for shadow in self.shadows().filter(|shadow| self.is_told_through(shadow, write)) {
            self.tell(shadow, write, &decision, &patches);
        }
        self.recent.offer_review(now_ms, (phase, review, resource), &decision, &self.secret_fields);
        decision
    }

    /// Tells the versions in shadow of a write that no serving plugin is asked about. False if one is.
    pub fn mirror(&self, review: &Review, resource: &Resource) -> bool {
        let write = self.write(Phase::Validate, review, resource, Delivery::default());
        let is_only_theirs = !self.deciders().any(|(decider, _)| write.is_put_to(decider, Phase::Validate))
            && !skips_admission(review, resource);
        if is_only_theirs {
            self.shadows().for_each(|shadow| self.tell(shadow, &write, &Decision::default(), &[]));
        }
        is_only_theirs
    }

    /// One phase of a write may come through several webhooks. This is true of one of them.
    pub fn is_first_delivery(&self, phase: Phase, review: &Review, resource: &Resource, by: Delivery) -> bool {
        let (group, namespace_labels) = (by.group.and_then(|key| self.groups.find(key)), by.namespace_labels);
        let once = by.mutations == Mutations::Repeatable;
        let write =
            Write { phase, once, review, resource, group, namespace_labels, coverage: Coverage::default(), now_ms: 0 };
        let first_asked = || self.deciders().map(|(decider, _)| decider).find(|it| write.is_put_to(it, phase));
        match (phase, by.mutations) {
            // The review for the rules that say `once` comes before this one, if there is any.
            (Phase::Mutate, Mutations::Repeatable) => first_asked().is_none(),
            (Phase::Mutate, _) => true,
            (Phase::Validate, _) => group.is_none() || first_asked().is_none_or(|it| write.is_delivered_to(it)),
        }
    }

    fn write<'a>(&'a self, phase: Phase, review: &'a Review, resource: &'a Resource, by: Delivery<'a>) -> Write<'a> {
        let (group, now_ms) = (by.group.and_then(|key| self.groups.find(key)), unix_ms());
        let coverage = self.exemptions.covering(review, resource, Occasion::Request, now_ms);
        Write { phase, once: false, review, resource, group, namespace_labels: by.namespace_labels, coverage, now_ms }
    }

    /// One write may come through several webhooks. A shadow hears of it from one: its own plugin's, if that is asked.
    fn is_told_through(&self, shadow: &Shadow, write: &Write) -> bool {
        if write.group.is_none() {
            return true;
        }
        let deciders = self.deciders().map(|(decider, _)| decider);
        let asked = deciders.filter(|decider| write.is_put_to(decider, write.phase));
        asked.min_by_key(|decider| decider.name != shadow.plugin).is_some_and(|decider| write.is_delivered_to(decider))
    }

    /// `patches` are the object as each plugin left it, in name order.
    fn tell(&self, shadow: &Shadow, write: &Write, decision: &Decision, patches: &[(&Arc<str>, String)]) {
        let serving = self.deciders().map(|(decider, _)| decider).find(|decider| decider.name == shadow.plugin);
        // A plugin in `warn` or `audit` mutates nothing, so there is no patch to compare its candidate's with.
        let is_advisory = serving.is_some_and(|decider| decider.mode.is_advisory());
        if is_advisory && write.phase == Phase::Mutate {
            return;
        }
        // It gets the object as it stood at its plugin's turn.
        let (earlier, later) = patches.split_at(patches.partition_point(|(name, _)| **name < shadow.plugin));
        let is_named = has_rule(&shadow.decider, write.phase, (write.review, write.resource), |_| true);
        let has_opinion = decision.opinions.iter().any(|opinion| opinion.plugin == shadow.plugin);
        if !is_named {
            return;
        }
        let mut review = write.review.clone();
        review.object = earlier.last().map(|(_, object)| object.clone()).or(review.object);
        // A candidate with a narrower `match` differs where it would let through what its plugin doesn't.
        let is_asked = write.concerns(&shadow.decider, write.phase, &review);
        if !is_asked && !has_opinion {
            return;
        }
        // No mutating webhook is registered for a shadow, so its patch may have to be tried now.
        let missed_its_turn = write.phase == Phase::Validate
            && review.domain == KUBERNETES
            && !is_advisory
            && write.coverage.exemption(&shadow.plugin, "").is_none()
            && write.concerns(&shadow.decider, Phase::Mutate, &review)
            && !self.deciders().any(|(decider, _)| write.is_put_to(decider, Phase::Mutate));
        let phase = if missed_its_turn { Phase::Mutate } else { write.phase };
        if missed_its_turn {
            review = with_extra(review, "phase", AdmissionPhase::Mutate);
        }
        let Some(review) = shown_to(&shadow.plugin, phase, &review, &write.coverage) else { return };
        let request = MirroredRequest::Review(phase, review.into_owned(), write.resource.clone());
        let patched = later.first().filter(|(name, _)| **name == shadow.plugin).map(|(_, object)| object.clone());
        shadow.offer(Comparison { patched, is_asked, ..self.comparison(request, write.now_ms, decision) });
    }
}
