//! One plugin name: which version serves it, and how a newer one takes over.

use std::{convert::Infallible, sync::Arc, time::Duration};

use futures::future::OptionFuture;
use reeve_core::{Rights, SecretFields};
use tokio::{
    sync::watch,
    task::{JoinHandle, spawn_blocking},
    time::{sleep, timeout},
};
use tokio_util::task::task_tracker::TaskTrackerToken;
use tracing::{error, info};

use crate::{
    Mode, Paths, Refusal, Shared, Sidecar,
    last_good::LastGood,
    plugin_files::Files,
    standing::{Serving, Standing},
    version::{Checked, Recipe, Version},
};

/// A refusal that may pass by itself is tried again after this long, doubling up to the second.
pub(crate) const FIRST_RETRY: Duration = Duration::from_secs(2);
pub(crate) const LAST_RETRY: Duration = Duration::from_secs(300);

pub(crate) struct Slot {
    engine: Arc<Shared>,
    paths: Paths,
    store: LastGood,
    standing: watch::Sender<Standing>,
    serving: Option<Version>,
    /// What to go back to when the newest files are refused, in this run or the next.
    last_good: Option<Recipe>,
    /// The last hand-over. Each waits for the one before, so two versions never write at once.
    handover: Option<JoinHandle<()>>,
    /// Held from start-up until the plugin's secret fields are known.
    describing: Option<TaskTrackerToken>,
}

impl Slot {
    pub(crate) fn new(engine: Arc<Shared>, store: LastGood, paths: Paths, since_start: bool) -> Self {
        let (standing, describing) = (watch::Sender::default(), since_start.then(|| engine.describing.token()));
        let slot = Self { engine, paths, store, standing, serving: None, last_good: None, handover: None, describing };
        slot.tell(|standing| standing.since_start = since_start);
        slot
    }

    pub(crate) fn standing(&self) -> watch::Receiver<Standing> {
        self.standing.subscribe()
    }

    /// Status and decisions learn of every change together.
    fn tell(&self, change: impl FnOnce(&mut Standing)) {
        self.standing.send_modify(change);
        self.engine.decisions.seat(&self.paths.name, self.standing.borrow().seat(&self.paths.name));
    }

    /// Follows the plugin's files until their sender is dropped, then lets its writes end.
    pub(crate) async fn run(mut self, mut files: watch::Receiver<Option<Files>>) {
        let (store, name) = (self.store.clone(), self.paths.name.clone());
        self.last_good = spawn_blocking(move || store.load(&name)).await.unwrap_or_default();
        loop {
            let newest = files.borrow_and_update().clone();
            tokio::select! {
                never = self.follow(newest) => match never {},
                changed = files.changed() => if changed.is_err() { break },
            }
        }
        // Its seat stays: until the process ends, a request must not find the plugin simply gone.
        self.retire(None);
        OptionFuture::from(self.handover).await;
    }

    /// It may be cancelled at any await, and leaves a whole version serving or none.
    async fn follow(&mut self, files: Option<Files>) -> Infallible {
        let (mut secret_fields, mut retry) = (self.engine.secret_fields.subscribe(), FIRST_RETRY);
        loop {
            self.take_up(files.clone()).await;
            self.describing = None;
            let may_pass = matches!(self.standing.borrow().refusal, Some(Refusal::Passing(_)));
            let is_outdated = |fields: &SecretFields| self.serving.as_ref().is_some_and(|it| it.is_outdated_by(fields));
            tokio::select! {
                Ok(()) = async { secret_fields.wait_for(is_outdated).await.map(drop) } => {}
                () = sleep(retry), if may_pass => retry = (retry * 2).min(LAST_RETRY),
            }
        }
    }

