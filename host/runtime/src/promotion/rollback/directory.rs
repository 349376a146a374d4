//! A rollback in the plugin directory. It reads the state directory itself, so the engine need not run.

use std::io::{self, ErrorKind};

use reeve_engine::{History, HistoryStore, Loader, PluginFiles, PluginSpec, Promotion};
use reeve_sandbox::digest;
use reeve_state::StateDirectory;

use super::{Given, Rollback, RolledBack, Target};
use crate::{promotion::Error, settings::Settings};

/// `plugin` must be a name that a plugin can have. Blocks.
pub fn local_history(settings: &Settings, plugin: &str) -> Result<History, Error> {
    store(settings, plugin).history().ok_or_else(|| Error::NoHistory(plugin.into(), settings.state().into()))
}

fn store(settings: &Settings, plugin: &str) -> HistoryStore {
    HistoryStore::new(&StateDirectory::new(settings.state()), plugin)
}

/// Blocks.
pub fn roll_back_in_directory(settings: &Settings, rollback: &Rollback, loader: &Loader) -> Result<RolledBack, Error> {
    let (directory, name) = (settings.plugins(), rollback.plugin);
    // Whoever can write the history chooses a module and its grant.
    crate::state::check(settings.state())?;
    let history = local_history(settings, name)?;
    let unwritten = |error: io::Error| match error.kind() {
        ErrorKind::ReadOnlyFilesystem | ErrorKind::PermissionDenied => Error::ReadOnly(directory.into()),
        _ => Error::Directory(directory.into(), error),
    };
    // The kubelet would undo it, even where it leaves the volume writable.
    if directory.join("..data").exists() {
        return Err(Error::ReadOnly(directory.into()));
    }
    let promotion = Promotion::new(directory, name);
    promotion.recover().map_err(unwritten)?;
    let unfinished = promotion.unfinished_rollback().map_err(unwritten)?;

    let plugins = settings.directory(directory).plugins().map_err(|error| unwritten(error.0))?;
    let files = plugins.into_iter().find(|files| files.paths.name == name);
    let files = files.ok_or_else(|| Error::NotInDirectory(name.into(), directory.into()))?;
    let module = files.module.as_ref().map(|module| module.as_deref().map(digest).unwrap_or_default());
    let given = Given { config: loader.config(&files).ok(), digest: module };
    let with_text = |text: &[u8]| PluginFiles::of_config(files.paths.clone(), text);
    let rollback = Rollback { to: rollback.to.or(unfinished), ..*rollback };
    let mut target = Target::choose(&rollback, &history, &given, |text| loader.config(&with_text(text)))?;

    let (number, promotion) = (target.revision.revision, promotion.removing_module(target.config.module.is_some()));
    if unfinished == Some(number) {
        promotion.carry_out(&[]).map_err(unwritten)?;
        target.is_in_place = false;
    } else if !target.is_in_place {
        let in_place = || files.module.clone()?.ok().filter(|module| digest(module) == target.revision.digest);
        let module = in_place().or_else(|| store(settings, name).module(&target.revision.digest));
        // Files that the engine would refuse must replace none.
        let spec = match module.filter(|_| !target.is_builtin()) {
            Some(module) => PluginSpec { config: target.config.clone(), ..target.revision.spec(module) },
            None if target.needs_module => return Err(Error::ModuleGone(number)),
            None => loader.spec(&with_text(target.text.as_bytes()), target.config.clone())?,
        };
        let module = target.needs_module.then(|| spec.module.clone());
        loader.describe(&files.paths, spec)?.check_grant()?;
        promotion.roll_back(number, module.as_deref(), target.text.as_bytes()).map_err(unwritten)?;
    }
    Ok(target.outcome(vec!["The files that it replaced are kept as *.previous.".into()]))
}
