//! Finds the serving version and the candidate, and loads them.
//!
//! Only an engine knows what serves, so its word counts where there is one. A candidate's files may be newer than what
//! the engine has loaded, so they come first.

use std::{
    collections::BTreeMap,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use reeve_console::{AdminRequest, client, installation::Installation};
use reeve_contract::Code;
use reeve_core::SecretFields;
use reeve_engine::{Described, Loaded, Loader, Mode, Paths, PluginConfig, PluginFiles, PluginSpec, RunningVersions};
use reeve_runtime::{bundled, plugin_objects::PluginObject, settings::Settings};
use reeve_sandbox::Module;
use reeve_sources::own_kinds::PLUGIN;
use tokio::task::block_in_place;

use crate::{Error, Options, Version, reads::Reads};

pub(crate) struct Versions {
    pub serving: Option<Chosen>,
    pub candidate: Chosen,
    /// What any plugin marks as secret.
    pub secret_fields: SecretFields,
}

pub(crate) struct Chosen {
    origin: String,
    module: Module,
    pub loaded: Loaded,
}

/// A version that is not yet compiled.
#[derive(Clone)]
struct Found {
    origin: String,
    paths: Paths,
    spec: PluginSpec,
}

struct Finder<'a> {
    settings: &'a Settings,
    loader: &'a Loader,
    options: &'a Options,
    /// The plugin and its candidate, in a directory or a `Plugin` object.
    offered: Vec<PluginFiles>,
    engine: Option<&'a RunningVersions>,
    /// The engine's serving version and candidate.
    running: [Option<PluginSpec>; 2],
}

/// None if no engine runs on this machine.
pub(crate) async fn running(
    settings: &Settings,
    installation: Option<&Installation>,
    plugin: &str,
) -> Result<Option<RunningVersions>, Error> {
    let request = AdminRequest::Versions { plugin: plugin.to_owned(), known: bundled_modules().into_keys().collect() };
    if let Some(installation) = installation {
        return Ok(Some(installation.ask_leader(&request).await?));
    }
    match client::ask(settings.state(), &request).await {
        Err(client::Error::Connect(_, cause))
            if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) =>
        {
            Ok(None)
        }
        answer => Ok(Some(answer?)),
    }
}

fn bundled_modules() -> BTreeMap<String, &'static [u8]> {
    bundled::all().map(|builtin| (reeve_sandbox::digest(builtin.module), builtin.module)).collect()
}

impl Versions {
    pub(crate) async fn find(
        settings: &Settings,
        installation: Option<&Installation>,
        loader: &Loader,
        engine: Option<&RunningVersions>,
        reads: &Reads,
        options: &Options,
    ) -> Result<Self, Error> {
        let name = &options.plugin;
        Paths::new(Path::new(""), name).check_name()?;
        let reads_directory = (installation.is_none() || settings.plugins.is_some()) && settings.plugins().is_dir();
        let mut others = if reads_directory { settings.directory(settings.plugins()).read()? } else { Vec::new() };
        let mut offered = Vec::from_iter(others.extract_if(.., |files| files.paths.name == *name));
        if let Some(cluster) = reads.cluster.as_ref().filter(|_| offered.is_empty()) {
            match cluster.get_for_update(&PLUGIN.named(name), "v1").await {
                Ok(Some(body)) => offered = PluginObject::new(&body).plugins("")?,
                Ok(None) => {}
                // The operator's Role doesn't reach the object, and the engine has its candidate too.
                Err(cause) if cause.code == Code::Refused && engine.is_some() => {}
                Err(cause) => return Err(Error::ReadObject(name.clone(), cause)),
            }
        }
        block_in_place(|| {
            let running = engine.map(|engine| engine.specs(&bundled_modules())).unwrap_or_default();
            let (serving, candidate) = Finder { settings, loader, options, offered, engine, running }.choose()?;
            let serving = serving.map(|found| found.load(loader, None)).transpose()?;
            let candidate = candidate.load(loader, serving.as_ref())?;

            let mut secret_fields = engine.map(|engine| engine.secret_fields.clone()).unwrap_or_default();
            // One that does not load would mark nothing in an engine either.
            let others = others.iter().filter(|files| engine.is_none() && !files.paths.is_candidate());
            let others = Vec::from_iter(others.filter_map(|files| loader.load(files, loader.config(files).ok()?).ok()));
            for loaded in serving.iter().chain([&candidate]).map(|chosen| &chosen.loaded).chain(&others) {
                secret_fields.merge(&loaded.rights.marked_fields());
            }
            Ok(Self { serving, candidate, secret_fields })
        })
    }
}