    async fn take_up(&mut self, files: Option<Files>) {
        let Some(files) = files else {
            self.tell(|standing| *standing = Standing { removed: true, ..Standing::default() });
            self.swap(None);
            self.keep(None);
            return info!(plugin = %self.paths.name, "removed; the objects that it made stay");
        };
        let (text, sidecar) = (files.sidecar_text(), self.read_sidecar(&files));
        let mut fault = sidecar.as_ref().err().cloned();
        // Part of a sidecar may parse, so `required` ends only when a version serves without it.
        let in_force = match (&sidecar, self.last_good.as_ref().map(|recipe| &recipe.sidecar)) {
            (Ok(newest), last) => last.map_or_else(|| newest.clone(), |last| last.under(newest)),
            (Err(_), Some(last)) => last.clone(),
            (Err(_), None) => Sidecar { required: files.may_be_required(), ..Sidecar::default() },
        };
        let off = in_force.mode == Mode::Off;
        self.tell(|standing| {
            (standing.removed, standing.off, standing.in_shadow) = (false, off, in_force.mode == Mode::Shadow);
            (standing.required, standing.on_error) = (in_force.required, in_force.on_error);
        });
        let newest = sidecar.and_then(|sidecar| files.recipe(&self.paths, sidecar));
        self.obey(in_force, newest.as_ref().ok()).await;
        if !off {
            fault = self.serve_newest_or_last_good(newest, text).await.err();
        }
        let required = self.last_good.as_ref().filter(|_| fault.is_none()).map(|recipe| recipe.sidecar.required);
        self.refuse(fault);
        self.tell(|standing| (standing.loaded, standing.required) = (true, required.unwrap_or(standing.required)));
    }

    fn read_sidecar(&self, files: &Files) -> Result<Sidecar, Refusal> {
        let had_settings = self.last_good.as_ref().is_some_and(|recipe| recipe.sidecar != Sidecar::default());
        if had_settings && matches!(&files.sidecar, Some(Ok(bytes)) if bytes.is_empty()) {
            let why = "it is empty, as if still being written; for the defaults, remove it or write {}";
            return Err(Refusal::Broken(format!("{}: {why}", self.paths.sidecar)));
        }
        files.sidecar(&self.paths, &self.engine.reserved_keys)
    }

    /// Puts the last good version under what the operator says now, whatever becomes of the newest
    /// module. One that has more than it now may is rebuilt or replaced, or else stopped.
    async fn obey(&mut self, sidecar: Sidecar, newest: Option<&Recipe>) {
        let Some(recipe) = self.last_good.clone().map(|recipe| Recipe { sidecar, ..recipe }) else { return };
        self.keep(Some(recipe.clone()));
        let Some(serving) = &self.serving else { return };
        let (mode, has_too_much) = (recipe.sidecar.mode, self.has_too_much(serving, &recipe.sidecar));
        let refusal = match self.paths.rights(&serving.description, &recipe.sidecar) {
            _ if mode == Mode::Off => None,
            // The right may have been withdrawn because the next version has no need of it. Then there must be no gap.
            Err(refusal) => match newest.filter(|newest| mode == Mode::Enforce && **newest != recipe) {
                Some(next) => {
                    match timeout(self.engine.stale_after, self.serve(next.clone(), Arc::default(), false)).await {
                        Ok(Ok(())) => return,
                        _ => Some(refusal),
                    }
                }
                None => Some(refusal),
            },
            Ok(_) if !has_too_much => return,
            // Aside, so that no request fails; but not for longer than a stale view is borne.
            Ok(_) => match timeout(self.engine.stale_after, self.serve(recipe, Arc::default(), false)).await {
                Ok(Ok(())) => return,
                Ok(Err(refusal)) => Some(refusal),
                Err(_) => {
                    Some(Refusal::Passing(format!("{}: it is slow to start under its new rights", self.paths.module)))
                }
            },
        };
        // The refusal comes first, so that a `required` plugin is never just absent.
        self.refuse(refusal);
        self.swap(None);
        info!(plugin = %self.paths.name, "stopped, as it may not go on as it was; the objects that it made stay");
    }

    fn has_too_much(&self, serving: &Version, sidecar: &Sidecar) -> bool {
        (serving.recipe.sidecar.mode == Mode::Enforce && sidecar.mode != Mode::Enforce)
            || !self.rights_under(serving, sidecar).is_some_and(|rights| rights.include(&serving.rights))
    }

    fn rights_under(&self, serving: &Version, sidecar: &Sidecar) -> Option<Rights> {
        Some(
            self.paths
                .rights(&serving.description, sidecar)
                .ok()?
                .with_secret_fields(&self.engine.secret_fields.borrow()),
        )
    }

    async fn serve_newest_or_last_good(
        &mut self,
        newest: Result<Recipe, Refusal>,
        text: Arc<[u8]>,
    ) -> Result<(), Refusal> {
        let fallback = self.last_good.clone().filter(|recipe| newest.as_ref() != Ok(recipe));
        let was_serving = self.serving.is_some();
        let result = match newest.clone() {
            Ok(recipe) => self.serve(recipe, text.clone(), fallback.is_some()).await,
            Err(refusal) => Err(refusal),
        };
        let (Err(refusal), Some(recipe)) = (&result, fallback) else { return result };
        self.refuse(Some(refusal.clone()));
        if let Err(refusal) = self.serve(recipe, Arc::default(), false).await {
            error!(plugin = %self.paths.name, "its last good version can't start under this sidecar: {refusal}");
        }
        match refusal {
            // Now there is a version to compare it with, and to serve while it waits.
            Refusal::Passing(_) if !was_serving => self.serve(newest?, text, false).await,
            _ => result,
        }
    }

