//! One version of a plugin, as decisions call it.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use reeve_contract::{
    KUBERNETES, Kind, Level, Object, ObjectRef, Observation, PolicyOutcome, Question, Request, Review, Ruling, Verdict,
};
use reeve_core::{
    Handled, HookError, Input, InvalidAnswer, PolicyId, Reads, Rights, SecretFields, SharedHost, Snapshot,
};
use reeve_sandbox::{AdmitOptions, Call, CallError, Hook};

use super::{
    Asked, Create, Phase, Published, Scope,
    audit_backoff::{AuditBackoff, BACKED_OFF, WHOLE_PLUGIN},
    backoff::{Caller, CallerBackoff, PolicyBackoff},
    decision::SEE_THE_LOG,
    failures::Failures,
    patch,
};
use crate::{Mode, metered::MeteredPlugin, plugin_log::PluginLog};

/// Failing after this long is worth backing off.
const SLOW_CALL: Duration = Duration::from_millis(5);
/// An index that lags by more than this may hold a right that was revoked, so it allows nothing.
const CURRENT_WITHIN: Duration = Duration::from_secs(1);

type Logs = Vec<(Level, String)>;
/// A ruling, and when mutating, the object as its patch leaves it.
pub(super) type Ruled = Result<(Ruling, Option<String>), HookError>;

pub(crate) struct Decider {
    pub name: Arc<str>,
    pub digest: Arc<str>,
    /// Stands for its code, its settings and what it may see.
    pub revision: String,
    pub mode: Mode,
    pub scope: Scope,
    /// The description's. See [`Decider::live_rights`].
    pub rights: Rights,
    /// None unless it is enforced in a running engine.
    pub create: Option<Create>,
    pub(super) failures: Failures,
    metered: Arc<MeteredPlugin>,
    published: Arc<Published>,
    stale_after: Duration,
    costly_failures: CallerBackoff,
    costly_policies: PolicyBackoff,
    costly_in_audits: AuditBackoff,
    log: Mutex<PluginLog>,
}

impl Decider {
    pub(crate) fn new(
        metered: Arc<MeteredPlugin>,
        digest: &str,
        revision: String,
        mode: Mode,
        scope: Scope,
        published: Arc<Published>,
        stale_after: Duration,
    ) -> Self {
        let rights = published.described_rights.clone();
        Self {
            name: metered.label.as_str().into(),
            digest: digest.into(),
            costly_failures: CallerBackoff::default(),
            costly_policies: PolicyBackoff::default(),
            costly_in_audits: AuditBackoff::default(),
            log: Mutex::new(PluginLog::new(metered.label.clone())),
            create: None,
            failures: Failures::default(),
            revision,
            mode,
            scope,
            rights,
            metered,
            published,
            stale_after,
        }
    }

    /// With what its `extend` hook has added.
    pub(crate) fn live_rights(&self) -> Arc<Rights> {
        self.published.snapshot.load().shared_rights()
    }

    /// Whether it runs stored policies, so that a ruling with no results means that none applied.
    pub(crate) fn holds_policies(&self) -> bool {
        self.metered.has(Hook::Extend) || self.metered.has(Hook::Prepare)
    }

    pub(super) fn subjects(&self) -> Vec<String> {
        self.published.snapshot.load().subjects().map(str::to_owned).collect()
    }

    pub(crate) fn is_stale(&self) -> bool {
        self.published.lag() > self.stale_after
    }

    pub(crate) fn snapshot(&self) -> Arc<Snapshot> {
        self.published.snapshot.load_full()
    }

    pub(super) fn observe(&self, object: Object) -> Result<Observation, CallError> {
        self.metered.plugin.try_observe(object).result
    }

    pub(super) fn authorize(&self, now_ms: u64, question: &Question) -> Result<Verdict, HookError> {
        self.authorize_on(&self.published.snapshot.load(), now_ms, question)
    }

