//! Admission rules for a policy that names kinds, where Kubernetes' rules name resources.

use crate::{Admits, Kind};

/// The API server serves these itself, and their plurals are regular.
const BUILT_IN_GROUPS: [&str; 19] = [
    "",
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "apps",
    "autoscaling",
    "batch",
    "certificates.k8s.io",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "events.k8s.io",
    "extensions",
    "flowcontrol.apiserver.k8s.io",
    "networking.k8s.io",
    "node.k8s.io",
    "policy",
    "rbac.authorization.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
];

/// The group and kind of an object, then the group and name of a subresource to which it is sent. The status of
/// anything but a Service is left out, since only controllers write it.
const SUBRESOURCES: [(&str, &str, &str, &str); 12] = [
    ("", "Binding", "", "pods/binding"),
    ("", "NodeProxyOptions", "", "nodes/proxy"),
    ("", "Pod", "", "pods/ephemeralcontainers"),
    ("", "Pod", "", "pods/resize"),
    ("", "PodAttachOptions", "", "pods/attach"),
    ("", "PodExecOptions", "", "pods/exec"),
    ("", "PodPortForwardOptions", "", "pods/portforward"),
    ("", "PodProxyOptions", "", "pods/proxy"),
    ("", "Service", "", "services/status"),
    ("", "ServiceProxyOptions", "", "services/proxy"),
    ("autoscaling", "Scale", "*", "*/scale"),
    ("policy", "Eviction", "", "pods/eviction"),
];

impl Admits {
    /// Rules for every create and update whose object has this group and kind, either of which may be `*`.
    /// A custom kind may have any plural, so its rule covers its whole group. Check the kind again in `admit`.
    pub fn for_kind(group: &str, kind: &str) -> Vec<Self> {
        let plural = match kind != "*" && BUILT_IN_GROUPS.contains(&group) {
            true => Kind::parse("", kind).plural(),
            false => "*".into(),
        };
        let fits = |pattern: &str, word: &str| pattern == "*" || pattern == word;
        let subresources =
            SUBRESOURCES.iter().filter(|(its_group, its_kind, ..)| fits(group, its_group) && fits(kind, its_kind));
        let subresources = subresources.map(|(_, _, group, resource)| Self::writes(*group, [*resource]));
        [Self::writes(group, [plural])].into_iter().chain(subresources).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_is_admitted_wherever_its_objects_are_sent() {
        for (group, kind, expected) in [
            ("", "Pod", &[":pods", ":pods/ephemeralcontainers", ":pods/resize"][..]),
            ("networking.k8s.io", "NetworkPolicy", &["networking.k8s.io:networkpolicies"]),
            ("autoscaling", "Scale", &["autoscaling:scales", "*:*/scale"]),
            ("policy", "*", &["policy:*", ":pods/eviction"]),
            ("sea.example", "Octopus", &["sea.example:*"]),
            ("*", "Octopus", &["*:*"]),
        ] {
            let spell = |rule: &Admits| format!("{}:{}", rule.group, rule.resources.join(","));
            assert_eq!(Vec::from_iter(Admits::for_kind(group, kind).iter().map(spell)), expected);
        }
    }
}
