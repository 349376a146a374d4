//! A plugin as the core sees it: something to call, which may fail.

use std::time::Duration;

use reeve_contract::{Answer, Extension, Object, Observation, Work};

use crate::{CallError, Hook, HookError, ReplayInput, SharedHost};

pub trait Guest {
    fn observe(&mut self, object: Object) -> Result<Observation, CallError>;
    fn reconcile(&mut self, host: SharedHost, work: Work) -> Result<Answer, CallError>;

    fn extend(&mut self, _host: SharedHost) -> Result<Extension, CallError> {
        Err(CallError::NoHook(Hook::Extend))
    }

    /// Whether it has the hook `prepare`.
    fn prepares(&self) -> bool {
        false
    }

    /// Prepares one instance for the decisions whose hosts have this one's preparation.
    fn prepare(&mut self, _host: SharedHost) -> Result<(), CallError> {
        Err(CallError::NoHook(Hook::Prepare))
    }

    /// How long the last call ran.
    fn last_took(&self) -> Duration {
        Duration::ZERO
    }

    /// Hears how each call ended, once its answer has been checked. The failure is redacted.
    fn ended(&mut self, _failure: Option<&HookError>, _replay: &dyn Fn() -> ReplayInput) {}
}
