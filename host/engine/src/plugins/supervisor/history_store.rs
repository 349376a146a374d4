//! A plugin's revisions and their modules, kept in the state directory beside its last good version.
//!
//! `plugins/NAME.history` lists them. A module that has been replaced moves to `plugins/NAME.DIGEST.module`, after a
//! line of JSON. The saved state keeps the rest of a file by its digest, so it holds no module twice.

use std::{collections::BTreeSet, fs, sync::Arc};

use reeve_state::{StateDirectory, StateFile};
use tracing::warn;

use super::last_good::LastGood;
use crate::{History, PluginSpec, Revisions, StoredRevision};

const MODULE_HEADER: &[u8] = b"{\"version\":1}\n";
/// Of one plugin's replaced modules, which a new pod must download before it starts. The newest is kept in any case.
const MAX_MODULE_BYTES: u64 = 32 << 20;

/// Its methods block. A failure is a warning, since the engine can serve without a history.
#[derive(Clone)]
pub struct HistoryStore {
    folder: StateDirectory,
    last_good: LastGood,
    name: String,
}

impl HistoryStore {
    /// `name` must be one that a plugin can have.
    pub fn new(state: &StateDirectory, name: &str) -> Self {
        Self::beside(&LastGood::new(state), name)
    }

    pub(super) fn beside(last_good: &LastGood, name: &str) -> Self {
        Self { folder: last_good.folder(), last_good: last_good.clone(), name: name.to_owned() }
    }

    /// None if no version of the plugin has served.
    pub fn history(&self) -> Option<History> {
        let (mut revisions, last_good) = (self.revisions(), self.last_good.revision(&self.name));
        last_good.iter().for_each(|last_good| revisions.include_last_good(last_good.clone()));
        let digests = revisions.all().iter().map(|it| &it.digest);
        let kept = digests.filter(|digest| self.size_of(digest).is_some());
        let modules = kept.chain(last_good.iter().map(|it| &it.digest)).cloned().collect();
        let last_good = last_good.map(|it| (it.digest, it.config));
        (!revisions.all().is_empty()).then_some(History { revisions, last_good, modules })
    }

    /// None if it is not kept, or is damaged.
    pub fn module(&self, digest: &str) -> Option<Arc<[u8]>> {
        let replaced = || {
            let bytes = self.module_file(digest).read().ok()??;
            let module = bytes.strip_prefix(MODULE_HEADER)?;
            (reeve_sandbox::digest(module) == digest).then(|| module.into())
        };
        // In this order, since a module is stored as replaced before the last good one changes.
        self.last_good.module(&self.name, digest).or_else(replaced)
    }

    pub(super) fn spec(&self, revision: &StoredRevision) -> Option<PluginSpec> {
        Some(revision.spec(self.module(&revision.digest)?))
    }

    pub(super) fn revisions(&self) -> Revisions {
        let file = self.file();
        let Some(bytes) = file.read().ok().flatten() else { return Revisions::default() };
        Revisions::decode(&bytes).unwrap_or_else(|| {
            warn!(plugin = %self.name, "can't use {}: it is damaged, or from a newer Reeve", file.path().display());
            Revisions::default()
        })
    }

    /// Applies an edit to the stored revisions, and returns them as it leaves them, even if they can't be written.
    pub(super) fn edit(&self, mut edit: impl FnMut(&mut Revisions)) -> Revisions {
        let (file, mut edited) = (self.file(), Revisions::default());
        let written = file.update(|bytes| {
            let old = bytes.and_then(|bytes| Revisions::decode(&bytes)).unwrap_or_default();
            edited.clone_from(&old);
            edit(&mut edited);
            // Modules go first, so that a kill leaves none that nothing names.
            digests(&old).difference(&digests(&edited)).for_each(|digest| self.remove(&self.module_file(digest)));
            serde_json::to_vec(&edited).ok().filter(|_| edited != old)
        });
        if let Err(error) = written {
            warn!(plugin = %self.name, "can't write its history to {}: {error}", file.path().display());
        }
        edited
    }

    /// Keeps a module that one of `next_bytes` is about to replace.
    pub(super) fn keep_module(&self, replaced: &PluginSpec, next_bytes: usize) {
        if self.size_of(&replaced.digest).is_some() || self.is_crowded((replaced.module.len() + next_bytes) as u64) {
            return;
        }
        let file = self.module_file(&replaced.digest);
        if let Err(error) = file.write(&[MODULE_HEADER, &replaced.module]) {
            warn!(plugin = %self.name, "can't keep the module that is replaced in {}: {error}", file.path().display());
        }
    }

    /// Removes the oldest modules that are past the plugin's limit, and one more if the saved state is short of room.
    pub(super) fn trim(&self, revisions: &Revisions) {
        let (mut seen, mut bytes) = (BTreeSet::new(), 0);
        let newest_first = revisions.all().iter().rev().map(|it| &it.digest).filter(|digest| seen.insert(*digest));
        let stored = Vec::from_iter(newest_first.filter_map(|digest| Some((digest, self.size_of(digest)?))));
        for (position, (digest, size)) in stored.iter().enumerate() {
            bytes += size;
            let is_oldest = position + 1 == stored.len();
            if (position > 0 && bytes > MAX_MODULE_BYTES) || (is_oldest && self.is_crowded(0)) {
                self.remove(&self.module_file(digest));
            }
        }
    }

