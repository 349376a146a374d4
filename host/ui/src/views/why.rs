//! An object's owner, what that read and what it wrote, as data for a picture.

use axum::{Json, extract::State};
use reeve_console::{AdminRequest, WhyAnswer};
use reeve_core::{Explanation, Reference, UnitGraph, Waking};
use reeve_engine::{ObjectQuery, OwnedObject, PluginFinding, WhyReport};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Query, Shared, View, decisions, of_unix_ms};
use crate::problem::{Problem, ProblemKind};

const MAX_DECISIONS: usize = 50;

#[derive(Deserialize)]
pub(super) struct WhyQuery {
    source: Option<String>,
    kind: Option<String>,
    namespace: Option<String>,
    name: Option<String>,
}

pub(super) async fn show(State(views): Shared, Query(query): Query<WhyQuery>) -> View {
    let snapshot = views.target.snapshot().await?;
    snapshot.status()?;
    let WhyQuery { source, kind, namespace, name } = query;
    let Some(name) = name else {
        let owned = snapshot.engine.ask::<Vec<OwnedObject>>(&AdminRequest::Owned).await;
        return Ok(Json(json!({"suggestions": owned.map_err(|error| snapshot.problem(&error))?})));
    };
    let kind = kind.ok_or_else(|| Problem::new(ProblemKind::Invalid, "give the object's kind too, such as Secret"))?;
    let asked = Reference {
        source: source.clone().unwrap_or("kubernetes".into()),
        kind: kind.clone(),
        namespace: namespace.clone().unwrap_or_default(),
        name: name.clone(),
    };
    let answer = snapshot.engine.why(ObjectQuery { source, kind, namespace, name }).await;
    let WhyAnswer { report, denials, gaps } = answer.map_err(|error| snapshot.problem(&error))?;
    let WhyReport { object, whose, findings } =
        report.unwrap_or(WhyReport { object: asked, whose: None, findings: Vec::new() });
    let commands = &snapshot.commands;
    let failed = findings.iter().find(|finding| finding.explanation.graph.failed);
    let record = failed.and_then(|finding| commands.record(&finding.plugin));
    Ok(Json(json!({
        "object": object,
        "whose": whose,
        "units": Vec::from_iter(findings.iter().map(unit)),
        "decisions": Vec::from_iter(denials.iter().rev().take(MAX_DECISIONS).map(|it| decisions::row(it, commands))),
        "commands": Vec::from_iter(record.into_iter().chain(commands.why(&object))),
        "notes": decisions::notes(&snapshot, &gaps),
    })))
}

fn unit(PluginFinding { plugin, version, digest, explanation }: &PluginFinding) -> Value {
    let Explanation { relation, unit, outcome, last_run, last_write, lingers, graph, .. } = explanation;
    let UnitGraph { failed, reads, more_reads, writes, more_writes } = graph;
    let waking = |Waking { unix_ms, cause }: &Waking| json!({"time": of_unix_ms(*unix_ms), "cause": cause});
    json!({
        "relation": relation, "plugin": plugin, "version": version, "digest": digest, "unit": unit, "outcome": outcome,
        "failed": failed, "lingers": lingers,
        "lastRun": last_run.as_ref().map(waking), "lastWrite": last_write.as_ref().map(waking),
        "reads": reads, "moreReads": more_reads, "writes": writes, "moreWrites": more_writes,
    })
}
