//! The registry as the source `api`. Every kind exists in it, under its plural.

use std::{convert::Infallible, future::pending, sync::Arc};

use async_trait::async_trait;
use futures::{StreamExt, stream::BoxStream};
use reeve_contract::{Kind, ObjectRef};
use reeve_core::{Collection, Event, Failure, Name, Object, Write};

use super::{Change, Path, Registry, Selection};
use crate::{
    Source,
    failure::{refused, unavailable},
    feed::Feed,
};

#[async_trait]
impl Source for Registry {
    fn watch(self: Arc<Self>, Collection { kind, .. }: Collection) -> BoxStream<'static, Event> {
        Feed::stream(|mut feed| async move {
            let Some(selection) = Selection::new(&kind.plural(), None).ok().filter(|_| kind.group.is_empty()) else {
                feed.send(Event::Absent).await;
                return pending().await;
            };
            loop {
                let Err(failure) = self.mirror(&kind, &selection, &mut feed).await;
                feed.send(Event::Lost(failure.message)).await;
                feed.pause().await;
            }
        })
    }

    async fn get(&self, target: &ObjectRef, _version: Option<&str>) -> Result<Option<Object>, Failure> {
        Ok(self.get(&Path::of(target).map_err(refused)?).await?.and_then(|record| record.object(&target.kind)))
    }

    async fn write(&self, write: &Write) -> Result<Option<Object>, Failure> {
        let written = self.transaction().write(write).await?.commit().await?;
        Ok(written.first().and_then(|record| record.object(&write.target.kind)))
    }
}

impl Registry {
    /// Any interruption means a new list, which also covers a server that was restored.
    async fn mirror(
        self: &Arc<Self>,
        kind: &Kind,
        selection: &Selection,
        feed: &mut Feed,
    ) -> Result<Infallible, Failure> {
        self.watching().await?;
        let (mut listing, mut objects) = (self.list(selection, None, 0), Vec::new());
        while let Some(page) = listing.page(usize::MAX).await? {
            objects.extend(page.iter().filter_map(|record| record.object(kind)));
        }
        let mut commits = self.commits_after(listing.revision);
        feed.send(Event::Reset { objects, revision: listing.revision }).await;
        loop {
            let batch = tokio::select! {
                Some(batch) = commits.next() => batch?,
                why = self.lost() => return Err(unavailable(why)),
            };
            for commit in batch {
                let event = |Change { path, new, .. }: &Change| match new {
                    Some(record) => record.object(kind).map(Event::Put),
                    None => {
                        let name = Name::new(path.namespace().unwrap_or_default(), path.name());
                        Some(Event::Delete { name, revision: commit.revision })
                    }
                };
                let changes = commit.changes.iter().filter(|change| selection.holds(&change.path));
                let events: Vec<_> = changes.filter_map(event).collect();
                if !events.is_empty() {
                    feed.send(Event::Together(events)).await;
                }
            }
        }
    }
}
