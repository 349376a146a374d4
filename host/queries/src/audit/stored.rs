//! Judges the objects that a cluster holds, and lists each violation once, as the reports do.

use std::collections::{BTreeMap, HashMap, hash_map::Entry};

use reeve_contract::{Code, Kind, ObjectRef};
use reeve_core::{
    Failure, Object,
    workload::{self, ControllerRef},
};
use reeve_engine::{
    Finding, Judged, JudgedAs, PolicyChain,
    audit::{audited_types, is_history, listed_once, resource_of},
};
use reeve_sources::{Kubernetes, ResourceType, Source};

use super::{AuditedObject, Judges, Report};
use crate::{Error, Target};

/// What is kept of an object once it is judged.
struct Record {
    uid: String,
    controller: Option<ControllerRef>,
    /// None if it was not judged.
    findings: Option<Vec<Finding>>,
}

type Records = HashMap<ObjectRef, Record>;

pub(super) async fn check(
    cluster: &Kubernetes,
    target: &Target,
    namespace: Option<&str>,
    Judges { chain, rules, .. }: &Judges,
    report: &mut Report,
) -> Result<(), Error> {
    // A kind that could not be checked must not look clean.
    let is_ruled = |group: &str| rules.iter().any(|rule| rule.group == "*" || rule.group == group);
    if let Some((group, why)) = target.unknown_groups.iter().find(|(group, _)| is_ruled(group)) {
        return Err(Error::UnknownGroup { group: group.clone(), why: why.clone() });
    }
    // A misspelt namespace would be empty, and so clean. Whoever may not get it learns more from the lists.
    if let Some(name) = namespace
        && matches!(cluster.get(&Kind::NAMESPACE.named(name), None).await, Ok(None))
    {
        return Err(Error::NoNamespace(name.into()));
    }
    let mut types = audited_types(rules, &target.resources.0);
    types.retain(|found| found.namespaced || namespace.is_none());
    let (mut records, mut forbidden) = (Records::new(), Vec::new());
    for found in &types {
        let kind = found.to_kind();
        match judge_all(cluster, found, namespace, chain, &mut records).await? {
            Ok(()) => {}
            // Even a namespace's administrator may not list every kind in it.
            Err(failure)
                if failure.code == Code::Refused && namespace.is_some() && forbidden.len() + 1 < types.len() =>
            {
                forbidden.push(kind.qualified());
                // It runs nothing, and none of Kubernetes' own roles for a namespace may list it.
                if kind != workload::POD_TEMPLATE {
                    report.add_unlisted_kind(&kind, namespace.unwrap_or_default(), "its objects were not checked");
                }
            }
            Err(failure) => return Err(Error::List { kind: kind.to_string(), why: failure.message }),
        }
    }
    if !forbidden.is_empty() {
        report.problems.push(format!("you may not list {}, so those were not checked", forbidden.join(", ")));
    }
    report.objects = by_workload(records);
    Ok(())
}

/// Judges each object as it arrives, and keeps no body. The inner error is the list's.
async fn judge_all(
    cluster: &Kubernetes,
    found: &ResourceType,
    namespace: Option<&str>,
    chain: &PolicyChain,
    records: &mut Records,
) -> Result<Result<(), Failure>, Error> {
    let kind = found.to_kind();
    loop {
        let judged_before = records.len();
        let mut scan = match cluster.scan(&kind, &found.version, namespace.unwrap_or_default(), None).await {
            Ok(scan) => scan,
            Err(failure) => return Ok(Err(failure)),
        };
        let failure = loop {
            let unparsed = match scan.next().await {
                Ok(Some(unparsed)) => unparsed,
                Ok(None) => return Ok(Ok(())),
                Err(failure) => break failure,
            };
            let Entry::Vacant(unjudged) = records.entry(unparsed.name().reference(&kind)) else { continue };
            match unparsed.parse() {
                Ok(object) => _ = unjudged.insert(judge(chain, found, &object)?),
                Err(failure) => break failure,
            }
        };
        // The server ends a list after some minutes, which slow policies may need. The next one skips what is judged.
        if records.len() == judged_before {
            return Ok(Err(failure));
        }
    }
}

fn judge(chain: &PolicyChain, found: &ResourceType, object: &Object) -> Result<Record, Error> {
    let (kind, value) = (found.to_kind(), object.value());
    let judged = Judged {
        target: &object.name().reference(&kind),
        resource: &resource_of(found),
        object: object.body(),
        origin: JudgedAs::Stored,
        only: None,
    };
    let findings = if is_history(&kind, &value) { None } else { Some(chain.judge(&judged)?.findings) };
    Ok(Record { uid: object.meta().uid, controller: workload::controller_of(&kind, &value), findings })
}

/// The top-level workload above an object, and how many levels up that is.
fn top_of<'a>(mut target: &'a ObjectRef, records: &'a Records) -> (&'a ObjectRef, usize) {
    let mut depth = 0;
    while let Some(ControllerRef { owner, uid }) = &records[target].controller
        && records.get(owner).is_some_and(|record| record.uid == *uid)
    {
        (target, depth) = (owner, depth + 1);
    }
    (target, depth)
}

fn by_workload(records: Records) -> Vec<AuditedObject> {
    let mut groups = BTreeMap::<_, BTreeMap<_, _>>::new();
    for (target, record) in &records {
        if let Some(findings) = &record.findings {
            let (top, depth) = top_of(target, &records);
            groups.entry(top).or_default().insert((depth, target), findings);
        }
    }
    let audited = |(top, members): (&ObjectRef, BTreeMap<_, &Vec<Finding>>)| {
        let mut audited = AuditedObject::new(top.clone(), None);
        let key = |it: &&Finding| (it.plugin.clone(), it.policy.clone(), it.rule.clone(), it.verdict);
        listed_once(members, key).into_iter().for_each(|(_, finding)| audited.add(finding.clone()));
        audited
    };
    groups.into_iter().map(audited).collect()
}
