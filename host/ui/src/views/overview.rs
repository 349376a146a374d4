//! Is all well? The replicas, each plugin with its calls, and what needs attention first.

use std::{sync::Arc, time::SystemTime};

use axum::{Json, extract::State};
use reeve_console::{Status, installation::Replica};
use reeve_engine::{CANDIDATE, CallHistory, PluginStatus, VerdictCounts};
use serde_json::{Value, json};

use super::{
    Shared, View,
    attention::{self, Item, health},
    plots,
};
use crate::{problem::Problem, target::Snapshot};

#[derive(Default)]
pub(super) struct RecentCalls {
    history: CallHistory,
    notes: Vec<Problem>,
}

pub(super) async fn show(State(views): Shared) -> View {
    let snapshot = views.target.snapshot().await?;
    let calls = match snapshot.status {
        Some(_) => views.calls.get(|_| recent_calls(snapshot.clone())).await,
        None => Ok(Arc::default()),
    };
    let calls = calls.unwrap_or_else(|problem| RecentCalls { notes: vec![problem], ..RecentCalls::default() }.into());
    let items = attention::items(&snapshot.replicas, &calls.history, &snapshot.commands, SystemTime::now());
    let mut plugins = Vec::new();
    if let Some(status) = &snapshot.status {
        let mut versions = Vec::from_iter(status.versions());
        versions.sort_by_key(|version| (version.name.trim_end_matches(CANDIDATE), &version.name));
        plugins.extend(versions.into_iter().map(|it| plugin(it, status, &snapshot, &calls.history, &items)));
    }
    Ok(Json(json!({
        "target": views.target.describe(),
        "version": snapshot.status.as_ref().map(|status| &status.engine.version),
        "health": health(&items),
        "attention": items,
        "replicas": Vec::from_iter(snapshot.replicas.0.iter().map(replica)),
        "series": plots::axis(&calls.history),
        "plugins": plugins,
        "notes": calls.notes,
    })))
}

async fn recent_calls(snapshot: Arc<Snapshot>) -> Result<RecentCalls, Problem> {
    let (history, errors) = snapshot.engine.calls().await.map_err(|error| snapshot.problem(&error))?;
    let note = |error| Problem { message: format!("the plots lack the calls of {error}"), ..snapshot.problem(error) };
    Ok(RecentCalls { history: history.unwrap_or_default(), notes: errors.iter().map(note).collect() })
}

fn replica(replica: &Replica) -> Value {
    let state = match &replica.status {
        _ if replica.terminating => "terminating",
        None => "silent",
        Some(status) if status.engine.ready => "ready",
        Some(_) => "not-ready",
    };
    json!({
        "name": replica.name, "node": replica.node, "state": state, "leader": replica.leads(), "error": replica.error,
        "version": replica.status.as_ref().map(|status| &status.engine.version),
    })
}

fn plugin(plugin: &PluginStatus, status: &Status, snapshot: &Snapshot, calls: &CallHistory, items: &[Item]) -> Value {
    let PluginStatus { name, state, mode, version, digest, module, hooks, units, pending, failing, .. } = plugin;
    let is_same = |it: &&PluginStatus| digest.is_some() && it.digest == *digest && it.config_hash == plugin.config_hash;
    let answering = snapshot.replicas.answering();
    let serving = answering.iter().filter_map(|(_, status)| status.plugin(name)).filter(is_same).count();
    let sum = |count: fn(&VerdictCounts) -> u64| {
        status.engine.verdicts.iter().filter(|counts| counts.plugin == *name).map(count).sum::<u64>()
    };
    json!({
        "name": name, "candidate": name.ends_with(CANDIDATE), "state": state, "mode": mode, "version": version,
        "digest": digest, "module": module, "hooks": hooks, "units": units, "pending": pending, "failing": failing,
        "health": health(items.iter().filter(|item| item.plugin.as_ref() == Some(name))),
        "replicas": {"serving": serving, "total": snapshot.replicas.staying().count()},
        "lastMinute": plots::figures(calls, name),
        "series": plots::series(calls, name),
        "verdicts": {
            "pass": sum(|it| it.pass), "deny": sum(|it| it.deny), "warn": sum(|it| it.warn),
            "exempt": sum(|it| it.exempt), "error": sum(|it| it.error), "refused": sum(|it| it.refused),
        },
    })
}
