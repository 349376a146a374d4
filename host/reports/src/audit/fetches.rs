//! Fetches the bodies of objects whose verdicts are outdated. The scopes take turns.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Bound::{Excluded, Included, Unbounded},
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use reeve_core::Failure;
use reeve_sources::Kubernetes;
use tokio::task::JoinSet;

use super::{
    input::{BoundedSender, Input, Sent},
    ledger::Wanted,
};
use crate::board::Scope;

const AT_ONCE: usize = 3;
/// A fetch lasts until its objects are judged. After this long it leaves its place to another, and goes on beside it.
const LONG_FETCH: Duration = Duration::from_secs(2);
const MAX_WITH_LONG_ONES: usize = 16;
const BODIES_IN_FLIGHT: usize = 16;
/// A request for one object costs the API server about as much as this many objects of a list.
const OBJECTS_FOR_A_REQUEST: usize = 20;
const MIN_REST: Duration = Duration::from_millis(500);
const MAX_REST: Duration = Duration::from_mins(5);
const REST_AFTER_FAILURE: Duration = Duration::from_secs(3);
/// If what a policy reads never stops changing, the API server must not be listed without pause. So once this many full
/// audits have followed each other closely, the scopes share [`STEADY_RATE`].
const BURST_AUDITS: f64 = 4.0;
/// In objects a second.
const STEADY_RATE: f64 = 500.0;

/// Decides which scope is fetched next.
#[derive(Default)]
struct Turns {
    /// Each with when it began, and how long it must rest afterwards.
    running: BTreeMap<Scope, (Option<Instant>, Duration)>,
    resting: BTreeMap<Scope, Instant>,
    last: Scope,
    /// The objects fetched of late, less those that the steady rate allows for.
    debt: f64,
    burst: f64,
    /// When it was last told the time.
    now: Option<Instant>,
}

impl Turns {
    fn pass_time(&mut self, now: Instant, objects: usize) {
        let passed = self.now.replace(now).map_or(Duration::ZERO, |earlier| now - earlier);
        self.burst = STEADY_RATE + BURST_AUDITS * objects as f64;
        self.debt = (self.debt - STEADY_RATE * passed.as_secs_f64()).clamp(0.0, self.burst);
        self.resting.retain(|_, until| *until > now);
    }

    fn next(&mut self, due: &BTreeSet<Scope>) -> Option<Scope> {
        let is_long =
            |began: Option<Instant>| began.zip(self.now).is_some_and(|(began, now)| now - began >= LONG_FETCH);
        let short = self.running.values().filter(|(began, _)| !is_long(*began)).count();
        if short >= AT_ONCE || self.running.len() >= MAX_WITH_LONG_ONES {
            return None;
        }
        let after = due.range::<str, _>((Excluded(&*self.last), Unbounded));
        let mut in_turn = after.chain(due.range::<str, _>((Unbounded, Included(&*self.last))));
        let is_free = |scope: &&Scope| !self.running.contains_key(*scope) && !self.resting.contains_key(*scope);
        self.last = in_turn.find(is_free)?.clone();
        Some(self.last.clone())
    }

    /// A scope pays for its own objects by resting, so that a large one delays no other.
    fn begin(&mut self, scope: Scope, objects: usize, others_due: usize) {
        self.debt += objects as f64;
        let share = if self.debt > self.burst { (objects * (others_due + 1)) as f64 / STEADY_RATE } else { 0.0 };
        self.running.insert(scope, (self.now, Duration::from_secs_f64(share).clamp(MIN_REST, MAX_REST)));
    }

    fn end(&mut self, scope: Scope, now: Instant, has_failed: bool) {
        let (_, rest) = self.running.remove(&scope).unwrap_or_default();
        self.resting.insert(scope, now + if has_failed { rest.max(REST_AFTER_FAILURE) } else { rest });
    }
}

pub(super) struct Fetches {
    cluster: Arc<Kubernetes>,
    inputs: mpsc::Sender<Sent>,
    tasks: JoinSet<()>,
    turns: Turns,
    /// Why the last fetch of a scope failed.
    failures: BTreeMap<Scope, Failure>,
}

impl Fetches {
    pub(super) fn new(cluster: Arc<Kubernetes>, inputs: mpsc::Sender<Sent>) -> Self {
        Self { cluster, inputs, tasks: JoinSet::new(), turns: Turns::default(), failures: BTreeMap::new() }
    }

    /// Takes the number of all audited objects.
    pub(super) fn pass_time(&mut self, objects: usize) {
        self.turns.pass_time(Instant::now(), objects);
        while self.tasks.try_join_next().is_some() {}
    }

