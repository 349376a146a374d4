//! One plugin name: which version serves it, and how a newer one takes over.

use std::sync::Arc;

use futures::future::OptionFuture;
use tokio::{
    sync::watch,
    task::{JoinHandle, spawn_blocking},
};
use tokio_util::task::task_tracker::TaskTrackerToken;
use tracing::{error, info};

use crate::{
    Mode, Shared, Sidecar,
    directory::Files,
    status::{Serving, Standing},
    version::{Checked, Paths, Recipe, Refusal, Version},
};

pub(crate) struct Slot {
    engine: Arc<Shared>,
    paths: Paths,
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
    pub(crate) fn new(
        engine: Arc<Shared>,
        paths: Paths,
        standing: watch::Sender<Standing>,
        describing: Option<TaskTrackerToken>,
    ) -> Self {
        Self { engine, paths, standing, serving: None, last_good: None, handover: None, describing }
    }

    /// Follows the plugin's files until their sender is dropped, then lets its writes end.
    pub(crate) async fn run(mut self, mut files: watch::Receiver<Option<Files>>) {
        let (store, name) = (self.engine.last_good.clone(), self.paths.name.clone());
        self.last_good = spawn_blocking(move || store.load(&name)).await.unwrap_or_default();
        let mut secret_fields = self.engine.secret_fields.subscribe();
        loop {
            let newest = files.borrow_and_update().clone();
            let follow = async {
                self.follow(newest).await;
                self.describing = None;
                // A field that another plugin marks must be masked in all that this one has indexed.
                while !self.serving.as_ref().is_some_and(|serving| self.is_outdated(serving)) {
                    drop(secret_fields.changed().await);
                }
            };
            tokio::select! {
                () = follow => {}
                changed = files.changed() => if changed.is_err() { break },
            }
        }
        self.swap(None);
        OptionFuture::from(self.handover).await;
    }

    /// It may be cancelled at any await, and leaves a whole version serving or none.
    async fn follow(&mut self, files: Option<Files>) {
        let Some(files) = files else {
            self.swap(None);
            self.keep(None);
            self.standing.send_replace(Standing { removed: true, ..Standing::default() });
            return info!(plugin = %self.paths.name, "removed; the objects that it made stay");
        };
        self.standing.send_modify(|standing| standing.removed = false);
        let text = files.sidecar.clone().and_then(Result::ok).unwrap_or_default();
        let sidecar = self.read_sidecar(&files);
        let mut fault = sidecar.as_ref().err().cloned();
        if let Ok(sidecar) = &sidecar {
            self.obey(sidecar);
        }
        let last = self.last_good.as_ref().map(|recipe| &recipe.sidecar);
        let (required, off) =
            sidecar.as_ref().ok().or(last).map_or((false, false), |now| (now.required, now.mode == Mode::Off));
        self.standing.send_modify(|standing| (standing.required, standing.off) = (required, off));

        if !off {
            let newest = sidecar.and_then(|sidecar| self.read_module(&files, sidecar));
            fault = self.serve_newest_or_last_good(newest, text).await.err();
        }
        self.refuse(fault);
        self.standing.send_modify(|standing| standing.loaded = true);
    }

    fn read_sidecar(&self, files: &Files) -> Result<Sidecar, Refusal> {
        let file = &self.paths.sidecar;
        let had_settings = self.last_good.as_ref().is_some_and(|recipe| recipe.sidecar != Sidecar::default());
        let sidecar = match &files.sidecar {
            None => Ok(Sidecar::default()),
            Some(Err(why)) => Err(format!("{file}: {why}")),
            Some(Ok(bytes)) if bytes.is_empty() && had_settings => Err(format!(
                "{file}: it is empty, as if still being written; for the defaults, remove it or write {{}}"
            )),
            Some(Ok(bytes)) => Sidecar::parse(file, bytes, &self.engine.etcd_root),
        };
        sidecar.map_err(Refusal::Broken)
    }

    fn read_module(&self, files: &Files, sidecar: Sidecar) -> Result<Recipe, Refusal> {
        self.paths.check_name()?;
        let recipe = Recipe::new(files.module.clone().map_err(|why| self.paths.broken(why))?, sidecar);
        match recipe.sidecar.digest.as_ref().filter(|pinned| **pinned != recipe.digest) {
            Some(pinned) => {
                Err(self.paths.broken(format!("it is {}, but {} pins {pinned}", recipe.digest, self.paths.sidecar)))
            }
            None => Ok(recipe),
        }
    }

