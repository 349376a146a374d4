//! Judges an object that no request is behind: one that is stored, or a manifest. Reports and `reeve audit` both use
//! this, so they agree.

use std::{borrow::Cow, sync::Arc, time::Duration};

use reeve_contract::{
    Admits, GroupVersionKind, GroupVersionResource, KUBERNETES, Kind, ObjectRef, Review, ReviewExtra, Ruling, Subject,
};
use reeve_core::{HookError, Occasion, Reads, Resource, Snapshot, defaults, workload};
use reeve_sandbox::Hook;
use reeve_sources::own_kinds::skips_admission;
use serde_json::json;

use super::{
    Decider, Decision, Finding, FindingVerdict, NotReady, Phase, PolicyChain,
    round::{Round, has_rule, with_extra},
    scope::NamespaceLabels,
};
use crate::{OnError, clock::unix_ms};

/// Who the plugins are told is creating a stored object.
pub const AUDIT_USER: &str = "reeve:audit";
/// How long the judging of one object may wait for requests, in all.
const PATIENCE: Duration = Duration::from_millis(10);

pub struct Judged<'a> {
    pub target: &'a ObjectRef,
    pub resource: &'a Resource,
    /// JSON.
    pub object: &'a str,
    pub origin: JudgedAs<'a>,
    /// Only this plugin's findings are wanted.
    pub only: Option<&'a str>,
}

#[derive(Clone, Copy)]
pub enum JudgedAs<'a> {
    /// It is in the cluster, and is judged as it stands.
    Stored,
    /// This user would create it, so it is mutated first.
    Manifest(&'a Subject),
    /// The same, for a manifest that was written in this other API version.
    Converted(&'a Subject, &'a str),
}

#[derive(Default)]
pub struct Judgement {
    /// Empty if no policy looked at the object.
    pub findings: Vec<Finding>,
    /// A manifest as the plugins' patches leave it, if there are any.
    pub mutated: Option<String>,
    /// One for each call.
    pub asked: Vec<Asked>,
}

/// What one call's verdict rests on.
pub struct Asked {
    pub plugin: Arc<str>,
    pub snapshot: Arc<Snapshot>,
    pub reads: Reads,
    /// The plugin or a policy failed at great cost, as it would again. A command leaves this and the next false.
    pub failed_at_cost: bool,
    /// The plugin or a policy was not run, and should be asked again later.
    pub was_backed_off: bool,
}

/// The object itself, or the pod of its template.
#[derive(Clone, Copy)]
struct Part<'a> {
    resource: &'a Resource,
    occasion: Occasion<'a>,
}

struct Judging<'a> {
    chain: &'a PolicyChain,
    is_stored: bool,
    converted_from: Option<&'a str>,
    only: Option<&'a str>,
    now_ms: u64,
    patience: Duration,
    asked: Vec<Asked>,
}

impl PolicyChain {
    /// Blocks while the plugins run. It judges the object as if it were being created, and then its pod template.
    pub fn judge(&self, judged: &Judged) -> Result<Judgement, NotReady> {
        let Judged { target, resource, object, origin, only } = *judged;
        self.check(Some(Hook::Admit))?;
        self.check_resumed()?;
        let (subject, occasion) = match origin {
            JudgedAs::Stored => (Subject { user: AUDIT_USER.into(), groups: Vec::new() }, Occasion::Stored),
            JudgedAs::Manifest(subject) | JudgedAs::Converted(subject, _) => (subject.clone(), Occasion::Request),
        };
        let mut review = Review { subject, object: Some(object.into()), ..Review::create(target.clone(), &json!({})) };
        if skips_admission(&review, resource) {
            return Ok(Judgement::default());
        }
        let is_stored = matches!(origin, JudgedAs::Stored);
        let converted_from = if let JudgedAs::Converted(_, version) = origin { Some(version) } else { None };
        let mut judging = Judging {
            chain: self,
            is_stored,
            converted_from,
            only,
            now_ms: unix_ms(),
            patience: PATIENCE,
            asked: Vec::new(),
        };
        let part = Part { resource, occasion };

        let mutation = if is_stored { Decision::default() } else { judging.round(Phase::Mutate, &mut review, part) };
        let (is_refused, mutated) = (mutation.verdict().refuses(), mutation.patched);
        let mut findings = mutation.findings;
        if !is_refused {
            findings = of_both_phases(findings, judging.round(Phase::Validate, &mut review, part).findings);
            findings = with_template(findings, judging.template(&review));
        }
        findings.retain(|finding| only.is_none_or(|only| *finding.plugin == *only));
        Ok(Judgement { findings, mutated, asked: judging.asked })
    }

