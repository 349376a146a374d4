//! An installation in a cluster, in place of an engine on this machine.

use std::{env, ffi::OsStr, path::PathBuf};

use anyhow::{Context, Result, ensure};
use reeve_console::installation::{Error, Installation, Search};
use reeve_sources::{Kubernetes, KubernetesConfig};

use crate::{exit::UsageError, terminal::note};

/// The group of these flags, for a flag that needs or excludes them.
pub(crate) const IN_CLUSTER: &str = "in_cluster";

/// They have no variables, since `REEVE_KUBECONFIG` and `REEVE_INSTALLATION` describe an engine on this machine.
#[derive(clap::Args)]
#[group(id = IN_CLUSTER)]
pub(crate) struct ClusterFlags {
    /// The cluster [default: KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context [default: its current one]
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    pub context: Option<String>,
    /// The namespace of Reeve's pods [default: found in the cluster]
    #[arg(long, value_name = "NS", value_parser = name, help_heading = HEADING)]
    reeve_namespace: Option<String>,
    /// The installation, which is the Helm release's name [default: the only one]
    #[arg(long, value_name = "NAME", value_parser = name, help_heading = HEADING)]
    installation: Option<String>,
}

const HEADING: &str = "In a cluster (give at least one)";

fn name(text: &str) -> Result<String, &'static str> {
    let is_name = (1..=63).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    is_name.then(|| text.to_owned()).ok_or("expected a name of up to 63 letters, digits and hyphens")
}

impl ClusterFlags {
    fn are_given(&self) -> bool {
        let Self { kubeconfig, context, reeve_namespace, installation } = self;
        kubeconfig.is_some() || context.is_some() || reeve_namespace.is_some() || installation.is_some()
    }

    /// Refuses a flag that is for this machine. clap would also refuse its variable, which may be set for other commands.
    pub(crate) fn refuse(&self, flag: &str, variable: &str, value: Option<impl AsRef<OsStr>>) -> Result<()> {
        let is_given = value.is_some_and(|value| env::var_os(variable).is_none_or(|set| set != value.as_ref()));
        let why = format!("{flag} is for an engine on this machine, and can't be given with a cluster's flags");
        ensure!(!(is_given && self.are_given()), UsageError(why));
        Ok(())
    }

    pub(crate) fn kubeconfig_and_context(&self) -> (Option<PathBuf>, Option<String>) {
        (self.kubeconfig.clone(), self.context.clone())
    }

    /// Like [`ClusterFlags::find`], but a cluster need have no Reeve unless the flags name an installation.
    pub(crate) async fn find_if_installed(&self) -> Result<Option<Installation>> {
        let is_named = self.reeve_namespace.is_some() || self.installation.is_some();
        match self.find().await {
            Err(error) if !is_named && matches!(error.downcast_ref(), Some(Error::NotInstalled { .. })) => Ok(None),
            found => found,
        }
    }

    /// None if no flag was given.
    pub(crate) async fn find(&self) -> Result<Option<Installation>> {
        if !self.are_given() {
            return Ok(None);
        }
        let Self { kubeconfig, context, reeve_namespace, installation } = self;
        let config = KubernetesConfig { kubeconfig: kubeconfig.clone(), context: context.clone() };
        let cluster = Kubernetes::connect(config).await.map_err(UsageError::of)?;
        let cluster = cluster.context(UsageError("there is no kubeconfig; give --kubeconfig".into()))?;
        let search = Search { namespace: reeve_namespace.clone(), name: installation.clone() };
        let found = Installation::find(cluster, &search).await?;
        if search.namespace.is_none() {
            note(format!("found the installation {} in {}", found.accounts().installation, found.accounts().namespace));
        }
        Ok(Some(found))
    }
}
