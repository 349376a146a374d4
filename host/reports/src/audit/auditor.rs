//! The audit's loop. It takes in what the cluster says, judges a few objects, and now and then looks at the policies.

use std::{
    collections::BTreeMap,
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use reeve_contract::Admits;
use reeve_core::{Event, Failure};
use reeve_engine::{Engine, audit::audited_types};
use reeve_sources::Kubernetes;

use super::{
    batch::{Batch, Done},
    discovery::Served,
    fetches::Fetches,
    input::{Input, Sent},
    ledger::{Ledger, State, TypeId},
    pace::Pace,
    policies::{AllReads, Policies},
    queue::{Queue, Work},
    watches::Watches,
};
use crate::board::{Board, Scope};

const TICK: Duration = Duration::from_millis(100);
/// So that a flood of events can't keep it from judging.
const INPUTS_AT_ONCE: usize = 1024;
/// A Deployment, its ReplicaSet and its pods arrive within this time, and make one change of the report.
const GATHER_FOR: Duration = Duration::from_millis(500);
/// After this long a report is posted even if some of its objects still wait to be judged.
const MAX_DELAY: Duration = Duration::from_secs(2);
/// Waiting for this long for plugins to load is no problem to tell of.
const USUAL_WAIT: Duration = Duration::from_secs(30);
/// After this long a report is posted without the objects that can't be read.
const STUCK_AFTER: Duration = Duration::from_secs(15);
const RETRY_AFTER: Duration = Duration::from_secs(5);
/// The pause doubles up to this while a policy is backed off for the same objects, since each try fetches them all.
const MAX_PAUSE: Duration = Duration::from_mins(5);

pub(super) struct Auditor {
    engine: Arc<Engine>,
    board: Arc<Board>,
    ledger: Ledger<AllReads>,
    policies: Policies,
    watches: Watches,
    fetches: Fetches,
    queue: Queue,
    /// Why nothing is judged now.
    waiting: Option<String>,
    last_ready: Instant,
    served: Option<Served>,
    discovery_failure: Option<Failure>,
    /// The rules that the watches were chosen for. None if the cluster's types have changed since.
    rules: Option<Vec<Admits>>,
    /// What can't be audited at all, as the ClusterReport says it.
    gaps: Vec<String>,
    /// Since when each scope's content has waited to be posted.
    unposted: BTreeMap<Scope, Instant>,
    retry_at: Option<Instant>,
    /// When to judge the objects for which a policy was backed off, and the pause before that.
    put_off_until: Option<(Instant, Duration)>,
}

impl Auditor {
    pub(super) fn new(
        engine: Arc<Engine>,
        cluster: &Arc<Kubernetes>,
        inputs: &mpsc::Sender<Sent>,
        board: Arc<Board>,
    ) -> Self {
        Self {
            policies: Policies::new(engine.clone()),
            watches: Watches::new(cluster.clone(), inputs.clone()),
            fetches: Fetches::new(cluster.clone(), inputs.clone()),
            engine,
            board,
            ledger: Ledger::default(),
            queue: Queue::default(),
            waiting: None,
            last_ready: Instant::now(),
            served: None,
            discovery_failure: None,
            rules: None,
            gaps: Vec::new(),
            unposted: BTreeMap::new(),
            retry_at: None,
            put_off_until: None,
        }
    }

    /// It spawns tasks, so its thread must have entered a runtime.
    pub(super) fn run(mut self, inputs: &mpsc::Receiver<Sent>, should_end: impl Fn() -> bool) {
        let (mut pace, mut next_tick) = (Pace::of_this_thread(), Instant::now());
        while !should_end() {
            if Instant::now() >= next_tick {
                self.tick();
                next_tick = Instant::now() + TICK;
            }
            let wait = if self.queue.is_empty() { next_tick.duration_since(Instant::now()) } else { Duration::ZERO };
            for sent in inputs.recv_timeout(wait).into_iter().chain(inputs.try_iter().take(INPUTS_AT_ONCE)) {
                self.receive(sent);
            }
            self.start_fetches();
            if !self.queue.is_empty() {
                pace.run(self.engine.has_had_a_request(), |threads, time| self.judge(threads, time));
            }
        }
    }

    fn receive(&mut self, sent: Sent) {
        match sent.input {
            Input::Served(Ok(served)) => {
                self.rules.take_if(|_| self.served.as_ref() != Some(&served));
                (self.served, self.discovery_failure) = (Some(served), None);
            }
            Input::Served(Err(failure)) => self.discovery_failure = Some(failure),
            Input::Event(id, event) => self.apply(id, event),
            Input::Fetched(ref scope, ..) | Input::FetchEnded(ref scope, _) => {
                self.queue.push(scope.clone(), Work::Fetch(sent))
            }
        }
    }

    fn apply(&mut self, id: TypeId, event: Event) {
        if !self.watches.note(id, &event) {
            return;
        }
        match event {
            Event::Put(object) => {
                let (key, revision) = ((id, object.name().clone()), object.revision());
                let is_queued = self.queue.offer(self.ledger.scope_of(&key).into(), id, object);
                self.ledger.put(key, revision, if is_queued { State::Queued } else { State::Outdated });
            }
            Event::Delete { name, .. } => self.ledger.remove(&(id, name)),
            Event::Reset { objects, .. } => {
                self.ledger.reset(id, objects.into_iter().map(|stub| (stub.name().clone(), stub.revision())).collect());
                self.fetches.pass_time(self.ledger.objects());
            }
            Event::Absent => self.ledger.reset(id, Vec::new()),
            _ => {}
        }
    }

    fn start_fetches(&mut self) {
        if self.waiting.is_some() {
            return;
        }
        while let Some(scope) = self.fetches.next(&self.ledger.due) {
            self.ledger.due.remove(&scope);
            // While a watch is lost, the server has revisions that the ledger would turn down.
            let mut wanted = self.ledger.outdated(&scope);
            wanted.retain(|of_type| self.watches.is_working(of_type.id));
            if wanted.is_empty() {
                self.fetches.forget(&scope);
            } else {
                self.fetches.start(scope, wanted, self.ledger.due.len());
            }
        }
    }

    fn judge(&mut self, threads: usize, time: Duration) {
        let batch = Batch { ledger: &self.ledger, policies: self.waiting.is_none().then_some(&self.policies) };
        for done in batch.run(&mut self.queue, threads, time) {
            match done {
                Done::Judged(key, verdict) => self.ledger.set_verdict(&key, verdict),
                Done::PutOff(key, revision) => self.ledger.put(key, revision, State::Outdated),
                Done::FetchEnded(scope, result) => {
                    self.ledger.due.insert(scope.clone());
                    self.fetches.end(scope, result);
                }
            }
        }
    }

    fn tick(&mut self) {
        // Before the policies are looked at, so that they are those of an engine that is ready.
        self.waiting = self.engine.why_it_cannot_audit();
        if self.waiting.is_none() {
            self.last_ready = Instant::now();
            self.policies.refresh(&mut self.ledger);
            self.choose_types();
            self.retry_errors();
            self.retry_put_off();
        }
        if self.watches.take_has_recovered() {
            self.ledger.due = self.ledger.scopes().cloned().collect();
        }
        let objects = self.ledger.objects();
        self.fetches.pass_time(objects);
        let may_post = self.waiting.is_none() && self.rules.is_some() && self.watches.have_listed();
        if may_post {
            self.post();
        }

        let waiting = self.waiting.iter().filter(|_| self.last_ready.elapsed() > USUAL_WAIT);
        let waiting = waiting.map(|why| format!("nothing is judged, since {why}"));
        let discovery = self.discovery_failure.iter().map(|why| format!("can't find out which kinds there are: {why}"));
        let watches = self.watches.problems(false);
        let problems =
            waiting.chain(discovery).chain(self.failed_groups()).chain(watches).chain(self.fetches.problem());
        let mut board = self.board.lock();
        board.problems = problems.collect();
        board.objects = objects;
        board.is_held_up = !may_post;
        board.pending = self.ledger.pending() + self.ledger.changed.len() + self.unposted.len();
    }

    fn choose_types(&mut self) {
        let (Some(served), rules) = (&self.served, self.policies.rules()) else { return };
        if self.rules.as_ref() == Some(&rules) {
            return;
        }
        let wanted = audited_types(&rules, &served.types);
        self.watches.keep_only(&wanted).into_iter().for_each(|id| self.ledger.remove_type(id));
        for (id, resource) in wanted.into_iter().filter_map(|resource| self.watches.start(resource)) {
            self.ledger.add_type(id, resource);
        }
        self.board.lock().has_policies = !rules.is_empty();
        self.rules = Some(rules);
    }

    fn retry_errors(&mut self) {
        if self.ledger.has_retries && *self.retry_at.get_or_insert(Instant::now() + RETRY_AFTER) <= Instant::now() {
            self.retry_at = None;
            self.ledger.retry_errors();
        }
    }

    fn retry_put_off(&mut self) {
        let now = Instant::now();
        match self.put_off_until {
            Some((due, _)) if now < due => {}
            _ if !self.ledger.has_put_off => self.put_off_until = None,
            None => self.put_off_until = Some((now + RETRY_AFTER, RETRY_AFTER)),
            Some((_, pause)) => {
                let pause = MAX_PAUSE.min(pause * 2);
                self.put_off_until = Some((now + pause, pause));
                self.ledger.retry_put_off();
            }
        }
    }

    fn failed_groups(&self) -> impl Iterator<Item = String> {
        let is_ruled = |group: &str| self.rules.iter().flatten().any(|rule| rule.group == "*" || rule.group == group);
        let failed = self.served.iter().flat_map(|served| &served.failed).filter(move |(group, _)| is_ruled(group));
        failed.map(|(group, why)| format!("can't find out the kinds of the group {group:?}: {why}"))
    }

    fn post(&mut self) {
        let never_listed = self.watches.problems(true);
        let gaps: Vec<_> = self.failed_groups().chain(never_listed).collect();
        if gaps != self.gaps {
            self.gaps = gaps;
            self.ledger.changed.insert(Scope::default());
        }
        let (mut has_posted, now) = (false, Instant::now());
        for scope in std::mem::take(&mut self.ledger.changed) {
            self.unposted.entry(scope).or_insert(now);
        }
        if !self.board.lock().knows_the_scopes() {
            self.board.lock().announce(self.ledger.scopes().chain(self.unposted.keys()).cloned());
            has_posted = true;
        }
        self.unposted.retain(|scope, since| {
            let delay = if self.ledger.has_pending(scope) { MAX_DELAY } else { GATHER_FOR };
            let is_failing = |id| !self.watches.is_working(id) || self.fetches.has_failed(scope);
            let is_stuck = |id| now - *since > STUCK_AFTER && is_failing(id) && self.watches.is_in_reach();
            let Some(content) = (now - *since >= delay).then(|| self.ledger.content(scope, is_stuck)).flatten() else {
                return true;
            };
            let content = if scope.is_empty() { content.with_gaps(&self.gaps) } else { content };
            self.board.lock().post(scope.clone(), content);
            has_posted = true;
            false
        });
        // None would mean that this replica has ceased to lead.
        if let Some(reliance) = has_posted.then(|| self.board.lock().reliance()).flatten() {
            self.engine.decisions().exemptions().set_reliance(Some(reliance));
        }
    }
}
