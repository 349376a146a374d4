//! The real controller over objects in memory, with time and delivery in the caller's hands.

mod alone;
mod effects;
mod partitions;
mod placeholders;
mod store;

use std::{rc::Rc, time::Duration};

use reeve_contract::ObjectRef;

use self::effects::Underway;
pub use self::{effects::InjectedFailure, store::Store};
use crate::{Controller, Event, Failure, Guest, Object, Owner, Rights, SyncState, Table, Time, Write};

/// When a simulation starts, as plugins see it: the first moment of 2026.
pub const START_MS: u64 = 1_767_225_600_000;
/// Longer than any backoff, so that whatever waits for a retry gets one.
const QUIET: Duration = Duration::from_secs(31);
const MAX_WRITES_TO_SETTLE: usize = 1_000_000;
/// A plugin that is still writing after this much simulated time never stops.
const MAX_TIME_TO_SETTLE: Duration = Duration::from_secs(600);

/// Says why a source turns a write down, if it does.
pub type Refusal = Rc<dyn Fn(&Write) -> Option<Failure>>;

pub struct Simulation<G> {
    pub store: Store,
    pub guest: G,
    pub refusal: Refusal,
    /// Every write that the store took.
    pub writes: Vec<Write>,
    /// Every body that was asked for.
    pub fetches: Vec<ObjectRef>,
    pub warnings: Vec<String>,
    owner: Owner,
    /// Before any extension.
    rights: Rights,
    controller: Controller,
    feeds: Vec<Feed>,
    underway: Vec<Underway>,
    now: Duration,
    /// What plugins would have been told when `now` was zero.
    start_ms: u64,
}

#[derive(Default)]
struct Feed {
    table: Table,
    /// How much of the store's history it has seen.
    seen: usize,
}

#[derive(Debug, thiserror::Error)]
#[error("the plugin never settles; its last write was {0}")]
pub struct NeverSettles(String);

impl<G: Guest> Simulation<G> {
    pub fn new(owner: Owner, rights: Rights, guest: G) -> Self {
        let feeds = rights.collections().map(|_| Feed::default()).collect();
        let mut controller = new_controller(&owner, &rights, &guest);
        controller.set_active(true);
        let (store, refusal) = (Store::default(), Rc::new(|_: &Write| None));
        let (writes, fetches, warnings, underway, now) = Default::default();
        Self {
            store,
            guest,
            refusal,
            writes,
            fetches,
            warnings,
            owner,
            rights,
            controller,
            feeds,
            underway,
            now,
            start_ms: START_MS,
        }
    }

    /// A fresh start on a copy of the store.
    pub fn fork(&self) -> Self
    where
        G: Clone,
    {
        let mut fresh = Self::new(self.owner.clone(), self.rights.clone(), self.guest.clone());
        fresh.controller.set_own_namespace(self.controller.own_namespace());
        fresh.controller.restore_policies(self.stored_policies());
        Self {
            store: self.store.clone(),
            refusal: self.refusal.clone(),
            now: self.now,
            start_ms: self.start_ms,
            ..fresh
        }
    }

    pub fn controller(&self) -> &Controller {
        &self.controller
    }

    pub fn controller_mut(&mut self) -> &mut Controller {
        &mut self.controller
    }

    pub fn sync(&self, table: usize) -> &SyncState {
        self.feeds[table].table.sync()
    }

    /// As after `kill -9`: all but the store and the last good policies is lost, pending writes included.
    pub fn restart(&mut self) {
        self.swap();
        self.controller.set_active(true);
        self.feeds.iter_mut().for_each(|feed| *feed = Feed::default());
    }

    /// As when a new version takes over, once the old one's writes have ended and been seen.
    pub fn reload(&mut self) {
        while self.carry_out(0) {}
        self.deliver_all();
        let handover = self.swap().retire();
        self.feeds.iter().enumerate().for_each(|(table, feed)| self.controller.update(table, &feed.table));
        self.controller.inherit(handover);
        self.controller.set_active(true);
    }

    fn swap(&mut self) -> Controller {
        self.underway.clear();
        self.feeds.truncate(self.rights.collections().len());
        let mut fresh = new_controller(&self.owner, &self.rights, &self.guest);
        fresh.set_own_namespace(self.controller.own_namespace());
        fresh.restore_policies(self.stored_policies());
        std::mem::replace(&mut self.controller, fresh)
    }

    fn stored_policies(&self) -> Vec<(ObjectRef, Object)> {
        self.controller.last_good_policies().map(|(target, object)| (target.clone(), object.clone())).collect()
    }

