//! The plugins that decide, at one moment, and how their verdicts are combined.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

use reeve_contract::{Kind, ObjectRef, Question, Request, ServedKind};
use reeve_core::{Handled, HookError, Rights, SecretFields};
use reeve_sandbox::Hook;
use reeve_sources::own_kinds::skips_authorization;

use super::{
    Decider, Decision, MirroredRequest, NotReady, Shadow,
    decision::Outcome,
    groups::Groups,
    shadow::Comparison,
    traffic::Traffic,
    trial::{RecentRequests, TrialFailure},
};
use crate::{Exemptions, Mode, OnError, clock::unix_ms};

/// One plugin's place in the policy chain.
#[derive(Clone)]
pub(crate) enum ChainEntry {
    /// It is asked before the answer is given. Its mode says what comes of its verdict.
    Deciding(Arc<Decider>, OnError),
    /// Each request is mirrored to it, once that has been decided.
    Shadow(Arc<Shadow>),
    /// The plugin is required or still starting, and has no loaded version. So every decision that it might make
    /// fails. Its hooks are none if they are not known.
    Awaited(NotReady, Option<Vec<Hook>>),
    /// It is in `warn` or `audit`, and is coming back after a restart. Requests go on without it, but its webhooks
    /// and its reports must stay as they are.
    Resuming(NotReady),
}

/// A kind of the object API.
#[derive(Debug)]
pub struct ApiKind {
    /// Of several that declare the kind, the first by name.
    pub plugin: Arc<str>,
    pub kind: Kind,
    pub plural: String,
    pub declared: ServedKind,
}

/// A request that holds one chain asks the same versions throughout. Their views only move forward.
#[derive(Clone, Default)]
pub struct PolicyChain {
    /// In name order.
    entries: BTreeMap<String, ChainEntry>,
    /// By plural.
    kinds: BTreeMap<String, Arc<ApiKind>>,
    pub(super) secret_fields: Arc<SecretFields>,
    pub(super) groups: Groups,
    pub(super) exemptions: Arc<Exemptions>,
    pub(super) recent: Arc<RecentRequests>,
    pub(super) traffic: Arc<Traffic>,
}

impl PolicyChain {
    pub(super) fn new(exemptions: Arc<Exemptions>) -> Self {
        Self { exemptions, ..Self::default() }
    }

    pub(super) fn set_entry(&mut self, name: &str, entry: Option<ChainEntry>) {
        match entry {
            Some(entry) => self.entries.insert(name.to_owned(), entry),
            None => self.entries.remove(name),
        };
        let mut kinds = BTreeMap::new();
        for (plugin, rights) in self.enforcing() {
            for declared in &rights.decisions().serves().kinds {
                let (plugin, kind, declared) = (plugin.clone(), declared.kind(), declared.clone());
                let plural = kind.plural();
                kinds.entry(plural.clone()).or_insert(Arc::new(ApiKind { plugin, kind, plural, declared }));
            }
        }
        self.kinds = kinds;
        self.groups = Groups::of(self.deciders().map(|(it, _)| (&it.name, it.mode, &it.scope.rules)));
    }

    /// Blocks while the plugins run. Any deny wins; otherwise any allow; otherwise no opinion.
    pub fn authorize(&self, question: &Question) -> Result<Decision, NotReady> {
        if skips_authorization(question) {
            return Ok(Decision::default());
        }
        self.check(Some(Hook::Authorize))?;
        let (mut decision, now_ms) = (Decision::default(), unix_ms());
        for (decider, on_error) in self.deciders().filter(|(decider, _)| is_put_to(decider, question)) {
            let verdict = decider.authorize(now_ms, question);
            decider.failures.note_question(question, &verdict);
            decision.add(decider, on_error, Outcome::of(verdict));
        }
        for shadow in self.shadows().filter(|shadow| shadow.decider.rights.decisions().authorizes(&question.domain)) {
            let is_asked = is_put_to(&shadow.decider, question);
            if is_asked || decision.opinions.iter().any(|opinion| opinion.plugin == shadow.plugin) {
                let request = MirroredRequest::Question(question.clone());
                shadow.offer(Comparison { is_asked, ..self.comparison(request, now_ms, &decision) });
            }
        }
        self.recent.offer_question(now_ms, question, &decision);
        Ok(decision)
    }

    /// Blocks while both versions run. Fails if the new one fails a request that the serving one answers.
    pub(crate) fn run_trial(&self, new: &Decider, serving: &Decider) -> Result<(), TrialFailure> {
        self.recent.run_trial(new, serving, &self.secret_fields)
    }

