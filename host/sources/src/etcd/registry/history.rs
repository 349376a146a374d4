//! The latest changes, which every watcher reads at its own pace. One that falls off the end is cut
//! off, so a slow reader costs no memory.

use std::{collections::VecDeque, sync::Arc};

use super::{Path, Record};

const MAX_BYTES: usize = 16 << 20;
/// What a reader takes at once, unless one commit is larger.
const BATCH_BYTES: usize = 256 << 10;

/// One etcd revision.
pub struct Commit {
    pub revision: u64,
    pub changes: Vec<Change>,
}

pub struct Change {
    pub path: Path,
    /// None for an object that is new.
    pub old: Option<Record>,
    /// None for one that was deleted.
    pub new: Option<Record>,
}

#[derive(Default)]
pub(super) struct History {
    commits: VecDeque<Arc<Commit>>,
    bytes: usize,
    /// Every commit after this revision is here, up to `head`. 0 until the watch has begun.
    pub floor: u64,
    pub head: u64,
    /// Grows when the watch begins again after a gap, which no reader may cross.
    pub era: u64,
}

impl Commit {
    fn size(&self) -> usize {
        size_of::<Self>()
            + self
                .changes
                .iter()
                .flat_map(|change| [&change.old, &change.new])
                .flatten()
                .map(Record::size)
                .sum::<usize>()
    }
}

impl History {
    pub(super) fn begin_at(&mut self, revision: u64) {
        *self = Self { floor: revision, head: revision, era: self.era + 1, ..Self::default() };
    }

    pub(super) fn push(&mut self, commit: Arc<Commit>) {
        while self.bytes > MAX_BYTES
            && let Some(oldest) = self.commits.pop_front()
        {
            (self.floor, self.bytes) = (oldest.revision, self.bytes - oldest.size());
        }
        (self.head, self.bytes) = (commit.revision, self.bytes + commit.size());
        self.commits.push_back(commit);
    }

    /// The next few commits after a revision that is not below the floor.
    pub(super) fn after(&self, revision: u64) -> Vec<Arc<Commit>> {
        let (start, mut bytes) = (self.commits.partition_point(|commit| commit.revision <= revision), 0);
        let fits = |commit: &&Arc<Commit>| {
            let has_room = bytes < BATCH_BYTES;
            bytes += commit.size();
            has_room
        };
        self.commits.range(start..).take_while(fits).cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_commits_make_room_and_the_floor_says_which() {
        let (mut history, path) = (History::default(), Path::parse("jobs/a").unwrap());
        let stored = format!("{{\"a\":\"{}\"}}", "x".repeat(1 << 20));
        for revision in 1..=40 {
            let new = Some(Record::of(path.clone(), 1, revision, stored.as_bytes()));
            history.push(Commit { revision, changes: vec![Change { path: path.clone(), old: None, new }] }.into());
        }
        assert_eq!((history.floor, history.head), (24, 40));
        let revisions = |after| history.after(after).iter().map(|commit| commit.revision).collect::<Vec<_>>();
        assert_eq!((revisions(24), revisions(40)), (vec![25], vec![]));
    }
}
