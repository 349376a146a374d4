//! Runs one plugin's lifecycle: turns what happens into events, and carries out their effects.

mod history;

use std::{future::pending, sync::Arc, time::Duration};

use futures::{
    FutureExt,
    future::{BoxFuture, OptionFuture},
};
use reeve_core::{Handover, SecretFields};
use reeve_state::Currency;
use tokio::{
    sync::{mpsc, watch},
    task::{JoinHandle, block_in_place, spawn_blocking},
    time::{Instant, interval, sleep_until},
};
use tokio_util::task::task_tracker::TaskTrackerToken;
use tracing::{error, info};

use self::history::Watch;
use super::{
    fetch::Fetch,
    history_keeper::HistoryKeeper,
    last_good::LastGood,
    status::{Capabilities, InstanceStatus, Serving},
    takeover::{LoadProgress, Takeover},
};
use crate::{
    LoadPhase, Mode, Paths, PluginConfig, PluginFiles, PluginSpec, Refusal,
    plugins::{
        lifecycle::{Desired, Effect, Event, History, Lifecycle, LoadOrder, Role, Running, State, Timer},
        load::{Located, Remote, Version, VersionBuilder},
    },
};

/// A required plugin that waits fails every request. So a new one gets this long, as for its RBAC to be applied too.
const NEW_PLUGIN_PATIENCE: Duration = Duration::from_secs(10);
/// Other plugins may need the room in the saved state that this one's earlier modules take.
const TRIM_INTERVAL: Duration = Duration::from_secs(30);

pub(super) struct Instance {
    builder: Arc<VersionBuilder>,
    /// A candidate borrows the plugin's file where it has none of its own, so its paths change with its files.
    paths: Paths,
    store: LastGood,
    /// Changes when the last good version is replaced by one that another replica has saved.
    replacements: Option<watch::Receiver<()>>,
    /// None for a candidate, and while the plugin has no files.
    history: Option<HistoryKeeper>,
    /// Changes when the history is replaced by one that another replica has saved.
    history_replacements: Option<watch::Receiver<()>>,
    /// For a candidate, the mode that a promotion would give it.
    promoted_mode: Option<Mode>,
    /// The revision that the lifecycle was last told to keep out of service.
    removed: Option<u64>,
    watch: Option<Watch>,
    tenant_label: Option<String>,
    lifecycle: Lifecycle,
    status: watch::Sender<InstanceStatus>,
    serving: Option<Version>,
    /// What the newest config names in a registry.
    remote: Option<Remote>,
    /// Dropping it cancels the fetch.
    fetch: Option<BoxFuture<'static, Event>>,
    /// What was last fetched, so that mending its config takes no second download.
    fetched: Option<PluginSpec>,
    load: Option<Loading>,
    /// From the end of its load until it is swapped in.
    loaded: Option<Version>,
    capabilities: Option<Capabilities>,
    timer: Option<(Timer, Instant)>,
    /// Ends when every retired version has finished its writes. So two versions never write at once.
    handover: Option<JoinHandle<Handover>>,
    /// Held from start-up until the plugin's secret fields are known.
    describing: Option<TaskTrackerToken>,
}

/// Dropping it cancels the load.
struct Loading {
    result: BoxFuture<'static, Result<Version, Refusal>>,
    progress: mpsc::UnboundedReceiver<LoadProgress>,
    /// How long it may wait for something before that is reported.
    patience: Duration,
    /// What it waits for, and when to report that.
    unreported: Option<(String, Instant)>,
}

impl Instance {
    pub(super) fn new(
        builder: Arc<VersionBuilder>,
        store: LastGood,
        paths: Paths,
        role: Role,
        tenant_label: Option<String>,
    ) -> Self {
        let lifecycle = Lifecycle::new(role, None);
        let instance = Self {
            describing: (role == Role::FromStart).then(|| builder.serving.describing.token()),
            status: watch::Sender::new(InstanceStatus::new(&lifecycle, None, None)),
            builder,
            paths,
            store,
            replacements: None,
            history: None,
            history_replacements: None,
            promoted_mode: None,
            removed: None,
            watch: None,
            tenant_label,
            lifecycle,
            serving: None,
            remote: None,
            fetch: None,
            fetched: None,
            load: None,
            loaded: None,
            capabilities: None,
            timer: None,
            handover: None,
        };
        instance.publish();
        instance
    }

    pub(super) fn status(&self) -> watch::Receiver<InstanceStatus> {
        self.status.subscribe()
    }

