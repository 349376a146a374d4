//! Starts one version by itself, for a backtest.

use reeve_core::SecretFields;
use reeve_sandbox::Hook;

use super::OfflineEngine;
use crate::{Loaded, OfflineDecider, RecordedVersion, Refusal};

impl OfflineEngine {
    /// None if it neither admits nor authorizes. `marked` are the fields that other plugins mark as secret.
    pub async fn start_alone(
        &mut self,
        mut loaded: Loaded,
        marked: &SecretFields,
    ) -> Result<Option<OfflineDecider>, Refusal> {
        // Exemptions name the plugin, and a candidate will have its name.
        loaded.paths.label.clone_from(&loaded.paths.name);
        self.builder.serving.mark_secret(marked);
        let Loaded { paths, spec, plugin, .. } = loaded.clone();
        let hook = if plugin.hooks().contains(&Hook::Admit) { Hook::Admit } else { Hook::Authorize };
        let started = self.versions.len();
        self.start(loaded, hook).await?;
        let decider =
            self.versions.get(started).and_then(|(_, version)| Some((version.decider.clone()?, &version.rights)));
        Ok(decider.map(|(decider, rights)| {
            let (label, digest, config, rights) = (paths.label, spec.digest, spec.config, rights.clone());
            OfflineDecider::new(
                self.decisions().chain(),
                decider,
                RecordedVersion { label, digest, config, plugin, rights },
            )
        }))
    }
}
