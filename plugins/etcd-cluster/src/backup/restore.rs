//! Fills the first member's volume from a snapshot, before the cluster has any pods.
//!
//! The claim is the record. Reeve creates it for the restore, a Job runs only while it says so, and once the Job has
//! succeeded it is a volume that has served, like any that an earlier cluster left. The cluster then grows from it.

use reeve_sdk::{Fault, ReadError, prelude::*, status};

use super::{
    JOB, Restore, digest, name_within,
    outcome::{self, Runs},
    pod::{self, SNAPSHOT_FILE, Step},
};
use crate::{
    fault::{RESTORING, Stop},
    names::{CLAIM, Names, Scheme, USER, VOLUME},
    resource::Resource,
    spec::Spec,
    user::OWNER_ANNOTATION,
    volumes::{FORMED_ANNOTATION, RESTORED_ANNOTATION, Volumes},
    workload,
};

/// On the claim, until the data is in place.
const UNFINISHED_ANNOTATION: &str = "reeve.dev/etcd-restoring";
/// On the Job and its pods: the cluster's name.
pub(crate) const LABEL: &str = "reeve.dev/etcd-restore";
const MOUNT: &str = "/volume";
/// A Job's name is also a label.
const MAX_NAME_LENGTH: usize = 63;
/// Revisions that were handed out after the snapshot must not be handed out again. This is more than a week's worth at
/// 1,000 writes a second.
const BUMP: &str = "--bump-revision=1000000000";
const FETCH: &str = include_str!("fetch.sh");
const PLACE: &str = include_str!("place.sh");

pub(crate) enum Progress<'a> {
    /// The cluster may not start yet. The answer has all that the restore needs.
    Waiting(Fault),
    /// With the snapshot that its data came from, if any.
    Done(Option<&'a str>),
}

pub(crate) struct Restorer<'a> {
    pub cx: &'a Context<'a>,
    pub cluster: &'a Resource,
    pub names: Names<'a>,
    pub spec: &'a Spec<'a>,
    pub volumes: &'a Volumes,
    /// It has a StatefulSet, or a record of its members.
    pub has_started: bool,
}

