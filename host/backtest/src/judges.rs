//! Puts one past request to both versions, in the steps that the API server takes.

use std::{borrow::Cow, collections::BTreeSet, time::SystemTime};

use reeve_audit_log::{LoggedRequest, LoggedWrite};
use reeve_contract::{API, Admits, KUBERNETES, Question, Review, ReviewExtra, Right};
use reeve_core::{Resource, SecretFields, defaults};
use reeve_engine::{Decision, MirroredRequest, Mutations, OfflineDecider, PastRequest, Phase, PluginConfig};
use reeve_sources::FIELD_MANAGER;
use serde_json::Value;

use crate::{
    Reason, Verdict,
    compare::{self, Difference, Outcome},
    exempt::Exempt,
};

pub(crate) struct Judge {
    pub decider: OfflineDecider,
    /// Those for requests.
    rules: Vec<Admits>,
    may_mutate: bool,
    /// Its patches may hold secret values.
    may_reveal: bool,
}

/// A version that is none decides nothing.
pub(crate) struct Judges {
    pub serving: Option<Judge>,
    pub candidate: Option<Judge>,
    pub exempt: Exempt,
    pub secret_fields: SecretFields,
    /// Some list has failed, so a policy may fail here that would not in an engine.
    pub lacks_objects: bool,
}

/// A later variant overrides an earlier one, where a request has several steps.
pub(crate) enum Judged {
    NotAsked,
    /// It is the mutating phase of a write whose validating phase is counted.
    CountedLater,
    Same {
        as_sent: bool,
    },
    Not(Reason),
    Changed(Box<Change>),
}

pub(crate) struct Change {
    /// The step that differs.
    pub request: MirroredRequest,
    pub differences: Vec<Difference>,
    /// False if it differs because the candidate is not asked.
    pub is_put_to_candidate: bool,
    pub as_sent: bool,
}

/// A write, with what is known of its object.
#[derive(Clone, Copy)]
struct Write<'a> {
    at_ms: u64,
    resource: &'a Resource,
    sent: Option<&'a Review>,
    admitted: Option<&'a Review>,
    /// Its other phase, if the serving version had one, is a request of its own.
    is_one_phase: bool,
}

impl Judge {
    pub(crate) fn new(decider: OfflineDecider, config: &PluginConfig) -> Self {
        let is_granted = |right| config.grant.objects.iter().any(|rule| rule.verbs.contains(&right));
        let rights = decider.rights();
        let domains = [KUBERNETES, API];
        let rules = domains.into_iter().flat_map(|domain| rights.decisions().admission_rules(domain));
        let rules = rules.filter(|rule| !rule.audit_only).cloned().collect();
        Self { decider, rules, may_mutate: is_granted(Right::Mutate), may_reveal: is_granted(Right::Reveal) }
    }

    /// Whether it would be asked. The API server converts an object for a rule that names another version.
    fn is_concerned(&self, review: &Review, resource: &Resource) -> Result<bool, Reason> {
        let rules = || self.rules.iter().filter(|rule| rule.domain == review.domain);
        let is_named = rules().any(|rule| resource.is_reviewed_by(rule, review));
        let is_converted = || {
            rules()
                .any(|rule| Resource { version: rule.version.clone(), ..resource.clone() }.is_reviewed_by(rule, review))
        };
        if !is_named && !is_converted() {
            return Ok(false);
        }
        match self.decider.includes(review) {
            Some(false) => Ok(false),
            _ if !is_named => Err(Reason::OtherVersion),
            Some(true) => Ok(true),
            None => Err(Reason::UnknownNamespace),
        }
    }
}

impl Judged {
    fn rank(&self) -> u8 {
        match self {
            Self::NotAsked => 0,
            Self::CountedLater => 1,
            Self::Same { as_sent } => 2 + u8::from(*as_sent),
            Self::Not(_) => 4,
            Self::Changed(_) => 5,
        }
    }

    fn and(self, next: impl FnOnce() -> Result<Self, Reason>) -> Self {
        if matches!(self, Self::Changed(_)) {
            return self;
        }
        let next = next().unwrap_or_else(Self::Not);
        if next.rank() > self.rank() { next } else { self }
    }
}

