"""Holds an object's deletion back until a plugin has cleaned up after it.

Each patch replaces the whole list. That loses no one else's entry, since the host sends it only to the version of the
object that the call saw. They need `patch` on the object's kind.
"""

from reeve import Action, Ref, k8s


def add(target: Ref, metadata: k8s.V1ObjectMetaDict, finalizer: str) -> Action | None:
    """The patch that adds the finalizer, unless the object has it or is being deleted.

    Create whatever needs cleaning up `after` this patch.
    """
    held = metadata.get("finalizers") or []
    if finalizer in held or metadata.get("deletionTimestamp"):
        return None
    return Action("patch", target, {"metadata": {"finalizers": [*held, finalizer]}})


def release(target: Ref, metadata: k8s.V1ObjectMetaDict, *finalizers: str) -> Action | None:
    """The patch that takes these finalizers off, if the object has any of them."""
    held = metadata.get("finalizers") or []
    others = [one for one in held if one not in finalizers]
    return Action("patch", target, {"metadata": {"finalizers": others}}) if len(others) < len(held) else None
