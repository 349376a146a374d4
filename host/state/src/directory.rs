//! The state directory's files, as the engine and the sources use them.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, DirBuilder, File},
    io::{self, ErrorKind, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tempfile::NamedTempFile;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, timeout},
};

use crate::{
    Currency, Unsaved,
    content::Content,
    tracker::{Tracker, Usage},
};

/// A save takes a moment, which is no problem worth showing.
const PROBLEM_AFTER: Duration = Duration::from_secs(10);

/// Clones share the files.
#[derive(Clone)]
pub struct StateDirectory {
    pub(crate) shared: Arc<Shared>,
    /// Empty, or ends in a slash.
    prefix: String,
}

pub(crate) struct Shared {
    pub root: PathBuf,
    is_mirrored: bool,
    pub files: Mutex<Files>,
    /// Asks the mirror to look at the cluster.
    pub wake: Notify,
    /// Sent after each look.
    pub progress: watch::Sender<Progress>,
}

#[derive(Default)]
pub(crate) struct Files {
    pub slots: BTreeMap<String, Slot>,
    /// Counts the callers that wait for a new look at the cluster.
    pub requests: u64,
}

#[derive(Clone, Default)]
pub(crate) struct Progress {
    pub is_restored: bool,
    /// [`Files::requests`], as it was before the last look.
    pub requests: u64,
    pub is_saving: bool,
    /// Why the last look failed.
    pub error: Option<String>,
    pub bytes: u64,
    pub limit: u64,
}

/// What is known of one file.
pub(crate) struct Slot {
    pub tracker: Tracker,
    /// Only in a mirrored directory.
    pub content: Option<Content>,
    /// Counts the times that the file was replaced or removed.
    pub generation: u64,
    handles: usize,
    /// Until it has been made again, the file is outdated, and the cluster is left to other replicas.
    pub failed_write: Option<FailedWrite>,
    /// Why the last transfer failed.
    pub error: Option<String>,
    pub unsaved_since: Option<Instant>,
    pub adopted: watch::Sender<()>,
}

pub(crate) struct FailedWrite {
    pub cause: String,
    pub bytes: Arc<[u8]>,
}

/// One file. The cluster keeps its copy for as long as the leader has one of these.
pub struct StateFile {
    shared: Arc<Shared>,
    name: String,
}

pub struct StateStatus {
    pub unsaved_files: usize,
    pub problems: Vec<String>,
    pub bytes: u64,
    pub limit: u64,
}

/// The next content of a file.
pub(crate) struct Draft {
    pub file: NamedTempFile,
    pub content: Option<Content>,
}

impl StateDirectory {
    /// With no copy in a cluster.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self::open(path.into(), false)
    }

    /// For a [`Mirror`](crate::Mirror) to restore and save.
    pub fn mirrored(path: impl Into<PathBuf>) -> Self {
        Self::open(path.into(), true)
    }

    fn open(root: PathBuf, is_mirrored: bool) -> Self {
        let progress = watch::Sender::new(Progress { is_restored: !is_mirrored, ..Progress::default() });
        let shared = Shared { root, is_mirrored, files: Mutex::default(), wake: Notify::new(), progress };
        Self { shared: shared.into(), prefix: String::new() }
    }

    pub fn is_mirrored(&self) -> bool {
        self.shared.is_mirrored
    }

    /// Until it is, no file may be read or written.
    pub fn is_restored(&self) -> bool {
        self.shared.progress.borrow().is_restored
    }

    pub fn path(&self) -> PathBuf {
        self.shared.root.join(&self.prefix)
    }

    pub fn folder(&self, name: &str) -> Self {
        Self { shared: self.shared.clone(), prefix: format!("{}{name}/", self.prefix) }
    }

    /// A file whose content each replica works out by itself. Tell it its [`Currency`].
    pub fn file(&self, name: &str) -> StateFile {
        self.claim(name, Usage::Derived(Currency::Unknown))
    }

    /// A file that one replica writes for all. The first write wins, and the others' copies follow it.
    pub fn shared_file(&self, name: &str) -> StateFile {
        self.claim(name, Usage::Shared)
    }

    fn claim(&self, name: &str, usage: Usage) -> StateFile {
        let file = StateFile { shared: self.shared.clone(), name: format!("{}{name}", self.prefix) };
        file.change_slot(|slot| {
            slot.handles += 1;
            if slot.handles == 1 {
                slot.tracker.set_usage(usage);
            }
        });
        file
    }

    /// Of the files here, and of those that only the cluster has. Blocks.
    pub fn names(&self) -> BTreeSet<String> {
        let here = fs::read_dir(self.path()).into_iter().flatten().flatten();
        let mut names: BTreeSet<_> = here.filter_map(|file| file.file_name().into_string().ok()).collect();
        let files = self.shared.files.lock();
        let saved = files.slots.iter().filter(|(_, slot)| slot.tracker.saved().is_some());
        names.extend(saved.filter_map(|(name, _)| Some(name.strip_prefix(&self.prefix)?.to_owned())));
        names
    }

    /// None with no copy in a cluster.
    pub fn status(&self) -> Option<StateStatus> {
        let Progress { bytes, limit, error, .. } = self.shared.progress.borrow().clone();
        let mut status = StateStatus { unsaved_files: 0, problems: Vec::from_iter(error.clone()), bytes, limit };
        for (name, slot) in self.shared.files.lock().slots.iter().filter(|(_, slot)| slot.is_unsaved()) {
            status.unsaved_files += 1;
            let has_failed = slot.failed_write.is_some() || slot.error.is_some();
            if has_failed || slot.unsaved_since.is_some_and(|since| since.elapsed() >= PROBLEM_AFTER) {
                status.problems.push(slot.unsaved(name, error.as_deref()).to_string());
            }
        }
        self.is_mirrored().then_some(status)
    }

    /// Resolves once the shared files are as the cluster had them at this call.
    pub async fn refresh(&self) {
        let is_behind = |slot: &Slot| slot.tracker.usage() == Usage::Shared && slot.is_unsaved();
        self.look_until(|_| !self.shared.files.lock().slots.values().any(is_behind)).await;
    }

    /// Resolves once each change that may be saved now has been, or has failed.
    pub async fn flush(&self) {
        self.look_until(|progress| !progress.is_saving).await;
    }

    async fn look_until(&self, is_done: impl Fn(&Progress) -> bool) {
        if !self.is_mirrored() {
            return;
        }
        let request = {
            let mut files = self.shared.files.lock();
            files.requests += 1;
            files.requests
        };
        self.shared.wake.notify_one();
        self.shared.until(|progress| progress.requests >= request && is_done(progress)).await;
    }
}