impl Restorer<'_> {
    pub(crate) fn advance<'r>(&self, restore: Option<&Restore<'r>>, answer: &mut Answer) -> Result<Progress<'r>, Stop> {
        let target = CLAIM.at(self.names.namespace, format!("{VOLUME}-{}", self.names.pod(0)));
        let claim = self.cx.metadata(&target)?;
        let annotation = |key| claim.as_ref().and_then(|claim| claim.annotation(key));
        let is_unfinished = annotation(UNFINISHED_ANNOTATION).is_some() && !self.has_started;
        let Some(restore) = restore else {
            if is_unfinished {
                let message = format!("is gone, but its restore is unfinished; delete the claim {}", target.name);
                return Err(Fault::invalid("spec.restore", message).into());
            }
            return Ok(Progress::Done(None));
        };
        let claims = self.volumes.ordinals().len();
        let progress = match &claim {
            Some(claim) if claim.is_deleting() && !self.has_started => {
                waiting(format!("waiting for the volume claim {} to go", claim.name))
            }
            None if claims == 0 && !self.has_started => {
                answer.push(Action::create(target, self.new_claim()));
                waiting("creating the first volume claim")
            }
            Some(claim) if is_unfinished && claims == 1 => self.run_job(answer, restore, claim)?,
            // The first member's volume may have been replaced since.
            _ if annotation(RESTORED_ANNOTATION) == Some(restore.snapshot)
                || self.cluster.status()["restoredFrom"] == restore.snapshot =>
            {
                return Ok(Progress::Done(Some(restore.snapshot)));
            }
            _ => {
                let message = "can't replace the data that the cluster has; remove it, or restore to a new EtcdCluster";
                return Err(Fault::invalid("spec.restore", message).into());
            }
        };
        // A Job that is no longer named is deleted.
        answer.complete = true;
        Ok(Progress::Waiting(progress))
    }

    /// Deletes the users that Reeve had made in the snapshot, whose passwords and rights may have been revoked since.
    /// Call it while the cluster is locked. Once it is open, each EtcdUser makes its user again.
    pub(crate) fn delete_old_users(&self) -> Result<Vec<Action>, ReadError> {
        if self.volumes.annotation(RESTORED_ANNOTATION).is_none() {
            return Ok(Vec::new());
        }
        let filter = Filter { namespace: self.names.own(&Kind::SOURCE).inside(), ..Filter::default() };
        let users = self.cx.list_metadata(&USER, &filter)?;
        let own = users.iter().filter(|user| user.annotation(OWNER_ANNOTATION).is_some());
        Ok(own.map(|user| Action::delete(self.names.inside(&USER, &user.name))).collect())
    }

    fn new_claim(&self) -> Value {
        let spec = workload::without_nulls(workload::claim(self.names, self.spec, None)["spec"].take());
        let metadata = json!({"labels": self.names.labels(), "annotations": {UNFINISHED_ANNOTATION: "true"}});
        json!({"metadata": metadata, "spec": spec})
    }

    fn run_job(&self, answer: &mut Answer, restore: &Restore, claim: &Metadata) -> Result<Fault, Stop> {
        let labels = json!({"app.kubernetes.io/name": "etcd-restore", LABEL: self.names.cluster});
        let spec = pod::job(self.steps(restore, claim), &labels, &restore.transfer, self.spec, &self.spec.affinity);
        // A Job can't be edited, so an edit makes another.
        let name = name_within(self.names.cluster, &format!("restore-{}", digest(&spec.to_string())), MAX_NAME_LENGTH);
        let runs = Runs::read(self.cx, self.names.namespace, LABEL, self.names.cluster)?;
        let job = runs.jobs.iter().find(|job| outcome::name(job) == name);
        if job.is_none() && (!runs.jobs.is_empty() || !runs.pods.is_empty()) {
            return Ok(waiting("waiting for the pods of an earlier attempt to go"));
        }
        let target = JOB.at(self.names.namespace, &name);
        answer.push(Action::apply(target, json!({"metadata": {"labels": labels}, "spec": spec})));

        if job.is_some_and(|job| status::is_true(&job["status"], "Complete")) {
            let annotations = json!({
                UNFINISHED_ANNOTATION: null, RESTORED_ANNOTATION: restore.snapshot, FORMED_ANNOTATION: "true",
            });
            let claim = CLAIM.at(&claim.namespace, &claim.name);
            answer.push(Action::patch(claim, json!({"metadata": {"annotations": annotations}})));
            return Ok(waiting("the data is in place"));
        }
        Ok(match runs.last_failure() {
            Some(failure) if failure.is_unscheduled => waiting(failure.message),
            Some(failure) => Fault::new("RestoreFailed", failure.message),
            None => waiting(format!("the Job {name} restores {}", restore.snapshot)),
        })
    }

    fn steps(&self, restore: &Restore, claim: &Metadata) -> Vec<Step> {
        let on_volume = |step: Step| step.mount(MOUNT, json!({"persistentVolumeClaim": {"claimName": claim.name}}));
        // By this, a second attempt knows the work of the first.
        let identity = format!("{} {}", claim.uid, restore.snapshot);
        let script = |name, script| {
            on_volume(Step::script(name, &restore.transfer, script)).env("VOLUME", MOUNT).env("RESTORE", &identity)
        };
        let fetch = restore.transfer.store.open(script("fetch", FETCH).env("SNAPSHOT", restore.snapshot), true);
        let (member, peer) = (self.names.pod(0), self.names.peer_url(Scheme::Https, 0));
        let arguments = [
            "snapshot",
            "restore",
            SNAPSHOT_FILE,
            &format!("--data-dir={MOUNT}/restoring"),
            &format!("--name={member}"),
            &format!("--initial-cluster={member}={peer}"),
            &format!("--initial-advertise-peer-urls={peer}"),
            &format!("--initial-cluster-token={}", self.cluster.metadata.uid),
            BUMP,
            // A watcher that resumes is then told to list again.
            "--mark-compacted",
        ];
        vec![fetch, on_volume(Step::etcd("restore", self.spec.image, "etcdutl", &arguments)), script("place", PLACE)]
    }
}

fn waiting(message: impl std::fmt::Display) -> Fault {
    Fault::new(RESTORING, message)
}
