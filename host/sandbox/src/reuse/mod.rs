//! Gives a module the machine code of an earlier one that differs only in the state that it starts from.
//!
//! That is so after an edit of a Python or JavaScript plugin. Its build runs the interpreter on the source, and saves
//! the memory and globals that result. The interpreter's code stays the same.
//!
//! [`Parts`] splits a component into that state and a fingerprint of all the rest. `artifact` then writes the state
//! over the earlier module's, all of it, so that nothing of that module remains but what the fingerprint covers.

mod artifact;
mod elf;
mod parts;
#[cfg(test)]
mod tests;

pub(crate) use self::parts::{Fingerprint, Parts};
use crate::cache::Cache;

/// The newest nearly always suits. It doesn't if its memory is larger, as when an edit has been undone.
const MAX_TRIED: usize = 4;
/// Code is about three times the size of its component, and an image may be mostly zeros.
const MAX_CODE_PER_BYTE: usize = 6;
const MAX_SPARSE_IMAGE_BYTES: usize = 16 << 20;

pub(crate) fn from_cache(cache: &Cache, parts: &Parts, component_bytes: usize) -> Option<Vec<u8>> {
    let max_bytes = component_bytes * MAX_CODE_PER_BYTE + MAX_SPARSE_IMAGE_BYTES;
    let alike = cache.find_alike(&parts.fingerprint);
    alike.iter().take(MAX_TRIED).find_map(|entry| artifact::with_state(entry.read(max_bytes)?, parts))
}
