//! Kyverno's own kinds, and those that hold pods.

use reeve_sdk::Kind;

pub(crate) const FILES: &str = "files";
pub(crate) const MANIFESTS: &str = "manifests";
pub(crate) const GROUP: &str = "kyverno.io";
pub(crate) const CEL_GROUP: &str = "policies.kyverno.io";

pub(crate) const CLUSTER_POLICY: Kind = Kind::kubernetes(GROUP, "ClusterPolicy");
pub(crate) const POLICY: Kind = Kind::kubernetes(GROUP, "Policy");
pub(crate) const EXCEPTION: Kind = Kind::kubernetes(GROUP, "PolicyException");
pub(crate) const CEL_EXCEPTION: Kind = Kind::kubernetes(CEL_GROUP, "PolicyException");

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Family {
    /// `ClusterPolicy` and `Policy`.
    Rules,
    Cel,
    /// It is unsupported, and the requests that it matches fail.
    ImageValidating,
    /// It is unsupported, and matches no request.
    Cleanup,
    Exception,
}

pub(crate) struct OwnKind {
    pub kind: Kind,
    pub family: Family,
    pub is_namespaced: bool,
    pub short_name: &'static str,
}

const fn cluster_wide(kind: Kind, family: Family, short_name: &'static str) -> OwnKind {
    OwnKind { kind, family, is_namespaced: false, short_name }
}

const fn namespaced(kind: Kind, family: Family, short_name: &'static str) -> OwnKind {
    OwnKind { kind, family, is_namespaced: true, short_name }
}

const fn cel(name: &'static str) -> Kind {
    Kind::kubernetes(CEL_GROUP, name)
}

pub(crate) static OWN: [OwnKind; 16] = [
    cluster_wide(CLUSTER_POLICY, Family::Rules, "cpol"),
    namespaced(POLICY, Family::Rules, "pol"),
    cluster_wide(cel("ValidatingPolicy"), Family::Cel, "vpol"),
    namespaced(cel("NamespacedValidatingPolicy"), Family::Cel, "nvpol"),
    cluster_wide(cel("MutatingPolicy"), Family::Cel, "mpol"),
    namespaced(cel("NamespacedMutatingPolicy"), Family::Cel, "nmpol"),
    cluster_wide(cel("GeneratingPolicy"), Family::Cel, "gpol"),
    namespaced(cel("NamespacedGeneratingPolicy"), Family::Cel, "ngpol"),
    namespaced(EXCEPTION, Family::Exception, "polex"),
    namespaced(CEL_EXCEPTION, Family::Exception, ""),
    cluster_wide(cel("ImageValidatingPolicy"), Family::ImageValidating, ""),
    namespaced(cel("NamespacedImageValidatingPolicy"), Family::ImageValidating, ""),
    cluster_wide(cel("DeletingPolicy"), Family::Cleanup, ""),
    namespaced(cel("NamespacedDeletingPolicy"), Family::Cleanup, ""),
    cluster_wide(Kind::kubernetes(GROUP, "ClusterCleanupPolicy"), Family::Cleanup, ""),
    namespaced(Kind::kubernetes(GROUP, "CleanupPolicy"), Family::Cleanup, ""),
];

pub(crate) fn own(kind: &Kind) -> Option<&'static OwnKind> {
    OWN.iter().find(|own| own.kind.is(kind))
}

pub(crate) const TEMPLATE: &[&str] = &["spec", "template"];
pub(crate) const CRON_JOB_TEMPLATE: &[&str] = &["spec", "jobTemplate", "spec", "template"];

/// The path to the pod in a pod, or in one of Kubernetes' pod controllers.
pub(crate) fn path_to_pod(kind: &str) -> Option<&'static [&'static str]> {
    match kind {
        "Pod" => Some(&[]),
        "CronJob" => Some(CRON_JOB_TEMPLATE),
        "DaemonSet" | "Deployment" | "Job" | "ReplicaSet" | "ReplicationController" | "StatefulSet" => Some(TEMPLATE),
        _ => None,
    }
}
