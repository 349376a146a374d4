"""What a hook can ask of the host, over the imports of the WIT. Nothing here is for plugins to call."""

import json
from collections.abc import Callable, Sequence
from datetime import datetime, timezone
from typing import Any

from componentize_py_types import Err
from wit_world.imports import host

import reeve
import reeve_settings
from reeve import Json, Selector
from reeve_convert import checked, from_ref, from_unit, pack, parse, to_kind, to_ref, unpack


def read(reading: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return reading(*arguments)
    except Err as error:
        raise reeve.ReadError(error.value.value) from None


def list_objects(
    detail: Any,
    kind: str,
    *,
    namespace: str = "",
    name_prefix: str = "",
    labels: str | Selector = "",
    source: str = "kubernetes",
) -> Any:
    return read(host.list, to_kind(kind, source), host.Filter(namespace, name_prefix, str(labels)), detail)


class Context:
    def get(self, ref: reeve.Ref) -> Json:
        return parse(read(host.get, to_ref(ref), host.Detail.WHOLE))

    def metadata(self, ref: reeve.Ref) -> Json:
        head = parse(read(host.get, to_ref(ref), host.Detail.METADATA))
        return None if head is None else head["metadata"]

    def list(self, kind: str, **choices: Any) -> Sequence[Json]:
        return [parse(found.body) for found in list_objects(host.Detail.WHOLE, kind, **choices)]

    def list_metadata(self, kind: str, **choices: Any) -> Sequence[Json]:
        return [parse(found.body)["metadata"] for found in list_objects(host.Detail.METADATA, kind, **choices)]

    def names(self, kind: str, **choices: Any) -> Sequence[reeve.Ref]:
        return [from_ref(found.reference) for found in list_objects(host.Detail.METADATA, kind, **choices)]

    def lookup(self, key: str) -> Sequence[Json]:
        (values,) = unpack(read(host.lookup, pack(checked(key, str, "an index key").encode())))
        return [parse(value) for value in unpack(values)]

    def changes(self, kind: str, *, source: str = "kubernetes") -> reeve.Changes:
        delta = read(host.changes, to_kind(kind, source))
        changed = {from_ref(found.reference): parse(found.body) for found in delta.changed}
        return reeve.Changes(delta.reset, changed, [from_ref(ref) for ref in delta.removed])

    def children(self) -> Sequence[reeve.Child]:
        return [
            reeve.Child(from_unit(it), it.state.name.lower(), parse(it.summary), it.error) for it in host.children()
        ]

    def now(self) -> datetime:
        return datetime.fromtimestamp(host.now() / 1000, timezone.utc)

    def report(self, result: reeve.PolicyResult) -> None:
        host.report(json.dumps(checked(result, reeve.PolicyResult, "a result"), default=reeve_settings.to_json))
