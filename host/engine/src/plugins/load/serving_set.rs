//! What the serving versions make up together: the policy chain, the orderers and the secret fields.

use std::sync::Arc;

use reeve_core::SecretFields;
use tokio::sync::watch;
use tokio_util::task::TaskTracker;

use crate::{Decisions, Exemptions, Orderers, decide::ChainEntry, hub::Hub, reconcile::orderers::Orderer};

pub(crate) struct ServingSet {
    pub decisions: Decisions,
    /// Tracks the plugins found at start-up whose secret fields are not yet known.
    pub describing: TaskTracker,
    orderers: watch::Sender<Orderers>,
    /// It only grows: an object may be in an index long after the plugin that marked it has gone.
    secret_fields: watch::Sender<SecretFields>,
}

impl ServingSet {
    pub(crate) fn new(hub: Arc<Hub>) -> Self {
        Self {
            decisions: Decisions::new(Exemptions::new(hub.clone()).into()),
            describing: TaskTracker::new(),
            orderers: watch::Sender::new(Orderers::new(hub)),
            secret_fields: watch::Sender::default(),
        }
    }

    pub(crate) fn set(&self, label: &str, entry: Option<ChainEntry>, orderer: Option<Arc<Orderer>>) {
        self.decisions.set_entry(label, entry);
        self.orderers.send_modify(|orderers| orderers.set(label, orderer));
    }

    pub(crate) fn mark_secret(&self, fields: &SecretFields) {
        self.decisions.mask(fields);
        self.orderers.send_modify(|orderers| orderers.mask(fields));
        self.secret_fields.send_if_modified(|known| known.merge(fields));
    }

    pub(crate) fn orderers(&self) -> watch::Receiver<Orderers> {
        self.orderers.subscribe()
    }

    pub(crate) fn secret_fields(&self) -> watch::Receiver<SecretFields> {
        self.secret_fields.subscribe()
    }
}
