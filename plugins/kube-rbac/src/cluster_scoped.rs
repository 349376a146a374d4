//! Kubernetes' own resources that are in no namespace.
//!
//! A review of one of these looks just like a review of a namespaced resource across all namespaces.
//! Whatever is not listed here is taken for the latter, which errs toward refusing.

/// Users, groups, signers and their like are served nowhere, but the API server asks about them.
pub(crate) fn includes(group: &str, resource: &str) -> bool {
    let resources: &[&str] = match group {
        "" => &["componentstatuses", "groups", "namespaces", "nodes", "persistentvolumes", "users"],
        "admissionregistration.k8s.io" => &[
            "mutatingadmissionpolicies",
            "mutatingadmissionpolicybindings",
            "mutatingwebhookconfigurations",
            "validatingadmissionpolicies",
            "validatingadmissionpolicybindings",
            "validatingwebhookconfigurations",
        ],
        "apiextensions.k8s.io" => &["customresourcedefinitions"],
        "apiregistration.k8s.io" => &["apiservices"],
        "authentication.k8s.io" => &["groups", "selfsubjectreviews", "tokenreviews", "uids", "userextras", "users"],
        "authorization.k8s.io" => &["selfsubjectaccessreviews", "selfsubjectrulesreviews", "subjectaccessreviews"],
        "certificates.k8s.io" => &["certificatesigningrequests", "clustertrustbundles", "signers"],
        "flowcontrol.apiserver.k8s.io" => &["flowschemas", "prioritylevelconfigurations"],
        "internal.apiserver.k8s.io" => &["storageversions"],
        "networking.k8s.io" => &["ingressclasses", "ipaddresses", "servicecidrs"],
        "node.k8s.io" => &["runtimeclasses"],
        "rbac.authorization.k8s.io" => &["clusterrolebindings", "clusterroles"],
        "resource.k8s.io" => &["deviceclasses", "devicetaintrules", "resourceslices"],
        "scheduling.k8s.io" => &["priorityclasses"],
        "storage.k8s.io" => {
            &["csidrivers", "csinodes", "storageclasses", "volumeattachments", "volumeattributesclasses"]
        }
        "storagemigration.k8s.io" => &["storageversionmigrations"],
        _ => &[],
    };
    resources.contains(&resource)
}
