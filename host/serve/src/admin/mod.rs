//! Health, readiness, metrics and status. None of them changes anything or shows an object's content.
//! What does is on the [`socket`].

pub mod socket;

use std::{fmt::Write, sync::Arc};

use axum::{
    Json, Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::get,
};
use reeve_engine::Engine;
use tokio::net::TcpListener;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub async fn serve(listener: TcpListener, engine: Arc<Engine>) -> std::io::Result<()> {
    axum::serve(listener, routes(engine)).await
}

fn routes(engine: Arc<Engine>) -> Router {
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/status", get(async |State(engine): State<Arc<Engine>>| Json(engine.status())))
        .route(
            "/metrics",
            get(async |State(engine): State<Arc<Engine>>| ([(CONTENT_TYPE, OPEN_METRICS)], engine.metrics())),
        )
        .with_state(engine)
}

async fn readiness(State(engine): State<Arc<Engine>>) -> impl IntoResponse {
    let status = engine.status();
    if status.ready {
        return (StatusCode::OK, "ok\n".to_owned());
    }
    let mut reasons = "not ready\n".to_owned();
    for plugin in status.plugins.into_iter().filter(|plugin| !plugin.ready) {
        let _ = writeln!(reasons, "{}: {}", plugin.name, plugin.waiting.or(plugin.error).unwrap_or_default());
    }
    reasons.extend(status.problems.into_iter().map(|problem| problem + "\n"));
    (StatusCode::SERVICE_UNAVAILABLE, reasons)
}
