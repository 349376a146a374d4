//! Instances that are kept between decisions, since making one costs more than deciding.

use std::{
    ops::ControlFlow,
    sync::{Arc, LazyLock, Weak},
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use reeve_contract::{Question, Review};
use wasmtime::{
    Store,
    component::{ComponentNamedList, Instance, Lift, Lower, TypedFunc},
};

use crate::{
    Call, CallError, Hook,
    bindings::{admit, authorize, borrowed},
    context::Context,
    hooks::{Export, HookResult},
    instance::{self, State},
    limits::INPUT_STEP,
    plugin::Version,
};

// An instance is replaced after this many calls or this long, which discards whatever state it has gathered.
const MAX_CALLS: u32 = 10_000;
const MAX_AGE: Duration = Duration::from_secs(60);
/// More are made when more calls run at once, but not kept.
pub(crate) const MAX_IDLE: usize = 8;

type Function<Params, Output> = Option<TypedFunc<Params, (HookResult<Output>,)>>;
type Returned<Output> = wasmtime::Result<HookResult<Output>>;

/// The instances of one version. A call holds one place for as long as it runs, so it takes one lock, and never waits
/// for it.
pub(crate) struct Pool(Vec<Mutex<Option<Warm>>>);

impl Default for Pool {
    fn default() -> Self {
        // Each processor may be running one cheap request and one costly one, and none should have to make an instance.
        static PLACES: LazyLock<usize> =
            LazyLock::new(|| MAX_IDLE.max(2 * thread::available_parallelism().map_or(1, usize::from)));
        Self((0..*PLACES).map(|_| Mutex::new(None)).collect())
    }
}

/// Instances that hold slots which any call may need.
pub(crate) trait Idle: Send + Sync {
    fn count(&self) -> usize;
    /// The one that is least likely to be wanted.
    fn take_one(&self) -> Option<Warm>;
}

/// The pools of all versions.
#[derive(Default)]
pub(crate) struct Pools(Mutex<Vec<Weak<dyn Idle>>>);

impl Pools {
    pub(crate) fn add<P: Idle + Default + 'static>(&self) -> Arc<P> {
        let (pool, mut pools) = (Arc::<P>::default(), self.0.lock());
        pools.retain(|pool| pool.strong_count() > 0);
        pools.push(Arc::<P>::downgrade(&pool));
        pool
    }

    /// Drops an idle instance of the version that has the most. False if none has any.
    pub(crate) fn free_a_slot(&self) -> bool {
        let pools: Vec<_> = self.0.lock().iter().filter_map(Weak::upgrade).collect();
        pools.iter().max_by_key(|pool| pool.count()).and_then(|pool| pool.take_one()).is_some()
    }
}

pub(crate) struct Warm {
    pub(crate) store: Store<State>,
    /// None until the first call.
    functions: Option<Functions>,
    born: Instant,
    calls: u32,
    /// What it was last prepared for, if its plugin has that hook.
    pub(crate) preparation: u64,
}

struct Functions {
    authorize: Function<(authorize::Question,), authorize::Verdict>,
    admit: Function<(borrowed::Review<'static>,), admit::Ruling>,
    prepare: Function<(), ()>,
}

impl Idle for Pool {
    fn count(&self) -> usize {
        self.0.iter().filter(|place| place.try_lock().is_some_and(|warm| warm.is_some())).count()
    }

    fn take_one(&self) -> Option<Warm> {
        self.0.iter().rev().find_map(|place| place.try_lock()?.take())
    }
}

impl Pool {
    pub(crate) fn call<Output>(
        &self,
        version: &Arc<Version>,
        mut context: Context,
        input_bytes: usize,
        hook: impl Fn(&mut Warm) -> Returned<Output>,
    ) -> Call<Output> {
        // A large input gets more memory, in an instance of its own that gives it back.
        let is_usual = input_bytes < INPUT_STEP;
        let mut place = is_usual.then(|| self.0.iter().find_map(Mutex::try_lock)).flatten();
        loop {
            let idle = place.as_mut().and_then(|place| place.take());
            let idle = idle.filter(|warm| context.call_started().duration_since(warm.born) < MAX_AGE);
            let mut warm = Warm::for_call(idle, version, context);
            let returned = hook(&mut warm);

            warm.calls += 1;
            // A leak should end in a new instance, not in a call that fails for want of memory.
            let is_reusable = returned.is_ok() && warm.calls < MAX_CALLS && warm.store.data().has_memory_to_spare();
            let attempt = warm.store.data_mut().finish(returned);
            if let Some(place) = place.as_mut().filter(|_| is_reusable) {
                **place = Some(warm);
            }
            match attempt {
                ControlFlow::Break(call) => return call,
                ControlFlow::Continue(next) => context = *next,
            }
        }
    }
}

impl Warm {
    /// The idle instance, or else a new one.
    pub(crate) fn for_call(idle: Option<Self>, version: &Arc<Version>, context: Context) -> Self {
        match idle {
            Some(mut warm) => {
                warm.store.data_mut().call = context;
                warm.store.set_epoch_deadline(1);
                warm
            }
            None => {
                let born = context.call_started();
                Self { store: instance::new_store(version, context), functions: None, born, calls: 0, preparation: 0 }
            }
        }
    }

    pub(crate) fn authorize(&mut self, question: &Question) -> Returned<authorize::Verdict> {
        let (functions, store) = self.instantiated()?;
        let hook = functions.authorize.as_ref().ok_or(CallError::NoHook(Hook::Authorize))?;
        Ok(hook.call(store, (question.pack().into(),))?.0)
    }

    pub(crate) fn admit(&mut self, review: &Review) -> Returned<admit::Ruling> {
        let (functions, store) = self.instantiated()?;
        let hook: &Function<(borrowed::Review<'_>,), _> = &functions.admit;
        Ok(hook.as_ref().ok_or(CallError::NoHook(Hook::Admit))?.call(store, (review.into(),))?.0)
    }

    pub(crate) fn prepare(&mut self) -> Returned<()> {
        let (functions, store) = self.instantiated()?;
        Ok(functions.prepare.as_ref().ok_or(CallError::NoHook(Hook::Prepare))?.call(store, ())?.0)
    }

    fn instantiated(&mut self) -> wasmtime::Result<(&Functions, &mut Store<State>)> {
        let functions = match &mut self.functions {
            Some(functions) => functions,
            none => none.insert(Functions::instantiate(&mut self.store)?),
        };
        Ok((functions, &mut self.store))
    }
}

impl Functions {
    fn instantiate(store: &mut Store<State>) -> wasmtime::Result<Self> {
        fn find<Params: ComponentNamedList + Lower, Output: Lift>(
            instance: &Instance,
            store: &mut Store<State>,
            export: &Export<Params, Output>,
        ) -> wasmtime::Result<Function<Params, Output>> {
            export.function.map(|function| instance.get_typed_func(store, function)).transpose()
        }
        let (module, instance) = (store.data().version.module.0.clone(), instance::instantiate(store)?);
        Ok(Self {
            authorize: find(&instance, store, &module.exports.authorize)?,
            admit: find(&instance, store, &module.exports.admit)?,
            prepare: find(&instance, store, &module.exports.prepare)?,
        })
    }
}
