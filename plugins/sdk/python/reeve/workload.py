"""Finds the pod in any workload, and the containers in that.

A workload is a Pod, one of Kubernetes' own kinds that has a pod template, or any other object that has
`spec.template.spec.containers`.
"""

from reeve import Admits, Json, k8s

CONTAINER_LISTS = ("initContainers", "containers", "ephemeralContainers")
CONTROLLERS = ("DaemonSet", "Deployment", "Job", "ReplicaSet", "ReplicationController", "StatefulSet")


def admits() -> list[Admits]:
    """For a description's `admits`: the writes of pods, and of Kubernetes' own workloads."""
    return [
        Admits("", ["pods", "pods/ephemeralcontainers", "podtemplates", "replicationcontrollers"]),
        Admits("apps", ["daemonsets", "deployments", "replicasets", "statefulsets"]),
        Admits("batch", ["cronjobs", "jobs"]),
    ]


def pod_spec(body: Json) -> k8s.V1PodSpecDict | None:
    """None if the object is no workload, or has no pod spec. A change to the spec changes the object."""
    spec: k8s.V1PodSpecDict | None = at(pod(body), "spec")
    return spec if isinstance(spec, dict) else None


def containers(body: Json) -> list[k8s.V1ContainerDict]:
    """The init, regular and ephemeral containers of a workload, in that order. A change to one changes the object."""
    lists = (at(pod_spec(body), name) for name in CONTAINER_LISTS)
    return [container for items in lists if isinstance(items, list) for container in items]


def pod(body: Json) -> Json:
    kind, template = at(body, "kind"), at(body, "spec", "template")
    if kind == "Pod":
        return body
    if kind == "PodTemplate":
        return at(body, "template")
    if kind == "CronJob":
        return at(body, "spec", "jobTemplate", "spec", "template")
    return template if kind in CONTROLLERS or isinstance(at(template, "spec", "containers"), list) else None


def at(value: Json, *keys: str) -> Json:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
