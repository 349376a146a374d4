use std::{
    arch::wasm32::{memory_grow, memory_size},
    hint::black_box,
    sync::atomic::{AtomicU32, Ordering},
};

use serde::Deserialize;

use crate::{
    config_map,
    reeve::plugin::host::{self, Detail, Filter, Level},
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Fault {
    Fail(String),
    Panic(String),
    Trap,
    /// Reads the clock, which tells a test that the call is under way, and never returns.
    Spin,
    Recurse,
    Allocate,
    /// Asks for this many 64 KiB pages in all, and carries on if refused.
    GrowTo(usize),
    Log {
        messages: usize,
        bytes: usize,
    },
    /// Logs the answer to each kind of read.
    Read,
    List,
    /// Looks one key up, repeated this often in one call.
    Lookup(usize),
    /// Looks up these packed keys, and those that their values name first, and logs the reply.
    LookupLinked(Vec<u8>),
    /// Passes these bytes as the keys of a lookup.
    LookupBytes(Vec<u8>),
    /// Gets an object with a very long name, this many times.
    GetLongNames(usize),
    /// Logs how many calls this instance has served.
    Count,
}

impl Fault {
    pub(crate) fn inject(self) -> Result<(), String> {
        let target = config_map("wanted");
        let filter = Filter { namespace: "default".into(), name_prefix: "wan".into(), labels: "env=prod".into() };
        match self {
            Self::Fail(message) => return Err(message),
            Self::Panic(message) => panic!("{message}"),
            Self::Trap => std::process::abort(),
            Self::Spin => {
                let now = host::now();
                loop {
                    black_box(now);
                }
            }
            Self::Recurse => _ = black_box(recurse(black_box(u64::MAX))),
            Self::Allocate => loop {
                black_box(Vec::<u8>::with_capacity(1 << 20)).leak();
            },
            Self::GrowTo(pages) => _ = memory_grow::<0>(pages - memory_size::<0>()),
            Self::Log { messages, bytes } => (0..messages).for_each(|_| say("x".repeat(bytes))),
            Self::Read => {
                say(format!("get: {:?}", host::get(&target, Detail::Metadata)));
                say(format!("list: {:?}", host::list(&target.kind, &filter, Detail::Whole)));
                say(format!("lookup: {:?}", host::lookup(b"\x01\0\0\0a\x01\0\0\0b")));
                say(format!("children: {:?}", host::children()));
                say(format!("now: {}", host::now()));
            }
            Self::List => _ = host::list(&target.kind, &filter, Detail::Whole),
            Self::Lookup(times) => _ = host::lookup(&b"\x01\0\0\0a".repeat(times)),
            Self::LookupLinked(keys) => say(format!("{:?}", host::lookup_linked(&keys, 0))),
            Self::LookupBytes(keys) => _ = host::lookup(&keys),
            Self::GetLongNames(times) => {
                let target = config_map(&"n".repeat(1_000_000));
                (0..times).for_each(|_| _ = host::get(&target, Detail::Whole));
            }
            Self::Count => {
                static CALLS: AtomicU32 = AtomicU32::new(0);
                say(format!("call {}", CALLS.fetch_add(1, Ordering::Relaxed) + 1));
            }
        }
        Ok(())
    }
}

fn say(message: String) {
    host::log(Level::Info, &message);
}

/// Keeps nothing in linear memory, so that it is the host's stack that runs out.
#[inline(never)]
fn recurse(depth: u64) -> u64 {
    if depth == 0 { host::now() } else { recurse(depth - 1).rotate_left(1) ^ depth }
}
