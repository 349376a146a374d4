//! Turns the verdicts on a scope's objects into its report, in which a workload stands for all that it controls.

use std::{
    collections::{HashMap, HashSet},
    iter,
    sync::Arc,
};

use reeve_core::{Name, workload};
use reeve_engine::audit::listed_once;
use reeve_sources::ResourceType;

use super::Judged;
use crate::content::{Content, Listed, Subject};

#[derive(Clone, Copy)]
pub(super) struct Member<'a> {
    pub resource: &'a Arc<ResourceType>,
    pub name: &'a Name,
    pub judged: &'a Judged,
}

impl<'a> Member<'a> {
    fn key(&self) -> (&'a str, &'a str, &'a Name) {
        (&self.resource.group, &self.resource.kind, self.name)
    }

    /// No kind makes a kind that makes it, so forged references can't form a cycle.
    fn makes(&self, other: &Member) -> bool {
        let made = workload::made_by(&self.resource.to_kind());
        made.is_some_and(|made| made.group == other.resource.group && made.name == other.resource.kind)
    }
}

pub(super) fn content(members: Vec<Member>) -> Content {
    let by_uid: HashMap<_, _> = members.iter().map(|member| (&*member.judged.uid, member)).collect();
    let controller = |member: &&Member| {
        let owner = *by_uid.get(member.judged.controller.as_deref()?)?;
        owner.makes(member).then_some(owner)
    };
    let mut placed = Vec::new();
    for member in &members {
        let (depth, top) = iter::successors(Some(member), controller).enumerate().last().unwrap_or((0, member));
        placed.push((top.key(), depth, member));
    }
    placed.sort_by_key(|(top, depth, member)| (*top, *depth, member.name));

    let (mut passed, mut results) = (0, Vec::new());
    for family in placed.chunk_by(|a, b| a.0 == b.0) {
        let findings = family.iter().map(|(_, depth, member)| ((*depth, *member), member.judged.listed.iter()));
        let listed = listed_once(findings, |entry| (entry.check(), entry.outcome));

        let mut seen: HashSet<_> = listed.iter().map(|(_, entry)| entry.check()).collect();
        let passes = family.iter().flat_map(|(_, _, member)| member.judged.passed.iter());
        passed += passes.filter(|entry| seen.insert(entry.check())).count();

        if !listed.is_empty() {
            let Member { resource, name, judged } = *family[0].2;
            let subject = Arc::new(Subject { resource: resource.clone(), name: name.clone(), uid: judged.uid.clone() });
            results.extend(listed.into_iter().map(|((depth, member), entry)| Listed {
                subject: Some(subject.clone()),
                entry: entry.clone(),
                found_in: (depth > 0).then(|| member.resource.clone()),
            }));
        }
    }
    Content::new(passed, results)
}
