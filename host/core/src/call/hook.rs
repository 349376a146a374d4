//! The functions that a plugin may export.

use std::fmt;

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Hook {
    Describe,
    Observe,
    Reconcile,
    Authorize,
    Admit,
    Request,
    Order,
    Health,
    Extend,
    Prepare,
}

impl Hook {
    /// The name of its WIT interface, and of the one function in that.
    pub fn name(self) -> &'static str {
        match self {
            Self::Describe => "describe",
            Self::Observe => "observe",
            Self::Reconcile => "reconcile",
            Self::Authorize => "authorize",
            Self::Admit => "admit",
            Self::Request => "request",
            Self::Order => "order",
            Self::Health => "health",
            Self::Extend => "extend",
            Self::Prepare => "prepare",
        }
    }
}

impl fmt::Display for Hook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
