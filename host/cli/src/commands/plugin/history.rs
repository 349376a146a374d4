use std::{path::Path, time::SystemTime};

use anyhow::Result;
use reeve_console::AdminRequest;
use reeve_engine::{Paths, Revision};
use reeve_formats::Escaped;
use reeve_runtime::{
    promotion::{self, config_text, local_history},
    settings::Settings,
};
use serde_json::json;

use crate::{
    exit::UsageError,
    flags::engine::EngineFlags,
    terminal::{Output, table},
};

/// Of a digest.
const DIGITS_SHOWN: usize = 12;

/// Each change of the module or the config that has served is a revision. The last ten are kept.
#[derive(clap::Args)]
pub(crate) struct History {
    /// The plugin's name
    name: String,
    /// Print the plugin config of this revision
    #[arg(long, value_name = "NUMBER")]
    revision: Option<u64>,
    #[command(flatten)]
    engine: EngineFlags,
    #[command(flatten)]
    output: Output,
}

impl History {
    pub(crate) async fn run(self) -> Result<()> {
        let Self { name, revision, engine, output } = self;
        Paths::new(Path::new(""), &name).check_name().map_err(UsageError::of)?;
        let (installation, plugin) = (engine.installation().await?, name.clone());
        let local = || anyhow::Ok(local_history(&engine.under(Settings::default())?, &name)?);
        let Some(number) = revision else {
            let revisions = match installation {
                Some(installation) => installation.ask_any(&AdminRequest::History { plugin }).await?,
                None => local()?.listing(),
            };
            return output.print(&json!({"plugin": name, "revisions": revisions}), &render(&revisions));
        };
        let history = match installation {
            Some(installation) => installation.ask_any(&AdminRequest::Revisions { plugin }).await?,
            None => local()?,
        };
        let stored = history.revisions.get(number).ok_or(promotion::Error::NoRevision(name.clone(), number))?;
        let text = config_text(stored);
        let lines: String = text.lines().map(|line| format!("{}\n", Escaped(line))).collect();
        output.print(&json!({"plugin": name, "revision": number, "config": stored.config, "text": text}), &lines)
    }
}

fn render(revisions: &[Revision]) -> String {
    let time =
        |time: Option<SystemTime>| time.map_or("-".into(), |it| humantime::format_rfc3339_seconds(it).to_string());
    let row = |it: &Revision| {
        let states = [
            (it.current, "current"),
            (it.out_of_service.is_some(), "out of service"),
            (!it.module_kept, "module not kept"),
        ];
        [
            it.revision.to_string(),
            it.version.clone().unwrap_or("-".into()),
            it.digest.trim_start_matches("sha256:").chars().take(DIGITS_SHOWN).collect(),
            it.mode.to_string(),
            time(it.from),
            time(it.until),
            if it.changes.is_empty() { "-".into() } else { it.changes.join(",") },
            Vec::from_iter(states.into_iter().filter_map(|(holds, state)| holds.then_some(state))).join(", "),
        ]
    };
    let heading = ["REVISION", "VERSION", "DIGEST", "MODE", "FROM", "UNTIL", "CHANGED", "STATE"];
    let failure = |it: &Revision| {
        Some(format!("Revision {} failed calls {}.\n", it.revision, Escaped(it.out_of_service.as_ref()?)))
    };
    let failures: String = revisions.iter().filter_map(failure).collect();
    table(heading, revisions.iter().map(row)) + if failures.is_empty() { "" } else { "\n" } + &failures
}
