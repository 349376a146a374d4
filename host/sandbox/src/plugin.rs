//! A plugin that is ready to be called.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use reeve_contract::{Answer, Description, Object, Observation, Work};
use reeve_core::SharedHost;
use wasmtime::component::{ComponentNamedList, Lift, Lower};

use crate::{
    Call, CallError, Hook, Limits, Module,
    hooks::{Export, Exports},
    instance::{self, Context},
    output,
};

/// One version of a plugin: its code, settings and limits. Clones are the same version.
///
/// Calls block, and run the guest on the caller's stack, of which 1 MiB must be free. Each gets a
/// fresh instance, so nothing carries over from one to the next.
#[derive(Clone)]
pub struct Plugin(Arc<Version>);

pub(crate) struct Version {
    pub(crate) module: Module,
    /// JSON.
    pub(crate) settings: String,
    pub(crate) limits: Limits,
    pub(crate) interrupted: AtomicBool,
}

impl Plugin {
    pub fn new(module: Module, settings: &serde_json::Value, limits: Limits) -> Self {
        Self(Arc::new(Version { module, settings: settings.to_string(), limits, interrupted: AtomicBool::new(false) }))
    }

    pub fn hooks(&self) -> &[Hook] {
        self.0.module.hooks()
    }

    /// Its reads are denied, and its clock reads 0.
    pub fn describe(&self) -> Call<Description> {
        self.call(&self.exports().describe, None, (self.0.settings.clone(),), output::description)
    }

    /// Its reads are denied, and its clock reads 0.
    pub fn observe(&self, object: Object) -> Call<Observation> {
        self.call(&self.exports().observe, None, (object.into(),), output::observation)
    }

    /// Time spent in `host` counts against the limit, but a read that blocks is not cut short.
    pub fn reconcile(&self, host: SharedHost, work: Work) -> Call<Answer> {
        self.call(&self.exports().reconcile, Some(host), (work.into(),), output::answer)
    }

    /// Fails the running and later calls of this version, through any clone.
    pub fn interrupt(&self) {
        self.0.interrupted.store(true, Ordering::Relaxed);
        // An early tick makes running guests look now. It costs other plugins nothing, since their
        // limits are measured by the clock.
        self.0.module.0.runtime.engine.increment_epoch();
    }

    fn exports(&self) -> &Exports {
        &self.0.module.0.exports
    }

    fn call<Params, Output, Checked>(
        &self,
        export: &Export<Params, Output>,
        host: Option<SharedHost>,
        params: Params,
        check: fn(Output, &Limits) -> Result<Checked, CallError>,
    ) -> Call<Checked>
    where
        Params: ComponentNamedList + Lower,
        Output: Lift,
    {
        let limits = &self.0.limits;
        let Call { result, logs, elapsed } = instance::call_fresh(&self.0, Context::new(host, limits), export, params);
        Call { result: result.and_then(|output| check(output, limits)), logs, elapsed }
    }
}
