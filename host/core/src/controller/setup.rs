//! Runs the hooks `extend` and `prepare`, and runs each again when what it read changes.
//!
//! The controller is not indexed while either is due. So decisions stay on the last snapshot until the new kinds
//! are listed and an instance is prepared. Only a `lazy` kind is not waited for.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use reeve_contract::{Access, Extension, ObjectRef, Right, UNGRANTED_KEY};

use super::{
    Controller, Readiness,
    queue::{Backoff, Cause},
};
use crate::{
    CallError, Effect, Event, Guest, HookError, Input, InvalidAnswer, Reads, ReplayInput, Rights, Rule, SharedHost,
    SyncState, Table,
    access::TableId,
    view::{
        Address, Prepared, View,
        children::UnitId,
        reader::{CallReads, Purpose, Reader},
        reads::{Read, Subscriptions},
    },
};

/// How long the hooks wait for namespaces whose objects never stop changing.
const MAX_DELAY: Duration = Duration::from_millis(50);
/// Instances are prepared again after this many changes to the kinds that they follow, so that no request has
/// to catch up on more.
const MAX_BACKLOG: usize = 128;
/// Each answer of `extend` may let it read more. One that goes on for this long never ends.
const MAX_ROUNDS: usize = 100;

/// Their numbers among the subscriptions.
const EXTEND: UnitId = 0;
const PREPARE: UnitId = 1;

/// Counts for the whole process, since several controllers may share one plugin's instances.
static PREPARATIONS: AtomicU64 = AtomicU64::new(1);

#[derive(Default)]
pub(super) struct Setup {
    pub subscriptions: Subscriptions,
    /// By number. None for a hook that the plugin lacks.
    hooks: [Option<Task>; 2],
    due_since: Option<Duration>,
    /// Both hooks have at some time been up to date.
    has_settled: bool,
    is_extended: bool,
    /// The view on which `prepare` last ended well.
    last_prepared: Option<Arc<View>>,
    /// The last answer of `extend`, and the one that went with `last_prepared`.
    extension: Extension,
    prepared_extension: Extension,
    /// The earlier policies are in force, so their rules and kinds are kept beside the newest.
    keeps_earlier: bool,
    /// How often in a row `extend` has changed the kinds.
    rounds: usize,
    /// What the rights leave out of the extension.
    refused: Vec<String>,
    pub policy_problems: Vec<(ObjectRef, String)>,
    pub policy_warnings: Vec<(ObjectRef, String)>,
    /// The objects of newly watched kinds that have yet to be observed. No policy may meet a part of a kind.
    pub unindexed: HashSet<Address>,
    followed: BTreeSet<TableId>,
    backlog: usize,
}

struct Task {
    reads: Reads,
    is_due: bool,
    failure: Option<(String, Backoff)>,
}

impl Setup {
    pub(super) fn new(rights: &Rights) -> Self {
        Self { hooks: [rights.is_extensible().then(Task::new), None], ..Self::default() }
    }

    pub(super) fn wake(&mut self, hooks: impl IntoIterator<Item = UnitId>) {
        for hook in hooks {
            self.task(hook).into_iter().for_each(|task| task.is_due = true);
        }
    }

    pub(super) fn count_change(&mut self, table: TableId) {
        self.backlog += usize::from(self.followed.contains(&table));
    }

    pub(super) fn retries(&self) -> impl Iterator<Item = Duration> {
        self.hooks.iter().flatten().filter_map(|task| Some(task.failure.as_ref()?.1.until))
    }

    /// A timeout may have been the machine's fault, so a failed hook is tried again even if nothing changes.
    pub(super) fn advance(&mut self, now: Duration) {
        for task in self.hooks.iter_mut().flatten() {
            task.is_due |= task.failure.as_ref().is_some_and(|(_, backoff)| backoff.until <= now);
        }
    }

    fn task(&mut self, hook: UnitId) -> Option<&mut Task> {
        self.hooks[hook as usize].as_mut()
    }

    fn is_due(&self, hook: UnitId) -> bool {
        self.hooks[hook as usize].as_ref().is_some_and(|task| task.is_due)
    }

    fn is_any_due(&self) -> bool {
        self.is_due(EXTEND) || self.is_due(PREPARE) || self.backlog >= MAX_BACKLOG
    }

    fn failure(&self, hook: UnitId) -> Option<&str> {
        Some(&self.hooks[hook as usize].as_ref()?.failure.as_ref()?.0)
    }