    pub(super) fn authorize_on(
        &self,
        snapshot: &Snapshot,
        now_ms: u64,
        question: &Question,
    ) -> Result<Verdict, HookError> {
        let Question { domain, subject, namespace, .. } = question;
        let caller = Caller { user: &subject.user, namespace };
        let lag = self.lag(snapshot, domain, namespace);
        self.check_callable(caller, lag)?;
        let mut logs = Vec::new();
        let hook =
            |host| self.finish(caller, Hook::Authorize, self.metered.plugin.authorize(host, question), &mut logs);
        let verdict = snapshot.authorize(now_ms, question, hook);
        self.write_log(logs, |message| snapshot.redact(message));
        self.record(snapshot, now_ms, verdict.as_ref().err(), || Input::Authorize(question.clone()));
        match verdict? {
            Verdict::Allow(_) if lag > CURRENT_WITHIN && domain == KUBERNETES => Snapshot::instead_of_allow(domain),
            verdict => Ok(verdict),
        }
    }

    pub(super) fn admit(&self, now_ms: u64, phase: Phase, review: &Review, fields: &SecretFields) -> Ruled {
        let (caller, snapshot) = (Caller::of(review), self.published.snapshot.load());
        self.check_callable(caller, self.lag(&snapshot, &review.domain, caller.namespace))?;
        let (mut logs, mut patched, mut failed_policy) = (Vec::new(), None, None);
        let hook = |host, shown: &Review, logs: &mut _| {
            let call = self.call_admit(&snapshot, host, shown);
            failed_policy = call.failed_policies.first().map(ToString::to_string);
            self.note_cost(caller, &call);
            self.check_ruling(&snapshot, phase, review, call, logs)
        };
        let try_patch = |ruling: &Ruling| try_patch(phase, review, ruling).map(|object| patched = object);
        let ruling = snapshot.admit(now_ms, review, fields, &mut logs, hook, try_patch);
        self.write_log(logs, |message| message);
        // The snapshot can't redact the secrets of the admitted object itself.
        let failed_policy = failed_policy.map(|failure| match fields.has_any_in(&review.target.kind) {
            true => CallError::Returned("one of its policies failed".into()).into(),
            false => CallError::Returned(snapshot.redact(failure)).into(),
        });
        self.record(&snapshot, now_ms, ruling.as_ref().err().or(failed_policy.as_ref()), || {
            let mut shown = review.clone();
            let bodies = [&mut shown.object, &mut shown.old_object].into_iter().flatten();
            bodies.for_each(|body| snapshot.mask(body, &review.target, fields));
            Input::Admit(shown)
        });
        Ok((ruling?, patched))
    }

    /// As [`Decider::admit`], for an audit: with the snapshot that it ran on, and what it read there. Nothing is recorded.
    pub(super) fn admit_reading(
        &self,
        now_ms: u64,
        phase: Phase,
        review: &Review,
        fields: &SecretFields,
    ) -> (Ruled, Asked) {
        let snapshot = self.snapshot();
        let (plugin, reads) = (self.name.clone(), Reads::default());
        let mut asked =
            Asked { plugin, snapshot: snapshot.clone(), reads, failed_at_cost: false, was_backed_off: false };
        if let Err(stale) = self.check_current(self.lag(&snapshot, &review.domain, &review.target.namespace)) {
            return (Err(stale), asked);
        }
        let (mut logs, mut patched) = (Vec::new(), None);
        let hook = |host, shown: &Review, logs: &mut _| {
            self.check_ruling(&snapshot, phase, review, self.call_for_audit(host, shown, &mut asked)?, logs)
        };
        let try_patch = |ruling: &Ruling| try_patch(phase, review, ruling).map(|object| patched = object);
        let (ruling, reads) = snapshot.admit_reading(now_ms, review, fields, &mut logs, hook, try_patch);
        self.write_log(logs, |message| message);
        (ruling.map(|ruling| (ruling, patched)), Asked { reads, ..asked })
    }

