//! Fetches a worker's ownership keys in the background, so that decisions never wait for one.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use reeve_contract::Right;
use reeve_core::{Controller, Failure, OwnershipKey, Rule};
use reeve_sources::{KeyStore, Source};
use tokio::{sync::mpsc::UnboundedSender, time::timeout};

use super::Message;
use crate::{Leadership, hub::Hub};

const RETRY_AFTER: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub(super) struct KeyLoader {
    pub installation: String,
    pub leadership: Leadership,
    pub is_dry_run: bool,
    pub inbox: UnboundedSender<Message>,
}

impl KeyLoader {
    /// Starts on each source that signs its marks, and in which the plugin may own objects.
    pub(super) fn start(self, hub: &Hub, controller: &mut Controller) {
        let applied = controller.rights().each().filter(|(_, right, _)| *right == Right::Apply);
        let extensible = controller.rights().extensible().iter().filter(|rule| rule.verbs.contains(&Right::Apply));
        let kinds = applied.map(|(kind, ..)| kind.clone()).chain(extensible.flat_map(Rule::kinds));
        let sources = kinds.filter_map(|kind| Some((kind.source.to_string(), hub.source(&kind).ok()?.clone())));
        let sources: BTreeMap<_, _> = sources.filter(|(_, source)| source.key_store().is_some()).collect();
        for (name, source) in sources {
            controller.await_key(&name);
            tokio::spawn(self.clone().run(name, source));
        }
    }

    async fn run(self, name: String, source: Arc<dyn Source>) {
        let Some(store) = source.key_store() else { return };
        tokio::select! {
            () = self.load(&name, store) => {}
            () = self.inbox.closed() => {}
        }
    }

    async fn load(&self, source: &str, store: &dyn KeyStore) {
        let mut lead = self.leadership.changes();
        let mut has_stand_in = false;
        loop {
            lead.mark_unchanged();
            // Only the leader makes the key. Until it leads, a replica of an older release may be writing marks.
            let loaded = if !self.is_dry_run && self.leadership.leads() {
                store.load_or_create(&self.installation).await.map(Some)
            } else {
                store.load(&self.installation).await
            };
            match loaded {
                Ok(Some(key)) => return self.send(source, Ok(key)),
                Ok(None) if self.is_dry_run && !has_stand_in => {
                    // A dry run stores nothing, so it plans with a key like the one that a leader would make.
                    let key = store.generate(&self.installation).await;
                    has_stand_in = key.is_ok();
                    self.send(source, key);
                }
                Err(failure) if !has_stand_in => self.send(source, Err(failure)),
                Ok(None) | Err(_) => {}
            }
            drop(timeout(RETRY_AFTER, lead.changed()).await);
        }
    }

    fn send(&self, source: &str, key: Result<OwnershipKey, Failure>) {
        let (source, key) = (source.to_owned(), key.map(Arc::new));
        drop(self.inbox.send(Message::Ask(Box::new(move |controller| controller.set_key(&source, key)))));
    }
}
