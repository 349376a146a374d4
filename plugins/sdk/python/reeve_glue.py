"""Turns the hooks of reeve.py into those of the WIT. Nothing here is for plugins to call."""

import functools
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta, timezone
from typing import Any, TypeVar

import plugin
import wit_world.exports
from componentize_py_types import Err
from wit_world.imports import host, types

import reeve
import reeve_settings
from reeve import Json

T = TypeVar("T")

QUESTION_TEXTS = ("domain", "user", "verb", "group", "resource", "subresource", "namespace", "name", "path")

# The bindings have a module for each hook that the plugin exports, and for no other.
exports: Any = wit_world.exports


def parse(text: str | bytes | None) -> Json:
    return json.loads(text) if text else None


def dump(value: Json) -> str:
    return json.dumps(value, separators=(",", ":"), allow_nan=False)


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


def checked(value: object, wanted: type[T], what: str) -> T:
    """The bindings would trap on anything else, and say nothing of where it came from."""
    if not isinstance(value, wanted):
        raise TypeError(f"{what} must be of the type {wanted.__name__}, not {type(value).__name__}")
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


def decided(returned: object) -> reeve.Decision:
    decision = checked(returned, reeve.Decision, "what the hook returns")
    checked(decision.reason, str, "a reason")
    if decision.verdict not in ("allow", "deny", "no-opinion"):
        raise ValueError("a verdict is allow, deny or no-opinion")
    return decision


def read(reading: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return reading(*arguments)
    except Err as error:
        raise reeve.ReadError(error.value.value) from None


class Context:
    def get(self, ref: reeve.Ref) -> Json:
        return parse(read(host.get, to_ref(ref), host.Detail.WHOLE))

    def list(
        self, kind: str, *, namespace: str = "", name_prefix: str = "", labels: str = "", source: str = "kubernetes"
    ) -> Sequence[Json]:
        objects = read(host.list, to_kind(kind, source), host.Filter(namespace, name_prefix, labels), host.Detail.WHOLE)
        return [parse(found.body) for found in objects]

    def lookup(self, key: str) -> Sequence[Json]:
        (values,) = unpack(read(host.lookup, pack(checked(key, str, "an index key").encode())))
        return [parse(value) for value in unpack(values)]

    def children(self) -> Sequence[reeve.Child]:
        return [
            reeve.Child(from_unit(it), it.state.name.lower(), parse(it.summary), it.error) for it in host.children()
        ]

    def now(self) -> datetime:
        return datetime.fromtimestamp(host.now() / 1000, timezone.utc)


@functools.cache
def configured() -> Any:
    """An instance may make many calls, all with the same settings."""
    return reeve_settings.read(json.loads(host.settings()), plugin.Plugin)


def explain(error: Exception) -> str:
    """The message, and the innermost place in the plugin's own code."""
    if isinstance(error, reeve.SettingsError):
        return str(error)
    home, place, trace = str(sys.modules["plugin"].__file__).removesuffix("plugin.py"), "", error.__traceback__
    while trace:
        if (file := trace.tb_frame.f_code.co_filename).startswith(home):
            place = f", at {file.removeprefix(home)}:{trace.tb_lineno}"
        trace = trace.tb_next
    return f"{type(error).__name__}: {error}{place}"


def hook(method: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def guarded(self: Any, argument: Any) -> Any:
        try:
            return method(self, argument)
        except Exception as error:
            raise Err(explain(error)) from error
        finally:
            sys.stdout.flush()

    return guarded


class Describe:
    @hook
    def describe(self, _settings: str) -> str:
        description = checked(configured().describe(), reeve.Description, "what the hook returns")
        return json.dumps(description, default=reeve_settings.to_json)


class Observe:
    @hook
    def observe(self, found: Any) -> Any:
        returned = configured().observe(parse(found.body), from_ref(found.reference))
        seen = checked(returned, reeve.Observation, "what the hook returns")
        entries = [types.Entry(checked(key, str, "an index key"), encode(value)) for key, value in seen.entries]
        return exports.observe.Observation(entries, [to_unit(unit) for unit in seen.units])


class Reconcile:
    @hook
    def reconcile(self, work: Any) -> Any:
        last = [reeve.Outcome(it.verb.name.lower(), from_ref(it.target), it.code, it.message) for it in work.last]
        returned = configured().reconcile(Context(), reeve.Work(from_unit(work.unit), work.parents, last))
        answer = checked(returned, reeve.Answer, "what the hook returns")
        actions = [
            types.Action(types.Verb[it.verb.upper()], to_ref(it.target), dump(it.body), dump(it.options))
            for it in answer.actions
        ]
        delay = None if answer.revisit_after is None else max(0, answer.revisit_after // timedelta(milliseconds=1))
        children = [to_unit(child) for child in answer.children]
        return exports.reconcile.Answer(actions, children, encode(answer.summary), delay, answer.complete is True)


class Authorize:
    @hook
    def authorize(self, packed: bytes) -> Any:
        items = unpack(packed)
        texts = {field: next(items).decode() for field in QUESTION_TEXTS}
        extra, groups = parse(next(items)) or {}, [group.decode() for group in unpack(next(items))]
        decision = decided(configured().authorize(Context(), reeve.Question(**texts, extra=extra, groups=groups)))
        case = {"allow": "Verdict_Allow", "deny": "Verdict_Deny", "no-opinion": "Verdict_NoOpinion"}[decision.verdict]
        return getattr(exports.authorize, case)(decision.reason)


class Admit:
    @hook
    def admit(self, asked: Any) -> Any:
        review = reeve.Review(
            domain=asked.domain,
            user=asked.subject.user,
            groups=asked.subject.groups,
            operation=asked.operation,
            target=from_ref(asked.target),
            subresource=asked.subresource,
            object=parse(asked.object),
            old_object=parse(asked.old_object),
            extra=parse(asked.extra) or {},
        )
        decision = decided(configured().admit(Context(), review))
        return exports.admit.Ruling(
            decision.reason if decision.verdict == "deny" else None,
            dump(list(decision.patch)) if decision.patch else None,
            [checked(warning, str, "a warning") for warning in decision.warnings],
        )
