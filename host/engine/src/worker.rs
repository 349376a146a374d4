//! The reconcile loop. Each version of a plugin has a thread of its own, so one that spins holds up
//! no other, and a new version builds its index while the old one serves.

use std::{
    collections::BTreeMap,
    io,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{FutureExt, future::select_all};
use reeve_contract::{Level, ObjectRef};
use reeve_core::{
    BatchId, Controller, Effect, Fetch, Handover, Hold, Owner, Progress, Readiness, Rights, StepResult, Table, Tally,
    Time,
};
use reeve_sandbox::Plugin;
use tokio::{
    runtime::Handle,
    sync::{mpsc, oneshot, watch},
};
use tracing::Instrument;

use crate::{
    Leadership, Paths, Shared,
    decisions::{Published, Publisher, unix_ms},
    executor::Executor,
    guest::Sandboxed,
    plugin_log::PluginLog,
    recorder::Witness,
    settled::{Settled, edition},
    sidecar::Mode,
    trace::Trace,
    version::Recipe,
};

/// Guests run on this thread's stack.
pub(crate) const STACK_BYTES: usize = 4 << 20;
/// A version in shadow keeps the fields of this many units' writes, as examples.
const DETAILED_UNITS: usize = 100;
/// How far a busy worker's report may lag.
const REPORT_INTERVAL: Duration = Duration::from_millis(200);

/// Dropping it stops the thread.
pub(crate) struct Worker {
    plugin: Plugin,
    inbox: mpsc::UnboundedSender<Message>,
    handover: Option<oneshot::Receiver<Handover>>,
    pub report: watch::Receiver<Report>,
    /// None for a plugin that makes no decisions.
    pub published: Option<Arc<Published>>,
}

#[derive(Clone)]
pub(crate) struct Report {
    pub readiness: Readiness,
    /// It has, at some time, observed all that its required watches held.
    pub indexed: bool,
    /// The objects on which `observe` fails, each with the reason.
    pub unobserved: BTreeMap<ObjectRef, String>,
    pub progress: Progress,
    pub hold: Option<Hold>,
    /// In shadow, what it would write.
    pub unmade: Option<Tally>,
}

/// Reaches a worker's controller between its calls.
#[derive(Clone)]
pub(crate) struct Remote(mpsc::UnboundedSender<Message>);

impl Remote {
    /// None if the worker has ended.
    pub(crate) async fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&mut Controller) -> T + Send + 'static,
    ) -> Option<T> {
        let (reply, answer) = oneshot::channel();
        self.0.send(Message::Ask(Box::new(|controller| drop(reply.send(question(controller)))))).ok()?;
        answer.await.ok()
    }
}

enum Message {
    Activate(Handover),
    Stop,
    Ask(Box<dyn FnOnce(&mut Controller) + Send>),
    Fetched(Fetch, StepResult),
    Finished(BatchId, Vec<StepResult>),
}

impl Worker {
    /// It indexes at once, and reconciles once it is activated.
    pub(crate) fn start(
        engine: &Arc<Shared>,
        Paths { name, label, .. }: &Paths,
        recipe: &Recipe,
        plugin: Plugin,
        rights: Rights,
        mode: Mode,
        witness: Arc<Witness>,
    ) -> io::Result<Self> {
        let mut tables: Vec<_> =
            rights.collections().map(|collection| engine.hub.subscribe_for(name, collection)).collect();
        tables.iter_mut().for_each(watch::Receiver::mark_changed);
        let edition = edition(recipe, &rights);
        let mut controller =
            Controller::new(Owner { installation: engine.installation.clone(), plugin: name.to_owned() }, rights);
        let settled = engine.state.as_ref().filter(|_| mode == Mode::Enforce).map(|state| Settled::new(state, name));
        match &settled {
            Some(settled) => controller.guard(&edition, settled.load().as_deref(), recipe.sidecar.guard),
            None => controller.rehearse(if engine.state.is_some() { DETAILED_UNITS } else { usize::MAX }),
        }
        let publisher = decides(&controller).then(|| Publisher::new(&controller));
        let published = publisher.as_ref().map(|publisher| publisher.0.clone());
        let (inbox, messages) = mpsc::unbounded_channel();
        let (reports, report) = watch::channel(Report::of(&controller, false));
        let (retired, handover) = oneshot::channel();
        let run = Loop {
            guest: Sandboxed::new(&engine.metrics, label, plugin.clone(), witness),
            executor: Arc::new(Executor::new(engine.clone(), name.to_owned())),
            guest_log: PluginLog::new(label.clone()),
            log: PluginLog::new(label.clone()),
            runtime: Handle::current(),
            inbox: inbox.clone(),
            started: Instant::now(),
            reported: Instant::now(),
            stopping: false,
            is_activated: false,
            label: label.clone(),
            lead: engine.leadership.changes(),
            leadership: engine.leadership.clone(),
            trace: Trace::default(),
            unsettled: settled.filter(|_| controller.is_on_probation()).map(|settled| (settled, edition)),
            publisher,
            controller,
            mode,
            tables,
            messages,
            reports,
        };
        let thread = std::thread::Builder::new().name(label.clone()).stack_size(STACK_BYTES);
        thread.spawn(move || retired.send(run.run()).is_ok())?;
        Ok(Self { plugin, inbox, handover: Some(handover), report, published })
    }

