//! One version of a plugin, as the engine calls it. Every call is counted, and may be recorded.

use reeve_contract::Level;
use reeve_sandbox::{Call, CallError, Hook, Plugin};

use crate::{
    metrics::{CallMeter, Metrics},
    record::Recorder,
};

pub(crate) struct MeteredPlugin {
    /// `NAME`, or `NAME.candidate`.
    pub label: String,
    pub plugin: Plugin,
    pub recorder: Recorder,
    /// It is loaded for one command.
    pub is_offline: bool,
    meters: Vec<(Hook, CallMeter)>,
}

impl MeteredPlugin {
    pub(crate) fn new(label: &str, plugin: Plugin, recorder: Recorder, metrics: &Metrics, is_offline: bool) -> Self {
        let hooks = plugin.hooks().iter().filter(|hook| **hook != Hook::Describe);
        let meters = hooks.map(|hook| (*hook, metrics.call_meter(label, *hook))).collect();
        Self { label: label.to_owned(), plugin, recorder, is_offline, meters }
    }

    pub(crate) fn has(&self, hook: Hook) -> bool {
        self.plugin.hooks().contains(&hook)
    }

    /// Counts a call that has ended, and adds what it logged to `logs`. Neither those nor its error are redacted yet.
    pub(crate) fn finish<T>(&self, hook: Hook, call: Call<T>, logs: &mut Vec<(Level, String)>) -> Result<T, CallError> {
        if let Some((_, meter)) = self.meters.iter().find(|(metered, _)| *metered == hook) {
            meter.count(&call);
        }
        call.into_result(logs)
    }
}