    /// Why nothing can be admitted, if a hook's failure is the cause. What a hook last made outlives its failure.
    pub(super) fn fatal_failure(&self) -> Option<&str> {
        let unprepared = self.failure(PREPARE).filter(|_| self.last_prepared.is_none());
        unprepared.or(self.failure(EXTEND).filter(|_| !self.is_extended))
    }
}

impl Task {
    fn new() -> Self {
        Self { reads: Reads::default(), is_due: true, failure: None }
    }
}

impl Controller {
    /// Call it before the first step, for a guest that [prepares](Guest::prepares).
    pub fn expect_prepare(&mut self) {
        self.setup.hooks[PREPARE as usize] = Some(Task::new());
    }

    pub(super) fn setup_is_pending(&self) -> bool {
        self.setup.is_any_due() && self.readiness() == Readiness::Ready
    }

    /// Units wait for the kinds that they may need. Without those, they might prune what is wanted.
    pub(super) fn setup_holds_up_units(&self) -> bool {
        self.setup.is_due(EXTEND) || self.setup.failure(EXTEND).is_some()
    }

    /// Whether a table's trouble leaves the replica able to decide. Only its readers need an added kind, unless
    /// the index does. While such a one has yet to be listed, the last snapshot serves.
    pub(super) fn decides_without(&self, table: TableId) -> bool {
        let rights = self.rights().of_table(table);
        rights.is_added
            && (!rights.is_needed_by_index() || (self.setup.has_settled && !self.view.tables[table].was_listed()))
    }

    pub(super) fn setup_problems(&self) -> Vec<String> {
        let failures = [EXTEND, PREPARE].into_iter().filter_map(|hook| self.setup.failure(hook));
        let added = (0..self.view.tables.len()).filter(|table| self.rights().of_table(*table).is_added);
        let unavailable = added.filter_map(|table| match self.view.tables[table].sync() {
            SyncState::Unavailable(why) => {
                Some(format!("its policies need {}, which is unavailable: {why}", self.rights().collection(table).kind))
            }
            _ => None,
        });
        failures.map(str::to_owned).chain(self.setup.refused.iter().cloned()).chain(unavailable).collect()
    }

    /// Returns whether it called anything.
    pub(super) fn run_setup(&mut self, guest: &mut dyn Guest) -> bool {
        if !self.setup_is_pending() || self.awaits_a_list() {
            return false;
        }
        let now = self.queue.now();
        let is_overdue = now.saturating_sub(*self.setup.due_since.get_or_insert(now)) >= MAX_DELAY;
        let goes_ahead =
            is_overdue && self.setup.has_settled && self.setup.unindexed.is_empty() && self.due_only_in_namespaces();
        if !self.observations.due.is_empty() && !goes_ahead {
            return false;
        }
        if self.setup.is_due(EXTEND) {
            self.extend(guest);
        }
        // In the same step, or changes that keep `extend` due would keep this waiting for ever.
        if !self.setup.is_due(EXTEND) && self.setup.is_any_due() {
            self.prepare(guest);
        }
        if !self.setup.is_any_due() {
            self.setup.due_since = None;
            self.setup.has_settled = true;
            if !self.view.has_loaded_policies && self.setup.retries().next().is_none() {
                self.view_mut().has_loaded_policies = true;
            }
        }
        true
    }

    fn awaits_a_list(&self) -> bool {
        let mut awaited = self.view.tables.iter().enumerate().filter(|(id, _)| !self.view.goes_on_without(*id));
        awaited.any(|(id, table)| {
            let rights = self.rights().of_table(id);
            *table.sync() == SyncState::Starting
                || (rights.is_added && rights.is_needed_by_index() && !table.was_listed())
        })
    }

    fn extend(&mut self, guest: &mut dyn Guest) {
        let (extension, _) = self.call_setup(EXTEND, |host| guest.extend(host));
        let result = extension.and_then(|extension| Ok(self.adopt(extension)?));
        self.setup.is_extended |= result.is_ok();
        self.conclude_setup(guest, EXTEND, result);
    }

