"""`k8s` has the types of Kubernetes' objects as JSON, such as `k8s.V1PodDict`.

A type checker takes them from the package kubernetes-stubs-elephant-fork, and without that package they are `Any`. When
the plugin runs, each of them is `dict`, so they add nothing to its module.
"""

from typing import TYPE_CHECKING

__all__ = ["k8s"]

if TYPE_CHECKING:
    import kubernetes.client as k8s  # type: ignore[import-not-found, import-untyped, unused-ignore]
else:

    class Dicts:
        def __getattr__(self, name: str) -> type:
            if not name.endswith("Dict"):
                raise AttributeError(f"reeve.k8s has only the types whose names end in Dict, and not {name}")
            return dict

    k8s = Dicts()
