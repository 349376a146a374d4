//! Keeps Reeve's admission webhook configurations in step with the loaded plugins, and says whether they are.
//!
//! Every replica watches and compares them. Only the leader writes.

mod address;
mod confinement;
mod coverage;
mod desired;
mod edits;
mod parts;
mod scope;
mod secret;
mod status;

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use futures::StreamExt;
use reeve_contract::{Code, KUBERNETES, Kind, ObjectRef};
use reeve_core::{Collection, Event, Failure, Guard, Name, Object, Operation, SyncState, Table, Write};
use reeve_engine::{Engine, Phase, WebhookRules};
use reeve_http::tls::Tls;
use reeve_sources::{Kubernetes, Source};
use serde_json::{Value, json};
use tokio::sync::watch;
use tracing::{info, warn};

pub use self::{
    address::Address,
    status::{Statuses, WebhookState, WebhookStatus},
};
use self::{coverage::Coverage, desired::Desired, edits::Repairs};
use crate::{
    ReplicaLeases,
    callers::Callers,
    network::{Network, NetworkSearch},
};

const GROUP: &str = "admissionregistration.k8s.io";
/// Says which installation keeps a configuration. One without it is someone else's, and is left alone.
const INSTALLATION_LABEL: &str = "reeve.dev/installation";
/// Rechecking picks up a new authority, an expired secret, and a write that failed or was delayed.
const RECHECK_INTERVAL: Duration = Duration::from_secs(2);
/// A configuration that is wrong for longer than this has failed, even if no write has.
const TIME_TO_CONVERGE: Duration = Duration::from_secs(5);
const CONTESTED: &str = "something else keeps changing it, such as a second installation with the same name";

pub struct Registration {
    pub installation: String,
    pub address: Address,
    /// Writes in these never come to Reeve, so that it can't keep itself or the cluster from starting.
    pub exempt_namespaces: Vec<String>,
    /// The namespaces of the network plugin. If none are given, they are searched for.
    pub network_namespaces: Option<BTreeSet<String>>,
    /// A ClusterRole that owns the configurations, so that deleting it deletes them.
    pub owner: Option<String>,
    pub has_peers: bool,
    pub replica_leases: Option<ReplicaLeases>,
    pub tls: Arc<Tls>,
    pub callers: Arc<Callers>,
    pub cluster: Arc<Kubernetes>,
    pub engine: Arc<Engine>,
    pub statuses: Statuses,
}

/// Keeps the configuration of one phase in step.
struct Syncer<'a> {
    registration: &'a Registration,
    phase: Phase,
    target: ObjectRef,
    table: Table,
    started: Instant,
    /// The webhooks, without their secret, that the configuration last had or was given.
    achieved: Option<Vec<Value>>,
    repairs: Repairs,
    wrong_since: Option<Instant>,
}

fn kind_of(phase: Phase) -> &'static str {
    if phase == Phase::Mutate { "MutatingWebhookConfiguration" } else { "ValidatingWebhookConfiguration" }
}

fn webhooks_of(configuration: Option<&Object>) -> Vec<Value> {
    configuration.and_then(|it| serde_json::from_value(it.value()["webhooks"].take()).ok()).unwrap_or_default()
}

impl Registration {
    /// The result never ends. The configurations outlive the process, so that policies hold while it is down.
    pub fn run(self) -> impl Future<Output = ()> + Send {
        self.callers.expect_paths();
        for phase in [Phase::Validate, Phase::Mutate] {
            self.statuses.set(self.status(phase, WebhookState::Pending));
        }
        async move {
            let given = self.network_namespaces.clone().map(|namespaces| Network { namespaces, error: None });
            let network = watch::Sender::new(given);
            let search = async {
                if self.network_namespaces.is_none() {
                    NetworkSearch::new(self.cluster.clone()).follow(&network).await;
                }
            };
            let run = |phase| Syncer::new(&self, phase).run(network.subscribe());
            tokio::join!(search, run(Phase::Validate), run(Phase::Mutate));
        }
    }

