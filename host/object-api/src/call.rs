//! One caller's request, and how the plugins are asked about it.
//!
//! Before a plugin is asked, its view must hold every change that this process knew of when the
//! request came. So a role that was changed a moment ago counts as changed.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use axum::http::StatusCode;
use parking_lot::Mutex;
use reeve_contract::{API, Kind, ObjectRef, Question, Request, Review, Subject};
use reeve_core::{Failure, Handled, Labels, Precondition, Resource, Rights};
use reeve_decision_log::{DecisionLog, LoggedRequest};
use reeve_engine::{ApiKind, Decision, Delivery, Engine, Phase, PolicyChain, Tenant, VerdictKind};

use crate::{
    auth::{Authenticator, Caller},
    protocol::Problem,
    rights_lock::{RightsGuard, RightsLock},
    store::{Path, Record, Store, Transaction, Watermark},
};

/// To authorizers, the namespace of a request that spans all of them.
pub(super) const ALL_NAMESPACES: &str = "*";
/// A view is usually a fraction of a millisecond behind.
const VIEW_POLL: Duration = Duration::from_millis(1);
const VIEW_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a call waits for its turn at the plugins.
const TURN_TIMEOUT: Duration = Duration::from_secs(30);
/// The name under which the holder of the lock on rights takes its turns. No user's name has a slash.
const LOCK_HOLDER: &str = "/rights";

/// What every call uses.
pub(super) struct Context {
    pub engine: Arc<Engine>,
    pub log: Arc<DecisionLog>,
    pub store: Arc<Store>,
    pub auth: Authenticator,
    /// How long a client may take to send a body.
    pub timeout: Duration,
    pub rights_lock: RightsLock,
    /// The revisions of the authorizers that serve here, and etcd's revision since which they have.
    pub authorizers: Mutex<(Vec<String>, u64)>,
    /// The generations of what the authorizers read in other sources, and etcd's revision when they were first seen.
    pub other_sources: Mutex<(Vec<u64>, u64)>,
}

pub(super) struct Call {
    pub context: Arc<Context>,
    pub caller: Caller,
    chain: Arc<PolicyChain>,
    latest: Arc<Watermark>,
    /// Whether it has taken the lock on rights.
    has_locked: bool,
}

impl Call {
    pub(super) fn new(context: Arc<Context>, caller: Caller) -> Self {
        Self::on(context.clone(), context.engine.decisions().chain(), caller)
    }

    pub(super) fn on(context: Arc<Context>, chain: Arc<PolicyChain>, caller: Caller) -> Self {
        Self { latest: context.store.latest(), context, caller, chain, has_locked: false }
    }

    /// Takes the current plugins and watermark, for a request that continues or is retried.
    pub(super) fn renew(&mut self) {
        (self.chain, self.latest) = (self.context.engine.decisions().chain(), self.context.store.latest());
    }

    pub(super) fn chain(&self) -> &PolicyChain {
        &self.chain
    }

    /// The plugins that this call asks have seen at least this much.
    pub(super) fn latest(&self) -> &Watermark {
        &self.latest
    }

    /// From now on its plugin calls don't wait behind the caller's other requests, since others wait for the lock.
    pub(super) async fn lock_rights(&mut self) -> Result<RightsGuard, Problem> {
        let guard = self.context.rights_lock.lock(&self.caller.name).await?;
        self.has_locked = true;
        Ok(guard)
    }

    /// Whether a write to this kind may change who may do what, because an authorizer reads the kind.
    pub(super) fn changes_rights(&self, plural: &str) -> Result<bool, Problem> {
        Ok(self.chain.authorizers(API)?.kinds_in(API).iter().any(|kind| kind.plural() == plural))
    }

