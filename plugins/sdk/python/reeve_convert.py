"""Converts values between the SDK's types and those of the WIT. Nothing here is for plugins to call."""

import json
from collections.abc import Iterator
from datetime import timedelta
from typing import Any, TypeVar

from wit_world.imports import types

import reeve
from reeve import Json, declared_fields

T = TypeVar("T")


def parse(text: str | bytes | None) -> Json:
    return declared_fields.parse(text) if text else None


def dump(value: Json) -> str:
    return json.dumps(value, separators=(",", ":"), allow_nan=False, default=as_json)


def as_json(value: Any) -> Json:
    """For the SDK's own values, such as a quantity."""
    if not hasattr(value, "to_json"):
        raise TypeError(f"a value of the type {type(value).__name__} is not JSON")
    return value.to_json()


def encode(value: Json) -> bytes:
    return b"" if value is None else dump(value).encode()


def pack(item: bytes) -> bytes:
    return len(item).to_bytes(4, "little") + item


def unpack(packed: bytes) -> Iterator[bytes]:
    end = 0
    while end < len(packed):
        start = end + 4
        end = start + int.from_bytes(packed[end:start], "little")
        yield packed[start:end]


# The bindings would trap on anything that these three refuse, and say nothing of where it came from.


def checked(value: object, wanted: type[T], what: str) -> T:
    if not isinstance(value, wanted):
        raise TypeError(f"{what} must be of the type {wanted.__name__}, not {type(value).__name__}")
    return value


def one_of(value: str, cases: Any, what: str) -> Any:
    choices = {case.name.lower(): case for case in cases}
    if value not in choices:
        raise TypeError(f"{what} must be one of {', '.join(choices)}")
    return choices[value]


def whole(value: object, most: int, what: str) -> int:
    if not isinstance(value, int) or not 0 <= value <= most:
        raise TypeError(f"{what} must be a whole number from 0 to {most}")
    return value


def to_kind(kind: str, source: str) -> Any:
    name, _, group = kind.partition(".")
    return types.Kind(source, group, name)


def to_ref(ref: reeve.Ref) -> Any:
    namespace, name = checked(ref.namespace, str, "a namespace"), checked(ref.name, str, "an object's name")
    return types.ObjectRef(to_kind(ref.kind, ref.source), namespace, name)


def from_ref(ref: Any) -> reeve.Ref:
    return reeve.Ref(f"{ref.kind.name}.{ref.kind.group}".rstrip("."), ref.name, ref.namespace, ref.kind.source)


def to_unit(unit: reeve.Unit) -> Any:
    return types.Unit(checked(unit.key, str, "a unit's key"), encode(unit.payload))


def from_unit(unit: Any) -> reeve.Unit:
    return reeve.Unit(unit.key, parse(unit.payload))


def to_action(action: reeve.Action) -> Any:
    verb = one_of(action.verb, types.Verb, "an action's verb")
    return types.Action(verb, to_ref(action.target), dump(action.body), dump(action.options))


def to_delay(delay: timedelta | None) -> int | None:
    return None if delay is None else max(0, delay // timedelta(milliseconds=1))


def to_position(position: object) -> int:
    return whole(position, 2**32 - 1, "a position in the set")
