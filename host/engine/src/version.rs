//! One version of a plugin, built aside: compiled, described, checked against its grant, indexed.

use std::{collections::BTreeSet, path::Path, sync::Arc, time::Duration};

use reeve_contract::{Description, ObjectRef};
use reeve_core::{Readiness, Rights, RightsError, SyncState};
use reeve_sandbox::{CallError, Hook, Plugin, Sandbox};
use tokio::task::spawn_blocking;

use crate::{Mode, Shared, Sidecar, crds, sidecar::locate, worker::Worker};

/// Discovery lists a new CRD's kind a moment after it is established.
const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(5);

/// All that a version is made from.
#[derive(Clone)]
pub(crate) struct Recipe {
    pub module: Arc<[u8]>,
    pub digest: String,
    pub sidecar: Sidecar,
}

impl Recipe {
    pub(crate) fn new(module: Arc<[u8]>, sidecar: Sidecar) -> Self {
        Self { digest: reeve_sandbox::digest(&module), module, sidecar }
    }
}

impl PartialEq for Recipe {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest && self.sidecar == other.sidecar
    }
}

/// Why a version does not serve, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Broken(String),
    #[error("{0}")]
    NeedsGrant(String),
    /// It loads, but could not build its index.
    #[error("{0}")]
    Unindexed(String),
}

/// A plugin's two files, as messages name them.
#[derive(Clone)]
pub struct Paths {
    pub name: String,
    pub module: String,
    pub sidecar: String,
    directory: String,
}

impl Paths {
    pub fn new(directory: &Path, name: &str) -> Self {
        let file = |extension| directory.join(format!("{name}.{extension}")).display().to_string();
        Self {
            name: name.to_owned(),
            module: file("wasm"),
            sidecar: file("yaml"),
            directory: directory.display().to_string(),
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
        Err(self
            .broken("rename it: a plugin's name is up to 63 letters and digits, with `-`, `_` and `.` between them"))
    }

    pub(crate) fn broken(&self, why: impl std::fmt::Display) -> Refusal {
        Refusal::Broken(format!("{}: {why}", self.module))
    }

    /// Compiles a module and asks it to describe itself. `text` is the sidecar's, to find lines in. Blocks.
    pub fn describe(
        &self,
        sandbox: &Sandbox,
        module: &[u8],
        sidecar: &Sidecar,
        text: &[u8],
    ) -> Result<(Plugin, Description), Refusal> {
        let module = sandbox.load(module).map_err(|error| self.broken(error))?;
        let plugin = Plugin::new(module, &sidecar.config.clone().into(), sidecar.limits.clone());
        let description = plugin.describe().result.map_err(|error| match error {
            CallError::Returned(_) => Refusal::Broken(locate(&self.sidecar, text, &error.to_string())),
            error => self.broken(format!("`describe` {error}")),
        })?;
        let (watches, has) =
            (description.objects.iter().any(|access| access.watch), |hook| plugin.hooks().contains(&hook));
        if watches && !has(Hook::Observe) {
            return Err(self.broken("it watches objects, but exports no `observe` hook"));
        }
        Ok((plugin, description))
    }

    pub(crate) fn rights(&self, description: &Description, sidecar: &Sidecar) -> Result<Rights, Refusal> {
        Rights::new(description, &sidecar.grant).map_err(|error| match error {
            RightsError::Description(_) => self.broken(error),
            RightsError::Missing(_) => {
                let Self { name, module, directory, .. } = self;
                let is_plain = directory.chars().all(|c| c.is_ascii_alphanumeric() || "/-_.".contains(c));
                let directory =
                    if is_plain { directory.clone() } else { format!("'{}'", directory.replace('\'', r"'\''")) };
                Refusal::NeedsGrant(format!(
                    "{module}: {error}. To allow that, run `reeve plugin grant {name} --plugins {directory}`"
                ))
            }
        })
    }
}

/// A version that has passed every check that needs no source.
pub(crate) struct Checked {
    recipe: Recipe,
    plugin: Plugin,
    description: Description,
    rights: Rights,
}

pub(crate) struct Version {
    pub recipe: Recipe,
    pub description: Description,
    pub hooks: Vec<Hook>,
    /// Under the secret fields known when it started.
    pub rights: Rights,
    pub worker: Worker,
}

impl Checked {
    /// Tells the engine of the fields that the plugin marks as secret.
    pub(crate) async fn new(
        engine: &Arc<Shared>,
        paths: &Paths,
        recipe: Recipe,
        text: Arc<[u8]>,
    ) -> Result<Self, Refusal> {
        let (shared, files) = (engine.clone(), paths.clone());
        let described = spawn_blocking(move || {
            Ok((files.describe(&shared.sandbox, &recipe.module, &recipe.sidecar, &text)?, recipe))
        });
        let ((plugin, description), recipe) = described.await.map_err(|error| paths.broken(error))??;
        let rights = paths.rights(&description, &recipe.sidecar)?;
        engine.secret_fields.send_if_modified(|fields| fields.merge(&rights.marked_fields()));
        Ok(Self { recipe, plugin, description, rights })
    }

