//! A connection to one tab, in the Chrome DevTools Protocol.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::{SinkExt, StreamExt};
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_tungstenite::{WebSocketStream, client_async, tungstenite::Message};

const ANSWER_DEADLINE: Duration = Duration::from_mins(2);

pub(super) struct DevTools {
    socket: WebSocketStream<TcpStream>,
    /// None until the tab is open.
    session: Option<Value>,
    last_id: u64,
    /// Those that came before the last answer.
    pub events: Vec<Value>,
}

impl DevTools {
    /// The port and the path of the browser's socket, once it has written them into its profile.
    pub(super) fn endpoint(profile: &Path) -> Option<(u16, String)> {
        let text = fs::read_to_string(profile.join("DevToolsActivePort")).ok()?;
        let (port, path) = text.split_once('\n')?;
        Some((port.parse().ok()?, path.to_owned()))
    }

    pub(super) async fn open_tab(profile: &Path) -> Result<Self> {
        let (port, path) = Self::endpoint(profile).context("chromium has not said where it listens")?;
        let stream = TcpStream::connect(("127.0.0.1", port)).await?;
        stream.set_nodelay(true)?;
        let (socket, _) = client_async(format!("ws://127.0.0.1:{port}{path}"), stream).await?;
        let mut tools = Self { socket, session: None, last_id: 0, events: Vec::new() };
        let tab = tools.call("Target.createTarget", json!({"url": "about:blank"})).await?;
        let attach = json!({"targetId": tab["targetId"], "flatten": true});
        tools.session = Some(tools.call("Target.attachToTarget", attach).await?["sessionId"].take());
        Ok(tools)
    }

    pub(super) async fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        self.last_id += 1;
        let mut request = json!({"id": self.last_id, "method": method, "params": params});
        if let Some(session) = &self.session {
            request["sessionId"] = session.clone();
        }
        self.socket.send(Message::text(request.to_string())).await?;
        let answer = timeout(ANSWER_DEADLINE, self.answer()).await.context("it took too long").flatten();
        answer.with_context(|| format!("chromium did not carry out {method}"))
    }

    async fn answer(&mut self) -> Result<Value> {
        loop {
            let Message::Text(text) = self.socket.next().await.context("it closed the connection")?? else { continue };
            let mut message: Value = serde_json::from_str(&text)?;
            if message["id"] != self.last_id {
                self.events.push(message);
            } else if let Some(error) = message.get("error") {
                bail!("{error}");
            } else {
                return Ok(message["result"].take());
            }
        }
    }
}
