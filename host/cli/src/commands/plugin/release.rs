use anyhow::{Context, Result, anyhow};
use reeve_console::{AdminRequest, explain_hold, installation};
use reeve_engine::Held;
use reeve_formats::Escaped;
use serde_json::json;

use crate::{flags::engine::EngineFlags, terminal::Output};

/// It lists the held deletions and releases only those. It exits with 1 if none are held.
#[derive(clap::Args)]
pub(crate) struct Release {
    name: String,
    /// Only list them
    #[arg(long)]
    dry_run: bool,
    /// Release nothing unless the deletions are still those that were shown with this id
    #[arg(long, value_name = "ID", conflicts_with = "dry_run")]
    id: Option<String>,
    #[command(flatten)]
    engine: EngineFlags,
    #[command(flatten)]
    output: Output,
}

impl Release {
    pub(crate) async fn run(self) -> Result<()> {
        let Self { name, dry_run, id, engine, output } = self;
        let engine = engine.find().await?;
        let held: Option<Held> = engine.ask(&AdminRequest::Held { plugin: name.clone() }).await?;
        let held = held.with_context(|| format!("the deletion guard holds nothing for {name}"))?;
        if !dry_run {
            let id = id.unwrap_or_else(|| held.hold.id.clone());
            let released = engine.ask::<()>(&AdminRequest::Release { plugin: name.clone(), id }).await;
            released.map_err(|error| match error {
                installation::Error::NoToken { .. } => error.into(),
                _ => anyhow!("{error}; look again with --dry-run"),
            })?;
        }
        let objects: String =
            held.objects.iter().map(|object| format!("- {}\n", Escaped(&object.to_string()))).collect();
        let end = if dry_run {
            explain_hold(&name, &held.hold)
        } else {
            format!("Released {} deletions.", held.hold.deletions)
        };
        let text = format!("{objects}\n{}\n", Escaped(&end));
        output.print(&json!({"plugin": name, "released": !dry_run, "held": held}), &text)
    }
}
