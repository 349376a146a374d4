//! One page of the violations that the reports list, and the exemptions.
//!
//! The leader searches and filters, so what is sent is small however many there are.

use std::time::SystemTime;

use axum::{Json, extract::State};
use reeve_console::AdminRequest;
use reeve_engine::{ViolationQuery, ViolationRow, Violations};
use serde_json::{Value, json};

use super::{Query, Shared, View, exemptions};
use crate::{
    problem::{Problem, ProblemKind},
    target::Snapshot,
};

pub(super) async fn show(State(views): Shared, Query(query): Query<ViolationQuery>) -> View {
    let snapshot = views.target.snapshot().await?;
    let status = &snapshot.status()?.engine;
    let gaps = status.reports.iter().flat_map(|reports| &reports.problems);
    Ok(Json(json!({
        "violations": page(&snapshot, query).await.unwrap_or_else(|problem| json!({"problem": problem})),
        "exemptions": exemptions::list(&status.exemptions, &snapshot.commands, SystemTime::now()),
        "notes": Vec::from_iter(gaps.map(|gap| Problem::new(ProblemKind::Failed, gap))),
    })))
}

async fn page(snapshot: &Snapshot, query: ViolationQuery) -> Result<Value, Problem> {
    let found = snapshot.engine.ask(&AdminRequest::Violations(query)).await;
    let mut page = match found.map_err(|error| snapshot.problem(&error))? {
        Violations::Listed(page) => page,
        Violations::Waiting => return Err(Problem::new(ProblemKind::Waiting, "the first audit is under way")),
        Violations::Off => {
            let problem = Problem::new(ProblemKind::Off, "the engine audits only when it runs with --reports");
            return Err(problem.with(snapshot.commands.keep_reports()));
        }
    };
    let row = |row: ViolationRow| {
        let to_fix = row.object.as_ref().filter(|_| matches!(&*row.result, "fail" | "warn"));
        let mut shown = json!(row);
        shown["commands"] = json!(Vec::from_iter(to_fix.and_then(|it| snapshot.commands.edit("Edit the object", it))));
        shown
    };
    let rows = Vec::from_iter(std::mem::take(&mut page.rows).into_iter().map(row));
    let mut shown = json!(page);
    shown["rows"] = rows.into();
    Ok(shown)
}
