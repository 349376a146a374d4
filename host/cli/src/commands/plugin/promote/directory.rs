//! A promotion in the plugin directory.

use std::{
    io::{self, ErrorKind},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use reeve_engine::{CANDIDATE, Loaded, Mode, Paths, PluginConfig, PluginFiles, Promotion};
use reeve_formats::Escaped;
use reeve_runtime::{
    promotion::{check_mode_is_chosen, promoted_text},
    settings::{Settings, user_cache},
};
use serde_json::json;

use crate::{commands::plugin::files, exit::UsageError, terminal::Output};

pub(super) async fn promote(settings: &Settings, name: &str, output: &Output) -> Result<()> {
    let directory = settings.plugins();
    Paths::new(directory, name).check_name().map_err(UsageError::of)?;
    let unchangeable = || format!("can't change {}; run this again", directory.display());
    let promotion = Promotion::new(directory, name);
    let was_interrupted = promotion.recover().with_context(unchangeable)?
        && promotion.unfinished_rollback().with_context(unchangeable)?.is_none();
    let is_own = |extension: &str| directory.join(format!("{name}{CANDIDATE}.{extension}")).exists();
    let paths = Paths::of_candidate(directory, name, is_own);
    let leaves_shadow = !is_own("wasm") && !is_own("yaml") && !was_interrupted;
    let (config, mut text) = files::read_config(&paths, settings)?;
    // The plugin's module file is replaced by a config that names a module, but is a mistake beside any other such.
    let removes_module = config.module.is_some() && !is_own("wasm") && !leaves_shadow;
    let has_module_file = config.module.is_none() || (!removes_module && Path::new(&paths.module).exists());
    let module = has_module_file.then(|| files::read_module(&paths.module, settings)).transpose()?;
    ensure!(
        !leaves_shadow || config.mode == Mode::Shadow,
        "{name} is not in shadow, and has no candidate; put one at {name}{CANDIDATE}.wasm in {}",
        directory.display()
    );
    ensure!(
        !is_own("yaml") || config.mode.is_reported(),
        "{}: with this `mode`, {name} would stop working; remove it, since a candidate is in shadow anyway",
        paths.config
    );
    if is_own("yaml") {
        // A candidate may be what mends the plugin's own config.
        let serving = files::read_config(&Paths::new(directory, name), settings).ok();
        check_mode_is_chosen(&paths.config, &text, serving.map(|(config, _)| config.mode))?;
    }

    let by_hand = if leaves_shadow {
        format!("set `mode: enforce` in {name}.yaml")
    } else {
        format!("rename the {name}{CANDIDATE} files to {name}, in one update")
    };
    let label = if leaves_shadow { name } else { &paths.label };
    let resolved = if has_module_file { None } else { tried_reference(settings, label, &config).await? };
    let is_edited = leaves_shadow || resolved.is_some();
    if is_edited {
        let layout =
            || format!("{by_hand} by hand: the plugin config is laid out in a way that this command can't edit");
        text = promoted_text(&text, resolved.as_deref()).with_context(layout)?.into();
    }

    // Files that the engine would refuse must replace none.
    let (loader, checked) = (
        settings.loader(user_cache())?,
        match &module {
            Some(module) => PluginFiles::new(paths.clone(), module, &text),
            None => PluginFiles::of_config(paths.clone(), &text),
        },
    );
    let loaded = loader.config(&checked).and_then(|config| loader.load(&checked, config));
    let Loaded { spec, description, .. } = loaded.context("nothing was promoted")?;
    let (digest, version) = (spec.digest, description.version);

    let write = || {
        // The kubelet would undo it, even where it leaves the volume writable.
        if directory.join("..data").exists() {
            return Err(io::Error::from(ErrorKind::ReadOnlyFilesystem));
        }
        if is_edited {
            files::rewrite(paths.config.as_ref(), &String::from_utf8_lossy(&text))?;
        }
        if leaves_shadow {
            return Ok(());
        }
        let mut own = vec![("wasm", module.as_deref().unwrap_or_default()), ("yaml", &text[..])];
        own.retain(|(extension, _)| is_own(extension));
        promotion.removing_module(removes_module).carry_out(&own)
    };
    match write() {
        Err(error) if matches!(error.kind(), ErrorKind::ReadOnlyFilesystem | ErrorKind::PermissionDenied) => bail!(
            "{} is read-only. For a ConfigMap, run this with --kubeconfig or --context. Otherwise, in the image or \
             folder that it comes from, {by_hand}",
            directory.display()
        ),
        written => written.with_context(unchangeable)?,
    }
    let kept = if leaves_shadow { "" } else { " The files that it replaced are kept as *.previous." };
    let text = format!("Promoted {name} {} ({digest}).{kept}\n", Escaped(&version));
    output.print(&json!({"plugin": name, "version": version, "digest": digest}), &text)
}

/// What a config's tag was resolved to for the trial, which only the engine knows. None if it has no bare tag.
async fn tried_reference(settings: &Settings, label: &str, config: &PluginConfig) -> Result<Option<String>> {
    let Some(tag) = config.module.as_ref().filter(|it| it.starts_with("oci://") && !it.contains('@')) else {
        return Ok(None);
    };
    let unknown =
        || format!("{tag} may have moved since the trial; add its digest to `module`, or give --admin-listen");
    let status = reeve_console::client::fetch_status(settings.admin_listen()).await.with_context(unknown)?;
    let hash = PluginConfig { mode: Mode::Shadow, ..config.clone() }.hash();
    let tried = status.plugin(label).filter(|it| it.error.is_none() && it.config_hash.as_ref() == Some(&hash));
    let reference = tried.and_then(|tried| tried.module.clone());
    reference
        .map(Some)
        .with_context(|| format!("the engine has not loaded {label} with this config; see `reeve status`"))
}
