//! What a backtest has found. Scripts read these fields, so they are only ever added to.

use std::{fmt, sync::Arc};

use reeve_audit_log::Gap;
use reeve_core::Field;
use reeve_engine::Mode;
use serde::Serialize;

use crate::CaseError;

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub plugin: String,
    /// None if the candidate is compared with having no such plugin.
    pub serving: Option<Version>,
    pub candidate: Version,
    pub requests_from: String,
    pub reads_from: String,
    /// The times of the first request and the last.
    pub first: Option<String>,
    pub last: Option<String>,
    /// Each is counted once, in `not_asked`, in `judged` or in `unjudged`.
    pub requests: u64,
    /// Neither version would have been asked about these.
    pub not_asked: u64,
    pub judged: u64,
    /// Of those judged.
    pub changed: u64,
    /// Of those judged, the ones that were validated without what other admission plugins would have changed in them.
    pub judged_as_sent: u64,
    /// The most frequent first.
    pub unjudged: Vec<Unjudged>,
    /// The gravest first, and then the largest. A request is in one for each policy that changes it.
    pub groups: Vec<Group>,
    /// The changed requests for which there was no room among the groups.
    pub ungrouped: u64,
    pub problems: Vec<String>,
    /// A file of cases with the first changed request that the candidate is asked about, if it was wanted.
    #[serde(skip)]
    pub case: Option<Result<String, Arc<CaseError>>>,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Version {
    /// Where it was found.
    pub origin: String,
    pub digest: String,
    pub config_hash: String,
    pub mode: Mode,
}

#[derive(Clone, Debug, Serialize)]
pub struct Group {
    /// `PLUGIN`, or `PLUGIN/POLICY`.
    pub policy: String,
    pub namespace: String,
    pub user: String,
    pub before: Verdict,
    pub after: Verdict,
    pub count: u64,
    /// The earliest.
    pub examples: Vec<Example>,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Example {
    pub id: String,
    pub time: Option<String>,
    /// Such as `CREATE Pod shop/web`.
    pub request: String,
    pub dry_run: bool,
    /// The serving version's reason.
    pub before: String,
    /// The candidate's.
    pub after: String,
    /// Where their patches leave the object different.
    pub fields: Vec<Field>,
}

/// A later variant is graver.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// The API server's other authorizers decide.
    NoOpinion,
    #[default]
    Allow,
    /// Allowed, with a patch.
    Mutate,
    /// Allowed, and reported as a violation.
    Audit,
    Warn,
    /// Refused, since the call failed.
    Failed,
    Deny,
}

#[derive(Clone, Debug, Serialize)]
pub struct Unjudged {
    pub reason: Reason,
    pub message: String,
    pub count: u64,
}

/// Why a request could not be judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    NoObject,
    NoOldObject,
    OnlyThePatch,
    OnlyTheResult,
    Truncated,
    NoResponse,
    RefusedImpersonation,
    OtherVersion,
    UnknownNamespace,
    MaskedValue,
    FailedRead,
    Malformed,
    TooLong,
    CutOff,
}

impl Verdict {
    pub fn refuses(self) -> bool {
        self >= Self::Failed
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl From<Gap> for Reason {
    fn from(gap: Gap) -> Self {
        match gap {
            Gap::NoResponse => Self::NoResponse,
            Gap::RefusedImpersonation => Self::RefusedImpersonation,
            Gap::NoObject => Self::NoObject,
            Gap::Truncated => Self::Truncated,
            Gap::OnlyThePatch => Self::OnlyThePatch,
            Gap::NoOldObject => Self::NoOldObject,
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NoObject => "the log lacks the object; it needs the level RequestResponse",
            Self::NoOldObject => "the log doesn't show the object as it was before the update or delete",
            Self::OnlyThePatch => {
                "the log has the patch but not its result: it was refused, or logged at the level Request"
            }
            Self::OnlyTheResult => "the log has the patched object only as the serving version mutated it",
            Self::Truncated => "the API server truncated the event (--audit-log-truncate-max-event-size)",
            Self::NoResponse => "the log has no response: it ends too early, or the request was a patch in YAML",
            Self::RefusedImpersonation => "an impersonation was refused, and the log doesn't say of whom",
            Self::OtherVersion => "the plugin wants the object in another API version than it was sent in",
            Self::UnknownNamespace => "`match` goes by the namespace's labels, and that namespace was not found",
            Self::MaskedValue => "the plugin would see a secret value, and those are masked",
            Self::FailedRead => "the plugin needs objects that could not be read",
            Self::Malformed => "the line is no audit event",
            Self::TooLong => "the line is longer than 32 MiB",
            Self::CutOff => "the file's end is cut off",
        })
    }
}
