//! Which workloads a pod was really made for.
//!
//! An owner reference proves nothing, since a user can write one and a controller adopts whatever its selector matches.
//! So a new object's own reference counts only if its owner's controller sends the request. The next reference, from a
//! ReplicaSet or a Job, counts only if that has a template which its owner has or had.

use std::collections::{BTreeMap, BTreeSet};

use base64::{Engine as _, engine::general_purpose::STANDARD};
use imbl::OrdMap;
use reeve_contract::{Kind, ObjectRef};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{
    Name, Object, SyncState, Table,
    workload::{self, CRON_JOB, ControllerRef, DEPLOYMENT, JOB, REPLICA_SET, controller_of, template_of},
};

pub(super) type Owners = Vec<(ObjectRef, Value)>;
type Fingerprint = [u8; 32];

/// The fields of a [summary](summarize) that no workload has.
const TEMPLATE: &str = "templateDigest";
const HAS_PODS: &str = "hasPods";

#[derive(Clone, Default)]
pub(super) struct Lineage {
    /// They hold [summaries](summarize).
    pub tables: BTreeMap<Kind, Table>,
    /// By Deployment or CronJob, its ReplicaSets or Jobs that are known to have had its template. An earlier
    /// ReplicaSet still replaces its pods while a rollout is stuck.
    revisions: OrdMap<ObjectRef, BTreeSet<Fingerprint>>,
}

impl Lineage {
    /// `is_wanted` picks the workloads whose revisions are kept. With `recheck`, it may pick others than before.
    pub(super) fn update(
        &mut self,
        tables: BTreeMap<Kind, Table>,
        is_wanted: impl Fn(&ObjectRef) -> bool,
        recheck: bool,
    ) {
        let before = std::mem::replace(&mut self.tables, tables);
        let mut changed = BTreeSet::new();
        if recheck {
            changed.extend(self.revisions.keys().cloned());
        }
        for (kind, child_kind) in [(DEPLOYMENT, REPLICA_SET), (CRON_JOB, JOB)] {
            let Some((owners, children)) = synced_pair(&self.tables, &kind, &child_kind) else { continue };
            let Some((old_owners, old_children)) = synced_pair(&before, &kind, &child_kind).filter(|_| !recheck) else {
                changed.extend(owners.objects().map(|owner| owner.name().reference(&kind)));
                continue;
            };
            changed.extend(old_owners.changes_to(owners).map(|change| change.name.reference(&kind)));
            changed.extend(old_children.changes_to(children).filter_map(|change| {
                let (owner, _) = change.name.name().rsplit_once('-')?;
                Some(kind.at(change.name.namespace(), owner))
            }));
        }
        for target in changed {
            match is_wanted(&target).then(|| self.revisions_of(&target)).flatten() {
                Some(revisions) => self.revisions.insert(target, revisions),
                None => self.revisions.remove(&target),
            };
        }
    }

    /// What happened before the workload was first seen is unknown. Those that had pods by then are taken as its own.
    fn revisions_of(&self, target: &ObjectRef) -> Option<BTreeSet<Fingerprint>> {
        let (owner, kind) = (self.get(target)?, workload::made_by(&target.kind)?);
        let known = self.revisions.get(target);
        let is_revision = |child: &Value| {
            child[TEMPLATE] == owner[TEMPLATE]
                || known.map_or_else(|| child[HAS_PODS] == true, |known| known.contains(&fingerprint(child)))
        };
        let children = self.tables.get(kind)?.within(&target.namespace, &target.name).map(Object::value);
        let children = children.filter(|child| workload::belongs_to(kind, child, &owner) && is_revision(child));
        Some(children.map(|child| fingerprint(&child)).collect())
    }

    pub(super) fn of_stored(&self, kind: &Kind, object: &Value) -> Owners {
        workload::owners(kind, object, |target| self.get(target))
    }

    /// The owners of an object that this user is creating, nearest first.
    pub(super) fn of_new(&self, target: &ObjectRef, object: &Value, user: &str) -> Owners {
        let nearest = trusted_reference(target, object, user).and_then(|reference| self.resolve(reference));
        let above = nearest.as_ref().and_then(|(target, owner)| self.above(&target.kind, owner));
        nearest.into_iter().chain(above).collect()
    }

    /// Whether a controller's request has arrived before the watch event of the owner.
    pub(super) fn lacks_owner(&self, target: &ObjectRef, object: &Value, user: &str) -> bool {
        let reference = trusted_reference(target, object, user);
        reference.is_some_and(|it| self.tables.contains_key(&it.owner.kind) && self.resolve(it).is_none())
    }

    fn resolve(&self, ControllerRef { owner: target, uid }: ControllerRef) -> Option<(ObjectRef, Value)> {
        let owner = self.get(&target).filter(|owner| owner["metadata"]["uid"] == uid)?;
        Some((target, owner))
    }

    fn above(&self, kind: &Kind, child: &Value) -> Option<(ObjectRef, Value)> {
        let (target, owner) = self.resolve(controller_of(kind, child)?)?;
        let is_revision = child[TEMPLATE] == owner[TEMPLATE]
            || self.revisions.get(&target).is_some_and(|known| known.contains(&fingerprint(child)));
        is_revision.then_some((target, owner))
    }

    fn get(&self, target: &ObjectRef) -> Option<Value> {
        self.tables.get(&target.kind)?.get(&Name::of(target)).map(Object::value)
    }
}

/// A new object's owner reference, if that owner's controller is who creates it.
fn trusted_reference(target: &ObjectRef, object: &Value, user: &str) -> Option<ControllerRef> {
    let mut reference = controller_of(&target.kind, object)?;
    reference.owner.namespace.clone_from(&target.namespace);
    workload::is_controller(user, &reference.owner.kind).then_some(reference)
}

fn synced_pair<'a>(tables: &'a BTreeMap<Kind, Table>, one: &Kind, other: &Kind) -> Option<(&'a Table, &'a Table)> {
    let synced = |kind| tables.get(kind).filter(|table| *table.sync() == SyncState::Synced);
    synced(one).zip(synced(other))
}

/// A ReplicaSet's template can be edited, so its UID alone would not do.
fn fingerprint(child: &Value) -> Fingerprint {
    Sha256::digest(format!("{}{}", child["metadata"]["uid"], child[TEMPLATE])).into()
}

/// All that is asked of a workload here. Each replica holds one for every workload of a kind, so it has a digest in
/// place of the pod template, and no annotations.
pub(super) fn summarize(kind: &Kind, workload: &Object) -> Object {
    let body = workload.value();
    let kept = ["name", "namespace", "uid", "labels", "ownerReferences"].into_iter();
    let metadata = Value::from_iter(kept.filter_map(|field| Some((field, body["metadata"].get(field)?.clone()))));
    let digest = Sha256::digest(template_of(kind, &body).unwrap_or_default().to_string());
    let counts = ["replicas", "active", "failed", "succeeded"].map(|field| body["status"][field].as_u64());
    let summary = json!({
        "metadata": metadata,
        "spec": {"selector": body["spec"]["selector"]},
        TEMPLATE: STANDARD.encode(digest),
        HAS_PODS: counts.iter().any(|count| *count > Some(0)),
    });
    Object::new(summary).unwrap_or_else(|_| workload.clone())
}
