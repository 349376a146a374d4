//! Loads and reloads plugins, asks them for decisions, and carries out their writes.
//!
//! Start at [`Engine`], or at [`OfflineEngine`] for a command that loads plugins once. Both have [`plugins`] build
//! each version. A version's worker in [`reconcile`] follows tables from the [`hub`] and makes its writes, and
//! [`decide`] reads the snapshots that the worker publishes.
#![allow(rustdoc::private_intra_doc_links)]

mod activity;
pub mod audit;
mod clock;
mod config;
mod decide;
mod environment;
mod exemptions;
mod hub;
mod leader;
mod metered;
mod metrics;
mod offline;
mod plugin_log;
mod plugins;
mod reconcile;
mod record;
mod request_history;
mod running;
mod status;
mod threads;

pub use activity::{Activity, Denial, DenialOutcome, DenialQuery, ObjectQuery};
pub use config::{BUILTIN, ConfigError, Mode, OCI, OnError, PluginConfig};
pub use decide::{
    AUDIT_USER, ApiKind, Asked, Authorizers, Creations, Decision, Decisions, Delivery, Disagreement, Finding,
    FindingVerdict, Hypothesis, Judged, JudgedAs, Judgement, MirroredRequest, Mutations, NotReady, OfflineDecider,
    Opinion, Overloaded, Phase, PolicyChain, Strength, Tenant, Unanswered, VerdictAndReason, VerdictKind, WebhookGroup,
    WebhookRules, apply_patch,
};
pub use environment::{Environment, StartError};
pub use exemptions::Exemptions;
pub use leader::{Campaign, Leadership};
pub use metrics::{CallHistory, Calls};
pub use offline::{Admitter, ExtraGrant, OfflineEngine, Plan};
pub use plugins::{
    history::{History, Revision, Revisions, StoredRevision},
    load::{Artifact, Builtin, Described, FetchError, Loaded, Loader, Registries, Retry},
    load_status::{LoadStatus, Needs},
    refusal::{LoadPhase, Refusal},
    source::{
        CANDIDATE, Directory, ObjectVersion, Paths, PluginFiles, PluginSource, PluginSourceError, PluginSourceEvent,
        Promotion,
    },
    spec::{Origin, PluginSpec},
    supervisor::HistoryStore,
};
pub use reconcile::{
    executor::{End, Progress, Rollout},
    orderers::{Observed, OrderError, Orderers},
};
pub use record::{Archive, CapturedCall, RecordError, RecordRequest, RecordedVersion};
pub use reeve_sources::{SourceFactory, Sources};
pub use request_history::{PastRequest, RequestHistory, RequestHistoryPage, RequestSampler, SamplerOptions};
pub use running::{
    Choice, Differences, Engine, Facets, Filter, Held, OperationError, OwnedObject, PluginFinding, Recordings,
    RunningVersions, ViolationList, ViolationPage, ViolationQuery, ViolationRow, Violations, WhyReport,
    namespace_choice, policy_choice,
};
pub use status::{
    ElectionStatus, ExemptionState, ExemptionStatus, OutOfService, PluginStatus, ReportsStatus, ShadowStatus,
    SourceStatus, State, Status, VerdictCounts, Verdicts, WatchStatus,
};
pub use threads::plugin_thread;