    fn status(&self, phase: Phase, state: WebhookState) -> WebhookStatus {
        WebhookStatus {
            kind: kind_of(phase).into(),
            name: self.installation.clone(),
            state,
            error: None,
            warnings: vec![],
        }
    }

    /// None if the configuration has the owners that it should. The owner takes the place of any other ClusterRole.
    async fn changed_owners(&self, configuration: &Value) -> Result<Option<Vec<Value>>, Failure> {
        let Some(name) = &self.owner else { return Ok(None) };
        let owners = configuration["metadata"]["ownerReferences"].as_array().into_iter().flatten().cloned();
        let (roles, mut owners): (Vec<_>, Vec<_>) = owners.partition(|owner| owner["kind"] == "ClusterRole");
        if matches!(&roles[..], [role] if role["name"] == *name) {
            return Ok(None);
        }
        let role = Kind::kubernetes("rbac.authorization.k8s.io", "ClusterRole").named(name);
        let absent = || Failure::new(Code::Missing, format!("its owner, {role}, does not exist"));
        let uid = self.cluster.get(&role, Some("v1")).await?.ok_or_else(absent)?.meta().uid;
        owners.push(
            json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "name": name, "uid": uid}),
        );
        Ok(Some(owners))
    }
}

impl<'a> Syncer<'a> {
    fn new(registration: &'a Registration, phase: Phase) -> Self {
        Self {
            target: Kind::kubernetes(GROUP, kind_of(phase)).named(&registration.installation),
            registration,
            phase,
            table: Table::default(),
            started: Instant::now(),
            achieved: None,
            repairs: Repairs::default(),
            wrong_since: None,
        }
    }

    async fn run(mut self, mut network: watch::Receiver<Option<Network>>) {
        let Registration { engine, cluster, callers, statuses, .. } = self.registration;
        let kind = self.target.kind.clone();
        let all = Collection::of(kind).in_version("v1");
        let mut events = cluster.clone().watch(all);
        let (mut plugins, mut lead) = (engine.decisions().changes(), engine.leadership().changes());
        let mut reported = self.registration.status(self.phase, WebhookState::Pending);
        loop {
            tokio::select! {
                Some(event) = events.next() => self.table.apply(event),
                Ok(()) = plugins.changed() => {}
                Ok(()) = lead.changed() => {}
                Ok(()) = network.changed() => {}
                () = tokio::time::sleep(RECHECK_INTERVAL) => {}
            }
            let stored = (*self.table.sync() == SyncState::Synced).then(|| webhooks_of(self.live().as_ref()));
            if let Some(stored) = &stored {
                callers.register(self.phase, &secret::all_in(stored));
            }
            let found = network.borrow_and_update().clone();
            let interest = engine.decisions().interest(KUBERNETES, self.phase).ok();
            let status = self.sync(interest.as_ref(), found).await;
            if let Some(error) = status.error.as_ref().filter(|_| status.error != reported.error) {
                warn!("can't keep {} in step with the plugins: {error}", self.target);
            }
            for warning in status.warnings.iter().filter(|warning| !reported.warnings.contains(warning)) {
                warn!("{}: {warning}", self.target);
            }
            statuses.set(status.clone());
            if let Some(stored) = stored {
                // The rules prove nothing while the leader can't keep the rest of it in order. A follower also finds
                // fault when it has merely loaded other plugins than the leader.
                let is_broken = status.state == WebhookState::Failed && engine.leadership().leads();
                let groups = interest.map(|interest| interest.groups).unwrap_or_default();
                statuses.set_coverage(self.phase, Coverage::new(if is_broken { &[] } else { &stored }, &groups));
            }
            reported = status;
        }
    }

    fn live(&self) -> Option<Object> {
        self.table.get(&Name::of(&self.target)).cloned()
    }

