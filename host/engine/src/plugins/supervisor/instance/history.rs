//! The part of an instance that keeps the plugin's history, and takes a failing version out of service.

use std::sync::Arc;

use futures::{FutureExt, future::BoxFuture};
use tokio::task::block_in_place;
use tracing::warn;

use super::Instance;
use crate::{
    HistoryStore, LoadPhase, PluginConfig, PluginSpec, Refusal,
    decide::{Decider, FailureWatch},
    plugins::{
        lifecycle::{Event, Removal, State},
        supervisor::{
            history_keeper::HistoryKeeper,
            watchdog::{self, Watchdog},
        },
    },
};

/// A [`Watchdog`], with what it was started for.
pub(super) struct Watch {
    serving: Arc<Decider>,
    previous: u64,
    config: PluginConfig,
    pub evidence: BoxFuture<'static, String>,
}

impl Instance {
    pub(super) fn history_store(&self) -> HistoryStore {
        HistoryStore::beside(&self.store, &self.paths.name)
    }

    /// The lifecycle learns what is out of service before it sees the files, so that a restart never serves that.
    pub(super) fn open_history(&mut self) {
        let store = self.history_store();
        self.history_replacements = Some(store.file().replacements());
        self.history = Some(block_in_place(|| HistoryKeeper::start(store, self.lifecycle.last_good())));
        if let Some(event) = self.change_of_service() {
            // With no files yet, it only takes note.
            self.lifecycle.step(event);
        }
    }

    pub(super) fn edit_history(&mut self, edit: impl FnOnce(&mut HistoryKeeper)) -> Option<Event> {
        block_in_place(|| self.history.as_mut().map(edit));
        let event = self.change_of_service();
        if event.is_none() {
            self.publish();
            self.watch_for_failures();
        }
        event
    }

    /// What the history now says is out of service, if the lifecycle has yet to hear of it.
    pub(super) fn change_of_service(&mut self) -> Option<Event> {
        let Some((failed, previous)) = self.history.as_ref()?.out_of_service() else {
            return self.removed.take().map(|_| Event::BackInService);
        };
        if self.removed == Some(failed.revision) {
            return None;
        }
        let (name, number, earlier) = (&self.paths.name, failed.revision, previous.revision);
        let Some(previous) = block_in_place(|| self.history_store().spec(previous)) else {
            warn!(plugin = %name, "revision {number} fails calls, but the module of revision {earlier} is no longer kept");
            return None;
        };
        let cause = format!(
            "revision {number} is taken out of service, since it failed calls that revision {earlier} answers, {}. \
             Mend it, or run `reeve plugin rollback {name}`",
            failed.out_of_service.as_deref().unwrap_or_default()
        );
        self.removed = Some(number);
        let removal = Removal { failed: failed.clone(), refusal: Refusal::new(LoadPhase::Serve, cause), previous };
        Some(Event::TakenOutOfService(removal.into()))
    }

    /// `before` is the last good version as it was before the lifecycle's last step.
    pub(super) fn update_history(&mut self, before: Option<PluginSpec>) {
        let Some(history) = &mut self.history else { return };
        block_in_place(|| {
            if let Some((replaced, next)) = before.as_ref().zip(self.lifecycle.last_good()) {
                history.keep_module(replaced, next);
            }
            if let Some((spec, running)) = self.lifecycle.accepted() {
                history.accept(spec, &running.description.version);
            } else if matches!(self.lifecycle.state(), State::Off { .. }) {
                history.switch_off();
            }
        });
    }

    /// Starts or ends the watchdog, to match the version that serves.
    pub(super) fn watch_for_failures(&mut self) {
        let version = self.running().filter(|version| version.spec.config.mode.is_reported());
        let wanted = version.and_then(|it| it.decider.as_ref().zip(self.history.as_ref()?.before(&it.spec)));
        let Some((serving, previous)) = wanted else {
            self.watch = None;
            return;
        };
        let config = self.lifecycle.config();
        let is_same =
            |it: &Watch| Arc::ptr_eq(&it.serving, serving) && it.previous == previous.revision && it.config == *config;
        if self.watch.as_ref().is_some_and(is_same) {
            return;
        }
        let watchdog = Watchdog {
            builder: self.builder.clone(),
            store: self.history_store(),
            paths: self.paths.clone(),
            serving: serving.clone(),
            previous: previous.clone(),
            config: config.clone(),
        };
        let failures =
            FailureWatch::start(serving.clone(), watchdog::tenants(&self.builder, self.tenant_label.as_deref()));
        let evidence = watchdog.run(failures).boxed();
        self.watch =
            Some(Watch { serving: serving.clone(), previous: previous.revision, config: config.clone(), evidence });
    }
}
