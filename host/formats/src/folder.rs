//! Polls a directory. File events miss link swaps and network mounts, so content is what counts.

use std::{
    collections::{BTreeMap, HashSet, VecDeque},
    io::{self, ErrorKind, Read, Seek},
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use cap_std::{
    ambient_authority,
    fs::{Dir, Metadata, MetadataExt, OpenOptions, OpenOptionsExt},
};
use rustix::{fs::OFlags, io::Errno};

/// Timestamps can be this coarse, so a file this new may change again and keep them.
const TIMESTAMP_GRANULARITY: Duration = Duration::from_secs(2);
/// Some file systems cache attributes, or keep none.
const REREAD_INTERVAL: Duration = Duration::from_secs(10);

/// By path within the folder: each file's content, or why that one file cannot be read.
pub type Scan = BTreeMap<String, Result<Arc<[u8]>, ReadError>>;

/// Why one file of a folder can't be read. It compares equal from scan to scan while the cause stays the same.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReadError {
    #[error("not a regular file")]
    NotAFile,
    #[error("too large: {size} bytes, and the limit is {limit}")]
    TooLarge { size: u64, limit: u64 },
    #[error("a link to nothing")]
    DanglingLink,
    #[error("a loop of links")]
    LinkLoop,
    #[error("a link that is absolute or leaves the directory; copy instead")]
    EscapingLink,
    #[error("{0}")]
    Io(String),
}

type LimitFor = dyn Fn(&str) -> Option<u64> + Send;

/// A directory whose files are read again and again. No link leads out of it, and names that start
/// with a dot are skipped.
pub struct Folder {
    path: PathBuf,
    recursive: bool,
    skipped: &'static [(&'static str, &'static str)],
    limit_for: Box<LimitFor>,
    known: BTreeMap<PathBuf, Known>,
}

#[derive(Clone)]
struct Known {
    content: Arc<[u8]>,
    /// None if the file was so new that it could change again and keep its timestamps.
    stamp: Option<FileStamp>,
    read_at: Instant,
}

#[derive(Clone, Copy, PartialEq)]
struct FileStamp {
    identity: (u64, u64),
    size: u64,
    modified: (i64, i64),
    changed: (i64, i64),
}