impl Shared {
    /// The condition runs with no lock held.
    async fn until(&self, holds: impl Fn(&Progress) -> bool) {
        let mut looks = self.progress.subscribe();
        loop {
            let progress = looks.borrow_and_update().clone();
            if holds(&progress) || looks.changed().await.is_err() {
                return;
            }
        }
    }

    /// An empty private file beside the one that it is to replace. Blocks.
    pub(crate) fn draft(&self, name: &str) -> io::Result<NamedTempFile> {
        let path = self.root.join(name);
        let folder = path.parent().unwrap_or(&self.root);
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        tempfile::Builder::new().prefix(".reeve-").tempfile_in(folder)
    }

    /// Blocks.
    pub(crate) fn finish(&self, file: NamedTempFile) -> io::Result<Draft> {
        file.as_file().sync_all()?;
        let content = self.is_mirrored.then(|| Content::of(file.reopen()?)).transpose()?;
        Ok(Draft { file, content })
    }

    /// Writes these bytes through [`Shared::replace`]. Blocks.
    pub(crate) fn write(&self, name: &str, parts: &[&[u8]], generation: Option<u64>) -> io::Result<bool> {
        let mut file = self.draft(name)?;
        parts.iter().try_for_each(|part| file.write_all(part))?;
        self.replace(name, Some(self.finish(file)?), generation, Slot::note_change)
    }

    /// Puts a draft in place, or with none removes the file, and then lets `note` update the slot. Given a
    /// generation, it does nothing and returns false if the file has changed since. Blocks.
    pub(crate) fn replace(
        &self,
        name: &str,
        draft: Option<Draft>,
        generation: Option<u64>,
        note: impl FnOnce(&mut Slot),
    ) -> io::Result<bool> {
        let (path, is_removal) = (self.root.join(name), draft.is_none());
        {
            let mut files = self.files.lock();
            let slot = files.slot(name);
            if generation.is_some_and(|generation| generation != slot.generation) {
                return Ok(false);
            }
            slot.content = match draft {
                Some(Draft { file, content }) => file.persist(&path).map(|_| content)?,
                None => remove_if_there(&path).map(|()| None)?,
            };
            slot.generation += 1;
            slot.failed_write = None;
            note(slot);
        }
        if !is_removal {
            File::open(path.parent().unwrap_or(&self.root))?.sync_all()?;
        }
        Ok(true)
    }
}

fn remove_if_there(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(()),
        result => result,
    }
}

impl Files {
    pub(crate) fn slot(&mut self, name: &str) -> &mut Slot {
        self.slots.entry(name.to_owned()).or_insert_with(|| Slot {
            tracker: Tracker::new(Instant::now()),
            content: None,
            generation: 0,
            handles: 0,
            failed_write: None,
            error: None,
            unsaved_since: None,
            adopted: watch::Sender::new(()),
        })
    }
}

impl Slot {
    pub(crate) fn is_unsaved(&self) -> bool {
        self.tracker.is_wanted() && (self.failed_write.is_some() || !self.tracker.is_saved())
    }

    pub(crate) fn note_change(&mut self) {
        self.tracker.change(self.content.as_ref().map(Content::fingerprint));
    }

    pub(crate) fn note_replacement(&mut self) {
        self.tracker.replace(self.content.as_ref().map(Content::fingerprint));
    }

