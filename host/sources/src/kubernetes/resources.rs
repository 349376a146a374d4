//! The names by which people know kinds: from a cluster, or offline from a list and the CRDs given.

use reeve_contract::{KUBERNETES, Kind};
use reeve_formats::Manifest;
use serde_json::Value;

use super::ResourceType;

/// By group and version, each kind with its short name. `!` marks those that are in no namespace.
const BUILT_IN: [(&str, &str); 24] = [
    (
        "v1",
        "Pod:po Service:svc ConfigMap:cm Secret ServiceAccount:sa PersistentVolumeClaim:pvc Endpoints:ep Event:ev \
         LimitRange:limits ResourceQuota:quota PodTemplate ReplicationController:rc !Namespace:ns !Node:no \
         !PersistentVolume:pv Binding !ComponentStatus:cs",
    ),
    ("apps/v1", "Deployment:deploy DaemonSet:ds ReplicaSet:rs StatefulSet:sts ControllerRevision"),
    ("batch/v1", "Job CronJob:cj"),
    ("autoscaling/v2", "HorizontalPodAutoscaler:hpa"),
    ("networking.k8s.io/v1", "Ingress:ing NetworkPolicy:netpol !IngressClass !IPAddress:ip !ServiceCIDR"),
    ("rbac.authorization.k8s.io/v1", "Role RoleBinding !ClusterRole !ClusterRoleBinding"),
    (
        "authorization.k8s.io/v1",
        "!SubjectAccessReview LocalSubjectAccessReview !SelfSubjectAccessReview !SelfSubjectRulesReview",
    ),
    ("policy/v1", "PodDisruptionBudget:pdb"),
    ("coordination.k8s.io/v1", "Lease"),
    ("discovery.k8s.io/v1", "EndpointSlice"),
    (
        "storage.k8s.io/v1",
        "!StorageClass:sc !VolumeAttachment !CSIDriver !CSINode CSIStorageCapacity !VolumeAttributesClass:vac",
    ),
    ("scheduling.k8s.io/v1", "!PriorityClass:pc"),
    ("node.k8s.io/v1", "!RuntimeClass"),
    ("apiregistration.k8s.io/v1", "!APIService"),
    ("flowcontrol.apiserver.k8s.io/v1", "!FlowSchema !PriorityLevelConfiguration"),
    ("certificates.k8s.io/v1", "!CertificateSigningRequest:csr"),
    ("apiextensions.k8s.io/v1", "!CustomResourceDefinition:crd"),
    (
        "admissionregistration.k8s.io/v1",
        "!ValidatingWebhookConfiguration !MutatingWebhookConfiguration \
         !ValidatingAdmissionPolicy !ValidatingAdmissionPolicyBinding",
    ),
    ("authentication.k8s.io/v1", "!TokenReview !SelfSubjectReview"),
    ("events.k8s.io/v1", "Event"),
    ("resource.k8s.io/v1", "!DeviceClass ResourceClaim ResourceClaimTemplate !ResourceSlice"),
    ("admissionregistration.k8s.io/v1beta1", "!MutatingAdmissionPolicy !MutatingAdmissionPolicyBinding"),
    // Kubernetes has removed these, and policies exist to find them in manifests.
    ("policy/v1beta1", "!PodSecurityPolicy"),
    ("extensions/v1beta1", "DaemonSet Deployment Ingress NetworkPolicy ReplicaSet !PodSecurityPolicy"),
];

/// In order of preference.
pub struct Resources(pub Vec<ResourceType>);

impl ResourceType {
    pub fn to_kind(&self) -> Kind {
        Kind { source: KUBERNETES.into(), group: self.group.clone().into(), name: self.kind.clone().into() }
    }
}

impl Resources {
    pub fn built_in() -> Self {
        Self::offline([].into_iter())
    }

