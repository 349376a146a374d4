//! The instances of a plugin that has the hook `prepare`, and the thread that keeps them ready.
//!
//! A request takes an instance that was prepared for its own snapshot. It prepares one itself only if there is
//! none, so it is sometimes slow and never stale.

use std::{
    ops::ControlFlow,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    thread,
};

use parking_lot::Mutex;
use reeve_contract::Review;
use reeve_core::{FailedPolicy, SharedHost};

use crate::{
    Call,
    bindings::admit,
    context::Context,
    plugin::Version,
    warm::{Idle, MAX_IDLE, Warm},
};

pub(crate) struct PreparedPool {
    version: Arc<Version>,
    idle: Arc<IdleList>,
    in_use: AtomicUsize,
    /// The most instances that have been in use at once.
    peak: AtomicUsize,
    keeps_a_spare: AtomicBool,
    /// The newest preparation that the thread was told of, and the host for it. None if it is not running.
    target: Mutex<Option<(u64, SharedHost)>>,
    /// The policies that failed in the last preparation. Its other instances skip them, and so come out alike.
    failed: Mutex<(Option<u64>, Vec<FailedPolicy>)>,
}

/// The longest idle first. The lock is held only to add or take one.
#[derive(Default)]
struct IdleList(Mutex<Vec<Warm>>);

impl IdleList {
    fn keep(&self, warm: Warm) {
        let mut idle = self.0.lock();
        if idle.len() < MAX_IDLE {
            idle.push(warm);
        }
    }
}

impl Idle for IdleList {
    fn count(&self) -> usize {
        self.0.lock().len()
    }

    fn take_one(&self) -> Option<Warm> {
        let mut idle = self.0.lock();
        (!idle.is_empty()).then(|| idle.remove(0))
    }
}

impl PreparedPool {
    pub(crate) fn new(version: Arc<Version>) -> Arc<Self> {
        let idle = version.module.0.runtime.warm.add();
        let (in_use, peak, keeps_a_spare, target, failed) = Default::default();
        Arc::new(Self { version, idle, in_use, peak, keeps_a_spare, target, failed })
    }

    /// Prepares one instance with this host, and keeps it.
    pub(crate) fn prepare(&self, host: &SharedHost) -> Call<()> {
        let preparation = host.preparation();
        let prepared = self.while_in_use(|| self.prepare_instance(self.take(preparation, 0), host, preparation));
        prepared.and_then(|warm| {
            self.idle.keep(warm);
            Ok(())
        })
    }

    pub(crate) fn admit(
        self: &Arc<Self>,
        host: &SharedHost,
        mut context: Context,
        review: &Review,
        is_audit: bool,
    ) -> Call<admit::Ruling> {
        let (preparation, reserve) = (host.preparation(), usize::from(is_audit && self.keeps_a_spare.load(Relaxed)));
        loop {
            let attempt = self.while_in_use(|| {
                let warm = match self.take(preparation, reserve) {
                    Some(warm) if Some(warm.preparation) == preparation => warm,
                    other => {
                        let host = host.for_prepare().unwrap_or_else(|| host.clone());
                        match self.prepare_instance(other, &host, preparation).split() {
                            Ok(warm) => warm,
                            Err(failed) => return ControlFlow::Break(*failed),
                        }
                    }
                };
                // Preparing was not this call's time.
                let mut warm = Warm::for_call(Some(warm), &self.version, context.next_attempt(&self.version.limits));
                let returned = warm.admit(review);
                let is_reusable = preparation.is_some() && returned.is_ok() && warm.store.data().has_memory_to_spare();
                let attempt = warm.store.data_mut().finish(returned);
                if is_reusable {
                    self.idle.keep(warm);
                }
                attempt
            });
            self.replenish(host);
            match attempt {
                ControlFlow::Break(call) => return call,
                ControlFlow::Continue(next) => context = *next,
            }
        }
    }

    /// From now on, idle instances are brought up to date in the background, and one more is kept than is needed.
    pub(crate) fn keep_ready(self: &Arc<Self>, host: &SharedHost) {
        self.keeps_a_spare.store(true, Relaxed);
        self.replenish(host);
    }