    /// Installs its CRDs and starts it indexing. It writes nothing more until it is activated.
    pub(crate) async fn start(
        self,
        engine: &Arc<Shared>,
        paths: &Paths,
        waiting: impl Fn(String),
    ) -> Result<Version, Refusal> {
        let Self { recipe, plugin, description, rights } = self;
        if rights.depends_on_marks() {
            engine.describing.wait().await;
        }
        let rights = rights.with_secret_fields(&engine.secret_fields.borrow());
        let mode = recipe.sidecar.mode;
        let installed = mode == Mode::Enforce && crds::install(engine, &paths.name, &description.crds, waiting).await;

        // Or the engine would be ready, and the plugin idle, just before its own kinds appear.
        let is_own = |kind: &reeve_contract::Kind| {
            description
                .crds
                .iter()
                .any(|crd| crd["spec"]["group"] == *kind.group && crd["spec"]["names"]["kind"] == *kind.name)
        };
        let own = rights.collections().filter(|own| installed && own.kind.source == "kubernetes" && is_own(&own.kind));
        let mut own: Vec<_> = own.map(|collection| engine.hub.subscribe(collection)).collect();
        for table in &mut own {
            let is_found = table.wait_for(|table| !matches!(table.sync(), SyncState::Starting | SyncState::Absent));
            drop(tokio::time::timeout(DISCOVERY_TIMEOUT, is_found).await);
        }

        let hooks = plugin.hooks().to_vec();
        let worker =
            Worker::start(engine, &paths.name, plugin, rights.clone(), mode).map_err(|error| paths.broken(error))?;
        Ok(Version { recipe, description, hooks, rights, worker })
    }
}

impl Version {
    /// Waits until it has its index. It may fail only on objects that the serving version fails on
    /// too. With none serving, it may fail on none, and may not wait for a watch that is failing.
    pub(crate) async fn indexed(
        &self,
        paths: &Paths,
        serving: Option<&Self>,
        waiting: impl Fn(String),
    ) -> Result<(), Refusal> {
        let refuse = |why: &str| Refusal::Unindexed(format!("{}: {why}", paths.module));
        let mut reports = self.worker.report.clone();
        loop {
            let report = reports.borrow_and_update().clone();
            if !report.unobserved.is_empty() {
                let known =
                    futures::future::OptionFuture::from(serving.map(Self::unobserved)).await.unwrap_or_default();
                if let Some((_, why)) = report.unobserved.iter().find(|(object, _)| !known.contains(object)) {
                    return Err(refuse(why));
                }
            }
            match report.readiness {
                _ if report.indexed => return Ok(()),
                Readiness::Unavailable(why) if serving.is_none() => return Err(refuse(&why)),
                Readiness::Unavailable(why) => waiting(why),
                _ => {}
            }
            reports.changed().await.map_err(|_| refuse("its thread ended while it was indexing"))?;
        }
    }

    async fn unobserved(&self) -> BTreeSet<ObjectRef> {
        let mut reports = self.worker.report.clone();
        let report = reports.wait_for(|report| report.indexed).await;
        report.map(|report| report.unobserved.keys().cloned().collect()).unwrap_or_default()
    }
}
