//! The JSON that each view of the page reads. It is for the page of the same release, and no public interface.

mod attention;
mod backtest;
mod changes;
mod decisions;
mod exemptions;
mod history;
mod overview;
mod plots;
mod violations;
mod why;

use std::{sync::Arc, time::SystemTime};

use axum::{
    Json, Router,
    extract::{FromRequestParts, State},
    http::{StatusCode, request::Parts},
    routing::get,
};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    cached::Cached,
    problem::{Problem, ProblemKind},
    runs::Runs,
    target::Target,
};

type View = Result<Json<Value>, Problem>;
type Shared = State<Arc<Views>>;

struct Views {
    target: Target,
    calls: Cached<overview::RecentCalls>,
    decisions: Cached<decisions::Recent>,
    changes: Cached<Value>,
    backtests: Runs,
}

pub(crate) fn routes(target: Target) -> Router {
    let interval = target.interval();
    let (calls, decisions, changes) = (Cached::new(interval * 3), Cached::new(interval), Cached::new(interval));
    Router::new()
        .route("/overview", get(overview::show))
        .route("/violations", get(violations::show))
        .route("/decisions", get(decisions::show))
        .route("/changes", get(changes::show))
        .route("/backtest", get(backtest::show))
        .route("/history", get(history::show))
        .route("/why", get(why::show))
        .fallback(async || (StatusCode::NOT_FOUND, "there is no such view\n"))
        .with_state(Arc::new(Views { target, calls, decisions, changes, backtests: Runs::default() }))
}

/// A URL's query. An empty parameter counts as absent, since a form sends its empty fields.
struct Query<T>(T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let pairs = parts.uri.query().unwrap_or_default().split('&');
        let given =
            Vec::from_iter(pairs.filter(|pair| pair.split_once('=').is_some_and(|(_, value)| !value.is_empty())));
        let given = given.join("&");
        let reader = serde_urlencoded::Deserializer::new(url::form_urlencoded::parse(given.as_bytes()));
        let invalid = |error| Problem::new(ProblemKind::Invalid, format!("the address has a bad parameter: {error}"));
        serde_path_to_error::deserialize(reader).map(Self).map_err(invalid)
    }
}

fn rfc3339(time: SystemTime) -> String {
    humantime::format_rfc3339_millis(time).to_string()
}

fn of_unix_ms(unix_ms: u64) -> String {
    rfc3339(SystemTime::UNIX_EPOCH + std::time::Duration::from_millis(unix_ms))
}
