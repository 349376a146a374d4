//! HTTP to the API server. kube gives TLS and credentials only: its typed calls log the bodies that
//! they fail to parse.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use backon::{ConstantBuilder, Retryable};
use bytes::Bytes;
use http::{HeaderName, Method, Response, StatusCode, header};
use kube::client::Body;
use parking_lot::Mutex;
use reeve_core::Failure;
use serde_json::Value;

use super::{
    client::{self, Credentials},
    error::{ApiError, explain, unreachable},
};
use crate::{
    failure::{REQUEST_TIMEOUT, refused, unavailable, with_timeout},
    rotating::{CHECK_INTERVAL, Rotating},
};

pub(super) const SERVER: &str = "the API server";
pub(super) const JSON: &str = "application/json";
const APPLY: &str = "application/apply-patch+yaml";
const THROTTLED_RETRIES: usize = 5;
const THROTTLED_BACKOFF: ConstantBuilder =
    ConstantBuilder::new().with_delay(Duration::from_secs(1)).with_max_times(THROTTLED_RETRIES);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(5);
/// Many watches lose their connections together, and one new client serves them all.
const MIN_CLIENT_AGE: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub(super) struct Api {
    current: Arc<Mutex<Current>>,
    credentials: Option<Arc<Rotating<Credentials>>>,
    /// When credentials were last renewed. It is held while they are.
    renewed: Arc<tokio::sync::Mutex<Option<Instant>>>,
    default_namespace: Arc<str>,
}

struct Current {
    client: kube::Client,
    /// What the client was created from.
    credentials: Option<Arc<Credentials>>,
    created: Instant,
    /// When the credentials' files were last looked at.
    checked: Instant,
}

impl Current {
    fn new(client: kube::Client, credentials: Option<Arc<Credentials>>) -> Self {
        Self { client, credentials, created: Instant::now(), checked: Instant::now() }
    }
}

pub(super) struct Request {
    method: Method,
    path: String,
    accept: &'static str,
    content_type: &'static str,
    body: Bytes,
    more_headers: Vec<(HeaderName, String)>,
}

impl Request {
    pub(super) fn get(path: String) -> Self {
        Self {
            method: Method::GET,
            path,
            accept: JSON,
            content_type: JSON,
            body: Bytes::new(),
            more_headers: Vec::new(),
        }
    }

    pub(super) fn with_body(method: Method, path: String, content_type: &'static str, body: &Value) -> Self {
        Self { method, content_type, body: body.to_string().into(), ..Self::get(path) }
    }

    /// A server-side apply. The server reads its JSON as YAML, which refuses some characters and takes
    /// others for line breaks. In JSON they can only be inside a string.
    pub(super) fn apply(path: String, json: &str) -> Self {
        let is_special =
            |c| matches!(c, '\u{7F}'..='\u{9F}' | '\u{2028}' | '\u{2029}' | '\u{FEFF}' | '\u{FFFE}' | '\u{FFFF}');
        let (mut body, mut copied) = (String::with_capacity(json.len()), 0);
        for (at, special) in json.char_indices().filter(|(_, c)| is_special(*c)) {
            body.extend([&json[copied..at], &format!("\\u{:04x}", u32::from(special))]);
            copied = at + special.len_utf8();
        }
        body.push_str(&json[copied..]);
        Self { method: Method::PATCH, content_type: APPLY, body: body.into(), ..Self::get(path) }
    }

    pub(super) fn accepting(self, accept: &'static str) -> Self {
        Self { accept, ..self }
    }

    pub(super) fn with_header(mut self, name: HeaderName, value: impl Into<String>) -> Self {
        self.more_headers.push((name, value.into()));
        self
    }
}

impl Api {
    pub(super) fn new(client: kube::Client) -> Self {
        let default_namespace = client.default_namespace().into();
        let current = Mutex::new(Current::new(client, None)).into();
        Self { current, credentials: None, renewed: Arc::default(), default_namespace }
    }

    pub(super) fn connect(credentials: Arc<Rotating<Credentials>>) -> Self {
        let first = credentials.last_good();
        let api = Self::new(first.client.clone());
        api.current.lock().credentials = Some(first);
        Self { credentials: Some(credentials), ..api }
    }

    pub(super) fn server(&self) -> String {
        let credentials = self.current.lock().credentials.clone();
        let url = credentials.map(|credentials| credentials.settings.config.cluster_url.clone()).unwrap_or_default();
        // A URL may hold a password.
        format!("{}{}", url.host().unwrap_or_default(), url.port().map(|port| format!(":{port}")).unwrap_or_default())
    }

