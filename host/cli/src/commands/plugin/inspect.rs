use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use reeve_contract::{Access, Admits, Description};
use reeve_core::Grant;
use reeve_engine::{BUILTIN, Described, OCI, Paths, PluginConfig, PluginFiles};
use reeve_formats::Escaped;
use reeve_runtime::settings::{Settings, user_cache};
use reeve_sandbox::Hook;
use serde::Serialize;

use super::{build::size, files, pull, rights};
use crate::{
    bundled,
    exit::UsageError,
    flags::registry::{self, RegistryFlags},
    terminal::Output,
};

#[derive(clap::Args)]
pub(crate) struct Inspect {
    /// A .wasm file, oci://REGISTRY/REPOSITORY:TAG or builtin:NAME. A file's settings and grant come from the plugin
    /// config beside it, if there is one
    module: PathBuf,
    #[command(flatten)]
    registry: RegistryFlags,
    #[command(flatten)]
    output: Output,
}

/// A module, wherever it is from.
struct Subject {
    settings: Settings,
    paths: Paths,
    module: Vec<u8>,
    config: Result<(PluginConfig, Vec<u8>)>,
    source: Option<pull::Source>,
}

#[derive(Serialize)]
struct Report<'a> {
    name: &'a str,
    #[serde(flatten)]
    source: Option<pull::Source>,
    bytes: usize,
    digest: String,
    hooks: &'a [Hook],
    /// None if it would not describe itself, as when it refuses its settings.
    #[serde(flatten)]
    requirements: Option<Requirements>,
}

#[derive(Serialize)]
struct Requirements {
    description: Description,
    /// The rights that need a grant.
    needs: Grant,
    /// Those of them that the plugin config does not give.
    lacks: Grant,
}

impl Subject {
    fn of_file(file: &Path) -> Result<Self> {
        let name = file.file_stem().unwrap_or_default().to_string_lossy();
        let settings = Settings::from_variables()?;
        let mut paths = Paths::new(file.parent().unwrap_or(Path::new("")), &name);
        paths.module = file.display().to_string();
        let (module, config) = (files::read_module(&paths.module, &settings)?, files::read_config(&paths, &settings));
        Ok(Self { settings, paths, module, config, source: None })
    }

    fn of_builtin(name: &str) -> Result<Self> {
        let builtin = bundled::all().find(|builtin| builtin.name == name);
        let builtin =
            builtin.ok_or(UsageError(format!("there is no built-in plugin {name}; `reeve init --help` lists them")))?;
        let config = PluginConfig::parse(name, builtin.config.as_bytes(), &[])?;
        let (paths, config) = (builtin.files().paths, Ok((config, builtin.config.into())));
        Ok(Self { settings: Settings::from_variables()?, paths, module: builtin.module.into(), config, source: None })
    }

    async fn of_reference(text: &str, settings: Settings) -> Result<Self> {
        let reference = registry::reference(text)?;
        let (source, module) = pull::download(&reference, &settings).await?;
        let mut paths = Paths::new(Path::new(""), reference.name());
        paths.module = source.reference.clone();
        paths.config = format!("{reference} with no settings");
        Ok(Self { settings, paths, module, config: Ok(Default::default()), source: Some(source) })
    }
}

impl Inspect {
    pub(crate) async fn run(self) -> Result<()> {
        let text = self.module.to_string_lossy();
        let Subject { settings, paths, module, config, source } = match text.strip_prefix(BUILTIN) {
            Some(name) => Subject::of_builtin(name)?,
            None if text.starts_with(OCI) => Subject::of_reference(&text, self.registry.settings()?).await?,
            None => Subject::of_file(&self.module)?,
        };
        let compiled = settings.loader(user_cache())?.compile(&paths, &module, &|| false)?;

        let described = config.and_then(|(config, text)| {
            let spec = PluginFiles::new(paths.clone(), &module, &text).spec(config.clone())?;
            let description = Described::new(&paths, compiled.clone(), spec)?.description;
            let beyond = |grant| rights::beyond(grant, &description).context(paths.module.clone());
            Ok(Requirements { needs: beyond(&Grant::default())?, lacks: beyond(&config.grant)?, description })
        });
        let (requirements, failure) =
            described.map_or_else(|error| (None, Some(error)), |requirements| (Some(requirements), None));
        let digest = reeve_sandbox::digest(&module);
        let report =
            Report { name: &paths.name, source, bytes: module.len(), digest, hooks: compiled.hooks(), requirements };
        self.output.print(&report, &report.text())?;
        failure.map_or(Ok(()), Err)
    }
}

impl Report<'_> {
    fn text(&self) -> String {
        let version = self.requirements.iter().map(|requirements| requirements.description.version.clone());
        let hooks: Vec<_> = self.hooks.iter().map(Hook::to_string).collect();
        let mut rows = vec![
            ("name", vec![self.name.to_owned()]),
            ("version", version.collect()),
            ("reference", self.source.iter().map(|source| source.reference.clone()).collect()),
            ("signature", self.source.iter().map(pull::Source::signature).collect()),
            ("size", vec![size(self.bytes)]),
            ("digest", vec![self.digest.clone()]),
            ("hooks", vec![hooks.join(", ")]),
        ];
        rows.extend(self.requirements.iter().flat_map(Requirements::rows));
        let lines = rows.iter().flat_map(|(heading, values)| {
            let headings = [*heading].into_iter().chain(std::iter::repeat(""));
            headings.zip(values).map(|(heading, value)| format!("{heading:12}{}\n", Escaped(value)))
        });
        lines.collect()
    }
}

impl Requirements {
    fn rows(&self) -> [(&'static str, Vec<String>); 7] {
        let Self { description, needs, lacks } = self;
        let kinds = |is_watched: bool| {
            let read = description.objects.iter().filter(|access| access.verbs.contains(&reeve_contract::Right::Read));
            read.filter(|access| access.watch == is_watched).map(kind).collect()
        };
        let or = |phrases: Vec<_>, none: &str| if phrases.is_empty() { vec![none.to_owned()] } else { phrases };
        [
            ("watches", kinds(true)),
            ("reads", kinds(false)),
            ("admits", description.admits.iter().map(admitted).collect()),
            ("follows", description.extends.iter().map(extended).collect()),
            ("authorizes", description.authorizes.iter().map(|it| format!("in the domain {}", it.domain)).collect()),
            ("asks to", or(rights::phrases(needs), "do nothing that needs a grant")),
            ("not granted", rights::phrases(lacks)),
        ]
    }
}

fn kind(access: &Access) -> String {
    format!("{}{}", access.kind(), if access.optional { " (optional)" } else { "" })
}

fn extended(field: &reeve_contract::Extended) -> String {
    match field {
        reeve_contract::Extended::Admits => "its stored policies, to admit what they match".into(),
        _ => "its stored policies, to use the kinds that they need and its grant covers".into(),
    }
}

fn admitted(Admits { domain, group, resources, operations, .. }: &Admits) -> String {
    let group = if group.is_empty() { String::new() } else { format!(" of the group {group}") };
    format!("{} of {}{group}, in the domain {domain}", operations.join(", "), resources.join(", "))
}