    /// Follows the plugin's files until their sender is dropped, then lets its writes end.
    pub(super) async fn run(mut self, mut files: watch::Receiver<Option<PluginFiles>>) {
        let role = self.lifecycle.role();
        if role != Role::Candidate {
            self.replacements = Some(self.store.replacements(&self.paths.name));
            self.lifecycle = Lifecycle::new(role, self.last_good().await);
            if role == Role::FromStart {
                self.lifecycle.set_history(self.earlier_replicas());
            }
        }
        let mut secret_fields = self.builder.serving.secret_fields();
        secret_fields.mark_changed();
        files.mark_changed();
        let mut trims = interval(TRIM_INTERVAL);
        loop {
            let due = self.timer.map(|(_, due)| sleep_until(due));
            let replacements = self.replacements.as_mut().filter(|_| self.lifecycle.state().is_at_rest());
            // In this order, so that the lifecycle knows of every secret field that a finished load has used.
            let event = tokio::select! {
                biased;
                Ok(()) = secret_fields.changed() => Some(changed_fields(&mut secret_fields)),
                changed = files.changed() => match changed {
                    Ok(()) => Some(self.read(files.borrow_and_update().clone())),
                    Err(_) => break,
                },
                Some(()) = OptionFuture::from(due) => self.timer.take().map(|_| Event::TimerFired),
                Some(event) = OptionFuture::from(self.fetch.as_mut()) => Some(self.end_fetch(event)),
                Some(Ok(())) = OptionFuture::from(replacements.map(|it| it.changed())) => {
                    self.last_good().await.map(|spec| Event::LastGoodChanged(spec.into()))
                }
                Some(Ok(())) = OptionFuture::from(self.history_replacements.as_mut().map(|it| it.changed())) => {
                    self.edit_history(HistoryKeeper::catch_up)
                }
                Some(evidence) = OptionFuture::from(self.watch.as_mut().map(|it| it.evidence.as_mut())) => {
                    self.watch = None;
                    self.edit_history(|history| history.take_out_of_service(evidence))
                }
                progress = Loading::next(&mut self.load) => self.note(progress),
                _ = trims.tick() => {
                    block_in_place(|| self.history.iter().for_each(HistoryKeeper::trim));
                    None
                }
            };
            if secret_fields.has_changed().unwrap_or(false) && matches!(event, Some(Event::Loaded(_))) {
                self.handle(changed_fields(&mut secret_fields));
            }
            event.into_iter().for_each(|event| self.handle(event));
        }
        // It stays in the policy chain: until the process ends, a request must not find the plugin simply gone.
        self.fetch = None;
        self.load = None;
        self.watch = None;
        self.retire(None);
        OptionFuture::from(self.handover).await;
    }

    /// With nothing at all in the cluster, its state may have been deleted, which says nothing of earlier replicas.
    fn earlier_replicas(&self) -> History {
        if self.store.is_in_cluster(&self.paths.name) {
            History::Served
        } else if block_in_place(|| self.store.names()).iter().any(|other| self.store.is_in_cluster(other)) {
            History::NeverServed
        } else {
            History::Unknown
        }
    }

    fn last_good(&self) -> impl Future<Output = Option<PluginSpec>> + use<> {
        let (store, name) = (self.store.clone(), self.paths.name.clone());
        spawn_blocking(move || store.load(&name)).map(Result::unwrap_or_default)
    }

    fn read(&mut self, files: Option<PluginFiles>) -> Event {
        let Some(files) = files else {
            info!(plugin = %self.paths.label, "removed; the objects that it made stay");
            self.capabilities = None;
            self.fetched = None;
            self.replacements = None;
            (self.history, self.history_replacements, self.removed) = (None, None, None);
            return Event::FilesGone;
        };
        let mut config = self.builder.loader.config(&files);
        if self.lifecycle.role() == Role::Candidate {
            let promoted = |it: &PluginConfig| if it.mode == Mode::Shadow { Mode::Enforce } else { it.mode };
            self.promoted_mode = config.as_ref().ok().map(promoted);
            let in_shadow =
                |it: PluginConfig| if it.mode == Mode::Off { it } else { PluginConfig { mode: Mode::Shadow, ..it } };
            config = config.map(in_shadow);
        } else if self.history.is_none() {
            self.replacements.get_or_insert_with(|| self.store.replacements(&self.paths.name));
            self.open_history();
        }
        let is_empty = matches!(&files.config, Some(Ok(bytes)) if bytes.is_empty());
        let why = "it is empty, as if still being written; for the defaults, remove it or write {}";
        let spec = match config.clone().and_then(|config| self.builder.loader.locate(&files, config)) {
            Ok(Located::Here(spec)) => Some(Ok(spec)),
            Ok(Located::Remote(remote)) => {
                self.remote = Some(remote);
                None
            }
            Err(refusal) => Some(Err(refusal)),
        };
        let desired = Desired {
            spec,
            config,
            seems_required: files.may_be_required(),
            if_emptied: is_empty.then(|| Refusal::new(LoadPhase::Read, why).in_file(&files.paths.config)),
        };
        self.paths = files.paths;
        Event::FilesChanged(Box::new(desired))
    }

