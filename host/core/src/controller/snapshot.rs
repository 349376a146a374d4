//! Hands the view to decisions, which run on other threads.

use std::{collections::HashMap, time::Duration};

use reeve_contract::KUBERNETES;

use super::{Controller, Readiness};
use crate::{
    Snapshot,
    view::{Unready, reader::SOURCE_IS_OUT},
};

impl Controller {
    /// The index matches the tables only while the controller [is indexed](Controller::is_indexed). While it
    /// [lags only in namespaces](Controller::lags_only_in_namespaces), the snapshot says which, and by how much.
    pub fn snapshot(&self) -> Snapshot {
        let unready = match self.readiness() {
            Readiness::Ready => None,
            Readiness::Unavailable(_) => Some(SOURCE_IS_OUT.into()),
            Readiness::Syncing(why) | Readiness::Idle(why) => Some(why),
        };
        let mut lags = HashMap::<String, Duration>::new();
        for (address, waited) in self.observations.due.waits(self.queue.now()) {
            let lag = lags.entry(address.name.namespace().to_owned()).or_default();
            *lag = waited.max(*lag);
        }
        let unprepared = match self.setup.fatal_failure() {
            Some(_) => Some("it can't load its policies, and `reeve status` says why".into()),
            None => self.setup_is_pending().then(|| "it is loading its policies".into()),
        };
        Snapshot::new(self.view.clone(), unready, lags).with_unprepared(unprepared)
    }

    /// Whether each object that has yet to be observed is in a namespace of the cluster.
    pub fn lags_only_in_namespaces(&self) -> bool {
        !self.setup_is_pending() && self.due_only_in_namespaces()
    }

    pub(super) fn due_only_in_namespaces(&self) -> bool {
        (0..self.view.tables.len()).filter_map(|table| self.observations.due.first_in(table)).all(|first| {
            self.rights().collection(first.table).kind.source == KUBERNETES && !first.name.namespace().is_empty()
        })
    }

    /// As [`Controller::readiness`], but counting optional watches too: a reconcile can wait for
    /// one, and a decision can't. Those that it goes on authorizing without don't count.
    pub fn readiness_to_decide(&self) -> Readiness {
        let needed = (0..self.view.tables.len())
            .filter(|table| !self.view.authorizes_without(*table) && !self.decides_without(*table));
        let each = needed.filter_map(|table| match self.view.table(table).err()? {
            Unready::Coming => {
                Some(Readiness::Syncing(format!("{} is not synced yet", self.rights().collection(table).kind)))
            }
            Unready::Unavailable(why) => Some(Readiness::Unavailable(why)),
        });
        let failure = self.setup.fatal_failure().map(|why| Readiness::Unavailable(why.into()));
        each.chain(failure).fold(self.readiness(), Readiness::max)
    }
}
