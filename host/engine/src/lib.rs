//! The plugin directory, reloading, the reconcile loop and the executor.
//!
//! The [`roster`] runs a [`slot`] for each plugin in the [`directory`]. A slot builds each
//! [`version`] aside and swaps it in. A version's [`worker`] drives the core's controller with
//! tables from the [`hub`], and hands its writes to the [`executor`].
#![allow(rustdoc::private_intra_doc_links)]

mod crds;
mod directory;
mod executor;
mod guest;
mod hub;
mod last_good;
mod metrics;
mod plugin_log;
mod roster;
mod sidecar;
mod slot;
mod status;
mod version;
mod worker;

use std::{io, path::PathBuf, sync::Arc, time::Duration};

pub use hub::Sources;
use reeve_core::SecretFields;
use reeve_sandbox::Sandbox;
pub use sidecar::{Mode, OnError, Sidecar};
pub use status::{PluginStatus, SourceStatus, State, Status, WatchStatus};
use tokio::sync::watch;
use tokio_util::task::TaskTracker;
pub use version::{Paths, Refusal};

use crate::{directory::Directory, hub::Hub, last_good::LastGood, metrics::Metrics, roster::Roster};

pub struct Config {
    /// Goes into ownership marks, so that two installations leave each other's objects alone.
    pub installation: String,
    pub plugins: PathBuf,
    pub state: PathBuf,
    pub sources: Sources,
    /// The prefix of Reeve's own etcd keys, which no grant may reach.
    pub etcd_root: String,
    /// How long a source may be out of reach before what was last seen of it is unavailable.
    pub stale_after: Duration,
    pub max_plugin_bytes: u64,
    /// The operator's marks.
    pub secret_fields: SecretFields,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Sandbox(#[from] reeve_sandbox::StartError),
    #[error("{0}")]
    Directory(io::Error),
    #[error("can't start a thread: {0}")]
    Thread(io::Error),
}

/// What every part of a running engine uses.
struct Shared {
    installation: String,
    etcd_root: String,
    sandbox: Sandbox,
    hub: Arc<Hub>,
    last_good: LastGood,
    metrics: Metrics,
    /// It only grows: an object may be in an index long after the plugin that marked it has gone.
    secret_fields: watch::Sender<SecretFields>,
    /// The plugins found at start-up whose secret fields are not yet known.
    describing: TaskTracker,
}

pub struct Engine {
    shared: Arc<Shared>,
    roster: Arc<Roster>,
}

impl Engine {
    /// Starts every plugin in the background. It needs a multi-threaded runtime, and blocks briefly.
    pub fn start(config: Config) -> Result<Self, StartError> {
        let shared = Arc::new(Shared {
            installation: config.installation,
            etcd_root: config.etcd_root,
            sandbox: Sandbox::new(Some(config.state.join("compiled")))?,
            hub: Arc::new(Hub::new(config.sources, config.stale_after)),
            last_good: LastGood::new(&config.state),
            metrics: Metrics::default(),
            secret_fields: watch::Sender::new(config.secret_fields),
            describing: TaskTracker::new(),
        });
        let mut directory = Directory::new(config.plugins.clone(), config.max_plugin_bytes);
        let roster =
            Arc::new(Roster::start(shared.clone(), config.plugins, &mut directory).map_err(StartError::Directory)?);
        let (polled, runtime) = (roster.clone(), tokio::runtime::Handle::current());
        let poll = move || {
            let _runtime = runtime.enter();
            while polled.poll(&mut directory) {
                std::thread::sleep(directory::POLL_INTERVAL);
            }
        };
        std::thread::Builder::new().name("plugin-directory".into()).spawn(poll).map_err(StartError::Thread)?;
        Ok(Self { shared, roster })
    }

    pub fn status(&self) -> Status {
        let (plugins, problems) = self.roster.status();
        Status {
            version: env!("CARGO_PKG_VERSION").into(),
            leader: true,
            ready: !self.roster.is_stopped() && plugins.iter().all(|plugin| plugin.ready),
            sources: self.shared.hub.status(),
            plugins,
            problems,
        }
    }

    pub fn metrics(&self) -> String {
        self.shared.metrics.render(&self.status())
    }

    /// Turns unready, makes no more calls, and waits for the writes that are under way.
    pub async fn stop(&self) {
        self.roster.stop().await;
    }
}
