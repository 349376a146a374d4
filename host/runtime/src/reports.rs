//! Turns `--reports` into the task that keeps the reports.

use std::sync::Arc;

use reeve_engine::Engine;
use reeve_reports::Options;
use reeve_sources::Kubernetes;
use tokio::task::JoinSet;

use crate::{
    election,
    settings::{Settings, SettingsError},
};

/// Settings that have been checked, before anything is started.
pub(crate) struct Reports(Arc<Kubernetes>, Options);

impl Reports {
    /// None if there are to be no reports.
    pub(crate) fn of(settings: &Settings, cluster: Option<Arc<Kubernetes>>) -> Result<Option<Self>, SettingsError> {
        if !settings.keeps_reports() {
            return Ok(None);
        }
        let cluster = cluster.ok_or(SettingsError::Combination("--reports needs a cluster; give --kubeconfig"))?;
        let installation = election::object_name(settings, "with --reports it names the reports")?.to_owned();
        Ok(Some(Self(cluster, Options { installation, owner: settings.reports_owner.clone() })))
    }

    /// The reports are kept until the result is dropped.
    pub(crate) fn keep(self, engine: &Arc<Engine>) -> JoinSet<()> {
        JoinSet::from_iter([reeve_reports::keep(engine.clone(), self.0, self.1)])
    }
}
