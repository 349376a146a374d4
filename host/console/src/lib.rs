//! Health, readiness, metrics and status. None of them changes anything or shows an object's content.
//! The requests that do are on the [`AdminSocket`], and on the [`remote`] port.

pub mod client;
pub mod installation;
mod notes;
pub mod remote;
mod request;
mod running;
mod setup;
mod socket;
mod starting;
mod status;
mod why;

use std::{
    fmt::Write,
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use axum::{
    Extension, Json, Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::get,
};
use prometheus_client::encoding::text::encode_registry;
use reeve_engine::Engine;
use reeve_http::{Requests, Server};
use reeve_webhooks::registration::Statuses;
use tokio::net::TcpListener;

pub use self::{
    notes::{Note, Topic, explain_hold},
    request::AdminRequest,
    running::RunningEngine,
    setup::Setup,
    socket::AdminSocket,
    starting::serve_starting,
    status::Status,
    why::WhyAnswer,
};

const TIMEOUT: Duration = Duration::from_secs(10);
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Clone)]
struct Admin {
    engine: Arc<Engine>,
    webhooks: Statuses,
    address: Option<IpAddr>,
}

impl Admin {
    fn status_for(&self, client: SocketAddr) -> Status {
        let mut status = Status::of(&self.engine, &self.webhooks);
        if !status::is_local(client.ip(), self.address) {
            status::withhold(&mut status);
        }
        status
    }
}

pub async fn serve(listener: TcpListener, engine: Arc<Engine>, webhooks: Statuses) {
    let routes = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/status", get(status))
        .route("/metrics", get(metrics))
        .with_state(Admin { engine, webhooks, address: listener.local_addr().ok().map(|address| address.ip()) });
    // Anyone may connect. The server's limits keep them from using up the file descriptors that the webhooks need.
    Server { tls: None, timeout: TIMEOUT, requests: Requests::default() }.serve(listener, routes).await;
}

async fn status(State(admin): State<Admin>, Extension(client): Extension<SocketAddr>) -> Json<Status> {
    Json(admin.status_for(client))
}

async fn metrics(State(Admin { engine, webhooks, .. }): State<Admin>) -> impl IntoResponse {
    let mut text = String::new();
    let _ = encode_registry(&mut text, &webhooks.metrics());
    // The engine's metrics come last, since they end with the format's closing line.
    ([(CONTENT_TYPE, OPEN_METRICS)], text + &engine.metrics())
}

async fn readiness(State(admin): State<Admin>, Extension(client): Extension<SocketAddr>) -> impl IntoResponse {
    let status = admin.status_for(client).engine;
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
