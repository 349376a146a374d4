//! On the leader, writes each object's status when it differs from what the replicas report.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, SystemTime},
};

use futures::{StreamExt, stream};
use reeve_contract::{Code, KUBERNETES};
use reeve_core::{Failure, Guard, Operation, Write};
use reeve_engine::{CANDIDATE, Engine, Needs};
use reeve_sources::{Kubernetes, Resources, own_kinds::PLUGIN};
use serde_json::json;
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};
use tracing::warn;

use super::{
    PluginObject,
    listing::Listing,
    merge_patch,
    replicas::Peers,
    report::Report,
    rights::Answers,
    status::{Condition, ObjectStatus, Observed},
};
use crate::{
    events::Warning,
    rbac::{self, Permission},
};

/// A write that failed is tried again after this long.
const RECHECK_INTERVAL: Duration = Duration::from_secs(2);
/// Two installations that both serve an object would otherwise overwrite each other without pause.
const LEAVE_TO_ANOTHER: Duration = Duration::from_secs(30);
const WRITES_AT_ONCE: usize = 8;

pub(super) struct StatusWriter {
    pub cluster: Arc<Kubernetes>,
    pub engine: Arc<Engine>,
    pub installation: String,
    pub key_namespace: String,
    pub identity: String,
    pub listing: watch::Receiver<Listing>,
    pub report: watch::Receiver<Report>,
    pub peers: watch::Receiver<Option<Peers>>,
    pub wanted: watch::Sender<BTreeSet<Permission>>,
    pub answers: watch::Receiver<Answers>,
}

/// What is remembered of one object between passes.
#[derive(Default)]
struct Memory {
    /// The resourceVersion that a status was written over. The watch has yet to bring the one after it.
    replaced: Option<String>,
    foreign_since: Option<Instant>,
    failure: Option<Failure>,
}

impl StatusWriter {
    pub(super) async fn run(mut self) {
        let (mut lead, mut resources) = (self.engine.leadership().changes(), Resources::built_in());
        let mut memories = BTreeMap::new();
        loop {
            if self.engine.leadership().leads() {
                self.write_all(&mut resources, &mut memories).await;
            } else {
                self.want(BTreeSet::new());
            }
            tokio::select! {
                Ok(()) = self.listing.changed() => {}
                Ok(()) = self.report.changed() => {}
                Ok(()) = self.peers.changed() => {}
                Ok(()) = self.answers.changed() => {}
                Ok(()) = lead.changed() => {}
                () = sleep(RECHECK_INTERVAL) => {}
            }
        }
    }

    async fn write_all(&self, resources: &mut Resources, memories: &mut BTreeMap<String, Memory>) {
        let listing = self.listing.borrow().clone();
        let mut permissions = Vec::new();
        for object in listing.objects.values() {
            permissions.push(self.permissions(object, resources).await);
        }
        self.want(permissions.iter().flat_map(|(all, _)| all).cloned().collect());

        let Some(mut reports) = self.peers.borrow().clone().filter(|_| listing.is_current()) else { return };
        reports.insert(self.identity.clone(), self.report.borrow().clone());
        let (answers, now) = (self.answers.borrow().clone(), humantime::format_rfc3339_seconds(SystemTime::now()));
        let (mut old_memories, mut writes) = (std::mem::take(memories), Vec::new());
        for (object, (permissions, are_all)) in listing.objects.values().zip(permissions) {
            let missing = Permission::listed(permissions.iter().filter(|it| answers.get(*it) == Some(&false)));
            let is_answered = permissions.iter().all(|permission| answers.contains_key(permission));
            let is_checked = is_answered && (are_all || !missing.is_empty());
            let observed = Observed {
                name: &object.name,
                uid: &object.uid,
                generation: object.generation,
                has_candidate: object.has_candidate(),
                old: &object.status,
                installation: &self.installation,
                reports: &reports,
                missing_rights: is_checked.then_some(missing),
                now: &now.to_string(),
            };
            writes.push(self.write(object, observed.status(), old_memories.remove(&object.uid).unwrap_or_default()));
        }
        // A label changes no generation, so this installation's last status would otherwise stand for ever.
        for object in listing.others.iter().filter(|it| it.status.installation.as_ref() == Some(&self.installation)) {
            let status = ObjectStatus::given_up(object.generation, &self.installation, &now.to_string());
            writes.push(self.write(object, status, old_memories.remove(&object.uid).unwrap_or_default()));
        }
        *memories = stream::iter(writes).buffer_unordered(WRITES_AT_ONCE).collect().await;
    }

