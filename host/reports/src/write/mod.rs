//! Writes each report whose content has changed, and each that someone else has changed or deleted.

mod compare;
mod crds;
mod format;
mod sync;

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{
    FutureExt, StreamExt,
    future::BoxFuture,
    stream::{self, FuturesUnordered},
};
use reeve_contract::Kind;
use reeve_core::{Event, Failure, Name, Object, SyncState};
use reeve_engine::{Engine, ReportsStatus};
use reeve_sources::Kubernetes;
use tokio::time::{MissedTickBehavior, interval};
use tracing::warn;

pub use self::crds::{CRDS, GROUP, PLURALS};
use self::{
    compare::{Digest, digest},
    crds::KINDS,
    sync::{Client, StoredParts},
};
use crate::{
    Options,
    board::{Board, Scope},
};

const TICK: Duration = Duration::from_millis(100);
const AT_ONCE: usize = 3;
/// Whatever changes in a scope meanwhile goes into one write.
const REST: Duration = Duration::from_secs(2);
const REST_AFTER_FAILURE: Duration = Duration::from_secs(5);

enum Done {
    Synced(Scope, StoredParts, Result<(), Failure>),
    Installed(usize, Result<(), Failure>),
}

#[derive(Default)]
struct KindState {
    watch: SyncState,
    /// When its CRD was last asked for.
    asked: Option<Instant>,
    refusal: Option<Failure>,
}

struct Writer<'a> {
    client: &'a Client,
    installation: &'a str,
    kinds: [KindState; 2],
    stored: BTreeMap<Scope, StoredParts>,
    due: BTreeSet<Scope>,
    /// The scopes that are being written, each with what the watch has said meanwhile. That is newer than what the
    /// write returns, or is followed by something that is.
    running: BTreeMap<Scope, Vec<(Name, Option<Digest>)>>,
    resting: BTreeMap<Scope, Instant>,
    last: Scope,
    failures: BTreeMap<Scope, Failure>,
    tasks: FuturesUnordered<BoxFuture<'a, Done>>,
}

pub(crate) async fn run(engine: &Engine, cluster: &Arc<Kubernetes>, options: &Options, board: &Board) -> Infallible {
    let client = Client::new(cluster.clone(), engine.leadership().clone(), options.clone());
    let mut writer = Writer::new(&client, &options.installation);
    let labels = format!("{}={}", format::LABEL, options.installation);
    let watch = |index: usize| {
        cluster.clone().watch_summaries(KINDS[index].clone(), &labels, summarize).map(move |it| (index, it))
    };
    let (mut events, mut ticks, mut logged) = (stream::select(watch(0), watch(1)), interval(TICK), Vec::new());
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            Some((index, event)) = events.next() => writer.note(index, event),
            Some(done) = writer.tasks.next() => {
                writer.finish(done);
                writer.start_writes(board);
            }
            _ = ticks.tick() => {
                writer.install_kinds(board);
                writer.start_writes(board);
                let status = writer.status(board);
                status.problems.iter().filter(|problem| !logged.contains(*problem)).for_each(|it| warn!("reports: {it}"));
                logged.clone_from(&status.problems);
                engine.set_reports(status);
            }
        }
    }
}

/// Its body is the report's digest, so that a list of all reports holds no result.
fn summarize(_: &Kind, report: &Object) -> Object {
    report.with_body(&digest(&report.value()).to_string())
}

impl<'a> Writer<'a> {
    fn new(client: &'a Client, installation: &'a str) -> Self {
        Self {
            client,
            installation,
            kinds: Default::default(),
            stored: BTreeMap::new(),
            due: BTreeSet::new(),
            running: BTreeMap::new(),
            resting: BTreeMap::new(),
            last: Scope::default(),
            failures: BTreeMap::new(),
            tasks: FuturesUnordered::new(),
        }
    }

    fn note(&mut self, index: usize, event: Event) {
        self.kinds[index].watch = match &event {
            Event::Absent => SyncState::Absent,
            Event::Lost(why) => SyncState::Unavailable(why.clone()),
            _ => SyncState::Synced,
        };
        match event {
            Event::Put(summary) => self.observe(summary.name().clone(), summary.body().parse().ok()),
            Event::Delete { name, .. } => self.observe(name, None),
            Event::Reset { objects, .. } => self.observe_all(index, objects),
            Event::Absent => self.observe_all(index, Vec::new()),
            _ => {}
        }
    }

    fn observe_all(&mut self, index: usize, summaries: Vec<Object>) {
        let of_kind = self.stored.iter().filter(|(scope, _)| crds::index_for(scope) == index);
        let known = of_kind.flat_map(|(scope, parts)| parts.keys().map(|name| (Name::new(scope, name), None)));
        let mut all: BTreeMap<_, _> = known.collect();
        all.extend(summaries.into_iter().map(|summary| (summary.name().clone(), summary.body().parse().ok())));
        all.into_iter().for_each(|(name, digest)| self.observe(name, digest));
    }

