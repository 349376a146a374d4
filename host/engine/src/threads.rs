//! Threads that call plugins.

use std::{io, thread};

/// A plugin runs on the stack of the thread that calls it.
const STACK_BYTES: usize = 4 << 20;

/// Starts a thread on which plugins can be called.
pub fn spawn(name: &str, run: impl FnOnce() + Send + 'static) -> io::Result<()> {
    thread::Builder::new().name(name.to_owned()).stack_size(STACK_BYTES).spawn(run).map(drop)
}
