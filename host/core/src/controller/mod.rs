//! One version of one plugin, as a state machine: tables and results go in, effects come out.
//!
//! It makes one call at a time, against a view that does not move during the call, so no change
//! can fall between a read and the subscription that it makes.

mod bodies;
mod conclude;
mod contents;
mod dry_run;
mod due;
mod edits;
mod explain;
mod guard;
mod guest;
mod hold;
mod keys;
mod last_good;
mod listing;
mod observe;
mod plan;
mod prune;
mod queue;
mod reconcile;
mod setup;
mod snapshot;
mod tree;
mod undone;
mod units;

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use reeve_contract::Right;

use self::{
    conclude::{Fenced, UnitRun},
    contents::Contents,
    dry_run::DryRun,
    edits::Edits,
    guard::PendingDeletions,
    keys::KeyState,
    last_good::Policies,
    observe::Observations,
    plan::LastApplied,
    prune::Orphan,
    setup::Setup,
    undone::RecentWrites,
};
pub use self::{
    contents::summarize_secret,
    explain::{Explanation, ReadNode, Relation, UnitGraph, Waking, WriteNode},
    guard::DeletionLimits,
    guest::Guest,
    hold::Hold,
    listing::ListedRule,
};
use crate::{
    Batch, BatchId, Collection, Effect, Name, Owner, Rights, Step, SyncState, Table,
    controller::{
        queue::{Cause, Queue},
        units::Units,
    },
    secrets::redact::RedactionPatterns,
    view::{
        Address, View,
        children::UnitId,
        reads::{Read, Subscriptions},
    },
};

/// Batches and fetches in flight. Twice what the executor runs at once, so that it never waits for
/// a call, and few enough that the bodies they hold stay small.
const MAX_IN_FLIGHT: usize = 64;
const MAX_PROBLEMS_SHOWN: usize = 5;

#[derive(Clone, Copy, Debug, Default)]
pub struct Time {
    /// From any fixed start. All timers use this.
    pub elapsed: Duration,
    /// What plugins are told.
    pub unix_ms: u64,
}

/// Whether a plugin's required watches let it run. A later variant overrides an earlier one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Readiness {
    Ready,
    /// One has yet to be listed.
    Syncing(String),
    /// One is out of reach or refused.
    Unavailable(String),
    /// The source or the CRD of one is absent.
    Idle(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    pub units: usize,
    /// Units, observations and writes that are due or under way.
    pub pending: usize,
    /// Units, observations and prunes whose last try failed.
    pub failing: usize,
    /// Why the first few of them failed.
    pub problems: Vec<String>,
}

/// What a retiring version knows of the objects that it applied, so that its successor need not
/// fetch each one to find it unchanged.
#[derive(Default)]
pub struct Handover(Vec<(Collection, Vec<(Name, LastApplied)>)>);

enum InFlight {
    UnitRun(UnitRun),
    /// With the revision that is being deleted.
    Prune(Address, u64),
}

pub struct Controller {
    owner: Owner,
    /// By source.
    keys: BTreeMap<String, KeyState>,
    /// Shared with a call while it runs, and changed in place between calls.
    view: Arc<View>,
    observations: Observations,
    policies: Policies,
    setup: Setup,
    units: Units,
    queue: Queue,
    subscriptions: Subscriptions,
    /// The unit whose last answer applied each object.
    claims: HashMap<Address, UnitId>,
    /// Objects that bear our mark and that no unit claims.
    orphans: BTreeMap<Address, Orphan>,
    last_applied: HashMap<Address, LastApplied>,
    recent_writes: RecentWrites,
    in_flight: HashMap<BatchId, InFlight>,
    batches_sent: u64,
    fetches: usize,
    /// Bodies that could not be fetched, with when to try again.
    refetch: VecDeque<(Duration, Address)>,
    /// By namespace, the size of the bodies that are held on demand.
    bytes_on_demand: HashMap<String, usize>,
    contents: Contents,
    fenced: Vec<Fenced>,
    failing: BTreeMap<UnitId, String>,
    /// The secret values of each table, gathered when first needed.
    patterns: Vec<Option<RedactionPatterns>>,
    effects: Vec<Effect>,
    active: bool,
    /// Goes into the marks that it writes.
    plugin_revision: Option<String>,
    pending_deletions: Option<PendingDeletions>,
    edits: Edits,
    hold: Option<Hold>,
    dry_run: Option<DryRun>,
}

