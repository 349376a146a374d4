"""Creates an object at most once, by recording the attempt first. A crash may skip the object, but never repeats it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace

from reeve import Action, Context, Json, Ref, Work


@dataclass
class Once:
    """The one permission to create an object.

    Store it in a record that outlives that object, and that only the plugin writes. `Once(**stored)` reads it back.

    The host guards the record's write with the version that the call saw, and sends the create only if that write
    succeeds. So of all calls, restarts and replicas, one gets to create. If Reeve stops between the two writes, the
    permission is spent and the object is never made.
    """

    attempts: int = 0
    at: int = 0
    """The time of the last attempt, in milliseconds since 1970."""
    refusal: str | None = None
    """Why the last attempt is known to have made nothing."""

    @staticmethod
    def spent(cx: Context) -> Once:
        """For an object that someone else has already made."""
        return Once()._next(cx)

    def is_spent(self) -> bool:
        """Whether the object was made, or may have been."""
        return self.attempts > 0 and self.refusal is None

    def create(self, cx: Context, actions: list[Action], record: Callable[[Once], Action], create: Action) -> None:
        """Adds two actions, unless it is spent.

        The first is the one that `record` returns, which must create or patch the record so that it holds the `Once`
        given. After it comes `create`.
        """
        if not self.is_spent():
            # The count makes this a change. A write that the host skipped would guard nothing.
            actions.append(record(self._next(cx)))
            after = [*create.options.get("after", ()), len(actions) - 1]
            actions.append(replace(create, options={**create.options, "after": after}))

    def reclaim(self, work: Work, record: Ref, target: Ref) -> bool:
        """Gives the permission back if the unit's last answer spent it, and the create was then refused or never sent.

        Returns whether it did. Only this call can know, so store the result now. Each `Once` that a record holds over
        time needs a target of its own name.
        """
        recorded, created = (next((it for it in work.last if it.target == ref), None) for ref in (record, target))
        if not self.is_spent() or not recorded or recorded.code != "done":
            return False
        if not created or created.verb != "create" or created.code not in ("refused", "missing", "skipped"):
            return False
        self.refusal = created.message
        return True

    def to_json(self) -> Json:
        return asdict(self)

    def _next(self, cx: Context) -> Once:
        return Once(self.attempts + 1, round(cx.now().timestamp() * 1000))