impl Judges {
    pub(crate) fn rules(&self) -> Vec<Admits> {
        self.each().flat_map(|judge| judge.rules.clone()).collect()
    }

    /// The resources that only the candidate has a rule for.
    pub(crate) fn new_resources(&self) -> BTreeSet<String> {
        let named = |judge: &Option<Judge>| -> BTreeSet<String> {
            let rules = judge.iter().flat_map(|judge| &judge.rules);
            let each =
                rules.flat_map(|rule| rule.resources.iter().map(move |resource| format!("{resource}.{}", rule.group)));
            each.map(|name| name.trim_end_matches('.').to_owned()).collect()
        };
        &named(&self.candidate) - &named(&self.serving)
    }

    pub(crate) fn of_logged(&self, request: &LoggedRequest, at: SystemTime) -> Judged {
        let (at_ms, mut judged) = (unix_ms(at), Judged::NotAsked);
        let authorizes = |judge: &Judge| judge.decider.rights().decisions().authorizes(KUBERNETES);
        if self.each().any(authorizes) {
            for (question, was_allowed) in request.questions() {
                if !self.exempt.has_question(&question) {
                    judged = judged.and(|| {
                        self.question(at_ms, &question, was_allowed, request.gap_in_questions().map(Reason::from))
                    });
                }
            }
        }
        let Some((outline, resource)) = request.outline() else { return judged };
        let is_concerned = |judge: &Judge| judge.is_concerned(&outline, &resource) != Ok(false);
        if !self.each().any(is_concerned) || self.exempt.has_review(&outline) {
            return judged;
        }
        judged.and(|| {
            let writes = request.writes(self.each().any(|judge| judge.may_mutate))?;
            let judge = |judged: Judged, write| judged.and(|| self.logged_write(write, &resource, at));
            Ok(writes.into_iter().fold(Judged::NotAsked, judge))
        })
    }

    pub(crate) fn of_history(&self, past: &PastRequest) -> Judged {
        let at_ms = unix_ms(past.time);
        Judged::NotAsked.and(|| match &past.request {
            MirroredRequest::Question(question) => self.question(at_ms, question, None, None),
            MirroredRequest::Review(phase, review, resource) => {
                let write = Write { at_ms, resource, sent: None, admitted: None, is_one_phase: true };
                match phase {
                    // It came for another plugin, and will come again to be validated.
                    Phase::Mutate if !self.serving_mutates(review, resource) => Ok(Judged::CountedLater),
                    Phase::Mutate => {
                        self.check_masks(past).and_then(|()| self.write(Write { sent: Some(review), ..write }))
                    }
                    Phase::Validate => {
                        self.check_masks(past).and_then(|()| self.write(Write { admitted: Some(review), ..write }))
                    }
                }
            }
        })
    }

    fn both(&self) -> [Option<&Judge>; 2] {
        [self.serving.as_ref(), self.candidate.as_ref()]
    }

    fn each(&self) -> impl Iterator<Item = &Judge> {
        self.both().into_iter().flatten()
    }

    fn question(
        &self,
        at_ms: u64,
        question: &Question,
        was_allowed: Option<bool>,
        gap: Option<Reason>,
    ) -> Result<Judged, Reason> {
        if !self.each().any(|judge| judge.decider.is_asked(question)) {
            return Ok(Judged::NotAsked);
        }
        gap.map_or(Ok(()), Err)?;
        let [before, after] = self.both().map(|judge| match judge {
            Some(judge) => judge.decider.authorize(at_ms, question).map_err(|_| Reason::FailedRead),
            None => Ok(Decision::default()),
        });
        let Some(difference) = compare::of_question(&[before?, after?], was_allowed) else {
            return Ok(Judged::Same { as_sent: false });
        };
        self.check_failures(difference.verdicts)?;
        let is_put_to_candidate = self.candidate.as_ref().is_some_and(|judge| judge.decider.is_asked(question));
        let (request, differences) = (MirroredRequest::Question(question.clone()), vec![difference]);
        Ok(Judged::Changed(Change { request, differences, is_put_to_candidate, as_sent: false }.into()))
    }

