//! Lets one of a plugin's policies fail alone.

use std::fmt;

use crate::{Policy, imports};

/// Why a policy did not run to its end, in words that are fit for whoever made the request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PolicyFailure(String);

impl fmt::Display for PolicyFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for PolicyFailure {}

/// Runs one policy, with the hook's time limit to itself. Calls of it may not nest.
///
/// If `run` panics or passes a limit, the host makes the whole call again in another instance, and this then
/// fails without running it. It also fails if one of the policy's reads did. In `admit` the host has then
/// reported the error with the policy's [`on_failure`](Policy::on_failure), so go on to the next policy.
pub fn isolate<T>(policy: Policy, run: impl FnOnce() -> T) -> Result<T, PolicyFailure> {
    imports::isolate(policy, run).map_err(PolicyFailure)
}
