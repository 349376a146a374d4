use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use reeve_engine::{Paths, StoredRevision};
use reeve_formats::Escaped;
use reeve_runtime::{
    promotion::{self, RolledBack, roll_back_in_cluster, roll_back_in_directory},
    settings::{Settings, user_cache},
};
use serde_json::json;

use crate::{
    exit::UsageError,
    flags::engine::EngineFlags,
    terminal::{Output, note},
};

/// It puts that revision's module and config back in one step, and needs no registry. A candidate stays as it is.
#[derive(clap::Args)]
pub(crate) struct Rollback {
    /// The plugin's name
    name: String,
    /// A number from `reeve plugin history` [default: the last good one before the latest change]
    #[arg(long, value_name = "REVISION")]
    to: Option<u64>,
    /// Give back the rights that the revision had, and the plugin has since lost
    #[arg(long)]
    restore_grant: bool,
    /// The plugin directory [default: plugins]
    #[arg(long, env = "REEVE_PLUGINS", value_name = "DIR")]
    plugins: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    engine: EngineFlags,
}

impl Rollback {
    pub(crate) async fn run(self) -> Result<()> {
        let Self { name, to, restore_grant, plugins, output, engine } = self;
        Paths::new(Path::new(""), &name).check_name().map_err(UsageError::of)?;
        engine.cluster.refuse("--plugins", "REEVE_PLUGINS", plugins.as_ref())?;
        let rollback = promotion::Rollback { plugin: &name, to, restores_grant: restore_grant };
        let outcome = match engine.installation().await? {
            Some(found) => roll_back_in_cluster(&found, &rollback, &Settings::default().loader(None)?).await,
            None => {
                let settings = engine.under(Settings { plugins, ..Settings::default() })?;
                roll_back_in_directory(&settings, &rollback, &settings.loader(user_cache())?)
            }
        };
        print(&name, outcome.with_context(|| format!("can't roll {name} back"))?, &output)
    }
}

fn print(name: &str, outcome: RolledBack, output: &Output) -> Result<()> {
    let RolledBack { revision, has_changed, restored_rights, object, manager, notes } = outcome;
    let StoredRevision { revision, version, digest, origin, .. } = revision;
    let module = origin.map(|origin| origin.reference);
    let what = version.as_ref().map_or(digest.clone(), |version| format!("{version}, {digest}"));
    let place = object.as_ref().map(|object| format!(" in {object}")).unwrap_or_default();
    let first = match has_changed {
        true => format!("Rolled {name} back to revision {revision} ({what}){place}."),
        false => format!("{name} already has the module and config of revision {revision}, so nothing was changed."),
    };
    let rights = restored_rights.iter().map(|right| format!("It may again {right}."));
    let lines = [first].into_iter().chain(rights).chain(notes.iter().cloned());
    let text: String = lines.map(|line| format!("{}\n", Escaped(&line))).collect();
    let updated = object.as_ref().map(|it| json!({"kind": it.kind.name, "namespace": it.namespace, "name": it.name}));
    let report = json!({
        "plugin": name, "revision": revision, "version": version, "digest": digest, "module": module,
        "changed": has_changed, "restoredRights": restored_rights, "notes": notes, "object": updated, "managedBy": manager,
    });
    output.print(&report, &text)?;
    object.zip(manager).iter().for_each(|(object, manager)| note(format!("{object}: {}", manager.warning())));
    Ok(())
}
