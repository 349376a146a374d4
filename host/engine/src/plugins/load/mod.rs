//! The one way from a plugin's files to a version that can be called.
//!
//! The [`Loader`] makes every check that needs no source, for the engine and for each command. The
//! [`VersionBuilder`] then starts what it has loaded.

mod crds;
mod remote;
mod serving_set;
mod version;

use std::{sync::Arc, thread};

use reeve_contract::{Description, Extended};
use reeve_core::{Rights, RightsError};
use reeve_sandbox::{CallError, Hook, LoadError, Module, Plugin, Sandbox};

pub use self::remote::{Artifact, FetchError, Registries, Retry};
pub(crate) use self::{
    remote::Remote,
    serving_set::ServingSet,
    version::{Version, VersionBuilder},
};
use crate::{BUILTIN, ConfigError, LoadPhase, OCI, Origin, Paths, PluginConfig, PluginFiles, PluginSpec, Refusal};

/// Its methods block. Clones share the sandbox.
#[derive(Clone)]
pub struct Loader {
    sandbox: Arc<Sandbox>,
    /// The prefixes of the etcd keys that no grant may reach.
    reserved_keys: Vec<String>,
    builtins: Vec<&'static Builtin>,
    registries: Option<Arc<dyn Registries>>,
}

/// A plugin that the binary carries, with its standard config.
pub struct Builtin {
    pub name: &'static str,
    pub module: &'static [u8],
    pub config: &'static str,
}

impl Builtin {
    pub fn files(&self) -> PluginFiles {
        PluginFiles::new(Paths::new("".as_ref(), self.name), self.module, self.config.as_bytes())
    }
}

/// Where the module of a plugin's files is.
pub(crate) enum Located {
    Here(PluginSpec),
    Remote(Remote),
}

/// A version that has compiled, and has described itself.
#[derive(Clone)]
pub struct Described {
    pub paths: Paths,
    pub spec: PluginSpec,
    pub plugin: Plugin,
    pub description: Description,
}

/// A version whose grant covers its description.
#[derive(Clone)]
pub struct Loaded {
    pub paths: Paths,
    pub spec: PluginSpec,
    pub plugin: Plugin,
    pub description: Description,
    pub rights: Rights,
}

impl Loader {
    pub fn new(sandbox: Sandbox, reserved_keys: Vec<String>) -> Self {
        Self { sandbox: sandbox.into(), reserved_keys, builtins: Vec::new(), registries: None }
    }

    /// Gives it what a config's `module` may name.
    pub fn with_modules(self, builtins: Vec<&'static Builtin>, registries: Arc<dyn Registries>) -> Self {
        Self { builtins, registries: Some(registries), ..self }
    }

    /// Every phase below, under `config`, which is what [`Loader::config`] returned or something made from that.
    pub fn load(&self, files: &PluginFiles, config: PluginConfig) -> Result<Loaded, Refusal> {
        self.describe(&files.paths, self.spec(files, config)?)?.check_grant()
    }

    pub fn config(&self, files: &PluginFiles) -> Result<PluginConfig, Refusal> {
        let (paths, Some(bytes)) = (&files.paths, files.config.clone().transpose()?) else {
            return Ok(PluginConfig::default());
        };
        let placed = |error: ConfigError| if paths.is_object() { error.without_line(&paths.config) } else { error };
        let config = PluginConfig::parse(&paths.config, &bytes, &self.reserved_keys).map_err(placed)?;
        // An unknown name is the module's fault, so that the rest of the config still binds.
        let Ok(Some(builtin)) = self.builtin(files, &config) else { return Ok(config) };
        let config = config.over_standard(&bytes, PluginConfig::parse(builtin.name, builtin.config.as_bytes(), &[])?);
        let checked = config.grant.check(&self.reserved_keys);
        checked
            .map_err(|error| Refusal::new(LoadPhase::Read, format!("its standard {error}")).in_file(&paths.config))?;
        Ok(config)
    }

    /// The module under `config`, pulled if it is in a registry, with every check that comes before a compile.
    pub fn spec(&self, files: &PluginFiles, config: PluginConfig) -> Result<PluginSpec, Refusal> {
        let remote = match self.locate(files, config)? {
            Located::Here(spec) => return Ok(spec),
            Located::Remote(remote) => remote,
        };
        // On a thread of its own, since the caller's may be inside a runtime, or may not.
        let pull = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let runtime = runtime.map_err(|error| files.paths.refusal(LoadPhase::Fetch, error))?;
            let pulled = runtime.block_on(remote.pull());
            runtime.shutdown_background();
            pulled
        };
        thread::scope(|scope| scope.spawn(pull).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    /// Checks what must hold before a module is compiled to be served: its name, and the digest that its config pins.
    pub(crate) fn locate(&self, files: &PluginFiles, config: PluginConfig) -> Result<Located, Refusal> {
        let paths = &files.paths;
        paths.check_name()?;
        let spec = match (config.module.clone(), &files.module) {
            (None, _) => files.spec(config)?,
            (Some(_), Some(_)) => {
                return Err(module_refusal(files, &format!("{} is there too; remove one of them", paths.module)));
            }
            (Some(reference), None) => match (self.builtin(files, &config)?, self.registries.clone()) {
                (Some(builtin), _) => PluginSpec {
                    config_text: files.config_text(),
                    origin: Some(Origin { reference, signer: None }),
                    ..PluginSpec::new(builtin.module.into(), config)
                },
                (None, Some(registries)) => {
                    return Ok(Located::Remote(Remote::new(registries, reference, files, config)));
                }
                (None, None) => return Err(module_refusal(files, "this program pulls from no registry")),
            },
        };
        match &spec.config.digest {
            Some(pinned) if *pinned != spec.digest => {
                let cause = format!("it is {}, but {} pins {pinned}", spec.digest, paths.config);
                Err(paths.of_version(&spec).refusal(LoadPhase::Read, cause))
            }
            _ => Ok(Located::Here(spec)),
        }
    }

    fn builtin(&self, files: &PluginFiles, config: &PluginConfig) -> Result<Option<&'static Builtin>, Refusal> {
        let Some(name) = config.module.as_ref().and_then(|module| module.strip_prefix(BUILTIN)) else {
            return Ok(None);
        };
        let unknown = || {
            let names: Vec<_> = self.builtins.iter().map(|builtin| builtin.name).collect();
            module_refusal(files, &format!("no built-in plugin has that name; there are {}", names.join(", ")))
        };
        self.builtins.iter().copied().find(|builtin| builtin.name == name).ok_or_else(unknown).map(Some)
    }