    fn unsaved(&self, name: &str, cluster_error: Option<&str>) -> Unsaved {
        let cause =
            match self.failed_write.as_ref().map(|write| &*write.cause).or(self.error.as_deref()).or(cluster_error) {
                Some(error) => error,
                None if self.tracker.is_damaged() => "the cluster's copy is incomplete or damaged",
                None if self.tracker.is_behind() => "the cluster has another version, which may be newer",
                None => "it is on its way to the cluster",
            };
        Unsaved { file: name.to_owned(), cause: cause.to_owned() }
    }
}

/// Reading and writing block. Neither waits for the cluster.
impl StateFile {
    pub fn path(&self) -> PathBuf {
        self.shared.root.join(&self.name)
    }

    /// None if there is no such file.
    pub fn read(&self) -> io::Result<Option<Vec<u8>>> {
        match fs::read(self.path()) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            result => result.map(Some),
        }
    }

    /// What [`StateFile::read`] gives, if the cluster holds just that.
    pub(crate) fn read_saved(&self) -> io::Result<Option<Option<Vec<u8>>>> {
        let generation = self.in_slot(|slot| slot.generation);
        let bytes = self.read()?;
        Ok((self.saved().is_ok() && generation == self.in_slot(|slot| slot.generation)).then_some(bytes))
    }

    /// Replaces the file with these bytes, in one step.
    pub fn write(&self, parts: &[&[u8]]) -> io::Result<()> {
        let written = self.write_over(parts, None).map(drop);
        written.inspect_err(|error| {
            let failed = FailedWrite { cause: format!("the state directory: {error}"), bytes: parts.concat().into() };
            self.change_slot(|slot| {
                // So that another try of an earlier write doesn't take this one's place.
                slot.generation += 1;
                slot.failed_write = Some(failed);
            });
        })
    }

    /// Like [`StateFile::write`], but after a failure the outdated file does not stay either.
    pub fn write_or_lose(&self, parts: &[&[u8]]) -> io::Result<()> {
        // Under the lock, since the mirror may have made the write again by now.
        let lose = |slot: &mut Slot| slot.failed_write.is_some().then(|| remove_if_there(&self.path()));
        self.write(parts).inspect_err(|_| drop(self.in_slot(lose)))
    }

    /// Writes what `edit` makes of the content, unless that is none. No other change comes between.
    pub fn update(&self, mut edit: impl FnMut(Option<Vec<u8>>) -> Option<Vec<u8>>) -> io::Result<()> {
        loop {
            let generation = self.in_slot(|slot| slot.generation);
            let Some(bytes) = edit(self.read()?) else { return Ok(()) };
            if self.write_over(&[&bytes], Some(generation))? {
                return Ok(());
            }
        }
    }

    fn write_over(&self, parts: &[&[u8]], generation: Option<u64>) -> io::Result<bool> {
        let written = self.shared.write(&self.name, parts, generation);
        self.change_slot(|_| ());
        written
    }

    /// Here and in the cluster.
    pub fn remove(&self) -> io::Result<()> {
        self.shared.replace(&self.name, None, None, Slot::note_change)?;
        self.change_slot(|_| ());
        Ok(())
    }

    /// Call it after the write that it describes.
    pub fn set_currency(&self, currency: Currency) {
        if self.in_slot(|slot| slot.tracker.usage()) != Usage::Derived(currency) {
            self.change_slot(|slot| slot.tracker.set_usage(Usage::Derived(currency)));
        }
    }

    /// Changes each time that the cluster's copy replaces this one.
    pub fn replacements(&self) -> watch::Receiver<()> {
        self.in_slot(|slot| slot.adopted.subscribe())
    }

    /// Whether the cluster has a copy, be it another version or a damaged one.
    pub fn is_in_cluster(&self) -> bool {
        self.in_slot(|slot| slot.tracker.saved().is_some())
    }

    /// Whether the cluster holds just what is here. With no cluster, it is as saved as it will ever be.
    pub fn saved(&self) -> Result<(), Unsaved> {
        let error = self.shared.progress.borrow().error.clone();
        self.in_slot(|slot| match self.shared.is_mirrored && slot.is_unsaved() {
            true => Err(slot.unsaved(&self.name, error.as_deref())),
            false => Ok(()),
        })
    }

    pub(crate) async fn until_saved(&self, patience: Duration) -> Result<(), Unsaved> {
        drop(timeout(patience, self.shared.until(|_| self.saved().is_ok())).await);
        self.saved()
    }

    pub(crate) fn unsaved(&self, cause: impl ToString) -> Unsaved {
        Unsaved { file: self.name.clone(), cause: cause.to_string() }
    }

    fn in_slot<T>(&self, use_it: impl FnOnce(&mut Slot) -> T) -> T {
        use_it(self.shared.files.lock().slot(&self.name))
    }

    /// Wakes the mirror if that leaves it something to do.
    fn change_slot(&self, change: impl FnOnce(&mut Slot)) {
        let is_unsaved = self.in_slot(|slot| {
            change(slot);
            slot.is_unsaved()
        });
        if is_unsaved {
            self.shared.wake.notify_one();
        }
    }
}

impl Drop for StateFile {
    fn drop(&mut self) {
        self.change_slot(|slot| {
            slot.handles -= 1;
            if slot.handles == 0 {
                slot.tracker.set_usage(Usage::Unused(Instant::now()));
            }
        });
    }
}