    /// Starts and ends feeds as the rights are extended.
    fn follow_rights(&mut self) {
        let rights = self.controller.rights();
        self.feeds.resize_with(rights.collections().len(), Feed::default);
        let retired = self.feeds.iter_mut().enumerate().filter(|(table, _)| rights.is_retired(*table));
        retired.for_each(|(_, feed)| *feed = Feed::default());
    }

    /// Shows a table up to this many more of the store's changes, or lists it if it has not started.
    pub fn deliver(&mut self, table: usize, changes: usize) {
        match self.feeds[table].table.sync() {
            _ if self.controller.rights().is_retired(table) => return,
            SyncState::Starting => return self.relist(table),
            SyncState::Absent | SyncState::Unavailable(_) => return,
            SyncState::Synced => {}
        }
        if self.controller.rights().collection(table).kind.parent().is_some() {
            let has_news = changes > 0 && self.feeds[table].seen < self.store.history().len();
            return if has_news {
                self.relist(table)
            };
        }
        let (collection, feed) = (self.controller.rights().collection(table), &mut self.feeds[table]);
        for (target, event) in self.store.history()[feed.seen..].iter().take(changes) {
            feed.seen += 1;
            if target.kind == collection.kind && target.name.starts_with(&collection.prefix) {
                feed.table.apply(match event {
                    Event::Put(object) => collection.held(object).map_or_else(|| Event::gone(object), Event::Put),
                    event => event.clone(),
                });
            }
        }
        self.controller.update(table, &feed.table);
    }

    pub fn relist(&mut self, table: usize) {
        let collection = self.controller.rights().collection(table);
        let objects = Vec::from_iter(self.store.list(&collection.kind).filter_map(|object| collection.held(object)));
        self.feeds[table].seen = self.store.history().len();
        if let Some(parent) = collection.kind.parent() {
            return self.announce(table, self.store.partition(&parent, &objects));
        }
        self.announce(table, Event::Reset { objects, revision: self.store.revision() });
    }

    /// After `Lost` or `Absent`, the table gets nothing more until it is relisted.
    pub fn announce(&mut self, table: usize, event: Event) {
        self.feeds[table].table.apply(event);
        self.controller.update(table, &self.feeds[table].table);
    }

    pub fn deliver_all(&mut self) {
        (0..self.feeds.len()).for_each(|table| self.deliver(table, usize::MAX));
    }

    /// Lets the controller make one call. Returns whether it had anything to do.
    pub fn step(&mut self) -> bool {
        let unix_ms = self.now_ms();
        self.store.unix_seconds = unix_ms / 1000;
        let stepped = self.controller.step(&mut self.guest, Time { elapsed: self.now, unix_ms });
        self.follow_rights();
        self.take_effects();
        stepped
    }

    pub fn pass_time(&mut self, time: Duration) {
        self.now += time;
        self.controller.advance(self.now);
    }

    /// Sets the time that plugins are told. If that is later than it was, the time between passes.
    pub fn set_clock(&mut self, unix_ms: u64) {
        self.pass_time(Duration::from_millis(unix_ms.saturating_sub(self.start_ms + self.elapsed_ms())));
        self.start_ms = unix_ms.saturating_sub(self.elapsed_ms());
    }

    /// The time that plugins are told.
    pub fn now_ms(&self) -> u64 {
        self.start_ms.saturating_add(self.elapsed_ms())
    }

    fn elapsed_ms(&self) -> u64 {
        self.now.as_millis().try_into().unwrap_or(u64::MAX)
    }

    /// Runs, timers included, until half a minute has gone by with no write.
    pub fn settle(&mut self) -> Result<(), NeverSettles> {
        let (started, earlier_writes) = (self.now, self.writes.len());
        let mut quiet_since = self.now;
        loop {
            let written = self.writes.len();
            self.deliver_all();
            let busy = self.step() || self.carry_out(0);
            if self.writes.len() > written {
                quiet_since = self.now;
            }
            if quiet_since - started > MAX_TIME_TO_SETTLE || written - earlier_writes > MAX_WRITES_TO_SETTLE {
                let last = self.writes.last().map(Write::to_string);
                return Err(NeverSettles(last.unwrap_or_default()));
            }
            if !busy {
                let Some(due) = self.controller.next_timer().filter(|due| *due <= quiet_since + QUIET) else {
                    return Ok(());
                };
                self.now = due;
            }
        }
    }
}

fn new_controller(owner: &Owner, rights: &Rights, guest: &impl Guest) -> Controller {
    let mut controller = Controller::new(owner.clone(), rights.clone());
    if guest.prepares() {
        controller.expect_prepare();
    }
    controller
}
