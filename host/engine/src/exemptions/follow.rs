//! Keeps the published exemptions in step with their watches and with the clock.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use reeve_contract::{KUBERNETES, Kind};
use reeve_core::{Collection, ExemptionSet, SyncState, Table};
use reeve_sources::own_kinds::EXEMPTION;
use tokio::{sync::watch, time::sleep};

use super::{Listing, Shared, State};
use crate::{clock::unix_ms, hub::Hub};

const SOURCES: [&str; 2] = [KUBERNETES, "files"];
/// The wall clock can jump while a timer runs.
const MAX_SLEEP: Duration = Duration::from_secs(10);

pub(super) struct Follower {
    hub: Arc<Hub>,
    shared: Arc<Shared>,
    /// The exemptions of each source that exists.
    lists: Vec<(&'static str, watch::Receiver<Table>)>,
    /// The generations of those tables when they were last parsed.
    parsed: Vec<u64>,
    /// Namespaces and workloads.
    needed: BTreeMap<Kind, watch::Receiver<Table>>,
}

pub(super) fn collection(kind: Kind) -> Collection {
    Collection::of(kind).in_version("v1")
}

fn subscribe_to_needed(hub: &Arc<Hub>, kind: Kind) -> watch::Receiver<Table> {
    if kind == Kind::NAMESPACE {
        return hub.subscribe(&Collection::namespaces());
    }
    hub.subscribe_to_summaries(&collection(kind), ExemptionSet::summarize)
}

impl Follower {
    pub(super) fn new(hub: Arc<Hub>, shared: Arc<Shared>) -> Self {
        let sources = SOURCES.into_iter().filter(|source| hub.source(&EXEMPTION.in_source(*source)).is_ok());
        let lists = sources.map(|source| (source, hub.subscribe(&collection(EXEMPTION.in_source(source))))).collect();
        Self { hub, shared, lists, parsed: Vec::new(), needed: BTreeMap::new() }
    }

    pub(super) async fn run(mut self) {
        loop {
            let until_next_expiry = self.publish();
            let tables = self.lists.iter_mut().map(|(_, table)| table).chain(self.needed.values_mut());
            let mut changes: FuturesUnordered<_> = tables.map(|table| table.changed()).collect();
            tokio::select! {
                Some(Ok(())) = changes.next() => {}
                () = sleep(until_next_expiry.map_or(MAX_SLEEP, |time| time.min(MAX_SLEEP))) => {}
            }
        }
    }

    /// Returns the time until the next exemption expires.
    fn publish(&mut self) -> Option<Duration> {
        let (before, now_ms) = (self.shared.state.load_full(), unix_ms());
        let lists = self.lists.iter_mut().map(|(source, table)| (*source, table.borrow_and_update().clone()));
        let lists = Vec::from_iter(lists);
        let generations = Vec::from_iter(lists.iter().map(|(_, table)| table.generation()));
        let listing = if generations == self.parsed { before.listing.clone() } else { Arc::new(Listing::new(&lists)) };
        self.parsed = generations;

        let in_force = listing.in_force(now_ms);
        let kinds = ExemptionSet::needs(&in_force);
        self.needed.retain(|kind, _| kinds.contains(kind));
        for kind in kinds {
            self.needed.entry(kind.clone()).or_insert_with(|| subscribe_to_needed(&self.hub, kind));
        }
        let tables = self.needed.iter_mut().map(|(kind, table)| (kind.clone(), table.borrow_and_update().clone()));
        let tables = BTreeMap::from_iter(tables);

        let all = lists.iter().map(|(_, table)| table).chain(tables.values());
        let is_synced = all.map(Table::sync).all(|sync| *sync != SyncState::Starting);
        let problems = problems(&lists, &tables);
        let mut set = before.set.clone();
        set.update(&in_force, tables);
        let changed = set.changed_since(&before.set);
        self.shared.state.store(Arc::new(State { set, listing, is_synced, problems }));
        self.shared.changed.lock().add(changed);
        self.shared.published.send_replace(());

        let next_expiry = in_force.iter().filter_map(|exemption| exemption.expires_at_ms()).min()?;
        Some(Duration::from_millis(next_expiry.saturating_sub(now_ms)))
    }
}

fn problems(lists: &[(&str, Table)], tables: &BTreeMap<Kind, Table>) -> Vec<String> {
    let failure = |table: &Table| match table.sync() {
        SyncState::Unavailable(why) => Some(why.clone()),
        _ => None,
    };
    let of_lists = lists.iter().filter_map(|(source, table)| {
        Some(format!("the exemptions in {source} can't be read, so they exempt nothing: {}", failure(table)?))
    });
    let of_tables = tables.iter().filter_map(|(kind, table)| {
        let lost = if *kind == Kind::NAMESPACE { "select no namespace" } else { "may not cover a workload's pods" };
        Some(format!("{kind} can't be watched, so exemptions {lost}: {}", failure(table)?))
    });
    of_lists.chain(of_tables).collect()
}
