//! Asks the plugins whether something may happen, and combines what they say.
//!
//! A decision loads one immutable [`Panel`], and from each plugin one immutable snapshot. It takes no
//! lock that reconciling or reloading takes.

mod decider;
mod decision;
mod moment;
mod patch;
mod published;
mod streak;

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, PoisonError},
    time::SystemTime,
};

use arc_swap::ArcSwap;
pub(crate) use decider::Decider;
pub use decision::{Decision, Opinion, Stance};
pub(crate) use published::{Published, Publisher};
use reeve_contract::{Admits, Question, Review, Verdict};
use reeve_core::{Resource, SecretFields};
use reeve_sandbox::Hook;
use tokio::sync::watch;

use crate::{Mode, OnError};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// The plugins that may mutate the object, in name order, each on the result of the last.
    Mutate,
    /// Every plugin whose rules match. Patches are ignored.
    Validate,
}

/// A plugin that might have a say has no version yet, so there is no answer at all.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct NotReady(pub(crate) String);

/// What a webhook configuration must send to one phase.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Interest {
    pub rules: Vec<Admits>,
    /// Some plugin wants a write refused when it can't be asked.
    pub fails_closed: bool,
}

/// One plugin's place on the panel.
#[derive(Clone)]
pub(crate) enum Seat {
    Taken(Arc<Decider>, OnError),
    /// It must be heard, and can't be. Its hooks are none if they are not known.
    Awaited(NotReady, Option<Vec<Hook>>),
}

#[derive(Clone, Default)]
struct Panel {
    /// In name order.
    seats: BTreeMap<String, Seat>,
    secret_fields: Arc<SecretFields>,
}

pub struct Decisions {
    panel: ArcSwap<Panel>,
    /// Held by whoever changes the panel, who then tells the receivers.
    changes: Mutex<watch::Sender<()>>,
}

impl Decisions {
    pub(crate) fn new() -> Self {
        Self { panel: ArcSwap::default(), changes: Mutex::default() }
    }

    pub(crate) fn seat(&self, name: &str, seat: Option<Seat>) {
        self.change(|panel| match seat {
            Some(seat) => drop(panel.seats.insert(name.to_owned(), seat)),
            None => drop(panel.seats.remove(name)),
        });
    }

    pub(crate) fn mask(&self, fields: &SecretFields) {
        self.change(|panel| _ = Arc::make_mut(&mut panel.secret_fields).merge(fields));
    }

    fn change(&self, change: impl FnOnce(&mut Panel)) {
        let changes = self.changes.lock().unwrap_or_else(PoisonError::into_inner);
        let mut panel = Panel::clone(&self.panel.load());
        change(&mut panel);
        self.panel.store(panel.into());
        changes.send_replace(());
    }

    /// Changes whenever a plugin comes, goes or is swapped.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.lock().unwrap_or_else(PoisonError::into_inner).subscribe()
    }

    /// Whether some plugin has lately been so slow that callers should not block an async thread on it.
    pub fn may_be_slow(&self) -> bool {
        self.panel.load().seated().any(|(decider, _)| decider.has_been_slow())
    }

    /// Blocks while the plugins run. Any deny wins; otherwise any allow; otherwise no opinion.
    pub fn authorize(&self, question: &Question) -> Result<Decision, NotReady> {
        let (panel, now_ms) = (self.panel.load(), unix_ms());
        panel.check(Hook::Authorize)?;
        let mut decision = Decision::default();
        for (decider, on_error) in
            panel.seated().filter(|(decider, _)| decider.rights.powers().authorizes(&question.domain))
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
    pub fn admit(&self, phase: Phase, review: &Review, resource: &Resource) -> Result<Decision, NotReady> {
        let (panel, now_ms) = (self.panel.load(), unix_ms());
        panel.check(Hook::Admit)?;
        let (mut decision, mut review) = (Decision::default(), Cow::Borrowed(review));
        for (decider, on_error) in panel.seated() {
            let is_asked = phase == Phase::Validate || decider.rights.may_mutate(&review.target);
            if !is_asked || !decider.rights.powers().admits(&review, resource) {
                continue;
            }
            let (ruling, patched) = match decider.admit(now_ms, phase, &review, &panel.secret_fields) {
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
        Ok(decision)
    }

    pub fn interest(&self, domain: &str, phase: Phase) -> Result<Interest, NotReady> {
        let (panel, mut interest) = (self.panel.load(), Interest::default());
        panel.check(Hook::Admit)?;
        for (decider, on_error) in
            panel.seated().filter(|(decider, _)| phase == Phase::Validate || decider.rights.mutates_any())
        {
            for rule in decider.rights.powers().admission_rules(domain) {
                interest.rules.push(rule.clone());
                interest.fails_closed |= decider.mode == Mode::Enforce && on_error == OnError::Deny;
            }
        }
        Ok(interest)
    }

    /// The users and groups that the authorizers of a domain know of, as `user:NAME` and `group:NAME`.
    pub fn subjects(&self, domain: &str) -> BTreeSet<String> {
        let panel = self.panel.load();
        let authorizers = panel.seated().filter(|(decider, _)| decider.rights.powers().authorizes(domain));
        authorizers.flat_map(|(decider, _)| decider.subjects()).collect()
    }
}

impl Panel {
    fn seated(&self) -> impl Iterator<Item = (&Decider, OnError)> {
        self.seats.values().filter_map(|seat| match seat {
            Seat::Taken(decider, on_error) => Some((&**decider, *on_error)),
            Seat::Awaited(..) => None,
        })
    }

    fn check(&self, hook: Hook) -> Result<(), NotReady> {
        self.seats.values().try_for_each(|seat| match seat {
            Seat::Awaited(why, hooks) if hooks.as_ref().is_none_or(|hooks| hooks.contains(&hook)) => Err(why.clone()),
            _ => Ok(()),
        })
    }
}

pub(crate) fn unix_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis().try_into().unwrap_or(u64::MAX)
}
