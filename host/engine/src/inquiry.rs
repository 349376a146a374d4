//! Deciding plugins, loaded for one command. They see their sources, and never write.

use std::{path::Path, sync::Arc, time::Duration};

use reeve_core::{Handover, Readiness};
use reeve_sandbox::Hook;

use crate::{
    Decisions, Environment, Mode, Paths, Refusal, Shared, StartError,
    decisions::Seat,
    directory::Files,
    version::{Checked, Version},
};

/// How long a command waits for a plugin's units to have run.
const UNITS_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Inquiry {
    engine: Arc<Shared>,
    versions: Vec<(String, Version)>,
}

impl Inquiry {
    pub fn new(environment: Environment) -> Result<Self, StartError> {
        let engine = Shared::new(environment, None)?;
        engine.describing.close();
        Ok(Self { engine, versions: Vec::new() })
    }

    /// Loads the plugins that have this hook. One that would be refused is an error, since it
    /// might have changed the answer.
    pub async fn load_directory(&mut self, directory: &Path, hook: Hook) -> Result<(), Refusal> {
        let found = self.engine.directory(directory).plugins();
        let found = found.map_err(|error| Refusal::Broken(error.to_string()))?;
        self.load(found.into_iter().map(|(name, files)| (Paths::new(directory, &name), files)).collect(), hook).await
    }

    /// Loads a plugin that is in no directory.
    pub async fn load_one(&mut self, name: &str, module: &[u8], sidecar: &str, hook: Hook) -> Result<(), Refusal> {
        let files = Files { module: Ok(module.into()), sidecar: Some(Ok(sidecar.as_bytes().into())) };
        self.load(vec![(Paths::new(Path::new(""), name), files)], hook).await
    }

    async fn load(&mut self, plugins: Vec<(Paths, Files)>, hook: Hook) -> Result<(), Refusal> {
        // All are described before any starts, so that each knows the others' secret fields.
        let mut checked = Vec::new();
        for (paths, files) in plugins {
            let sidecar = files.sidecar(&paths, &self.engine.reserved_keys)?;
            if sidecar.mode != Mode::Off {
                let on_error = sidecar.on_error;
                let recipe = files.recipe(&paths, sidecar)?;
                checked.push((
                    Checked::new(&self.engine, &paths, recipe, files.sidecar_text()).await?,
                    paths,
                    on_error,
                ));
            }
        }
        for (checked, paths, on_error) in checked.into_iter().filter(|(checked, ..)| checked.hooks().contains(&hook)) {
            let version = checked.start(&self.engine, &paths, Mode::Shadow).await?;
            // Its units run, since they are where it reports odd objects, but their writes are not made.
            version.worker.activator()(Handover::default());
            let mut reports = version.worker.report.clone();
            let has_ended =
                reports.wait_for(|report| report.indexed || matches!(report.readiness, Readiness::Unavailable(_)));
            if let Readiness::Unavailable(why) = has_ended.await.map_err(|error| paths.broken(error))?.readiness.clone()
            {
                return Err(Refusal::Passing(format!("{}: {why}", paths.name)));
            }
            self.engine
                .decisions
                .seat(&paths.name, version.decider.clone().map(|decider| Seat::Taken(decider, on_error)));
            self.versions.push((paths.name, version));
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.versions.is_empty()
    }

    pub fn decisions(&self) -> &Decisions {
        &self.engine.decisions
    }

    /// What the sources and the plugins have to report, such as files that do not parse and malformed rules.
    pub async fn problems(&self) -> Vec<String> {
        let mut problems: Vec<_> = self.engine.hub.status().into_iter().flat_map(|source| source.problems).collect();
        for (name, version) in &self.versions {
            let mut reports = version.worker.report.clone();
            drop(tokio::time::timeout(UNITS_TIMEOUT, reports.wait_for(|report| report.progress.pending == 0)).await);
            problems.extend(reports.borrow().progress.problems.iter().map(|problem| format!("{name}: {problem}")));
        }
        problems
    }
}
