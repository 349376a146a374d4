//! The exemptions in force, from the cluster and from the files.
//!
//! Nothing is watched until a plugin that admits has started. Namespaces and workloads are watched only while an
//! exemption needs them.

mod follow;
mod listing;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
    time::Duration,
};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use reeve_contract::Review;
use reeve_core::{Changed, Collection, Coverage, ExemptionSet, Occasion, Resource};
use reeve_sources::own_kinds::EXEMPTION;
use tokio::{sync::watch, time::timeout};
use tokio_util::task::AbortOnDropHandle;

use self::{follow::Follower, listing::Listing};
use crate::{ExemptionStatus, clock::unix_ms, hub::Hub};

/// How long a plugin's start waits for the first lists. A source that hangs must not keep it from deciding.
const FIRST_LIST_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a request waits for a watch event that is on its way.
const CATCH_UP_TIMEOUT: Duration = Duration::from_millis(250);

/// The default one has no sources, and covers nothing.
#[derive(Default)]
pub struct Exemptions {
    hub: Option<Arc<Hub>>,
    follower: OnceLock<AbortOnDropHandle<()>>,
    shared: Arc<Shared>,
    /// By name, the Unix time in milliseconds at which it last let a request through on this replica.
    last_used: Mutex<BTreeMap<Arc<str>, u64>>,
    /// By name, the objects whose violations it covers. None unless this replica audits.
    reliance: Mutex<Option<BTreeMap<Arc<str>, usize>>>,
    /// What keeps the CRD or the objects' status from being written.
    problem: Mutex<Option<String>>,
}

/// What the follower publishes.
#[derive(Default)]
struct Shared {
    state: ArcSwap<State>,
    /// Fires after each new state.
    published: watch::Sender<()>,
    changed: Mutex<Changed>,
}

#[derive(Default)]
struct State {
    set: ExemptionSet,
    listing: Arc<Listing>,
    /// Each list has arrived or failed.
    is_synced: bool,
    /// The lists that have failed.
    problems: Vec<String>,
}

impl Exemptions {
    pub(crate) fn new(hub: Arc<Hub>) -> Self {
        Self { hub: Some(hub), ..Self::default() }
    }

    /// The cluster's `Exemption` objects, for whoever would share their watch.
    pub fn collection() -> Collection {
        follow::collection(EXEMPTION)
    }

    /// Starts following unless it already does, and waits for the first lists.
    pub(crate) async fn start(&self) {
        let Some(hub) = &self.hub else { return };
        let follow = || tokio::spawn(Follower::new(hub.clone(), self.shared.clone()).run());
        self.follower.get_or_init(|| AbortOnDropHandle::new(follow()));
        self.wait_until(FIRST_LIST_TIMEOUT, |state| state.is_synced).await;
    }

    /// Whether any plugin has had a use for exemptions.
    pub fn is_started(&self) -> bool {
        self.follower.get().is_some()
    }

    /// Whether each list that the exemptions need has arrived or failed.
    pub fn is_synced(&self) -> bool {
        !self.is_started() || self.shared.state.load().is_synced
    }

    pub fn covering(&self, review: &Review, resource: &Resource, occasion: Occasion, now_ms: u64) -> Coverage {
        self.shared.state.load().set.covering(review, resource, occasion, now_ms)
    }

    /// Waits briefly if a request is for a namespace or an owner that was made a moment ago, and is not yet known.
    pub async fn catch_up(&self, review: &Review) {
        if self.shared.state.load().set.is_behind(review) {
            self.wait_until(CATCH_UP_TIMEOUT, |state| !state.set.is_behind(review)).await;
        }
    }

    async fn wait_until(&self, time: Duration, is_met: impl Fn(&State) -> bool) {
        let mut published = self.shared.published.subscribe();
        drop(timeout(time, published.wait_for(|()| is_met(&self.shared.state.load()))).await);
    }

    /// Where stored objects may be covered differently than at the last call. It is for one caller.
    pub fn take_changed(&self) -> Changed {
        std::mem::take(&mut self.shared.changed.lock())
    }

    /// Takes the number of objects that rely on each exemption, or none if this replica no longer audits.
    pub fn set_reliance(&self, objects: Option<BTreeMap<Arc<str>, usize>>) {
        *self.reliance.lock() = objects;
    }

    /// Notes that an exemption has let a request through.
    pub fn note_use(&self, name: &Arc<str>, now_ms: u64) {
        let mut last_used = self.last_used.lock();
        if last_used.insert(name.clone(), now_ms).is_none() {
            let state = self.shared.state.load();
            last_used.retain(|name, _| state.listing.has(name));
        }
    }

    pub fn status(&self) -> Vec<ExemptionStatus> {
        let (state, now_ms) = (self.shared.state.load(), unix_ms());
        let (last_used, reliance) = (self.last_used.lock().clone(), self.reliance.lock().clone());
        let status = |entry: &listing::Entry| {
            let objects = reliance.as_ref().map(|counts| counts.get(entry.name()).copied().unwrap_or(0));
            entry.status(now_ms, last_used.get(entry.name()).copied(), objects)
        };
        state.listing.entries.iter().map(status).collect()
    }

    pub fn set_problem(&self, problem: Option<String>) {
        *self.problem.lock() = problem;
    }

    /// Why any exemption exempts nothing, or less than it says.
    pub fn problems(&self) -> Vec<String> {
        let problem =
            |it: ExemptionStatus| Some(format!("the exemption {} exempts nothing: {}", it.name, it.why_idle()?));
        let mut problems = Vec::from_iter(self.status().into_iter().filter_map(problem));
        problems.extend(self.shared.state.load().problems.iter().chain(&*self.problem.lock()).cloned());
        problems
    }
}
