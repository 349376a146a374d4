//! One instance of a plugin, held to its limits from its first instruction.

use std::{
    ops::ControlFlow,
    sync::{Arc, atomic::Ordering},
    thread,
    time::{Duration, Instant},
};

use reeve_core::Cursors;
use wasmtime::{
    PoolConcurrencyLimitError, ResourceLimiter, Store, UpdateDeadline,
    component::{ComponentNamedList, Instance, Lift, Lower, TypedFunc},
};

use crate::{
    Call, CallError,
    context::{Attempt, Context},
    engine::{MAX_CORE_INSTANCES, MAX_MEMORIES, MAX_TABLES},
    hooks::{Export, HookResult},
    limits::ByteBudget,
    plugin::Version,
};

/// Handles live in host memory. The only ones on offer are the inert WASI's, of which a language
/// runtime holds a few.
const MAX_HANDLES: usize = 10_000;

/// How long a call waits while every slot holds a running instance: the API server's default timeout.
const SLOT_TIMEOUT: Duration = Duration::from_secs(10);
/// Filling every slot takes hundreds of threads. That is rare, so a waiting call polls and is not signalled.
const SLOT_POLL: Duration = Duration::from_millis(1);

/// What the host keeps for as long as an instance lives.
pub(crate) struct State {
    pub(crate) version: Arc<Version>,
    /// The sum of its memories and tables.
    memory: usize,
    /// How much of that `prepare` left. It does not count against a call's limit.
    prepared_memory: usize,
    pub(crate) cursors: Cursors,
    pub(crate) call: Context,
}

/// Calls a hook in an instance of its own.
pub(crate) fn call_fresh<Params, Output>(
    version: &Arc<Version>,
    call: Context,
    export: &Export<Params, Output>,
    params: Params,
) -> Call<Output>
where
    Params: ComponentNamedList + Lower + Clone,
    Output: Lift,
{
    CallSeries::new(version, export).call_with(call, params)
}

type Function<Params, Output> = TypedFunc<Params, (HookResult<Output>,)>;

/// Calls of one hook, which share an instance for as long as it is sound and has memory to spare.
pub(crate) struct CallSeries<'a, Params, Output> {
    version: &'a Arc<Version>,
    export: &'a Export<Params, Output>,
    instance: Option<(Store<State>, Function<Params, Output>)>,
}

impl<'a, Params: ComponentNamedList + Lower + Clone, Output: Lift> CallSeries<'a, Params, Output> {
    pub(crate) fn new(version: &'a Arc<Version>, export: &'a Export<Params, Output>) -> Self {
        Self { version, export, instance: None }
    }

    /// For a hook that may not read.
    pub(crate) fn call(&mut self, params: Params) -> Call<Output> {
        self.call_with(Context::new(None, &self.version.limits, 0), params)
    }

    fn call_with(&mut self, mut call: Context, params: Params) -> Call<Output> {
        loop {
            match self.attempt(call, params.clone()) {
                ControlFlow::Break(ended) => return ended,
                ControlFlow::Continue(next) => call = *next,
            }
        }
    }

    fn attempt(&mut self, call: Context, params: Params) -> Attempt<Output> {
        let (mut store, mut function) = match self.instance.take() {
            Some((mut store, function)) => {
                store.data_mut().call = call;
                (store, Some(function))
            }
            None => (new_store(self.version, call), None),
        };
        let returned = (|| {
            let index = self.export.function.ok_or(CallError::NoHook(self.export.hook))?;
            store.data().check_time()?;
            let hook = match &function {
                Some(function) => function,
                None => {
                    let instance = instantiate(&mut store)?;
                    function.insert(instance.get_typed_func(&mut store, index)?)
                }
            };
            let (returned,) = hook.call(&mut store, params)?;
            wasmtime::Result::<_>::Ok(returned)
        })();
        let is_sound = matches!(returned, Ok(Ok(_)));
        let attempt = store.data_mut().finish(returned);
        if is_sound && store.data().has_memory_to_spare() {
            self.instance = function.map(|function| (store, function));
        }
        attempt
    }
}

