//! A version on trial: it runs in shadow beside the one that serves, and nothing waits for it.

use std::{convert::Infallible, sync::Arc};

use reeve_core::{Handover, Readiness, SecretFields};
use tokio::{sync::watch, time::sleep};
use tracing::{info, warn};

use crate::{
    Mode, Paths, Refusal, Shared, Sidecar,
    decisions::Seat,
    plugin_files::Files,
    slot::{FIRST_RETRY, LAST_RETRY},
    standing::{Serving, Standing},
    version::{Checked, Version},
};

/// Dropping it stops the version.
pub(crate) struct Candidate {
    engine: Arc<Shared>,
    paths: Paths,
    standing: watch::Sender<Standing>,
}

impl Candidate {
    /// Follows the files until their sender is dropped.
    pub(crate) async fn run(
        engine: Arc<Shared>,
        mut files: watch::Receiver<Option<(Paths, Files)>>,
        standing: watch::Sender<Standing>,
    ) {
        loop {
            let newest = files.borrow_and_update().clone();
            standing.send_replace(Standing { removed: newest.is_none(), ..Standing::default() });
            let follow = async {
                let Some((paths, files)) = newest else { return std::future::pending().await };
                Self { engine: engine.clone(), paths, standing: standing.clone() }.follow(&files).await
            };
            tokio::select! {
                never = follow => match never {},
                changed = files.changed() => if changed.is_err() { return },
            }
        }
    }

    async fn follow(&self, files: &Files) -> Infallible {
        let (mut secret_fields, mut retry) = (self.engine.secret_fields.subscribe(), FIRST_RETRY);
        loop {
            let started = self.start(files).await;
            let (version, refusal) = (started.as_ref().ok().and_then(Option::as_ref), started.as_ref().err());
            if let Some(refusal) = refusal {
                warn!(plugin = %self.paths.label, "refused: {refusal}");
            }
            let (serving, off) = (version.map(Serving::of), matches!(started, Ok(None)));
            self.standing.send_replace(Standing { serving, off, refusal: refusal.cloned(), ..Standing::default() });
            let shadow = version.and_then(|version| version.shadow.clone());
            self.engine.decisions.seat(&self.paths.label, shadow.map(Seat::Shadow));
            let is_outdated = |fields: &SecretFields| version.is_some_and(|version| version.is_outdated_by(fields));
            tokio::select! {
                Ok(()) = async { secret_fields.wait_for(is_outdated).await.map(drop) } => {}
                () = sleep(retry), if matches!(refusal, Some(Refusal::Passing(_))) => retry = (retry * 2).min(LAST_RETRY),
            }
            self.engine.decisions.seat(&self.paths.label, None);
            self.standing.send_modify(|standing| standing.serving = None);
        }
    }

    /// None if its sidecar turns it off.
    async fn start(&self, files: &Files) -> Result<Option<Version>, Refusal> {
        let Self { engine, paths, .. } = self;
        let sidecar = files.sidecar(paths, &engine.reserved_keys)?;
        if sidecar.mode == Mode::Off {
            return Ok(None);
        }
        let recipe = files.recipe(paths, Sidecar { mode: Mode::Shadow, ..sidecar })?;
        let checked = Checked::new(engine, paths, recipe, files.sidecar_text()).await?;
        let version = checked.start(engine, paths, Mode::Shadow).await?;
        let waiting = |why| self.standing.send_modify(|standing| standing.waiting = Some(why));
        version.worker.activator()(Handover::default());
        // An object that it fails on is one more difference to show, and no reason to refuse it.
        let mut reports = version.worker.report.clone();
        let is_indexed = reports.wait_for(|report| {
            if let Readiness::Unavailable(why) = &report.readiness {
                waiting(why.clone());
            }
            report.indexed
        });
        is_indexed.await.map(drop).map_err(|_| paths.broken("its thread ended while it was indexing"))?;
        info!(plugin = %paths.label, version = %version.description.version, digest = %version.recipe.digest, "in shadow");
        Ok(Some(version))
    }
}

impl Drop for Candidate {
    fn drop(&mut self) {
        self.engine.decisions.seat(&self.paths.label, None);
    }
}
