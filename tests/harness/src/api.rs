//! A client for the object API.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http::{HeaderMap, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::client::legacy::{Client, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::{Engine, Patience};

const JSON: &str = "application/json";

/// Clones share their connections.
#[derive(Clone)]
pub struct Api {
    pub address: String,
    pub token: Option<String>,
    http: Client<HttpConnector, Full<Bytes>>,
}

#[derive(Debug)]
pub struct Reply {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Value,
}

pub struct Watch {
    body: Incoming,
    unread: Vec<u8>,
}

impl Api {
    /// The password of `admin` after [`Api::enable`], and of each user that [`Api::add_user`] adds.
    pub const PASSWORD: &str = "correct horse & battery";

    /// Has the engine serve the API from its next start on. The client is not logged in.
    pub fn enable(engine: &mut Engine) -> Result<Self> {
        let address = format!("127.0.0.1:{}", reeve_local::free_port()?);
        engine.flags.extend(["--api-listen".into(), address.clone()]);
        engine.variables.insert("REEVE_ADMIN_PASSWORD".into(), Self::PASSWORD.into());
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        Ok(Self { address, token: None, http: Client::builder(TokioExecutor::new()).build(connector) })
    }

    pub fn with_token(&self, token: impl Into<String>) -> Self {
        Self { token: Some(token.into()), ..self.clone() }
    }

    pub async fn try_log_in(&self, user: &str, password: &str) -> Result<Reply> {
        let form = serde_urlencoded::to_string([("username", user), ("password", password)])?;
        self.send("POST", "/token", "application/x-www-form-urlencoded", form).await
    }

    pub async fn log_in(&self, user: &str, password: &str) -> Result<Self> {
        let reply = self.try_log_in(user, password).await?.success()?;
        Ok(self.with_token(reply["access_token"].as_str().context("the reply has no token")?))
    }

    pub async fn invite(&self, roles: &[&str]) -> Result<String> {
        let reply = self.ok("POST", "/invite", json!({"roles": roles})).await?;
        Ok(reply["invite"].as_str().context("the reply has no invite")?.to_owned())
    }

    pub async fn register(&self, user: &str, invite: &str) -> Result<Reply> {
        let user = json!({"username": user, "email": null, "password": Self::PASSWORD});
        self.call("POST", "/register_user", json!({"user": user, "invite_token": invite})).await
    }

    /// Invites, registers and logs in a user.
    pub async fn add_user(&self, user: &str, roles: &[&str]) -> Result<Self> {
        self.register(user, &self.invite(roles).await?).await?.success()?;
        self.log_in(user, Self::PASSWORD).await
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        self.ok("GET", path, Value::Null).await
    }

    /// The body of a 200. Any other answer is an error.
    pub async fn ok(&self, method: &str, path: &str, body: Value) -> Result<Value> {
        self.call(method, path, body).await?.success().with_context(|| format!("{method} {path}"))
    }

    /// `null` sends no body.
    pub async fn call(&self, method: &str, path: &str, body: Value) -> Result<Reply> {
        self.send(method, path, JSON, if body.is_null() { String::new() } else { body.to_string() }).await
    }

    /// Fails unless the reply is JSON, as every one must be.
    pub async fn send(&self, method: &str, path: &str, content_type: &str, body: impl Into<Bytes>) -> Result<Reply> {
        let (head, body) = self.open(method, path, content_type, body.into()).await?.into_parts();
        let body = serde_json::from_slice(&body.collect().await?.to_bytes());
        let body = body.with_context(|| format!("{method} {path} answered {} with no JSON", head.status))?;
        Ok(Reply { status: head.status, headers: head.headers, body })
    }

    /// The reply with its body unread.
    pub async fn open(&self, method: &str, path: &str, content_type: &str, body: Bytes) -> Result<Response<Incoming>> {
        let mut request = Request::builder().method(method).uri(format!("http://{}{path}", self.address));
        if let Some(token) = &self.token {
            request = request.header(header::AUTHORIZATION, format!("Bearer {token}"));
        }
        let request = request.header(header::CONTENT_TYPE, content_type).body(Full::new(body))?;
        self.http.request(request).await.with_context(|| format!("cannot reach {}", self.address))
    }

    /// How many watches the etcd at this URL has open, by its own metrics.
    pub async fn etcd_watches(&self, url: &str) -> Result<u32> {
        let reply = self.http.get(format!("{url}/metrics").parse()?).await?;
        let text = String::from_utf8(reply.into_body().collect().await?.to_bytes().into())?;
        let count = text.lines().find_map(|line| line.strip_prefix("etcd_debugging_mvcc_watcher_total "));
        Ok(count.context("etcd has no such metric")?.parse()?)
    }

    /// The path includes `watch=true`.
    pub async fn watch(&self, path: &str) -> Result<Watch> {
        let reply = self.open("GET", path, JSON, Bytes::new()).await?;
        ensure!(reply.status() == StatusCode::OK, "{path} answered {}", reply.status());
        Ok(Watch { body: reply.into_body(), unread: Vec::new() })
    }
}

impl Reply {
    pub fn success(self) -> Result<Value> {
        ensure!(self.status == StatusCode::OK, "the answer is {}: {}", self.status, self.body);
        Ok(self.body)
    }

    pub fn detail(&self) -> &str {
        self.body["detail"].as_str().unwrap_or_default()
    }
}

impl Watch {
    /// None once the server has ended the watch.
    pub async fn next(&mut self) -> Result<Option<Value>> {
        let line = timeout(Patience::default().deadline, self.next_line()).await.context("no event came")??;
        Ok(line.map(|line| serde_json::from_slice(&line)).transpose()?)
    }

    /// The next line that is not blank.
    pub async fn next_line(&mut self) -> Result<Option<Vec<u8>>> {
        loop {
            while let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
                let line: Vec<_> = self.unread.drain(..=end).collect();
                if end > 0 {
                    return Ok(Some(line));
                }
            }
            let Some(frame) = self.body.frame().await else { return Ok(None) };
            self.unread.extend_from_slice(&frame?.into_data().unwrap_or_default());
        }
    }
}
