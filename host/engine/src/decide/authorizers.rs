//! The enforced authorizers of one domain: what their decisions rest on, and what they would decide if some objects
//! were different.

use std::{collections::BTreeSet, sync::Arc};

use reeve_contract::{Kind, ObjectRef, Question};
use reeve_core::{HookError, Object, Overlay, Snapshot};
use reeve_sandbox::Hook;

use super::{Decider, Decision, NotReady, PolicyChain, chain::is_put_to, decision::Outcome, groups::tag_of};
use crate::{Mode, OnError, clock::unix_ms};

/// Each has the snapshot that it had when this was made.
pub struct Authorizers<'a>(Vec<(&'a Decider, OnError, Arc<Snapshot>)>);

/// The authorizers, on views whose objects can be replaced.
pub struct Hypothesis<'a>(Vec<(&'a Decider, OnError, Overlay)>);

impl PolicyChain {
    pub fn authorizers(&self, domain: &str) -> Result<Authorizers<'_>, NotReady> {
        self.check(Some(Hook::Authorize))?;
        let decides =
            |decider: &Decider| decider.mode == Mode::Enforce && decider.rights.decisions().authorizes(domain);
        let deciders = self.deciders().filter(|(decider, _)| decides(decider));
        Ok(Authorizers(deciders.map(|(decider, on_error)| (decider, on_error, decider.snapshot())).collect()))
    }
}

impl<'a> Authorizers<'a> {
    /// Each one's name and revision. They are the same in every process that has the same plugins and settings.
    pub fn revisions(&self) -> Vec<String> {
        let revision = |Decider { name, revision, scope, .. }: &Decider| match tag_of(&scope.rules) {
            Some(tag) => format!("{name}@{revision}-{tag}"),
            None => format!("{name}@{revision}"),
        };
        self.0.iter().map(|(decider, ..)| revision(decider)).collect()
    }

    /// The kinds that they read in a source.
    pub fn kinds_in(&self, source: &str) -> BTreeSet<&'a Kind> {
        let collections = self.0.iter().flat_map(|&(decider, ..)| decider.rights.collections());
        collections.map(|collection| &collection.kind).filter(|kind| kind.source == source).collect()
    }

    /// It changes when anything does that they read in other sources.
    pub fn generations_outside(&self, source: &str) -> Vec<u64> {
        self.0.iter().flat_map(|(.., snapshot)| snapshot.generations_outside(source)).collect()
    }

    pub fn hypothesis(&self) -> Hypothesis<'a> {
        let overlays = self.0.iter().map(|(decider, on_error, snapshot)| (*decider, *on_error, Overlay::new(snapshot)));
        Hypothesis(overlays.collect())
    }
}

impl Hypothesis<'_> {
    /// Replaces an object, or with none, removes it. Blocks while the plugins index it.
    pub fn replace(&mut self, target: &ObjectRef, object: Option<&Object>) -> Result<(), HookError> {
        for (decider, _, overlay) in &mut self.0 {
            overlay.replace(target, object, |object| decider.observe(object))?;
        }
        Ok(())
    }

    /// Blocks while the plugins run.
    pub fn authorize(&self, question: &Question) -> Decision {
        let (mut decision, now_ms) = (Decision::default(), unix_ms());
        for (decider, on_error, overlay) in self.0.iter().filter(|(decider, ..)| is_put_to(decider, question)) {
            decision.add(decider, *on_error, Outcome::of(decider.authorize_on(&overlay.snapshot(), now_ms, question)));
        }
        decision
    }
}