    /// It masks the objects as the history does, so no plugin gets a log's secret values, and none can pass them on.
    fn logged_write(
        &self,
        LoggedWrite { sent, admitted }: LoggedWrite,
        resource: &Resource,
        at: SystemTime,
    ) -> Result<Judged, Reason> {
        let [sent, admitted] = [(Phase::Mutate, sent), (Phase::Validate, admitted)].map(|(phase, review)| {
            let request = MirroredRequest::Review(phase, self.with_own_mark(review?), resource.clone());
            Some(PastRequest::new(request, at, &self.secret_fields))
        });
        sent.iter().chain(&admitted).try_for_each(|past| self.check_masks(past))?;
        let [sent, admitted] = [&sent, &admitted].map(|past| match &past.as_ref()?.request {
            MirroredRequest::Review(_, review, _) => Some(review),
            MirroredRequest::Question(_) => None,
        });
        self.write(Write { at_ms: unix_ms(at), resource, sent, admitted, is_one_phase: false })
    }

    /// The webhook tells plugins which writes are the engine's own.
    fn with_own_mark(&self, review: Review) -> Review {
        let extra =
            (self.exempt.own_user.as_ref() == Some(&review.subject.user)).then(|| review.extras().ok()).flatten();
        match extra.filter(|extra| extra.options["fieldManager"] == FIELD_MANAGER) {
            Some(extra) => review.with_extras(&ReviewExtra { own: true, ..extra }),
            None => review,
        }
    }

    fn check_masks(&self, past: &PastRequest) -> Result<(), Reason> {
        let MirroredRequest::Review(_, review, resource) = &past.request else { return Ok(()) };
        let needs_one = |judge: &Judge| {
            judge.is_concerned(review, resource) == Ok(true)
                && past.needs_masked_value(&judge.decider.rights(), judge.decider.secret_fields())
        };
        if !past.masked.is_empty() && self.each().any(needs_one) { Err(Reason::MaskedValue) } else { Ok(()) }
    }

    fn check_failures(&self, verdicts: [Verdict; 2]) -> Result<(), Reason> {
        if self.lacks_objects && verdicts.contains(&Verdict::Failed) { Err(Reason::FailedRead) } else { Ok(()) }
    }

    fn serving_mutates(&self, review: &Review, resource: &Resource) -> bool {
        self.serving.as_ref().is_some_and(|judge| mutates(judge, review, resource))
    }

