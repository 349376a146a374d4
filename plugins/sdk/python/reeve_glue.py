"""Turns the hooks of a plugin into those of the WIT. Nothing here is for plugins to call."""

import functools
import json
import sys
from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar

import plugin
import wit_world.exports
from componentize_py_types import Err
from wit_world.imports import host, types

import reeve
import reeve_settings
from reeve import isolation
from reeve_context import Context
from reeve_convert import (
    checked,
    dump,
    encode,
    from_ref,
    from_unit,
    one_of,
    parse,
    to_action,
    to_delay,
    to_position,
    to_ref,
    to_unit,
    unpack,
    whole,
)

T = TypeVar("T")

QUESTION_TEXTS = ("domain", "user", "verb", "group", "resource", "subresource", "namespace", "name", "path")
POLICY_KEY = "reeve.dev/policy"
HIDDEN_CAUSE = "it ran into an error, which Reeve's log shows"

# The bindings have a module for each hook that the plugin exports, and for no other.
exports: Any = wit_world.exports


def returned(value: object, wanted: type[T]) -> T:
    return checked(value, wanted, "what the hook returns")


def decided(value: object) -> reeve.Decision:
    decision = returned(value, reeve.Decision)
    checked(decision.reason, str, "a reason")
    if decision.verdict not in ("allow", "deny", "no-opinion"):
        raise ValueError("a verdict is allow, deny or no-opinion")
    return decision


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


def isolate(hook_name: str, policy: reeve.Policy, work: Callable[[], Any]) -> Any:
    name, rule = checked(policy.name, str, "a policy's name"), checked(policy.rule, str, "a rule")
    try:
        host.begin_policy(name, rule, one_of(policy.on_failure, host.PolicyAction, "on_failure"))
    except Err as skipped:
        return reeve.PolicyFailure(skipped.value)
    try:
        value, cause = work(), None
    except Exception as error:  # noqa: BLE001
        value, cause = None, explain(error)
    try:
        host.end_policy()
    except Err as unread:
        return reeve.PolicyFailure(unread.value)
    if cause is None:
        return value
    if hook_name == "admit":
        # The cause is for the operator. Whoever made the request sees the result.
        host.log(host.Level.ERROR, f"the policy {name} failed: {cause}")
        Context().report(reeve.PolicyResult("error", HIDDEN_CAUSE, policy=name, rule=rule, action=policy.on_failure))
    return reeve.PolicyFailure(cause)


def hook(method: Callable[..., Any]) -> Callable[..., Any]:
    runner = functools.partial(isolate, method.__name__)

    def guarded(*arguments: Any) -> Any:
        isolation.runner = runner
        try:
            return method(*arguments)
        except Exception as error:
            raise Err(explain(error)) from error
        finally:
            sys.stdout.flush()

    return guarded


class Describe:
    @hook
    def describe(self, _settings: str) -> str:
        return json.dumps(returned(configured().describe(), reeve.Description), default=reeve_settings.to_json)


class Extend:
    @hook
    def extend(self) -> str:
        return json.dumps(returned(configured().extend(Context()), reeve.Extension), default=reeve_settings.to_json)


class Prepare:
    @hook
    def prepare(self) -> None:
        # An async method or a generator would pass for done, with none of it run.
        returned(configured().prepare(Context()), type(None))


class Observe:
    @hook
    def observe(self, found: Any) -> Any:
        seen = returned(configured().observe(parse(found.body), from_ref(found.reference)), reeve.Observation)
        entries = [types.Entry(checked(key, str, "an index key"), encode(value)) for key, value in seen.entries]
        if seen.usable or seen.problem is not None:
            problem = {} if seen.problem is None else {"problem": seen.problem}
            entries.append(types.Entry(POLICY_KEY, encode({"usable": seen.usable, **problem})))
        return exports.observe.Observation(entries, [to_unit(unit) for unit in seen.units])


class Reconcile:
    @hook
    def reconcile(self, given: Any) -> Any:
        last = [reeve.Outcome(it.verb.name.lower(), from_ref(it.target), it.code, it.message) for it in given.last]
        work = reeve.Work(from_unit(given.unit), given.parents, last)
        answer = returned(configured().reconcile(Context(), work), reeve.Answer)
        return exports.reconcile.Answer(
            [to_action(action) for action in answer.actions],
            [to_unit(child) for child in answer.children],
            encode(answer.summary),
            to_delay(answer.revisit_after),
            answer.complete is True,
        )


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
        operations = list(decision.patch)
        if decision.object is not None:
            if asked.object is None:
                raise TypeError("the review has no object to change")
            # The plugin may have changed the review's object in place, so the original is parsed again.
            operations[:0] = reeve.diff(parse(asked.object), parse(dump(decision.object)))
        return exports.admit.Ruling(
            decision.reason if decision.verdict == "deny" else None,
            dump(operations) if operations else None,
            [checked(warning, str, "a warning") for warning in decision.warnings],
        )


class Request:
    @hook
    def request(self, call: Any) -> Any:
        caller, parameters = call.caller and reeve.Subject(call.caller.user, call.caller.groups), parse(call.parameters)
        path, query = parameters.get("path", {}), parameters.get("query", {})
        request = reeve.Request(call.route, caller, path, query, parse(call.body))
        reply = returned(configured().request(Context(), request), reeve.Reply)
        actions = [to_action(action) for action in reply.actions]
        return exports.request.Reply(whole(reply.status, 599, "a reply's status"), dump(reply.body), actions)


class Order:
    @hook
    def order(self, given: Any, extra: str) -> Any:
        members = [
            reeve.Member(from_ref(member.reference), [(entry.key, parse(entry.value)) for entry in member.entries])
            for member in given
        ]
        purpose = parse(extra)
        flags = [purpose.get(key, False) for key in ("deleting", "barriers", "oneStage")]
        return [to_edge(returned(edge, reeve.Edge)) for edge in configured().order(reeve.WriteSet(members, *flags))]


def to_edge(edge: reeve.Edge) -> Any:
    order = exports.order
    if isinstance(edge.first, reeve.Ref):
        first = order.Origin_Outside(to_ref(edge.first))
    else:
        first = order.Origin_Member(to_position(edge.first))
    return order.Edge(
        first,
        to_position(edge.then),
        one_of(edge.gate, order.Gate, "an edge's gate"),
        one_of(edge.strength, order.Strength, "an edge's strength"),
        checked(edge.reason, str, "a reason"),
    )


class Health:
    @hook
    def health(self, found: Any, waited_ms: int, extra: str) -> Any:
        waited, status_subresource = timedelta(milliseconds=waited_ms), parse(extra).get("statusSubresource", False)
        probe = reeve.Probe(from_ref(found.reference), parse(found.body), waited, status_subresource)
        if (answer := configured().health(Context(), probe)) is None:
            return None
        assessment = returned(answer, reeve.Assessment)
        return exports.health.Assessment(
            one_of(assessment.state, exports.health.State, "an assessment's state"),
            checked(assessment.reason, str, "a reason"),
            to_delay(assessment.revisit_after),
            assessment.generic is True,
        )
