//! What a candidate would have done with the requests in the engine's history.

use std::sync::Arc;

use axum::{Json, extract::State};
use reeve_backtest::{Error, Options, Report};
use reeve_console::{RunningEngine, Status};
use reeve_engine::{CANDIDATE, PluginStatus};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Query, Shared, View, Views, rfc3339};
use crate::{
    problem::{Problem, ProblemKind},
    target::Snapshot,
};

const MAX_GROUPS: usize = 200;

#[derive(Deserialize)]
pub(super) struct BacktestQuery {
    plugin: String,
    again: Option<String>,
}

/// The plugin and its candidate, if one of them is on trial and one of them decides requests.
pub(super) fn versions<'a>(status: &'a Status, plugin: &str) -> Option<Vec<&'a PluginStatus>> {
    let versions = Vec::from_iter(status.versions().filter(|it| it.name.trim_end_matches(CANDIDATE) == plugin));
    let decides = versions.iter().flat_map(|it| &it.hooks).any(|hook| hook == "admit" || hook == "authorize");
    (decides && versions.iter().any(|it| it.shadow.is_some())).then_some(versions)
}

pub(super) async fn show(State(views): Shared, Query(BacktestQuery { plugin, again }): Query<BacktestQuery>) -> View {
    let snapshot = views.target.snapshot().await?;
    let none = || Problem::new(ProblemKind::NotFound, format!("no version of {plugin} that decides is on trial"));
    let versions = versions(snapshot.status()?, &plugin).ok_or_else(none)?;
    let inputs =
        json!(Vec::from_iter(versions.iter().map(|it| (&it.digest, &it.config_hash, it.promoted_mode)))).to_string();
    let needs = (views.clone(), snapshot.clone(), plugin.clone());
    let work = async move || run(needs.0, needs.1, needs.2).await;
    let (running, finished) = views.backtests.look(&plugin, &inputs, again.is_some(), work);
    let (time, result) = finished.unzip();
    Ok(Json(json!({
        "running": running,
        "finishedAt": time.map(rfc3339),
        "result": result.map(|result| result.unwrap_or_else(|problem| json!({"problem": problem}))),
        "commands": Vec::from_iter(snapshot.commands.backtest(&plugin)),
    })))
}

async fn run(views: Arc<Views>, snapshot: Arc<Snapshot>, plugin: String) -> Result<Value, Problem> {
    let failed = |error: &dyn std::error::Error| Problem::new(ProblemKind::Failed, error.to_string());
    let settings = views.target.settings(&snapshot).map_err(|error| failed(&error))?;
    let installation = match &snapshot.engine {
        RunningEngine::InCluster(installation) => Some(installation),
        RunningEngine::Local(_) => None,
    };
    match reeve_backtest::backtest(&settings, installation, Options::new(&plugin)).await {
        Ok(report) => Ok(shown(report, snapshot.silent())),
        Err(Error::Installation(error)) => Err(snapshot.problem(&error)),
        Err(Error::Engine(error)) => Err(snapshot.problem(&error.into())),
        Err(error) => Err(failed(&error)),
    }
}

fn shown(report: Report, mut notes: Vec<Problem>) -> Value {
    let Report { judged, changed, reads_from, unjudged, mut groups, ungrouped, problems, .. } = report;
    let more_groups = groups.len().saturating_sub(MAX_GROUPS);
    groups.truncate(MAX_GROUPS);
    let ungrouped = (ungrouped > 0).then(|| format!("{ungrouped} changed requests are in no group"));
    notes.extend(problems.into_iter().chain(ungrouped).map(|problem| Problem::new(ProblemKind::Failed, problem)));
    json!({
        "judged": judged, "changed": changed, "readsFrom": reads_from, "groups": groups, "moreGroups": more_groups,
        "unjudged": Vec::from_iter(unjudged.iter().map(|it| json!({"reason": it.message, "count": it.count}))),
        "notes": notes,
    })
}