    async fn sync(&mut self, interest: Option<&WebhookRules>, network: Option<Network>) -> WebhookStatus {
        let registration = self.registration;
        let mut status = registration.status(self.phase, WebhookState::Pending);
        let outcome = match (self.table.sync().clone(), interest, network) {
            (SyncState::Unavailable(why), ..) => Err(Failure::new(Code::Unavailable, why)),
            (SyncState::Absent, ..) => Err(Failure::new(Code::Missing, "the cluster has no such kind")),
            (SyncState::Synced, Some(interest), Some(Network { namespaces, error }))
                if registration.engine.knows_its_plugins() =>
            {
                let unfound = error.filter(|_| interest.fails_closed());
                status.warnings.extend(unfound.map(|error| format!("can't search for the network plugin: {error}")));
                let desired = Desired {
                    installation: &registration.installation,
                    phase: self.phase,
                    interest,
                    has_keys: !(self.is_upgrading() && secret::are_bare(&webhooks_of(self.live().as_ref()))),
                    address: &registration.address,
                    authority: registration.tls.authority(),
                    exempt_namespaces: &registration.exempt_namespaces,
                    network_namespaces: &namespaces,
                    replica_leases: registration.replica_leases.as_ref(),
                };
                self.converge(&desired, &mut status.warnings).await
            }
            // While a plugin is still loading, or may have yet to be found, its rules must stay as they were.
            _ => Ok(WebhookState::Pending),
        };
        match outcome {
            Ok(state) => WebhookStatus { state, ..status },
            Err(failure) => WebhookStatus { state: WebhookState::Failed, error: Some(failure.message), ..status },
        }
    }

    async fn converge(&mut self, desired: &Desired<'_>, warnings: &mut Vec<String>) -> Result<WebhookState, Failure> {
        let (live, needed, now) = (self.live(), desired.webhooks(""), Instant::now());
        let installation = &self.registration.installation;
        if live.as_ref().is_some_and(|live| live.meta().labels.get(INSTALLATION_LABEL) != Some(installation)) {
            let foreign =
                Failure::new(Code::Foreign, format!("it lacks the label {INSTALLATION_LABEL}={installation}"));
            return if needed.is_empty() { Ok(WebhookState::NotNeeded) } else { Err(foreign) };
        }
        let (leads, current) = (self.registration.engine.leadership().leads(), webhooks_of(live.as_ref()));
        let old_secret = secret::all_in(&current).first().copied();
        let secret = if leads { self.next_secret(old_secret)? } else { old_secret.unwrap_or_default().to_owned() };
        let webhooks = edits::merged(desired.webhooks(&secret), &current);
        warnings.extend(self.warnings(&needed, &current, now));

        let difference = match (&live, needed.is_empty()) {
            (None, true) => None,
            (None, false) => Some("it does not exist".to_owned()),
            (Some(_), true) => Some("no plugin needs it".to_owned()),
            (Some(_), false) => edits::difference(&webhooks, &current),
        };
        let Some(difference) = difference else {
            (self.achieved, self.wrong_since) = (Some(needed), None);
            let Some(live) = live else { return Ok(WebhookState::NotNeeded) };
            // The owner is written separately, so that a missing owner never delays a change of policy.
            if leads && let Err(failure) = self.set_owner(&live).await {
                warnings.push(failure.message);
            }
            return Ok(WebhookState::Synced);
        };

        let is_repair = self.achieved.as_ref() == Some(&needed);
        if leads && is_repair && self.repairs.must_wait(now) {
            return Err(Failure::new(Code::Refused, format!("{difference}, and {CONTESTED}")));
        }
        if leads && self.put(live.as_ref(), webhooks).await.map_err(|failure| without(&secret, failure))? {
            if is_repair {
                self.repairs.add(now);
            }
            (self.achieved, self.wrong_since) = (Some(needed), None);
        } else if now > *self.wrong_since.get_or_insert(now) + TIME_TO_CONVERGE {
            return Err(Failure::new(Code::Stale, format!("{difference}, and the leader has not fixed it")));
        }
        // The next sync checks what the server stored, once the watch delivers it.
        Ok(WebhookState::Pending)
    }

