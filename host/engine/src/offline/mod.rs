//! Plugins loaded for one command. They may see their sources, and never write.

mod admission;
mod alone;
mod plan;
mod policy_needs;

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use reeve_contract::KUBERNETES;
use reeve_core::{Handover, Readiness};
use reeve_sandbox::Hook;

pub use self::{
    admission::{Admitter, ExtraGrant},
    plan::Plan,
};
use crate::{
    Decisions, Environment, LoadPhase, Loaded, Mode, Orderers, PluginConfig, PluginFiles, Refusal,
    decide::ChainEntry,
    plugins::load::{Version, VersionBuilder},
    reconcile::orderers::Orderer,
};

/// How long a command waits for a plugin's units to have run.
const UNITS_TIMEOUT: Duration = Duration::from_secs(2);

pub struct OfflineEngine {
    builder: Arc<VersionBuilder>,
    /// With their labels.
    versions: Vec<(String, Version)>,
    runs_units: bool,
}

impl OfflineEngine {
    pub fn new(environment: Environment) -> Self {
        let builder = environment.into_builder(None, None);
        builder.serving.describing.close();
        Self { builder, versions: Vec::new(), runs_units: true }
    }

    /// For a command that needs neither plans nor what units report.
    #[must_use]
    pub fn without_units(self) -> Self {
        Self { runs_units: false, ..self }
    }

    /// Starts the plugins that have this hook. One that would be refused is an error, since it might have
    /// changed the answer.
    pub async fn start_all(&mut self, plugins: &[PluginFiles], hook: Hook) -> Result<(), Refusal> {
        // All are described before any starts, so that each knows the others' secret fields.
        let mut all = Vec::new();
        for files in plugins {
            all.extend(self.load_unless_off(files).await?);
        }
        for loaded in all {
            self.start(loaded, hook).await?;
        }
        Ok(())
    }

    /// Starts one plugin or candidate if it has this hook, even if it is off. The `others` only mark their
    /// secret fields, as they would in the engine, so one that does not load is passed over.
    pub async fn start_one(&mut self, chosen: &PluginFiles, others: &[PluginFiles], hook: Hook) -> Result<(), Refusal> {
        let config = PluginConfig { mode: Mode::Enforce, ..self.builder.loader.config(chosen)? };
        let loaded = self.builder.load_files(chosen, config).await?;
        for files in others {
            drop(self.load_unless_off(files).await);
        }
        self.start(loaded, hook).await
    }

    /// Like [`OfflineEngine::start_one`], for a module file that takes the place of any that its config names.
    pub async fn start_file(&mut self, files: &PluginFiles, hook: Hook) -> Result<(), Refusal> {
        let config = PluginConfig { mode: Mode::Enforce, module: None, ..self.builder.loader.config(files)? };
        let loaded = self.builder.load_files(files, config).await?;
        self.start(loaded, hook).await
    }

    /// The plugins that order a command's own writes, which takes no grant. One that does not load is an
    /// error, since it might have changed the order. Blocks.
    pub fn orderers(self, plugins: &[PluginFiles]) -> Result<Orderers, Refusal> {
        let VersionBuilder { loader, serving, .. } = &*self.builder;
        for files in plugins {
            let mut config = loader.config(files)?;
            if config.mode == Mode::Off {
                continue;
            }
            config.grant.order.push(KUBERNETES.into());
            let described = loader.describe(&files.paths, loader.spec(files, config)?)?;
            let orders = !described.description.orders.is_empty();
            let loaded = match described.check_grant() {
                Err(refusal) if refusal.phase == LoadPhase::Grant && !orders => continue,
                loaded => loaded?,
            };
            if loaded.spec.config.mode == Mode::Enforce {
                serving.mark_secret(&loaded.rights.marked_fields());
                let orderer = Orderer::new(&self.builder.metered(&loaded), &loaded.description, &loaded.rights);
                serving.set(&loaded.paths.name, None, orderer);
            }
        }
        Ok(serving.orderers().borrow().clone())
    }

    async fn load_unless_off(&self, files: &PluginFiles) -> Result<Option<Loaded>, Refusal> {
        let config = self.builder.loader.config(files)?;
        if config.mode == Mode::Off {
            return Ok(None);
        }
        self.builder.load_files(files, config).await.map(Some)
    }

    async fn start(&mut self, loaded: Loaded, hook: Hook) -> Result<(), Refusal> {
        if !loaded.plugin.hooks().contains(&hook) {
            return Ok(());
        }
        let paths = loaded.paths.clone();
        let version = self.builder.start(loaded, Mode::Shadow).await?;
        // Its units run, since they are where it reports odd objects, but their writes are not made.
        if self.runs_units {
            version.worker.activator()(Handover::default());
        }
        let mut reports = version.worker.report.clone();
        let ended = reports.wait_for(|report| report.indexed || matches!(report.readiness, Readiness::Unavailable(_)));
        let readiness = ended.await.map_err(|error| paths.refusal(LoadPhase::Index, error))?.readiness.clone();
        if let Readiness::Unavailable(why) = readiness {
            return Err(Refusal::new(LoadPhase::Index, format!("{}: {why}", paths.name)).transient_if(true));
        }
        let entry = version.decider.clone().map(|decider| ChainEntry::Deciding(decider, version.spec.config.on_error));
        self.builder.serving.set(&paths.name, entry, None);
        self.versions.push((paths.label, version));
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.versions.is_empty()
    }

    pub fn decisions(&self) -> &Decisions {
        &self.builder.serving.decisions
    }

    /// What each would write, given this long in all to find out.
    pub async fn plans(&self, time: Duration) -> Vec<Plan> {
        let deadline = tokio::time::Instant::now() + time;
        join_all(
            self.versions.iter().map(|(label, version)| Plan::of(&self.builder.workers.hub, label, version, deadline)),
        )
        .await
    }

    /// Such as files that do not parse.
    pub fn problems_of_sources(&self) -> Vec<String> {
        self.builder.workers.hub.status().into_iter().flat_map(|source| source.problems).collect()
    }

    /// What the sources and the plugins have to report, such as malformed rules.
    pub async fn problems(&self) -> Vec<String> {
        let mut problems = self.problems_of_sources();
        for (name, version) in &self.versions {
            let mut reports = version.worker.report.clone();
            drop(tokio::time::timeout(UNITS_TIMEOUT, reports.wait_for(|report| report.progress.pending == 0)).await);
            let report = reports.borrow();
            // The progress has only the first few.
            let mut own = report.progress.problems.clone();
            let of_policies = report
                .policy_problems
                .iter()
                .chain(&report.policy_warnings)
                .map(|(object, why)| format!("{object}: {why}"));
            own.extend(of_policies.filter(|problem| !report.progress.problems.contains(problem)));
            problems.extend(own.iter().map(|problem| format!("{name}: {problem}")));
        }
        problems.extend(self.decisions().exemptions().problems());
        problems
    }
}
