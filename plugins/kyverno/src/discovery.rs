//! Which kinds there are. Policies name kinds, often without a group, where webhook rules and API paths name plurals.

use reeve_sdk::{Access, Context, KUBERNETES, Kind, ObjectRef, Observation, ReadError, ValueExt};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::kinds::{FILES, MANIFESTS};

/// Offline there is one for each kind among the given objects.
const API_RESOURCE: Kind = Kind::of(MANIFESTS, "", "APIResource");
const CUSTOM: &str = "resources";

/// Each of Kubernetes' own groups, with its namespaced kinds and its cluster-scoped ones.
const BUILT_IN: [(&str, &str, &str); 20] = [
    (
        "",
        "Binding ConfigMap Endpoints Event LimitRange PersistentVolumeClaim Pod PodTemplate ReplicationController \
         ResourceQuota Secret Service ServiceAccount",
        "Namespace Node PersistentVolume",
    ),
    (
        "admissionregistration.k8s.io",
        "",
        "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration \
         ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration",
    ),
    ("apiextensions.k8s.io", "", "CustomResourceDefinition"),
    ("apiregistration.k8s.io", "", "APIService"),
    ("apps", "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet", ""),
    ("authentication.k8s.io", "", "SelfSubjectReview TokenReview"),
    (
        "authorization.k8s.io",
        "LocalSubjectAccessReview",
        "SelfSubjectAccessReview SelfSubjectRulesReview SubjectAccessReview",
    ),
    ("autoscaling", "HorizontalPodAutoscaler", ""),
    ("batch", "CronJob Job", ""),
    ("certificates.k8s.io", "", "CertificateSigningRequest ClusterTrustBundle"),
    ("coordination.k8s.io", "Lease", ""),
    ("discovery.k8s.io", "EndpointSlice", ""),
    ("flowcontrol.apiserver.k8s.io", "", "FlowSchema PriorityLevelConfiguration"),
    ("networking.k8s.io", "Ingress NetworkPolicy", "IPAddress IngressClass ServiceCIDR"),
    ("node.k8s.io", "", "RuntimeClass"),
    ("policy", "PodDisruptionBudget", ""),
    ("rbac.authorization.k8s.io", "Role RoleBinding", "ClusterRole ClusterRoleBinding"),
    ("resource.k8s.io", "ResourceClaim ResourceClaimTemplate", "DeviceClass ResourceSlice"),
    ("scheduling.k8s.io", "", "PriorityClass"),
    ("storage.k8s.io", "CSIStorageCapacity", "CSIDriver CSINode StorageClass VolumeAttachment VolumeAttributesClass"),
];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Resource {
    pub group: String,
    /// The kind's name.
    pub name: String,
    pub plural: String,
    pub is_namespaced: bool,
    /// No definition is known, so the plural and the scope are the usual ones.
    pub is_guessed: bool,
}

impl Resource {
    fn regular(group: &str, name: &str, is_namespaced: bool) -> Self {
        let plural = Kind::parse(KUBERNETES, name).plural();
        Self { group: group.into(), name: name.into(), plural, is_namespaced, is_guessed: false }
    }

    pub(crate) fn kind(&self) -> Kind {
        Kind { source: KUBERNETES.into(), group: self.group.clone().into(), name: self.name.clone().into() }
    }
}

pub(crate) fn watches() -> [Access; 3] {
    [Kind::CRD, Kind::CRD.in_source(FILES), API_RESOURCE].map(|kind| Access::watch(&kind).optional())
}

/// Adds the entries of an object that defines a kind. Any other object adds none.
pub(crate) fn observe(observation: Observation, of: &ObjectRef, object: &Value) -> serde_json::Result<Observation> {
    let resource = if of.kind.is(&Kind::CRD) {
        let text = |path| object["spec"].at(path).text().to_owned();
        let (group, name, plural) = (text("group"), text("names.kind"), text("names.plural"));
        Resource { group, name, plural, is_namespaced: text("scope") != "Cluster", is_guessed: false }
    } else if of.kind == API_RESOURCE {
        let kind = Kind::parse(KUBERNETES, &of.name);
        Resource { is_guessed: true, ..Resource::regular(&kind.group, &kind.name, true) }
    } else {
        return Ok(observation);
    };
    let observation = observation.entry(CUSTOM, &resource)?.entry(name_key(&resource.name), &resource)?;
    observation.entry(plural_key(&resource.group, &resource.plural), &resource)
}

pub(crate) fn by_plural(cx: &Context, group: &str, plural: &str) -> Result<Option<Resource>, ReadError> {
    match built_in(|its_group, _| its_group == group).find(|resource| resource.plural == plural) {
        Some(resource) => Ok(Some(resource)),
        None => Ok(distinct(cx.lookup(&plural_key(group, plural))?).pop()),
    }
}

pub(crate) fn by_kind(cx: &Context, kind: &Kind) -> Result<Option<Resource>, ReadError> {
    match built_in(|group, name| group == kind.group && name == kind.name).next() {
        Some(resource) => Ok(Some(resource)),
        None => Ok(named(cx, &kind.name)?.into_iter().find(|resource| resource.group == kind.group)),
    }
}

/// The kinds of this name, in any group.
pub(crate) fn named(cx: &Context, name: &str) -> Result<Vec<Resource>, ReadError> {
    Ok(distinct(built_in(|_, its_name| its_name == name).chain(cx.lookup(&name_key(name))?).collect()))
}

pub(crate) fn all(cx: &Context) -> Result<Vec<Resource>, ReadError> {
    Ok(distinct(built_in(|_, _| true).chain(cx.lookup(CUSTOM)?).collect()))
}

pub(crate) fn is_built_in(group: &str) -> bool {
    BUILT_IN.iter().any(|(known, ..)| *known == group)
}

fn built_in(is_wanted: impl Fn(&str, &str) -> bool) -> impl Iterator<Item = Resource> {
    let kinds = BUILT_IN.into_iter().flat_map(|(group, namespaced, cluster_scoped)| {
        let namespaced = namespaced.split_whitespace().map(move |name| (group, name, true));
        namespaced.chain(cluster_scoped.split_whitespace().map(move |name| (group, name, false)))
    });
    let wanted = kinds.filter(move |(group, name, _)| is_wanted(group, name));
    wanted.map(|(group, name, is_namespaced)| Resource::regular(group, name, is_namespaced))
}

/// One for each kind. A definition wins over a guess.
fn distinct(mut resources: Vec<Resource>) -> Vec<Resource> {
    resources.sort_by_cached_key(|it| (it.group.clone(), it.name.clone(), it.is_guessed));
    resources.dedup_by(|one, other| one.group == other.group && one.name == other.name);
    resources
}

fn name_key(name: &str) -> String {
    format!("{CUSTOM}/kind/{name}")
}

fn plural_key(group: &str, plural: &str) -> String {
    format!("{CUSTOM}/plural/{plural}.{group}")
}