    /// Switching a plugin off, or withdrawing a right that it needs, stops it at once, whatever
    /// becomes of the newest module.
    fn obey(&mut self, sidecar: &Sidecar) {
        let must_stop =
            |serving: &Version| sidecar.mode == Mode::Off || self.paths.rights(&serving.description, sidecar).is_err();
        if self.serving.as_ref().is_some_and(must_stop) {
            self.swap(None);
            info!(plugin = %self.paths.name, "stopped by {}; the objects that it made stay", self.paths.sidecar);
        }
        self.keep(self.last_good.clone().map(|recipe| Recipe { sidecar: recipe.sidecar.under(sidecar), ..recipe }));
    }

    async fn serve_newest_or_last_good(
        &mut self,
        newest: Result<Recipe, Refusal>,
        text: Arc<[u8]>,
    ) -> Result<(), Refusal> {
        let fallback = self.last_good.clone().filter(|recipe| newest.as_ref() != Ok(recipe));
        // The newest may take long to index, and the serving version may not keep its old rights meanwhile.
        if let Some(recipe) = fallback.clone().filter(|_| self.serving.is_some()) {
            self.fall_back(recipe).await;
        }
        let was_serving = self.serving.is_some();
        let result = match newest.clone() {
            Ok(recipe) => self.serve(recipe, text.clone(), was_serving || fallback.is_some()).await,
            Err(refusal) => Err(refusal),
        };
        let (Err(refusal), Some(recipe), false) = (&result, fallback, was_serving) else { return result };
        self.refuse(Some(refusal.clone()));
        self.fall_back(recipe).await;
        match refusal {
            // Now there is a version to compare it with, and to serve while it waits.
            Refusal::Unindexed(_) => self.serve(newest?, text, self.serving.is_some()).await,
            _ => result,
        }
    }

    async fn fall_back(&mut self, recipe: Recipe) {
        if let Err(refusal) = self.serve(recipe, Arc::default(), self.serving.is_some()).await {
            self.swap(None);
            error!(plugin = %self.paths.name, "its last good version can't serve: {refusal}");
        }
    }

    /// With no other version to protect, there is no reason to wait for the index.
    async fn serve(&mut self, recipe: Recipe, text: Arc<[u8]>, index_first: bool) -> Result<(), Refusal> {
        if self.serving.as_ref().is_some_and(|serving| self.would_be_the_same(serving, &recipe)) {
            self.keep(Some(recipe));
            return Ok(());
        }
        let checked = Checked::new(&self.engine, &self.paths, recipe, text).await?;
        self.describing = None;
        let waiting = |why: String| {
            let why = format!("{}: it waits to start: {why}", self.paths.module);
            self.standing.send_modify(|standing| standing.waiting = Some(why));
        };
        let version = checked.start(&self.engine, &self.paths, waiting).await?;
        if index_first {
            version.indexed(&self.paths, self.serving.as_ref(), waiting).await?;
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
        let rights = self.paths.rights(&serving.description, &recipe.sidecar);
        *digest == recipe.digest
            && (old.mode, &old.config, &old.limits)
                == (recipe.sidecar.mode, &recipe.sidecar.config, &recipe.sidecar.limits)
            && rights
                .is_ok_and(|rights| rights.with_secret_fields(&self.engine.secret_fields.borrow()) == serving.rights)
    }

    fn is_outdated(&self, serving: &Version) -> bool {
        serving.rights.clone().with_secret_fields(&self.engine.secret_fields.borrow()) != serving.rights
    }

    /// The old version makes no call from here on, and the new one writes once the old one's writes are in the view.
    fn swap(&mut self, next: Option<Version>) {
        let activate = next.as_ref().map(|version| version.worker.activator());
        self.standing
            .send_modify(|standing| (standing.serving, standing.waiting) = (next.as_ref().map(Serving::of), None));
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
                Some(recipe) => self.engine.last_good.save(&self.paths.name, recipe),
                None => self.engine.last_good.forget(&self.paths.name),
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
        self.standing.send_modify(|standing| (standing.refusal, standing.waiting) = (refusal, None));
    }
}
