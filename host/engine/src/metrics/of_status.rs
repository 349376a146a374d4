//! The metrics that are read off the status and the process at each scrape.

use std::{fs, sync::atomic::AtomicU64};

use prometheus_client::{
    metrics::{
        counter::Counter,
        gauge::{ConstGauge, Gauge},
        info::Info,
    },
    registry::Registry,
};
use reeve_state::StateStatus;

use super::Series;
use crate::{PluginStatus, ShadowStatus, Status};

pub(super) fn gauge(count: usize) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}

pub(super) fn register(registry: &mut Registry, status: &Status) {
    registry.register("build", "Reeve's own version", Info::new(vec![("version", status.version.clone())]));
    registry.register("ready", "Whether /readyz is 200", ConstGauge::new(i64::from(status.ready)));
    registry.register("leader", "Whether this replica writes", ConstGauge::new(i64::from(status.leader)));
    register_plugins(registry, &status.plugins);
    register_sources(registry, status);
    register_shadows(registry, status);
    if let Some(reports) = &status.reports {
        let mut add = |name: &str, help: &str, count| registry.register(name, help, ConstGauge::new(gauge(count)));
        add("reports_objects", "Objects of the kinds that are audited", reports.objects);
        add("reports_pending", "Objects that wait to be judged, and reports that wait to be written", reports.pending);
        add("reports_problems", "What keeps the reports from being complete", reports.problems.len());
    }
}

fn register_plugins(registry: &mut Registry, plugins: &[PluginStatus]) {
    let states = Series::<Gauge>::default();
    for plugin in plugins {
        states.at(&[("plugin", &plugin.name), ("state", &plugin.state.to_string())]).set(1);
    }
    registry.register("plugin_state", "1 for the state that each plugin is in", states);
    let mut each = |name: &str, help: &str, count: fn(&PluginStatus) -> usize| {
        let series = Series::<Gauge>::default();
        plugins.iter().for_each(|plugin| _ = series.at(&[("plugin", &plugin.name)]).set(gauge(count(plugin))));
        registry.register(name, help, series);
    };
    each("plugin_refused", "Whether its newest files are not serving", |plugin| plugin.error.is_some().into());
    each("plugin_out_of_service", "Whether a version was taken out of service for failing calls", |plugin| {
        plugin.out_of_service.is_some().into()
    });
    each("plugin_units", "Units of work", |plugin| plugin.units);
    each("plugin_pending", "Calls and writes that are due or under way", |plugin| plugin.pending);
    each("plugin_failing", "Units, observations and prunes whose last try failed", |plugin| plugin.failing);
    each("plugin_held_deletions", "Deletions that wait for `reeve plugin release`", |plugin| {
        plugin.held.as_ref().map_or(0, |hold| hold.deletions)
    });
}

fn register_sources(registry: &mut Registry, status: &Status) {
    let (objects, events, stale): (Series<Gauge>, Series<Counter>, Series<Gauge<f64, AtomicU64>>) = Default::default();
    for source in &status.sources {
        let (labels, watches) = ([("source", &*source.name)], || source.watches.iter());
        objects.at(&labels).set(gauge(watches().map(|watch| watch.objects).sum()));
        events.at(&labels).inc_by(source.events);
        stale.at(&labels).set(watches().map(|watch| watch.stale_seconds).fold(0.0, f64::max));
    }
    registry.register("source_objects", "Objects that its watches hold", objects);
    registry.register("source_events", "Events from its watches", events);
    registry.register("source_stale_seconds", "The longest that one of its watches has now been down", stale);
}

fn register_shadows(registry: &mut Registry, status: &Status) {
    let (verdicts, actions): (Series<Counter>, Series<Gauge>) = Default::default();
    for plugin in status.plugins.iter().chain(&status.candidates) {
        let Some(ShadowStatus { verdicts: counts, actions: tally }) = plugin.shadow else { continue };
        let (plugin, same) = (("plugin", &*plugin.name), counts.compared.saturating_sub(counts.differing));
        for (result, count) in [("same", same), ("different", counts.differing), ("dropped", counts.dropped)] {
            verdicts.at(&[plugin, ("result", result)]).inc_by(count);
        }
        for (change, count) in [("create", tally.create), ("update", tally.update), ("delete", tally.delete)] {
            actions.at(&[plugin, ("change", change)]).set(gauge(count));
        }
    }
    registry.register("shadow_verdicts", "Requests put to a version in shadow, by how its verdict compared", verdicts);
    registry.register("shadow_actions", "Writes that a version in shadow would make now", actions);
}

/// `state` is none if nothing is kept in the cluster.
pub(super) fn register_state(registry: &mut Registry, state: Option<&StateStatus>) {
    let bytes = |count: u64| ConstGauge::new(i64::try_from(count).unwrap_or(i64::MAX));
    let unsaved = ConstGauge::new(gauge(state.map_or(0, |state| state.unsaved_files)));
    registry.register("state_unsaved_files", "State files that the cluster does not hold as they are here", unsaved);
    let Some(state) = state else { return };
    registry.register("state_bytes", "The state in the cluster, before compression", bytes(state.bytes));
    registry.register("state_limit_bytes", "The most that it may be", bytes(state.limit));
}

/// Under the names that Prometheus' own clients use. Only Linux has them.
pub(super) fn register_process(registry: &mut Registry) {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB")?.trim().parse().ok());
    if let (Some(kibibytes), Ok(files)) = (resident, fs::read_dir("/proc/self/fd")) {
        registry.register("process_resident_memory_bytes", "Resident memory", ConstGauge::new(gauge(kibibytes) * 1024));
        registry.register("process_open_fds", "Open file descriptors", ConstGauge::new(gauge(files.count())));
    }
}
