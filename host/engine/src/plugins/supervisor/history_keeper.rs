//! Keeps one plugin's history in step with what this replica serves.
//!
//! All replicas share one history, and the first write wins. So a replica remembers what it has to say, and says it
//! again when the cluster's copy has replaced its own.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use reeve_state::StateFile;

use super::history_store::HistoryStore;
use crate::{PluginSpec, Revisions, StoredRevision};

/// Its methods block.
pub(super) struct HistoryKeeper {
    store: HistoryStore,
    revisions: Arc<Revisions>,
    /// The cluster keeps a file, and passes on other replicas' writes, only while it is open.
    open: Vec<StateFile>,
    /// The last revision that this replica has accepted, or else the newest at its start.
    position: u64,
    /// That revision has been switched off since.
    has_ended: bool,
    accepted: Option<Accepted>,
}

struct Accepted {
    version: StoredRevision,
    /// The lowest number that it may have.
    earliest: u64,
    /// Why this replica has taken it out of service.
    failure: Option<String>,
}

impl HistoryKeeper {
    pub(super) fn start(store: HistoryStore, last_good: Option<&PluginSpec>) -> Self {
        let (open, revisions) = (vec![store.file()], Arc::default());
        let mut keeper = Self { store, revisions, open, position: 0, has_ended: false, accepted: None };
        let last_good = last_good.map(|spec| StoredRevision { text: None, ..StoredRevision::of(spec) });
        keeper.edit(|revisions| last_good.iter().for_each(|it| revisions.include_last_good(it.clone())));
        if let Some(last) = keeper.revisions.all().last() {
            (keeper.position, keeper.has_ended) = (last.revision, last.until.is_some());
            keeper.accepted = Some(Accepted { version: last.clone(), earliest: last.revision, failure: None });
        }
        keeper
    }

    pub(super) fn revisions(&self) -> &Arc<Revisions> {
        &self.revisions
    }

    /// The newest files serve. It writes nothing if that is no news.
    pub(super) fn accept(&mut self, spec: &PluginSpec, version: &str) {
        let is_out = self.revisions.get(self.position).is_some_and(|it| it.out_of_service.is_some());
        let was_accepted = self.accepted.as_ref().is_some_and(|it| it.version.has_files_of(spec));
        if was_accepted && !self.has_ended && self.out_of_service().is_some() == is_out {
            return;
        }
        let new = StoredRevision { version: Some(version.into()), from: Some(now()), ..StoredRevision::of(spec) };
        let (earliest, mut position) = (self.position + u64::from(self.has_ended || is_out), 0);
        self.edit(|revisions| {
            position = revisions.place(&new, earliest);
            revisions.reword(position, &new);
        });
        (self.position, self.has_ended) = (position, false);
        self.accepted = Some(Accepted { version: new, earliest, failure: None });
        self.trim();
    }

    pub(super) fn switch_off(&mut self) {
        if !std::mem::replace(&mut self.has_ended, true) {
            let position = self.position;
            self.edit(|revisions| revisions.end(position, now()));
        }
    }

    pub(super) fn take_out_of_service(&mut self, why: String) {
        if let Some(accepted) = &mut self.accepted {
            accepted.failure = Some(why);
        }
        self.catch_up();
    }

    /// Reads the history again, and adds what this replica knows and it lacks.
    pub(super) fn catch_up(&mut self) {
        let (accepted, mut position) = (self.accepted.take(), self.position);
        self.edit(|revisions| {
            let Some(Accepted { version, earliest, failure }) = &accepted else { return };
            position = revisions.place(version, *earliest);
            if let Some(why) = failure {
                revisions.reword(position, version);
                revisions.take_out_of_service(position, why, now());
            }
        });
        (self.accepted, self.position) = (accepted, position);
    }

    /// The revision to keep out of service, and the one that serves in its place.
    pub(super) fn out_of_service(&self) -> Option<(&StoredRevision, &StoredRevision)> {
        let failed = self.revisions.out_of_service(self.position)?;
        Some((failed, self.revisions.before(failed)?))
    }

    /// What would serve if this version were taken out of service. None unless it is the one that was last accepted.
    pub(super) fn before(&self, running: &PluginSpec) -> Option<&StoredRevision> {
        let accepted = self.revisions.get(self.position)?;
        let is_running = accepted.has_code(&running.digest, &running.config) && accepted.out_of_service.is_none();
        self.revisions.before(accepted).filter(|_| is_running)
    }

