//! The history on its way to a command: a page at a time from each replica, and then as one.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    time::SystemTime,
};

use serde::{Deserialize, Serialize};

use super::PastRequest;

/// A part of one replica's history.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RequestHistoryPage {
    /// Repeats have the same key on every replica.
    pub(super) requests: BTreeMap<String, PastRequest>,
    pub(super) has_more: bool,
    #[serde(with = "humantime_serde")]
    since: SystemTime,
    dropped: u64,
}

pub struct RequestHistory {
    /// Oldest first.
    pub requests: Vec<PastRequest>,
    /// Every replica has kept its history since then.
    pub since: SystemTime,
    /// How many requests were too large, came too fast, or made room for others.
    pub dropped: u64,
}

impl RequestHistoryPage {
    pub(super) fn empty(since: SystemTime, dropped: u64) -> Self {
        Self { requests: BTreeMap::new(), has_more: false, since, dropped }
    }

    /// The key after which the next page begins. None for the last page.
    pub fn next(&self) -> Option<&str> {
        self.requests.keys().next_back().filter(|_| self.has_more).map(String::as_str)
    }

    /// Adds the next page of the same replica.
    pub fn append(&mut self, mut next: Self) {
        next.requests.append(&mut self.requests);
        *self = next;
    }
}

impl RequestHistory {
    /// Takes all of each replica's history as one page.
    pub fn of(replicas: impl IntoIterator<Item = RequestHistoryPage>) -> Self {
        let mut all = RequestHistoryPage::empty(SystemTime::UNIX_EPOCH, 0);
        for replica in replicas {
            all.since = all.since.max(replica.since);
            all.dropped = all.dropped.saturating_add(replica.dropped);
            for (key, past) in replica.requests {
                match all.requests.entry(key) {
                    Entry::Occupied(mut known) => known.get_mut().merge(past),
                    Entry::Vacant(place) => drop(place.insert(past)),
                }
            }
        }
        let mut requests = Vec::from_iter(all.requests.into_values());
        requests.sort_by_key(|past| past.time);
        Self { requests, since: all.since, dropped: all.dropped }
    }
}
