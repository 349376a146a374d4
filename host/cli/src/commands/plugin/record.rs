use std::{
    fs::DirBuilder,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use humantime::format_duration;
use reeve_console::{
    AdminRequest,
    installation::{Recorder, RecorderEvent, Recording},
};
use reeve_engine::RecordRequest;
use reeve_formats::{Escaped, write_atomically};
use tokio::time::{Instant, timeout_at};

use crate::{
    exit::UsageError,
    flags::{
        cluster::IN_CLUSTER,
        engine::{EngineFlags, RunningEngine},
    },
    terminal::{Output, note},
};

/// It prints the files, for `reeve replay`, and exits with 1 if no such call is made in time.
#[derive(clap::Args)]
pub(crate) struct Record {
    /// A running plugin, or NAME.candidate
    name: String,
    /// Only calls of this hook
    #[arg(long, value_parser = [
        "observe", "reconcile", "authorize", "admit", "request", "order", "health", "extend", "prepare",
    ])]
    hook: Option<String>,
    /// Only calls with this text in the name of their unit, object or user
    #[arg(long, value_name = "TEXT")]
    about: Option<String>,
    /// How many calls
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=100))]
    count: u8,
    /// How long to wait for them
    #[arg(long, value_name = "TIME", default_value = "1m", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// Wait for no call, but fetch the newest recordings that a cluster's replicas have, as of calls that failed
    #[arg(long, requires = IN_CLUSTER, conflicts_with_all = ["about", "timeout"])]
    saved: bool,
    /// Where to save the recordings that come from a cluster [default: recordings]
    #[arg(long, value_name = "DIR", requires = IN_CLUSTER)]
    out: Option<PathBuf>,
    #[command(flatten)]
    engine: EngineFlags,
    #[command(flatten)]
    output: Output,
}

impl Record {
    pub(crate) async fn run(self) -> Result<()> {
        let Self { name, hook, about, count, timeout: wait, saved, out, engine, output } = self;
        ensure!(wait <= Duration::from_hours(24), UsageError("--timeout may be at most 24h".into()));
        let wanted = RecordRequest { hook, about: about.unwrap_or_default(), count: count.into() };
        let waiting = format!("waiting up to {} for {name} to be called", format_duration(wait));
        let folder = out.unwrap_or("recordings".into());
        let files: Vec<PathBuf> = match engine.find().await? {
            RunningEngine::InCluster(installation) if saved => {
                let (recordings, errors) = installation.saved_recordings(&name, wanted).await?;
                errors.iter().for_each(|error| note(format!("no recordings from {error}")));
                ensure!(!recordings.is_empty(), "no replica that answers has such a recording of {name}");
                make(&folder)?;
                recordings.iter().map(|recording| write(&folder, recording)).collect::<Result<_>>()?
            }
            RunningEngine::InCluster(installation) => {
                let recorder = installation.record(&name, wanted).await?;
                make(&folder)?;
                note(waiting);
                gather(recorder, &folder, count.into(), Instant::now() + wait).await?
            }
            local => {
                note(waiting);
                local.ask(&AdminRequest::Record { plugin: name.clone(), wanted, wait }).await?
            }
        };
        ensure!(!files.is_empty(), "no such call was made; change an object that {name} reads, or send it a request");
        let lines = files.iter().map(|file| format!("{}\n", Escaped(&file.display().to_string())));
        output.print(&files, &lines.collect::<String>())
    }
}

async fn gather(mut recorder: Recorder, folder: &Path, count: usize, deadline: Instant) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    while files.len() < count {
        match timeout_at(deadline, recorder.next()).await {
            Ok(RecorderEvent::Recording(recording)) => files.push(write(folder, &recording)?),
            Ok(RecorderEvent::Missed(error)) => note(format!("not recording on {error}")),
            Err(_) => break,
        }
    }
    Ok(files)
}

fn make(folder: &Path) -> Result<()> {
    let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    made.with_context(|| UsageError(format!("can't make {} (--out)", folder.display())))
}

/// Only the user may read it, since it holds objects from the cluster.
fn write(folder: &Path, Recording { file, text }: &Recording) -> Result<PathBuf> {
    let file = folder.join(file);
    write_atomically(&file, text.as_bytes(), 0o600).with_context(|| format!("can't write {}", file.display()))?;
    Ok(file)
}