    pub(super) fn default_namespace(&self) -> &str {
        &self.default_namespace
    }

    /// Drops the idle connections. If one has stopped responding, the others may have too, and each would cost a
    /// timeout.
    pub(super) async fn disconnect(&self) {
        let credentials = {
            let mut current = self.current.lock();
            let Some(credentials) = current.credentials.clone().filter(|_| current.created.elapsed() > MIN_CLIENT_AGE)
            else {
                return;
            };
            current.created = Instant::now();
            credentials
        };
        let current = self.current.clone();
        // It may run a credential plugin.
        let renew = move || {
            client::new(&credentials.settings)
                .map(|fresh| *current.lock() = Current::new(fresh, Some(credentials)))
                .ok()
        };
        drop(tokio::task::spawn_blocking(renew).await);
    }

    /// Switches to what the credentials' files now hold. Requests that are under way keep their connections.
    async fn follow_files(&self) {
        let Some(credentials) = &self.credentials else { return };
        let newest = credentials.newest().await;
        let mut current = self.current.lock();
        if current.credentials.as_ref().is_none_or(|in_use| !Arc::ptr_eq(in_use, &newest)) {
            *current = Current::new(newest.client.clone(), Some(newest));
        }
    }

    /// True for one caller in each interval.
    fn is_check_due(&self) -> bool {
        let mut current = self.current.lock();
        let is_due = current.checked.elapsed() >= CHECK_INTERVAL;
        if is_due {
            current.checked = Instant::now();
        }
        is_due
    }

    /// Gets new credentials in place of those that a request sent at this time was refused with. Returns whether
    /// the request is worth sending again. Many are refused together, and one run of the plugin serves them all.
    async fn renew_credentials(&self, sent: Instant) -> Result<bool, Failure> {
        self.follow_files().await;
        let (credentials, created) = {
            let current = self.current.lock();
            (current.credentials.clone(), current.created)
        };
        let Some(credentials) = credentials.filter(|it| it.settings.can_renew_credentials()) else {
            return Ok(created > sent);
        };
        let mut renewed = self.renewed.clone().lock_owned().await;
        if let Some(last) = renewed.filter(|last| *last > sent || last.elapsed() < MIN_CLIENT_AGE) {
            return Ok(last > sent);
        }
        let current = self.current.clone();
        // The task holds the lock, so a caller that gives up does not let a second plugin start.
        let renew = move || {
            let outcome = client::new(&credentials.settings)
                .map(|fresh| *current.lock() = Current::new(fresh, Some(credentials)));
            *renewed = Some(Instant::now());
            outcome.map_err(|error| unavailable(format!("cannot renew the credentials: {}", explain(&error))))
        };
        tokio::task::spawn_blocking(renew).await.map_err(|error| unavailable(error.to_string()))?.map(|()| true)
    }

    /// The reply to a request for another protocol, if the server has switched to it.
    pub(super) async fn upgrade(&self, request: Request) -> Result<Response<Body>, ApiError> {
        let response = self.send(&request).await?;
        match response.status() {
            StatusCode::SWITCHING_PROTOCOLS => Ok(response),
            _ => Err(error_of(response).await),
        }
    }

    /// The body of a successful reply, not yet read.
    pub(super) async fn open(&self, request: Request) -> Result<Body, ApiError> {
        let attempt = || async {
            let response = self.send(&request).await?;
            if response.status().is_success() { Ok(response.into_body()) } else { Err(error_of(response).await) }
        };
        attempt
            .retry(THROTTLED_BACKOFF)
            .when(|error| error.is(StatusCode::TOO_MANY_REQUESTS))
            .adjust(|error, delay| delay.map(|delay| error.retry_after().unwrap_or(delay).min(MAX_RETRY_AFTER)))
            .await
    }

    pub(super) async fn call(&self, request: Request) -> Result<Bytes, ApiError> {
        Ok(collect(self.open(request).await?).await?)
    }

    /// None if the server says that the object does not exist.
    pub(super) async fn call_if_found(&self, request: Request) -> Result<Option<Bytes>, ApiError> {
        match self.call(request).await {
            Err(error) if error.is(StatusCode::NOT_FOUND) && !error.is_unknown_path() => Ok(None),
            result => result.map(Some),
        }
    }

    async fn send(&self, request: &Request) -> Result<Response<Body>, Failure> {
        if self.is_check_due() {
            // A disk or a credential plugin that hangs must not stop a client that works.
            drop(tokio::time::timeout(CHECK_INTERVAL, self.follow_files()).await);
        }
        let sent = Instant::now();
        let response = self.send_once(request).await?;
        if response.status() == StatusCode::UNAUTHORIZED
            && with_timeout(REQUEST_TIMEOUT, "the credential plugin", self.renew_credentials(sent)).await??
        {
            return self.send_once(request).await;
        }
        Ok(response)
    }

