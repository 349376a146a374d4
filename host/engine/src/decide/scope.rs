//! A version's `match`, with the labels of namespaces that it needs.

use reeve_contract::{KUBERNETES, Review};
use reeve_core::{Collection, Labels, Match, Name, SyncState, Table};
use tokio::sync::watch;

/// Where the labels of a review's namespace come from.
#[derive(Clone, Copy)]
pub(super) enum NamespaceLabels<'a> {
    Watched,
    /// The API server has checked the selector. It may know of a label that the watch has yet to bring.
    Checked,
    Given(&'a Labels),
}

pub(crate) struct Scope {
    pub rules: Match,
    /// Only for a `namespaceSelector`.
    namespaces: Option<watch::Receiver<Table>>,
}

impl Scope {
    /// Waits for the first list of namespaces, or for its failure. Until then every namespace would be matched.
    pub(crate) async fn start(rules: &Match, subscribe: impl FnOnce(&Collection) -> watch::Receiver<Table>) -> Self {
        let mut namespaces = rules.selects_namespaces().then(|| subscribe(&Collection::namespaces()));
        if let Some(namespaces) = &mut namespaces {
            drop(namespaces.wait_for(|table| *table.sync() != SyncState::Starting).await);
        }
        Self { rules: rules.clone(), namespaces }
    }

    /// The namespaces whose labels it goes by. None if it needs none, or if they can't be read.
    pub(crate) fn namespaces(&self) -> Option<Table> {
        let table = self.namespaces.as_ref()?.borrow();
        (*table.sync() == SyncState::Synced).then(|| table.clone())
    }

    pub(super) fn includes(&self, review: &Review, labels: NamespaceLabels) -> bool {
        self.rules.includes_review(review, |namespace| match labels {
            NamespaceLabels::Given(labels) => Some(labels.clone()),
            NamespaceLabels::Watched if review.domain == KUBERNETES => {
                Some(self.namespaces()?.get(&Name::new("", namespace))?.meta().labels)
            }
            NamespaceLabels::Watched | NamespaceLabels::Checked => None,
        })
    }
}