    /// Makes a transaction fail if anything that the authorizers read has changed since the plugins were asked.
    /// Otherwise two writes that are each harmless could together leave nobody with a right.
    pub(super) fn expect_same_rights<'a>(&self, mut transaction: Transaction<'a>) -> Result<Transaction<'a>, Problem> {
        for kind in self.chain.authorizers(API)?.kinds_in(API) {
            let revision = self.latest.seen.max(self.latest.position(&kind.plural()).1);
            transaction = transaction.assume(&Precondition::Kind(kind.clone(), revision));
        }
        Ok(transaction)
    }

    pub(super) async fn existing(&self, path: &Path) -> Result<Record, Problem> {
        self.context.store.get(path).await?.ok_or_else(|| Problem::missing(format!("Object '{path}' not found.")))
    }

    /// Like [`Call::existing`], but a value that is not a JSON object is an error.
    pub(super) async fn readable(&self, path: &Path) -> Result<Record, Problem> {
        let record = self.existing(path).await?;
        if record.is_readable() {
            return Ok(record);
        }
        let detail = format!("what is stored for '{path}' is not a JSON object; replace it with PUT, or delete it");
        Err(Problem::new(StatusCode::INTERNAL_SERVER_ERROR, detail))
    }

    /// The namespace is empty for a global kind.
    pub(super) fn question(&self, verb: &str, resource: &str, namespace: &str, name: &str) -> Question {
        let [domain, verb, resource, namespace, name] = [API, verb, resource, namespace, name].map(str::to_owned);
        Question { domain, subject: self.subject(), verb, resource, namespace, name, ..Question::default() }
    }

    pub(super) async fn ask(&self, question: &Question) -> Result<Decision, Problem> {
        let (decision, _) = self.decide(question).await?;
        if decision.verdict() == VerdictKind::Failed {
            Err(Problem::unavailable(decision.reason()))
        } else {
            Ok(decision)
        }
    }

    /// Like [`Call::authorize`], but a refusal is no error, and is not logged.
    pub(super) async fn may(&self, question: &Question) -> Result<bool, Problem> {
        Ok(self.ask(question).await?.verdict() == VerdictKind::Allow)
    }

    pub(super) async fn authorize(&self, question: &Question) -> Result<(), Problem> {
        let (decision, took) = self.decide(question).await?;
        self.context.engine.activity().authorized(question, &decision);
        self.context.engine.sampler().offer_question(question);
        self.context.log.record(|| LoggedRequest::question(question), &decision, took);
        match decision.verdict() {
            VerdictKind::Allow => Ok(()),
            VerdictKind::Failed => Err(Problem::unavailable(decision.reason())),
            _ => Err(Problem::denied(refusal(question, &decision.reason()))),
        }
    }

    /// Asks again for a request that has waited, or is still open. Only a refusal is logged.
    pub(super) async fn reauthorize(&mut self, question: &Question) -> Result<(), Problem> {
        self.reauthenticate().await?;
        if self.may(question).await? { Ok(()) } else { self.authorize(question).await }
    }

    /// For a request that needs no right, or is about to be authorized, after it has waited for its body.
    pub(super) async fn reauthenticate(&mut self) -> Result<(), Problem> {
        self.renew();
        self.context.auth.confirm(&self.caller).await
    }

    /// The review has no object and no old object yet.
    pub(super) fn review(&self, operation: &str, kind: &Kind, path: &Path) -> Review {
        Review {
            domain: API.into(),
            subject: self.subject(),
            operation: operation.into(),
            target: kind.at(path.namespace().unwrap_or_default(), path.name()),
            subresource: String::new(),
            object: None,
            old_object: None,
            extra: None,
        }
    }

    /// Whether some plugin would be asked to admit this.
    pub(super) fn has_admitters(&self, served: &ApiKind, review: &Review) -> bool {
        let resource = resource_of(served);
        self.chain.enforcing().any(|(_, rights)| rights.decisions().admits(review, &resource))
    }

    /// A denial by the plugin that declares the kind means that the object is not valid.
    pub(super) async fn admit(
        &self,
        phase: Phase,
        served: &ApiKind,
        review: &Review,
        accepted_by: &[Arc<str>],
    ) -> Result<Decision, Problem> {
        let resource = resource_of(served);
        let bytes = review.object.iter().chain(&review.old_object).map(String::len).sum();
        let admitters = |_: &str, rights: &Rights| rights.decisions().admits(review, &resource);
        let labels = self.labels_of_namespace(&review.target.namespace).await?;
        let delivery = Delivery { accepted_by, namespace_labels: labels.as_ref(), ..Delivery::default() };
        let (decision, took) =
            self.run(admitters, bytes, || self.chain.admit(phase, review, &resource, delivery)).await?;
        let decision = decision?;
        self.context.engine.activity().admitted(phase, review, &decision);
        self.context.engine.sampler().offer_review(phase, review, &resource);
        self.context.log.record(|| LoggedRequest::review(phase, review, &resource), &decision, took);
        let denials =
            || decision.opinions.iter().filter(|opinion| opinion.counts && opinion.verdict == VerdictKind::Deny);
        match (decision.verdict(), denials().find(|denial| denial.plugin == served.plugin)) {
            (VerdictKind::Deny, Some(denial)) => Err(Problem::invalid(&*denial.reason)),
            (VerdictKind::Deny, None) => Err(Problem::denied(decision.reason())),
            (VerdictKind::Failed, _) => Err(Problem::unavailable(decision.reason())),
            _ => Ok(decision),
        }
    }

    /// None unless some plugin's `match` needs them, and the namespace has an object.
    async fn labels_of_namespace(&self, namespace: &str) -> Result<Option<Labels>, Problem> {
        let defining = self.chain.kinds().values().find(|served| served.declared.defines_namespaces);
        let Some(served) = defining.filter(|_| !namespace.is_empty() && self.chain.selects_namespaces()) else {
            return Ok(None);
        };
        let record = self.context.store.get(&Path::new(&served.plural, None, namespace)?).await?;
        let labels = record.map(|record| record.value("")["metadata"]["labels"].take());
        Ok(labels.map(|labels| serde_json::from_value(labels).unwrap_or_default()))
    }

    /// Calls a plugin's `request` hook as the caller. If the body is an object, `subject` names it.
    pub(super) async fn hook(
        &self,
        plugin: &str,
        request: &Request,
        subject: Option<&ObjectRef>,
    ) -> Result<Handled, Problem> {
        let request = Request { caller: Some(self.subject()), ..request.clone() };
        let bytes = request.body.as_ref().map_or(0, String::len);
        let (handled, _) =
            self.run(|name, _| name == plugin, bytes, || self.chain.request(plugin, &request, subject)).await?;
        match handled.map_err(|why| Problem::unavailable(format!("{plugin} failed: {why}")))? {
            Handled { status, body, .. } if status != 200 => Err(Problem::replied(status, &body)),
            handled => Ok(handled),
        }
    }

    /// The plugins that declare one of the host's routes.
    pub(super) fn route_plugins(&self, route: &str) -> Result<Vec<Arc<str>>, Problem> {
        self.chain.check(None)?;
        let declares = |rights: &Rights| rights.decisions().serves().routes.iter().any(|one| one.route == route);
        Ok(self.chain.enforcing().filter(|(_, rights)| declares(rights)).map(|(plugin, _)| plugin.clone()).collect())
    }

    pub(super) async fn hook_each(&self, plugins: &[Arc<str>], request: &Request) -> Result<Vec<Handled>, Problem> {
        let mut replies = Vec::new();
        for plugin in plugins {
            replies.push(self.hook(plugin, request, None).await?);
        }
        Ok(replies)
    }

    fn subject(&self) -> Subject {
        Subject { user: self.caller.name.clone(), groups: Vec::new() }
    }

    async fn await_views(&self, chosen: impl Fn(&str, &Rights) -> bool) -> Result<(), Problem> {
        if let Some(why) = &self.latest.lost {
            return Err(Problem::store_failed(why));
        }
        let written = |kind: &Kind| if kind.source == API { self.latest.position(&kind.plural()) } else { (0, 0) };
        await_view(|| self.chain.has_seen(&chosen, written)).await
    }

    async fn decide(&self, question: &Question) -> Result<(Decision, Duration), Problem> {
        let (decision, took) =
            self.run(|_, rights| rights.decisions().authorizes(API), 0, || self.chain.authorize(question)).await?;
        Ok((decision?, took))
    }

    /// Calls the chosen plugins, in the caller's turn, and times that.
    pub(super) async fn run<T>(
        &self,
        chosen: impl Fn(&str, &Rights) -> bool,
        bytes: usize,
        plugins: impl FnOnce() -> T,
    ) -> Result<(T, Duration), Problem> {
        self.await_views(&chosen).await?;
        let timed = || {
            let started = Instant::now();
            (plugins(), started.elapsed())
        };
        let user = if self.has_locked { LOCK_HOLDER } else { &self.caller.name };
        let (tenant, deadline) = (Tenant::of_user(API, user), Instant::now() + TURN_TIMEOUT);
        let ran = self.context.engine.decisions().in_turn(tenant, bytes, deadline, timed).await;
        ran.map_err(|overloaded| Problem::throttled(&overloaded.to_string(), Duration::ZERO))
    }
}