impl Controller {
    /// It builds its index at once, and writes nothing until it is set active.
    pub fn new(owner: Owner, rights: Rights) -> Self {
        Self {
            owner,
            keys: BTreeMap::new(),
            patterns: rights.collections().map(|_| None).collect(),
            policies: Policies::default(),
            setup: Setup::new(&rights),
            view: Arc::new(View::new(rights)),
            observations: Observations::default(),
            units: Units::default(),
            queue: Queue::default(),
            subscriptions: Subscriptions::default(),
            claims: HashMap::new(),
            orphans: BTreeMap::new(),
            last_applied: HashMap::new(),
            recent_writes: RecentWrites::default(),
            in_flight: HashMap::new(),
            batches_sent: 0,
            fetches: 0,
            refetch: VecDeque::new(),
            bytes_on_demand: HashMap::new(),
            contents: Contents::default(),
            fenced: Vec::new(),
            failing: BTreeMap::new(),
            effects: Vec::new(),
            active: false,
            plugin_revision: None,
            pending_deletions: None,
            edits: Edits::default(),
            hold: None,
            dry_run: None,
        }
    }

    /// Says which namespace the engine runs in. Call it before the first update.
    pub fn set_own_namespace(&mut self, namespace: Option<Arc<str>>) {
        self.view_mut().own_namespace = namespace;
    }

    pub fn own_namespace(&self) -> Option<Arc<str>> {
        self.view.own_namespace.clone()
    }

    pub fn rights(&self) -> &Rights {
        &self.view.rights
    }

    pub fn shared_rights(&self) -> Arc<Rights> {
        self.view.rights.clone()
    }

    /// Takes over from the version before it, whose every write its tables must by now hold.
    pub fn inherit(&mut self, handover: Handover) {
        for (collection, last_applied) in handover.0 {
            let Some(table) = self.rights().collections().position(|ours| *ours == collection) else { continue };
            self.last_applied
                .extend(last_applied.into_iter().map(|(name, last_applied)| (Address { table, name }, last_applied)));
        }
    }

    /// While it is not active it goes on indexing, and what falls due waits.
    pub fn set_active(&mut self, active: bool) {
        self.active = active;
    }

    /// Whether every write has ended and is in the view.
    pub fn is_drained(&self) -> bool {
        self.in_flight.is_empty() && self.fenced.is_empty()
    }

    pub fn retire(self) -> Handover {
        let mut tables: Vec<_> = self.rights().collections().map(|one| (one.clone(), Vec::new())).collect();
        for (address, last_applied) in self.last_applied {
            tables[address.table].1.push((address.name, last_applied));
        }
        Handover(tables)
    }

    /// Takes a newer snapshot of the collection at this position in [`Rights::collections`].
    pub fn update(&mut self, table: usize, new: &Table) {
        let old = std::mem::replace(&mut self.view_mut().tables[table], new.clone());
        let watched = self.rights().of_table(table).access.watch;
        for change in old.changes_to(new) {
            let address = Address { table, name: change.name.clone() };
            self.patterns[table] = None;
            self.forget_older_than(&address, change.new);
            self.review_orphan(&address);
            self.review_pending_deletion(&address, change.old.is_none());
            let readers = self.subscriptions.readers_of_change(&address, [change.old, change.new]);
            self.wake(readers, &Cause::Changed(address.clone()));
            self.setup.wake(self.setup.subscriptions.readers_of_change(&address, [change.old, change.new]));
            self.setup.count_change(table);
            if watched && self.view.allows(Right::Read, &address) {
                if !old.was_listed() && self.rights().of_table(table).is_added {
                    self.setup.unindexed.insert(address.clone());
                }
                self.observations.due.insert(address);
            }
        }
        for namespace in old.partitions_changed_in(new) {
            self.wake(self.subscriptions.readers_of_namespace(table, namespace).collect(), &Cause::Watch(table));
        }
        let is_of_namespaces = self.rights().collection(table).kind.parent().is_none();
        let has_changed_reach = is_of_namespaces && old.partitions_changed_in(new).next().is_some();
        self.view_mut().has_partitions |= has_changed_reach;
        if old.sync() != new.sync() || has_changed_reach {
            self.wake(self.subscriptions.readers_of_table(table).collect(), &Cause::Watch(table));
            self.setup.wake(Vec::from_iter(self.setup.subscriptions.readers_of_table(table)));
            if watched {
                self.wake_readers(Read::IndexHealth);
            }
        }
        self.lift_fences();
    }

    /// Moves the clock, which may make work due.
    pub fn advance(&mut self, elapsed: Duration) {
        self.queue.advance(elapsed);
        self.setup.advance(elapsed);
        self.expire_failed_fetches();
        self.recent_writes.sweep(elapsed);
        if self.fenced.iter().any(|fenced| fenced.deadline <= elapsed) {
            self.lift_fences();
        }
    }

    /// Does one piece of work, which is mostly one call, and returns whether there was anything to do.
    pub fn step(&mut self, guest: &mut dyn Guest, now: Time) -> bool {
        self.advance(now.elapsed);
        if self.run_setup(guest) {
            return true;
        }
        // The index must be current before any unit reads it.
        if let Some(address) = self.observations.due.pop_first() {
            self.setup.unindexed.remove(&address);
            self.observe(guest, address);
            return true;
        }
        self.sweep_policies();
        if self.may_write() {
            if let Some(unit) = self.queue.pop() {
                self.reconcile(guest, unit, now.unix_ms);
                return true;
            }
            // Pruning comes last, after the units that wait for a body too, so that an object which
            // moves between units is kept.
            if self.fetches == 0 {
                self.drop_secret_summaries();
                if self.prune() || self.review_guard() {
                    return true;
                }
            }
        }
        self.observations.retry_one(now.elapsed)
    }