    /// Replicas of release 0.1 serve only paths that end at the hook's name, and a rolling upgrade needs time to replace
    /// them.
    fn is_upgrading(&self) -> bool {
        self.registration.has_peers && self.started.elapsed() < secret::LIFETIME
    }

    fn next_secret(&self, old: Option<&str>) -> Result<String, Failure> {
        let now = SystemTime::now();
        match old {
            _ if self.registration.callers.serves_anyone() => Ok(String::new()),
            Some(old) if secret::is_fresh(old, now) || (old.is_empty() && self.is_upgrading()) => Ok(old.to_owned()),
            _ => secret::new(now).map_err(|error| Failure::new(Code::Unavailable, error.to_string())),
        }
    }

    fn warnings(&self, needed: &[Value], webhooks: &[Value], now: Instant) -> Vec<String> {
        let (mut warnings, excluded) = (Vec::new(), Vec::from_iter(edits::exclusions(needed, webhooks)));
        if !excluded.is_empty() {
            let labels = excluded.join(" or ");
            warnings
                .push(format!("something else has exempted the namespaces with the label {labels} from all policies"));
        }
        if self.repairs.is_contested(now) {
            warnings.push(CONTESTED.into());
        }
        if !self.registration.callers.serves_anyone() && secret::all_in(webhooks).contains(&"") {
            warnings.push("its paths have no secret yet, so any client can call them".into());
        }
        warnings
    }

    async fn set_owner(&mut self, live: &Object) -> Result<(), Failure> {
        let Some(owners) = self.registration.changed_owners(&live.value()).await? else { return Ok(()) };
        self.write(Some(live), Operation::Patch { patch: json!({"metadata": {"ownerReferences": owners}}) }).await?;
        Ok(())
    }

    /// See [`Syncer::write`].
    async fn put(&mut self, live: Option<&Object>, webhooks: Vec<Value>) -> Result<bool, Failure> {
        let operation = match live {
            Some(_) if webhooks.is_empty() => Operation::Delete,
            // An apply would leave all that others have added, and one selector can switch every policy off.
            Some(_) => Operation::Patch { patch: json!({"webhooks": webhooks}) },
            None => {
                let labels = json!({INSTALLATION_LABEL: self.registration.installation});
                let owners = self.registration.changed_owners(&Value::Null).await?;
                let metadata = json!({"labels": labels, "ownerReferences": owners});
                Operation::Create { body: json!({"metadata": metadata, "webhooks": webhooks}) }
            }
        };
        self.write(live, operation).await
    }

    /// Returns false on a conflict with another write, which the watch is about to deliver.
    async fn write(&mut self, live: Option<&Object>, operation: Operation) -> Result<bool, Failure> {
        let Registration { engine, cluster, .. } = self.registration;
        let guard = live.map_or(Guard::Absent, |live| live.meta().into());
        let write = Write { target: self.target.clone(), version: Some("v1".into()), guard, operation };
        let after = match engine.leadership().while_leading(cluster.write(&write)).await {
            Ok(after) => after,
            Err(failure) if matches!(failure.code, Code::Stale | Code::Exists) => return Ok(false),
            Err(failure) => return Err(failure),
        };
        info!("{write}");
        // The plugins may change again before the watch brings this write.
        self.table.apply(after.map_or(Event::Delete { name: Name::of(&self.target), revision: 0 }, Event::Put));
        Ok(true)
    }
}

/// The server may quote what it refuses, and anyone may read the status.
fn without(secret: &str, failure: Failure) -> Failure {
    if secret.is_empty() { failure } else { Failure::new(failure.code, failure.message.replace(secret, "SECRET")) }
}