    pub(super) fn keep_module(&self, replaced: &PluginSpec, next: &PluginSpec) {
        if replaced.digest != next.digest && self.revisions.all().iter().any(|it| it.digest == replaced.digest) {
            self.store.keep_module(replaced, next.module.len());
        }
    }

    pub(super) fn trim(&self) {
        self.store.trim(&self.revisions);
    }

    fn edit(&mut self, edit: impl FnMut(&mut Revisions)) {
        self.revisions = self.store.edit(edit).into();
        let modules = self.revisions.all().iter().map(|it| self.store.module_file(&it.digest));
        let open = modules.chain([self.store.file()]).collect();
        // Only now, so that no file that is still needed is closed in between.
        drop(std::mem::replace(&mut self.open, open));
    }
}

/// In whole seconds.
fn now() -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(crate::clock::unix_ms() / 1000)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use reeve_state::StateDirectory;
    use tempfile::TempDir;

    use super::*;
    use crate::PluginConfig;

    fn spec(module: &str, text: &str) -> PluginSpec {
        let config = PluginConfig::parse("", text.as_bytes(), &[]).unwrap();
        PluginSpec { config_text: text.as_bytes().into(), ..PluginSpec::new(module.as_bytes().into(), config) }
    }

    /// Those of one directory share their history at once.
    fn replica(state: &TempDir) -> HistoryKeeper {
        HistoryKeeper::start(HistoryStore::new(&StateDirectory::new(state.path()), "a"), None)
    }

    fn accept(keeper: &mut HistoryKeeper, modules: &[&str]) {
        modules.iter().for_each(|module| keeper.accept(&spec(module, "{}"), module));
    }

    fn versions(keeper: &HistoryKeeper) -> String {
        let word = |it: &StoredRevision| it.version.clone().unwrap() + it.out_of_service.as_deref().unwrap_or_default();
        Vec::from_iter(keeper.store.revisions().all().iter().map(word)).join(" ")
    }

    fn out(keeper: &HistoryKeeper) -> Option<(u64, u64)> {
        keeper.out_of_service().map(|(failed, previous)| (failed.revision, previous.revision))
    }

    #[test]
    fn replicas_and_restarts_add_each_change_once_and_a_comment_is_no_revision() {
        let state = tempfile::tempdir().unwrap();
        let (mut ahead, mut behind) = (replica(&state), replica(&state));
        accept(&mut ahead, &["a", "b", "a"]);
        accept(&mut behind, &["a", "b", "a"]);
        accept(&mut replica(&state), &["a"]);
        ahead.accept(&spec("a", "{} # why"), "a");
        assert_eq!(versions(&ahead), "a b a");
        assert_eq!(ahead.revisions.get(3).unwrap().text.as_deref(), Some("{} # why"));
    }

    #[test]
    fn a_version_that_is_switched_off_and_on_has_served_twice() {
        let state = tempfile::tempdir().unwrap();
        let mut keeper = replica(&state);
        accept(&mut keeper, &["a"]);
        keeper.switch_off();
        assert!(keeper.revisions.get(1).unwrap().until.is_some());
        accept(&mut keeper, &["a", "a"]);
        assert_eq!(versions(&keeper), "a a");
    }

    #[test]
    fn a_removal_reaches_other_replicas_and_restarts_and_ends_for_each_with_its_own_files() {
        let state = tempfile::tempdir().unwrap();
        let (mut one, mut other) = (replica(&state), replica(&state));
        accept(&mut one, &["a", "b"]);
        accept(&mut other, &["a", "b"]);
        one.take_out_of_service("!".into());
        other.catch_up();
        assert_eq!([&one, &other, &replica(&state)].map(out), [Some((2, 1)); 3]);
        accept(&mut one, &["a"]);
        other.catch_up();
        assert_eq!([&one, &other].map(out), [None, Some((2, 1))]);
        accept(&mut one, &["b"]);
        other.catch_up();
        assert_eq!(out(&other), None);
        accept(&mut other, &["b"]);
        assert_eq!((versions(&one), other.position), ("a b! a b".into(), 4));
    }

    #[test]
    fn what_was_lost_to_another_replicas_write_is_written_again() {
        let state = tempfile::tempdir().unwrap();
        let (mut keeper, file) = (replica(&state), state.path().join("plugins/a.history"));
        accept(&mut keeper, &["a"]);
        let theirs = fs::read(&file).unwrap();
        accept(&mut keeper, &["b"]);
        keeper.take_out_of_service("!".into());
        fs::write(&file, theirs).unwrap();
        keeper.catch_up();
        assert_eq!(versions(&keeper), "a b!");
    }
}
