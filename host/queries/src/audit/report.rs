//! What an audit finds.

use std::sync::Arc;

use reeve_contract::{Kind, ObjectRef};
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
    /// The rows that are about no checked object: for a policy that is broken, and a kind that could not be listed.
    pub gaps: Vec<Violation>,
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
    /// Something that the cluster may refuse was not checked, so the audit is no pass.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unchecked: bool,
    /// The API server would refuse it by itself, and not by asking Reeve.
    #[serde(skip)]
    pub refused_by_server: bool,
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
        self.objects.iter().flat_map(|object| &object.violations).chain(&self.gaps)
    }

    /// Adds a row for a policy of a plugin in this mode, unless it has failed on an object, which says as much.
    pub(super) fn add_broken_policy(&mut self, policy: ObjectRef, mode: Mode, problem: &str) {
        let counts = mode == Mode::Enforce;
        let says_as_much =
            |row: &Violation| row.verdict == Verdict::Failed && row.policy == policy.name && (row.enforced || !counts);
        if !self.violations().any(says_as_much) {
            self.gaps.push(AuditedObject::new(policy, None).gap("broken-policy", counts, problem));
        }
    }

    pub(super) fn add_unlisted_kind(&mut self, kind: &Kind, namespace: &str, effect: &str) {
        let reason = &format!("you may not list this kind, so {effect}");
        self.gaps.push(AuditedObject::new(kind.at(namespace, ""), None).gap("unlisted-kind", true, reason));
    }

    /// The API server doesn't ask Reeve about these namespaces, so only its own policies refuse anything there.
    pub(super) fn lift_in(&mut self, is_exempt: impl Fn(&str) -> bool) {
        for AuditedObject { target, violations, .. } in &mut self.objects {
            if is_exempt(if target.kind == Kind::NAMESPACE { &target.name } else { &target.namespace }) {
                violations.iter_mut().filter(|it| it.mode.is_some()).for_each(|it| it.enforced = it.refused_by_server);
            }
        }
    }

    /// Drops the rows that say that these kinds and policies were not checked.
    pub(super) fn allow_unchecked(&mut self, names: &[String]) {
        let is_kept = |row: &Violation| {
            let is_named =
                |name: &String| name.eq_ignore_ascii_case(&row.kind) || (row.file.is_none() && *name == row.name);
            !(row.unchecked && names.iter().any(|name| !name.is_empty() && is_named(name)))
        };
        self.gaps.retain(is_kept);
        self.objects.iter_mut().for_each(|object| object.violations.retain(is_kept));
    }
}

impl AuditedObject {
    pub fn new(target: ObjectRef, location: Option<Location>) -> Self {
        Self { target, location, is_judged: false, violations: Vec::new() }
    }

    pub(super) fn add(&mut self, finding: Finding) {
        self.is_judged = true;
        // An exemption still takes a stored object off the list of what is to be mended, as it does in the reports.
        let refused_by_server = finding.refused_by_server && (self.location.is_some() || finding.exemption.is_none());
        let verdict = match finding.verdict {
            FindingVerdict::Pass => return,
            FindingVerdict::Exempt if refused_by_server => Verdict::Deny,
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
            enforced: finding.enforced || refused_by_server,
            refused_by_server,
            exemption: finding.exemption.clone().filter(|_| !refused_by_server),
            pod_template: finding.pod_template,
            ..self.row(policy, verdict, finding.detail.as_ref().unwrap_or(&finding.message))
        });
    }

    /// Adds what the audit itself has to say. `check` takes the place of a policy's name.
    pub fn remark(&mut self, check: &str, verdict: Verdict, reason: &str) {
        self.violations.push(self.row(check, verdict, reason));
    }

    /// A row for what could not be checked. It fails the audit if it `counts`.
    pub(super) fn gap(&self, check: &str, counts: bool, reason: &str) -> Violation {
        Violation { enforced: false, unchecked: counts, ..self.row(check, Verdict::Failed, reason) }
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
            unchecked: false,
            refused_by_server: false,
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
