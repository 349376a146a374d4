//! The stored policies whose needs `plugin grant` and `rbac` work out.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use anyhow::{Result, ensure};
use reeve_contract::{Extended, Extension};
use reeve_core::{Grant, Rights, RightsError};
use reeve_engine::{Described, OfflineEngine, Sources};
use reeve_runtime::settings::{Settings, user_cache};
use reeve_sources::{Files, Kubernetes, ResourceType, StaticSource};
use tokio::runtime::Handle;

use crate::{exit::UsageError, terminal::note};

#[derive(clap::Args)]
#[command(next_help_heading = "Stored policies")]
pub(crate) struct PolicyFlags {
    /// Also cover what the policies in this directory need
    #[arg(long, value_name = "DIR")]
    policies: Option<PathBuf>,
    /// Also cover what the policies in this cluster need
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The same, for this context of the kubeconfig
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

/// Its methods block.
pub(crate) struct Policies {
    sources: Sources,
    cluster: Option<Arc<Kubernetes>>,
}

impl PolicyFlags {
    /// Unless a flag names policies, takes those that `reeve run` would read from files.
    pub(crate) fn or_the_directory(mut self, settings: &Settings) -> Self {
        if self.policies.is_none() && !self.names_a_cluster() {
            self.policies = Some(settings.policies.clone().unwrap_or("policies".into())).filter(|it| it.is_dir());
        }
        self
    }

    /// None if no flag names any. Only a flag brings in a cluster, so that the result is the same on every machine.
    pub(crate) fn open(self, settings: &Settings) -> Result<Option<Policies>> {
        let mut policies = Policies { sources: StaticSource::in_place_of_a_cluster(BTreeMap::new()), cluster: None };
        if self.names_a_cluster() {
            let kubeconfig = self.kubeconfig.or(settings.kubeconfig.clone());
            let settings = Settings { kubeconfig, context: self.context, ..Settings::default() };
            let configured = Handle::current().block_on(reeve_runtime::open_sources(&settings, None, None))?;
            policies = Policies { cluster: configured.cluster(), sources: configured.sources };
            ensure!(policies.cluster.is_some(), UsageError("there is no kubeconfig; give --kubeconfig".into()));
        } else if self.policies.is_none() {
            return Ok(None);
        }
        if let Some(folder) = self.policies {
            ensure!(folder.is_dir(), UsageError(format!("there is no directory {} (--policies)", folder.display())));
            policies.sources.insert("files".into(), Arc::new(Files::new(folder, None)));
        }
        Ok(Some(policies))
    }

    fn names_a_cluster(&self) -> bool {
        self.kubeconfig.is_some() || self.context.is_some()
    }
}

impl Policies {
    /// What the policies need beyond the plugin's grant and description. A policy that can't be read is named.
    pub(crate) fn beyond_grant(&self, described: &Described, settings: &Settings) -> Result<Grant> {
        let Described { paths, spec, plugin, description } = described;
        if !description.extends.contains(&Extended::Objects) {
            return Ok(Grant::default());
        }
        let mut spec = spec.clone();
        if let Err(RightsError::Missing(missing)) = Rights::new(description, &spec.config.grant) {
            spec.config.grant.extend(*missing);
        }
        let (paths, plugin, description) = (paths.clone(), plugin.clone(), description.clone());
        let loaded = Described { paths, spec, plugin, description }.check_grant()?;
        let rights = loaded.rights.clone();
        let mut engine = OfflineEngine::new(settings.environment(self.sources.clone(), user_cache())?);
        let extension: Extension = Handle::current().block_on(engine.extension_of(loaded))?;
        engine.problems_of_sources().iter().for_each(note);
        let problems = engine.policy_problems();
        problems.iter().chain(&extension.warnings).for_each(|(policy, why)| note(format!("{policy}: {why}")));
        Ok(rights.lacking_for(&extension)?)
    }

    /// The cluster's kinds, if there is a cluster.
    pub(crate) fn resource_types(&self) -> Result<Vec<ResourceType>> {
        let Some(cluster) = &self.cluster else { return Ok(Vec::new()) };
        let groups = Handle::current().block_on(cluster.resource_types())?;
        Ok(groups.into_iter().filter_map(|(_, types)| types.ok()).flatten().collect())
    }
}
