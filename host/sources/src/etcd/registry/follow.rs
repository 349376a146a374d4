//! The one etcd watch, and the streams that read what it saw.

use std::{convert::Infallible, sync::Arc, time::Duration};

use etcd_client::{EventType, WatchOptions, WatchResponse};
use futures::{StreamExt, stream::BoxStream};
use reeve_contract::Code;
use reeve_core::Failure;
use tokio::sync::watch;

use super::{Change, Commit, History, Record, Registry, failure, signed};
use crate::{
    etcd::connection::{Changes, EtcdError},
    failure::unavailable,
};

/// Requests wait for what the watch brings, so it comes back promptly. There is only the one.
const RETRY_INTERVAL: Duration = Duration::from_millis(200);

struct Reader {
    registry: Arc<Registry>,
    history: watch::Receiver<History>,
    seen: u64,
    /// Set once it has read from the history.
    era: Option<u64>,
}

impl Registry {
    /// Starts the watch if need be, and fails if it is down.
    pub async fn watching(self: &Arc<Self>) -> Result<(), Failure> {
        self.following.call_once(|| drop(tokio::spawn(self.clone().follow())));
        let mut history = self.history.subscribe();
        let history = history.wait_for(|history| history.floor > 0 || history.lost.is_some()).await;
        history.ok().and_then(|history| history.lost.clone()).map_or(Ok(()), |why| Err(unavailable(why)))
    }

    /// Every commit after a revision, once and in order, provided that it is [`watching`](Self::watching).
    /// It waits through an outage, and fails as `Stale` when the next commit can no longer be had.
    pub fn commits_after(self: &Arc<Self>, revision: u64) -> BoxStream<'static, Result<Vec<Arc<Commit>>, Failure>> {
        let reader = Reader { registry: self.clone(), history: self.history.subscribe(), seen: revision, era: None };
        let next = |mut reader: Reader| async { Ok(Some((reader.next().await?, reader))) };
        futures::stream::try_unfold(reader, next).boxed()
    }

    /// Resolves when the watch is down, with the reason.
    pub(super) async fn lost(&self) -> String {
        let mut history = self.history.subscribe();
        let history = history.wait_for(|history| history.lost.is_some()).await;
        history.ok().and_then(|history| history.lost.clone()).unwrap_or_default()
    }

    async fn follow(self: Arc<Self>) {
        let mut has_gap = true;
        loop {
            let Err(failure) = self.follow_until_it_breaks(&mut has_gap).await;
            has_gap |= failure.code == Code::Stale;
            self.history.send_modify(|history| history.lost = Some(failure.message));
            tokio::time::sleep(RETRY_INTERVAL).await;
        }
    }

    async fn follow_until_it_breaks(&self, has_gap: &mut bool) -> Result<Infallible, Failure> {
        let known = self.latest().values().copied().max().unwrap_or_default();
        let now = self.revision(0).await?;
        let was_restored = now < known.max(self.history.borrow().head);
        if was_restored {
            self.latest.send_replace(Arc::default());
        }
        if std::mem::take(has_gap) || was_restored {
            self.history.send_modify(|history| history.begin_at(now));
        }
        let mut seen = self.history.borrow().head;
        let mut changes = self.open_watch(seen).await.map_err(failure)?;
        self.history.send_modify(|history| history.lost = None);
        loop {
            let commits = self.commits(&changes.next().await.map_err(failure)?, seen);
            for commit in &commits {
                commit.changes.iter().for_each(|change| self.note_change(change.path.plural(), commit.revision));
                seen = commit.revision;
            }
            self.history.send_modify(|history| commits.into_iter().for_each(|commit| history.push(commit)));
        }
    }

    async fn open_watch(&self, after: u64) -> Result<Changes, EtcdError> {
        self.etcd.connection.watch(self.root.as_bytes(), signed(after), WatchOptions::new().with_prev_key()).await
    }

    /// etcd 3.4 can repeat events. It never parts those of one revision, so whole revisions are dropped.
    fn commits(&self, reply: &WatchResponse, seen: u64) -> Vec<Arc<Commit>> {
        let revision = |event: &etcd_client::Event| event.kv().map_or(0, |entry| entry.mod_revision().unsigned_abs());
        let change = |event: &etcd_client::Event| {
            let (entry, is_put) = (event.kv()?, event.event_type() == EventType::Put);
            let path = self.path_of(entry.key())?;
            let old = match event.prev_kv() {
                Some(old) => Some(Record::new(path.clone(), old)),
                None if is_put && entry.version() == 1 => None,
                // The old value has been compacted.
                None => Some(Record::of(path.clone(), 0, revision(event), b"{}")),
            };
            Some(Change { old, new: is_put.then(|| Record::new(path.clone(), entry)), path })
        };
        let commits = reply.events().chunk_by(|a, b| revision(a) == revision(b)).filter_map(|events| {
            let (revision, changes) = (revision(&events[0]), events.iter().filter_map(change).collect::<Vec<_>>());
            (revision > seen && !changes.is_empty()).then(|| Commit { revision, changes }.into())
        });
        commits.collect()
    }
}

impl Reader {
    async fn next(&mut self) -> Result<Vec<Arc<Commit>>, Failure> {
        loop {
            let commits = match self.read_history()? {
                Some(commits) => commits,
                None => self.catch_up().await?,
            };
            match commits.last() {
                Some(last) => self.seen = last.revision,
                None => {
                    self.history.changed().await.map_err(|_| unavailable("the watch has ended"))?;
                    continue;
                }
            }
            return Ok(commits);
        }
    }

    /// None if it has yet to reach the history.
    fn read_history(&mut self) -> Result<Option<Vec<Arc<Commit>>>, Failure> {
        let history = self.history.borrow_and_update();
        match self.era {
            None if self.seen < history.floor => Ok(None),
            Some(era) if era != history.era || self.seen < history.floor => {
                Err(Failure::new(Code::Stale, "the watcher has fallen too far behind"))
            }
            _ => {
                self.era = Some(history.era);
                Ok(Some(history.after(self.seen)))
            }
        }
    }

    /// Asks etcd for what came before the history. The watch is dropped after each reply, since one
    /// that nobody reads would stall the connection.
    async fn catch_up(&self) -> Result<Vec<Arc<Commit>>, Failure> {
        let mut changes = self.registry.open_watch(self.seen).await.map_err(failure)?;
        loop {
            let commits = self.registry.commits(&changes.next().await.map_err(failure)?, self.seen);
            if !commits.is_empty() {
                return Ok(commits);
            }
        }
    }
}
