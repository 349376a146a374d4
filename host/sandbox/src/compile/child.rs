//! The child's side of a compile. It reads a module from standard input, and writes the code and its
//! fingerprint, or the reason why there is none, to standard output.

use std::{
    env, fs,
    io::{self, Read, Write},
    panic, process, thread,
};

use rustix::process::{Resource, Rlimit, getrlimit, nice, setrlimit};
use serde::{Deserialize, Serialize};

use crate::{
    LoadError,
    cache::Cache,
    call::excerpt,
    engine::{self, Allocation, Compiled},
    heap,
};

/// The first argument of a child. The second is its [`Job`].
pub(super) const FLAG: &str = "--compile-for-parent";

// Exit codes, each for the `LoadError` of that kind.
pub(super) const CORE_MODULE: i32 = 10;
pub(super) const INVALID: i32 = 11;
pub(super) const FAILED: i32 = 12;

/// The scheduler then gives it half the weight of a thread that decides. At 10 it would get a
/// tenth, and a busy replica would take ten times as long to load the fix for its load.
const NICENESS: i32 = 3;

#[derive(Serialize, Deserialize)]
pub(super) struct Job {
    pub module_bytes: usize,
    /// The limit on processor time.
    pub seconds: u64,
    pub allocation: Allocation,
    pub cache: Option<Cache>,
}

/// If this process was started to compile a module, does that and exits. A program that gives a
/// [`Sandbox`](crate::Sandbox) compile limits must call this first in `main`.
pub fn run_if_compiler() {
    let mut arguments = env::args_os().skip(1);
    if arguments.next().is_none_or(|first| first != FLAG) {
        return;
    }
    // The same module would make the compiler panic again.
    panic::set_hook(Box::new(|panic| exit(INVALID, excerpt(panic.to_string()).as_bytes())));
    let job = serde_json::from_slice(arguments.next().unwrap_or_default().as_encoded_bytes());
    let compiled = job.map_err(io::Error::from).and_then(|job: Job| {
        limit_own_resources(job.seconds)?;
        Ok(engine::precompile(&receive(job.module_bytes)?, job.allocation, job.cache.as_ref()))
    });
    match compiled {
        Ok(Ok(Compiled { mut code, fingerprint })) => {
            code.extend(fingerprint);
            exit(0, &code)
        }
        Ok(Err(LoadError::CoreModule(why))) => exit(CORE_MODULE, why.as_bytes()),
        Ok(Err(LoadError::Invalid(why))) => exit(INVALID, why.as_bytes()),
        Ok(Err(LoadError::Compiler(why))) => exit(FAILED, why.as_bytes()),
        Ok(Err(error)) => exit(INVALID, error.to_string().as_bytes()),
        Err(error) => exit(FAILED, error.to_string().as_bytes()),
    }
}

/// It must run before any thread starts, since a thread takes its priority from the one that starts it.
fn limit_own_resources(seconds: u64) -> io::Result<()> {
    // The kernel sends SIGXCPU at this limit, which would also dump a core.
    for (resource, limit) in [(Resource::Core, 0), (Resource::Cpu, seconds)] {
        let maximum = getrlimit(resource).maximum;
        setrlimit(resource, Rlimit { current: Some(limit.min(maximum.unwrap_or(u64::MAX))), maximum })?;
    }
    heap::fix_trim_thresholds();
    // A system that refuses these can still compile.
    nice(NICENESS).ok();
    fs::write("/proc/self/oom_score_adj", "1000").ok();
    fs::write("/proc/self/comm", "reeve-compile").ok();
    Ok(())
}

/// The parent holds the input open after the module, so its end means that the parent has died.
fn receive(module_bytes: usize) -> io::Result<Vec<u8>> {
    let mut module = vec![0; module_bytes];
    io::stdin().read_exact(&mut module)?;
    thread::Builder::new().spawn(|| {
        io::copy(&mut io::stdin(), &mut io::sink()).ok();
        process::exit(FAILED)
    })?;
    Ok(module)
}

fn exit(code: i32, output: &[u8]) -> ! {
    let mut stdout = io::stdout().lock();
    let written = stdout.write_all(output).and_then(|()| stdout.flush());
    process::exit(if written.is_ok() { code } else { FAILED })
}
