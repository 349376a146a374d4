//! How commands reach an engine on this machine.

use std::{
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use axum::{
    body::Bytes,
    http::{self, Request, StatusCode, header},
};
use http_body_util::{BodyExt, Full};
use hyper_util::rt::TokioIo;
use reeve_engine::{RequestHistory, RequestHistoryPage};
use reeve_http::client::{Client, SendError};
use serde::de::DeserializeOwned;

use crate::{request::AdminRequest, setup::Setup, socket::AdminSocket, status::Status};

const STATUS_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_STATUS_BYTES: usize = 16 << 20;
/// A plugin answers between its calls, which may take seconds each.
pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Address(#[from] http::Error),
    #[error(transparent)]
    Send(#[from] SendError),
    #[error("it said {0}")]
    Status(StatusCode),
    #[error(
        "no engine answers in {}; run this where `reeve run` does and as its user, or give --state, or for Reeve in a \
         cluster --kubeconfig or --context: {}", .0.display(), .1
    )]
    Connect(PathBuf, io::Error),
    #[error(transparent)]
    Socket(#[from] hyper::Error),
    #[error("the engine gave no answer within {0:?}")]
    Timeout(Duration),
    #[error("the reply is not from this release of Reeve")]
    Format(#[from] serde_json::Error),
    #[error("the engine is of a release that does not know this request; upgrade it")]
    Older,
    /// The engine has no such plugin or kind.
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    OperationError(String),
}

impl Error {
    pub fn is_usage(&self) -> bool {
        matches!(self, Self::Address(_) | Self::NotFound(_))
    }
}

/// The address is `HOST:PORT`, or a URL of that.
pub async fn fetch_status(address: &str) -> Result<Status, Error> {
    let address = address.trim_start_matches("http://").trim_end_matches('/');
    let request = Request::get(format!("http://{address}/status")).body(Bytes::new())?;
    let reply = Client::plain().send(request, MAX_STATUS_BYTES, STATUS_TIMEOUT).await?;
    if !reply.status().is_success() {
        return Err(Error::Status(reply.status()));
    }
    Ok(serde_json::from_slice(reply.body())?)
}

/// Sends a request to the socket in a state directory.
pub async fn ask<T: DeserializeOwned>(state: &Path, request: &AdminRequest) -> Result<T, Error> {
    let post = Request::post("/").header(header::CONTENT_TYPE, "application/json");
    let time = REQUEST_TIMEOUT + if let AdminRequest::Record { wait, .. } = request { *wait } else { Duration::ZERO };
    exchange(state, post.body(serde_json::to_vec(request)?.into())?, time).await
}

/// The status, through the socket in a state directory.
pub(crate) async fn ask_status(state: &Path) -> Result<Status, Error> {
    exchange(state, Request::get("/status").body(Full::default())?, STATUS_TIMEOUT).await
}

pub async fn setup(state: &Path) -> Result<Setup, Error> {
    exchange(state, Request::get("/setup").body(Full::default())?, STATUS_TIMEOUT).await
}

async fn exchange<T: DeserializeOwned>(
    state: &Path,
    request: Request<Full<Bytes>>,
    time: Duration,
) -> Result<T, Error> {
    let stream = AdminSocket::connect(state).await.map_err(|cause| Error::Connect(state.to_owned(), cause))?;
    let exchange = async {
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        let reply = sender.send_request(request).await?;
        Ok::<_, Error>((reply.status(), reply.collect().await?.to_bytes()))
    };
    match tokio::time::timeout(time, exchange).await.map_err(|_| Error::Timeout(time))?? {
        (StatusCode::OK, body) => Ok(serde_json::from_slice(&body)?),
        (status, why) => Err(refusal(status, &why)),
    }
}

/// The history of requests of the engine that has this state directory.
pub async fn request_history(state: &Path) -> Result<RequestHistory, Error> {
    let mut all: RequestHistoryPage = ask(state, &AdminRequest::Requests { after: String::new() }).await?;
    while let Some(after) = all.next().map(str::to_owned) {
        all.append(ask(state, &AdminRequest::Requests { after }).await?);
    }
    Ok(RequestHistory::of([all]))
}

pub(crate) fn refusal(status: StatusCode, why: &[u8]) -> Error {
    let why = String::from_utf8_lossy(why).into_owned();
    match status {
        // The router's own replies, to a request and to a path that it does not know.
        StatusCode::UNPROCESSABLE_ENTITY => Error::Older,
        StatusCode::NOT_FOUND if why.is_empty() => Error::Older,
        StatusCode::NOT_FOUND => Error::NotFound(why),
        _ => Error::OperationError(why),
    }
}