    /// `digest` is none for a report that is gone.
    fn observe(&mut self, name: Name, digest: Option<Digest>) {
        if !format::is_own(self.installation, name.name()) {
            return;
        }
        if let Some(meanwhile) = self.running.get_mut(name.namespace()) {
            return meanwhile.push((name, digest));
        }
        let scope = Scope::from(name.namespace());
        let mut parts = self.stored.remove(&scope).unwrap_or_default();
        if parts.get(name.name()).map(|stored| stored.digest) != digest {
            parts.remove(name.name());
            parts.extend(digest.map(|digest| (name.name().to_owned(), digest.into())));
            self.due.insert(scope.clone());
        }
        self.stored.extend((!parts.is_empty()).then_some((scope, parts)));
    }

    /// A cluster on which no policy runs gets no CRDs.
    fn install_kinds(&mut self, board: &Board) {
        let (client, has_policies) = (self.client, board.lock().has_policies);
        for (index, kind) in self.kinds.iter_mut().enumerate() {
            if !has_policies || kind.watch != SyncState::Absent {
                kind.refusal = None;
            } else if kind.asked.is_none_or(|asked| asked.elapsed() > REST_AFTER_FAILURE) {
                kind.asked = Some(Instant::now());
                self.tasks.push(async move { Done::Installed(index, client.install(index).await) }.boxed());
            }
        }
    }

    fn start_writes(&mut self, board: &Board) {
        let (mut board, now) = (board.lock(), Instant::now());
        self.due.extend(std::mem::take(&mut board.changed));
        self.resting.retain(|_, until| *until > now);
        if !board.knows_the_scopes() {
            return;
        }
        // The scopes take turns, so that the busy ones at the start of the alphabet don't starve the rest.
        let in_turn = self.due.range(self.last.clone()..).chain(self.due.range(..self.last.clone()));
        let is_free = |scope: &&Scope| !self.running.contains_key(*scope) && !self.resting.contains_key(*scope);
        let with_content = |scope: &Scope| {
            let content = board.content(scope)?;
            match self.kinds[crds::index_for(scope)].watch {
                SyncState::Synced => Some((scope.clone(), content)),
                SyncState::Absent if content.is_empty() => Some((scope.clone(), content)),
                _ => None,
            }
        };
        let chosen: Vec<_> =
            in_turn.filter(is_free).filter_map(with_content).take(AT_ONCE - self.running.len()).collect();
        for (scope, content) in chosen {
            self.due.remove(&scope);
            self.running.insert(scope.clone(), Vec::new());
            self.last = scope.clone();
            let (client, mut stored) = (self.client, self.stored.get(&scope).cloned().unwrap_or_default());
            let sync = async move {
                let result = client.sync(&scope, content, &mut stored).await;
                Done::Synced(scope, stored, result)
            };
            self.tasks.push(sync.boxed());
        }
    }

    fn finish(&mut self, done: Done) {
        let (scope, stored, result) = match done {
            Done::Installed(index, result) => return self.kinds[index].refusal = result.err(),
            Done::Synced(scope, stored, result) => (scope, stored, result),
        };
        self.resting.insert(scope.clone(), Instant::now() + if result.is_ok() { REST } else { REST_AFTER_FAILURE });
        self.stored.remove(&scope);
        self.stored.extend((!stored.is_empty()).then(|| (scope.clone(), stored)));
        self.failures.remove(&scope);
        if let Err(failure) = result {
            self.failures.insert(scope.clone(), failure);
            self.due.insert(scope.clone());
        }
        for (name, digest) in self.running.remove(&scope).unwrap_or_default() {
            self.observe(name, digest);
        }
    }

    fn status(&self, board: &Board) -> ReportsStatus {
        let board = board.lock();
        let mut problems = board.problems.clone();
        for (index, kind) in self.kinds.iter().enumerate() {
            if let SyncState::Unavailable(why) = &kind.watch {
                problems.push(format!("can't list and watch {}: {why}", KINDS[index].qualified()));
            }
            problems.extend(kind.refusal.as_ref().map(|why| format!("can't create the CRD {}: {why}", CRDS[index])));
        }
        if let Some((scope, failure)) = self.failures.first_key_value() {
            let first = KINDS[crds::index_for(scope)].at(&**scope, self.installation);
            problems.push(match self.failures.len() - 1 {
                0 => format!("can't write {first}: {failure}"),
                others => format!("can't write {first}, nor {others} more: {failure}"),
            });
        }
        let pending = board.pending + board.changed.len() + self.due.len() + self.running.len();
        let is_listed = self.kinds.iter().all(|kind| matches!(kind.watch, SyncState::Synced | SyncState::Absent));
        ReportsStatus {
            current: board.knows_the_scopes() && !board.is_held_up && is_listed && pending == 0 && problems.is_empty(),
            objects: board.objects,
            pending,
            reports: self.stored.values().map(BTreeMap::len).sum(),
            problems,
        }
    }
}
