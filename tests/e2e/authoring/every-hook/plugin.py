"""Uses every hook and every read. plugin.js does the same, and cases.yaml holds both to the same answers."""

from dataclasses import dataclass, field
from functools import partial

import reeve
from reeve import Access, Action, Context, Json, Quantity, Ref, Selector, finalizer, workload
from reeve.once import Once
from reeve.status import Condition, Status

# A policy. It forbids a label on the objects of a resource.
RULE = "Rule.example.com"
BACKUP = "Backup.example.com"
STOP = "POST /{namespace}/sites/{name}/stop"


@dataclass
class Plugin:
    memory: Quantity = Quantity.parse("64Mi")
    teams: Selector = Selector.parse("team")
    rules: list[Json] = field(init=False, default_factory=list)
    services: set[str] = field(init=False, default_factory=set)

    def describe(self) -> reeve.Description:
        return reeve.Description(
            "0.1.0",
            objects=[
                Access(RULE, ["read"], watch=True),
                Access(BACKUP, ["read", "patch"], watch=True),
                Access("Namespace", ["read"]),
                Access("Service", ["read"]),
                Access("Event", ["create"]),
                Access("Job.batch", ["create"]),
                Access("Deployment.apps", ["mutate"]),
                Access("Site", ["read", "patch"], source="api"),
            ],
            authorizes=[reeve.Authorizes()],
            admits=[reeve.Admits("apps", ["deployments"], pod_templates=False)],
            extends=["admits"],
            orders=[reeve.Orders()],
            api=reeve.Serves([reeve.ServedKind("Site", namespaced=True)], [reeve.Route(STOP, "update", "sites")]),
        )

    def observe(self, body: Json, ref: Ref) -> reeve.Observation:
        if ref.kind == BACKUP:
            return reeve.Observation([(body["spec"]["owner"], ref.name)], [reeve.Unit(ref.name, ref.namespace)])
        if ref.kind != RULE:
            return reeve.Observation()
        if "label" not in body["spec"]:
            return reeve.Observation(problem="it names no label")
        return reeve.Observation([("rules", {"name": ref.name, **body["spec"]})], usable=True)

    def extend(self, cx: Context) -> reeve.Extension:
        found = cx.lookup("rules")
        unknown = [Ref(RULE, rule["name"]) for rule in found if "resource" not in rule]
        return reeve.Extension(
            admits=[reeve.Admits("", [rule["resource"]]) for rule in found if "resource" in rule],
            problems=[reeve.Problem(ref, "it names no resource") for ref in unknown],
        )

    def prepare(self, cx: Context) -> None:
        self.rules = list(cx.lookup("rules"))

    def admit(self, cx: Context, review: reeve.Review) -> reeve.Decision:
        if review.target.kind == "Deployment.apps":
            for container in workload.containers(review.object):
                container.setdefault("resources", {"requests": {"memory": str(self.memory * 2)}})
            changes = cx.changes("Service")
            if changes.reset:
                self.services.clear()
            self.services -= {ref.name for ref in changes.removed}
            self.services |= {body["metadata"]["name"] for body in changes.changed.values()}
            return reeve.changed(review.object, warnings=[f"services: {' '.join(sorted(self.services))}"])
        for rule in self.rules:
            name, action = rule["name"], rule.get("action", "deny")
            value = reeve.isolate(reeve.Policy(name, "label", action), partial(evaluate, cx, rule, review.object))
            result = partial(reeve.PolicyResult, policy=name, rule="label")
            if not isinstance(value, reeve.PolicyFailure):
                message = f"{rule['label']} is forbidden"
                note = reeve.Creation("Event", name, {"reason": rule["note"]}, "shop") if "note" in rule else None
                cx.report(result("fail", message, action=action, code=422) if value else result("pass", create=note))
        return reeve.allow(warnings=["a dry run"] if review.extra.get("dryRun") else [])

    def authorize(self, cx: Context, question: reeve.Question) -> reeve.Decision:
        teams = [str(metadata["name"]) for metadata in cx.list_metadata("Namespace", labels=self.teams)]
        return reeve.deny(f"owns ({' '.join(cx.lookup(question.user))}) of ({' '.join(teams)})")

    def reconcile(self, cx: Context, work: reeve.Work) -> reeve.Answer:
        ref = Ref(BACKUP, work.unit.key, work.unit.payload)
        backup: Json = cx.get(ref)
        if held := finalizer.add(ref, backup["metadata"], "example.com/backup"):
            return reeve.Answer(complete=True, actions=[held])
        actions: list[Action] = []
        once = Once(**backup.get("status", {}).get("job", {}))
        job = Action("create", Ref("Job.batch", ref.name, ref.namespace), {})
        once.create(cx, actions, lambda later: Action("patch", ref, {"status": {"job": later}}), job)
        if once.is_spent():
            status = Status(cx, ref, backup)
            status.report(Condition("Ready", False, "Running", "it is being taken"))
            status.write(actions)
        return reeve.Answer(complete=True, actions=actions)

    def request(self, cx: Context, request: reeve.Request) -> reeve.Reply:
        site = Ref("Site", request.path["name"], request.path["namespace"], source="api")
        if cx.metadata(site) is None:
            return reeve.Reply(404, {"detail": f"there is no site {site.name}"})
        user = request.caller and request.caller.user
        stopped = {"by": user, "why": request.body["why"], "when": request.query["when"]}
        return reeve.Reply(200, stopped, [Action("patch", site, {"spec": {"stopped": stopped}})])

    def order(self, writes: reeve.WriteSet) -> list[reeve.Edge]:
        positions = {member.ref.name: at for at, member in enumerate(writes.members)}
        return [
            reeve.Edge(
                positions.get(owner, Ref("ServiceAccount", owner, member.ref.namespace)),
                then,
                f"owner of {name}",
                gate="ready",
                strength="hard" if writes.deleting else "soft",
            )
            for then, member in enumerate(writes.members)
            for owner, name in member.entries
        ]

    def health(self, cx: Context, probe: reeve.Probe) -> reeve.Assessment | None:
        if probe.ref.kind != BACKUP:
            return None
        if state := probe.object.get("status", {}).get("state"):
            return reeve.Assessment(state)
        return reeve.Assessment("progressing", "no status yet" if probe.status_subresource else "", 2 * probe.waited)


def evaluate(cx: Context, rule: Json, body: Json) -> Json:
    if rule.get("fault") == "throw":
        raise ValueError("as asked")
    if rule.get("fault") == "read":
        cx.get(Ref("Node", "undeclared"))
    while rule.get("fault") == "loop":
        pass
    return body["metadata"].get("labels", {}).get(rule["label"])
