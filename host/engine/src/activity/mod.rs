//! What this replica has decided: how often each policy gave each verdict, and the recent refusals and warnings.

mod counts;
mod denial;
mod query;
mod recent;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::SystemTime};

use parking_lot::Mutex;
use reeve_contract::{Question, Review};
use reeve_sandbox::Hook;

pub(crate) use self::denial::is_generated;
use self::{counts::Counts, recent::Recent};
pub use self::{
    denial::{Denial, DenialOutcome},
    query::{DenialQuery, ObjectQuery},
};
use crate::{
    Decision, Exemptions, Finding, FindingVerdict, Opinion, Phase, Tenant, VerdictCounts, VerdictKind, clock::unix_ms,
};

#[derive(Default)]
pub struct Activity {
    counts: Mutex<Counts>,
    recent: Mutex<Recent>,
    exemptions: Arc<Exemptions>,
}

impl Activity {
    pub(crate) fn new(exemptions: Arc<Exemptions>) -> Self {
        Self { exemptions, ..Self::default() }
    }

    /// Takes a real request's decision. Audits are not counted.
    pub fn admitted(&self, phase: Phase, review: &Review, decision: &Decision) {
        let is_refused = decision.verdict().refuses();
        // The plugins that have mutated are asked again when the result is validated.
        if decision.findings.is_empty() || (phase == Phase::Mutate && !is_refused) {
            return;
        }
        self.counts.lock().add(Hook::Admit, &decision.findings);
        if decision.findings.iter().all(|finding| finding.verdict == FindingVerdict::Pass) {
            return;
        }
        let request = Denial::of_review(review);
        if !is_refused && !request.dry_run {
            let used = decision.findings.iter().filter_map(|finding| finding.exemption.as_ref());
            used.for_each(|name| self.exemptions.note_use(name, unix_ms()));
        }
        self.list(Tenant::of_review(review), &request, &decision.findings);
    }

    pub fn authorized(&self, question: &Question, decision: &Decision) {
        let findings = Vec::from_iter(decision.opinions.iter().map(finding_of));
        self.counts.lock().add(Hook::Authorize, &findings);
        if decision.verdict().refuses() {
            // Anyone can ask about any namespace, so a question takes up its user's room.
            let tenant = Tenant::of_user(&question.domain, &question.subject.user);
            self.list(tenant, &Denial::of_question(question), &findings);
        }
    }

    fn list(&self, tenant: Tenant, request: &Denial, findings: &[Finding]) {
        for denial in request.for_each_policy(findings) {
            self.recent.lock().add(tenant, denial, SystemTime::now());
        }
    }

    /// Oldest first.
    pub fn denials(&self, query: &DenialQuery) -> Vec<Denial> {
        let now = SystemTime::now();
        self.recent.lock().matching(|denial| query.matches(denial, now))
    }

    /// It forgets those of the plugins that have gone.
    pub(crate) fn verdicts(&self, is_present: impl Fn(&str) -> bool) -> Vec<VerdictCounts> {
        self.counts.lock().of_only(is_present)
    }
}

fn finding_of(opinion: &Opinion) -> Finding {
    let (verdict, message) = match opinion.verdict {
        VerdictKind::Deny => (FindingVerdict::Deny, opinion.public_reason()),
        VerdictKind::Failed => (FindingVerdict::Error, opinion.public_reason()),
        _ => (FindingVerdict::Pass, ""),
    };
    Finding {
        plugin: opinion.plugin.clone(),
        mode: opinion.mode,
        verdict,
        enforced: opinion.counts && opinion.verdict.refuses(),
        message: message.to_owned(),
        ..Finding::default()
    }
}
