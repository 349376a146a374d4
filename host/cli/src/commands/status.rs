use std::{fmt::Write, process::ExitCode, time::Duration};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http_body_util::{BodyExt, Empty, Limited};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use reeve_engine::{PluginStatus, Status, WatchStatus};

use super::Misuse;
use crate::{
    settings::{ConfigFile, Settings},
    terminal::{Output, Plain, print, table},
};

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_REPLY_BYTES: usize = 16 << 20;
/// `sha256:` and twelve digits.
const SHORT_DIGEST: usize = 19;

/// It exits with 1 if the engine is not ready.
#[derive(clap::Args)]
pub(crate) struct ShowStatus {
    #[command(flatten)]
    file: ConfigFile,
    /// The engine's admin address [default: 127.0.0.1:9440]
    #[arg(long, env = "REEVE_ADMIN_LISTEN", value_name = "ADDR")]
    admin_listen: Option<String>,
    #[command(flatten)]
    output: Output,
}

impl ShowStatus {
    pub(crate) async fn run(self) -> Result<ExitCode> {
        let settings = self.file.under(Settings { admin_listen: self.admin_listen, ..Settings::default() })?;
        let address = settings.admin_listen().trim_start_matches("http://").trim_end_matches('/');
        let reply = tokio::time::timeout(TIMEOUT, fetch(address)).await.unwrap_or_else(|elapsed| Err(elapsed.into()));
        let status = reply.and_then(|reply| Ok(serde_json::from_slice::<Status>(&reply)?));
        let status = status
            .with_context(|| format!("no engine answers at {address}; start `reeve run`, or give --admin-listen"))?;
        print(&if self.output.is_json() { serde_json::to_string_pretty(&status)? + "\n" } else { render(&status)? })?;
        Ok(if status.ready { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

async fn fetch(address: &str) -> Result<Bytes> {
    let url = format!("http://{address}/status").parse().map_err(Misuse::of)?;
    let reply = Client::builder(TokioExecutor::new()).build_http::<Empty<Bytes>>().get(url).await?;
    ensure!(reply.status().is_success(), "it said {}", reply.status());
    Ok(Limited::new(reply.into_body(), MAX_REPLY_BYTES).collect().await.map_err(anyhow::Error::from_boxed)?.to_bytes())
}

fn render(status: &Status) -> Result<String> {
    let plugin = |plugin: &PluginStatus| {
        let digest = plugin.digest.as_deref().map_or("-", |digest| digest.get(..SHORT_DIGEST).unwrap_or(digest));
        let [units, pending, failing] = [plugin.units, plugin.pending, plugin.failing].map(|count| count.to_string());
        [
            plugin.name.clone(),
            plugin.state.to_string(),
            plugin.version.clone().unwrap_or("-".into()),
            digest.into(),
            units,
            pending,
            failing,
        ]
    };
    let watch = |source: &str, watch: &WatchStatus| {
        let synced = if watch.synced && watch.error.is_none() { "yes" } else { "no" };
        [source.into(), format!("{} {}", watch.kind, watch.prefix), synced.into(), watch.objects.to_string()]
    };
    let watches = status.sources.iter().flat_map(|source| source.watches.iter().map(|one| watch(&source.name, one)));

    let mut text =
        format!("Reeve {} is {}.\n\n", Plain(&status.version), if status.ready { "ready" } else { "not ready" });
    text += &table(
        ["PLUGIN", "STATE", "VERSION", "DIGEST", "UNITS", "PENDING", "FAILING"],
        status.plugins.iter().map(plugin),
    );
    text += "\n";
    text += &table(["SOURCE", "WATCH", "SYNCED", "OBJECTS"], watches);

    let of_plugins = status.plugins.iter().flat_map(|plugin| {
        plugin
            .error
            .iter()
            .chain(&plugin.waiting)
            .chain(&plugin.problems)
            .map(|note| format!("{}: {note}", plugin.name))
    });
    let of_sources = status.sources.iter().flat_map(|source| {
        let watches =
            source.watches.iter().filter_map(|watch| Some(format!("{}: {}", watch.kind, watch.error.as_ref()?)));
        watches.chain(source.problems.clone()).map(|note| format!("{}: {note}", source.name))
    });
    for (position, note) in of_plugins.chain(of_sources).chain(status.problems.clone()).enumerate() {
        writeln!(text, "{}{}", if position == 0 { "\n" } else { "" }, Plain(&note))?;
    }
    Ok(text)
}
