//! The kinds that others refer to.

use reeve_sdk::Kind;

pub(crate) const ADMISSION: &str = "admissionregistration.k8s.io";
pub(crate) const CERT_MANAGER: &str = "cert-manager.io";
pub(crate) const GATEWAY_API: &str = "gateway.networking.k8s.io";
pub(crate) const NETWORKING: &str = "networking.k8s.io";
pub(crate) const RBAC: &str = "rbac.authorization.k8s.io";

pub(crate) const CLAIM: Kind = Kind::kubernetes("", "PersistentVolumeClaim");
pub(crate) const GATEWAY_CLASS: Kind = Kind::kubernetes(GATEWAY_API, "GatewayClass");
pub(crate) const INGRESS_CLASS: Kind = Kind::kubernetes(NETWORKING, "IngressClass");
pub(crate) const JOB: Kind = Kind::kubernetes("batch", "Job");
pub(crate) const NETWORK_POLICY: Kind = Kind::kubernetes(NETWORKING, "NetworkPolicy");
pub(crate) const PRIORITY_CLASS: Kind = Kind::kubernetes("scheduling.k8s.io", "PriorityClass");
pub(crate) const RUNTIME_CLASS: Kind = Kind::kubernetes("node.k8s.io", "RuntimeClass");
pub(crate) const SERVICE_ACCOUNT: Kind = Kind::kubernetes("", "ServiceAccount");
pub(crate) const STORAGE_CLASS: Kind = Kind::kubernetes("storage.k8s.io", "StorageClass");
pub(crate) const VOLUME: Kind = Kind::kubernetes("", "PersistentVolume");

/// The group and the name, to match on.
pub(crate) fn parts(kind: &Kind) -> (&str, &str) {
    (&kind.group, &kind.name)
}
