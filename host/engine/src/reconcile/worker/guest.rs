//! The sandboxed plugin as the controller calls it, with what each call logged and cost.

use std::{collections::HashSet, sync::Arc, time::Duration};

use reeve_contract::{Answer, Extension, Level, Object, Observation, Work};
use reeve_core::{Guest, HookError, ReplayInput, SharedHost};
use reeve_sandbox::{Call, CallError, Hook};
use tracing::{Span, field::Empty, info_span};

use crate::metered::MeteredPlugin;

/// A plugin that fails on everything spends at most a fifth of the time in its calls.
const MAX_REST_FACTOR: usize = 4;

pub(crate) struct Sandboxed {
    metered: Arc<MeteredPlugin>,
    /// What has failed since the last success.
    failed: HashSet<String>,
    last_took: Duration,
    /// Not yet redacted.
    pub logs: Vec<(Level, String)>,
    /// How long to leave the plugin alone after its last call.
    pub rest: Duration,
    /// Of the last reconcile, for its writes to go under.
    pub span: Option<Span>,
    /// The last step called `extend` or `prepare`.
    pub ran_setup: bool,
    /// The host for the last preparation, until the other instances are prepared with it.
    prepared: Option<SharedHost>,
}

impl Sandboxed {
    pub(crate) fn new(metered: Arc<MeteredPlugin>) -> Self {
        Self {
            metered,
            span: None,
            ran_setup: false,
            prepared: None,
            failed: HashSet::new(),
            last_took: Duration::ZERO,
            logs: Vec::new(),
            rest: Duration::ZERO,
        }
    }

    /// Until a preparation is published, decisions still need the instances of the last one.
    pub(crate) fn prepare_the_rest(&mut self, is_published: impl FnOnce(Option<u64>) -> bool) {
        if let Some(host) = self.prepared.take_if(|host| is_published(host.preparation())) {
            self.metered.plugin.keep_prepared(&host);
        }
    }

    /// One bad unit is backed off by itself. The whole plugin is, once several fail in a row.
    fn finish<T>(&mut self, hook: Hook, subject: String, call: Call<T>) -> Result<T, CallError> {
        if call.result.is_ok() {
            self.failed.clear();
        } else if self.failed.len() <= MAX_REST_FACTOR {
            self.failed.insert(subject);
        }
        self.last_took = call.elapsed;
        self.rest = call.elapsed * u32::try_from(self.failed.len().saturating_sub(1)).unwrap_or_default();
        self.metered.finish(hook, call, &mut self.logs)
    }
}

impl Guest for Sandboxed {
    fn observe(&mut self, object: Object) -> Result<Observation, CallError> {
        // A namespace counts once, so that its odd objects alone can't back the plugin off.
        let target = &object.reference;
        let subject = if target.namespace.is_empty() { target.to_string() } else { target.namespace.clone() };
        self.finish(Hook::Observe, subject, self.metered.plugin.observe(object))
    }

    fn reconcile(&mut self, host: SharedHost, work: Work) -> Result<Answer, CallError> {
        let subject = work.parents.concat() + &work.unit.key;
        let span = self.span.insert(info_span!("reconcile", plugin = self.metered.label, otel.status_code = Empty));
        let mut call = span.in_scope(|| self.metered.plugin.reconcile(host.clone(), work));
        // A plugin that passes on the error of a read which must wait has not failed, and is not backed off.
        if host.is_waiting() && matches!(call.result, Err(CallError::Returned(_))) {
            call.result = Ok(Answer::partial());
        }
        span.record("otel.status_code", if call.result.is_ok() { "ok" } else { "error" });
        self.finish(Hook::Reconcile, subject, call)
    }

    fn extend(&mut self, host: SharedHost) -> Result<Extension, CallError> {
        self.ran_setup = true;
        self.finish(Hook::Extend, Hook::Extend.to_string(), self.metered.plugin.extend(host))
    }

    fn prepares(&self) -> bool {
        self.metered.has(Hook::Prepare)
    }

    fn prepare(&mut self, host: SharedHost) -> Result<(), CallError> {
        self.ran_setup = true;
        let call = self.metered.plugin.prepare(&host);
        self.prepared = host.for_prepare().filter(|_| call.result.is_ok() && !self.metered.is_offline);
        self.finish(Hook::Prepare, Hook::Prepare.to_string(), call)
    }

    fn last_took(&self) -> Duration {
        self.last_took
    }

    fn ended(&mut self, failure: Option<&HookError>, replay: &dyn Fn() -> ReplayInput) {
        self.metered.recorder.call_ended(failure, replay);
    }
}