    fn prepare(&mut self, guest: &mut dyn Guest) {
        let (id, generation) = (PREPARATIONS.fetch_add(1, Relaxed), self.view.prepared.generation);
        let is_refresh = !self.setup.is_due(PREPARE) && self.setup.failure(PREPARE).is_none();
        self.view_mut().prepared = Prepared { id: Some(id), generation: id, ..Prepared::default() };
        let (result, record) = self.call_setup(PREPARE, |host| guest.prepare(host));
        self.setup.followed = record.followed;
        self.setup.backlog = 0;
        self.view_mut().prepared.reads = self.setup.task(PREPARE).map(|task| task.reads.clone()).unwrap_or_default();
        match (&result, self.setup.last_prepared.take()) {
            (Ok(()), _) => {
                self.view_mut().prepared.generation = if is_refresh { generation } else { id };
                self.setup.last_prepared = Some(self.view_for_prepare());
                self.setup.prepared_extension = self.setup.extension.clone();
            }
            // One policy that breaks the hook must not stop the others. After a failed read, they may be outdated.
            (Err(HookError::Call(_)), Some(last)) => {
                self.view_mut().prepared =
                    Prepared { generation, earlier_view: Some(last.clone()), ..last.prepared.clone() };
                self.setup.last_prepared = Some(last);
            }
            (Err(_), _) => {}
        }
        let keeps_earlier = self.view.prepared.earlier_view.is_some();
        if std::mem::replace(&mut self.setup.keeps_earlier, keeps_earlier) != keeps_earlier {
            self.setup.wake([EXTEND]);
        }
        self.conclude_setup(guest, PREPARE, result);
    }

    /// The view with only the objects that `prepare` needs, since it keeps their old versions alive.
    fn view_for_prepare(&self) -> Arc<View> {
        let mut view = View { bodies: HashMap::new(), ..View::clone(&self.view) };
        let read: BTreeSet<_> = view.prepared.reads.0.iter().filter_map(Read::table).collect();
        let unread = view
            .tables
            .iter_mut()
            .enumerate()
            .filter(|(id, _)| !read.contains(id) && !self.setup.followed.contains(id));
        unread.for_each(|(_, table)| table.forget_objects());
        view.into()
    }

    fn call_setup<T>(
        &mut self,
        hook: UnitId,
        call: impl FnOnce(SharedHost) -> Result<T, CallError>,
    ) -> (Result<T, HookError>, CallReads) {
        let reader = Arc::new(self.reader_for_setup(hook).recording());
        let result = call(reader.clone()).map_err(HookError::Call);
        let mut record = reader.take_reads();
        let reads = Reads::from(std::mem::take(&mut record.reads));
        if let Some(task) = self.setup.task(hook) {
            task.is_due = false;
            let old = std::mem::replace(&mut task.reads, reads.clone());
            self.setup.subscriptions.replace(hook, &old.0, &reads.0);
        }
        let result = record.failed_read.take().map_or(result, |why| Err(HookError::UnreliableView(why)));
        (result, record)
    }

    fn reader_for_setup(&self, hook: UnitId) -> Reader {
        Reader::for_setup(self.view.clone(), if hook == EXTEND { Purpose::Extend } else { Purpose::Prepare })
    }

    fn conclude_setup(&mut self, guest: &mut dyn Guest, hook: UnitId, result: Result<(), HookError>) {
        let input = if hook == EXTEND { Input::Extend } else { Input::Prepare };
        let failure = result.err().map(|error| error.redacted(|text| self.redact(text)));
        guest.ended(failure.as_ref(), &|| ReplayInput {
            input: input.clone(),
            host: Some(Arc::new(self.reader_for_setup(hook))),
            view: Some(self.view.clone()),
        });
        let has_earlier = if hook == EXTEND { self.setup.is_extended } else { self.setup.last_prepared.is_some() };
        let ending = if has_earlier { "; what it made of the earlier policies stays in force" } else { "" };
        let problem = failure.map(|error| format!("`{}` failed: {error}{ending}", input.hook()));
        let now = self.queue.now();
        let Some(task) = self.setup.task(hook) else { return };
        let (known, backoff) = task.failure.take().unwrap_or_default();
        task.failure = problem.clone().map(|problem| (problem, backoff.after_failure(now)));
        self.effects.extend(problem.filter(|problem| *problem != known).map(Effect::Warn));
    }

