//! Prometheus metrics. Their labels are plugin names and fixed words, never anything from an object.

use prometheus_client::{
    encoding::text::encode,
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};
use reeve_contract::Code;
use reeve_core::{Operation, StepResult};
use reeve_sandbox::{Call, Hook};

use crate::{ShadowStatus, Status};

type Labels = Vec<(&'static str, String)>;

#[derive(Default)]
pub(crate) struct Metrics {
    calls: Family<Labels, Counter>,
    call_seconds: Family<Labels, Counter<f64>>,
    writes: Family<Labels, Counter>,
    loads: Family<Labels, Counter>,
}

/// The counters of one hook of one plugin, found once so that a call takes no lock.
pub(crate) struct CallMeter {
    ok: Counter,
    failed: Counter,
    seconds: Counter<f64>,
}

impl CallMeter {
    pub(crate) fn count<T>(&self, call: &Call<T>) {
        if call.result.is_ok() { &self.ok } else { &self.failed }.inc();
        self.seconds.inc_by(call.elapsed.as_secs_f64());
    }
}

impl Metrics {
    pub(crate) fn call_meter(&self, plugin: &str, hook: Hook) -> CallMeter {
        let labels = vec![plugin_label(plugin), ("hook", hook.to_string())];
        let calls =
            |result: &str| self.calls.get_or_create_owned(&[&labels[..], &[("result", result.into())]].concat());
        CallMeter { ok: calls("ok"), failed: calls("failed"), seconds: self.call_seconds.get_or_create_owned(&labels) }
    }

    pub(crate) fn count_write(&self, plugin: &str, operation: &Operation, result: &StepResult) {
        let code = result.as_ref().map_or_else(|failure| failure.code, |_| Code::Done);
        let labels =
            vec![plugin_label(plugin), ("operation", format!("{operation:?}")), ("result", code.as_str().into())];
        self.writes.get_or_create(&labels).inc();
    }

    pub(crate) fn count_load(&self, plugin: &str, served: bool) {
        let labels = vec![plugin_label(plugin), ("result", if served { "served" } else { "refused" }.into())];
        self.loads.get_or_create(&labels).inc();
    }

    /// In the OpenMetrics text format.
    pub(crate) fn render(&self, status: &Status) -> String {
        let mut registry = Registry::with_prefix("reeve");
        registry.register("plugin_calls", "Calls of plugins' hooks", self.calls.clone());
        registry.register("plugin_call_seconds", "Time spent in those calls", self.call_seconds.clone());
        registry.register("plugin_loads", "Versions that were swapped in or refused", self.loads.clone());
        registry.register("writes", "Writes sent to sources", self.writes.clone());

        let [ready, state, units, pending, failing] = std::array::from_fn(|_| Family::<Labels, Gauge>::default());
        ready.get_or_create(&Vec::new()).set(status.ready.into());
        for plugin in &status.plugins {
            state.get_or_create(&vec![plugin_label(&plugin.name), ("state", plugin.state.to_string())]).set(1);
            for (gauge, count) in [(&units, plugin.units), (&pending, plugin.pending), (&failing, plugin.failing)] {
                gauge.get_or_create(&vec![plugin_label(&plugin.name)]).set(count.try_into().unwrap_or(i64::MAX));
            }
        }
        register_changes(&mut registry, status);
        registry.register("ready", "Whether /readyz is 200", ready);
        registry.register("plugin_state", "1 for the state that each plugin is in", state);
        registry.register("plugin_units", "Units of work", units);
        registry.register("plugin_pending", "Calls and writes that are due or under way", pending);
        registry.register("plugin_failing", "Units, observations and prunes whose last try failed", failing);

        let mut text = String::new();
        encode(&mut text, &registry).map(|()| text).unwrap_or_default()
    }
}

/// What the deletion guard holds, and where versions in shadow differ.
fn register_changes(registry: &mut Registry, status: &Status) {
    let [held, actions] = std::array::from_fn(|_| Family::<Labels, Gauge>::default());
    let verdicts = Family::<Labels, Counter>::default();
    let gauge = |count: usize| count.try_into().unwrap_or(i64::MAX);
    for plugin in &status.plugins {
        let deletions = plugin.held.as_ref().map_or(0, |hold| hold.deletions);
        held.get_or_create(&vec![plugin_label(&plugin.name)]).set(gauge(deletions));
    }
    for plugin in status.plugins.iter().chain(&status.candidates) {
        let Some(ShadowStatus { verdicts: counts, actions: tally }) = plugin.shadow else { continue };
        let labels = |key, value: &str| vec![plugin_label(&plugin.name), (key, value.into())];
        let same = counts.compared.saturating_sub(counts.differing);
        for (result, count) in [("same", same), ("different", counts.differing), ("dropped", counts.dropped)] {
            verdicts.get_or_create(&labels("result", result)).inc_by(count);
        }
        for (change, count) in [("create", tally.create), ("update", tally.update), ("delete", tally.delete)] {
            actions.get_or_create(&labels("change", change)).set(gauge(count));
        }
    }
    registry.register("plugin_held_deletions", "Deletions that wait for `reeve plugin release`", held);
    registry.register("shadow_verdicts", "Requests put to a version in shadow, by how its verdict compared", verdicts);
    registry.register("shadow_actions", "Writes that a version in shadow would make now", actions);
}

/// The encoder escapes nothing, and a file that is refused for its name can have any.
fn plugin_label(name: &str) -> (&'static str, String) {
    ("plugin", name.replace(|c: char| c.is_control() || "\\\"".contains(c), "_"))
}
