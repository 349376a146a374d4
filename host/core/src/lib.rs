//! Objects, indexes, read tracking, the queue, grants and plans, with no I/O.
//!
//! Start at [`Controller`]: it takes snapshots of [`Table`]s, calls a [`Guest`], and returns the
//! [`Effect`]s that the engine carries out.

mod access;
mod actions;
mod call;
mod controller;
pub mod defaults;
mod exemptions;
mod labels;
mod matching;
mod metrics;
mod order;
mod ownership;
mod replay;
mod secrets;
pub mod simulation;
mod snapshot;
mod store;
mod view;
pub mod workload;

pub use access::{DecisionRights, Grant, GrantError, Resource, Rights, RightsError, Rule, SecretFields};
pub use actions::{
    batch::{Batch, BatchId, Effect, Fetch, Step, StepResult},
    planned::{ChangeKind, Field, PlannedChange, Tally},
    transaction::{Handled, Precondition},
};
pub use call::{CallError, FailedPolicy, Hook, HookError, InvalidAnswer, OneLine, PolicyId, PolicyLog, Size};
pub use controller::{
    Controller, DeletionLimits, Explanation, Guest, Handover, Hold, ListedRule, Progress, ReadNode, Readiness,
    Relation, Time, UnitGraph, Waking, WriteNode, summarize_secret,
};
pub use exemptions::{Changed, Coverage, Exemption, ExemptionError, ExemptionSet, Occasion};
pub use labels::LabelSelector;
pub use matching::{Labels, Match, MatchError, Pattern, carries_labels};
pub use metrics::{Samples, Served};
pub use order::{Cycle, Fetcher, Graph, Schedule, Turn, Waiting};
pub use ownership::{MalformedKey, Owner, OwnershipKey};
pub use replay::{
    input::{Input, ReplayInput},
    stand_in::StandIns,
};
pub use secrets::{placeholders::placeholders, redact::RedactionPatterns};
pub use snapshot::{Overlay, Snapshot, SnapshotChanges};
pub use store::{
    collection::{Collection, Selection, Shape},
    compare::pointer,
    object::{Meta, Name, Object, Unnamed},
    reference::Reference,
    table::{Event, SyncState, Table},
    union::Union,
    write::{Failure, Guard, Operation, Write},
};
pub use view::{
    host::{CallHost, Cursors, SharedHost},
    reads::Reads,
};
