//! What the engine offers to the task that keeps reports, and what it shows of that task.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;
use reeve_sandbox::Hook;

use super::Engine;
use crate::ReportsStatus;

#[derive(Default)]
pub(super) struct Reports {
    pub status: Mutex<Option<ReportsStatus>>,
    has_had_a_request: AtomicBool,
}

impl Reports {
    pub(super) fn note_a_request(&self) {
        // Most calls only read, so that the threads that decide do not contend.
        if !self.has_had_a_request.load(Relaxed) {
            self.has_had_a_request.store(true, Relaxed);
        }
    }
}

impl Engine {
    pub fn set_reports(&self, status: ReportsStatus) {
        *self.reports.status.lock() = Some(status);
    }

    /// Whether a webhook has been asked since the last call.
    pub fn has_had_a_request(&self) -> bool {
        self.reports.has_had_a_request.swap(false, Relaxed)
    }

    /// Reports that were made now could lack a plugin's results, or an exemption.
    pub fn why_it_cannot_audit(&self) -> Option<String> {
        if !self.knows_its_plugins() {
            return Some("the Plugin objects have not been listed".into());
        }
        if let Some(name) = self.supervisor.starting() {
            return Some(format!("the plugin {name} is still loading"));
        }
        if let Err(why) = self.decisions().chain().check(Some(Hook::Admit)) {
            return Some(why.to_string());
        }
        (!self.decisions().exemptions().is_synced()).then(|| "the exemptions have not been listed".into())
    }
}
