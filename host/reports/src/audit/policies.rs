//! Judges objects, and finds out which verdicts a change of the policies, or of what they read, has outdated.
//!
//! It holds the plugins and their snapshots as they were at one moment, and every current verdict is true of that
//! moment. So comparing them with the present finds all that is outdated, even if something changed and changed back.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use reeve_contract::{AdmissionPhase, Admits};
use reeve_core::{Changed, Event, Object, Reads, SnapshotChanges, workload};
use reeve_engine::{
    Asked, Engine, Finding, FindingVerdict, Judged, JudgedAs, Judgement, NotReady, PolicyChain,
    audit::{Judge, is_history, may_judge, resource_of},
};
use reeve_sources::ResourceType;

use super::ledger::{Ledger, Retry, Verdict};
use crate::content::{Entry, Outcome};

const WITHHELD: &str = "The message is left out, since the policy read a Secret or another namespace. \
                        `reeve audit` shows it to those who may read them.";
pub(super) const UNREADABLE: &str = "The object is nested too deeply to be judged in full.";

/// By plugin, for those that read anything.
pub(super) type AllReads = Vec<(Arc<str>, Reads)>;

pub(super) struct Policies {
    engine: Arc<Engine>,
    chain: Arc<PolicyChain>,
    judges: BTreeMap<Arc<str>, Judge>,
}

impl Policies {
    pub(super) fn new(engine: Arc<Engine>) -> Self {
        Self { engine, chain: Arc::default(), judges: BTreeMap::new() }
    }

    /// The rules of all plugins, but for those that only mutate.
    pub(super) fn rules(&self) -> Vec<Admits> {
        let rules = self.judges.values().flat_map(Judge::rules);
        rules.filter(|rule| rule.phase != Some(AdmissionPhase::Mutate)).cloned().collect()
    }

    /// Moves on to the present, and outdates the verdicts that may not be true of it.
    pub(super) fn refresh(&mut self, ledger: &mut Ledger<AllReads>) {
        self.chain = self.engine.decisions().chain();
        let judges = Judge::all_of(&self.chain).map(|judge| (judge.name.clone(), judge)).collect();
        let old = std::mem::replace(&mut self.judges, judges);

        // The rules of the plugins of which no verdict holds.
        let mut rules = Vec::new();
        let (mut namespaces, mut changes) = (BTreeSet::new(), BTreeMap::<&str, SnapshotChanges>::new());
        for name in BTreeSet::from_iter(old.keys().chain(self.judges.keys())) {
            let (old, new) = (old.get(name), self.judges.get(name));
            let mut outdate_all = || rules.extend(old.into_iter().chain(new).flat_map(Judge::rules).cloned());
            let Some((old, new)) = old.zip(new).filter(|(old, new)| old.judges_as(new)) else {
                outdate_all();
                continue;
            };
            namespaces.extend(changed_namespaces(old, new));
            if !Arc::ptr_eq(&old.snapshot, &new.snapshot) {
                let mut found = new.snapshot.changes_since(&old.snapshot);
                if found.everything {
                    outdate_all();
                }
                namespaces.append(&mut found.namespaces);
                changes.insert(name, found);
            }
        }
        match self.engine.decisions().exemptions().take_changed() {
            Changed::Everywhere => ledger.outdate_types(|_| true),
            Changed::In(mut exempted) => namespaces.append(&mut exempted),
        }

        ledger.outdate_types(|resource| !rules.is_empty() && may_judge(&rules, resource));
        ledger.outdate_namespaces(&namespaces);
        if !changes.is_empty() {
            let is_affected =
                |(plugin, reads): &(Arc<str>, Reads)| changes.get(&**plugin).is_some_and(|it| it.affect(reads));
            ledger.outdate_readers(|all| all.iter().any(is_affected));
        }
    }