    /// The scope whose turn it is, if there is room for another fetch.
    pub(super) fn next(&mut self, due: &BTreeSet<Scope>) -> Option<Scope> {
        self.turns.next(due)
    }

    pub(super) fn start(&mut self, scope: Scope, wanted: Vec<Wanted>, others_due: usize) {
        self.turns.begin(scope.clone(), wanted.iter().map(|of_type| of_type.names.len()).sum(), others_due);
        let (cluster, sender) = (self.cluster.clone(), BoundedSender::new(&self.inputs, BODIES_IN_FLIGHT));
        let fetch_all = async move {
            let mut result = Ok(());
            for of_type in &wanted {
                result = result.and(fetch(&cluster, &scope, of_type, &sender).await);
            }
            sender.send(Input::FetchEnded(scope, result)).await;
        };
        self.tasks.spawn(fetch_all);
    }

    pub(super) fn end(&mut self, scope: Scope, result: Result<(), Failure>) {
        self.turns.end(scope.clone(), Instant::now(), result.is_err());
        self.failures.remove(&scope);
        self.failures.extend(result.err().map(|failure| (scope, failure)));
    }

    /// Notes that a scope has nothing more to fetch.
    pub(super) fn forget(&mut self, scope: &str) {
        self.failures.remove(scope);
    }

    pub(super) fn has_failed(&self, scope: &str) -> bool {
        self.failures.contains_key(scope)
    }

    pub(super) fn problem(&self) -> Option<String> {
        self.failures.values().next().map(|failure| format!("can't read objects to judge them again: {failure}"))
    }
}

async fn fetch(cluster: &Kubernetes, scope: &Scope, wanted: &Wanted, sender: &BoundedSender) -> Result<(), Failure> {
    let Wanted { id, resource, names, among } = wanted;
    let requests = if names.len() * OBJECTS_FOR_A_REQUEST < *among {
        names.iter().map(|name| (name.namespace(), Some(name.name()))).collect()
    } else {
        vec![(&**scope, None)]
    };
    for (namespace, name) in requests {
        let mut scan = cluster.scan(&resource.to_kind(), &resource.version, namespace, name).await?;
        while let Some(object) = scan.next().await? {
            if names.contains(object.name()) {
                sender.send(Input::Fetched(scope.clone(), *id, object)).await;
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scopes_take_turns_and_a_few_run_at_once() {
        let (mut turns, now) = (Turns::default(), Instant::now());
        let due = BTreeSet::from(["a", "b", "c", "d"].map(Scope::from));
        let start = |turns: &mut Turns| turns.next(&due).inspect(|scope| turns.begin(scope.clone(), 0, 3));
        assert_eq!(Vec::from_iter(std::iter::from_fn(|| start(&mut turns))), ["a", "b", "c"].map(Scope::from));

        ["a", "b"].into_iter().for_each(|scope| turns.end(scope.into(), now, false));
        assert_eq!((start(&mut turns), start(&mut turns)), (Some("d".into()), None));
        turns.pass_time(now + MIN_REST, 0);
        assert_eq!(start(&mut turns), Some("a".into()));
    }

    #[test]
    fn scopes_that_are_slow_to_judge_keep_no_other_waiting() {
        let (mut turns, now) = (Turns::default(), Instant::now());
        turns.pass_time(now, 0);
        ["a", "b", "c"].into_iter().for_each(|slow| turns.begin(slow.into(), 0, 0));
        let due = BTreeSet::from(["d".into()]);
        assert_eq!(turns.next(&due), None);
        turns.pass_time(now + LONG_FETCH, 0);
        assert_eq!(turns.next(&due), Some("d".into()));
    }

    #[test]
    fn a_scope_that_is_outdated_without_end_is_paced_and_delays_no_other() {
        let (mut turns, mut now, mut fetched) = (Turns::default(), Instant::now(), 0);
        let (large, both) = (BTreeSet::from(["large".into()]), BTreeSet::from(["large".into(), "small".into()]));
        for _ in 0..600 {
            now += Duration::from_secs(1);
            turns.pass_time(now, 10_010);
            if let Some(scope) = turns.next(&large) {
                turns.begin(scope.clone(), 10_000, 0);
                turns.end(scope, now, false);
                fetched += 10_000;
            }
            assert_eq!(turns.next(&both), Some("small".into()));
        }
        assert!((300_000..=360_000).contains(&fetched), "{fetched}");
    }
}
