//! The plugins that decide, at one moment, and how what they say is combined.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

use reeve_contract::{Kind, ObjectRef, Question, Request, Review, ServedKind, Verdict};
use reeve_core::{Handled, Resource, Rights, SecretFields};
use reeve_sandbox::Hook;

use super::{Decider, Decision, NotReady, Phase, Stance, unix_ms};
use crate::{Mode, OnError};

/// One plugin's place on the panel.
#[derive(Clone)]
pub(crate) enum Seat {
    Taken(Arc<Decider>, OnError),
    /// It must be heard, and can't be. Its hooks are none if they are not known.
    Awaited(NotReady, Option<Vec<Hook>>),
}

/// A kind of the object API.
#[derive(Debug)]
pub struct Served {
    /// Of several that declare the kind, the first by name.
    pub plugin: Arc<str>,
    pub kind: Kind,
    pub plural: String,
    pub declared: ServedKind,
}

/// Whoever holds one asks the same versions throughout, and their views only move forward.
#[derive(Clone, Default)]
pub struct Panel {
    /// In name order.
    seats: BTreeMap<String, Seat>,
    /// By plural.
    kinds: BTreeMap<String, Arc<Served>>,
    pub(super) secret_fields: Arc<SecretFields>,
}

impl Panel {
    pub(super) fn seat(&mut self, name: &str, seat: Option<Seat>) {
        match seat {
            Some(seat) => self.seats.insert(name.to_owned(), seat),
            None => self.seats.remove(name),
        };
        let mut kinds = BTreeMap::new();
        for (plugin, rights) in self.enforcing() {
            for declared in &rights.powers().serves().kinds {
                let (plugin, kind, declared) = (plugin.clone(), declared.kind(), declared.clone());
                let plural = kind.plural();
                kinds.entry(plural.clone()).or_insert(Arc::new(Served { plugin, kind, plural, declared }));
            }
        }
        self.kinds = kinds;
    }

    /// Blocks while the plugins run. Any deny wins; otherwise any allow; otherwise no opinion.
    pub fn authorize(&self, question: &Question) -> Result<Decision, NotReady> {
        self.check(Some(Hook::Authorize))?;
        let (mut decision, now_ms) = (Decision::default(), unix_ms());
        for (decider, on_error) in
            self.seated().filter(|(decider, _)| decider.rights.powers().authorizes(&question.domain))
        {
            let (stance, reason) = match decider.authorize(now_ms, question) {
                Ok(Verdict::Allow(reason)) => (Stance::Allow, reason),
                Ok(Verdict::Deny(reason)) => (Stance::Deny, reason),
                Ok(Verdict::NoOpinion(reason)) => (Stance::NoOpinion, reason),
                Err(error) => (Stance::Failed, error),
            };
            decision.hear(decider, on_error, stance, reason);
        }
        Ok(decision)
    }

    /// Blocks while the plugins run. The write may go ahead unless the decision is a refusal.
    /// The plugins in `content` have already accepted this very object, and are not asked again.
    pub fn admit(
        &self,
        phase: Phase,
        review: &Review,
        resource: &Resource,
        content: &[Arc<str>],
    ) -> Result<Decision, NotReady> {
        self.check(Some(Hook::Admit))?;
        let (mut decision, mut review, now_ms) = (Decision::default(), Cow::Borrowed(review), unix_ms());
        for (decider, on_error) in self.seated() {
            let is_asked = phase == Phase::Validate || decider.rights.may_mutate(&review.target);
            if !is_asked || content.contains(&decider.name) || !decider.rights.powers().admits(&review, resource) {
                continue;
            }
            let (ruling, patched) = match decider.admit(now_ms, phase, &review, &self.secret_fields) {
                Ok(ruled) => ruled,
                Err(error) => {
                    decision.hear(decider, on_error, Stance::Failed, error);
                    continue;
                }
            };
            match (ruling.denial, &patched) {
                (Some(reason), _) => decision.hear(decider, on_error, Stance::Deny, reason),
                (None, Some(_)) => decision.hear(decider, on_error, Stance::Mutate, String::new()),
                (None, None) => decision.hear(decider, on_error, Stance::Allow, String::new()),
            }
            if decider.mode == Mode::Enforce {
                decision.warnings.extend(ruling.warnings.iter().map(|warning| format!("{}: {warning}", decider.name)));
                if let Some(patched) = patched {
                    review.to_mut().object = Some(patched);
                    decision.patch.extend(ruling.patch);
                }
            }
        }
        if let Cow::Owned(review) = review {
            decision.patched = review.object;
        }
        Ok(decision)
    }

    /// Blocks while the plugin runs. The error says why the call failed. If the body is an
    /// object, `subject` names it, and its secret fields are masked.
    pub fn request(&self, plugin: &str, request: &Request, subject: Option<&ObjectRef>) -> Result<Handled, String> {
        let Some(Seat::Taken(decider, _)) = self.seats.get(plugin) else { return Err("it is not loaded".into()) };
        decider.request(unix_ms(), request, subject.map(|subject| (subject, &*self.secret_fields)))
    }

    /// The plugins whose word counts, in name order.
    pub fn enforcing(&self) -> impl Iterator<Item = (&Arc<str>, &Rights)> {
        let enforcing = self.seated().filter(|(decider, _)| decider.mode == Mode::Enforce);
        enforcing.map(|(decider, _)| (&decider.name, &decider.rights))
    }

    pub fn kinds(&self) -> &BTreeMap<String, Arc<Served>> {
        &self.kinds
    }

    /// Whether the view of each chosen plugin has reached the position given for each kind.
    pub fn has_seen(&self, chosen: impl Fn(&str, &Rights) -> bool, written: impl Fn(&Kind) -> (u64, u64)) -> bool {
        self.seated().all(|(decider, _)| {
            decider.mode != Mode::Enforce || !chosen(&decider.name, &decider.rights) || decider.has_seen(&written)
        })
    }

    /// Whether a chosen plugin has lately been so slow that callers should not block an async thread on it.
    pub fn may_be_slow(&self, chosen: impl Fn(&str, &Rights) -> bool) -> bool {
        self.seated().any(|(decider, _)| decider.has_been_slow() && chosen(&decider.name, &decider.rights))
    }

    /// Fails if a plugin is awaited that might have this hook, or with none, any plugin.
    pub fn check(&self, hook: Option<Hook>) -> Result<(), NotReady> {
        self.seats.values().try_for_each(|seat| match seat {
            Seat::Awaited(why, hooks) if hooks.as_ref().zip(hook).is_none_or(|(has, hook)| has.contains(&hook)) => {
                Err(why.clone())
            }
            _ => Ok(()),
        })
    }

    pub(super) fn seated(&self) -> impl Iterator<Item = (&Decider, OnError)> {
        self.seats.values().filter_map(|seat| match seat {
            Seat::Taken(decider, on_error) => Some((&**decider, *on_error)),
            Seat::Awaited(..) => None,
        })
    }
}