    /// A command has all the time that it needs, so only the continuous audit is backed off.
    fn call_for_audit(&self, host: SharedHost, review: &Review, asked: &mut Asked) -> Result<Call<Ruling>, HookError> {
        let (namespace, generation) = (&*review.target.namespace, asked.snapshot.policy_generation());
        let backed_off = self.costly_in_audits.turned_away(namespace, generation, Instant::now);
        if backed_off.contains(&WHOLE_PLUGIN) {
            asked.was_backed_off = true;
            return Err(HookError::NotCalled(BACKED_OFF.into()));
        }
        let options = AdmitOptions { backed_off: backed_off.clone(), is_audit: true };
        let mut call = self.metered.plugin.admit_with(host, review, options);
        for result in call.result.iter_mut().flat_map(|ruling| &mut ruling.results) {
            let is_its_own = |(name, rule): &PolicyId| result.policy == *name && result.rule == *rule;
            if result.outcome == PolicyOutcome::Error && backed_off.iter().any(is_its_own) {
                result.message = BACKED_OFF.into();
                asked.was_backed_off = true;
            }
        }
        if !self.metered.is_offline {
            let mut costly = costly_policies(&asked.snapshot, &call);
            let is_over_a_limit = matches!(call.result, Err(CallError::Timeout { .. } | CallError::Memory(_)));
            costly.extend(is_over_a_limit.then_some(WHOLE_PLUGIN));
            asked.failed_at_cost = !costly.is_empty();
            let has_answered =
                |id: &PolicyId| if *id == WHOLE_PLUGIN { call.result.is_ok() } else { has_answered(&call, id) };
            self.costly_in_audits.note((namespace, generation), costly, has_answered, Instant::now);
        }
        Ok(call)
    }

    /// Keeps track of the policies that fail at great cost. A command has all the time that it needs.
    fn call_admit(&self, snapshot: &Snapshot, host: SharedHost, review: &Review) -> Call<Ruling> {
        let (caller, generation) = (Caller::of(review), snapshot.policy_generation());
        let backed_off = self.costly_policies.turned_away(caller, generation, Instant::now);
        let call = self.metered.plugin.admit_with(host, review, AdmitOptions { backed_off, is_audit: false });
        if !self.metered.is_offline {
            let costly = costly_policies(snapshot, &call);
            self.costly_policies.note((caller, generation), costly, |id| has_answered(&call, id), Instant::now);
        }
        call
    }

    fn check_ruling(
        &self,
        snapshot: &Snapshot,
        phase: Phase,
        review: &Review,
        call: Call<Ruling>,
        logs: &mut Logs,
    ) -> Result<Ruling, HookError> {
        let used_index = call.used_index;
        let ruling = self.metered.finish(Hook::Admit, call, logs)?;
        if used_index && phase == Phase::Validate && ruling.denial.is_none() {
            self.check_observable(snapshot, review)?;
        }
        Ok(ruling)
    }

    /// Other namespaces go on being judged by an index that lacks an object on which `observe` fails. So a
    /// policy that spans namespaces, such as one of unique hosts, holds only if no such object is admitted.
    fn check_observable(&self, snapshot: &Snapshot, review: &Review) -> Result<(), HookError> {
        let Some(object) = snapshot.to_be_observed(review) else { return Ok(()) };
        self.observe(object).map(drop).map_err(HookError::Unobservable)
    }

    /// The error is safe to show to the caller.
    pub(super) fn request(
        &self,
        now_ms: u64,
        request: &Request,
        subject: Option<(&ObjectRef, &SecretFields)>,
    ) -> Result<Handled, HookError> {
        let caller = Caller { user: request.user(), namespace: "" };
        self.check_callable(caller, self.published.lag())?;
        let (snapshot, mut logs, mut shown) = (self.published.snapshot.load(), Vec::new(), request.clone());
        if let Some((body, (target, fields))) = shown.body.as_mut().zip(subject) {
            snapshot.mask(body, target, fields);
        }
        let hook = |host| self.finish(caller, Hook::Request, self.metered.plugin.request(host, &shown), &mut logs);
        let handled = snapshot.request(now_ms, hook);
        self.write_log(logs, |message| snapshot.redact(message));
        self.record(&snapshot, now_ms, handled.as_ref().err(), || {
            Input::Request(shown, subject.map(|(target, _)| target.clone()))
        });
        match handled {
            Err(error) if error.is_private() => {
                // The decision log has no line for this hook.
                self.log.lock().write(Level::Warn, || format!("{} failed: {error}", request.route));
                Err(CallError::Returned(SEE_THE_LOG.into()).into())
            }
            handled => handled,
        }
    }