    fn adopt(&mut self, mut extension: Extension) -> Result<(), InvalidAnswer> {
        let newest = extension.clone();
        if self.setup.keeps_earlier {
            extension.admits.extend_from_slice(&self.setup.prepared_extension.admits);
            extension.objects.extend_from_slice(&self.setup.prepared_extension.objects);
        }
        extension.objects.extend(self.kinds_with_own_objects());
        let extended = self.rights().extended(&extension)?;
        let changes_kinds = !extended.rights.has_same_kinds(self.rights());
        self.setup.rounds = if changes_kinds { self.setup.rounds + 1 } else { 0 };
        if self.setup.rounds > MAX_ROUNDS {
            self.setup.rounds = 0;
            return Err("the kinds that it asks for never stop changing".into());
        }

        let refused: Vec<_> = extended.problems.into_iter().map(|problem| self.fit_for_status(problem)).collect();
        let new = refused.iter().filter(|problem| !self.setup.refused.contains(problem));
        self.effects.extend(new.cloned().map(Effect::Warn));
        self.setup.refused = refused;
        self.setup.extension = newest;
        let problems = extension.problems.into_iter().map(|(object, why)| (object, self.fit_for_status(why)));
        self.setup.policy_problems = problems.collect();
        let warnings = extension.warnings.into_iter().map(|(object, why)| (object, self.fit_for_status(why)));
        self.setup.policy_warnings = warnings.collect();

        self.view_mut().lacks_a_watch = extended.lacks_a_watch;
        self.set_ungranted(&extended.ungranted);
        if extended.rights != *self.rights() {
            self.view_mut().prepared.generation = PREPARATIONS.fetch_add(1, Relaxed);
            let old = std::mem::replace(&mut self.view_mut().rights, extended.rights.into());
            if changes_kinds {
                self.follow_kinds(&old);
            }
        }
        Ok(())
    }

    /// All the kinds that `extend` has last asked for, whether they are granted or not, or why it has failed.
    pub fn extension(&self) -> Result<&Extension, &str> {
        self.setup.failure(EXTEND).map_or(Ok(&self.setup.extension), Err)
    }

    fn set_ungranted(&mut self, missing: &[Rule]) {
        let as_entry = |rule: &Rule| {
            let mut access = Access::to(&rule.kinds().next()?, rule.verbs.iter().copied());
            (access.namespaces, access.prefixes) = (rule.namespaces.clone(), rule.prefixes.clone());
            serde_json::to_vec(&access).ok()
        };
        let entries: Arc<[_]> = missing.iter().filter_map(as_entry).collect();
        if entries != self.view.ungranted {
            self.view_mut().ungranted = entries;
            self.wake_readers(Read::Index(UNGRANTED_KEY.into()));
        }
    }

    /// A kind stays for as long as it holds objects of ours, or they could never be pruned.
    fn kinds_with_own_objects(&self) -> Vec<Access> {
        let orphans = self.orphans.iter().filter(|(_, orphan)| !orphan.kept).map(|(address, _)| address);
        let tables: BTreeSet<_> = self.claims.keys().chain(orphans).map(|address| address.table).collect();
        let added = tables.into_iter().map(|table| self.rights().of_table(table)).filter(|rights| rights.is_added);
        let for_pruning = |mut access: Access| {
            access.watch = false;
            access.verbs.retain(|verb| *verb == Right::Apply);
            Some(access).filter(|access| !access.verbs.is_empty())
        };
        added.filter_map(|rights| for_pruning(rights.access.clone())).collect()
    }

    fn follow_kinds(&mut self, old: &Rights) {
        let count = self.rights().collections().len();
        self.view_mut().tables.resize_with(count, Table::default);
        self.patterns.resize_with(count, || None);
        for table in 0..old.collections().len() {
            let (was, is) = (old.of_table(table), self.rights().of_table(table));
            if was == is {
                continue;
            }
            let (was_watched, is_watched) = (was.access.watch, is.access.watch);
            let names: Vec<_> = self.view.tables[table].objects().map(|object| object.name().clone()).collect();
            for address in names.into_iter().map(|name| Address { table, name }) {
                self.review_orphan(&address);
                if is_watched && !was_watched {
                    self.setup.unindexed.insert(address.clone());
                }
                if was_watched || is_watched {
                    self.observations.due.insert(address);
                }
            }
            self.wake(self.subscriptions.readers_of_table(table).collect(), &Cause::Watch(table));
            if self.rights().is_retired(table) || old.is_retired(table) {
                let mut empty = Table::default();
                if self.rights().is_retired(table) {
                    empty.apply(Event::Absent);
                }
                self.update(table, &empty);
            }
        }
        // These may have been denied what they can now read or write.
        let incomplete = self.units.iter().filter(|(_, unit)| !unit.complete).map(|(id, _)| id).collect();
        self.wake(incomplete, &Cause::Timer);
        self.setup.wake([EXTEND, PREPARE]);
    }
}