    /// Blocks while the plugins run. `scope` is the namespace whose report is to list the verdict.
    pub(super) fn judge(
        &self,
        found: &ResourceType,
        object: &Object,
        scope: &str,
    ) -> Result<Verdict<AllReads>, NotReady> {
        let (kind, value) = (found.to_kind(), object.value());
        let mut verdict = Verdict {
            uid: value["metadata"]["uid"].as_str().unwrap_or_default().into(),
            controller: workload::controller_of(&kind, &value).map(|controller| controller.uid.into()),
            ..Verdict::default()
        };
        if is_history(&kind, &value) {
            return Ok(verdict);
        }
        let (target, resource) = (&object.name().reference(&kind), &resource_of(found));
        let judged = Judged { target, resource, object: object.body(), origin: JudgedAs::Stored, only: None };
        let Judgement { findings, asked, .. } = self.chain.judge(&judged)?;

        for finding in findings {
            let has_read_beyond =
                |call: &Asked| call.plugin == finding.plugin && call.snapshot.reads_beyond(&call.reads, scope);
            let may_tell_too_much = finding.verdict != FindingVerdict::Pass && !finding.self_contained;
            let is_withheld = may_tell_too_much && !scope.is_empty() && asked.iter().any(has_read_beyond);
            verdict.entries.push(entry(finding, is_withheld));
        }
        verdict.entries.extend((value["unreadable"] == true).then(|| Entry::of_gap(UNREADABLE)));
        verdict.is_outdated = !asked.iter().all(|call| self.would_agree(call, &target.namespace));
        if asked.iter().any(|call| call.was_backed_off) {
            verdict.retry = Retry::UntilJudged;
        } else if asked.iter().any(|call| call.failed_at_cost) {
            verdict.retry = Retry::Never;
        }
        let reads = asked.into_iter().map(|call| (call.plugin, call.reads));
        verdict.reads = reads.filter(|(_, reads)| *reads != Reads::default()).collect();
        Ok(verdict)
    }

    /// Whether the snapshot that is held would have answered a call as the newer one did on which it was made.
    fn would_agree(&self, call: &Asked, namespace: &str) -> bool {
        let Some(held) = self.judges.get(&call.plugin) else { return false };
        Arc::ptr_eq(&held.snapshot, &call.snapshot) || {
            let changes = call.snapshot.changes_since(&held.snapshot);
            !changes.affect(&call.reads) && !changes.namespaces.contains(namespace)
        }
    }
}

/// Any change of a Namespace counts, since its labels may have changed and changed back.
fn changed_namespaces(old: &Judge, new: &Judge) -> Vec<String> {
    let tables = old.namespaces.as_ref().zip(new.namespaces.as_ref());
    let Some(Event::Together(changes)) = tables.map(|(old, new)| old.event_to(new)) else { return Vec::new() };
    let name = |change| match change {
        Event::Put(namespace) => Some(namespace.name().name().to_owned()),
        Event::Delete { name, .. } => Some(name.name().to_owned()),
        _ => None,
    };
    changes.into_iter().filter_map(name).collect()
}

fn entry(finding: Finding, is_withheld: bool) -> Entry {
    let Finding { plugin, policy, rule, mode, verdict, message, exemption, severity, category, .. } = finding;
    let check = Entry { plugin: plugin.to_string(), policy, rule, outcome: Outcome::Pass, ..Entry::default() };
    let outcome = match verdict {
        // A pass is only counted, and with nothing else of its own it is shared by all objects.
        FindingVerdict::Pass => return check.bounded(),
        FindingVerdict::Deny => Outcome::Fail,
        FindingVerdict::Warn => Outcome::Warn,
        FindingVerdict::Error => Outcome::Error,
        FindingVerdict::Exempt => Outcome::Skip,
    };
    let message = if is_withheld { WITHHELD.into() } else { message };
    let exemption = exemption.as_deref().unwrap_or_default().to_owned();
    Entry { outcome, message, mode: mode.to_string(), exemption, severity, category, ..check }.bounded()
}