    pub fn offline<'a>(manifests: impl Iterator<Item = &'a Manifest>) -> Self {
        let built_in = BUILT_IN.into_iter().flat_map(|(api_version, kinds)| {
            kinds.split(' ').map(move |entry| {
                let (kind, short_name) =
                    entry.split_once(':').map_or((entry, None), |(kind, short)| (kind, Some(short.into())));
                let guessed = guess(api_version, kind.trim_start_matches('!'), !kind.starts_with('!'));
                ResourceType { short_names: Vec::from_iter(short_name), ..guessed }
            })
        });
        Self(built_in.chain(manifests.filter_map(Self::defined_by)).collect())
    }

    /// The kind that a manifest defines, if it is a CRD.
    pub fn defined_by(manifest: &Manifest) -> Option<ResourceType> {
        (manifest.kind() == "CustomResourceDefinition").then(|| Self::defined_in(&manifest.value))
    }

    pub fn defined_in(crd: &Value) -> ResourceType {
        let text = |path| crd.pointer(path).and_then(Value::as_str).unwrap_or_default().to_owned();
        ResourceType {
            group: text("/spec/group"),
            kind: text("/spec/names/kind"),
            plural: text("/spec/names/plural"),
            short_names: serde_json::from_value(crd["spec"]["names"]["shortNames"].clone()).unwrap_or_default(),
            namespaced: text("/spec/scope") != "Cluster",
            ..ResourceType::default()
        }
    }

    pub fn find(&self, kind: &Kind) -> Option<&ResourceType> {
        self.0.iter().find(|known| known.group == *kind.group && known.kind == *kind.name)
    }

    /// A kind that is not known is taken to be in a namespace.
    pub fn of_kind(&self, kind: &Kind) -> ResourceType {
        self.find(kind).cloned().unwrap_or_else(|| guess(&format!("{}/", kind.group), &kind.name, true))
    }

    /// As kubectl reads `pods`, `po`, `Pod`, `deployments.apps` or `deployments.v1.apps`.
    pub fn named(&self, name: &str) -> Option<&ResourceType> {
        let name = name.to_lowercase();
        let (name, group) = name.split_once('.').map_or((&*name, None), |(name, group)| (name, Some(group)));
        self.0.iter().find(|known| {
            (known.plural == name
                || known.kind.eq_ignore_ascii_case(name)
                || known.short_names.iter().any(|short| short == name))
                && group
                    .is_none_or(|group| group == known.group || group == format!("{}.{}", known.version, known.group))
        })
    }

    /// A kind that is not known is taken to be in a namespace if its manifest names one.
    pub fn of(&self, manifest: &Manifest) -> ResourceType {
        let guessed = guess(
            manifest.value["apiVersion"].as_str().unwrap_or_default(),
            manifest.kind(),
            !manifest.namespace().is_empty(),
        );
        let known = self.0.iter().find(|known| known.group == guessed.group && known.kind == guessed.kind);
        known.map_or(guessed.clone(), |known| ResourceType { version: guessed.version, ..known.clone() })
    }
}

fn guess(api_version: &str, kind: &str, namespaced: bool) -> ResourceType {
    let (group, version) = api_version.rsplit_once('/').unwrap_or(("", api_version));
    let lower = kind.to_lowercase();
    let plural = match lower.strip_suffix('y') {
        _ if lower == "endpoints" => lower,
        Some(stem) if !stem.ends_with(['a', 'e', 'o', 'u']) => format!("{stem}ies"),
        _ if lower.ends_with('s') => format!("{lower}es"),
        _ => format!("{lower}s"),
    };
    ResourceType {
        group: group.into(),
        version: version.into(),
        kind: kind.into(),
        plural,
        namespaced,
        ..ResourceType::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_is_found_by_any_of_its_names() {
        let resources = Resources::built_in();
        for (name, expected) in [
            ("po", Some(("", "pods", true))),
            ("Endpoints", Some(("", "endpoints", true))),
            ("deploy", Some(("apps", "deployments", true))),
            ("deployments.v1.apps", Some(("apps", "deployments", true))),
            ("networkpolicy.networking.k8s.io", Some(("networking.k8s.io", "networkpolicies", true))),
            ("sc", Some(("storage.k8s.io", "storageclasses", false))),
            ("deployments.example.com", None),
        ] {
            let found = resources.named(name).map(|found| (&*found.group, &*found.plural, found.namespaced));
            assert_eq!(found, expected, "{name}");
        }
    }
}
