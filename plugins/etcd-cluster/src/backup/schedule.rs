//! The CronJob that takes a snapshot, verifies it, stores it, and deletes the oldest ones.

use reeve_sdk::{Fault, prelude::*};

use super::{
    Backup, CRON_JOB, name_within,
    pod::{self, SNAPSHOT_FILE, Step, WORK, secret_value},
    spec::DEADLINE,
    store::Store,
};
use crate::{
    fault::Stop,
    names::{Names, PASSWORD_KEY, VOLUME},
    pods::{Pod, Pods},
    resource::Resource,
    root::ROOT,
    spec::Spec,
    tls::Client,
};

/// On the Jobs and their pods: the EtcdCluster's UID.
pub(crate) const LABEL: &str = "reeve.dev/etcd-backup";
/// Kubernetes adds 11 characters to a CronJob's name, in a label of 63.
const MAX_NAME_LENGTH: usize = 52;
const AUTHORITY_MOUNT: &str = "/etcd-authority";
const SCRIPT: &str = include_str!("store.sh");

/// A member's volume would take the snapshots with it when it is lost.
pub(super) fn check(names: Names, backup: &Backup) -> Result<(), Fault> {
    let Store::Volume { claim } = backup.transfer.store else { return Ok(()) };
    match claim.split_once('-') {
        Some((VOLUME, pod)) if names.ordinal_of_pod(pod).is_some() => {
            Err(Fault::invalid("spec.backup.volume.claimName", "is the claim of one of the members"))
        }
        _ => Ok(()),
    }
}

/// None unless backups are asked for and the cluster takes clients.
pub(crate) fn apply(
    cx: &Context,
    cluster: &Resource,
    names: Names,
    spec: &Spec,
    pods: &Pods,
    backup: Option<&Backup>,
) -> Result<Option<Action>, Stop> {
    let Some(backup) = backup else { return Ok(None) };
    let target = CRON_JOB.at(names.namespace, name_within(names.cluster, "backup", MAX_NAME_LENGTH));
    // Restarts end at the first member, so an image that doesn't work stops no backup.
    let image = pods.iter().find(|pod| pod.is_ready()).map_or(spec.image, Pod::image);
    let body =
        Client::read(cx, names)?.map(|client| cron_job(names, &cluster.metadata.uid, spec, image, backup, &client));
    Ok(body.map(|body| Action::apply(target, body)))
}

fn cron_job(names: Names, uid: &str, spec: &Spec, image: &str, backup: &Backup, client: &Client) -> Value {
    let transfer = &backup.transfer;
    let mut save = Step::etcd("snapshot", image, "etcdctl", &["snapshot", "save", SNAPSHOT_FILE])
        .env("ETCDCTL_ENDPOINTS", &client.endpoint())
        .env("ETCDCTL_DIAL_TIMEOUT", "20s")
        .env("ETCDCTL_USER", ROOT)
        .env_from("ETCDCTL_PASSWORD", secret_value(&names.root_secret().name, PASSWORD_KEY));
    if let Some(authority) = client.authority() {
        save = save
            .mount_key(AUTHORITY_MOUNT, &authority.name, &authority.key)
            .env("ETCDCTL_CACERT", &format!("{AUTHORITY_MOUNT}/{}", authority.key));
    }
    // `status` checks the database's structure. Only a restore checks the hash that the server sent with it.
    let check = Step::etcd("check", image, "etcdutl", &["snapshot", "status", SNAPSHOT_FILE]);
    let trial = format!("--data-dir={WORK}/trial");
    let restore = Step::etcd("try-restore", image, "etcdutl", &["snapshot", "restore", SNAPSHOT_FILE, &trial]);
    let store = Step::script("store", transfer, SCRIPT)
        .env("FOLDER", &folder(names, uid))
        .env("KEEP", &backup.keep.to_string())
        .env("LOCATION", &transfer.store.location())
        .env("REPORT", "/dev/termination-log");

    let labels = json!({"app.kubernetes.io/name": "etcd-backup", LABEL: uid});
    // The members' rules about other pods could keep it off every node that has a member.
    let nodes = &spec.affinity["nodeAffinity"];
    let affinity = if nodes.is_null() { Value::Null } else { json!({"nodeAffinity": nodes}) };
    let steps = vec![save, check, restore, transfer.store.open(store, false)];
    let mut job = pod::job(steps, &labels, transfer, spec, &affinity);
    job["activeDeadlineSeconds"] = DEADLINE.as_secs().into();
    json!({
        "metadata": {"labels": names.labels()},
        "spec": {
            "schedule": backup.schedule,
            "timeZone": "Etc/UTC",
            "concurrencyPolicy": "Forbid",
            "successfulJobsHistoryLimit": 1,
            "failedJobsHistoryLimit": 1,
            "jobTemplate": {"metadata": {"labels": labels}, "spec": job},
        },
    })
}

/// A later EtcdCluster of the same name may be empty. It gets another folder, so it never deletes these snapshots.
fn folder(names: Names, uid: &str) -> String {
    format!("{}/{}-{}", names.namespace, names.cluster, uid.split('-').next().unwrap_or(uid))
}
