//! The recent refusals and warnings of all replicas.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use axum::{Json, extract::State};
use reeve_core::Reference;
use reeve_engine::{Denial, DenialOutcome, DenialQuery, Filter, namespace_choice, policy_choice};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Query, Shared, View};
use crate::{
    commands::Commands,
    problem::{Problem, ProblemKind},
    target::Snapshot,
};

const DEFAULT_LIMIT: usize = 200;
const MAX_LIMIT: usize = 500;
/// A replica knows which to forget without being unfair to a tenant. So this list starts over when it has grown by
/// this many or is this old, and otherwise asks only for what is new.
const MAX_GROWTH: usize = 2000;
const MAX_AGE: Duration = Duration::from_secs(30);

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct DecisionQuery {
    q: String,
    namespace: String,
    policy: String,
    outcome: String,
    limit: Option<usize>,
}

#[derive(Clone)]
pub(super) struct Recent {
    by_id: BTreeMap<String, Arc<Denial>>,
    /// By replica, the time of the last one that it gave.
    seen: BTreeMap<String, SystemTime>,
    started: Instant,
    /// How many it had at first.
    first_count: Option<usize>,
    gaps: Vec<String>,
}

pub(super) async fn show(State(views): Shared, Query(query): Query<DecisionQuery>) -> View {
    let snapshot = views.target.snapshot().await?;
    snapshot.status()?;
    let recent = views.decisions.get(|last| fetch(snapshot.clone(), last)).await?;
    let mut view = recent.page(&query, &snapshot.commands);
    view["notes"] = json!(notes(&snapshot, &recent.gaps));
    Ok(Json(view))
}

async fn fetch(snapshot: Arc<Snapshot>, last: Option<Arc<Recent>>) -> Result<Recent, Problem> {
    let mut recent = Recent::after(last.as_deref());
    let fetched = snapshot.engine.denials(&DenialQuery::default(), &mut recent.seen).await;
    let (denials, gaps) = fetched.map_err(|error| snapshot.problem(&error))?;
    recent.add(denials);
    Ok(Recent { gaps, ..recent })
}

/// Whose decisions are missing.
pub(super) fn notes(snapshot: &Snapshot, gaps: &[String]) -> Vec<Problem> {
    snapshot.silent().into_iter().chain(gaps.iter().map(|gap| Problem::new(ProblemKind::Disconnected, gap))).collect()
}

impl Recent {
    fn after(last: Option<&Self>) -> Self {
        let is_of_use = |last: &&Self| {
            last.started.elapsed() < MAX_AGE && last.by_id.len() < last.first_count.unwrap_or(0) + MAX_GROWTH
        };
        last.filter(is_of_use).cloned().unwrap_or_else(|| {
            let (by_id, seen, first_count, gaps) = Default::default();
            Self { by_id, seen, started: Instant::now(), first_count, gaps }
        })
    }

    fn add(&mut self, denials: Vec<Denial>) {
        self.by_id.extend(denials.into_iter().map(|denial| (id(&denial), denial.into())));
        self.first_count.get_or_insert(self.by_id.len());
    }

    fn page(&self, query: &DecisionQuery, commands: &Commands) -> Value {
        let DecisionQuery { q, namespace, policy, outcome, limit } = query;
        let mut filter = Filter::new(q, [("namespace", &**namespace), ("policy", policy), ("outcome", outcome)]);
        let passes = |denial: &&Arc<Denial>| {
            let Denial { namespace, plugin, policy, outcome, user, verb, kind, name, message, rules, .. } = &***denial;
            let texts =
                [&**user, verb, kind, name, message, &rules.join(" "), denial.owner.as_deref().unwrap_or_default()];
            filter.passes([namespace_choice(namespace), &policy_choice(plugin, policy), &outcome.to_string()], &texts)
        };
        let mut found = Vec::from_iter(self.by_id.values().filter(passes));
        found.sort_by_key(|denial| Reverse(denial.time));
        let rows = found.iter().take(limit.unwrap_or(DEFAULT_LIMIT).min(MAX_LIMIT)).map(|it| row(it, commands));
        json!({"total": self.by_id.len(), "matching": found.len(), "facets": filter.facets(), "rows": Vec::from_iter(rows)})
    }
}