pub(super) async fn await_view(is_current: impl Fn() -> bool) -> Result<(), Problem> {
    let started = Instant::now();
    while !is_current() {
        if started.elapsed() > VIEW_TIMEOUT {
            return Err(Problem::unavailable("a plugin has yet to see the latest changes"));
        }
        tokio::time::sleep(VIEW_POLL).await;
    }
    Ok(())
}

pub(super) async fn commit_with(transaction: Transaction<'_>, replies: &[Handled]) -> Result<(), Failure> {
    with_writes(transaction, replies).await?.commit().await.map(drop)
}

/// Adds the plugins' writes, and the conditions that they depend on.
pub(super) async fn with_writes<'a>(
    mut transaction: Transaction<'a>,
    replies: &[Handled],
) -> Result<Transaction<'a>, Failure> {
    for reply in replies {
        transaction = reply.preconditions.iter().fold(transaction, Transaction::assume);
        for write in &reply.writes {
            transaction = transaction.write(write).await?;
        }
    }
    Ok(transaction)
}

fn resource_of(served: &ApiKind) -> Resource {
    Resource { group: String::new(), version: "v1".into(), plural: served.plural.clone() }
}

fn refusal(Question { subject, verb, resource, namespace, .. }: &Question, reason: &str) -> String {
    let place = match namespace.as_str() {
        "" => String::new(),
        ALL_NAMESPACES => " in all namespaces".into(),
        namespace => format!(" in the namespace {namespace}"),
    };
    let reason = if reason.is_empty() { "no plugin allows it" } else { reason };
    format!("{} may not {verb} {resource}{place}: {reason}", subject.user)
}
