//! Serves `Plugin` objects, and writes their status.
//!
//! Every replica follows the objects (`listing`), offers them to its engine (`source`), and says what came of each
//! (`reporter`) in a Lease of its own (`replicas`). The leader checks Reeve's own rights (`rights`), works out each
//! object's `status`, and writes it (`writer`).

mod crd;
mod listing;
mod object;
mod replicas;
mod report;
mod reporter;
mod rights;
mod source;
mod status;
mod writer;

use std::{sync::Arc, time::Duration};

use reeve_engine::{Engine, PluginSource};
use reeve_sources::Kubernetes;
use reeve_webhooks::{ReplicaLeases, registration::Statuses};
use tokio::{sync::watch, task::JoinSet, time::timeout};

pub(crate) use self::object::LAST_APPLIED;
use self::{
    listing::Listing,
    replicas::{Peers, Replicas},
    report::Report,
    reporter::Reporter,
    source::ObjectSource,
    writer::StatusWriter,
};
pub use self::{
    object::{ObjectError, PluginObject, merge_patch},
    report::State,
    status::{CandidateStatus, Condition, ObjectStatus, ReplicaStatus},
};
use crate::{
    election,
    settings::{Settings, SettingsError},
};

/// After this long, the engine starts on its last good versions.
const FIRST_LIST_TIMEOUT: Duration = Duration::from_secs(3);
const STARTING: &str = "it is starting, and has yet to report to the leader";

/// None if the replicas keep none.
pub(crate) fn replica_leases(settings: &Settings, cluster: &Kubernetes) -> Option<ReplicaLeases> {
    (settings.serves_plugin_objects() && settings.elects_leader()).then(|| ReplicaLeases {
        namespace: election::namespace(settings, cluster),
        prefix: replicas::name_prefix(settings.installation()),
    })
}

/// Its work ends when it is dropped.
pub(crate) struct PluginObjects {
    cluster: Arc<Kubernetes>,
    listing: watch::Receiver<Listing>,
    /// None for a replica that is the only one.
    replicas: Option<Arc<Replicas>>,
    tasks: JoinSet<()>,
}

impl PluginObjects {
    /// None without `--plugin-objects`. It waits briefly for the first list.
    pub(crate) async fn start(
        settings: &Settings,
        cluster: Option<Arc<Kubernetes>>,
    ) -> Result<Option<Self>, SettingsError> {
        if !settings.serves_plugin_objects() {
            return Ok(None);
        }
        let cluster =
            cluster.ok_or(SettingsError::Combination("--plugin-objects needs a cluster; give --kubeconfig"))?;
        let (sender, mut listing) = watch::channel(Listing::default());
        let mut tasks = JoinSet::new();
        tasks.spawn(listing::follow(cluster.clone(), settings.installation().to_owned(), sender));
        drop(timeout(FIRST_LIST_TIMEOUT, listing.wait_for(|it| it.crd.is_some() || it.error.is_some())).await);
        Ok(Some(Self { cluster, listing, replicas: None, tasks }))
    }

    pub(crate) fn source(&self) -> Box<dyn PluginSource> {
        Box::new(ObjectSource::new(self.listing.clone()))
    }

    /// Call it before anyone can ask whether the engine is ready.
    pub(crate) fn report_on(&mut self, settings: &Settings, engine: &Arc<Engine>, webhooks: Statuses) {
        let (cluster, listing, installation) = (&self.cluster, &self.listing, settings.installation());
        let (report_sender, report) = watch::channel(Report::new(true, Default::default()));
        let elected = engine.status().election.map(|election| election.identity);
        let (peers_sender, peers) = watch::channel(elected.is_none().then(Peers::new));
        if let Some(identity) = elected.clone() {
            engine.withdraw(Some(STARTING.into()));
            let (namespace, owner) = (election::namespace(settings, cluster), settings.state_owner.clone());
            let replicas =
                Replicas::new(cluster.clone(), installation, &namespace, identity, settings.stale_after(), owner);
            let replicas = self.replicas.insert(Arc::new(replicas)).clone();
            let (engine, report, listing) = (engine.clone(), report.clone(), listing.clone());
            self.tasks.spawn(async move {
                tokio::join!(replicas.announce(&engine, report, listing), replicas.follow(&engine, peers_sender));
            });
        }
        let reporter = Reporter { engine: engine.clone(), webhooks, listing: listing.clone(), report: report_sender };
        self.tasks.spawn(reporter.run());

        let (wanted_sender, wanted) = watch::channel(Default::default());
        let (answers_sender, answers) = watch::channel(Default::default());
        let asked = cluster.clone();
        self.tasks.spawn(async move { rights::check(&asked, wanted, answers_sender).await });
        let writer = StatusWriter {
            cluster: cluster.clone(),
            engine: engine.clone(),
            installation: installation.to_owned(),
            key_namespace: settings.key_namespace().to_owned(),
            identity: elected.unwrap_or_else(election::host_name),
            listing: listing.clone(),
            wanted: wanted_sender,
            report,
            peers,
            answers,
        };
        self.tasks.spawn(writer.run());
    }

    /// Call it once the replica has answered its last request, so that the leader stops counting it.
    pub(crate) async fn leave(mut self) {
        self.tasks.shutdown().await;
        if let Some(replicas) = &self.replicas {
            replicas.leave().await;
        }
    }
}