    /// The last quarter of the saved state is left to the last good versions, which a new pod can't do without.
    fn is_crowded(&self, more_bytes: u64) -> bool {
        self.folder.status().is_some_and(|state| state.bytes + more_bytes > state.limit / 4 * 3)
    }

    pub(super) fn forget(&self) {
        digests(&self.revisions()).into_iter().for_each(|digest| self.remove(&self.module_file(digest)));
        self.remove(&self.file());
    }

    pub(super) fn file(&self) -> StateFile {
        self.folder.shared_file(&format!("{}.history", self.name))
    }

    pub(super) fn module_file(&self, digest: &str) -> StateFile {
        // A digest may come from a client, and must not lead to another file.
        let digits: String = digest.trim_start_matches("sha256:").chars().filter(char::is_ascii_hexdigit).collect();
        self.folder.shared_file(&format!("{}.{digits}.module", self.name))
    }

    fn size_of(&self, digest: &str) -> Option<u64> {
        fs::metadata(self.module_file(digest).path()).ok().map(|file| file.len())
    }

    fn remove(&self, file: &StateFile) {
        if let Err(error) = file.remove() {
            warn!(plugin = %self.name, "can't remove {}: {error}", file.path().display());
        }
    }
}

fn digests(revisions: &Revisions) -> BTreeSet<&str> {
    revisions.all().iter().map(|it| it.digest.as_str()).collect()
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;
    use crate::PluginConfig;

    const DIGITS: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

    fn store() -> (TempDir, HistoryStore) {
        let state = tempfile::tempdir().unwrap();
        let store = HistoryStore::new(&StateDirectory::new(state.path()), "a");
        (state, store)
    }

    fn replace(store: &HistoryStore, module: &[u8]) -> String {
        let spec = PluginSpec::new(module.into(), PluginConfig::default());
        let revisions = store.edit(|revisions| _ = revisions.place(&StoredRevision::of(&spec), u64::MAX));
        store.keep_module(&spec, 0);
        store.trim(&revisions);
        spec.digest
    }

    #[test]
    fn a_module_is_stored_in_a_fixed_form_and_a_damaged_one_is_not_used() {
        let (state, store) = store();
        let (digest, file) = (replace(&store, b"abc"), state.path().join(format!("plugins/a.{DIGITS}.module")));
        assert_eq!(fs::read_to_string(&file).unwrap(), "{\"version\":1}\nabc");
        assert_eq!(store.module(&digest).as_deref(), Some(&b"abc"[..]));
        fs::write(&file, "{\"version\":1}\nabd").unwrap();
        assert_eq!(store.module(&digest), None);
    }

    #[test]
    fn a_module_goes_with_its_last_revision_and_all_go_with_the_plugin() {
        let (_state, store) = store();
        let digests = Vec::from_iter([0, 1, 0, 2, 3, 4, 5, 6, 7, 8, 9, 10].map(|byte| replace(&store, &[byte])));
        assert_eq!((store.module(&digests[0]).is_some(), store.module(&digests[1])), (true, None));
        assert_eq!(store.folder.names().len(), 11);
        store.forget();
        assert_eq!(store.folder.names().len(), 0);
    }

    #[test]
    fn older_modules_make_room_and_their_revisions_stay() {
        let (_state, store) = store();
        let (old, new) = (replace(&store, b"old"), replace(&store, b"new"));
        let grow = fs::File::options().write(true).open(store.module_file(&new).path()).unwrap();
        grow.set_len(MAX_MODULE_BYTES + 1).unwrap();
        store.trim(&store.revisions());
        let history = store.history().unwrap();
        assert_eq!((&history.revisions.all()[0].digest, history.modules), (&old, [new].into()));
    }

    #[test]
    fn no_module_is_kept_that_would_crowd_the_saved_state() {
        let state = tempfile::tempdir().unwrap();
        // With no mirror, its limit is nothing.
        let store = HistoryStore::new(&StateDirectory::mirrored(state.path()), "a");
        store.keep_module(&PluginSpec::new([1].into(), PluginConfig::default()), 1);
        assert_eq!(store.folder.names().len(), 0);
    }

    #[test]
    fn the_last_good_version_of_a_release_without_history_is_the_first_revision() {
        let (state, store) = store();
        assert!(store.history().is_none());
        fs::create_dir(state.path().join("plugins")).unwrap();
        let stored = format!("{{\"version\":1,\"digest\":\"sha256:{DIGITS}\",\"sidecar\":{{}}}}\nabc");
        fs::write(state.path().join("plugins/a.last-good"), stored).unwrap();
        let [first] = <[_; 1]>::try_from(store.history().unwrap().listing()).unwrap();
        assert_eq!((first.revision, first.from, first.current, first.module_kept), (1, None, true, true));
        assert_eq!(store.module(&first.digest).as_deref(), Some(&b"abc"[..]));
    }
}
