//! The routes for commands on other machines, which arrive on loopback through the API server's port forwarding.

mod access;
mod recording;

use std::sync::Arc;

use axum::{
    Extension, Json, Router,
    body::Body,
    extract::{Request, State},
    http::HeaderMap,
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use reeve_cases::RecordingStore;
use reeve_engine::Engine;
use reeve_formats::Escaped;
use reeve_http::{Requests, Server, bearer_token};
use reeve_sources::Kubernetes;
use reeve_webhooks::registration::Statuses;
use tokio::net::TcpListener;

pub use self::access::{Accounts, Role};
use self::access::{Caller, Denial};
pub(crate) use self::{
    access::{AUDIENCE, TOKEN_LIFETIME},
    recording::{HEARTBEAT_INTERVAL, Line, Subscription},
};
use crate::{AdminRequest, Status, TIMEOUT, request::refusal};

/// The caller's own name, for the log. Nothing proves it; the API server's audit log has the proof.
pub(crate) const USER_HEADER: &str = "reeve-user";

pub struct Remote {
    pub engine: Arc<Engine>,
    pub webhooks: Statuses,
    pub recordings: RecordingStore,
    pub cluster: Arc<Kubernetes>,
    pub accounts: Accounts,
}

impl Remote {
    pub async fn serve(self, listener: TcpListener) {
        let remote = Arc::new(self);
        let routes = Router::new()
            .route("/", post(carry_out))
            .route("/status", get(status))
            .route("/recordings", post(record))
            .route("/recordings/saved", post(saved))
            .layer(middleware::from_fn_with_state(remote.clone(), authenticate))
            .with_state(remote);
        Server { tls: None, timeout: TIMEOUT, requests: Requests::default() }.serve(listener, routes).await;
    }
}

/// It runs before any body is read.
async fn authenticate(State(remote): State<Arc<Remote>>, mut request: Request, next: Next) -> Result<Response, Denial> {
    let token = bearer_token(request.headers()).map(str::to_owned);
    let caller = remote.accounts.authenticate(&remote.cluster, token.as_deref()).await?;
    request.extensions_mut().insert(Arc::new(caller));
    Ok(next.run(request).await)
}

async fn status(State(remote): State<Arc<Remote>>) -> Json<Status> {
    Json(Status::of(&remote.engine, &remote.webhooks))
}

async fn carry_out(
    State(remote): State<Arc<Remote>>,
    Extension(caller): Extension<Arc<Caller>>,
    headers: HeaderMap,
    Json(request): Json<AdminRequest>,
) -> Result<Response, Denial> {
    remote.accounts.authorize(&caller, Role::needed_for(&request))?;
    // Before the request is carried out, since a caller who hangs up cancels whatever would follow it.
    match &request {
        AdminRequest::Release { plugin, id } => {
            log(&caller, &headers, plugin, &format!("release the held deletions {id}"));
        }
        AdminRequest::Requests { .. } => log(&caller, &headers, "", "read the history of requests"),
        AdminRequest::Versions { plugin, .. } => log(&caller, &headers, plugin, "fetch its modules and configs"),
        AdminRequest::Record { plugin, .. } => log(&caller, &headers, plugin, "record calls"),
        AdminRequest::Revisions { plugin } => log(&caller, &headers, plugin, "read the configs of its revisions"),
        AdminRequest::History { .. } | AdminRequest::Module { .. } => {}
        AdminRequest::Calls | AdminRequest::Owned | AdminRequest::Violations(_) => {}
        AdminRequest::Denials(_) | AdminRequest::Differences | AdminRequest::Held { .. } | AdminRequest::Why(_) => {}
    }
    Ok(request.carry_out(&remote.engine).await)
}

async fn record(
    State(remote): State<Arc<Remote>>,
    Extension(caller): Extension<Arc<Caller>>,
    headers: HeaderMap,
    Json(Subscription { plugin, wanted }): Json<Subscription>,
) -> Result<Response, Denial> {
    remote.accounts.authorize(&caller, Role::Operator)?;
    Ok(remote.engine.start_recording(&plugin, wanted).map_or_else(refusal, |recordings| {
        log(&caller, &headers, &plugin, "record calls");
        recording::body(recordings).into_response()
    }))
}

async fn saved(
    State(remote): State<Arc<Remote>>,
    Extension(caller): Extension<Arc<Caller>>,
    headers: HeaderMap,
    Json(Subscription { plugin, wanted }): Json<Subscription>,
) -> Result<Body, Denial> {
    remote.accounts.authorize(&caller, Role::Operator)?;
    log(&caller, &headers, &plugin, "fetch recordings");
    let mut files = tokio::task::block_in_place(|| remote.recordings.files(&plugin, wanted.hook.as_deref()));
    files.truncate(wanted.count);
    Ok(recording::body_of_files(files))
}

fn log(Caller { holder, .. }: &Caller, headers: &HeaderMap, plugin: &str, action: &str) {
    let user = headers.get(USER_HEADER).map(|name| String::from_utf8_lossy(name.as_bytes())).unwrap_or_default();
    tracing::info!(
        plugin = %Escaped(plugin),
        account = %holder.username,
        credential = %holder.credential_id.as_deref().unwrap_or_default(),
        claimed_user = %Escaped(&user),
        "an operator asks to {}",
        Escaped(action)
    );
}
