"""The Python SDK's answers to the questions on stdin. cases.yaml says what each helper is asked."""

import json
import sys
from collections.abc import Callable
from datetime import datetime, timezone
from types import SimpleNamespace
from typing import cast

from reeve import Action, Context, Image, Json, Outcome, Quantity, Ref, Selector, Unit, Work, diff, finalizer, workload
from reeve.declared_fields import UndeclaredFieldError, parse
from reeve.kind_rules import admits_kind
from reeve.once import Once
from reeve.status import Condition, Status

CX = cast(Context, SimpleNamespace(now=lambda: datetime(2026, 1, 1, microsecond=250_000, tzinfo=timezone.utc)))
WIDGET = "Widget.example.com"


def rounding(given: Json) -> Json:
    quantity = Quantity.parse(given[0])
    return [quantity.ceil(), quantity.millis(), float(quantity) == given[1]]


def arithmetic(given: Json) -> Json:
    one, other = map(Quantity.parse, given)
    return [sum([one, other], Quantity()), one - other, 3 * one, (one > other) - (one < other)]


def image(given: Json) -> Json:
    image = Image.parse(given)
    return [image, image.registry, image.repository, image.tag, image.is_latest()]


def find_containers(body: Json) -> Json:
    for position, container in enumerate(cast(Json, workload.containers(body))):
        container["position"] = position
    names = [f"{it['name']}{it['position']}" for it in cast(Json, workload.containers(body))]
    return [workload.pod_spec(body) is not None, names]


def finalizers(metadata: Json) -> Json:
    target = Ref(WIDGET, "a")
    patches = [finalizer.add(target, metadata, "ours"), finalizer.release(target, metadata, "ours", "old")]
    return [patch and patch.body for patch in patches]


def write_status(given: Json) -> Json:
    body = {"apiVersion": "example.com/v1", "metadata": {"uid": "1"}, "status": given.get("status")}
    status = Status(CX, Ref(WIDGET, "a", given.get("namespace", "")), body)
    for step, name, *rest in given["steps"]:
        if step == "set":
            status.set(name, rest[0])
        elif step == "condition":
            status.condition(Condition(name, *rest))
        elif step == "report":
            status.report(Condition(name, *rest))
        elif step == "remove":
            status.remove_condition(name)
        else:
            status.announce(name, rest[0] * (rest[1] if rest[1:] else 1))
    actions: list[Action] = []
    status.write(actions)
    for action in actions:
        if len(action.body.get("message", "")) > 100:
            action.body["message"] = len(action.body["message"].encode())
    return [[it.target.kind, it.target.namespace, it.body, it.options.get("after", [])] for it in actions]


def create_once(given: Json) -> Json:
    record, target = Ref("ConfigMap", "record", "shop"), Ref("Secret", "made", "shop")
    writes = zip([Action("patch", record), Action("create", target)], given.get("last", []), strict=False)
    work = Work(Unit("unit"), [], [Outcome(write.verb, write.target, code, "why") for write, code in writes])
    once = Once(**given.get("stored", {}))
    is_reclaimed = once.reclaim(work, record, target)
    actions: list[Action] = []
    once.create(CX, actions, lambda later: Action("patch", record, later), Action("create", target, {}))
    return [is_reclaimed, once.refusal, [[it.body, it.options.get("after", [])] for it in actions]]


def field(given: Json) -> Json:
    found = parse(given[0])
    for step in given[1]:
        found = found[step] if isinstance(step, int) else (found or {}).get(step)
    return json.loads(json.dumps(found))


HELPERS: dict[str, Callable[[Json], Json]] = {
    "quantity": Quantity.parse,
    "rounding": rounding,
    "arithmetic": arithmetic,
    "image": image,
    "under": lambda given: Image.parse(given[0]).is_under(given[1]),
    # By way of its own text, so that this is checked too.
    "selector": lambda given: Selector.parse(str(Selector.parse(given[0]))).matches(given[1]),
    "workload": find_containers,
    "admits": lambda kind: [[it.group, it.resources] for it in (admits_kind(*kind) if kind else workload.admits())],
    "diff": lambda given: diff(*given),
    "field": field,
    "finalizer": finalizers,
    "status": write_status,
    "once": create_once,
}


def answer(helper: str, given: Json) -> Json:
    try:
        return HELPERS[helper](given)
    except (ValueError, UndeclaredFieldError) as error:
        return {"error": str(error)}


print(json.dumps([answer(*question) for question in json.load(sys.stdin.buffer)], default=lambda it: it.to_json()))
