//! The wasmtime engine, and the clock that lets it stop a guest.

use std::{
    convert::Infallible,
    io,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use wasmtime::{Config, Enabled, Engine, InstanceAllocationStrategy, OptLevel, PoolingAllocationConfig};

use crate::{
    LoadError, binary,
    cache::Cache,
    call::excerpt,
    reuse::{self, Fingerprint, Parts},
    warm::Pools,
};

/// All that 32-bit Wasm can address, so the pool never refuses what a plugin config allows.
pub(crate) const MAX_MEMORY: usize = 4 << 30;

// What one instance may hold, so that none can drain the pool. A Python component, the most
// demanding, links dozens of core modules around one memory and two tables.
pub(crate) const MAX_CORE_INSTANCES: u32 = 256;
pub(crate) const MAX_MEMORIES: u32 = 4;
pub(crate) const MAX_TABLES: u32 = 8;

/// How often a running guest is timed: a tenth of the default limit for a decision.
const TICK: Duration = Duration::from_millis(10);

/// Each holds a function's scratch space, so with no bound a module's cost would grow with the machine.
const MAX_COMPILE_THREADS: usize = 4;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot run WebAssembly on this machine: {0}")]
    Engine(String),
    #[error("cannot start the thread that times plugins")]
    Ticker(#[source] io::Error),
}

/// An engine whose epoch advances for as long as this lives.
pub(crate) struct Runtime {
    pub(crate) engine: Engine,
    pub(crate) allocation: Allocation,
    pub(crate) warm: Pools,
    _stop_ticker_on_drop: mpsc::Sender<Infallible>,
}

impl Runtime {
    pub(crate) fn start() -> Result<Self, StartError> {
        let mut allocation = Allocation::Pooled;
        let engine = Engine::new(&config(allocation)).or_else(|error| {
            tracing::warn!("cannot reserve address space for a pool of instances, so calls will be slower: {error:#}");
            allocation = Allocation::OnDemand;
            Engine::new(&config(allocation))
        });
        let engine = engine.map_err(|error| StartError::Engine(format!("{error:#}")))?;

        let (stop, stopped) = mpsc::channel();
        let ticking = engine.clone();
        let tick = move || {
            while stopped.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                ticking.increment_epoch();
            }
        };
        thread::Builder::new().name("reeve-epoch".into()).spawn(tick).map_err(StartError::Ticker)?;
        Ok(Self { engine, allocation, warm: Pools::default(), _stop_ticker_on_drop: stop })
    }
}

pub(crate) struct Compiled {
    pub(crate) code: Vec<u8>,
    pub(crate) fingerprint: Fingerprint,
}

/// Makes code for a [`Runtime`] of this allocation, from that of a like module if the cache has one.
pub(crate) fn precompile(module: &[u8], allocation: Allocation, cache: Option<&Cache>) -> Result<Compiled, LoadError> {
    let component = binary::component(module)?;
    let parts = Parts::of(&component);
    let reused = cache.zip(parts.as_ref()).and_then(|(cache, parts)| reuse::from_cache(cache, parts, component.len()));
    let code = reused.map_or_else(|| compile(module, &component, allocation), Ok)?;
    // No module has the default, so the code of one that could not be split is never reused.
    Ok(Compiled { code, fingerprint: parts.map(|parts| parts.fingerprint).unwrap_or_default() })
}

/// It uses an engine made for the purpose, because an engine keeps the compiler's scratch space, 15 MiB after a
/// 1 MB plugin, for as long as it lives.
fn compile(module: &[u8], component: &[u8], allocation: Allocation) -> Result<Vec<u8>, LoadError> {
    let mut config = config(allocation);
    config.allocation_strategy(InstanceAllocationStrategy::OnDemand);
    // Such a plugin interprets policies. Its code seldom changes, and runs a tenth faster for a fifth more time here.
    // Python and JavaScript come as components, and take long enough already.
    if binary::is_core_module_with_prepare(module) {
        config.cranelift_opt_level(OptLevel::Speed);
    }
    let count = thread::available_parallelism().map_or(1, |cores| cores.get().min(MAX_COMPILE_THREADS));
    let threads = rayon::ThreadPoolBuilder::new().num_threads(count).thread_name(|_| "reeve-compile".into()).build();
    let threads = threads.map_err(|error| LoadError::Compiler(error.to_string()))?;
    let code = threads.install(|| Engine::new(&config)?.precompile_component(component));
    code.map_err(|error| LoadError::Invalid(excerpt(format!("{error:#}"))))
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Allocation {
    Pooled,
    OnDemand,
}

pub(crate) fn config(allocation: Allocation) -> Config {
    let mut config = Config::new();
    config
        // Epochs cost a guest far less than fuel, and a limit in time is one that operators can set.
        .epoch_interruption(true)
        // A guest runs on its caller's stack; this leaves the host most of a 2 MiB thread.
        .max_wasm_stack(512 << 10)
        // Modules come optimised. Doing it again makes a drop a fifth slower, and a simple decision no faster.
        .cranelift_opt_level(OptLevel::None)
        .concurrency_support(false)
        .wasm_memory64(false)
        // A recorded call must end the same way on another processor.
        .relaxed_simd_deterministic(true)
        // Plugins are stripped, so a backtrace would name nothing. Without its tables, code loads
        // sooner and is smaller.
        .wasm_backtrace_max_frames(None)
        .wasm_backtrace_details(wasmtime::WasmBacktraceDetails::Disable)
        .generate_address_map(false)
        .native_unwind_info(false);

    match allocation {
        Allocation::Pooled => {
            // Instances alive at once. Idle ones make way for calls, which otherwise wait. They reserve
            // 1 TiB of address space, and no memory until used.
            const SLOTS: u32 = 256;
            let mut pool = PoolingAllocationConfig::new();
            pool.total_component_instances(SLOTS)
                .total_core_instances(SLOTS * MAX_CORE_INSTANCES)
                .total_memories(SLOTS)
                .total_tables(SLOTS * 3)
                .max_core_instances_per_component(MAX_CORE_INSTANCES)
                .max_memories_per_component(MAX_MEMORIES)
                .max_memories_per_module(MAX_MEMORIES)
                .max_tables_per_component(MAX_TABLES)
                .max_tables_per_module(MAX_TABLES)
                .max_memory_size(MAX_MEMORY)
                // An interpreter's function table, with room for native extensions.
                .table_elements(100_000)
                // Wiping the few pages that a call dirtied is cheaper than faulting them in again.
                .pagemap_scan(Enabled::Auto)
                .linear_memory_keep_resident(256 << 10)
                .table_keep_resident(16 << 10)
                // Keeps the pages held that way to a few MiB in all.
                .max_unused_warm_slots(16);
            config.allocation_strategy(pool);
        }
        // Address space is short, so memories reserve little and pay for it in bounds checks.
        Allocation::OnDemand => {
            config.memory_reservation(0).memory_reservation_for_growth(16 << 20).memory_guard_size(64 << 10);
        }
    }
    config
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use super::*;

    #[test]
    fn the_ticker_lets_go_of_the_engine_once_the_runtime_is_dropped() {
        let engine = Runtime::start().unwrap().engine.weak();
        let deadline = Instant::now() + Duration::from_secs(60);
        while engine.upgrade().is_some() {
            assert!(Instant::now() < deadline, "the ticker still runs");
            thread::yield_now();
        }
    }
}
