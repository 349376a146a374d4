"""Lets one of a plugin's many policies fail alone."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, TypeVar

T = TypeVar("T")

PolicyAction: TypeAlias = Literal["deny", "warn", "audit"]


@dataclass(frozen=True)
class Policy:
    name: str
    rule: str = ""
    on_failure: PolicyAction = "deny"
    """What it means for the write if the policy fails."""


class PolicyFailure(Exception):
    """Why a policy has no value."""


def run_plainly(_: Policy, work: Callable[[], Any]) -> Any:
    return work()


# The glue replaces this with the host's. In an author's own tests there is no host, so the work just runs.
runner: Callable[[Policy, Callable[[], Any]], Any] = run_plainly


def isolate(policy: Policy, work: Callable[[], T]) -> T | PolicyFailure:
    """Does one policy's work, and returns its value.

    If that raises, loops, passes a limit or meets a failed read, it returns a `PolicyFailure`, and the call goes on. In
    `admit` the policy then already has its `error` result.

    After a loop or a limit, the host makes the whole call again and skips this work. Calls can't be nested.
    """
    value: T | PolicyFailure = runner(policy, work)
    return value
