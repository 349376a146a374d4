//! One watch for each type that is audited.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use futures::StreamExt;
use reeve_core::Event;
use reeve_sources::{Kubernetes, ResourceType};
use tokio::task::JoinSet;

use super::{
    input::{BoundedSender, Input, Sent},
    ledger::TypeId,
};

const EVENTS_IN_FLIGHT: usize = 64;
const KINDS_NAMED: usize = 3;
/// How long the reports wait for a type that can't be listed, while others can.
const PATIENCE: Duration = Duration::from_secs(5);

struct Watch {
    resource: Arc<ResourceType>,
    is_listed: bool,
    lost: Option<String>,
    /// The watch ends when this is dropped.
    _task: JoinSet<()>,
}

pub(super) struct Watches {
    cluster: Arc<Kubernetes>,
    inputs: mpsc::Sender<Sent>,
    all: BTreeMap<TypeId, Watch>,
    next_id: TypeId,
    /// When a watch last began to work.
    progressed: Instant,
    has_recovered: bool,
}

impl Watches {
    pub(super) fn new(cluster: Arc<Kubernetes>, inputs: mpsc::Sender<Sent>) -> Self {
        Self { cluster, inputs, all: BTreeMap::new(), next_id: 0, progressed: Instant::now(), has_recovered: false }
    }

    /// Ends the watches of all other types, and returns their IDs.
    pub(super) fn keep_only(&mut self, wanted: &[&ResourceType]) -> Vec<TypeId> {
        self.all.extract_if(.., |_, watch| !wanted.contains(&&*watch.resource)).map(|(id, _)| id).collect()
    }

    /// None if the type is watched already.
    pub(super) fn start(&mut self, resource: &ResourceType) -> Option<(TypeId, Arc<ResourceType>)> {
        if self.all.values().any(|watch| *watch.resource == *resource) {
            return None;
        }
        let (id, resource, mut task) = (self.next_id, Arc::new(resource.clone()), JoinSet::new());
        self.next_id += 1;
        let (cluster, kind, version) = (self.cluster.clone(), resource.to_kind(), resource.version.clone());
        let sender = BoundedSender::new(&self.inputs, EVENTS_IN_FLIGHT);
        let follow = async move {
            let mut events = cluster.watch_changes(kind, version);
            while let Some(event) = events.next().await {
                sender.send(Input::Event(id, event)).await;
            }
        };
        task.spawn(follow);
        self.all.insert(id, Watch { resource: resource.clone(), is_listed: false, lost: None, _task: task });
        Some((id, resource))
    }

    /// Returns false for a late event of a watch that has ended.
    pub(super) fn note(&mut self, id: TypeId, event: &Event) -> bool {
        let Some(watch) = self.all.get_mut(&id) else { return false };
        match event {
            Event::Lost(why) => watch.lost = Some(why.clone()),
            Event::Reset { .. } | Event::Absent | Event::Resumed => {
                self.has_recovered |= watch.lost.is_some();
                (watch.is_listed, watch.lost) = (true, None);
                self.progressed = Instant::now();
            }
            _ => {}
        }
        true
    }

    /// Whether a watch that was lost has begun to work since the last call.
    pub(super) fn take_has_recovered(&mut self) -> bool {
        std::mem::take(&mut self.has_recovered)
    }

    pub(super) fn is_working(&self, id: TypeId) -> bool {
        self.all.get(&id).is_some_and(|watch| watch.is_listed && watch.lost.is_none())
    }

    /// Whether every type has been listed, but for those that fail while the cluster is in reach. One type that Reeve
    /// may not list must not stop all reports, and an outage must not empty them.
    pub(super) fn have_listed(&self) -> bool {
        self.all.values().all(|watch| watch.is_listed || (watch.lost.is_some() && self.is_in_reach()))
    }

    /// Some watch works, and the others have had time to follow it. So what still fails is no outage of the cluster.
    pub(super) fn is_in_reach(&self) -> bool {
        self.all.keys().any(|id| self.is_working(*id)) && self.progressed.elapsed() > PATIENCE
    }

    /// What is wrong with the watches that fail, or with those of them that have never been listed.
    pub(super) fn problems(&self, only_unlisted: bool) -> Vec<String> {
        let counted = self.all.values().filter(|watch| !(only_unlisted && watch.is_listed));
        by_cause(counted.filter_map(|watch| Some((watch.lost.as_deref()?, watch.resource.to_kind().qualified()))))
    }
}

/// An outage fails every watch alike, and makes one problem.
fn by_cause<'a>(failures: impl Iterator<Item = (&'a str, String)>) -> Vec<String> {
    let mut kinds = BTreeMap::<_, BTreeSet<_>>::new();
    failures.for_each(|(why, kind)| _ = kinds.entry(why).or_default().insert(kind));
    let problem = |(why, kinds): (_, BTreeSet<_>)| {
        let named = Vec::from_iter(kinds.iter().take(KINDS_NAMED).cloned()).join(", ");
        match kinds.len().saturating_sub(KINDS_NAMED) {
            0 => format!("can't list and watch {named}: {why}"),
            more => format!("can't list and watch {named} and {more} more: {why}"),
        }
    };
    kinds.into_iter().map(problem).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn watches_that_fail_for_one_cause_make_one_problem() {
        let down = ["A", "B", "C", "D", "E"].map(|kind| ("it is down", kind.into()));
        let problems = by_cause(down.into_iter().chain([("it is forbidden", "Secret".into())]));
        let expected =
            ["can't list and watch A, B, C and 2 more: it is down", "can't list and watch Secret: it is forbidden"];
        assert_eq!(problems, expected);
    }
}
