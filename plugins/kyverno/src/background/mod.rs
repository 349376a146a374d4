//! Runs the rules that generate objects or mutate existing ones, as units of the reconcile loop.
//!
//! The units are a tree: a `policy`, its rules, the namespaces, and the triggers in each (`tree`). A trigger's unit
//! either keeps its objects as the rule wants them (`synchronize`), or acts once for each change (`fire`).
//!
//! Kyverno acts on requests, and a unit sees only what is stored. So the rest is kept in `records`: which triggers
//! were there before a rule (`baseline`), which change of a trigger was last acted on, and the requests that show what
//! no stored object does (`listeners`). Each record has a unit of its own (`upkeep`).

mod baseline;
mod drift;
mod evaluation;
mod events;
mod fire;
mod labels;
mod listeners;
mod needs;
mod policy;
mod provenance;
mod records;
mod rule;
mod stored_form;
mod synchronize;
mod tally;
mod tree;
mod trigger;
mod upkeep;

use reeve_sdk::{Answer, Context, Result, Unit, Work};

pub(crate) use self::{
    listeners::Listeners,
    needs::{Needs, extend},
    provenance::{is_by_cluster_rule, keep_marks},
    records::{describe, observe},
};
use crate::{index::Origin, settings::Settings};

const POLICY: &str = "policy";
const RECORD: &str = "record/";

/// Ownership marks hold its key. It is the same for a file and for the cluster's policy that the file hides, so either
/// takes the other's objects over in place.
pub(crate) fn root(origin: &Origin) -> serde_json::Result<Unit> {
    Unit::with(origin.index_key(POLICY), origin)
}

pub(crate) fn owns(work: &Work) -> bool {
    let root = work.parents.first().unwrap_or(&work.unit.key);
    root.starts_with(POLICY) || root.starts_with(RECORD)
}

pub(crate) fn reconcile(cx: &Context, work: &Work, settings: &Settings) -> Result<Answer> {
    match work.parents.len() {
        0 if work.unit.key.starts_with(RECORD) => upkeep::reconcile(cx, work),
        0 => policy::reconcile(cx, work),
        _ if work.unit.key == tally::PROBLEM => tally::fail(work),
        1 => tree::of_rule(cx, settings, &work.unit.parse()?),
        2 => tree::of_namespace(cx, settings, work.unit.parse()?),
        _ => tree::of_trigger(cx, settings, work),
    }
}
