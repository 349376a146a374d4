//! Sends one request to one replica, with a token that proves the user's role.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use axum::{
    body::Bytes,
    http::{HeaderValue, Request, Response, StatusCode, header},
};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use reeve_contract::Code;
use reeve_sources::Kubernetes;
use serde::{Serialize, de::DeserializeOwned};
use tokio::{
    sync::{Mutex, OnceCell},
    time::{Instant, timeout},
};

use super::{Error, pod::Pod};
use crate::{
    AdminRequest, Status,
    client::{self, REQUEST_TIMEOUT},
    remote::{AUDIENCE, Accounts, Role, TOKEN_LIFETIME, USER_HEADER},
};

/// Held deletions are the longest reply, at about 100 bytes for each object.
pub(super) const MAX_REPLY_BYTES: usize = 64 << 20;
/// For a request that waits for no plugin.
pub(super) const ANSWER_TIMEOUT: Duration = Duration::from_secs(15);

pub(super) struct Connector {
    pub cluster: Arc<Kubernetes>,
    pub accounts: Accounts,
    /// Each with the time at which it was requested.
    tokens: Mutex<BTreeMap<Role, (String, Instant)>>,
    user: OnceCell<Option<HeaderValue>>,
}

impl Connector {
    pub(super) fn new(cluster: Kubernetes, accounts: Accounts) -> Self {
        Self { cluster: cluster.into(), accounts, tokens: Mutex::default(), user: OnceCell::new() }
    }

    /// Fails if the user lacks the role. Call it first, so that no replica is blamed for that.
    pub(super) async fn assume(&self, role: Role) -> Result<(), Error> {
        self.token(role).await?;
        if role == Role::Operator {
            let name = async || HeaderValue::from_str(&self.cluster.identity().await.ok()?.username).ok();
            self.user.get_or_init(name).await;
        }
        Ok(())
    }

    pub(super) async fn status(&self, pod: &Pod) -> Result<Status, Error> {
        let exchange = async { parse(self.send(pod, Role::Viewer, Request::get("/status"), Vec::new()).await?).await };
        match within(ANSWER_TIMEOUT, exchange).await {
            Err(error @ Error::Connection(_)) => Err(self.why_unready(pod).await.map_or(error, Error::Starting)),
            answer => answer,
        }
    }

    /// A replica opens its remote port once it has restored its state. Until then only its probes answer.
    async fn why_unready(&self, pod: &Pod) -> Option<String> {
        let (port, request) = (pod.admin_port()?, Request::get("/readyz").body(Full::default()).ok()?);
        let exchange = async { collect(self.exchange(pod, port, request).await?.into_body()).await };
        let text = within(ANSWER_TIMEOUT, exchange).await.ok()?;
        Some(String::from_utf8_lossy(&text).strip_prefix("not ready\n")?.trim_end().to_owned())
    }

    pub(super) async fn ask<T: DeserializeOwned>(&self, pod: &Pod, request: &AdminRequest) -> Result<T, Error> {
        let exchange = async { parse(self.post(pod, Role::needed_for(request), "/", request).await?).await };
        within(REQUEST_TIMEOUT, exchange).await
    }

    /// The body of a successful reply, not yet read.
    pub(super) async fn post(
        &self,
        pod: &Pod,
        role: Role,
        path: &str,
        body: &impl Serialize,
    ) -> Result<Incoming, Error> {
        let request = Request::post(path).header(header::CONTENT_TYPE, "application/json");
        self.send(pod, role, request, serde_json::to_vec(body)?).await
    }

    async fn send(
        &self,
        pod: &Pod,
        role: Role,
        request: axum::http::request::Builder,
        body: Vec<u8>,
    ) -> Result<Incoming, Error> {
        let request = request.header(header::AUTHORIZATION, format!("Bearer {}", self.token(role).await?));
        let mut request = request.body(Full::<Bytes>::from(body)).map_err(client::Error::from)?;
        if let Some(Some(user)) = self.user.get() {
            request.headers_mut().insert(USER_HEADER, user.clone());
        }
        let (head, body) = self.exchange(pod, pod.port()?, request).await?.into_parts();
        match head.status {
            StatusCode::OK => Ok(body),
            status => Err(client::refusal(status, &collect(body).await?).into()),
        }
    }

    async fn exchange(&self, pod: &Pod, port: u16, request: Request<Full<Bytes>>) -> Result<Response<Incoming>, Error> {
        let stream = self.cluster.port_forward(&self.accounts.namespace, pod.name(), port).await?;
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        let connection = tokio::spawn(connection);
        match sender.send_request(request).await {
            // The connection failed before it took the request, and has the cause.
            Err(error) if error.is_canceled() || error.is_closed() => {
                Err(connection.await.ok().and_then(Result::err).unwrap_or(error).into())
            }
            reply => Ok(reply?),
        }
    }

    async fn token(&self, role: Role) -> Result<String, Error> {
        let mut tokens = self.tokens.lock().await;
        if let Some((token, _)) = tokens.get(&role).filter(|(_, requested)| requested.elapsed() < TOKEN_LIFETIME / 2) {
            return Ok(token.clone());
        }
        let (namespace, name) = (self.accounts.namespace.clone(), self.accounts.name(role));
        let token = match self.cluster.request_token(&namespace, &name, AUDIENCE, TOKEN_LIFETIME).await {
            Err(cause) if cause.code != Code::Unavailable => return Err(Error::NoToken { name, namespace, cause }),
            requested => requested?,
        };
        tokens.insert(role, (token.clone(), Instant::now()));
        Ok(token)
    }
}

pub(super) async fn within<T>(limit: Duration, exchange: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    timeout(limit, exchange).await.map_err(|_| Error::Timeout(limit))?
}

async fn parse<T: DeserializeOwned>(body: Incoming) -> Result<T, Error> {
    Ok(serde_json::from_slice(&collect(body).await?)?)
}

async fn collect(body: Incoming) -> Result<Bytes, Error> {
    Ok(Limited::new(body, MAX_REPLY_BYTES).collect().await.map_err(|error| Error::connection(&*error))?.to_bytes())
}