    async fn serve(&mut self, recipe: Recipe, text: Arc<[u8]>, has_fallback: bool) -> Result<(), Refusal> {
        if self.serving.as_ref().is_some_and(|serving| self.would_be_the_same(serving, &recipe)) {
            self.keep(Some(recipe));
            return Ok(());
        }
        let mode = recipe.sidecar.mode;
        let checked = Checked::new(&self.engine, &self.paths, recipe, text).await?;
        self.describing = None;
        let waiting = |why: String| {
            let why = format!("{}: it waits to start: {why}", self.paths.module);
            self.tell(|standing| standing.waiting = Some(why));
        };
        self.tell(|standing| standing.hooks = Some(checked.hooks().to_vec()));
        // With nothing to protect, it serves at once and is idle until it has its index. But a decider
        // with no index refuses every request, which only at start-up is better than its absence.
        let would_refuse = checked.decides() && !self.standing.borrow().is_starting();
        let own_kinds = checked.install_crds(&self.engine, &self.paths.name, waiting).await;
        let version = checked.start(&self.engine, &self.paths, mode).await?;
        drop(own_kinds);
        if self.serving.is_some() || has_fallback || would_refuse {
            let may_wait = self.serving.is_some() || !has_fallback;
            version.indexed(&self.paths, self.serving.as_ref(), may_wait.then_some(waiting)).await?;
        }
        info!(plugin = %self.paths.name, version = %version.description.version, digest = %version.recipe.digest, "serving");
        self.engine.metrics.count_load(&self.paths.name, true);
        let recipe = version.recipe.clone();
        self.swap(Some(version));
        self.keep(Some(recipe));
        Ok(())
    }

    /// A comment, or a grant of something that it does not ask for, is no reason to build it again.
    fn would_be_the_same(&self, serving: &Version, recipe: &Recipe) -> bool {
        let Recipe { digest, sidecar: old, .. } = &serving.recipe;
        *digest == recipe.digest
            && (old.mode, &old.config, &old.limits, old.guard)
                == (recipe.sidecar.mode, &recipe.sidecar.config, &recipe.sidecar.limits, recipe.sidecar.guard)
            && self.rights_under(serving, &recipe.sidecar).as_ref() == Some(&serving.rights)
    }

    fn swap(&mut self, next: Option<Version>) {
        self.tell(|standing| (standing.serving, standing.waiting) = (next.as_ref().map(Serving::of), None));
        self.engine.seat_orderer(&self.paths.name, next.as_ref().and_then(|version| version.orderer.clone()));
        self.retire(next);
    }

    /// The old version makes no call from here on, and the new one writes once the old one's writes are in the view.
    fn retire(&mut self, next: Option<Version>) {
        let activate = next.as_ref().map(|version| version.worker.activator());
        let retiring = std::mem::replace(&mut self.serving, next).map(|old| old.worker.retire());
        let earlier = self.handover.take();
        self.handover = Some(tokio::spawn(async move {
            OptionFuture::from(earlier).await;
            let handover = OptionFuture::from(retiring).await.unwrap_or_default();
            if let Some(activate) = activate {
                activate(handover);
            }
        }));
    }

    /// Writes before it returns, so that saves land in order and none is lost to a cancellation.
    fn keep(&mut self, recipe: Option<Recipe>) {
        if recipe != self.last_good {
            tokio::task::block_in_place(|| match &recipe {
                Some(recipe) => self.store.save(&self.paths.name, recipe),
                None => self.store.forget(&self.paths.name),
            });
            self.last_good = recipe;
        }
    }

    fn refuse(&mut self, refusal: Option<Refusal>) {
        if let Some(refusal) =
            refusal.as_ref().filter(|refusal| self.standing.borrow().refusal.as_ref() != Some(refusal))
        {
            let serving = self.serving.as_ref().map(|serving| tracing::field::display(&serving.recipe.digest));
            error!(plugin = %self.paths.name, serving, "refused: {refusal}");
            self.engine.metrics.count_load(&self.paths.name, false);
        }
        self.tell(|standing| (standing.refusal, standing.waiting) = (refusal, None));
    }
}
