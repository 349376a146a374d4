//! Compiled code on disk. An entry that is missing or damaged, or can't be written, costs only a compile.

use std::{
    cmp::Reverse,
    ffi::OsString,
    fs::{self, DirBuilder, File},
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, BufRead, BufReader, Read, Write},
    os::{
        fd::AsRawFd,
        unix::fs::{DirBuilderExt, MetadataExt},
    },
    path::{Path, PathBuf},
    time::SystemTime,
};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use wasmtime::{Engine, component::Component};

/// Room for a dozen JavaScript or Python plugins, or hundreds in Rust.
const CAPACITY: u64 = 512 << 20;
const EXTENSION: &str = ".compiled";

type Checksum = [u8; 32];

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Cache {
    /// Unlike a path, this can be sent to a child process whatever its bytes.
    directory: OsString,
    /// A hash of everything but the plugin that affects the code: Reeve, wasmtime, its settings and the processor.
    compiler: u64,
}

/// The file `DIGEST-FINGERPRINT-COMPILER.compiled`. It holds one plugin's code, then a checksum.
pub(crate) struct Entry {
    path: PathBuf,
}

impl Cache {
    pub(crate) fn new(directory: PathBuf, engine: &Engine) -> Self {
        let mut hasher = DefaultHasher::new();
        (env!("CARGO_PKG_VERSION"), engine.precompile_compatibility_hash()).hash(&mut hasher);
        Self { directory: directory.into(), compiler: hasher.finish() }
    }

    /// Takes the module's [`digest`](crate::digest).
    pub(crate) fn find(&self, digest: &str) -> Option<Entry> {
        let (start, end) = (name_start(digest), self.name_end());
        self.entries(|name| name.starts_with(&start) && name.ends_with(&end)).into_iter().next()
    }

    /// The most recently used comes first.
    pub(crate) fn find_alike(&self, fingerprint: &[u8]) -> Vec<Entry> {
        let end = format!("-{}{}", hex::encode(fingerprint), self.name_end());
        self.entries(|name| name.ends_with(&end))
    }

    pub(crate) fn store(&self, digest: &str, fingerprint: &[u8], code: &[u8]) -> Option<Entry> {
        let name = name_start(digest) + &hex::encode(fingerprint) + &self.name_end();
        let entry = Entry { path: self.directory().join(name) };
        let written = self.write(&entry, code).inspect_err(|error| {
            let directory = self.directory().display();
            tracing::warn!("cannot cache compiled code in {directory}, so each start will compile it again: {error:#}");
        });
        written.ok().map(|()| entry)
    }

    /// It does not wait for the disk, since the checksum shows what a crash has left unwritten.
    fn write(&self, entry: &Entry, code: &[u8]) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(self.directory())?;
        // With this extension, a file that a crash leaves behind is evicted in its turn.
        let mut draft = tempfile::NamedTempFile::with_suffix_in(EXTENSION, self.directory())?;
        draft.write_all(code)?;
        draft.write_all(&entry.hasher().chain_update(code).finalize())?;
        draft.persist(&entry.path)?;
        evict(self.directory(), CAPACITY)
    }

    fn entries(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<Entry> {
        let found = last_used_first(self.directory(), is_wanted).unwrap_or_default();
        found.into_iter().map(|(path, _)| Entry { path }).collect()
    }

    fn name_end(&self) -> String {
        format!("-{:016x}{EXTENSION}", self.compiler)
    }

    fn directory(&self) -> &Path {
        self.directory.as_ref()
    }
}

fn name_start(digest: &str) -> String {
    format!("{}-", digest.trim_start_matches("sha256:"))
}

impl Entry {
    /// The file is mapped and not copied, so only the code that runs takes memory.
    pub(crate) fn map(&self, engine: &Engine) -> Option<Component> {
        let (file, size) = self.open()?;
        if !self.is_undamaged(&file, size.checked_sub(size_of::<Checksum>() as u64)?).ok()? {
            return None;
        }
        // Marks it as used. A read-only cache refuses, but it evicts nothing either.
        file.set_modified(SystemTime::now()).ok();

        // This names the file that was checked, even if another has taken its place.
        let checked = format!("/dev/fd/{}", file.as_raw_fd());
        // SAFETY: these are the bytes that `store` got from the compiler: no other user can have written the
        // file, and the checksum shows it undamaged. Reeve replaces and removes such files, and never edits one.
        #[expect(unsafe_code)]
        unsafe {
            // A volume that is mounted `noexec` allows only a copy to run.
            let copy = || Component::deserialize(engine, fs::read(&checked).ok()?).ok();
            Component::deserialize_file(engine, &checked).ok().or_else(copy)
        }
    }

    /// A copy of the code, unless it is larger than this.
    pub(crate) fn read(&self, max_bytes: usize) -> Option<Vec<u8>> {
        let (mut file, size) = self.open()?;
        let mut code = vec![0; usize::try_from(size).ok().filter(|size| *size <= max_bytes)?];
        file.read_exact(&mut code).ok()?;
        let checksum = code.split_off(code.len().checked_sub(size_of::<Checksum>())?);
        (self.hasher().chain_update(&code).finalize()[..] == checksum[..]).then_some(code)
    }

    pub(crate) fn remove(&self) {
        fs::remove_file(&self.path).ok();
    }

    /// The file and its size, unless another user could have written it.
    fn open(&self) -> Option<(File, u64)> {
        let file = File::open(&self.path).ok()?;
        let metadata = file.metadata().ok()?;
        let only_we_can_write = metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & 0o022 == 0;
        only_we_can_write.then_some((file, metadata.len()))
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
        Sha256::new().chain_update(self.path.file_name().unwrap_or_default().as_encoded_bytes())
    }
}

/// The files that are wanted by their names, each with its size.
fn last_used_first(directory: &Path, is_wanted: impl Fn(&str) -> bool) -> io::Result<Vec<(PathBuf, u64)>> {
    let files = fs::read_dir(directory)?.filter_map(|entry| {
        let entry = entry.ok().filter(|entry| entry.file_name().to_str().is_some_and(&is_wanted))?;
        let metadata = entry.metadata().ok()?;
        Some((Reverse(metadata.modified().ok()?), entry.path(), metadata.len()))
    });
    let mut files: Vec<_> = files.collect();
    files.sort();
    Ok(files.into_iter().map(|(_, path, size)| (path, size)).collect())
}

/// Removes the least recently used entries until the rest fit. Another process may be doing the
/// same, so an entry that has gone is no error.
fn evict(directory: &Path, capacity: u64) -> io::Result<()> {
    let mut total = 0;
    for (path, size) in last_used_first(directory, |name| name.ends_with(EXTENSION))? {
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