    pub fn compile(&self, paths: &Paths, module: &[u8], is_cancelled: &dyn Fn() -> bool) -> Result<Module, Refusal> {
        let compiled = self.sandbox.load_unless(module, is_cancelled);
        compiled.map_err(|error| match error {
            // Its digest was checked, so it is not still being copied.
            LoadError::Truncated if paths.module.starts_with(OCI) => {
                paths.refusal(LoadPhase::Compile, "the module was cut short before it was pushed; push a whole one")
            }
            error => paths.refusal(LoadPhase::Compile, &error).transient_if(error.is_transient()),
        })
    }

    /// Compiles a module, and asks it to describe itself.
    pub fn describe(&self, paths: &Paths, spec: PluginSpec) -> Result<Described, Refusal> {
        let paths = &paths.of_version(&spec);
        Described::new(paths, self.compile(paths, &spec.module, &|| false)?, spec)
    }
}

impl Described {
    pub fn new(paths: &Paths, module: Module, spec: PluginSpec) -> Result<Self, Refusal> {
        let plugin = Plugin::new(module, &spec.config.settings.clone().into(), spec.config.limits.clone());
        let description = plugin.describe().result.map_err(|error| match &error {
            // By convention, a plugin's error about its settings starts with the field's path.
            CallError::Returned(words) => {
                let place = match words.split_once(": ") {
                    Some((field, _)) => paths.place_of(&spec.config_text, field),
                    None => paths.config.clone(),
                };
                Refusal::new(LoadPhase::Describe, &error).in_file(&place)
            }
            _ => paths
                .refusal(LoadPhase::Describe, format!("`describe` {error}"))
                .transient_if(matches!(error, CallError::Timeout { .. } | CallError::Busy)),
        })?;
        match hook_mismatch(&description, plugin.hooks()) {
            Some(why) => Err(paths.refusal(LoadPhase::Describe, why)),
            None => Ok(Self { paths: paths.clone(), spec, plugin, description }),
        }
    }

    pub fn check_grant(self) -> Result<Loaded, Refusal> {
        let Self { paths, spec, plugin, description } = self;
        match Rights::new(&description, &spec.config.grant) {
            Ok(rights) => Ok(Loaded { paths, spec, plugin, description, rights }),
            Err(error @ RightsError::Description(_)) => Err(paths.refusal(LoadPhase::Describe, error)),
            Err(error @ RightsError::Missing(_)) => {
                Err(paths.refusal(LoadPhase::Grant, format!("{error}. To allow that, {}", paths.how_to_grant())))
            }
        }
    }
}

fn module_refusal(files: &PluginFiles, cause: &str) -> Refusal {
    let place = files.paths.place_of(&files.config_text(), "module");
    Refusal::new(LoadPhase::Read, format!("module: {cause}")).in_file(&place)
}

/// A hook that is never called would look loaded, and enforce nothing.
fn hook_mismatch(description: &Description, hooks: &[Hook]) -> Option<String> {
    if description.objects.iter().any(|access| access.watch) && !hooks.contains(&Hook::Observe) {
        return Some("it watches objects, but exports no `observe` hook".into());
    }
    if [Hook::Order, Hook::Health].iter().any(|hook| hooks.contains(hook)) == description.orders.is_empty() {
        return Some("`orders` in its description, and an `order` or `health` hook, each need the other".into());
    }
    if hooks.contains(&Hook::Prepare) && !hooks.contains(&Hook::Admit) {
        return Some("it exports `prepare`, but no `admit` hook to prepare for".into());
    }
    let api = &description.api;
    let declared = [
        (
            Hook::Request,
            "api.routes",
            api.routes.len() + api.kinds.iter().filter(|kind| kind.pods || kind.probe).count(),
        ),
        (Hook::Authorize, "authorizes", description.authorizes.len()),
        (
            Hook::Admit,
            "admits",
            description.admits.len() + usize::from(description.extends.contains(&Extended::Admits)),
        ),
        (Hook::Extend, "extends", description.extends.len()),
    ];
    match declared.into_iter().find(|(hook, _, count)| hooks.contains(hook) != (*count > 0)) {
        Some((hook, field, 0)) => {
            Some(format!("it exports `{hook}`, but its description has no `{field}`, so it would never be asked"))
        }
        Some((hook, field, _)) => Some(format!("its description has `{field}`, but it exports no `{hook}` hook")),
        None => None,
    }
}