    fn while_in_use<T>(&self, work: impl FnOnce() -> T) -> T {
        self.peak.fetch_max(self.in_use.fetch_add(1, Relaxed) + 1, Relaxed);
        let done = work();
        self.in_use.fetch_sub(1, Relaxed);
        done
    }

    /// The idle instance that is the least work to use. A newer one is the last choice, since others will want it.
    fn take(&self, preparation: Option<u64>, reserve: usize) -> Option<Warm> {
        let (wanted, mut idle) = (preparation?, self.idle.0.lock());
        let rank = |warm: &Warm| (warm.preparation <= wanted, warm.preparation);
        let (position, _) = idle.iter().enumerate().max_by_key(|(_, warm)| rank(warm))?;
        (idle.len() > reserve).then(|| idle.remove(position))
    }

    fn prepare_instance(&self, mut used: Option<Warm>, host: &SharedHost, preparation: Option<u64>) -> Call<Warm> {
        let limits = &self.version.limits;
        drop(used.take_if(|warm| !warm.store.data_mut().begin_preparing()));
        let new_context = || {
            let (last, failed) = &*self.failed.lock();
            let is_repeat = preparation.is_some() && *last == preparation;
            Context::preparation(host.clone(), limits, if is_repeat { failed.clone() } else { Vec::new() })
        };
        let mut context = new_context();
        loop {
            let was_used = used.is_some();
            let mut warm = Warm::for_call(used.take(), &self.version, context);
            host.drop_unused(&mut warm.store.data_mut().cursors);
            let returned = warm.prepare();
            // What a used instance has gathered may be to blame, and not a policy.
            if was_used && !matches!(returned, Ok(Ok(()))) {
                context = new_context();
                continue;
            }
            warm.preparation = preparation.unwrap_or_default();
            warm.store.data_mut().end_preparing();
            match warm.store.data_mut().finish(returned) {
                ControlFlow::Break(call) => {
                    *self.failed.lock() = (preparation, call.failed_policies.clone());
                    return call.and_then(|()| Ok(warm));
                }
                ControlFlow::Continue(next) => context = *next,
            }
        }
    }

    fn is_short(&self, idle: usize) -> bool {
        idle + self.in_use.load(Relaxed) < (self.peak.load(Relaxed) + 1).min(MAX_IDLE)
    }

    fn replenish(self: &Arc<Self>, host: &SharedHost) {
        let Some(preparation) = host.preparation().filter(|_| self.keeps_a_spare.load(Relaxed)) else { return };
        let needs_work = {
            let idle = self.idle.0.lock();
            self.is_short(idle.len()) || idle.iter().any(|warm| warm.preparation < preparation)
        };
        if !needs_work {
            return;
        }
        let mut target = self.target.lock();
        if target.as_ref().is_some_and(|(known, _)| *known >= preparation) {
            return;
        }
        let Some(host) = host.for_prepare() else { return };
        if target.replace((preparation, host)).is_none() {
            let pool = self.clone();
            // With no thread, requests prepare their own instances.
            if thread::Builder::new().name("reeve-prepare".into()).spawn(move || pool.run_upkeep()).is_err() {
                *target = None;
            }
        }
    }

    /// Ends when all is ready, and at a failure, which the requests and the worker meet and report for themselves.
    fn run_upkeep(&self) {
        while let Some((outdated, preparation, host)) = self.next_job() {
            match self.prepare_instance(outdated, &host, Some(preparation)).result {
                Ok(warm) => self.idle.keep(warm),
                Err(_) => return *self.target.lock() = None,
            }
        }
    }

    fn next_job(&self) -> Option<(Option<Warm>, u64, SharedHost)> {
        let mut target = self.target.lock();
        let (preparation, host) = target.take().filter(|_| !self.version.interrupted.load(Relaxed))?;
        let mut idle = self.idle.0.lock();
        let outdated = idle.iter().position(|warm| warm.preparation < preparation).map(|at| idle.remove(at));
        if outdated.is_none() && !self.is_short(idle.len()) {
            return None;
        }
        *target = Some((preparation, host.clone()));
        Some((outdated, preparation, host))
    }
}