    pub(crate) fn remote(&self) -> Remote {
        Remote(self.inbox.clone())
    }

    pub(crate) fn activator(&self) -> impl FnOnce(Handover) + use<> {
        let inbox = self.inbox.clone();
        move |handover| drop(inbox.send(Message::Activate(handover)))
    }

    /// It makes no call from now on. Resolves once its writes have ended and are in the view.
    pub(crate) fn retire(mut self) -> impl Future<Output = Handover> {
        let handover = self.handover.take();
        async { futures::future::OptionFuture::from(handover).await.and_then(Result::ok).unwrap_or_default() }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        // The message goes first, so that the loop knows an interrupted call for what it is.
        drop(self.inbox.send(Message::Stop));
        self.plugin.interrupt();
    }
}

impl Report {
    fn of(controller: &Controller, was_indexed: bool) -> Self {
        let readiness = if decides(controller) { controller.readiness_to_decide() } else { controller.readiness() };
        Self {
            indexed: was_indexed
                || (controller.is_indexed() && matches!(readiness, Readiness::Ready | Readiness::Idle(_))),
            unobserved: controller.unobserved().map(|(object, why)| (object, why.to_owned())).collect(),
            progress: controller.progress(),
            hold: controller.hold().cloned(),
            unmade: controller.tally(),
            readiness,
        }
    }
}

fn decides(controller: &Controller) -> bool {
    !controller.rights().powers().is_empty()
}

struct Loop {
    controller: Controller,
    guest: Sandboxed,
    executor: Arc<Executor>,
    guest_log: PluginLog,
    /// What the host says of the plugin, which the plugin's own words must not crowd out.
    log: PluginLog,
    mode: Mode,
    runtime: Handle,
    tables: Vec<watch::Receiver<Table>>,
    inbox: mpsc::UnboundedSender<Message>,
    messages: mpsc::UnboundedReceiver<Message>,
    reports: watch::Sender<Report>,
    publisher: Option<Publisher>,
    started: Instant,
    reported: Instant,
    stopping: bool,
    /// The version before it has finished.
    is_activated: bool,
    label: String,
    leadership: Leadership,
    lead: watch::Receiver<bool>,
    trace: Trace,
    /// Where to put its edition on record, once the deletion guard lets it pass.
    unsettled: Option<(Settled, String)>,
}

impl Loop {
    fn run(mut self) -> Handover {
        let mut rests_until = self.started;
        loop {
            self.take_news();
            let resting = rests_until > Instant::now();
            let stepped = !resting && !self.stopping && self.step();
            if stepped {
                rests_until = Instant::now() + std::mem::take(&mut self.guest.rest);
                self.take_messages();
            }
            self.dispatch();
            if self.stopping && self.controller.is_drained() {
                return self.controller.retire();
            }
            if !stepped || self.reported.elapsed() >= REPORT_INTERVAL {
                // A report that it is indexed lets decisions begin.
                self.publisher.iter().for_each(|publisher| publisher.follow(&self.controller, false));
                self.report();
            }
            if !stepped {
                let timer = self.controller.next_timer().and_then(|due| self.started.checked_add(due));
                self.wait(if resting { Some(rests_until) } else { timer });
            }
        }
    }

