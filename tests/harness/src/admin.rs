//! A client for the engine's admin endpoints.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Empty};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use serde::Deserialize;
use serde_json::{Map, Value};

/// The reply of `/status`. It shares no type with the engine, so that a change to the public format fails a test.
#[derive(Clone, Debug, Deserialize)]
pub struct Status {
    pub leader: bool,
    pub ready: bool,
    pub plugins: Vec<PluginStatus>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct PluginStatus {
    pub name: String,
    pub state: String,
    /// Of the file that is serving, if one is.
    pub digest: Option<String>,
    /// Why the newest file is not the one serving.
    pub error: Option<String>,
    /// All other fields.
    #[serde(flatten)]
    pub details: Map<String, Value>,
}

/// The body of a successful reply. Each call connects anew, as the engine may have restarted since the last.
pub(crate) async fn get(address: &str, path: &str) -> Result<String> {
    let url = format!("http://{address}{path}");
    let client = Client::builder(TokioExecutor::new()).build_http::<Empty<Bytes>>();
    let reply = client.get(url.parse()?).await.with_context(|| format!("cannot reach {url}"))?;
    let code = reply.status();
    let body = String::from_utf8(reply.into_body().collect().await?.to_bytes().into())?;
    ensure!(code.is_success(), "{url} answered {code}: {body}");
    Ok(body)
}
