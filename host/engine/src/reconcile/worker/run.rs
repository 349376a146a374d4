//! A worker's thread: it takes in changes, makes one call, sends the writes, and sleeps when nothing is due.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{FutureExt, future::select_all};
use reeve_contract::Level;
use reeve_core::{Controller, Effect, Handover, SyncState, Time, summarize_secret};
use tokio::{
    runtime::Handle,
    sync::{mpsc, watch},
};
use tracing::Instrument;

use super::{
    Message, SavedPolicies, WorkerReport, accepted::GuardKeeper, guest::Sandboxed, tables::Tables, trace::Trace,
};
use crate::{
    Leadership, Mode, clock::unix_ms, decide::Publisher, plugin_log::PluginLog, reconcile::executor::Executor,
};

/// How far a busy worker's report may lag.
const REPORT_INTERVAL: Duration = Duration::from_millis(200);

pub(super) struct Loop {
    pub controller: Controller,
    pub guest: Sandboxed,
    pub executor: Arc<Executor>,
    pub guest_log: PluginLog,
    /// The host's messages about the plugin, which the plugin's own must not crowd out.
    pub log: PluginLog,
    pub mode: Mode,
    pub runtime: Handle,
    pub tables: Tables,
    pub inbox: mpsc::UnboundedSender<Message>,
    pub messages: mpsc::UnboundedReceiver<Message>,
    pub reports: watch::Sender<WorkerReport>,
    pub publisher: Option<Publisher>,
    pub started: Instant,
    pub reported: Instant,
    pub stopping: bool,
    /// The version before it has finished.
    pub is_activated: bool,
    pub label: String,
    pub leadership: Leadership,
    pub lead: watch::Receiver<bool>,
    pub trace: Trace,
    /// It is activated, and this replica leads.
    pub is_writing: bool,
    /// None in a dry run.
    pub guard: Option<GuardKeeper>,
    /// None when plugins are loaded for one command.
    pub policies: Option<SavedPolicies>,
    pub is_candidate: bool,
}

impl Loop {
    pub(super) fn run(mut self) -> Handover {
        let mut rests_until = self.started;
        loop {
            self.take_news();
            let resting = rests_until > Instant::now();
            let stepped = !resting && !self.stopping && self.step();
            if stepped {
                rests_until = Instant::now() + std::mem::take(&mut self.guest.rest);
                // At once, since the next change could make `prepare` due again.
                if std::mem::take(&mut self.guest.ran_setup) {
                    self.publish(true);
                }
                self.take_messages();
            }
            self.dispatch();
            if self.stopping && self.controller.is_drained() {
                return self.controller.retire();
            }
            if !stepped || self.reported.elapsed() >= REPORT_INTERVAL {
                // A report that it is indexed lets decisions begin.
                self.publish(false);
                self.save_policies();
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
        let is_writing = self.is_activated && !self.is_following();
        if let Some(guard) = self.guard.as_mut().filter(|_| is_writing && !self.is_writing) {
            guard.arm(&mut self.controller);
        }
        self.is_writing = is_writing;
        self.controller.set_active(is_writing);
        let mut has_moved = false;
        for (position, table) in self.tables.take_changed() {
            if let Some(collection) = self.controller.rights().collections().nth(position) {
                self.trace.note(&self.label, collection, &table);
            }
            self.controller.update(position, &table);
            has_moved = true;
        }
        self.policies.iter_mut().for_each(|policies| policies.restore(&mut self.controller));
        self.publish(has_moved);
    }

    fn publish(&mut self, has_moved: bool) {
        if let Some(publisher) = &self.publisher {
            publisher.follow(&self.controller, has_moved);
            self.guest.prepare_the_rest(|preparation| publisher.has_published(preparation));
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
                self.controller.inherit(handover);
                self.is_activated = true;
            }
            Message::Stop => self.stopping = true,
            Message::Ask(question) => question(&mut self.controller),
            Message::Fetched(fetch, result) => self.controller.fetched(fetch, result),
            Message::Finished(batch, results) => self.controller.finished(batch, results),
        }
    }

    fn list_secrets(&mut self) {
        let Some(secrets) = self.controller.secrets_to_list() else { return };
        let _in_runtime = self.runtime.enter();
        let (mut summaries, inbox) = (self.tables.summaries(&secrets, summarize_secret), self.inbox.clone());
        self.runtime.spawn(async move {
            let listed = summaries.wait_for(|table| *table.sync() != SyncState::Starting).await;
            let table = listed.map(|table| table.clone()).unwrap_or_default();
            drop(inbox.send(Message::Ask(Box::new(|controller| controller.set_secret_summaries(table)))));
        });
    }

    fn step(&mut self) -> bool {
        self.list_secrets();
        let now = Time { elapsed: self.started.elapsed(), unix_ms: unix_ms() };
        let stepped = self.trace.for_call().in_scope(|| self.controller.step(&mut self.guest, now));
        for (level, message) in self.guest.logs.drain(..) {
            self.guest_log.write(level, || self.controller.redact(message));
        }
        let _in_runtime = self.runtime.enter();
        self.tables.follow(self.controller.shared_rights());
        if let Some(guard) = &mut self.guard {
            guard.record_if_accepted(&self.controller);
        }
        stepped
    }

    /// Only the version that serves says what is good.
    fn save_policies(&mut self) {
        let serves = self.is_activated && !self.is_candidate && !self.stopping;
        if let Some(policies) = self.policies.as_mut().filter(|_| serves && self.controller.is_indexed()) {
            policies.save(&self.controller);
        }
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
                Effect::Write(batch) if self.mode != Mode::Enforce => {
                    batch.steps.iter().for_each(|step| self.log.write(Level::Info, || format!("would {}", step.write)));
                    self.controller.discarded(batch.id);
                }
                Effect::Write(batch) => {
                    let guard = self.leadership.guard();
                    let run = async move {
                        drop(inbox.send(Message::Finished(batch.id, executor.run(batch.steps, guard).await)));
                    };
                    self.runtime.spawn(run.instrument(span.clone()));
                }
            }
        }
    }

    fn report(&mut self) {
        let was_indexed = self.reports.borrow().indexed;
        let mut report = WorkerReport::of(&self.controller, was_indexed);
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
        let Self { tables, messages, lead, runtime, policies, .. } = self;
        let message = runtime.block_on(async {
            let changes = tables.changes();
            let replaced = async {
                let replacements = &mut policies.as_mut()?.replacements;
                replacements.changed().await.ok().map(|()| replacements.mark_changed())
            };
            let timer = match deadline {
                Some(deadline) => tokio::time::sleep_until(deadline.into()).boxed(),
                None => std::future::pending().boxed(),
            };
            tokio::select! {
                message = messages.recv() => message,
                Ok(()) = lead.changed() => None,
                Some(()) = replaced => None,
                _ = select_all(changes.chain([timer])) => None,
            }
        });
        self.controller.advance(self.started.elapsed());
        message.into_iter().for_each(|message| self.handle(message));
    }
}
