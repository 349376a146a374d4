//! What the host keeps for one call: its reads, its log, its policies and its time.

use std::{
    mem,
    ops::ControlFlow,
    time::{Duration, Instant},
};

use reeve_contract::{Level, PolicyAction, PolicyResult};
use reeve_core::{FailedPolicy, PolicyId, PolicyLog, SharedHost};
use rustix::time::{ClockId, clock_gettime};
use wasmtime::{PoolConcurrencyLimitError, Trap, bail};

use crate::{
    Call, CallError, Limits, Size,
    call::excerpt,
    hooks::HookResult,
    limits::{ByteBudget, time_for_policies},
    log::Log,
    output,
};

/// Any constant would do: a call must come out the same each time that it is made.
const RANDOM_SEED: u64 = 0;
/// The API server waits ten seconds. Each further attempt may first have to prepare an instance.
const LAST_ATTEMPT_AT: Duration = Duration::from_secs(8);

/// A call that has ended, or the context of its next attempt.
pub(crate) type Attempt<Output> = ControlFlow<Call<Output>, Box<Context>>;

pub(crate) struct Context {
    /// None for the hooks that may not read.
    pub(crate) host: Option<SharedHost>,
    /// The host remembers each read, so a call may ask for no more than it could hold itself.
    pub(crate) reads: ByteBudget,
    pub(crate) log: Log,
    pub(crate) random: fastrand::Rng,
    pub(crate) used_index: bool,
    /// The limit for this call's input.
    pub(crate) memory: Size,
    pub(crate) policies: PolicyLog,
    /// None for the hooks that may not report results.
    results: Option<ByteBudget>,
    has_clock: bool,
    timer: Timer,
}

/// Each policy has the whole limit, and so has what the call does between two of them.
#[derive(Clone, Copy)]
struct Timer {
    limit: Duration,
    /// The key of `limits` that sets it.
    key: &'static str,
    /// The call holds up a request, so it is charged only for processor time, and is never interrupted.
    is_for_request: bool,
    call_started: Instant,
    /// When the running policy began, or else when the last one ended or the attempt began.
    started: Instant,
    /// The thread's processor time at the first tick since then. Most calls end sooner, and never read it.
    first_tick: Option<Duration>,
    first_tick_of_attempt: Option<Duration>,
    earlier_attempts: Duration,
}

impl Timer {
    fn new(limit: Duration, key: &'static str, is_for_request: bool) -> Self {
        let now = Instant::now();
        Self {
            limit,
            key,
            is_for_request,
            call_started: now,
            started: now,
            first_tick: None,
            first_tick_of_attempt: None,
            earlier_attempts: Duration::ZERO,
        }
    }

    fn restart(&mut self) {
        self.started = Instant::now();
        self.first_tick = None;
    }

    fn spent(&self) -> Duration {
        self.earlier_attempts + self.first_tick_of_attempt.map_or(Duration::ZERO, since_tick)
    }

    /// A busy machine may hold a thread up for longer than a decision may take, which is no fault of the request's.
    fn call_has_used(&self, time: Duration) -> bool {
        self.call_started.elapsed() > time && (!self.is_for_request || self.spent() > time)
    }

    fn check(&self) -> Result<(), CallError> {
        let Self { limit, key, .. } = *self;
        let is_over = match (self.is_for_request, self.first_tick) {
            (true, None) => return Ok(()),
            (true, Some(first_tick)) => self.started.elapsed() > limit && since_tick(first_tick) > limit,
            (false, _) => self.started.elapsed() > limit,
        };
        if is_over { Err(CallError::Timeout { limit, key }) } else { self.check_call() }
    }

    /// The last attempt may have to run again all that the one before it ran.
    fn check_call(&self) -> Result<(), CallError> {
        let limit = time_for_policies(self.limit) * 2 + self.limit;
        if self.call_has_used(limit) { Err(CallError::Timeout { limit, key: self.key }) } else { Ok(()) }
    }
}

impl Context {
    pub(crate) fn new(host: Option<SharedHost>, limits: &Limits, input_bytes: usize) -> Self {
        let timer = Timer::new(limits.reconcile_time, "reconcileTime", false);
        Self::within(host, limits, limits.memory_for(input_bytes), timer)
    }

    fn within(host: Option<SharedHost>, limits: &Limits, memory: Size, timer: Timer) -> Self {
        Self {
            host,
            reads: ByteBudget::new(memory, CallError::Memory),
            log: Log::new(limits.log),
            random: fastrand::Rng::with_seed(RANDOM_SEED),
            used_index: false,
            memory,
            policies: PolicyLog::default(),
            results: None,
            has_clock: true,
            timer,
        }
    }

    pub(crate) fn decision(host: SharedHost, limits: &Limits, input_bytes: usize) -> Self {
        let timer = Timer::new(limits.decision_time_for(input_bytes), "decisionTime", true);
        Self::within(Some(host), limits, limits.memory_for(input_bytes), timer)
    }

    pub(crate) fn admission(host: SharedHost, limits: &Limits, input_bytes: usize, backed_off: Vec<PolicyId>) -> Self {
        let results = Some(ByteBudget::new(limits.output, CallError::OutputTooLarge));
        Self { results, policies: PolicyLog::new(backed_off), ..Self::decision(host, limits, input_bytes) }
    }

    /// Instances are prepared at different times, and must come out alike. So the clock reads 0.
    pub(crate) fn preparation(host: SharedHost, limits: &Limits, failed: Vec<FailedPolicy>) -> Self {
        host.isolate_reads(false);
        Self { policies: PolicyLog::after(failed), ..Self::new(Some(host), limits, 0).without_clock().for_request() }
    }

    pub(crate) fn without_clock(self) -> Self {
        Self { has_clock: false, ..self }
    }

