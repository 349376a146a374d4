//! A plugin's revisions, each with the command that goes back to it.

use axum::{Json, extract::State};
use reeve_console::{AdminRequest, RunningEngine};
use reeve_engine::Revision;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Query, Shared, View, rfc3339};
use crate::commands::Commands;

#[derive(Deserialize)]
pub(super) struct HistoryQuery {
    plugin: String,
}

pub(super) async fn show(State(views): Shared, Query(HistoryQuery { plugin }): Query<HistoryQuery>) -> View {
    let snapshot = views.target.snapshot().await?;
    snapshot.status()?;
    let request = AdminRequest::History { plugin: plugin.clone() };
    let asked = match &snapshot.engine {
        RunningEngine::InCluster(installation) => installation.ask_any(&request).await,
        local => local.ask(&request).await,
    };
    let revisions: Vec<Revision> = asked.map_err(|error| snapshot.problem(&error))?;
    let rows = revisions.iter().rev().map(|revision| row(&plugin, revision, &snapshot.commands));
    Ok(Json(json!({"revisions": Vec::from_iter(rows)})))
}

fn row(plugin: &str, revision: &Revision, commands: &Commands) -> Value {
    let Revision {
        revision,
        version,
        digest,
        config_hash,
        mode,
        from,
        until,
        current,
        out_of_service,
        module_kept,
        changes,
        ..
    } = revision;
    let note = match out_of_service {
        Some(why) => Some(format!("Taken out of service: {why}")),
        None if !module_kept => Some("Its module is no longer kept.".into()),
        None => (!changes.is_empty()).then(|| format!("Changed: {}", changes.join(", "))),
    };
    let can_go_back = !current && *module_kept && out_of_service.is_none();
    json!({
        "revision": revision.to_string(), "version": version, "digest": digest, "configHash": config_hash, "mode": mode,
        "from": from.map(rfc3339), "until": until.map(rfc3339), "serving": current, "note": note,
        "commands": Vec::from_iter(commands.roll_back(plugin, Some(*revision)).filter(|_| can_go_back)),
    })
}
