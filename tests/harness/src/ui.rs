//! A running `reeve ui`, and a client for the data that its page reads.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Empty};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use reeve_local::Process;
use serde_json::Value;
use tempfile::TempDir;

use crate::{Engine, Patience};

/// Dropping it ends the process.
pub struct Ui {
    /// As it was printed, with the token.
    pub url: String,
    pub port: u16,
    pub token: String,
    pub process: Process,
    _log: TempDir,
}

impl Ui {
    /// Runs it in the installation's directory, with these flags.
    pub async fn start(engine: &Engine, flags: &[&str]) -> Result<Self> {
        let (mut command, log) = (engine.user_command()?, TempDir::with_prefix("reeve-ui-")?);
        command.arg("ui").args(flags);
        let process = Process::spawn(command, &log.path().join("ui.log"))?;
        let printed = || {
            let log = process.log();
            let line = log.split_inclusive('\n').find(|line| line.starts_with("http://"))?;
            line.strip_suffix('\n').map(str::to_owned)
        };
        process.wait_until(|| async { printed().is_some() }).await?;
        let url = printed().context("the URL has gone from its output")?;
        let parts = url.strip_prefix("http://127.0.0.1:").and_then(|rest| rest.split_once("/#token="));
        let (port, token) = parts.with_context(|| format!("it printed {url}"))?;
        Ok(Self { port: port.parse()?, token: token.to_owned(), url, process, _log: log })
    }

    /// With only these headers, and the usual `Host` if they have none.
    pub async fn send(&self, method: &str, path: &str, headers: &[(&str, &str)]) -> Result<Response<Bytes>> {
        let start = Request::builder().method(method).uri(format!("http://127.0.0.1:{}{path}", self.port));
        let request = headers.iter().fold(start, |request, (name, value)| request.header(*name, *value));
        let client = Client::builder(TokioExecutor::new()).build_http();
        let (head, body) = client.request(request.body(Empty::<Bytes>::new())?).await?.into_parts();
        Ok(Response::from_parts(head, body.collect().await?.to_bytes()))
    }

    /// Such as `overview`, or `why?kind=key&name=/a`.
    pub async fn view(&self, view: &str) -> Result<Value> {
        let bearer = format!("Bearer {}", self.token);
        let reply = self.send("GET", &format!("/api/{view}"), &[("authorization", &bearer)]).await?;
        ensure!(reply.status() == 200, "{view} is {}: {:?}", reply.status(), reply.body());
        Ok(serde_json::from_slice(reply.body())?)
    }

    /// Waits until a view is so, and returns it.
    pub async fn until(&self, view: &str, what: &str, holds: impl Fn(&Value) -> bool) -> Result<Value> {
        let look = async || {
            let shown = self.view(view).await?;
            ensure!(holds(&shown), "{view} is {shown}");
            Ok(Some(shown))
        };
        Patience { interval: Duration::from_millis(100), ..Patience::default() }.until(what, look).await
    }
}
