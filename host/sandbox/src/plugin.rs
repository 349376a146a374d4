//! A plugin that is ready to be called.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use reeve_contract::{
    Answer, Description, Extension, Object, Observation, Question, Reply, Request, Review, Ruling, Verdict, Work,
};
use reeve_core::{PolicyId, SharedHost};
use wasmtime::component::{ComponentNamedList, Lift, Lower};

use crate::{
    Call, CallError, Hook, Limits, Module,
    context::Context,
    hooks::{Export, Exports},
    instance, output,
    prepared::PreparedPool,
    warm::Pool,
};

/// One version of a plugin: its code, settings and limits. Clones are the same version.
///
/// Calls block, and run the guest on the caller's stack, of which 1 MiB must be free. Decisions,
/// and the observations of one set, reuse instances; every other call gets a fresh one, so that nothing
/// carries over to it.
#[derive(Clone)]
pub struct Plugin {
    pub(crate) version: Arc<Version>,
    warm: Arc<Pool>,
    /// For `admit`, if it has the hook `prepare`.
    prepared: Option<Arc<PreparedPool>>,
}

#[derive(Default)]
pub struct AdmitOptions {
    /// These policies fail without being run.
    pub backed_off: Vec<PolicyId>,
    /// No request waits for the call, so it leaves the last prepared instance to those that do.
    pub is_audit: bool,
}

pub(crate) struct Version {
    pub(crate) module: Module,
    /// JSON.
    pub(crate) settings: String,
    pub(crate) limits: Limits,
    pub(crate) interrupted: AtomicBool,
}

impl Plugin {
    pub fn new(module: Module, settings: &serde_json::Value, limits: Limits) -> Self {
        let warm = module.0.runtime.warm.add();
        let prepares = module.hooks().contains(&Hook::Prepare);
        let version = Arc::new(Version { module, settings: settings.to_string(), limits, interrupted: false.into() });
        Self { prepared: prepares.then(|| PreparedPool::new(version.clone())), version, warm }
    }

    /// Another version of the same code and limits, which shares no instance with this one.
    #[must_use]
    pub fn with_settings(&self, settings: &serde_json::Value) -> Self {
        Self::new(self.version.module.clone(), settings, self.version.limits.clone())
    }

    pub fn is_interrupted(&self) -> bool {
        self.version.interrupted.load(Ordering::Relaxed)
    }

    pub fn hooks(&self) -> &[Hook] {
        self.version.module.hooks()
    }

    /// Its reads are denied, and its clock reads 0.
    pub fn describe(&self) -> Call<Description> {
        self.call(&self.exports().describe, None, (self.version.settings.clone(),), output::description)
    }

    /// Its reads are denied, and its clock reads 0.
    pub fn observe(&self, object: Object) -> Call<Observation> {
        self.observe_within(Context::new(None, &self.version.limits, object.body.len()), object)
    }

    /// As [`Plugin::observe`], on behalf of a decision: an interruption lets it finish.
    pub fn try_observe(&self, object: Object) -> Call<Observation> {
        let context = Context::new(None, &self.version.limits, object.body.len());
        self.observe_within(context.for_request(), object)
    }

    fn observe_within(&self, context: Context, object: Object) -> Call<Observation> {
        instance::call_fresh(&self.version, context, &self.exports().observe, (object.into(),))
            .and_then(|observed| output::observation(observed, &self.version.limits))
    }

    /// Time spent in `host` counts against the limit, but a read that blocks is not cut short.
    pub fn reconcile(&self, host: SharedHost, work: Work) -> Call<Answer> {
        self.call(&self.exports().reconcile, Some(host), (work.into(),), output::answer)
    }

    pub fn authorize(&self, host: SharedHost, question: &Question) -> Call<Verdict> {
        let limits = &self.version.limits;
        let call =
            self.warm.call(&self.version, Context::decision(host, limits, 0), 0, |warm| warm.authorize(question));
        call.and_then(|verdict| output::verdict(verdict, limits))
    }

    pub fn admit(&self, host: SharedHost, review: &Review) -> Call<Ruling> {
        self.admit_with(host, review, AdmitOptions::default())
    }

    pub fn admit_with(&self, host: SharedHost, review: &Review, options: AdmitOptions) -> Call<Ruling> {
        let limits = &self.version.limits;
        let input_bytes = review.object.iter().chain(&review.old_object).map(String::len).sum();
        let context = Context::admission(host.clone(), limits, input_bytes, options.backed_off);
        let mut call = match &self.prepared {
            Some(prepared) => prepared.admit(&host, context, review, options.is_audit),
            None => self.warm.call(&self.version, context, input_bytes, |warm| warm.admit(review)),
        };
        let results = std::mem::take(&mut call.results);
        call.and_then(|ruling| output::ruling(ruling, results, limits))
    }

    /// Its clock reads 0.
    pub fn extend(&self, host: SharedHost) -> Call<Extension> {
        let limits = &self.version.limits;
        let context = Context::new(Some(host), limits, 0).without_clock();
        instance::call_fresh(&self.version, context, &self.exports().extend, ())
            .and_then(|json| output::extension(json, limits))
    }

    /// Prepares one instance for the calls of `admit` whose hosts have this one's preparation.
    pub fn prepare(&self, host: &SharedHost) -> Call<()> {
        match &self.prepared {
            Some(prepared) => prepared.prepare(host),
            None => self.call(&self.exports().prepare, None, (), |(), _| Ok(())),
        }
    }

    /// Has a thread prepare the other instances likewise, and from now on replace each one that is lost.
    pub fn keep_prepared(&self, host: &SharedHost) {
        self.prepared.iter().for_each(|prepared| prepared.keep_ready(host));
    }

    /// It has a fresh instance, so that no caller's request carries over, and a decision's time.
    pub fn request(&self, host: SharedHost, request: &Request) -> Call<Reply> {
        let limits = &self.version.limits;
        let context = Context::decision(host, limits, request.body.as_ref().map_or(0, String::len));
        instance::call_fresh(&self.version, context, &self.exports().request, (request.into(),))
            .and_then(|reply| output::reply(reply, limits))
    }

    /// Fails the running and later calls of this version, through any clone. Decisions are let
    /// finish, so that a reload fails no request.
    pub fn interrupt(&self) {
        self.version.interrupted.store(true, Ordering::Relaxed);
        // An early tick makes running guests look now. It costs other plugins nothing, since their
        // limits are measured by the clock.
        self.version.module.0.runtime.engine.increment_epoch();
    }

    pub(crate) fn exports(&self) -> &Exports {
        &self.version.module.0.exports
    }

    pub(crate) fn call<Params, Output, Checked>(
        &self,
        export: &Export<Params, Output>,
        host: Option<SharedHost>,
        params: Params,
        check: fn(Output, &Limits) -> Result<Checked, CallError>,
    ) -> Call<Checked>
    where
        Params: ComponentNamedList + Lower + Clone,
        Output: Lift,
    {
        let limits = &self.version.limits;
        instance::call_fresh(&self.version, Context::new(host, limits, 0), export, params)
            .and_then(|output| check(output, limits))
    }
}
