//! Makes the reports of one scope say what they should, with no write where they do.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use parking_lot::Mutex;
use reeve_contract::{Code, Kind};
use reeve_core::{Failure, Guard, Object, Operation, Write};
use reeve_engine::Leadership;
use reeve_sources::{Kubernetes, Source, failure::unavailable};
use serde_json::{Value, json};
use tracing::info;

use super::{
    compare::{Digest, Timestamps, digest},
    crds::{self, CRDS, KINDS, VERSION},
    format,
};
use crate::{Options, content::Content};

const CLUSTER_ROLE: Kind = Kind::kubernetes("rbac.authorization.k8s.io", "ClusterRole");
/// An owner that is made anew has another UID, and Kubernetes deletes the reports that name the old one.
const OWNER_MAX_AGE: Duration = Duration::from_secs(10);

/// What is known of a report in the cluster.
#[derive(Clone, Copy)]
pub(super) struct Stored {
    pub digest: Digest,
    /// The digest of what was sent. It differs if a webhook changed the report, which another write would not mend.
    sent: Digest,
}

impl From<Digest> for Stored {
    fn from(digest: Digest) -> Self {
        Self { digest, sent: digest }
    }
}

/// The reports of one scope, by name.
pub(super) type StoredParts = BTreeMap<String, Stored>;

pub(super) struct Client {
    cluster: Arc<Kubernetes>,
    leadership: Leadership,
    options: Options,
    owner: Mutex<Option<(Instant, Value)>>,
}

impl Client {
    pub(super) fn new(cluster: Arc<Kubernetes>, leadership: Leadership, options: Options) -> Self {
        Self { cluster, leadership, options, owner: Mutex::default() }
    }

    /// Creates the CRD of a kind. One that exists is never changed, since another tool may rely on it.
    pub(super) async fn install(&self, index: usize) -> Result<(), Failure> {
        let operation = Operation::Apply { body: crds::definition(index), supersede: Vec::new() };
        let write = Write { target: Kind::CRD.named(CRDS[index]), version: None, guard: Guard::Absent, operation };
        match self.leadership.while_leading(self.cluster.write(&write)).await {
            Ok(_) => info!("{write}"),
            Err(failure) if failure.code == Code::Stale => {}
            Err(failure) => return Err(failure),
        }
        Ok(())
    }

    /// Keeps `stored` true, also if it fails midway.
    pub(super) async fn sync(
        &self,
        scope: &str,
        content: Arc<Content>,
        stored: &mut StoredParts,
    ) -> Result<(), Failure> {
        match self.write_differences(scope, content, stored).await {
            // A namespace that is being deleted takes no new report, and needs none.
            Err(failure) if failure.code != Code::Unavailable && self.is_going(scope).await => Ok(()),
            result => result,
        }
    }

    async fn write_differences(
        &self,
        scope: &str,
        content: Arc<Content>,
        stored: &mut StoredParts,
    ) -> Result<(), Failure> {
        let installation = self.options.installation.clone();
        let split = move || {
            let named = |(index, part): (usize, format::Part)| {
                (format::name(&installation, index), (digest(&part.body(&installation)), part))
            };
            BTreeMap::from_iter(format::split(&content).into_iter().enumerate().map(named))
        };
        let wanted = tokio::task::spawn_blocking(split).await.map_err(|error| unavailable(error.to_string()))?;
        let is_right = |name: &str, stored: &StoredParts| {
            stored.get(name).zip(wanted.get(name)).is_some_and(|(stored, (digest, _))| stored.sent == *digest)
        };

        let mut timestamps = Timestamps::default();
        let to_replace = stored.keys().filter(|name| !wanted.is_empty() && !is_right(name, stored));
        for name in Vec::from_iter(to_replace.cloned()) {
            let live = self.cluster.get(&KINDS[crds::index_for(scope)].at(scope, &name), Some(VERSION)).await?;
            let Some(live) = live.map(|live| live.value()) else { continue };
            timestamps.gather(&live);
            // The watch may lag behind an earlier write.
            stored.insert(name, digest(&live).into());
        }

        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        for (name, (sent, part)) in &wanted {
            if is_right(name, stored) {
                continue;
            }
            let mut body = part.body(&self.options.installation);
            timestamps.stamp(&mut body, now);
            if let Some(owner) = self.owner().await? {
                body["metadata"]["ownerReferences"] = json!([owner]);
            }
            let written = self.write(scope, name, Operation::Apply { body, supersede: Vec::new() }).await?;
            let digest = written.map_or(*sent, |written| digest(&written.value()));
            stored.insert(name.clone(), Stored { digest, sent: *sent });
        }
        for name in Vec::from_iter(stored.keys().filter(|name| !wanted.contains_key(*name)).cloned()) {
            self.write(scope, &name, Operation::Delete).await?;
            stored.remove(&name);
        }
        Ok(())
    }

    async fn write(&self, scope: &str, name: &str, operation: Operation) -> Result<Option<Object>, Failure> {
        let target = KINDS[crds::index_for(scope)].at(scope, name);
        let write = Write { target, version: Some(VERSION.into()), guard: Guard::Any, operation };
        self.leadership.while_leading(self.cluster.write(&write)).await
    }

    async fn owner(&self) -> Result<Option<Value>, Failure> {
        let Some(name) = &self.options.owner else { return Ok(None) };
        let known = self.owner.lock().clone();
        if let Some((_, reference)) = known.filter(|(found, _)| found.elapsed() < OWNER_MAX_AGE) {
            return Ok(Some(reference));
        }
        let role = CLUSTER_ROLE.named(name);
        let absent = || Failure::new(Code::Missing, format!("its owner, {role}, does not exist"));
        let uid = self.cluster.get(&role, Some("v1")).await?.ok_or_else(absent)?.meta().uid;
        let api_version = format!("{}/v1", CLUSTER_ROLE.group);
        let reference = json!({"apiVersion": api_version, "kind": CLUSTER_ROLE.name, "name": name, "uid": uid});
        *self.owner.lock() = Some((Instant::now(), reference.clone()));
        Ok(Some(reference))
    }

    async fn is_going(&self, scope: &str) -> bool {
        let found = async || self.cluster.get(&Kind::NAMESPACE.named(scope), Some("v1")).await;
        !scope.is_empty() && found().await.is_ok_and(|namespace| namespace.is_none_or(|it| it.meta().deleting))
    }
}