impl Finder<'_> {
    /// The serving version, and the candidate under the mode that a promotion would give it.
    fn choose(&self) -> Result<(Option<Found>, Found), Error> {
        let name = &self.options.plugin;
        let installed = match self.engine {
            Some(_) => self.of_engine(0, "the engine"),
            None => self.offered(false)?,
        };
        let serving = installed.clone().filter(|found| found.spec.config.mode.is_reported());
        let (serving, mut candidate) = match self.candidate(installed.as_ref())? {
            Some(candidate) => (serving, candidate),
            None if self.options.changes_policies() && serving.is_some() => {
                (serving.clone(), self.base(serving.as_ref())?)
            }
            None if self.engine.is_some() && serving.is_some() => return Err(Error::NoCandidate(name.clone())),
            // The plugin itself is on trial: it is in shadow, or no engine serves it yet.
            None => {
                let own = self.offered(false)?.map_or_else(|| self.base(installed.as_ref()), Ok)?;
                (self.options.changes_policies().then(|| own.clone().promoted()), own)
            }
        };
        if candidate.spec.config.mode == Mode::Off {
            return Err(Error::CandidateIsOff);
        }
        candidate = candidate.promoted();
        Ok((serving, candidate))
    }

    fn candidate(&self, installed: Option<&Found>) -> Result<Option<Found>, Error> {
        if !self.options.candidate.is_empty() {
            return self.of_given_files(installed).map(Some);
        }
        if !self.offered.is_empty() {
            return self.offered(true);
        }
        match self.engine.and_then(|engine| engine.candidate_error.clone()) {
            Some(error) => Err(Error::RefusedCandidate(error)),
            None => Ok(self.of_engine(1, "the engine's candidate")),
        }
    }

    /// What a candidate borrows its module or its config from.
    fn base(&self, installed: Option<&Found>) -> Result<Found, Error> {
        let name = &self.options.plugin;
        if let Some(found) = installed.cloned().map_or_else(|| self.offered(false), |found| Ok(Some(found)))? {
            return Ok(found);
        }
        let missing = || Error::NoPlugin { name: name.clone(), directory: self.settings.plugins().to_owned() };
        let builtin = bundled::all().find(|builtin| builtin.name == name).ok_or_else(missing)?;
        Ok(Found { origin: format!("builtin:{name}"), ..self.of_files(&builtin.files())? })
    }

    fn of_engine(&self, position: usize, origin: &str) -> Option<Found> {
        let (spec, paths) = (self.running[position].clone()?, Paths::new(Path::new(""), &self.options.plugin));
        Some(Found { origin: origin.into(), paths, spec })
    }

    fn offered(&self, is_candidate: bool) -> Result<Option<Found>, Error> {
        let files = self.offered.iter().find(|files| files.paths.is_candidate() == is_candidate);
        // A plugin that is off need have no module.
        let is_off = |files: &&PluginFiles| self.loader.config(files).is_ok_and(|config| config.mode == Mode::Off);
        match files {
            Some(files) if is_off(&files) => is_candidate.then_some(Error::CandidateIsOff).map_or(Ok(None), Err),
            files => files.map(|files| self.of_files(files)).transpose(),
        }
    }

    fn of_files(&self, files: &PluginFiles) -> Result<Found, Error> {
        let (config, paths) = (self.loader.config(files)?, files.paths.clone());
        // The engine has the very bytes that a tag stood for, and it may have credentials that the user lacks.
        let is_the_same = |spec: &&PluginSpec| {
            config.module.is_some()
                && files.module.is_none()
                && spec.config.module == config.module
                && config.digest.as_ref().is_none_or(|pinned| *pinned == spec.digest)
        };
        let order = if paths.is_candidate() { [1, 0] } else { [0, 1] };
        let spec = match order.into_iter().filter_map(|position| self.running[position].as_ref()).find(is_the_same) {
            Some(running) => running.with_config(config),
            None => self.loader.spec(files, config)?,
        };
        let origin = match (&files.module, &files.config) {
            (Some(_), Some(_)) => format!("{} with {}", paths.module, paths.config),
            (Some(_), None) => paths.module.clone(),
            (None, _) => paths.config.clone(),
        };
        Ok(Found { origin, paths, spec })
    }

    /// The files of `--candidate`. A module has the config beside it, unless another is given.
    fn of_given_files(&self, installed: Option<&Found>) -> Result<Found, Error> {
        let (name, given) = (&self.options.plugin, &self.options.candidate);
        let (modules, configs): (Vec<_>, Vec<_>) =
            given.iter().partition(|path| path.extension() == Some("wasm".as_ref()));
        if modules.len() > 1 || configs.len() > 1 {
            return Err(Error::TooManyFiles);
        }
        let beside = modules.first().map(|module| module.with_extension("yaml")).filter(|config| config.exists());
        let config_path = configs.first().map(|path| PathBuf::clone(path)).or(beside);
        let files = config_path.as_deref().map(|path| self.read_config(path)).transpose()?;
        let config = files.as_ref().map(|files| self.loader.config(files)).transpose()?;
        let origin = Vec::from_iter(modules.iter().copied().chain(&config_path).map(|path| path.to_string_lossy()))
            .join(" with ");
        let mut paths = files.as_ref().map_or_else(|| Paths::new(Path::new(""), name), |files| files.paths.clone());

        let spec = match (modules.first(), files.zip(config)) {
            (Some(path), files_and_config) => {
                let config = match files_and_config {
                    Some((_, config)) => config,
                    None => self.base(installed).map(|base| base.spec.config).unwrap_or_default(),
                };
                paths.module = path.display().to_string();
                PluginSpec::new(self.read_module(path)?.into(), PluginConfig { module: None, digest: None, ..config })
            }
            (None, Some((files, config))) if config.module.is_some() => self.of_files(&files)?.spec,
            (None, files_and_config) => {
                let no_module = |_| Error::NoModule(config_path.clone().unwrap_or_default(), name.clone());
                let config = files_and_config.map(|(_, config)| config).unwrap_or_default();
                self.base(installed).map_err(no_module)?.spec.with_config(config)
            }
        };
        Ok(Found { origin, paths, spec })
    }

    /// Of a `Plugin` manifest, it takes the candidate if there is one.
    fn read_config(&self, path: &Path) -> Result<PluginFiles, Error> {
        let (name, file) = (&self.options.plugin, path.display().to_string());
        let bytes = reeve_formats::read_small(path).map_err(|error| Error::Read(path.to_owned(), error))?;
        let manifests = reeve_formats::manifests_with_nulls(&file, &bytes).unwrap_or_default();
        if manifests.is_empty() {
            let mut paths = Paths::new(Path::new(""), name);
            paths.config = file;
            return Ok(PluginFiles::of_config(paths, &bytes));
        }
        let object = manifests.iter().filter_map(PluginObject::of_manifest).find(|object| object.name == *name);
        let plugins = object.map(|object| object.plugins("")).transpose()?;
        plugins.and_then(|mut plugins| plugins.pop()).ok_or_else(|| Error::NotInManifest(path.to_owned(), name.clone()))
    }

    fn read_module(&self, path: &Path) -> Result<Vec<u8>, Error> {
        let limit = self.settings.max_plugin_bytes();
        let bytes = reeve_formats::read_bounded(path, limit).map_err(|error| Error::Read(path.to_owned(), error))?;
        if bytes.len() as u64 > limit { Err(Error::TooLarge(path.to_owned())) } else { Ok(bytes) }
    }
}

impl Found {
    fn promoted(mut self) -> Self {
        if self.spec.config.mode == Mode::Shadow {
            self.spec.config.mode = Mode::Enforce;
        }
        self
    }

    /// A module that the other version has too is compiled once.
    fn load(self, loader: &Loader, other: Option<&Chosen>) -> Result<Chosen, Error> {
        let Self { origin, paths, spec } = self;
        let module = match other.filter(|other| other.loaded.spec.digest == spec.digest) {
            Some(other) => other.module.clone(),
            None => loader.compile(&paths, &spec.module, &|| false)?,
        };
        let loaded = Described::new(&paths, module.clone(), spec)?.check_grant()?;
        Ok(Chosen { origin, module, loaded })
    }
}

impl Chosen {
    pub(crate) fn describe(&self) -> Version {
        let PluginSpec { digest, config, .. } = &self.loaded.spec;
        Version { origin: self.origin.clone(), digest: digest.clone(), config_hash: config.hash(), mode: config.mode }
    }
}