    fn start_fetch(&self) -> Option<BoxFuture<'static, Event>> {
        let remote = self.remote.clone()?;
        let known = self.fetched.iter().chain(self.lifecycle.last_good()).cloned().collect();
        let (paths, pins, history) = (self.paths.clone(), self.store.pins().clone(), self.history_store());
        let fetch = Fetch { remote: remote.clone(), paths, pins, known, history };
        Some(Box::pin(async move {
            match fetch.run().await {
                Ok(spec) => Event::Fetched(spec.into()),
                Err(error) => Event::FetchFailed(remote.refusal(&error), error.retry),
            }
        }))
    }

    fn end_fetch(&mut self, event: Event) -> Event {
        self.fetch = None;
        if let Event::Fetched(spec) = &event {
            self.fetched = Some(PluginSpec::clone(spec));
        }
        event
    }

    fn note(&mut self, progress: LoadProgress) -> Option<Event> {
        match progress {
            LoadProgress::Described(capabilities) => {
                let decides = capabilities.decides;
                self.capabilities = Some(*capabilities);
                self.describing = None;
                self.publish();
                (!decides).then_some(Event::OnlyReconciles)
            }
            LoadProgress::Waiting(why) => {
                Some(Event::Waiting(format!("{}: it waits to start: {why}", self.paths.module)))
            }
            LoadProgress::Ended(result) => {
                self.load = None;
                Some(match *result {
                    Ok(version) => Event::Loaded(Box::new(running(self.loaded.insert(version)))),
                    Err(refusal) => Event::LoadFailed(refusal),
                })
            }
        }
    }

    fn handle(&mut self, event: Event) {
        let last_good = self.lifecycle.last_good().cloned();
        let mut effects = self.lifecycle.step(event);
        self.update_history(last_good);
        // A version is stored before it serves, so that a kill never loses one that has served.
        if effects.iter().any(|effect| matches!(effect, Effect::Swap)) {
            let saves = effects.extract_if(.., |effect| matches!(effect, Effect::Remember(_)));
            saves.for_each(|effect| self.carry_out(effect));
        }
        if self.lifecycle.state().load().is_none() {
            self.load = None;
        }
        if self.lifecycle.state().fetch().is_none() {
            self.fetch = None;
        }
        self.watch_for_failures();
        // Decisions move to the next version before the old one stops making calls.
        self.publish();
        effects.into_iter().for_each(|effect| self.carry_out(effect));
        if self.lifecycle.role() != Role::Candidate {
            self.store.set_currency(&self.paths.name, currency(self.lifecycle.state()));
        }
        if !self.lifecycle.holds_up_others() {
            self.describing = None;
        }
        let timer = self.lifecycle.timer();
        if timer != self.timer.map(|(timer, _)| timer) {
            let delay = |timer| match timer {
                Timer::Retry(delay) | Timer::SlowFetch(delay) => delay,
                Timer::Deadline => self.builder.stale_after,
            };
            self.timer = timer.map(|timer| (timer, Instant::now() + delay(timer)));
        }
        if self.removed.is_some()
            && let Some(event) = self.change_of_service()
        {
            self.handle(event);
        }
    }

    fn carry_out(&mut self, effect: Effect) {
        let label = self.paths.label.clone();
        match effect {
            Effect::Fetch => self.fetch = self.start_fetch(),
            Effect::Load(order) => self.load = Some(self.start_load(*order)),
            Effect::Swap => {
                let Some(version) = self.loaded.take() else { return };
                let (number, digest) = (&version.description.version, &version.spec.digest);
                let state = if self.lifecycle.role() == Role::Candidate { "in shadow" } else { "serving" };
                let origin = version.spec.origin.as_ref();
                let module = origin.map(|origin| tracing::field::display(&origin.reference));
                let signer =
                    origin.map(|origin| tracing::field::display(origin.signer.as_deref().unwrap_or("unchecked")));
                info!(plugin = %label, version = %number, %digest, module, signer, "{state}");
                self.count_load(true);
                self.retire(Some(version));
            }
            Effect::StartWriting => self.start_writing(),
            Effect::Stop => {
                self.retire(None);
                info!(plugin = %label, "stopped; the objects that it made stay");
            }
            // It writes before it returns, so that saves land in order.
            Effect::Remember(spec) => block_in_place(|| self.store.save(&label, &spec)),
            Effect::Forget if self.lifecycle.role() == Role::Candidate => self.store.pins().release(&label),
            Effect::Forget => block_in_place(|| self.store.forget(&label)),
            Effect::ReportRefusal(refusal) => {
                let serving = self.serving.as_ref().map(|serving| tracing::field::display(&serving.spec.digest));
                error!(plugin = %label, serving, "refused: {refusal}");
                self.count_load(false);
            }
            Effect::ReportFallbackFailure(refusal) => {
                error!(plugin = %label, "its last good version can't start under this config: {refusal}");
            }
        }
    }

    /// A refused candidate is no reason for an alert.
    fn count_load(&self, has_served: bool) {
        if self.lifecycle.role() != Role::Candidate {
            self.builder.workers.metrics.count_load(&self.paths.label, has_served);
        }
    }

    /// The version that serves once the effects of the lifecycle's last step are carried out.
    fn running(&self) -> Option<&Version> {
        self.loaded.as_ref().or(self.serving.as_ref()).filter(|_| self.lifecycle.state().running().is_some())
    }

    /// Status, decisions and ordering learn of every change together.
    fn publish(&self) {
        let version = self.running();
        let mut status = InstanceStatus::new(&self.lifecycle, version.map(Serving::of), self.capabilities.clone());
        status.object = self.paths.object.clone();
        status.promoted_mode = self.promoted_mode;
        status.revisions = self.history.as_ref().map(|history| history.revisions().clone()).unwrap_or_default();
        let orderer = version.and_then(|version| version.orderer.clone());
        self.builder.serving.set(&self.paths.label, status.chain_entry(&self.paths.label), orderer);
        self.status.send_replace(status);
    }

    fn start_load(&self, order: LoadOrder) -> Loading {
        let (progress_sender, progress) = mpsc::unbounded_channel();
        let takeover = Takeover {
            builder: self.builder.clone(),
            paths: self.paths.clone(),
            role: self.lifecycle.role(),
            is_starting: self.lifecycle.is_starting(),
            has_last_good: self.lifecycle.last_good().is_some(),
            serving: self.serving.as_ref().map(Serving::of),
            progress: progress_sender,
        };
        let is_new = self.lifecycle.role() == Role::Added && self.serving.is_none();
        let patience = if is_new && order.spec.config.required { NEW_PLUGIN_PATIENCE } else { Duration::ZERO };
        Loading { result: takeover.prepare(order).boxed(), progress, patience, unreported: None }
    }

    /// The old version makes no call from here on.
    fn retire(&mut self, next: Option<Version>) {
        let retiring = std::mem::replace(&mut self.serving, next).map(|old| old.worker.retire());
        let earlier = self.handover.take();
        self.handover = Some(tokio::spawn(async move {
            OptionFuture::from(earlier).await;
            OptionFuture::from(retiring).await.unwrap_or_default()
        }));
    }

    fn start_writing(&mut self) {
        let Some(activate) = self.serving.as_ref().map(|version| version.worker.activator()) else { return };
        let earlier = self.handover.take();
        self.handover = Some(tokio::spawn(async move {
            activate(OptionFuture::from(earlier).await.and_then(Result::ok).unwrap_or_default());
            Handover::default()
        }));
    }
}