pub(crate) fn new_store(version: &Arc<Version>, call: Context) -> Store<State> {
    let (memory, output) = (call.memory, version.limits.output);
    let state = State { version: version.clone(), memory: 0, prepared_memory: 0, cursors: Cursors::default(), call };
    let mut store = Store::new(&version.module.0.runtime.engine, state);
    store.limiter(|state| state);
    store.set_max_component_handles(MAX_HANDLES);
    // Output and logs are measured once copied, which names the limit that was passed. This stops
    // the guest whose lists point many times at the same bytes before the copy is made.
    store.set_hostcall_fuel(memory.0.saturating_add(output.0));
    store.set_epoch_deadline(1);
    store.epoch_deadline_callback(|mut store| {
        store.data_mut().call.tick();
        store.data().check_time()?;
        Ok(UpdateDeadline::Continue(1))
    });
    store
}

/// Makes the store's instance. If the slots that all plugins share are full, it takes an idle instance's, or waits.
pub(crate) fn instantiate(store: &mut Store<State>) -> wasmtime::Result<Instance> {
    let (version, began) = (store.data().version.clone(), Instant::now());
    let module = &version.module.0;
    loop {
        match module.instance_pre.instantiate(&mut *store) {
            Err(error) if error.is::<PoolConcurrencyLimitError>() && began.elapsed() < SLOT_TIMEOUT => {}
            made => return made,
        }
        // The store holds whatever part of the instance was made, and waiting is not the guest's time.
        let call = store.data_mut().call.after_waiting(&version.limits);
        *store = new_store(&version, call);
        store.data().check_time()?;
        if !module.runtime.warm.free_a_slot() {
            thread::sleep(SLOT_POLL);
        }
    }
}

impl State {
    /// Runs on each tick of the epoch, and before host work that no tick could cut short.
    pub(crate) fn check_time(&self) -> Result<(), CallError> {
        if !self.call.is_for_request() && self.version.interrupted.load(Ordering::Relaxed) {
            return Err(CallError::Interrupted);
        }
        self.call.check_time()
    }

    pub(crate) fn finish<Output>(&mut self, returned: wasmtime::Result<HookResult<Output>>) -> Attempt<Output> {
        self.call.finish(returned, &self.version.limits)
    }

    pub(crate) fn has_memory_to_spare(&self) -> bool {
        self.memory - self.prepared_memory < self.version.limits.memory.0 / 2
    }

    /// All of its memory counts again. False if that is already more than `prepare` may use.
    pub(crate) fn begin_preparing(&mut self) -> bool {
        self.prepared_memory = 0;
        self.memory <= self.version.limits.memory.0
    }

    pub(crate) fn end_preparing(&mut self) {
        self.prepared_memory = self.memory;
    }

    fn grow(&mut self, bytes: usize) -> Result<(), CallError> {
        let grown = self.memory.saturating_add(bytes);
        if grown - self.prepared_memory > self.call.memory.0 {
            return Err(CallError::Memory(self.call.memory));
        }
        self.memory = grown;
        Ok(())
    }

    /// The budget for one reply to the guest. A reply that could not fit in its memory is not built.
    pub(crate) fn reply_budget(&self) -> ByteBudget {
        ByteBudget::new(self.version.limits.memory, CallError::Memory)
    }
}

/// Passing the limit traps. A mere refusal would let the guest carry on, and perhaps return less
/// than the truth as a complete answer.
impl ResourceLimiter for State {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(desired.saturating_sub(current))?;
        Ok(true)
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(desired.saturating_sub(current).saturating_mul(size_of::<usize>()))?;
        Ok(true)
    }

    /// Within the limit, but past what the machine or the guest's own maximum allows.
    fn memory_grow_failed(&mut self, error: wasmtime::Error) -> wasmtime::Result<()> {
        Err(error)
    }

    fn table_grow_failed(&mut self, error: wasmtime::Error) -> wasmtime::Result<()> {
        Err(error)
    }

    fn instances(&self) -> usize {
        MAX_CORE_INSTANCES as usize
    }

    fn tables(&self) -> usize {
        MAX_TABLES as usize
    }

    fn memories(&self) -> usize {
        MAX_MEMORIES as usize
    }
}