    pub(super) fn has_seen(&self, written: impl Fn(&Kind) -> (u64, u64)) -> bool {
        self.published.snapshot.load().has_seen(written)
    }

    fn lag(&self, snapshot: &Snapshot, domain: &str, namespace: &str) -> Duration {
        if domain == KUBERNETES { self.published.lag_in(snapshot, namespace) } else { self.published.lag() }
    }

    /// So that the caller's next request reaches the plugin and all of its policies.
    pub(super) fn end_backoff(&self, caller: Caller) {
        self.costly_failures.end(caller);
        let generation = self.snapshot().policy_generation();
        self.costly_policies.note((caller, generation), Vec::new(), |_| true, Instant::now);
    }

    fn check_callable(&self, caller: Caller, lag: Duration) -> Result<(), HookError> {
        self.check_current(lag)?;
        if self.costly_failures.turns_away(caller, Instant::now) {
            let why = "it is backed off for this user, whose last calls ran out of memory, or ran long and failed";
            return Err(HookError::NotCalled(why.into()));
        }
        Ok(())
    }

    fn check_current(&self, lag: Duration) -> Result<(), HookError> {
        if lag > self.stale_after {
            return Err(HookError::NotCalled("its index has fallen behind its watches".into()));
        }
        Ok(())
    }

    fn finish<T>(&self, caller: Caller, hook: Hook, call: Call<T>, logs: &mut Logs) -> Result<T, CallError> {
        self.note_cost(caller, &call);
        self.metered.finish(hook, call, logs)
    }

    /// Keeps track of the callers whose calls fail at great cost.
    fn note_cost<T>(&self, caller: Caller, call: &Call<T>) {
        match &call.result {
            Err(CallError::Busy) => {}
            Err(CallError::Trap(_)) if self.metered.has(Hook::Prepare) => {
                self.costly_failures.extend(caller, Instant::now())
            }
            Err(error) if is_costly(error, call.elapsed) => self.costly_failures.extend(caller, Instant::now()),
            Err(_) => {}
            Ok(_) => self.costly_failures.end(caller),
        }
    }

    fn record(&self, snapshot: &Snapshot, now_ms: u64, failure: Option<&HookError>, input: impl FnOnce() -> Input) {
        if snapshot.is_ready() {
            self.metered.recorder.call_ended(failure, || snapshot.replay(input(), now_ms));
        }
    }

    fn write_log(&self, logs: Logs, redact: impl Fn(String) -> String) {
        for (level, message) in logs {
            self.log.lock().write(level, || redact(message));
        }
    }
}

fn costly_policies(snapshot: &Snapshot, call: &Call<Ruling>) -> Vec<PolicyId> {
    // Any trap costs a prepared instance.
    let is_prepared = snapshot.preparation().is_some();
    let costly = call.failed_policies.iter().filter(|it| is_prepared || is_costly(&it.error, it.elapsed));
    costly.map(|failed| failed.id.clone()).collect()
}

fn has_answered(call: &Call<Ruling>, (name, rule): &PolicyId) -> bool {
    let mut results = call.result.iter().flat_map(|ruling| &ruling.results);
    results.any(|it| it.policy == *name && it.rule == *rule && it.outcome != PolicyOutcome::Error)
}

/// A quick panic costs little, and is not worth turning away the user's sound requests for.
fn is_costly(error: &CallError, elapsed: Duration) -> bool {
    elapsed >= SLOW_CALL || matches!(error, CallError::Memory(_))
}

/// The object as the patch leaves it, if the patch counts. An exemption may lift a policy's refusal, so only
/// the plugin's own makes it needless.
fn try_patch(phase: Phase, review: &Review, ruling: &Ruling) -> Result<Option<String>, InvalidAnswer> {
    let counts = phase == Phase::Mutate && ruling.denial.is_none() && !ruling.patch.is_empty();
    counts.then(|| patch::apply(review.object.as_deref(), &ruling.patch)).transpose()
}
