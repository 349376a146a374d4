//! The kinds that the plugin uses, and what it calls the parts of a cluster.

use std::fmt;

use reeve_sdk::{AUTH_NAME, OPENED, prelude::*};

pub(crate) const ETCD_CLUSTER: Kind = Kind::kubernetes("reeve.dev", "EtcdCluster");
pub(crate) const ETCD_USER: Kind = Kind::kubernetes("reeve.dev", "EtcdUser");
pub(crate) const WHISKS: [Kind; 2] =
    [Kind::kubernetes("openserverless.org", "Whisk"), Kind::kubernetes("nuvolaris.org", "Whisk")];
pub(crate) const BUDGET: Kind = Kind::kubernetes("policy", "PodDisruptionBudget");
pub(crate) const CLAIM: Kind = Kind::kubernetes("", "PersistentVolumeClaim");
pub(crate) const STATEFUL_SET: Kind = Kind::kubernetes("apps", "StatefulSet");
pub(crate) const AUTH: Kind = Kind::of(OPENED, "", "Auth");
pub(crate) const MEMBER: Kind = Kind::of(OPENED, "", "Member");
pub(crate) const ROLE: Kind = Kind::of(OPENED, "", "Role");
pub(crate) const USER: Kind = Kind::of(OPENED, "", "User");

/// On a cluster's pods and volumes.
pub(crate) const CLUSTER_LABEL: &str = "reeve.dev/etcd-cluster";
/// Selects the members of every cluster, and the pods of backups and restores. Each release has labelled them so.
pub(crate) const OWN_PODS: &str = "app.kubernetes.io/name in (etcd,etcd-backup,etcd-restore)";
pub(crate) const CLIENT_PORT: u16 = 2379;
pub(crate) const PEER_PORT: u16 = 2380;
pub(crate) const VOLUME: &str = "data";
pub(crate) const PASSWORD_KEY: &str = "password";

/// A member's position in the StatefulSet.
pub(crate) type Ordinal = u16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scheme {
    Http,
    Https,
}

impl fmt::Display for Scheme {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Https { "https" } else { "http" })
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Names<'a> {
    pub namespace: &'a str,
    pub cluster: &'a str,
}

impl Names<'_> {
    /// The object of this kind that has the cluster's name.
    pub(crate) fn own(self, kind: &Kind) -> ObjectRef {
        kind.at(self.namespace, self.cluster)
    }

    pub(crate) fn suffixed(self, kind: &Kind, suffix: &str) -> ObjectRef {
        kind.at(self.namespace, format!("{}-{suffix}", self.cluster))
    }

    pub(crate) fn headless(self) -> ObjectRef {
        self.suffixed(&Kind::SERVICE, "headless")
    }

    pub(crate) fn root_secret(self) -> ObjectRef {
        self.suffixed(&Kind::SECRET, "root")
    }

    pub(crate) fn root_copy(self) -> ObjectRef {
        self.suffixed(&Kind::SECRET, "root-copy")
    }

    pub(crate) fn membership(self) -> ObjectRef {
        self.suffixed(&Kind::CONFIG_MAP, "members")
    }

    /// An object in the cluster's etcd.
    pub(crate) fn inside(self, kind: &Kind, name: &str) -> ObjectRef {
        kind.at(self.own(&Kind::SOURCE).inside(), name)
    }

    pub(crate) fn auth(self) -> ObjectRef {
        self.inside(&AUTH, AUTH_NAME)
    }

    pub(crate) fn labels(self) -> Value {
        json!({"app.kubernetes.io/name": "etcd", CLUSTER_LABEL: self.cluster})
    }

    pub(crate) fn pod(self, ordinal: Ordinal) -> String {
        format!("{}-{ordinal}", self.cluster)
    }

    /// It ends at `svc`, so that it holds whatever the cluster's domain is.
    pub(crate) fn url(self, scheme: Scheme, pod: &str, port: u16) -> String {
        format!("{scheme}://{pod}.{}.{}.svc:{port}", self.headless().name, self.namespace)
    }

    pub(crate) fn peer_url(self, scheme: Scheme, ordinal: Ordinal) -> String {
        self.url(scheme, &self.pod(ordinal), PEER_PORT)
    }

    pub(crate) fn ordinal_of_peer(self, url: &str) -> Option<Ordinal> {
        let (pod, _) = url.split_once("://")?.1.split_once('.')?;
        let is_its_url =
            |ordinal| [Scheme::Http, Scheme::Https].into_iter().any(|it| self.peer_url(it, ordinal) == url);
        self.ordinal_of_pod(pod).filter(|ordinal| is_its_url(*ordinal))
    }

    pub(crate) fn ordinal_of_pod(self, pod: &str) -> Option<Ordinal> {
        pod.rsplit_once('-')?.1.parse().ok().filter(|ordinal| self.pod(*ordinal) == pod)
    }

    /// That of the Service for clients.
    pub(crate) fn host(self) -> String {
        format!("{}.{}.svc", self.cluster, self.namespace)
    }

    pub(crate) fn endpoint(self, scheme: Scheme) -> String {
        format!("{scheme}://{}:{CLIENT_PORT}", self.host())
    }
}