impl FileStamp {
    fn of(metadata: &Metadata) -> Self {
        Self {
            identity: (metadata.dev(), metadata.ino()),
            size: metadata.len(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    fn is_reliable(&self) -> bool {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        now.as_secs().abs_diff(self.changed.0.unsigned_abs()) > TIMESTAMP_GRANULARITY.as_secs()
    }
}

impl Folder {
    /// `limit_for` takes a file's name, and gives its greatest size, or none to ignore the file.
    pub fn new(path: PathBuf, recursive: bool, limit_for: impl Fn(&str) -> Option<u64> + Send + 'static) -> Self {
        Self { path, recursive, skipped: &[], limit_for: Box::new(limit_for), known: BTreeMap::new() }
    }

    /// Leaves out whatever has the first name of a pair and lies beside something of the second, at any depth.
    #[must_use]
    pub fn skipping(self, names: &'static [(&'static str, &'static str)]) -> Self {
        Self { skipped: names, ..self }
    }

    /// Blocks. A file whose content has not changed comes back as the same `Arc`. A directory that
    /// cannot be listed, at any depth, fails the scan, since its files would otherwise seem deleted.
    pub fn scan(&mut self) -> io::Result<Scan> {
        let root = Dir::open_ambient_dir(&self.path, ambient_authority()).map_err(|error| named(&self.path, &error))?;
        let (mut scan, mut known) = (Scan::new(), BTreeMap::new());
        for (path, limit) in self.walk(&root)? {
            let content = match self.read(&root, &path, limit) {
                Ok(file) => Ok(known.entry(path.clone()).or_insert(file).content.clone()),
                Err(_) if is_gone(&root, &path) => continue,
                Err(error) => Err(error),
            };
            scan.insert(path.to_string_lossy().into_owned(), content);
        }
        self.known = known;
        Ok(scan)
    }

    /// The paths to read, each with its size limit.
    fn walk(&self, root: &Dir) -> io::Result<Vec<(PathBuf, u64)>> {
        let (mut files, mut visited) = (Vec::new(), HashSet::new());
        let mut directories = VecDeque::from([PathBuf::new()]);
        while let Some(directory) = directories.pop_front() {
            let entries = match list_once(root, &directory, &mut visited) {
                Ok(entries) => entries,
                Err(_) if is_gone(root, &directory) => continue,
                Err(error) => return Err(named(&self.path.join(directory), &error)),
            };
            let skipped = self.skipped.iter().filter(|(_, beside)| entries.contains_key(&directory.join(beside)));
            let skipped: Vec<_> = skipped.map(|(name, _)| *name).collect();
            for (path, file_type) in entries {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                if name.starts_with('.') || skipped.contains(&&*name) {
                    continue;
                }
                let descend = self.recursive && !file_type.is_file() && self.path.join(&path).is_dir();
                if descend && file_type.is_symlink() && !root.is_dir(&path) {
                    // It leads outside. Reading it fails and says so, which is better than silence.
                    files.push((path, 0));
                } else if descend || (self.recursive && file_type.is_dir()) {
                    directories.push_back(path);
                } else if let Some(limit) = (self.limit_for)(&name) {
                    files.push((path, limit));
                }
            }
        }
        Ok(files)
    }

    fn read(&self, root: &Dir, path: &Path, limit: u64) -> Result<Known, ReadError> {
        let failed = |error| classify(&error, root, path);
        let metadata = root.metadata(path).map_err(failed)?;
        check(&metadata, limit)?;
        let (stamp, before) = (FileStamp::of(&metadata), self.known.get(path));
        if let Some(known) = before.filter(|it| it.stamp == Some(stamp) && it.read_at.elapsed() < REREAD_INTERVAL) {
            return Ok(known.clone());
        }
        let stamp = stamp.is_reliable().then_some(stamp);

        // The file may have been swapped for a FIFO since the check, and opening one would block.
        let flags = (OFlags::NONBLOCK | OFlags::NOCTTY).bits().cast_signed();
        let mut file = root.open_with(path, OpenOptions::new().read(true).custom_flags(flags)).map_err(failed)?;
        if let Some(known) = before.filter(|known| holds_exactly(&mut file, &known.content)) {
            return Ok(Known { content: known.content.clone(), stamp, read_at: Instant::now() });
        }
        file.rewind().map_err(failed)?;
        let mut bytes = Vec::with_capacity(metadata.len() as usize);
        (&file).take(limit).read_to_end(&mut bytes).map_err(failed)?;
        check(&file.metadata().map_err(failed)?, limit)?;
        Ok(Known { content: bytes.into(), stamp, read_at: Instant::now() })
    }
}

/// Compares a piece at a time, so that checking a large module takes no second copy of it.
fn holds_exactly(file: &mut impl Read, content: &[u8]) -> bool {
    const PIECE_BYTES: usize = 32 << 10;
    let mut buffer = [0; PIECE_BYTES];
    let is_next = |piece: &[u8]| file.read_exact(&mut buffer[..piece.len()]).is_ok() && buffer.starts_with(piece);
    content.chunks(PIECE_BYTES).all(is_next) && matches!(file.read(&mut [0]), Ok(0))
}

/// A directory's entries in order; none if another path has led to it already, as a loop of links does.
fn list_once(
    root: &Dir,
    directory: &Path,
    visited: &mut HashSet<(u64, u64)>,
) -> io::Result<BTreeMap<PathBuf, cap_std::fs::FileType>> {
    let opened = root.open_dir(Path::new(".").join(directory))?;
    if !visited.insert(FileStamp::of(&opened.dir_metadata()?).identity) {
        return Ok(BTreeMap::new());
    }
    let describe = |entry: cap_std::fs::DirEntry| Ok((directory.join(entry.file_name()), entry.file_type()?));
    opened.entries()?.map(|entry| describe(entry?)).collect()
}

fn check(metadata: &Metadata, limit: u64) -> Result<(), ReadError> {
    match metadata.len() {
        _ if !metadata.is_file() => Err(ReadError::NotAFile),
        size if size > limit => Err(ReadError::TooLarge { size, limit }),
        _ => Ok(()),
    }
}

/// Whether something that the scan listed has been removed since.
fn is_gone(root: &Dir, path: &Path) -> bool {
    path.file_name().is_some() && root.symlink_metadata(path).is_err_and(|error| error.kind() == ErrorKind::NotFound)
}

fn classify(error: &io::Error, root: &Dir, path: &Path) -> ReadError {
    let is_link = root.symlink_metadata(path).is_ok_and(|metadata| metadata.is_symlink());
    match (error.kind(), Errno::from_io_error(error)) {
        (ErrorKind::NotFound, _) if is_link => ReadError::DanglingLink,
        (_, Some(Errno::LOOP)) => ReadError::LinkLoop,
        // cap-std's own refusal has no error number.
        (ErrorKind::PermissionDenied, None) => ReadError::EscapingLink,
        _ => ReadError::Io(error.to_string()),
    }
}

fn named(path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot read {}: {error}", path.display()))
}
