//! Each plugin's candidate beside its serving version, what it would do otherwise, and the deletions that are held.

use std::{collections::BTreeSet, sync::Arc};

use axum::{Json, extract::State};
use futures::future::{OptionFuture, join_all};
use reeve_console::{AdminRequest, Status};
use reeve_core::Hold;
use reeve_engine::{CANDIDATE, Differences, Held, PluginStatus, ShadowStatus};
use serde_json::{Value, json};

use super::{Shared, View, backtest};
use crate::{problem::Problem, target::Snapshot};

const MAX_HELD_OBJECTS: usize = 200;

/// They show what is in objects, so a viewer gets only the counts.
#[derive(Default)]
struct Examples {
    differences: Vec<Differences>,
    /// Why there are none.
    problem: Option<Problem>,
}

pub(super) async fn show(State(views): Shared) -> View {
    let snapshot = views.target.snapshot().await?;
    Ok(Json(Value::clone(&*views.changes.get(|_| fetch(snapshot)).await?)))
}

async fn fetch(snapshot: Arc<Snapshot>) -> Result<Value, Problem> {
    let (status, mut examples, mut notes) = (snapshot.status()?, Examples::default(), snapshot.silent());
    if status.versions().any(|version| version.shadow.is_some()) {
        let (differences, errors) = snapshot.engine.differences(&snapshot.replicas).await;
        let mut problems = errors.iter().map(|error| snapshot.problem(error));
        examples.problem = differences.is_empty().then(|| problems.next()).flatten();
        examples.differences = differences;
        notes.extend(problems);
    }
    let names = BTreeSet::from_iter(status.versions().map(|version| version.name.trim_end_matches(CANDIDATE)));
    let mut plugins = join_all(names.into_iter().map(|name| plugin(name, status, &examples, &snapshot))).await;
    plugins.sort_by_key(|plugin| plugin["pending"] == false);
    Ok(json!({"plugins": plugins, "notes": notes}))
}

async fn plugin(name: &str, status: &Status, examples: &Examples, snapshot: &Snapshot) -> Value {
    let (serving, candidate) = (status.plugin(name), status.plugin(&format!("{name}{CANDIDATE}")));
    let on_trial = candidate.into_iter().chain(serving).find_map(|version| Some((&version.name, version.shadow?)));
    let hold = serving.and_then(|serving| serving.held.as_ref());
    let promote = on_trial.and_then(|_| snapshot.commands.promote(name));
    json!({
        "name": name,
        "pending": candidate.is_some() || on_trial.is_some() || hold.is_some(),
        "serving": serving.map(version),
        "candidate": candidate.map(version),
        "shadow": on_trial.map(|(label, counts)| shadow(label, counts, examples, snapshot)),
        "held": OptionFuture::from(hold.map(|hold| held(name, hold, snapshot))).await,
        "canBacktest": backtest::versions(status, name).is_some(),
        "commands": Vec::from_iter(promote),
    })
}

fn version(
    PluginStatus { name, state, mode, version, digest, config_hash, module, error, .. }: &PluginStatus,
) -> Value {
    json!({
        "label": name, "state": state, "mode": mode, "version": version, "digest": digest, "configHash": config_hash,
        "module": module, "error": error,
    })
}

fn shadow(
    label: &str,
    ShadowStatus { verdicts, actions }: ShadowStatus,
    examples: &Examples,
    snapshot: &Snapshot,
) -> Value {
    let own = examples.differences.iter().find(|differences| differences.plugin == label);
    let has_writes = actions.create + actions.update + actions.delete > 0;
    json!({
        "compared": verdicts.compared, "differing": verdicts.differing, "dropped": verdicts.dropped, "tally": actions,
        "verdicts": own.map_or(&[][..], |own| &own.verdicts),
        "writes": own.map_or(&[][..], |own| &own.actions),
        "problem": examples.problem,
        "commands": Vec::from_iter(snapshot.commands.plan(label).filter(|_| has_writes)),
    })
}

async fn held(plugin: &str, hold: &Hold, snapshot: &Snapshot) -> Value {
    let asked = snapshot.engine.ask::<Option<Held>>(&AdminRequest::Held { plugin: plugin.to_owned() }).await;
    let problem = asked.as_ref().err().map(|error| snapshot.problem(error));
    // The id in the command must stand for exactly the objects that are shown.
    let Held { hold, mut objects } = asked.ok().flatten().unwrap_or(Held { hold: hold.clone(), objects: Vec::new() });
    objects.truncate(MAX_HELD_OBJECTS);
    let mut shown = json!(hold);
    shown["objects"] = json!(objects);
    shown["problem"] = json!(problem);
    shown["commands"] = json!(snapshot.commands.release(plugin, &hold));
    shown
}
