"""Admission rules for a policy that names kinds, where Kubernetes' rules name resources."""

from reeve import Admits

# The API server serves these itself, and their plurals are regular.
BUILT_IN_GROUPS = (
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
)

# The group and kind of an object, then the group and name of a subresource to which it is sent. The status of anything
# but a Service is left out, since only controllers write it.
SUBRESOURCES = (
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
)


def admits_kind(group: str, kind: str) -> list[Admits]:
    """Rules for every create and update whose object has this group and kind, either of which may be `*`.

    A custom kind may have any plural, so its rule covers its whole group. Check the kind again in `admit`.
    """
    resource = plural(kind.lower()) if kind != "*" and group in BUILT_IN_GROUPS else "*"
    subresources = [row for row in SUBRESOURCES if group in ("*", row[0]) and kind in ("*", row[1])]
    return [Admits(group, [resource]), *(Admits(row[2], [row[3]]) for row in subresources)]


def plural(name: str) -> str:
    if name.endswith("y") and not name.endswith(("ay", "ey", "iy", "oy", "uy")):
        return f"{name[:-1]}ies"
    if name.endswith(("ss", "x", "ch", "sh")):
        return f"{name}es"
    return name if name.endswith("s") else f"{name}s"