    fn want(&self, all: BTreeSet<Permission>) {
        self.wanted.send_if_modified(|wanted| std::mem::replace(wanted, all) != *wanted);
    }

    /// What the plugin and its candidate need, and whether that is known to be all.
    async fn permissions(&self, object: &PluginObject, resources: &mut Resources) -> (BTreeSet<Permission>, bool) {
        let candidate = object.has_candidate().then(|| format!("{}{CANDIDATE}", object.name));
        let (mut rules, mut are_all) = (rbac::Rules::default(), true);
        for label in [object.name.clone()].into_iter().chain(candidate) {
            let is_of_this =
                |it: &reeve_engine::ObjectVersion| it.uid == object.uid && it.generation == object.generation;
            let load = self.engine.load_status(&label).filter(|load| load.object.as_ref().is_some_and(is_of_this));
            are_all &= load.as_ref().is_some_and(|load| !load.is_loading || load.waiting.is_some());
            let Some(needs) = load.and_then(|load| load.needs) else { continue };
            self.discover(&needs, resources).await;
            rules.extend(rbac::of_plugin(&needs, resources));
            rules.extend(rbac::of_ownership_key(&self.installation, &self.key_namespace, &needs));
        }
        (rules.permissions().collect(), are_all)
    }

    /// A kind that the cluster does not have either keeps the plural that `reeve rbac` guesses.
    async fn discover(&self, needs: &Needs, resources: &mut Resources) {
        for defined in needs.description.crds.iter().map(Resources::defined_in) {
            if resources.find(&defined.to_kind()).is_none() {
                resources.0.push(defined);
            }
        }
        for access in needs.description.objects.iter().filter(|access| access.source == KUBERNETES) {
            if resources.find(&access.kind()).is_none() {
                resources.0.extend(self.cluster.resource_type(&access.kind()).await.ok().flatten());
            }
        }
    }

    /// Returns the object's UID, with what to remember of it.
    async fn write(&self, object: &PluginObject, status: ObjectStatus, mut memory: Memory) -> (String, Memory) {
        let PluginObject { name, uid, resource_version, status: old, .. } = object;
        let other = old.installation.as_ref().filter(|other| **other != self.installation);
        memory.foreign_since = other.map(|other| {
            memory.foreign_since.unwrap_or_else(|| {
                warn!(
                    "the installation {other} serves Plugin {name} too; label it reeve.dev/installation to choose one"
                );
                Instant::now()
            })
        });
        let is_left_to_another = old.observed_generation == object.generation
            && memory.foreign_since.is_some_and(|since| since.elapsed() < LEAVE_TO_ANOTHER);
        if status == *old || is_left_to_another || memory.replaced.as_ref() == Some(resource_version) {
            return (uid.clone(), memory);
        }

        let guard = Guard::Is { uid: uid.clone(), resource_version: resource_version.clone() };
        let operation =
            Operation::Patch { patch: json!({"status": merge_patch(&object.stored_status, &json!(status))}) };
        let write = Write { target: PLUGIN.named(name), version: Some("v1".into()), guard, operation };
        match self.engine.leadership().while_leading(self.cluster.write_unrestricted(&write)).await {
            Ok(written) => {
                // A patch that changed nothing brings no event to wait for.
                let is_changed = written.is_some_and(|written| written.meta().resource_version != *resource_version);
                (memory.replaced, memory.failure) = (is_changed.then(|| resource_version.clone()), None);
                let words = |it: &Condition| (it.observed_generation, it.message.clone());
                if let Some(refusal) = status.refusal().filter(|new| old.refusal().map(words) != Some(words(new))) {
                    self.emit_event(object, refusal);
                }
            }
            // The watch is about to bring the change.
            Err(Failure { code: Code::Stale | Code::Missing, .. }) => {}
            Err(failure) => {
                if memory.failure.as_ref() != Some(&failure) {
                    warn!("can't write the status of Plugin {name}: {failure}");
                }
                memory.failure = Some(failure);
            }
        }
        (uid.clone(), memory)
    }

    /// Status has the same words, so an Event that is refused or slow is let go.
    fn emit_event(&self, object: &PluginObject, refusal: &Condition) {
        let warning = Warning {
            installation: &self.installation,
            plugin: &object.name,
            uid: Some(&object.uid),
            reason: &refusal.reason,
            message: &refusal.message,
            time: SystemTime::now(),
        };
        let (cluster, write) = (self.cluster.clone(), warning.write());
        tokio::spawn(async move { cluster.write_unrestricted(&write).await });
    }
}