    pub(super) fn comparison(&self, request: MirroredRequest, now_ms: u64, decision: &Decision) -> Comparison {
        let decision = Decision { opinions: decision.opinions.clone(), ..Decision::default() };
        let secret_fields = self.secret_fields.clone();
        Comparison { request, now_ms, decision, is_asked: true, patched: None, secret_fields }
    }

    /// The marks of a plugin that is not enforced bind only itself, since they could change what others decide.
    pub(super) fn secret_fields_for(&self, decider: &Decider) -> Cow<'_, SecretFields> {
        if decider.mode == Mode::Enforce {
            return Cow::Borrowed(&self.secret_fields);
        }
        let mut fields = decider.rights.marked_fields();
        fields.merge(&self.secret_fields);
        Cow::Owned(fields)
    }

    /// With the marks of the plugins that are not enforced, for what is shown to people.
    pub(crate) fn all_marked_fields(&self) -> SecretFields {
        let mut fields = SecretFields::clone(&self.secret_fields);
        let deciders = self.deciders().map(|(decider, _)| decider);
        for decider in deciders.chain(self.shadows().map(|shadow| &*shadow.decider)) {
            fields.merge(&decider.rights.marked_fields());
        }
        fields
    }

    /// Whether some plugin's `match` goes by the labels of namespaces.
    pub fn selects_namespaces(&self) -> bool {
        let deciders = self.deciders().map(|(decider, _)| decider);
        deciders.chain(self.shadows().map(|shadow| &*shadow.decider)).any(|it| it.scope.rules.selects_namespaces())
    }

    /// Blocks while the plugin runs. The error is safe to show to the caller. If the body is an
    /// object, `subject` names it, and its secret fields are masked.
    pub fn request(&self, plugin: &str, request: &Request, subject: Option<&ObjectRef>) -> Result<Handled, HookError> {
        let Some(ChainEntry::Deciding(decider, _)) = self.entries.get(plugin) else {
            return Err(HookError::NotCalled("it is not loaded".into()));
        };
        decider.request(unix_ms(), request, subject.map(|subject| (subject, &*self.secret_fields)))
    }

    /// The plugins that are enforced, in name order.
    pub fn enforcing(&self) -> impl Iterator<Item = (&Arc<str>, &Rights)> {
        let enforcing = self.deciders().filter(|(decider, _)| decider.mode == Mode::Enforce);
        enforcing.map(|(decider, _)| (&decider.name, &decider.rights))
    }

    pub fn kinds(&self) -> &BTreeMap<String, Arc<ApiKind>> {
        &self.kinds
    }

    /// Whether the view of each chosen plugin has reached the position given for each kind.
    pub fn has_seen(&self, chosen: impl Fn(&str, &Rights) -> bool, written: impl Fn(&Kind) -> (u64, u64)) -> bool {
        self.deciders().all(|(decider, _)| {
            decider.mode != Mode::Enforce || !chosen(&decider.name, &decider.rights) || decider.has_seen(&written)
        })
    }

    /// Fails if a plugin is awaited that might have this hook, or with none, any plugin.
    pub fn check(&self, hook: Option<Hook>) -> Result<(), NotReady> {
        self.entries.values().try_for_each(|entry| match entry {
            ChainEntry::Awaited(why, hooks)
                if hooks.as_ref().zip(hook).is_none_or(|(has, hook)| has.contains(&hook)) =>
            {
                Err(why.clone())
            }
            _ => Ok(()),
        })
    }

    pub(super) fn check_resumed(&self) -> Result<(), NotReady> {
        self.entries.values().try_for_each(|entry| match entry {
            ChainEntry::Resuming(why) => Err(why.clone()),
            _ => Ok(()),
        })
    }

    pub(super) fn deciders(&self) -> impl Iterator<Item = (&Decider, OnError)> {
        self.shared_deciders().map(|(decider, on_error)| (&**decider, on_error))
    }

    pub(super) fn shared_deciders(&self) -> impl Iterator<Item = (&Arc<Decider>, OnError)> {
        self.entries.values().filter_map(|entry| match entry {
            ChainEntry::Deciding(decider, on_error) => Some((decider, *on_error)),
            ChainEntry::Shadow(_) | ChainEntry::Awaited(..) | ChainEntry::Resuming(_) => None,
        })
    }

    pub(super) fn shadows(&self) -> impl Iterator<Item = &Shadow> {
        self.entries
            .values()
            .filter_map(|entry| if let ChainEntry::Shadow(shadow) = entry { Some(&**shadow) } else { None })
    }
}

pub(super) fn is_put_to(decider: &Decider, question: &Question) -> bool {
    decider.rights.decisions().authorizes(&question.domain) && decider.scope.rules.includes_question(question)
}
