//! Keeps this replica's report in step with its engine.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use reeve_engine::{CANDIDATE, Engine, LoadPhase, LoadStatus, Mode};
use reeve_webhooks::registration::Statuses;
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use super::{
    PluginObject,
    listing::Listing,
    report::{ObjectReport, Report, State, VersionReport},
};

/// An index, a webhook configuration and a save end with no event, soon after a version is swapped in.
const AFTER_A_CHANGE: Duration = Duration::from_secs(5);
/// A new replica that could serve its last good versions waits this long for the newest. Once it counts, each object
/// that it has not caught up with stops being ready.
const TIME_TO_CATCH_UP: Duration = Duration::from_secs(3);
const SHORT_INTERVAL: Duration = Duration::from_millis(25);
const LONG_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Reporter {
    pub engine: Arc<Engine>,
    pub webhooks: Statuses,
    pub listing: watch::Receiver<Listing>,
    pub report: watch::Sender<Report>,
}

impl Reporter {
    pub(super) async fn run(mut self) {
        let mut plugins = self.engine.decisions().changes();
        let (mut changed_at, mut loaded_at) = (Instant::now(), None);
        loop {
            let objects = self.objects();
            let states =
                || objects.values().flat_map(|it| [&it.plugin].into_iter().chain(&it.candidate)).map(|it| it.state);
            let is_settled = states().all(|state| state.is_done() || state.is_refusal());
            let mut is_starting = self.report.borrow().is_starting;
            if is_starting && self.engine.has_loaded_its_plugins() {
                is_starting = !is_settled && loaded_at.get_or_insert(Instant::now()).elapsed() < TIME_TO_CATCH_UP;
            }
            let (is_busy, new) = (is_starting || !is_settled, Report::new(is_starting, objects));
            self.report.send_if_modified(|report| std::mem::replace(report, new) != *report);
            let is_soon = is_busy && changed_at.elapsed() < AFTER_A_CHANGE;
            tokio::select! {
                Ok(()) = self.listing.changed() => changed_at = Instant::now(),
                Ok(()) = plugins.changed() => changed_at = Instant::now(),
                () = sleep(if is_soon { SHORT_INTERVAL } else { LONG_INTERVAL }) => {}
            }
        }
    }

    fn objects(&self) -> BTreeMap<String, ObjectReport> {
        let (objects, old) = (self.listing.borrow().objects.clone(), self.report.borrow().clone());
        let report = |(name, object): (String, Arc<PluginObject>)| {
            let old = old.objects.get(&name).filter(|old| old.uid == object.uid && old.generation == object.generation);
            let plugin = self.version(&object, &name, old.map(|old| &old.plugin));
            let candidate = object.has_candidate().then(|| {
                self.version(&object, &format!("{name}{CANDIDATE}"), old.and_then(|old| old.candidate.as_ref()))
            });
            (name, ObjectReport { uid: object.uid.clone(), generation: object.generation, plugin, candidate })
        };
        objects.into_iter().map(report).collect()
    }

    /// `old` is the last report on the same generation.
    fn version(&self, object: &PluginObject, label: &str, old: Option<&VersionReport>) -> VersionReport {
        let load = self.engine.load_status(label);
        let serving = load.as_ref().map(what_serves).unwrap_or_default();
        let with = |state, message: Option<String>| VersionReport { state, message, ..serving.clone() };
        if let Err(error) = object.check() {
            return with(State::Refused, Some(error.to_string()));
        }
        let Some(load) = &load else { return serving };
        let Some(loaded) = &load.object else {
            let why =
                format!("the plugin directory has a plugin named {label}; this object takes over once that is gone");
            return VersionReport { state: State::NameTaken, message: Some(why), ..VersionReport::default() };
        };
        if loaded.uid != object.uid || loaded.generation != object.generation {
            return serving;
        }
        if load.is_loading {
            return match (&load.waiting, old) {
                (Some(why), _) => with(State::Waiting, Some(why.clone())),
                // A retry, or a reload for another plugin's secret fields, is no news until it ends.
                (None, Some(old))
                    if old.state.is_refusal() || (old.state.is_done() && old.digest == serving.digest) =>
                {
                    old.clone()
                }
                (None, _) => serving,
            };
        }
        if let Some(refusal) = &load.refusal {
            let state = if refusal.phase == LoadPhase::Grant { State::NeedsGrant } else { State::Refused };
            let is_out_of_service = refusal.phase == LoadPhase::Serve;
            return VersionReport {
                is_retried: refusal.is_transient,
                is_out_of_service,
                ..with(state, Some(refusal.to_string()))
            };
        }
        let state = match load.plugin.state {
            reeve_engine::State::Off => return with(State::Off, None),
            reeve_engine::State::Active => State::Active,
            reeve_engine::State::Shadow => State::Shadow,
            reeve_engine::State::Idle => return with(State::Waiting, load.plugin.waiting.clone()),
            _ => return with(State::Refused, load.plugin.error.clone()),
        };
        match self.webhooks.why_uncovered(load).or(load.unsaved.clone()) {
            Some(why) => with(State::Waiting, Some(why)),
            None => with(state, None),
        }
    }
}

fn what_serves(LoadStatus { plugin, mode, .. }: &LoadStatus) -> VersionReport {
    VersionReport {
        mode: Some(*mode).filter(|mode| plugin.digest.is_some() || *mode == Mode::Off),
        version: plugin.version.clone(),
        module: plugin.module.clone(),
        digest: plugin.digest.clone(),
        config_hash: plugin.config_hash.clone(),
        ..VersionReport::default()
    }
}
