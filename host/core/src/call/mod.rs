//! A plugin's hooks, and the ways in which a call of one can fail.

mod error;
mod hook;
mod policies;
mod size;

pub use error::{CallError, HookError, InvalidAnswer, OneLine};
pub use hook::Hook;
pub use policies::{FailedPolicy, PolicyId, PolicyLog};
pub use size::Size;
