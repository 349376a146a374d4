//! Compiles in a child process, since a small module can cost minutes and gigabytes, and a compile
//! can't be interrupted. This is the parent's side.

mod budget;
mod child;

use std::{
    collections::HashMap,
    env, fs,
    io::{self, Read, Write},
    os::unix::process::{CommandExt, ExitStatusExt},
    process::{Child, Command, ExitStatus, Stdio},
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use rustix::process::Signal;

pub use self::child::run_if_compiler;
use self::{
    budget::{Budget, MemoryCheck, Reservation},
    child::Job,
};
use crate::{
    LoadError, Size,
    cache::Cache,
    engine::{Allocation, Compiled},
};

/// How often a compile is measured, and asked whether it is still wanted.
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// What compiling may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CompileLimits {
    /// The processor time of one compile, in whole seconds. A busy machine does not use it up.
    pub time: Duration,
    /// The memory of one compile, and of all that run at once.
    pub memory: Size,
}

impl Default for CompileLimits {
    fn default() -> Self {
        Self { time: Duration::from_secs(300), memory: Size(1 << 30) }
    }
}

pub(crate) struct Compiler {
    limits: CompileLimits,
    allocation: Allocation,
    budget: Budget,
    /// The modules that did not compile, by digest. Another try would cost as much, and end the same.
    refused: Mutex<HashMap<String, LoadError>>,
}

/// Why a child was killed.
enum Stop {
    Cancelled,
    OverLimit,
    MadeRoom,
}

impl Compiler {
    pub(crate) fn new(limits: CompileLimits, allocation: Allocation) -> Self {
        Self { limits, allocation, budget: Budget::new(limits.memory.0), refused: Mutex::default() }
    }

    /// Has a child run [`precompile`](crate::engine::precompile). Blocks.
    pub(crate) fn compile(
        &self,
        module: &[u8],
        digest: &str,
        cache: Option<&Cache>,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<Compiled, LoadError> {
        if let Some(error) = self.refused.lock().get(digest) {
            return Err(error.clone());
        }
        let seconds = self.limits.time.as_secs();
        let job = Job { module_bytes: module.len(), seconds, allocation: self.allocation, cache: cache.cloned() };
        let result = self.compile_within_budget(module, &job, is_cancelled);
        if let Err(error) = &result
            && !error.is_transient()
        {
            self.refused.lock().insert(digest.to_owned(), error.clone());
        }
        result
    }

    fn compile_within_budget(
        &self,
        module: &[u8],
        job: &Job,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<Compiled, LoadError> {
        let reservation = self.budget.reserve(module.len());
        loop {
            if is_cancelled() {
                return Err(LoadError::Cancelled);
            }
            if !reservation.try_start() {
                thread::sleep(POLL_INTERVAL);
                continue;
            }
            match self
                .run(module, job, &reservation, is_cancelled)
                .map_err(|error| LoadError::Compiler(error.to_string()))?
            {
                Ok((status, output)) => return self.outcome(status, output),
                Err(Stop::Cancelled) => return Err(LoadError::Cancelled),
                Err(Stop::OverLimit) => return Err(LoadError::CompileMemory(self.limits.memory)),
                Err(Stop::MadeRoom) => reservation.pause(),
            }
        }
    }

    /// The child has ended when this returns.
    fn run(
        &self,
        module: &[u8],
        job: &Job,
        reservation: &Reservation,
        is_cancelled: &dyn Fn() -> bool,
    ) -> io::Result<Result<(ExitStatus, Vec<u8>), Stop>> {
        // The child ends when its input is closed, so the input outlives all else here.
        let (child_input, input) = io::pipe()?;
        let (mut output, child_output) = io::pipe()?;
        let (done, finished) = mpsc::channel();
        thread::scope(|scope| {
            let mut child = KillOnDrop(command(job)?.stdin(child_input).stdout(child_output).spawn()?);
            let mut input = &input;
            thread::Builder::new().name("reeve-compile".into()).spawn_scoped(scope, move || {
                // If the child does not take all of it, its exit status says why.
                input.write_all(module).ok();
                let mut bytes = Vec::new();
                done.send(output.read_to_end(&mut bytes).map(|_| bytes)).ok();
            })?;
            loop {
                match finished.recv_timeout(POLL_INTERVAL) {
                    Ok(bytes) => {
                        let bytes = bytes?;
                        return Ok(Ok((child.0.wait()?, bytes)));
                    }
                    Err(RecvTimeoutError::Disconnected) => return Err(io::ErrorKind::BrokenPipe.into()),
                    Err(RecvTimeoutError::Timeout) if is_cancelled() => return Ok(Err(Stop::Cancelled)),
                    Err(RecvTimeoutError::Timeout) => {}
                }
                match reservation.report(private_memory(&child.0)?) {
                    MemoryCheck::Continue => {}
                    MemoryCheck::OverLimit => return Ok(Err(Stop::OverLimit)),
                    MemoryCheck::MakeRoom => return Ok(Err(Stop::MadeRoom)),
                }
            }
        })
    }

    fn outcome(&self, status: ExitStatus, mut output: Vec<u8>) -> Result<Compiled, LoadError> {
        let reason = || String::from_utf8_lossy(&output).into_owned();
        match (status.code(), status.signal().and_then(Signal::from_named_raw)) {
            (Some(0), _) => {
                let cut_short = || LoadError::Compiler("its output is cut short".into());
                let (code, &fingerprint) = output.split_last_chunk().ok_or_else(cut_short)?;
                output.truncate(code.len());
                Ok(Compiled { code: output, fingerprint })
            }
            (Some(child::CORE_MODULE), _) => Err(LoadError::CoreModule(reason())),
            (Some(child::INVALID), _) => Err(LoadError::Invalid(reason())),
            (Some(child::FAILED), _) => Err(LoadError::Compiler(reason())),
            (_, Some(Signal::XCPU)) => Err(LoadError::CompileTime(self.limits.time)),
            (_, Some(Signal::ABORT | Signal::SEGV)) => Err(LoadError::Invalid("the compiler crashed on it".into())),
            // Someone else ended it, such as the kernel on a machine that is out of memory.
            _ => Err(LoadError::Compiler(format!("it ended with {status}"))),
        }
    }
}

fn command(job: &Job) -> io::Result<Command> {
    // This is the running program even after its file has been replaced or removed.
    let mut command = Command::new("/proc/self/exe");
    command.arg0("reeve").args([child::FLAG, &serde_json::to_string(job)?]).stderr(Stdio::null());
    // The other variables may hold secrets.
    command.env_clear().envs(env::vars_os().filter(|(name, _)| name == "LD_LIBRARY_PATH"));
    // Ctrl-C is for the parent, which decides when to stop.
    command.process_group(0);
    Ok(command)
}

/// Resident bytes, less the pages of the program's file, which the parent has too.
fn private_memory(child: &Child) -> io::Result<usize> {
    let status = fs::read_to_string(format!("/proc/{}/status", child.id()))?;
    // A process that has just ended has no such lines.
    let bytes = |field| {
        let kibibytes = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
        kibibytes.and_then(|text| text.trim().parse::<usize>().ok()).unwrap_or(0) << 10
    };
    Ok(bytes("RssAnon:") + bytes("VmSwap:"))
}

struct KillOnDrop(Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}
