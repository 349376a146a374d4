//! Starts one version of a plugin: its worker, and the parts through which decisions and writes call it.

use std::{sync::Arc, time::Duration};

use reeve_contract::{Description, KUBERNETES};
use reeve_core::{Rights, Table};
use reeve_sandbox::Hook;
use tokio::{sync::watch, task::spawn_blocking};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{Described, Loaded, Loader, Located, ServingSet, crds};
use crate::{
    LoadPhase, Mode, Paths, PluginConfig, PluginFiles, PluginSpec, RecordedVersion, Refusal,
    decide::{Create, Decider, Scope, Shadow},
    metered::MeteredPlugin,
    reconcile::{
        orderers::Orderer,
        worker::{Worker, WorkerFactory, WorkerOptions},
    },
    record::{Recorder, RecordingThread},
};

pub(crate) struct VersionBuilder {
    pub loader: Loader,
    pub workers: WorkerFactory,
    pub serving: ServingSet,
    pub recordings: Option<RecordingThread>,
    pub stale_after: Duration,
}

pub(crate) struct Version {
    pub spec: PluginSpec,
    pub description: Arc<Description>,
    /// Under the secret fields known when it started.
    pub rights: Rights,
    pub plugin: Arc<MeteredPlugin>,
    pub worker: Worker,
    pub decider: Option<Arc<Decider>>,
    /// Asks the decider, if the version is in shadow.
    pub shadow: Option<Arc<Shadow>>,
    pub orderer: Option<Arc<Orderer>>,
    pub outdated_crds: watch::Receiver<crds::Outdated>,
    _installing_crds: Option<AbortOnDropHandle<()>>,
}

impl VersionBuilder {
    /// For a command that loads plugins once.
    pub(crate) async fn load_files(&self, files: &PluginFiles, config: PluginConfig) -> Result<Loaded, Refusal> {
        let spec = match self.loader.locate(files, config)? {
            Located::Here(spec) => spec,
            Located::Remote(remote) => remote.pull().await?,
        };
        self.load(&files.paths, spec).await
    }

    /// Dropping the future kills the compile.
    pub(crate) async fn load(&self, paths: &Paths, spec: PluginSpec) -> Result<Loaded, Refusal> {
        let dropped = CancellationToken::new();
        let _cancel_on_drop = dropped.clone().drop_guard();
        let (loader, own_paths) = (self.loader.clone(), paths.of_version(&spec));
        let loading = spawn_blocking(move || {
            let module = loader.compile(&own_paths, &spec.module, &|| dropped.is_cancelled())?;
            Described::new(&own_paths, module, spec)?.check_grant()
        });
        let loaded = loading.await.map_err(|error| paths.refusal(LoadPhase::Compile, error))??;
        // The marks of a version in shadow must not change what other plugins see.
        if loaded.spec.config.mode == Mode::Enforce {
            self.serving.mark_secret(&loaded.rights.marked_fields());
        }
        Ok(loaded)
    }

    /// Returns the watches of the plugin's own kinds, to be held until it has started.
    pub(crate) async fn install_crds(&self, loaded: &Loaded, waiting: impl Fn(String)) -> Vec<watch::Receiver<Table>> {
        let (hub, executor) = (&self.workers.hub, self.workers.executor(&loaded.paths.name));
        let crds = &loaded.description.crds;
        if loaded.spec.config.mode != Mode::Enforce || !crds::install(hub, &executor, crds, waiting).await {
            return Vec::new();
        }
        crds::watch_own_kinds(hub, crds, &loaded.rights).await
    }

    /// Starts it indexing. It reconciles once it is activated, and its writes are made if `mode` is `Enforce`.
    pub(crate) async fn start(&self, mut loaded: Loaded, mode: Mode) -> Result<Version, Refusal> {
        if loaded.rights.depends_on_marks() {
            self.serving.describing.wait().await;
        }
        // A plugin that names no rules may get them from its policies later.
        let rules = &loaded.description.admits;
        let may_judge_cluster = rules.is_empty() || rules.iter().any(|rule| rule.domain == KUBERNETES);
        if may_judge_cluster && loaded.plugin.hooks().contains(&Hook::Admit) {
            self.serving.decisions.exemptions().start().await;
        }
        loaded.rights = loaded.rights.with_secret_fields(&self.serving.secret_fields().borrow());
        let plugin = self.metered(&loaded);
        let Loaded { paths, spec, description, rights, .. } = loaded;
        let no_thread = |error| paths.refusal(LoadPhase::Index, error);

        let options = WorkerOptions {
            name: &paths.name,
            revision: spec.revision(&rights),
            guard: spec.config.guard,
            mode,
            rules_changed: self.serving.decisions.notifier(),
        };
        let worker = self.workers.start(plugin.clone(), rights.clone(), options).map_err(no_thread)?;
        let orderer = Orderer::new(&plugin, &description, &rights).filter(|_| mode == Mode::Enforce);
        let scope = Scope::start(&spec.config.scope, |collection| self.workers.hub.subscribe(collection)).await;
        let decider = worker.published.clone().map(|published| {
            let revision = spec.revision(&rights);
            let mut decider = Decider::new(
                plugin.clone(),
                &spec.digest,
                revision,
                spec.config.mode,
                scope,
                published,
                self.stale_after,
            );
            decider.create = (mode == Mode::Enforce).then(|| self.creator(&paths.name));
            Arc::new(decider)
        });
        let shadow = match &decider {
            Some(decider) if decider.mode == Mode::Shadow => {
                Some(self.serving.decisions.shadow(&paths.name, decider.clone()).map_err(no_thread)?)
            }
            _ => None,
        };
        let description = Arc::new(description);
        let (report, outdated_crds) = watch::channel(crds::Outdated::new());
        let _installing_crds = self.keep_installing_crds(&paths.name, &description, mode, report);
        Ok(Version {
            spec,
            description,
            rights,
            plugin,
            worker,
            decider,
            shadow,
            orderer,
            outdated_crds,
            _installing_crds,
        })
    }

    /// It has an executor of its own, so that a request never waits behind the plugin's reconciles.
    fn creator(&self, name: &str) -> Create {
        let executor = Arc::new(self.workers.executor(name));
        Arc::new(move |write| {
            let executor = executor.clone();
            Box::pin(async move { executor.write(&write).await })
        })
    }

    /// With no state directory, nothing is ever written.
    fn keep_installing_crds(
        &self,
        name: &str,
        description: &Arc<Description>,
        mode: Mode,
        report: watch::Sender<crds::Outdated>,
    ) -> Option<AbortOnDropHandle<()>> {
        if mode != Mode::Enforce || description.crds.is_empty() || self.workers.state.is_none() {
            return None;
        }
        let (hub, executor, description) = (self.workers.hub.clone(), self.workers.executor(name), description.clone());
        let install = async move { crds::keep_installing(&hub, &executor, &description.crds, &report).await };
        Some(AbortOnDropHandle::new(tokio::spawn(install)))
    }

    pub(crate) fn metered(&self, Loaded { paths, spec, plugin, rights, .. }: &Loaded) -> Arc<MeteredPlugin> {
        let version = RecordedVersion {
            label: paths.label.clone(),
            digest: spec.digest.clone(),
            config: spec.config.clone(),
            plugin: plugin.clone(),
            rights: rights.clone(),
        };
        let recorder = Recorder::new(self.recordings.clone(), version, self.serving.secret_fields());
        Arc::new(MeteredPlugin::new(
            &paths.label,
            plugin.clone(),
            recorder,
            &self.workers.metrics,
            self.workers.state.is_none(),
        ))
    }
}