    /// For a call with the longer time limit, on which a request may be waiting.
    pub(crate) fn for_request(mut self) -> Self {
        self.timer.is_for_request = true;
        self
    }

    /// A context for the same call, as if the guest had yet to run. The policies that have failed stay so.
    pub(crate) fn next_attempt(&mut self, limits: &Limits) -> Self {
        let mut timer = Timer { earlier_attempts: self.timer.spent(), first_tick_of_attempt: None, ..self.timer };
        timer.restart();
        Self {
            policies: mem::take(&mut self.policies),
            results: self.results.as_ref().map(|_| ByteBudget::new(limits.output, CallError::OutputTooLarge)),
            has_clock: self.has_clock,
            ..Self::within(self.host.take(), limits, self.memory, timer)
        }
    }

    /// As [`Context::next_attempt`], for a call that could not start. Waiting is not its time.
    pub(crate) fn after_waiting(&mut self, limits: &Limits) -> Self {
        self.timer.call_started += self.timer.started.elapsed();
        self.next_attempt(limits)
    }

    /// Lets go of the host, so that an idle instance keeps no old view alive.
    pub(crate) fn finish<Output>(
        &mut self,
        returned: wasmtime::Result<HookResult<Output>>,
        limits: &Limits,
    ) -> Attempt<Output> {
        let mut logs = self.log.finish();
        let result = match returned {
            Ok(returned) => returned.map_err(|message| CallError::Returned(excerpt(message))),
            Err(error) => Err(explain(&error, &logs)),
        };
        if self.policies.is_in_policy() {
            self.isolate_reads(false);
            if let Some(error) = result.as_ref().err().filter(|error| self.may_try_again_after(error)) {
                self.policies.fail_running(error.clone(), self.timer.started.elapsed());
                return ControlFlow::Continue(Box::new(self.next_attempt(limits)));
            }
        }
        self.host = None;
        let (results, failed_policies) = mem::take(&mut self.policies).finish();
        logs.extend(failed_policies.iter().map(|failed| (Level::Warn, failed.to_string())));
        let (elapsed, used_index) = (self.timer.call_started.elapsed(), self.used_index);
        ControlFlow::Break(Call { result, logs, elapsed, used_index, failed_policies, results })
    }

    fn may_try_again_after(&self, error: &CallError) -> bool {
        let is_too_late =
            self.results.is_some() && self.timer.call_started.elapsed() > LAST_ATTEMPT_AT.max(self.timer.limit * 2);
        !matches!(error, CallError::Returned(_) | CallError::Interrupted)
            && !is_too_late
            && self.timer.check_call().is_ok()
    }

    pub(crate) fn call_started(&self) -> Instant {
        self.timer.call_started
    }

    pub(crate) fn is_for_request(&self) -> bool {
        self.timer.is_for_request
    }

    pub(crate) fn tick(&mut self) {
        let first_tick = *self.timer.first_tick.get_or_insert_with(processor_time);
        self.timer.first_tick_of_attempt.get_or_insert(first_tick);
    }

    pub(crate) fn check_time(&self) -> Result<(), CallError> {
        self.timer.check()
    }

    /// In milliseconds since 1970.
    pub(crate) fn now(&self) -> u64 {
        self.host.as_ref().filter(|_| self.has_clock).map_or(0, |host| host.now())
    }

    /// The outer error ends the call; the inner one has the guest skip the policy.
    pub(crate) fn begin_policy(
        &mut self,
        id: PolicyId,
        on_failure: PolicyAction,
    ) -> wasmtime::Result<Result<(), String>> {
        if self.policies.is_in_policy() {
            bail!("it began a policy inside another");
        }
        output::check_policy_names(&id.0, &id.1)?;
        self.reads.spend(output::ITEM_BYTES + id.0.len() + id.1.len())?;
        let is_late = self.results.is_some() && self.timer.call_has_used(time_for_policies(self.timer.limit));
        let begun = self.policies.begin(id, on_failure, is_late);
        if begun.is_ok() {
            self.isolate_reads(true);
            self.timer.restart();
        }
        Ok(begun)
    }

    pub(crate) fn end_policy(&mut self) -> wasmtime::Result<Result<(), String>> {
        if !self.policies.is_in_policy() {
            bail!("it ended a policy that it had not begun");
        }
        self.isolate_reads(false);
        self.timer.restart();
        Ok(self.policies.end())
    }

    pub(crate) fn report(&mut self, json: &str) -> wasmtime::Result<()> {
        let Some(budget) = &mut self.results else { bail!("only `admit` may report results") };
        budget.spend(output::ITEM_BYTES + json.len())?;
        let result: PolicyResult = output::policy_result(json)?;
        self.policies.report(result);
        Ok(())
    }

    fn isolate_reads(&self, is_on: bool) {
        self.host.iter().for_each(|host| host.isolate_reads(is_on));
    }
}

/// How long the calling thread has run on a processor.
pub fn processor_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

fn since_tick(tick: Duration) -> Duration {
    processor_time().saturating_sub(tick)
}

fn explain(error: &wasmtime::Error, logs: &[(Level, String)]) -> CallError {
    if let Some(limit_passed) = error.downcast_ref::<CallError>() {
        return limit_passed.clone();
    }
    if error.is::<PoolConcurrencyLimitError>() {
        return CallError::Busy;
    }
    if error.downcast_ref() == Some(&Trap::StackOverflow) {
        return CallError::StackOverflow;
    }
    // Every panic is the same trap; the SDK logs the message just before it.
    let cause = excerpt(error.root_cause().to_string());
    CallError::Trap(match logs.iter().rfind(|(level, _)| *level == Level::Error) {
        Some((_, last_error)) => format!("{} ({cause})", excerpt(last_error.clone())),
        None => cause,
    })
}
