//! Compiled code on disk. An entry that is missing or damaged, or can't be written, costs only a compile.

use std::{
    cmp::Reverse,
    fs::{self, DirBuilder, File},
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, BufRead, BufReader, Read},
    os::{
        fd::AsRawFd,
        unix::fs::{DirBuilderExt, MetadataExt},
    },
    path::{Path, PathBuf},
    time::SystemTime,
};

use sha2::{Digest, Sha256};
use wasmtime::{Engine, component::Component};

/// Room for a dozen JavaScript or Python plugins, or hundreds in Rust.
const CAPACITY: u64 = 512 << 20;
const EXTENSION: &str = "compiled";

type Checksum = [u8; 32];

pub(crate) struct Cache {
    directory: PathBuf,
    engine: Engine,
    /// A hash of everything but the plugin that affects the code: Reeve, wasmtime, its settings and the processor.
    compiler: u64,
}

impl Cache {
    pub(crate) fn new(directory: PathBuf, engine: Engine) -> Self {
        let mut hasher = DefaultHasher::new();
        (env!("CARGO_PKG_VERSION"), engine.precompile_compatibility_hash()).hash(&mut hasher);
        Self { directory, engine, compiler: hasher.finish() }
    }

    pub(crate) fn entry(&self, wasm: &[u8]) -> Entry<'_> {
        Entry { cache: self, name: format!("{}-{:016x}.{EXTENSION}", hex::encode(Sha256::digest(wasm)), self.compiler) }
    }
}

/// The place of one plugin's code. Its file is the code, then a checksum.
pub(crate) struct Entry<'a> {
    cache: &'a Cache,
    name: String,
}

impl Entry<'_> {
    /// The file is mapped and not copied, so only the code that runs takes memory.
    pub(crate) fn read(&self) -> Option<Component> {
        let file = File::open(self.path()).ok()?;
        let metadata = file.metadata().ok()?;
        let only_we_can_write = metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & 0o022 == 0;
        let code_bytes = metadata.len().checked_sub(size_of::<Checksum>() as u64)?;
        if !only_we_can_write || !self.is_undamaged(&file, code_bytes).ok()? {
            return None;
        }
        // Marks it as used. A read-only cache refuses, but it evicts nothing either.
        file.set_modified(SystemTime::now()).ok();

        // This names the file that was checked, even if another has taken its place.
        let (checked, engine) = (format!("/dev/fd/{}", file.as_raw_fd()), &self.cache.engine);
        // SAFETY: these are the bytes that `write` got from wasmtime's compiler: no other user can have written the
        // file, and the checksum shows it undamaged. Reeve replaces and removes such files, and never edits one.
        #[expect(unsafe_code)]
        unsafe {
            // A volume that is mounted `noexec` allows only a copy to run.
            let copy = || Component::deserialize(engine, fs::read(&checked).ok()?).ok();
            Component::deserialize_file(engine, &checked).ok().or_else(copy)
        }
    }

    /// Returns whether it is stored. `code` is left as it was.
    pub(crate) fn write(&self, code: &mut Vec<u8>) -> bool {
        let code_bytes = code.len();
        code.extend(self.hasher().chain_update(&code).finalize());
        let written = self.try_write(code);
        code.truncate(code_bytes);
        if let Err(error) = &written {
            let directory = self.cache.directory.display();
            tracing::warn!("cannot cache compiled code in {directory}, so each start will compile it again: {error:#}");
        }
        written.is_ok()
    }

    pub(crate) fn remove(&self) {
        fs::remove_file(self.path()).ok();
    }

    fn try_write(&self, contents: &[u8]) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.cache.directory)?;
        reeve_formats::write_atomically(&self.path(), contents, 0o600)?;
        evict(&self.cache.directory, CAPACITY)
    }

    fn is_undamaged(&self, mut file: &File, code_bytes: u64) -> io::Result<bool> {
        let (mut code, mut hasher) = (BufReader::with_capacity(1 << 16, file.take(code_bytes)), self.hasher());
        while let read @ [_, ..] = code.fill_buf()? {
            hasher.update(read);
            let bytes = read.len();
            code.consume(bytes);
        }
        let mut checksum = Checksum::default();
        file.read_exact(&mut checksum)?;
        Ok(hasher.finalize() == checksum)
    }

    /// The checksum covers the name, so that one plugin's code is never taken for another's.
    fn hasher(&self) -> Sha256 {
        Sha256::new().chain_update(&self.name)
    }

    fn path(&self) -> PathBuf {
        self.cache.directory.join(&self.name)
    }
}

/// Removes the least recently used entries until the rest fit. Another process may be doing the
/// same, so an entry that has gone is no error.
fn evict(directory: &Path, capacity: u64) -> io::Result<()> {
    let entries = fs::read_dir(directory)?.filter_map(|entry| {
        let path = entry.ok()?.path();
        let metadata = path.metadata().ok()?;
        (path.extension()? == EXTENSION).then_some((Reverse(metadata.modified().ok()?), metadata.len(), path))
    });
    let mut newest_first: Vec<_> = entries.collect();
    newest_first.sort();

    let mut total = 0;
    for (_, size, path) in newest_first {
        total += size;
        if total > capacity
            && let Err(error) = fs::remove_file(path)
            && error.kind() != io::ErrorKind::NotFound
        {
            return Err(error);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn eviction_takes_the_least_recently_used_entries_and_no_other_file() {
        let directory = tempfile::tempdir().unwrap();
        let oldest_first = ["notes.txt", "b.compiled", "c.compiled", "a.compiled"];
        for (seconds, name) in (1..).zip(oldest_first) {
            let file = File::create(directory.path().join(name)).unwrap();
            file.set_len(100).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)).unwrap();
        }
        let kept = |capacity| {
            evict(directory.path(), capacity).unwrap();
            oldest_first.map(|name| directory.path().join(name).exists())
        };
        assert_eq!(kept(300), [true, true, true, true]);
        assert_eq!(kept(299), [true, false, true, true]);
        assert_eq!(kept(100), [true, false, false, true]);
    }
}
