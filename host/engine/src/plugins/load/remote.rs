//! A module that a config names in a registry. The engine knows no registry's protocol, so it is given [`Registries`].

use std::sync::Arc;

use futures::future::BoxFuture;

use crate::{LoadPhase, Origin, PluginConfig, PluginFiles, PluginSpec, Refusal};

/// Pulls modules, and decides which are trusted. `reference` is `module` as the config has it, and `pinned` is the
/// manifest's digest that its tag was resolved to earlier.
pub trait Registries: Send + Sync {
    /// Fetches the manifest, and verifies its signature if it needs one.
    fn resolve<'a>(
        &'a self,
        reference: &'a str,
        pinned: Option<&'a str>,
    ) -> BoxFuture<'a, Result<Artifact, FetchError>>;

    /// What [`Registries::resolve`] would give, if that follows from an earlier pull with no request to a registry.
    fn resolve_from(&self, reference: &str, pinned: Option<&str>, earlier: &Origin) -> Option<Origin>;
}

/// A manifest that is trusted, and has one Wasm layer.
pub struct Artifact {
    pub origin: Origin,
    pub manifest_digest: String,
    pub module_digest: String,
    /// Downloads the module when it is awaited, and checks its digest.
    pub module: BoxFuture<'static, Result<Vec<u8>, FetchError>>,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct FetchError {
    pub cause: String,
    pub retry: Retry,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retry {
    /// Only another config can help.
    Never,
    /// It may be pushed or signed at any moment, or the registry may come back.
    Soon,
    /// The registry has asked for fewer requests.
    Later,
}

/// All of a version but its module.
#[derive(Clone)]
pub(crate) struct Remote {
    registries: Arc<dyn Registries>,
    reference: String,
    config: PluginConfig,
    config_text: Arc<[u8]>,
    /// Where the config says `module`.
    place: String,
}

impl Remote {
    pub(crate) fn new(
        registries: Arc<dyn Registries>,
        reference: String,
        files: &PluginFiles,
        config: PluginConfig,
    ) -> Self {
        let config_text = files.config_text();
        Self { place: files.paths.place_of(&config_text, "module"), registries, reference, config, config_text }
    }

    /// What a pin of its tag is kept under, which changes with the config's text. None if it carries a digest.
    pub(crate) fn pin_key(&self) -> Option<String> {
        (!self.reference.contains('@')).then(|| reeve_sandbox::digest(&self.config_text))
    }

    /// For a command that loads it once, and so pins nothing.
    pub(super) async fn pull(&self) -> Result<PluginSpec, Refusal> {
        let pulled = async { self.download(self.resolve(None).await?, &[]).await };
        pulled.await.map_err(|error| self.refusal(&error))
    }

    /// One of the `known` versions' modules under this config, if that needs no registry.
    pub(crate) fn reuse(&self, pinned: Option<&str>, known: &[PluginSpec]) -> Option<PluginSpec> {
        let is_allowed = |spec: &&PluginSpec| self.config.digest.as_ref().is_none_or(|digest| *digest == spec.digest);
        known.iter().filter(is_allowed).find_map(|spec| {
            let origin = self.registries.resolve_from(&self.reference, pinned, spec.origin.as_ref()?)?;
            Some(self.spec(spec.module.clone(), spec.digest.clone(), origin))
        })
    }

    /// Whether [`Remote::reuse`] might take a module that came from there.
    pub(crate) fn may_reuse(&self, pinned: Option<&str>, earlier: &Origin) -> bool {
        self.registries.resolve_from(&self.reference, pinned, earlier).is_some()
    }

    pub(crate) async fn resolve(&self, pinned: Option<&str>) -> Result<Artifact, FetchError> {
        let artifact = self.registries.resolve(&self.reference, pinned).await?;
        let Artifact { origin: Origin { reference, .. }, manifest_digest, module_digest, .. } = &artifact;
        let cause = match &self.config.digest {
            Some(digest) if digest == manifest_digest => format!(
                "`digest` is the manifest's digest, but must be the module's, {module_digest}; to pin the manifest, \
                 remove `digest` and write `module: {reference}`"
            ),
            Some(digest) if digest != module_digest => {
                format!("{reference}: its module is {module_digest}, but `digest` pins {digest}")
            }
            _ => return Ok(artifact),
        };
        let may_move = pinned.is_none() && self.pin_key().is_some();
        Err(FetchError { cause, retry: if may_move { Retry::Soon } else { Retry::Never } })
    }

    pub(crate) async fn download(&self, artifact: Artifact, known: &[PluginSpec]) -> Result<PluginSpec, FetchError> {
        let module = match known.iter().find(|spec| spec.digest == artifact.module_digest) {
            Some(spec) => spec.module.clone(),
            None => artifact.module.await?.into(),
        };
        Ok(self.spec(module, artifact.module_digest, artifact.origin))
    }

    pub(crate) fn refusal(&self, error: &FetchError) -> Refusal {
        Refusal::new(LoadPhase::Fetch, error).in_file(&self.place).transient_if(error.retry != Retry::Never)
    }

    fn spec(&self, module: Arc<[u8]>, digest: String, origin: Origin) -> PluginSpec {
        let (config, config_text) = (self.config.clone(), self.config_text.clone());
        PluginSpec { module, digest, config, config_text, origin: Some(origin) }
    }
}