    /// Whether [`PolicyChain::judge`] could ask any plugin about an object of this kind, or about its pod template.
    pub fn judges_kind(&self, kind: &Kind, resource: &Resource) -> bool {
        self.has_creation_rule(resource, |_| true)
            || (workload::template_pointer(kind).is_some() && self.judges_pod_templates())
    }

    /// The plugins that may judge an object, in name order.
    pub(crate) fn judges(&self) -> impl Iterator<Item = (&Arc<Decider>, OnError)> {
        let admits = |decider: &Decider| decider.live_rights().decisions().admission_rules(KUBERNETES).next().is_some();
        self.shared_deciders().filter(move |(decider, _)| admits(decider))
    }

    /// Asks one plugin, whatever its rules, mode and `match` say. Blocks while it runs.
    pub fn ask(&self, plugin: &str, review: &Review) -> Result<Ruling, HookError> {
        let found = self.deciders().find(|(decider, _)| *decider.name == *plugin);
        let (decider, _) = found.ok_or_else(|| HookError::NotCalled("it is not loaded".into()))?;
        let (ruled, ..) = decider.admit_reading(unix_ms(), Phase::Validate, review, &self.secret_fields_for(decider));
        ruled.map(|(ruling, _)| ruling)
    }

    fn judges_pod_templates(&self) -> bool {
        self.has_creation_rule(&pods(), |rule| rule.pod_templates)
    }

    fn has_creation_rule(&self, resource: &Resource, counts: impl Fn(&Admits) -> bool) -> bool {
        let is_named = |rule: &Admits| counts(rule) && resource.is_named_by(rule, "CREATE", "");
        self.judges().any(|(decider, _)| decider.live_rights().decisions().admission_rules(KUBERNETES).any(is_named))
    }
}

impl Judging<'_> {
    /// The pods would be mutated when they are made, so the template is judged as they would then be.
    fn template(&mut self, of: &Review) -> Vec<Finding> {
        let kind = &of.target.kind;
        if workload::template_pointer(kind).is_none() || !self.chain.judges_pod_templates() {
            return Vec::new();
        }
        let Some(mut pod) = of.parse().ok().flatten().and_then(|object| workload::pod_of(kind, &object)) else {
            return Vec::new();
        };
        defaults::apply(&mut pod);
        let subject = workload::maker_of_pods(kind).filter(|_| !self.is_stored).unwrap_or_else(|| of.subject.clone());
        let mut review =
            Review { subject, ..Review::create(Kind::POD.at(&of.target.namespace, &of.target.name), &pod) };
        let part = Part { resource: &pods(), occasion: Occasion::TemplateOf { workload: of, stored: self.is_stored } };
        let mutation = self.round(Phase::Mutate, &mut review, part).findings;
        let findings = of_both_phases(mutation, self.round(Phase::Validate, &mut review, part).findings);
        findings.into_iter().map(|finding| Finding { pod_template: true, ..finding }).collect()
    }

    /// It leaves the review's object as the patches do.
    fn round(&mut self, phase: Phase, review: &mut Review, part: Part) -> Decision {
        let is_template = matches!(part.occasion, Occasion::TemplateOf { .. });
        review.extra = serde_json::to_string(&self.extra(phase, review, part.resource, is_template)).ok();
        let coverage = self.chain.exemptions.covering(review, part.resource, part.occasion, self.now_ms);
        let (mut round, mut unheard) = (Round::new(phase, review, &coverage), Vec::new());
        let calls: &[bool] = if phase == Phase::Mutate { &[true, false] } else { &[false] };
        let chain = self.chain;
        for (once, (decider, on_error)) in calls.iter().flat_map(|&once| chain.deciders().map(move |it| (once, it))) {
            let has = |counts: fn(&Admits) -> bool| {
                let counts = |rule: &Admits| counts(rule) && phase.has(rule) && phase.calls(rule, once);
                has_rule(decider, phase, (round.review(), part.resource), counts)
            };
            let judges = if is_template { has(|rule| rule.pod_templates) } else { has(|_| true) };
            let takes_part = match phase {
                // A plugin that judges no templates would still mutate their pods.
                Phase::Mutate => has(|_| true),
                Phase::Validate => judges && self.only.is_none_or(|only| *decider.name == *only),
            };
            let is_asked = takes_part && decider.scope.includes(round.review(), NamespaceLabels::Watched);
            let Some(shown) = is_asked.then(|| round.review_for(decider)).flatten() else { continue };
            let shown = if once { Cow::Owned(with_extra(shown.into_owned(), "once", true)) } else { shown };
            chain.traffic.give_way(&mut self.patience);
            let (ruled, asked) =
                decider.admit_reading(self.now_ms, phase, &shown, &self.chain.secret_fields_for(decider));
            round.add(decider, on_error, ruled);
            self.asked.push(asked);
            unheard.extend((!judges).then_some(&decider.name));
        }
        let mut decision = round.finish();
        decision.findings.retain(|finding| !unheard.contains(&&finding.plugin));
        // The API server fills in its defaults again after a patch, as for a container that was added.
        if let Some(mut object) = decision.patched.as_deref().and_then(|text| serde_json::from_str(text).ok()) {
            defaults::apply(&mut object);
            decision.patched = Some(object.to_string());
            review.object.clone_from(&decision.patched);
        }
        decision
    }

    fn extra(&self, phase: Phase, review: &Review, resource: &Resource, pod_template: bool) -> ReviewExtra {
        let Resource { group, version, plural } = resource;
        let kind = |version: &str| {
            Some(GroupVersionKind {
                group: group.clone(),
                version: version.into(),
                kind: review.target.kind.name.to_string(),
            })
        };
        let resource = |version: &str| {
            Some(GroupVersionResource { group: group.clone(), version: version.into(), resource: plural.clone() })
        };
        let as_written = self.converted_from.filter(|_| !pod_template).unwrap_or(version);
        ReviewExtra {
            dry_run: true,
            request_kind: kind(as_written),
            request_resource: resource(as_written),
            kind: kind(version),
            resource: resource(version),
            phase: Some(phase.into()),
            audit: self.is_stored,
            offline: !self.is_stored,
            pod_template,
            ..ReviewExtra::default()
        }
    }
}

