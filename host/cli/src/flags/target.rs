//! What `can-i`, `who-can`, `audit` and `plan` share: plugins over a cluster or over files.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Result, bail, ensure};
use reeve_engine::{OfflineEngine, Sources};
use reeve_queries::{Audit, ManifestUse, Target};
use reeve_runtime::settings::{ConfigFile, Settings, user_cache};
use reeve_sandbox::Hook;
use reeve_sources::Files;

use crate::{bundled, exit::UsageError, terminal::note};

#[derive(clap::Args)]
#[command(next_help_heading = "Where to look")]
pub(crate) struct TargetFlags {
    /// Work offline on these manifests: a file, a folder, or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "PATH", conflicts_with_all = ["kubeconfig", "context", "etcd"])]
    files: Vec<PathBuf>,
    /// The cluster [default: KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context [default: its current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The etcd cluster; its other settings come from reeve.yaml and REEVE_ETCD_* variables
    #[arg(long, value_name = "URL")]
    etcd: Option<String>,
    /// The plugins to ask [default: plugins, or else the bundled kube-rbac]
    #[arg(long, value_name = "DIR")]
    plugins: Option<PathBuf>,
    /// The source `files` [default: policies; offline, none]
    #[arg(long, value_name = "DIR")]
    policies: Option<PathBuf>,
    #[command(flatten)]
    file: ConfigFile,
}

impl TargetFlags {
    pub(crate) fn settings(&self) -> Result<Settings> {
        let Self { kubeconfig, context, etcd, plugins, policies, .. } = self;
        for (flag, folder) in [("--plugins", plugins), ("--policies", policies)] {
            if let Some(folder) = folder.as_ref().filter(|folder| !folder.is_dir()) {
                bail!(UsageError(format!("there is no directory {} ({flag})", folder.display())));
            }
        }
        let (kubeconfig, context, etcd) = (kubeconfig.clone(), context.clone(), etcd.clone());
        let (plugins, policies) = (plugins.clone(), policies.clone());
        Ok(self.file.under(Settings { kubeconfig, context, etcd, plugins, policies, ..Settings::default() })?)
    }

    /// Manifests that name no namespace are in `namespace`.
    pub(crate) async fn target(
        &self,
        settings: &Settings,
        namespace: &str,
        manifest_use: ManifestUse,
    ) -> Result<Target> {
        if self.files.is_empty() {
            return servers(settings, manifest_use).await;
        }
        let mut target = Target::of_files(&self.files, namespace, manifest_use, note)?;
        if let Some(folder) = self.policies.clone() {
            target.sources.insert("files".into(), Arc::new(Files::new(folder, None)));
        }
        Ok(target)
    }

    pub(crate) fn names_plugins(&self) -> bool {
        self.plugins.is_some()
    }

    /// Only a flag brings a cluster into a check of files, so that the check is the same on every machine.
    pub(crate) fn is_offline(&self) -> bool {
        !self.files.is_empty() && self.kubeconfig.is_none() && self.context.is_none()
    }

    pub(crate) async fn audit(&self, settings: &Settings, namespace: Option<String>) -> Result<Audit> {
        let mut target = Target::of_servers(Sources::new(), None);
        if !self.is_offline() {
            target = servers(settings, ManifestUse::AsRequests).await?;
        } else if let Some(folder) =
            settings.policies.clone().or(Some("policies".into()).filter(|it: &PathBuf| it.exists()))
        {
            target.sources.insert("files".into(), Arc::new(Files::new(folder, None)));
        }
        Ok(Audit::open(target, &self.files, namespace).await?)
    }

    /// Loads the plugins that authorize.
    pub(crate) async fn authorizers(self) -> Result<(Target, OfflineEngine)> {
        let settings = self.settings()?;
        let mut target = self.target(&settings, "default", ManifestUse::Together).await?;
        target.discover().await?;

        let mut engine = OfflineEngine::new(settings.environment(target.sources.clone(), user_cache())?);
        if settings.plugins().is_dir() {
            engine.start_all(&settings.directory(settings.plugins()).plugins()?, Hook::Authorize).await?;
        }
        if engine.is_empty() {
            let none = format!("no plugin in {} has the `authorize` hook", settings.plugins().display());
            ensure!(!self.names_plugins(), UsageError(none));
            engine.start_one(&bundled::KUBE_RBAC.files(), &[], Hook::Authorize).await?;
        }
        engine.problems().await.iter().for_each(note);
        Ok((target, engine))
    }
}

async fn servers(settings: &Settings, manifest_use: ManifestUse) -> Result<Target> {
    let configured = reeve_runtime::open_sources(settings, None, None).await?;
    let cluster = configured.cluster();
    let is_enough = cluster.is_some() || (manifest_use == ManifestUse::AsStored && configured.etcd.is_some());
    ensure!(is_enough, UsageError("there is no kubeconfig; give --kubeconfig, or -f to work offline".into()));
    Ok(Target::of_servers(configured.sources, cluster))
}