    /// When [`Controller::step`] will next have something to do, if nothing else happens.
    pub fn next_timer(&self) -> Option<Duration> {
        let fences = self.fenced.iter().map(|fenced| fenced.deadline);
        let others = [self.queue.next_timer(), self.refetch.front().map(|(due, _)| *due)].into_iter().flatten();
        let retries = self.observations.retries().chain(self.prune_retries()).chain(self.setup.retries());
        fences.chain(others).chain(retries).filter(|due| *due > self.queue.now()).min()
    }

    pub fn take_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.effects)
    }

    pub fn readiness(&self) -> Readiness {
        let required =
            self.view.tables.iter().enumerate().filter(|(id, _)| !self.rights().of_table(*id).access.optional);
        let each = required.map(|(id, table)| match (table.sync(), &self.rights().collection(id).kind) {
            (SyncState::Synced, _) => Readiness::Ready,
            (SyncState::Starting, kind) => Readiness::Syncing(format!("{kind} is not synced yet")),
            (SyncState::Unavailable(why), kind) => Readiness::Unavailable(format!("{kind} is unavailable: {why}")),
            (SyncState::Absent, kind) => Readiness::Idle(format!("the source or the CRD of {kind} is absent")),
        });
        each.max().unwrap_or(Readiness::Ready)
    }

    /// Whether all that has arrived has been observed, and `extend` and `prepare` have followed it.
    pub fn is_indexed(&self) -> bool {
        self.observations.due.is_empty() && !self.setup_is_pending()
    }

    pub fn progress(&self) -> Progress {
        let units = self.failing.values().map(String::as_str);
        let mut of_policies = self.setup_problems();
        of_policies.extend(self.view.namespace_problems());
        of_policies.extend(self.policy_problems().map(|(object, why)| format!("{object}: {why}")));
        let warnings = Vec::from_iter(self.policy_warnings().iter().map(|(object, why)| format!("{object}: {why}")));
        let problems = || {
            self.key_problems()
                .chain(of_policies.iter().map(String::as_str))
                .chain(self.observations.problems())
                .chain(units.clone())
                .chain(self.prune_problems())
                .chain(warnings.iter().map(String::as_str))
        };
        Progress {
            units: self.units.len(),
            pending: self.observations.due.len()
                + self.queue.ready()
                + self.in_flight.len()
                + self.fetches
                + self.fenced.len()
                + usize::from(self.setup_is_pending())
                + usize::from(self.awaits_a_key() || self.awaits_secret_summaries()),
            failing: problems().count(),
            problems: problems().take(MAX_PROBLEMS_SHOWN).map(str::to_owned).collect(),
        }
    }

    /// Blanks each secret value that the plugin can see, wherever it appears in the text.
    pub fn redact(&mut self, mut text: String) -> String {
        self.gather_patterns().redact(&mut text);
        self.patterns.iter().flatten().for_each(|patterns| patterns.redact(&mut text));
        text
    }

    /// Brings those of the tables up to date, and returns those of the fetched bodies.
    fn gather_patterns(&mut self) -> RedactionPatterns {
        for (table, patterns) in self.patterns.iter_mut().enumerate() {
            patterns.get_or_insert_with(|| self.view.patterns(table));
        }
        self.view.fetched_patterns()
    }

    fn view_mut(&mut self) -> &mut View {
        Arc::make_mut(&mut self.view)
    }

    fn may_write(&self) -> bool {
        let has_room = self.in_flight.len() + self.fetches < MAX_IN_FLIGHT;
        self.active
            && has_room
            && !self.awaits_a_key()
            && !self.awaits_secret_summaries()
            && !self.setup_holds_up_units()
            && self.readiness() == Readiness::Ready
    }

    fn wake(&mut self, units: Vec<UnitId>, cause: &Cause) {
        units.into_iter().for_each(|unit| self.queue.wake_for(unit, cause.clone()));
    }

    fn wake_readers(&mut self, read: Read) {
        self.subscriptions.readers(read.clone()).for_each(|unit| self.queue.wake_for(unit, Cause::Read(read.clone())));
        self.setup.wake(Vec::from_iter(self.setup.subscriptions.readers(read)));
    }

    fn send(&mut self, steps: Vec<Step>, purpose: InFlight) {
        self.batches_sent += 1;
        let id = BatchId(self.batches_sent);
        self.in_flight.insert(id, purpose);
        self.effects.push(Effect::Write(Batch { id, steps }));
    }
}
