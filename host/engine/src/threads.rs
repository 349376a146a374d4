//! Threads that call plugins.

use std::{io, thread};

/// A plugin runs on the stack of the thread that calls it.
const STACK_BYTES: usize = 4 << 20;

pub fn plugin_thread(name: &str) -> thread::Builder {
    thread::Builder::new().name(name.to_owned()).stack_size(STACK_BYTES)
}

pub(crate) fn spawn(name: &str, run: impl FnOnce() + Send + 'static) -> io::Result<()> {
    plugin_thread(name).spawn(run).map(drop)
}
