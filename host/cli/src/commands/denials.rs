use std::{collections::BTreeMap, process::ExitCode, time::Duration};

use anyhow::Result;
use reeve_engine::DenialQuery;

use crate::{
    exit::exit_code,
    flags::engine::{EngineFlags, RunningEngine},
    render::denials,
    terminal::{Output, note, print_unless_closed},
};

/// Each round asks the API server for a connection to each replica.
const CLUSTER_INTERVAL: Duration = Duration::from_secs(2);
const LOCAL_INTERVAL: Duration = Duration::from_millis(250);

/// Each replica remembers its latest 2,000, until it stops. It exits with 1 if a replica does not answer.
#[derive(clap::Args)]
pub(crate) struct Denials {
    /// Only those in this namespace [default: all]
    #[arg(short, long, value_name = "NS")]
    namespace: Option<String>,
    /// Only those that are no older than this, such as 10m or 1h
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    since: Option<Duration>,
    /// Go on printing new ones. With -o json, each is one line
    #[arg(short, long)]
    follow: bool,
    #[command(flatten)]
    engine: EngineFlags,
    #[command(flatten)]
    output: Output,
}

impl Denials {
    pub(crate) async fn run(self) -> Result<ExitCode> {
        let query = DenialQuery { namespace: self.namespace.clone(), since: self.since, ..DenialQuery::default() };
        let (mut engine, mut seen) = (self.engine.find().await?, BTreeMap::new());
        let (mut found, mut silent) = engine.denials(&query, &mut seen).await?;
        silent.iter().for_each(note);
        if !self.follow {
            if found.is_empty() && !self.output.is_json() {
                note("nothing has been refused or warned about");
            } else {
                self.output.print(&found, &denials::table(&found))?;
            }
            return Ok(exit_code(silent.is_empty()));
        }

        let interval = if matches!(engine, RunningEngine::Local(_)) { LOCAL_INTERVAL } else { CLUSTER_INTERVAL };
        loop {
            for denial in &found {
                let line = if self.output.is_json() { serde_json::to_string(denial)? } else { denials::line(denial) };
                if !print_unless_closed(&(line + "\n"))? {
                    return Ok(ExitCode::SUCCESS);
                }
            }
            tokio::time::sleep(interval).await;
            // An engine that restarts, or a pod that is replaced, does not end the command.
            let asked = async {
                engine.refresh().await?;
                engine.denials(&query, &mut seen).await
            };
            let (more, now_silent) = asked.await.unwrap_or_else(|error| (Vec::new(), vec![format!("{error:#}")]));
            now_silent.iter().filter(|why| !silent.contains(why)).for_each(note);
            (found, silent) = (more, now_silent);
        }
    }
}
