//! What the engine offers to the task that keeps reports, and what it shows of that task.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use parking_lot::Mutex;
use reeve_sandbox::Hook;

use super::Engine;
use crate::{OperationError, ReportsStatus, ViolationList, ViolationQuery, Violations};

#[derive(Default)]
pub(super) struct Reports {
    pub status: Mutex<Option<ReportsStatus>>,
    violations: Mutex<Option<Arc<dyn ViolationList>>>,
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

    /// None while no audit is under way.
    pub fn set_violations(&self, list: Option<Arc<dyn ViolationList>>) {
        *self.reports.violations.lock() = list;
    }

    pub async fn violations(&self, query: ViolationQuery) -> Result<Violations, OperationError> {
        if self.reports.status.lock().is_none() {
            return Ok(Violations::Off);
        }
        self.check_leads()?;
        let Some(list) = self.reports.violations.lock().clone() else { return Ok(Violations::Waiting) };
        let found = tokio::task::spawn_blocking(move || list.find(&query)).await;
        found.map_err(|error| OperationError::Unable(format!("can't search the violations: {error}")))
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
