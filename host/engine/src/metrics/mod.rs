//! Prometheus metrics. Their labels are the names of plugins, policies, exemptions and sources, and fixed words. Only
//! those that plugins report name objects.

mod history;
mod of_objects;
mod of_policies;
mod of_status;
mod series;

use std::sync::Arc;

use prometheus_client::{
    encoding::text::encode,
    metrics::{counter::Counter, histogram::Histogram},
    registry::Registry,
};
use reeve_contract::Code;
use reeve_core::{StepResult, Write};
use reeve_sandbox::{Call, CallError, Hook};
use reeve_state::StateStatus;

pub use self::history::{CallHistory, Calls};
pub(crate) use self::of_objects::ObjectMetrics;
use self::{
    history::{Counters, History},
    series::Series,
};
use crate::Status;

/// In seconds, from a quick decision to a reconcile's default limit.
const CALL_BUCKETS: [f64; 12] = [1e-5, 2.5e-5, 1e-4, 5e-4, 1e-3, 5e-3, 0.025, 0.05, 0.1, 0.5, 1.0, 5.0];

pub(crate) struct Metrics {
    calls: Series<Counter>,
    call_seconds: Series<Histogram>,
    traps: Series<Counter>,
    writes: Series<Counter>,
    loads: Series<Counter>,
    pub history: History,
}

/// The series of one hook of one plugin, found once so that a call searches for nothing.
pub(crate) struct CallMeter {
    ok: Counter,
    failed: Counter,
    seconds: Histogram,
    trapped: Counter,
    timed_out: Counter,
    out_of_memory: Counter,
    bad_output: Counter,
    recent: Arc<Counters>,
}

impl CallMeter {
    pub(crate) fn count<T>(&self, call: &Call<T>) {
        self.seconds.observe(call.elapsed.as_secs_f64());
        // Each reload interrupts the calls of the version that it replaces.
        self.recent.count(call.elapsed, !matches!(call.result, Ok(_) | Err(CallError::Interrupted)));
        let Err(error) = &call.result else {
            self.ok.inc();
            return;
        };
        self.failed.inc();
        match error {
            CallError::Returned(_) | CallError::Interrupted | CallError::Busy => return,
            CallError::Trap(_) | CallError::StackOverflow => &self.trapped,
            CallError::Timeout { .. } => &self.timed_out,
            CallError::Memory(_) => &self.out_of_memory,
            _ => &self.bad_output,
        }
        .inc();
    }
}

impl Default for Metrics {
    fn default() -> Self {
        let (calls, traps, writes, loads, history) = Default::default();
        Self { calls, call_seconds: Series::empty(), traps, writes, loads, history }
    }
}

impl Metrics {
    pub(crate) fn call_meter(&self, plugin: &str, hook: Hook) -> CallMeter {
        let (hook, recent) = (hook.to_string(), self.history.counters(plugin));
        let (plugin, hook) = (("plugin", plugin), ("hook", &*hook));
        let [ok, failed] = ["ok", "failed"].map(|result| self.calls.at(&[plugin, hook, ("result", result)]));
        let [trapped, timed_out, out_of_memory, bad_output] =
            ["trap", "timeout", "memory", "output"].map(|cause| self.traps.at(&[plugin, hook, ("cause", cause)]));
        let seconds = self.call_seconds.at_or(&[plugin, hook], || Histogram::new(CALL_BUCKETS));
        CallMeter { ok, failed, seconds, trapped, timed_out, out_of_memory, bad_output, recent }
    }

    pub(crate) fn count_write(&self, plugin: &str, write: &Write, result: &StepResult) {
        let code = result.as_ref().map_or_else(|failure| failure.code, |_| Code::Done);
        let (source, operation) = (&*write.target.kind.source, &*format!("{:?}", write.operation));
        let labels = [("plugin", plugin), ("source", source), ("operation", operation), ("result", code.as_str())];
        self.writes.at(&labels).inc();
    }

    pub(crate) fn count_load(&self, plugin: &str, served: bool) {
        self.loads.at(&[("plugin", plugin), ("result", if served { "served" } else { "refused" })]).inc();
    }

    /// In the OpenMetrics text format.
    pub(crate) fn render(&self, status: &Status, state: Option<StateStatus>, objects: &[ObjectMetrics]) -> String {
        let plugins = || status.plugins.iter().chain(&status.candidates).map(|plugin| &*plugin.name);
        let mut all = Registry::default();
        of_status::register_process(&mut all);
        let registry = all.sub_registry_with_prefix("reeve");
        registry.register("plugin_calls", "Calls of plugins' hooks", self.calls.of_only(plugins()));
        registry.register("plugin_call_seconds", "The time of those calls", self.call_seconds.of_only(plugins()));
        registry.register("plugin_traps", "Calls that the sandbox stopped", self.traps.of_only(plugins()));
        registry.register("plugin_loads", "Versions that were swapped in or refused", self.loads.of_only(plugins()));
        registry.register("writes", "Writes sent to sources", self.writes.of_only(plugins()));
        of_status::register(registry, status);
        of_policies::register_verdicts(registry, &status.verdicts);
        of_policies::register_exemptions(registry, &status.exemptions);
        of_status::register_state(registry, state.as_ref());
        of_objects::register(registry, objects);

        let mut text = String::new();
        encode(&mut text, &all).map(|()| text).unwrap_or_default()
    }
}
