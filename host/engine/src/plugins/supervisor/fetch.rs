//! Fetches the module that a config names. A tag is resolved once for each config, and that digest is pinned for all
//! replicas and restarts.

use reeve_state::{Pins, Unsaved};
use tokio::task::spawn_blocking;

use super::HistoryStore;
use crate::{CANDIDATE, FetchError, Paths, PluginSpec, Retry, StoredRevision, plugins::load::Remote};

pub(super) struct Fetch {
    pub remote: Remote,
    pub paths: Paths,
    pub pins: Pins,
    /// Versions whose modules need not be downloaded again.
    pub known: Vec<PluginSpec>,
    /// Nor need those of earlier revisions be, so a rollback needs no registry.
    pub history: HistoryStore,
}

impl Fetch {
    pub(super) async fn run(self) -> Result<PluginSpec, FetchError> {
        let Some(key) = self.remote.pin_key() else { return self.pull(None).await };
        if let Some(pinned) = self.pinned(&key).await? {
            return self.pull(Some(&pinned)).await;
        }
        // Only what is signed, is Wasm and has arrived whole is pinned, so pushing or signing it later takes no edit.
        let artifact = self.remote.resolve(None).await?;
        let digest = artifact.manifest_digest.clone();
        let spec = self.remote.download(artifact, &self.known).await?;
        let pinned = self.pins.pin(&self.paths.label, &key, &digest).await?;
        if pinned == digest { Ok(spec) } else { self.pull(Some(&pinned)).await }
    }

    /// A plugin and its candidate share the pin of one config, so that a promotion serves the digest that was tried.
    async fn pinned(&self, key: &str) -> Result<Option<String>, Unsaved> {
        let Paths { name, label, .. } = &self.paths;
        if let Some(digest) = self.pins.get(label, key).await? {
            return Ok(Some(digest));
        }
        let other = if self.paths.is_candidate() { name.clone() } else { format!("{name}{CANDIDATE}") };
        match self.pins.peek(&other, key).await? {
            Some(digest) => self.pins.pin(label, key, &digest).await.map(Some),
            None => Ok(None),
        }
    }

    async fn pull(&self, pinned: Option<&str>) -> Result<PluginSpec, FetchError> {
        if let Some(spec) = self.remote.reuse(pinned, &self.known) {
            return Ok(spec);
        }
        match self.reuse_a_revision(pinned).await {
            Some(spec) => Ok(spec),
            None => self.remote.download(self.remote.resolve(pinned).await?, &self.known).await,
        }
    }

    async fn reuse_a_revision(&self, pinned: Option<&str>) -> Option<PluginSpec> {
        let (history, remote, pinned) = (self.history.clone(), self.remote.clone(), pinned.map(str::to_owned));
        let find = move || {
            let (revisions, pinned) = (history.revisions(), pinned.as_deref());
            let is_named = |it: &&StoredRevision| it.origin.as_ref().is_some_and(|it| remote.may_reuse(pinned, it));
            remote.reuse(pinned, &[history.spec(revisions.all().iter().rfind(is_named)?)?])
        };
        spawn_blocking(find).await.ok()?
    }
}

impl From<Unsaved> for FetchError {
    fn from(error: Unsaved) -> Self {
        Self { cause: format!("can't pin the digest of its tag: {error}"), retry: Retry::Soon }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use futures::future::BoxFuture;
    use reeve_state::StateDirectory;

    use super::*;
    use crate::{Artifact, Origin, PluginConfig, PluginFiles, Registries};

    const CONFIG: &[u8] = b"module: oci://registry.example/a:1";

    /// Its tag points to `moved`. While that is resolved, another replica pins `first`.
    struct Overtaken(Pins);

    impl Registries for Overtaken {
        fn resolve<'a>(&'a self, _: &'a str, pinned: Option<&'a str>) -> BoxFuture<'a, Result<Artifact, FetchError>> {
            Box::pin(async move {
                self.0.pin("a", &reeve_sandbox::digest(CONFIG), "first").await?;
                let digest = pinned.unwrap_or("moved").to_owned();
                Ok(Artifact {
                    origin: Origin { reference: digest.clone(), signer: None },
                    manifest_digest: digest.clone(),
                    module_digest: digest.clone(),
                    module: Box::pin(async { Ok(digest.into_bytes()) }),
                })
            })
        }

        fn resolve_from(&self, _: &str, _: Option<&str>, _: &Origin) -> Option<Origin> {
            None
        }
    }

    #[tokio::test]
    async fn a_replica_that_is_second_to_pin_a_tag_takes_the_first_ones_digest() {
        let state = tempfile::tempdir().unwrap();
        let (pins, paths) = (Pins::new(&StateDirectory::new(state.path())), Paths::new("".as_ref(), "a"));
        let (files, config) =
            (PluginFiles::of_config(paths.clone(), CONFIG), PluginConfig::parse("", CONFIG, &[]).unwrap());
        let remote = Remote::new(Arc::new(Overtaken(pins.clone())), config.module.clone().unwrap(), &files, config);
        let history = HistoryStore::new(&StateDirectory::new(state.path()), "a");
        let spec = Fetch { remote, paths, pins, known: Vec::new(), history }.run().await.unwrap();
        assert_eq!(&*spec.module, b"first");
    }
}
