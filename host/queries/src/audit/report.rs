//! What an audit finds.

use std::{collections::BTreeSet, sync::Arc};

use reeve_contract::ObjectRef;
use reeve_engine::{Finding, FindingVerdict, Mode};
use serde::Serialize;

use crate::Location;

/// How many characters of a message are kept, and of a name.
const MAX_REASON: usize = 4096;
const MAX_NAME: usize = 512;
/// Stands in place of a plugin, for what the audit itself has to say.
const REEVE: &str = "reeve";

#[derive(Debug, Default)]
pub struct Report {
    /// The plugins that were asked.
    pub plugins: Vec<(Arc<str>, Mode)>,
    pub objects: Vec<AuditedObject>,
    /// For each policy that has a problem and no row of its own, a row that says so.
    pub broken_policies: Vec<Violation>,
    /// How many manifests are of other namespaces than the one that was asked for.
    pub left_out: usize,
    /// What makes the report less than whole, such as a policy that doesn't compile.
    pub problems: Vec<String>,
}

#[derive(Debug)]
pub struct AuditedObject {
    pub target: ObjectRef,
    /// None for an object of a cluster.
    pub location: Option<Location>,
    /// Whether some policy looked at it.
    pub is_judged: bool,
    pub violations: Vec<Violation>,
}

/// A row of `reeve audit -o json`.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Violation {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    /// `FILE:LINE`, for a manifest.
    pub file: Option<String>,
    pub line: Option<usize>,
    pub plugin: Arc<str>,
    /// The plugin's name, unless it holds many policies.
    pub policy: String,
    pub rule: String,
    /// The plugin's. None for what the audit itself has to say.
    pub mode: Option<Mode>,
    pub verdict: Verdict,
    /// The cluster would refuse the object, or the pods of its template.
    pub enforced: bool,
    pub reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exemption: Option<Arc<str>>,
    /// It is about the pods that the object's template asks for.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub pod_template: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Deny,
    Warn,
    Exempt,
    /// The object could not be judged.
    Failed,
}

impl Report {
    pub fn violations(&self) -> impl Iterator<Item = &Violation> {
        self.objects.iter().flat_map(|object| &object.violations).chain(&self.broken_policies)
    }

    /// The cluster would refuse nothing for such a problem, so its row is not enforced.
    pub(super) fn add_broken_policies(&mut self, problems: Vec<(ObjectRef, String)>) {
        let failed = self.violations().filter(|row| row.verdict == Verdict::Failed);
        let failed: BTreeSet<_> = failed.map(|row| row.policy.clone()).collect();
        for (policy, problem) in problems.into_iter().filter(|(policy, _)| !failed.contains(&policy.name)) {
            let row = AuditedObject::new(policy, None).row("broken-policy", Verdict::Failed, &problem);
            self.broken_policies.push(Violation { enforced: false, ..row });
        }
    }
}

impl AuditedObject {
    pub fn new(target: ObjectRef, location: Option<Location>) -> Self {
        Self { target, location, is_judged: false, violations: Vec::new() }
    }

    pub(super) fn add(&mut self, finding: Finding) {
        self.is_judged = true;
        let verdict = match finding.verdict {
            FindingVerdict::Pass => return,
            FindingVerdict::Exempt => Verdict::Exempt,
            FindingVerdict::Warn => Verdict::Warn,
            FindingVerdict::Error => Verdict::Failed,
            FindingVerdict::Deny => Verdict::Deny,
        };
        let policy = if finding.policy.is_empty() { &*finding.plugin } else { &finding.policy };
        self.violations.push(Violation {
            plugin: finding.plugin.clone(),
            rule: bounded(&finding.rule, MAX_NAME),
            mode: Some(finding.mode),
            enforced: finding.enforced,
            exemption: finding.exemption.clone(),
            pod_template: finding.pod_template,
            ..self.row(policy, verdict, finding.detail.as_ref().unwrap_or(&finding.message))
        });
    }

    /// Adds what the audit itself has to say. `check` takes the place of a policy's name.
    pub fn remark(&mut self, check: &str, verdict: Verdict, reason: &str) {
        self.violations.push(self.row(check, verdict, reason));
    }

    fn row(&self, policy: &str, verdict: Verdict, reason: &str) -> Violation {
        Violation {
            kind: bounded(&self.target.kind.qualified(), MAX_NAME),
            namespace: bounded(&self.target.namespace, MAX_NAME),
            name: bounded(&self.target.name, MAX_NAME),
            file: self.location.as_ref().map(Location::to_string),
            line: self.location.as_ref().map(|location| location.line),
            plugin: REEVE.into(),
            policy: bounded(policy, MAX_NAME),
            rule: String::new(),
            mode: None,
            verdict,
            enforced: verdict == Verdict::Failed,
            reason: bounded(reason, MAX_REASON),
            exemption: None,
            pod_template: false,
        }
    }
}

impl Violation {
    /// `PLUGIN`, or `PLUGIN/POLICY`, as an exemption names it.
    pub fn qualified_policy(&self) -> String {
        if *self.plugin == self.policy { self.policy.clone() } else { format!("{}/{}", self.plugin, self.policy) }
    }
}

fn bounded(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use reeve_contract::Kind;

    use super::*;

    #[test]
    fn text_from_objects_and_plugins_is_bounded() {
        let long = "é".repeat(100_000);
        let mut object = AuditedObject::new(Kind::POD.at(&long, &long), None);
        object.remark(&long, Verdict::Warn, &long);
        let Violation { namespace, name, policy, reason, .. } = &object.violations[0];
        assert_eq!([namespace, name, policy, reason].map(|text| text.chars().count()), [513, 513, 513, 4097]);
    }
}
