//! What an engine is given, and how its parts are wired together.

use std::{io, sync::Arc, time::Duration};

use reeve_core::SecretFields;
use reeve_state::StateDirectory;

use crate::{
    Leadership, Loader, PluginSourceError, SourceFactory, Sources,
    hub::Hub,
    plugins::load::{ServingSet, VersionBuilder},
    reconcile::worker::WorkerFactory,
    record::RecordingThread,
};

/// What plugins run in.
pub struct Environment {
    /// Goes into ownership marks, so that two installations leave each other's objects alone.
    pub installation: String,
    /// The one that the engine runs in, which plugins are told.
    pub namespace: Option<String>,
    pub loader: Loader,
    pub sources: Sources,
    pub source_factories: Vec<Box<dyn SourceFactory>>,
    /// How long a source may be out of reach before what was last seen of it is unavailable.
    pub stale_after: Duration,
    /// The fields that the operator marks as secret.
    pub secret_fields: SecretFields,
    pub leadership: Leadership,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Source(#[from] PluginSourceError),
    #[error("can't start a thread: {0}")]
    Thread(io::Error),
}

impl Environment {
    /// With no state directory, every version's writes are a dry run.
    pub(crate) fn into_builder(
        self,
        state: Option<&StateDirectory>,
        recordings: Option<RecordingThread>,
    ) -> Arc<VersionBuilder> {
        let Self { installation, namespace, loader, sources, source_factories, stale_after, secret_fields, leadership } =
            self;
        let hub = Arc::new(Hub::new(sources, source_factories, stale_after));
        let serving = ServingSet::new(hub.clone());
        serving.mark_secret(&secret_fields);
        let workers = WorkerFactory {
            installation,
            namespace: namespace.map(Arc::from),
            state: state.cloned(),
            hub,
            leadership,
            metrics: Arc::default(),
            orderers: serving.orderers(),
        };
        Arc::new(VersionBuilder { loader, workers, serving, recordings, stale_after })
    }
}