    fn write(&self, write: Write) -> Result<Judged, Reason> {
        let Write { resource, sent, admitted, is_one_phase, .. } = write;
        let Some(first) = sent.or(admitted) else { return Ok(Judged::NotAsked) };
        let [before, after] = self.both().map(|judge| judge.map_or(Ok(false), |it| it.is_concerned(first, resource)));
        let is_concerned = [before?, after?];
        if is_concerned == [false; 2] {
            return Ok(Judged::NotAsked);
        }
        // The object has the serving version's patches in it already.
        let is_past_mutation = sent.is_none() && first.object.is_some() && self.serving_mutates(first, resource);
        let mut outcomes = [Outcome::default(), Outcome::default()];
        if !(is_past_mutation && is_one_phase) {
            for (judge, outcome) in self.both().into_iter().zip(&mut outcomes) {
                *outcome = judge.map_or(Ok(Outcome::default()), |judge| mutate(judge, write, first, Mutations::All))?;
            }
        }
        let is_refused = outcomes.each_ref().map(|outcome| outcome.verdict().refuses());
        let [serving_patched, candidate_patched] = outcomes.each_ref().map(|outcome| outcome.patched.as_ref());
        let is_same_patch = serving_patched == candidate_patched;
        if is_one_phase && admitted.is_none() && is_same_patch && is_refused == [false; 2] {
            return Ok(Judged::CountedLater);
        }

        let has_serving_patch = serving_patched.is_some();
        let mut shown = None;
        for (position, (judge, outcome)) in self.both().into_iter().zip(&mut outcomes).enumerate() {
            let Some(judge) = judge.filter(|_| !is_refused[position]) else { continue };
            // The admitted object has what other plugins changed too, but is of no use to a version with another patch.
            let fits = position == 0 || is_same_patch || !has_serving_patch;
            let (base, patched) = match admitted.filter(|_| sent.is_some() && fits) {
                Some(admitted) if outcome.patched.is_none() => (admitted, None),
                Some(admitted) => {
                    let mutations = if has_serving_patch { Mutations::Repeatable } else { Mutations::All };
                    (admitted, mutate(judge, write, admitted, mutations)?.patched)
                }
                None => (first, outcome.patched.clone()),
            };
            let mut review = in_phase(base, Phase::Validate, admitted.is_some_and(|it| std::ptr::eq(it, base)));
            if let Some(patched) = patched {
                review.to_mut().object = Some(patched.to_string());
            }
            outcome.add(ask(judge, write, (Phase::Validate, Mutations::All), &review)?.findings);
            shown = Some(review).filter(|_| position == 1);
        }

        let verdicts = outcomes.each_ref().map(Outcome::verdict);
        self.check_failures(verdicts)?;
        let hides_values =
            self.each().any(|judge| judge.may_reveal) || self.secret_fields.has_any_in(&first.target.kind);
        let differences = compare::of_write(&outcomes, || with_defaults(first.object.as_deref()), hides_values);
        let as_sent = admitted.is_none() && first.subresource.is_empty() && !is_one_phase;
        if differences.is_empty() {
            return if is_past_mutation && !is_one_phase {
                Err(Reason::OnlyTheResult)
            } else {
                Ok(Judged::Same { as_sent })
            };
        }
        let is_about_patches = differences.iter().all(|difference| !difference.fields.is_empty());
        let (phase, review) = match shown.filter(|_| !is_about_patches) {
            Some(review) => (Phase::Validate, review),
            None => (Phase::Mutate, in_phase(first, Phase::Mutate, sent.is_some())),
        };
        let request = MirroredRequest::Review(phase, review.into_owned(), resource.clone());
        Ok(Judged::Changed(Change { request, differences, is_put_to_candidate: is_concerned[1], as_sent }.into()))
    }
}

fn mutates(judge: &Judge, review: &Review, resource: &Resource) -> bool {
    judge.may_mutate
        && judge.decider.takes_part(Phase::Mutate, review, resource)
        && judge.decider.includes(review) != Some(false)
}

fn mutate(judge: &Judge, write: Write, review: &Review, mutations: Mutations) -> Result<Outcome, Reason> {
    let mut outcome = Outcome::default();
    if mutates(judge, review, write.resource) {
        let review = in_phase(review, Phase::Mutate, write.sent.is_some_and(|sent| std::ptr::eq(sent, review)));
        let Decision { findings, patched, .. } = ask(judge, write, (Phase::Mutate, mutations), &review)?;
        outcome.add(findings);
        let patched = patched.map(|object| with_defaults(Some(&object)));
        outcome.patched = patched.filter(|patched| *patched != with_defaults(review.object.as_deref()));
    }
    Ok(outcome)
}

fn ask(judge: &Judge, write: Write, call: (Phase, Mutations), review: &Review) -> Result<Decision, Reason> {
    judge.decider.admit(write.at_ms, call, review, write.resource).map_err(|_| Reason::FailedRead)
}

/// The API server fills in its defaults again after a patch.
fn with_defaults(object: Option<&str>) -> Value {
    let mut object = object.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    defaults::apply(&mut object);
    object
}

fn in_phase(review: &Review, phase: Phase, is_already: bool) -> Cow<'_, Review> {
    match (!is_already).then(|| review.extras().ok()).flatten() {
        Some(extra) => Cow::Owned(review.clone().with_extras(&ReviewExtra { phase: Some(phase.into()), ..extra })),
        None => Cow::Borrowed(review),
    }
}

pub(crate) fn unix_ms(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}
