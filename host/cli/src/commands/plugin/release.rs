use anyhow::{Context, Result, anyhow, bail};
use reeve_console::{AdminRequest, explain_hold, installation};
use reeve_core::{Hold, Reference};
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
    /// Release the deletions that were shown with this id, if they are still the same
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
        let held = match id {
            Some(id) => chosen(held, &id).with_context(|| {
                format!("what is held for {name} is not {id}, so nothing was released; look again with --dry-run")
            })?,
            None if !dry_run && !held.hold.parts.is_empty() => {
                bail!("{name} has {} holds; list them with --dry-run, and choose with --id", held.hold.parts.len())
            }
            None => held,
        };
        if !dry_run {
            let request = AdminRequest::Release { plugin: name.clone(), id: held.hold.id.clone() };
            engine.ask::<()>(&request).await.map_err(|error| match error {
                installation::Error::NoToken { .. } => error.into(),
                _ => anyhow!("{error}; look again with --dry-run"),
            })?;
        }
        let text = if dry_run {
            listing(&name, &held)
        } else {
            format!("{}\nReleased {} deletions.\n", lines(&held.objects), held.hold.deletions)
        };
        output.print(&json!({"plugin": name, "released": !dry_run, "held": held}), &text)
    }
}

/// Each hold with its objects.
fn each(held: &Held) -> impl Iterator<Item = (&Hold, &[Reference])> {
    let mut rest = held.objects.as_slice();
    held.hold.each().iter().map(move |hold| (hold, rest.split_off(..hold.deletions).unwrap_or_default()))
}

fn chosen(held: Held, id: &str) -> Option<Held> {
    if held.hold.id == id {
        return Some(held);
    }
    let (hold, objects) = each(&held).find(|(hold, _)| hold.id == id)?;
    Some(Held { hold: hold.clone(), objects: objects.to_vec() })
}

fn lines(objects: &[Reference]) -> String {
    objects.iter().map(|object| format!("- {}\n", Escaped(&object.to_string()))).collect()
}

fn listing(plugin: &str, held: &Held) -> String {
    let paragraphs =
        each(held).map(|(hold, objects)| format!("{}\n{}\n", lines(objects), Escaped(&explain_hold(plugin, hold))));
    let Hold { id, deletions, parts, .. } = &held.hold;
    let all = format!("To release all {deletions}, run `reeve plugin release {plugin} --id {id}`");
    Vec::from_iter(paragraphs.chain((!parts.is_empty()).then(|| format!("{}\n", Escaped(&all))))).join("\n")
}
