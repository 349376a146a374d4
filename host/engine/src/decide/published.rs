//! What a worker hands to decisions: the last view whose index matched its tables, except in namespaces that lag.

use std::{
    cell::Cell,
    sync::Arc,
    time::{Duration, Instant},
};

use arc_swap::ArcSwap;
use reeve_core::{Controller, Readiness, Rights, Snapshot};
use tokio::sync::watch;

use super::atomic_instant::AtomicInstant;

/// How long to wait for namespaces whose objects are slow to observe. After that, a snapshot is published without them.
const MAX_SNAPSHOT_DELAY: Duration = Duration::from_millis(100);

pub(crate) struct Published {
    pub(super) snapshot: ArcSwap<Snapshot>,
    /// Before any extension.
    pub(super) described_rights: Rights,
    taken: AtomicInstant,
    /// When the worker got changes that the snapshot still lacks, and that concern every namespace.
    behind_since: AtomicInstant,
    /// Told when a snapshot has other rights than the last.
    rules_changed: watch::Sender<()>,
}

impl Published {
    pub(super) fn lag(&self) -> Duration {
        self.behind_since.elapsed().unwrap_or_default()
    }

    /// For a request in this namespace of the cluster.
    pub(super) fn lag_in(&self, snapshot: &Snapshot, namespace: &str) -> Duration {
        let own = snapshot.lag_in(namespace).map(|lag| lag + self.taken.elapsed().unwrap_or_default());
        self.lag().max(own.unwrap_or_default())
    }

    fn fall_behind(&self) {
        if self.behind_since.elapsed().is_none() {
            self.behind_since.set_now();
        }
    }

    fn publish(&self, controller: &Controller) {
        self.taken.set_now();
        let last = self.snapshot.swap(controller.snapshot().into());
        self.behind_since.clear();
        if !Arc::ptr_eq(&last.shared_rights(), &controller.shared_rights()) {
            self.rules_changed.send_replace(());
        }
    }
}

/// The worker's side of [`Published`].
pub(crate) struct Publisher(pub Arc<Published>, Backlog);

#[derive(Default)]
struct Backlog {
    /// Since when objects have waited to be observed, with no snapshot going out.
    since: Cell<Option<Instant>>,
    /// The index was last complete over tables that could all be read, so it lacks only later changes.
    follows_a_whole_index: Cell<bool>,
}

impl Publisher {
    pub(crate) fn new(controller: &Controller, rules_changed: watch::Sender<()>) -> Self {
        let snapshot = ArcSwap::from_pointee(controller.snapshot());
        Self(
            Arc::new(Published {
                snapshot,
                described_rights: controller.rights().clone(),
                taken: AtomicInstant::unset(),
                behind_since: AtomicInstant::unset(),
                rules_changed,
            }),
            Backlog::default(),
        )
    }

    /// Whether decisions are now made with this preparation, or a later one.
    pub(crate) fn has_published(&self, preparation: Option<u64>) -> bool {
        self.0.snapshot.load().preparation() >= preparation
    }

    /// Call it between the controller's steps, saying whether a table has changed since the last time.
    pub(crate) fn follow(&self, controller: &Controller, has_moved: bool) {
        let Self(published, backlog) = self;
        if controller.is_indexed() {
            if backlog.since.take().is_some() || has_moved {
                published.publish(controller);
                backlog.follows_a_whole_index.set(controller.readiness_to_decide() == Readiness::Ready);
            }
            return;
        }
        let since = backlog.since.get().unwrap_or_else(Instant::now);
        backlog.since.set(Some(since));
        if !(backlog.follows_a_whole_index.get() && controller.lags_only_in_namespaces()) {
            published.fall_behind();
        } else if since.elapsed() >= MAX_SNAPSHOT_DELAY {
            published.publish(controller);
            backlog.since.set(Some(Instant::now()));
        }
    }
}

/// A snapshot whose worker has ended, by a crash too, must go stale like any other.
impl Drop for Publisher {
    fn drop(&mut self) {
        self.0.fall_behind();
    }
}

#[cfg(test)]
mod tests {
    use reeve_contract::{Access, Answer, Description, Kind, Object, Observation, Work};
    use reeve_core::{CallError, Grant, Guest, Owner, SharedHost, simulation::Simulation};
    use serde_json::json;

    use super::*;

    struct Indifferent;

    impl Guest for Indifferent {
        fn observe(&mut self, _: Object) -> Result<Observation, CallError> {
            Ok(Observation::default())
        }

        fn reconcile(&mut self, _: SharedHost, _: Work) -> Result<Answer, CallError> {
            Ok(Answer::complete())
        }
    }

    /// Pods in `busy` have waited a minute to be observed, and a snapshot is overdue.
    fn with_backlog(was_indexed: bool) -> (Simulation<Indifferent>, Publisher) {
        let description = Description::new("1").uses(Access::watch(&Kind::POD)).uses(Access::watch(&Kind::NAMESPACE));
        let owner = Owner { installation: "reeve".into(), plugin: "any".into() };
        let mut world = Simulation::new(owner, Rights::new(&description, &Grant::default()).unwrap(), Indifferent);
        let publisher = Publisher::new(world.controller(), watch::Sender::default());
        if was_indexed {
            world.settle().unwrap();
            publisher.follow(world.controller(), true);
        }
        for name in ["a", "b"] {
            world.store.put(&Kind::POD.at("busy", name), &json!({}));
        }
        world.deliver_all();
        world.step();
        world.pass_time(Duration::from_secs(60));
        publisher.1.since.set(Instant::now().checked_sub(MAX_SNAPSHOT_DELAY));
        publisher.follow(world.controller(), true);
        (world, publisher)
    }

    #[test]
    fn a_backlog_in_one_namespace_leaves_the_others_current() {
        let (mut world, publisher) = with_backlog(true);
        let lag_in = |namespace| publisher.0.lag_in(&publisher.0.snapshot.load(), namespace);
        assert!(lag_in("busy") >= Duration::from_secs(60));
        assert_eq!(lag_in("shop"), Duration::ZERO);

        world.store.put(&Kind::NAMESPACE.named("new"), &json!({}));
        world.deliver_all();
        publisher.follow(world.controller(), true);
        assert!(publisher.0.behind_since.elapsed().is_some());
    }

    #[test]
    fn a_first_index_is_never_published_in_part() {
        let (_, publisher) = with_backlog(false);
        assert!(!publisher.0.snapshot.load().is_ready());
    }
}