    /// Messages come first, so that an activation is followed by tables at least as new as it.
    fn take_news(&mut self) {
        self.controller.advance(self.started.elapsed());
        self.take_messages();
        self.lead.mark_unchanged();
        self.controller.set_active(self.is_activated && !self.is_following());
        let mut has_moved = false;
        for (position, table) in self.tables.iter_mut().enumerate() {
            if table.has_changed().unwrap_or(false) {
                let snapshot = table.borrow_and_update().clone();
                if let Some(collection) = self.controller.rights().collections().nth(position) {
                    self.trace.note(&self.label, collection, &snapshot);
                }
                self.controller.update(position, &snapshot);
                has_moved = true;
            }
        }
        if let Some(publisher) = &self.publisher {
            publisher.follow(&self.controller, has_moved);
        }
    }

    /// A follower indexes and decides. A version in shadow writes nothing, so it may run anywhere.
    fn is_following(&self) -> bool {
        self.mode == Mode::Enforce && !self.leadership.leads()
    }

    fn take_messages(&mut self) {
        while let Ok(message) = self.messages.try_recv() {
            self.handle(message);
        }
    }

    fn handle(&mut self, message: Message) {
        match message {
            Message::Activate(handover) => {
                // A candidate shares what the serving version has opened, and must not narrow it.
                if self.mode == Mode::Enforce {
                    self.executor.confine(self.controller.rights());
                }
                self.controller.activate(handover);
                self.is_activated = true;
            }
            Message::Stop => self.stopping = true,
            Message::Ask(question) => question(&mut self.controller),
            Message::Fetched(fetch, result) => self.controller.fetched(fetch, result),
            Message::Finished(batch, results) => self.controller.finished(batch, results),
        }
    }

    fn step(&mut self) -> bool {
        let now = Time { elapsed: self.started.elapsed(), unix_ms: unix_ms() };
        let stepped = self.trace.for_call().in_scope(|| self.controller.step(&mut self.guest, now));
        for (level, message) in self.guest.logs.drain(..) {
            self.guest_log.write(level, || self.controller.redact(message));
        }
        if let Some((settled, edition)) = self.unsettled.take_if(|_| !self.controller.is_on_probation()) {
            settled.save(edition);
        }
        stepped
    }

    fn dispatch(&mut self) {
        let span = self.guest.span.take().unwrap_or_else(|| self.trace.current());
        for effect in self.controller.take_effects() {
            let (executor, inbox) = (self.executor.clone(), self.inbox.clone());
            match effect {
                Effect::Write(batch) if self.stopping => self.controller.discarded(batch.id),
                _ if self.stopping => {}
                Effect::Warn(warning) => self.log.write(Level::Warn, || warning),
                Effect::Fetch(fetch) => drop(self.runtime.spawn(async move {
                    let result = executor.fetch(&fetch).await;
                    drop(inbox.send(Message::Fetched(fetch, result)));
                })),
                Effect::Write(batch) if self.mode == Mode::Shadow => {
                    batch.steps.iter().for_each(|step| self.log.write(Level::Info, || format!("would {}", step.write)));
                    self.controller.discarded(batch.id);
                }
                Effect::Write(batch) => {
                    let mandate = self.leadership.mandate();
                    let run = async move {
                        drop(inbox.send(Message::Finished(batch.id, executor.run(batch.steps, mandate).await)));
                    };
                    self.runtime.spawn(run.instrument(span.clone()));
                }
            }
        }
    }

    fn report(&mut self) {
        let was_indexed = self.reports.borrow().indexed;
        let mut report = Report::of(&self.controller, was_indexed);
        if self.is_following() && self.controller.is_indexed() {
            report.progress.pending = 0;
        }
        if report.progress.pending == 0 {
            self.trace.end();
        }
        self.reports.send_replace(report);
        self.reported = Instant::now();
    }

    /// Sleeps until a message comes, a table or the lead changes, or the deadline passes.
    fn wait(&mut self, deadline: Option<Instant>) {
        let Self { tables, messages, lead, runtime, .. } = self;
        let message = runtime.block_on(async {
            let changes = tables.iter_mut().map(|table| {
                async {
                    // A table whose watch has ended, as at shutdown, never changes again.
                    if table.changed().await.is_err() {
                        std::future::pending::<()>().await;
                    }
                    table.mark_changed();
                }
                .boxed()
            });
            let timer = match deadline {
                Some(deadline) => tokio::time::sleep_until(deadline.into()).boxed(),
                None => std::future::pending().boxed(),
            };
            tokio::select! {
                message = messages.recv() => message,
                Ok(()) = lead.changed() => None,
                _ = select_all(changes.chain([timer])) => None,
            }
        });
        self.controller.advance(self.started.elapsed());
        message.into_iter().for_each(|message| self.handle(message));
    }
}
