"""Conditions and Events, as Kubernetes' own controllers write them."""

import json
from dataclasses import dataclass, replace
from datetime import datetime, timezone

from reeve import Action, Context, Json, Ref

# The longest message that an Event may have.
MAX_MESSAGE_BYTES = 1024


@dataclass(frozen=True)
class Condition:
    """The reason is one CamelCase word, for programs. The message is for people."""

    type: str
    holds: bool
    reason: str
    message: str = ""


def condition(status: Json, name: str) -> Json | None:
    """The condition of this type in a status."""
    return next((found for found in conditions_of(status) if is_named(found, name)), None)


def is_true(status: Json, name: str) -> bool:
    """Whether a status has this condition, and it is `True`."""
    return (condition(status, name) or {}).get("status") == "True"


def timestamp(time: datetime) -> str:
    """A time as Kubernetes writes it."""
    return time.astimezone(timezone.utc).isoformat(timespec="seconds").replace("+00:00", "Z")


class Status:
    """One write to an object's status, and the Events that announce it.

    It needs `patch` on the object's kind, and for Events `create` on those.
    """

    def __init__(self, cx: Context, target: Ref, body: Json) -> None:
        """`body` is the object as this call read it."""
        self._cx = cx
        self._target = target
        self._body = body
        self._fields: dict[str, Json] = {}
        self._events: list[Action] = []

    def set(self, field: str, value: Json) -> None:
        """None removes the field. One that is not set stays as it is."""
        self._fields[field] = value

    def condition(self, new: Condition) -> None:
        """Its time moves only when it flips, so the same condition again writes nothing."""
        conditions = self._conditions()
        old = condition({"conditions": conditions}, new.type)
        ours = said_by(new)
        since = old.get("lastTransitionTime") if old and old.get("status") == ours["status"] else None
        ours["lastTransitionTime"] = since or timestamp(self._cx.now())
        self.set("conditions", [ours if it is old else it for it in conditions] if old else [*conditions, ours])

    def remove_condition(self, name: str) -> None:
        self.set("conditions", [found for found in self._conditions() if not is_named(found, name)])

    def announce(self, reason: str, message: str) -> None:
        """Adds an Event. Call it only if the old status does not already say the same, or each pass adds one."""
        self._event("Normal", reason, clip(message))

    def warn(self, reason: str, message: str) -> None:
        """Like `announce`, but the Event is a Warning."""
        self._event("Warning", reason, clip(message))

    def report(self, new: Condition) -> None:
        """Sets the condition. If it is false and has changed, also adds a Warning."""
        old = condition(self._body.get("status"), new.type) or {}
        if not new.holds and any(old.get(key) != value for key, value in said_by(new).items()):
            self.warn(new.reason, new.message)
        self.condition(new)

    def write(self, actions: list[Action]) -> int:
        """Adds the patch, and returns its position. The Events follow it, so a call on an outdated view makes none."""
        position = len(actions)
        actions.append(Action("patch", self._target, {"status": self._fields}))
        actions.extend(replace(event, options={"after": [position]}) for event in self._events)
        return position

    def _conditions(self) -> list[Json]:
        return conditions_of(self._body.get("status") if self._fields.get("conditions") is None else self._fields)

    def _event(self, sort: str, reason: str, message: str) -> None:
        target, metadata, now = self._target, self._body.get("metadata") or {}, timestamp(self._cx.now())
        body = {
            "involvedObject": {
                "apiVersion": self._body.get("apiVersion"),
                "kind": target.kind.partition(".")[0],
                "namespace": target.namespace,
                "name": target.name,
                "uid": metadata.get("uid", ""),
            },
            "type": sort,
            "reason": reason,
            "message": message,
            "source": {"component": "reeve"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }
        # The name depends on the message and the object's version, so a retry creates no second Event.
        suffix = fingerprint(json.dumps([metadata.get("uid"), metadata.get("resourceVersion"), reason, message]))
        event = Ref("Event", f"{target.name[:200].rstrip('-.')}.{suffix}", target.namespace or "default", target.source)
        self._events.append(Action("create", event, body))


def said_by(new: Condition) -> dict[str, str]:
    status = "True" if new.holds else "False"
    return {"type": new.type, "status": status, "reason": new.reason, "message": clip(new.message)}


def is_named(found: Json, name: str) -> bool:
    """A status with no schema may hold anything in its list of conditions."""
    return isinstance(found, dict) and found.get("type") == name


def conditions_of(status: Json) -> list[Json]:
    conditions = status.get("conditions") if isinstance(status, dict) else None
    return conditions if isinstance(conditions, list) else []


def clip(message: str) -> str:
    """As much of a message as an Event can hold."""
    return message.encode()[:MAX_MESSAGE_BYTES].decode(errors="ignore")


def fingerprint(text: str) -> str:
    """FNV-1a. Python's own `hash` differs from one build of a plugin to the next."""
    state = 0xCBF29CE484222325
    for byte in text.encode():
        state = (state ^ byte) * 0x100000001B3 % 2**64
    return f"{state:016x}"