impl Loading {
    async fn next(load: &mut Option<Self>) -> LoadProgress {
        let Some(Self { result, progress, patience, unreported }) = load else { return pending().await };
        loop {
            let due = unreported.as_ref().map(|(_, due)| *due);
            tokio::select! {
                biased;
                Some(progress) = progress.recv() => match progress {
                    LoadProgress::Waiting(why) if !patience.is_zero() => {
                        *unreported = Some((why, due.unwrap_or(Instant::now() + *patience)));
                    }
                    progress => return progress,
                },
                result = &mut *result => return LoadProgress::Ended(Box::new(result)),
                Some(()) = OptionFuture::from(due.map(sleep_until)) => {
                    *patience = Duration::ZERO;
                    return LoadProgress::Waiting(unreported.take().map(|(why, _)| why).unwrap_or_default());
                }
            }
        }
    }
}

/// How the last good version relates to the newest files.
fn currency(state: &State) -> Currency {
    match state {
        State::Absent | State::Fetching { .. } | State::Loading { .. } => Currency::Unknown,
        _ if state.refusal().is_some() => Currency::Fallback,
        _ => Currency::Current,
    }
}

fn changed_fields(secret_fields: &mut watch::Receiver<SecretFields>) -> Event {
    Event::SecretFieldsChanged(secret_fields.borrow_and_update().clone())
}

fn running(version: &Version) -> Running {
    Running { spec: version.spec.clone(), description: version.description.clone(), rights: version.rights.clone() }
}