/// A repeat keeps its first time, and no two of one replica share that.
fn id(denial: &Denial) -> String {
    let first = denial.first_time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    format!("{}/{}", denial.replica.as_deref().unwrap_or("local"), first.as_nanos())
}

pub(super) fn row(denial: &Denial, commands: &Commands) -> Value {
    let object = object(denial);
    let record = (denial.outcome == DenialOutcome::Failed).then(|| commands.record(&denial.plugin)).flatten();
    let why = object.as_ref().and_then(|object| commands.why(object));
    let mut row = json!(denial);
    row["id"] = id(denial).into();
    row["policy"] = policy_choice(&denial.plugin, &denial.policy).into();
    row["replica"] = json!(denial.replica);
    row["object"] = json!(object);
    row["commands"] = json!(Vec::from_iter(record.into_iter().chain(why)));
    row
}

/// An object that never got a name is known by the workload that tried to make it.
fn object(denial: &Denial) -> Option<Reference> {
    let has_a_name = !denial.kind.is_empty() && !denial.name.is_empty() && !denial.name.ends_with('*');
    let (kind, name) =
        if has_a_name { (&*denial.kind, &*denial.name) } else { denial.owner.as_ref()?.split_once('/')? };
    let (source, namespace) = (denial.domain.clone(), denial.namespace.clone());
    Some(Reference { source, kind: kind.into(), namespace, name: name.into() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::commands::tests::in_cluster;

    fn denial(replica: &str, first: u64, last: u64) -> Denial {
        let time = |seconds| crate::views::of_unix_ms(seconds * 1000);
        let denial = json!({
            "time": time(last), "firstTime": time(first), "count": 1 + last - first, "outcome": "refused",
            "domain": "kubernetes", "user": format!("user-{first}"), "verb": "CREATE", "kind": "Pod", "subresource": "",
            "namespace": "a", "name": "web-*", "owner": "ReplicaSet.apps/web", "dryRun": false, "plugin": "p",
            "policy": "q", "rules": ["labels"], "mode": "enforce", "message": "no", "replica": replica,
        });
        serde_json::from_value(denial).unwrap()
    }

    #[test]
    fn a_repeat_keeps_its_id_and_moves_to_the_top() {
        let mut recent = Recent::after(None);
        recent.add(vec![denial("r1", 1, 1), denial("r2", 1, 1), denial("r1", 2, 2)]);
        let mut recent = Recent::after(Some(&recent));
        recent.add(vec![denial("r1", 1, 5)]);
        let page = recent.page(&DecisionQuery::default(), &in_cluster());
        let rows = Vec::from_iter(page["rows"].as_array().unwrap().iter().map(|row| [&row["id"], &row["count"]]));
        assert_eq!(json!(rows), json!([["r1/1000000000", 5], ["r1/2000000000", 1], ["r2/1000000000", 1]]));
        assert_eq!(
            json!([page["rows"][0]["policy"], page["rows"][0]["object"]["kind"]]),
            json!(["p/q", "ReplicaSet.apps"])
        );

        let query = DecisionQuery { q: "USER-1 labels".into(), limit: Some(1), ..DecisionQuery::default() };
        let page = recent.page(&query, &in_cluster());
        assert_eq!(json!([page["total"], page["matching"], page["rows"].as_array().unwrap().len()]), json!([3, 2, 1]));
    }

    #[test]
    fn a_list_that_has_grown_starts_over() {
        let mut recent = Recent::after(None);
        recent.add(Vec::new());
        recent.seen.insert("r1".into(), SystemTime::now());
        recent.add((0..MAX_GROWTH as u64).map(|second| denial("r1", second, second)).collect());
        let next = Recent::after(Some(&recent));
        assert!(next.by_id.is_empty() && next.seen.is_empty());
    }
}
