"""Makes a JSON patch from two documents."""

from collections.abc import Iterator
from typing import Any


def diff(before: Any, after: Any) -> list[dict[str, Any]]:
    """The operations of a JSON patch (RFC 6902) that make one document into another."""
    return list(compare("", before, after))


def compare(path: str, before: Any, after: Any) -> Iterator[dict[str, Any]]:
    if isinstance(before, dict) and isinstance(after, dict):
        for key in sorted(before.keys() - after.keys()):
            yield {"op": "remove", "path": below(path, key)}
        for key in sorted(after):
            if key not in before:
                yield {"op": "add", "path": below(path, key), "value": after[key]}
            elif not is_same(before[key], after[key]):
                yield from compare(below(path, key), before[key], after[key])
    elif isinstance(before, list) and isinstance(after, list):
        # Without their common end, an item that was put first is one operation.
        had, has = len(before), len(after)
        while had and has and is_same(before[had - 1], after[has - 1]):
            had, has = had - 1, has - 1
        for at in range(has):
            if at < had:
                yield from compare(f"{path}/{at}", before[at], after[at])
            else:
                yield {"op": "add", "path": f"{path}/{at}", "value": after[at]}
        for at in reversed(range(has, had)):
            yield {"op": "remove", "path": f"{path}/{at}"}
    elif not is_same(before, after):
        yield {"op": "replace", "path": path, "value": after}


def below(path: str, key: str) -> str:
    return f"{path}/{key.replace('~', '~0').replace('/', '~1')}"


def is_same(one: Any, other: Any) -> bool:
    """Python's `==` alone would take true for 1."""
    if one != other:
        return False
    if isinstance(one, dict):
        return all(is_same(value, other[key]) for key, value in one.items())
    if isinstance(one, list):
        return all(map(is_same, one, other))
    return isinstance(one, bool) == isinstance(other, bool)