/// A plugin that mutates is asked in both phases, and most say the same twice.
fn of_both_phases(mutation: Vec<Finding>, mut validation: Vec<Finding>) -> Vec<Finding> {
    for finding in mutation {
        let is_pass = finding.verdict == FindingVerdict::Pass;
        let repeats = |known: &Finding| *known == finding || (is_pass && is_of_same_policy(known, &finding));
        if !validation.iter().any(repeats) {
            validation.push(finding);
        }
    }
    validation
}

/// Many policies read a workload's template themselves, and would say the same twice. So what a policy says of the
/// template's pod counts only if it is worse than all that it says of the workload.
fn with_template(mut own: Vec<Finding>, mut of_pod: Vec<Finding>) -> Vec<Finding> {
    let weight = |finding: &Finding| (finding.enforced, finding.verdict);
    // Gatekeeper's constraints of two kinds may share a name, and only the rule tells them apart.
    let is_of_same_rule = |one: &Finding, other: &Finding| is_of_same_policy(one, other) && one.rule == other.rule;
    of_pod.retain(|new| own.iter().all(|known| !is_of_same_rule(known, new) || weight(known) < weight(new)));
    let is_overturned = |pass: &Finding| of_pod.iter().any(|new| is_of_same_rule(pass, new));
    own.retain(|finding| finding.verdict != FindingVerdict::Pass || !is_overturned(finding));
    own.append(&mut of_pod);
    own
}

fn is_of_same_policy(one: &Finding, other: &Finding) -> bool {
    one.plugin == other.plugin && one.policy == other.policy
}

fn pods() -> Resource {
    Resource { group: String::new(), version: "v1".into(), plural: "pods".into() }
}

#[cfg(test)]
mod tests {
    use super::{FindingVerdict::*, *};

    #[test]
    fn a_policys_verdict_on_the_template_counts_if_it_is_worse_than_on_the_workload() {
        let finding = |verdict, pod_template| Finding { verdict, pod_template, ..Finding::default() };
        for (own, of_pod, expected) in [
            (Pass, Deny, vec![finding(Deny, true)]),
            (Warn, Deny, vec![finding(Warn, false), finding(Deny, true)]),
            (Deny, Deny, vec![finding(Deny, false)]),
            (Deny, Pass, vec![finding(Deny, false)]),
            (Pass, Pass, vec![finding(Pass, false)]),
        ] {
            assert_eq!(with_template(vec![finding(own, false)], vec![finding(of_pod, true)]), expected);
        }
    }
}