    async fn send_once(&self, request: &Request) -> Result<Response<Body>, Failure> {
        let more_headers = request.more_headers.iter();
        let request = more_headers
            .fold(http::Request::builder(), |builder, (name, value)| builder.header(name, value))
            .method(request.method.clone())
            .uri(&request.path)
            .header(header::ACCEPT, request.accept)
            .header(header::CONTENT_TYPE, request.content_type)
            .header(header::USER_AGENT, concat!("reeve/", env!("CARGO_PKG_VERSION")))
            .body(request.body.clone().into())
            .map_err(|error| refused(format!("cannot form the request: {error}")))?;
        let client = self.current.lock().client.clone();
        let reply = with_timeout(REQUEST_TIMEOUT, SERVER, client.send(request)).await;
        if reply.is_err() {
            self.disconnect().await;
        }
        reply?.map_err(|error| unreachable(&error))
    }
}

async fn error_of(response: Response<Body>) -> ApiError {
    let (head, body) = response.into_parts();
    let seconds = head.headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    match collect(body).await {
        Ok(json) => ApiError::from_status(head.status, &json, seconds.map(Duration::from_secs)),
        Err(failure) => failure.into(),
    }
}

async fn collect(body: Body) -> Result<Bytes, Failure> {
    with_timeout(REQUEST_TIMEOUT, SERVER, body.collect_bytes()).await?.map_err(|error| unreachable(&error))
}

/// serde's own message may quote the reply.
pub(super) fn parse<'a, T: serde::Deserialize<'a>>(json: &'a [u8]) -> Result<T, Failure> {
    serde_json::from_slice(json)
        .map_err(|_| unavailable(format!("{SERVER} sent a reply that is not the JSON expected")))
}

#[cfg(test)]
mod tests {
    use std::sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    };

    use reeve_contract::Code;
    use tokio::time::Instant;

    use super::*;
    use crate::rotating::Inputs;

    /// Answers 429 so many times, then 200. Gives the result and the number of requests.
    async fn throttled(times: usize, retry_after: &'static str) -> (Result<Bytes, Code>, usize) {
        let requests = Arc::new(AtomicUsize::new(0));
        let counter = requests.clone();
        let server = axum::Router::new().fallback(move || async move {
            let is_busy = counter.fetch_add(1, Ordering::Relaxed) < times;
            (if is_busy { StatusCode::TOO_MANY_REQUESTS } else { StatusCode::OK }, [("retry-after", retry_after)], "ok")
        });
        let result = Api::new(kube::Client::new(server, "")).call(Request::get("/api".into())).await;
        (result.map_err(|error| error.code()), requests.load(Ordering::Relaxed))
    }

    #[tokio::test]
    async fn a_throttled_request_waits_as_told_and_tries_again() {
        let start = Instant::now();
        assert_eq!(throttled(1, "1").await, (Ok("ok".into()), 2));
        assert!(start.elapsed() >= Duration::from_secs(1));
    }

    #[tokio::test]
    async fn requests_that_are_refused_together_share_one_run_of_the_credential_plugin() {
        let server = axum::Router::new().fallback(async |headers: http::HeaderMap| {
            if headers[header::AUTHORIZATION] == "Bearer 1" { StatusCode::UNAUTHORIZED } else { StatusCode::OK }
        });
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut config = kube::Config::new(format!("http://{}", listener.local_addr().unwrap()).parse().unwrap());
        tokio::spawn(axum::serve(listener, server).into_future());
        let runs = tempfile::NamedTempFile::new().unwrap();
        let script = r#"echo >> "$0"; printf '{"status": {"token": "%d"}}' $(wc -l < "$0")"#;
        let plugin = serde_json::json!({"command": "sh", "args": ["-c", script, runs.path()]});
        config.auth_info.exec = Some(serde_json::from_value(plugin).unwrap());

        let load = move |_: &mut Inputs| Credentials::new(client::Settings { config: config.clone(), proxy: None });
        let api = Api::connect(Rotating::new(SERVER, load).unwrap());
        futures::future::try_join_all((0..20).map(|_| api.call(Request::get("/api".into())))).await.unwrap();
        assert_eq!(std::fs::read(runs.path()).unwrap().len(), 2);
    }

    #[tokio::test]
    async fn endless_throttling_is_unavailable() {
        assert_eq!(throttled(usize::MAX, "0").await, (Err(Code::Unavailable), 1 + THROTTLED_RETRIES));
    }
}
