//! A plugin as a source offers it: a module and a config, not yet parsed.

use std::{fmt::Display, path::Path, sync::Arc};

use super::ObjectVersion;
use crate::{LoadPhase, PluginConfig, PluginSpec, Refusal, config::place_of};

/// What a candidate's file names have between the plugin's name and their extension.
pub const CANDIDATE: &str = ".candidate";

#[derive(Clone, Debug, Eq)]
pub struct PluginFiles {
    pub paths: Paths,
    /// None if the plugin has no module file, so that its config must name a module.
    pub module: Option<Result<Arc<[u8]>, Refusal>>,
    /// None if the plugin has no config file.
    pub config: Option<Result<Arc<[u8]>, Refusal>>,
}

/// Each poll compares a module with itself, and an `Arc` of a slice would read all of it.
impl PartialEq for PluginFiles {
    fn eq(&self, other: &Self) -> bool {
        let Self { paths, module, config } = self;
        let is_shared = matches!((module, &other.module), (Some(Ok(one)), Some(Ok(other))) if Arc::ptr_eq(one, other));
        *paths == other.paths && *config == other.config && (is_shared || *module == other.module)
    }
}

impl PluginFiles {
    pub fn new(paths: Paths, module: &[u8], config: &[u8]) -> Self {
        Self { paths, module: Some(Ok(module.into())), config: Some(Ok(config.into())) }
    }

    /// A plugin whose config names its module.
    pub fn of_config(paths: Paths, config: &[u8]) -> Self {
        Self { paths, module: None, config: Some(Ok(config.into())) }
    }

    pub fn unreadable(paths: Paths, cause: &impl Display) -> Self {
        let refusal = Refusal::new(LoadPhase::Read, cause);
        let config = Some(Err(refusal.clone().in_file(&paths.config)));
        Self { module: Some(Err(refusal.in_file(&paths.module))), config, paths }
    }

    /// Empty if there is no config file, or it can't be read.
    pub(crate) fn config_text(&self) -> Arc<[u8]> {
        self.config.clone().and_then(Result::ok).unwrap_or_default()
    }

    /// For a config that can't be used, whose fault must not undo a `required` in it.
    pub(crate) fn may_be_required(&self) -> bool {
        match &self.config {
            Some(Ok(bytes)) => PluginConfig::seems_required(bytes),
            Some(Err(_)) => true,
            None => false,
        }
    }

    /// The module file under `config`, which is what the config file says or something made from that.
    pub fn spec(&self, config: PluginConfig) -> Result<PluginSpec, Refusal> {
        let missing = || Refusal::new(LoadPhase::Read, "`module` is missing").in_file(&self.paths.config);
        let module = self.module.clone().ok_or_else(missing)??;
        Ok(PluginSpec { config_text: self.config_text(), ..PluginSpec::new(module, config) })
    }
}

/// A plugin's two files, as messages name them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Paths {
    pub name: String,
    /// In logs, status and metrics: the name, or `NAME.candidate`.
    pub label: String,
    pub module: String,
    pub config: String,
    /// None if the plugin is from a directory.
    pub object: Option<ObjectVersion>,
    directory: String,
}

impl Paths {
    pub fn new(directory: &Path, name: &str) -> Self {
        let file = |extension| directory.join(format!("{name}.{extension}")).display().to_string();
        Self {
            name: name.to_owned(),
            label: name.to_owned(),
            module: file("wasm"),
            config: file("yaml"),
            object: None,
            directory: directory.display().to_string(),
        }
    }

    /// Of a `Plugin` object, by `NAME` or `NAME.candidate`.
    pub fn of_object(label: &str, version: ObjectVersion) -> Self {
        let name = label.strip_suffix(CANDIDATE).unwrap_or(label);
        let spec = format!("Plugin {name}: spec{}", if name == label { "" } else { CANDIDATE });
        Self {
            name: name.to_owned(),
            label: label.to_owned(),
            module: format!("{spec}.module"),
            config: spec,
            object: Some(version),
            directory: String::new(),
        }
    }

    pub(crate) fn is_object(&self) -> bool {
        self.object.is_some()
    }

    /// A module that is no file goes by its reference.
    pub(crate) fn of_version(&self, spec: &PluginSpec) -> Self {
        let module = spec.origin.as_ref().map_or(&self.module, |origin| &origin.reference);
        Self { module: module.clone(), ..self.clone() }
    }

    /// Where a field is in the config, whose text is given.
    pub(crate) fn place_of(&self, text: &[u8], field: &str) -> String {
        if self.is_object() { self.config.clone() } else { place_of(&self.config, text, field) }
    }

    /// Of a plugin's candidate, which borrows the plugin's file for each extension that is not its `own`.
    pub fn of_candidate(directory: &Path, name: &str, own: impl Fn(&str) -> bool) -> Self {
        let (plugin, candidate) = (Self::new(directory, name), Self::new(directory, &format!("{name}{CANDIDATE}")));
        Self {
            label: candidate.label,
            module: if own("wasm") { candidate.module } else { plugin.module },
            config: if own("yaml") { candidate.config } else { plugin.config },
            ..plugin
        }
    }

    /// The name goes into a label on each object that the plugin owns.
    pub fn check_name(&self) -> Result<(), Refusal> {
        let is_word = |c: char| c.is_ascii_alphanumeric();
        let name = &self.name;
        if name.len() <= 63
            && name.starts_with(is_word)
            && name.ends_with(is_word)
            && name.chars().all(|c| is_word(c) || "-_.".contains(c))
        {
            return Ok(());
        }
        Err(self.refusal(
            LoadPhase::Read,
            "rename it: a plugin's name is up to 63 letters and digits, with `-`, `_` and `.` between them",
        ))
    }

    pub fn is_candidate(&self) -> bool {
        self.label != self.name
    }

    /// A refusal of the module.
    pub(crate) fn refusal(&self, phase: LoadPhase, cause: impl Display) -> Refusal {
        Refusal::new(phase, cause).in_file(&self.module)
    }

    /// The steps that give this plugin the rights that it asks for.
    pub(crate) fn how_to_grant(&self) -> String {
        let Self { name, label, module, config, object, directory } = self;
        if object.is_some() {
            return "run `reeve plugin grant -f MANIFEST`, and apply the manifest again".into();
        }
        if directory.is_empty() {
            return format!("run `reeve plugin grant {label}` beside it");
        }
        let is_plain = directory.chars().all(|c| c.is_ascii_alphanumeric() || "/-_.".contains(c));
        let directory = if is_plain { directory.clone() } else { format!("'{}'", directory.replace('\'', r"'\''")) };
        let borrowed = [(module, "wasm"), (config, "yaml")]
            .into_iter()
            .find(|(file, extension)| self.is_candidate() && file.ends_with(&format!("/{name}.{extension}")));
        let first = borrowed.map(|(_, it)| format!("copy {name}.{it} to {label}.{it} and ")).unwrap_or_default();
        format!("{first}run `reeve plugin grant {label} --plugins {directory}`")
    }
}
