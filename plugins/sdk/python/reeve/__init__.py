"""Write Reeve plugins in Python.

A plugin is the dataclass `Plugin` in plugin.py. Its fields are its settings, which the plugin config spells in
camelCase. Its methods are `describe` and any of these:

    def extend(self, cx: Context) -> Extension
    def prepare(self, cx: Context) -> None
    def observe(self, body: Json, ref: Ref) -> Observation
    def reconcile(self, cx: Context, work: Work) -> Answer
    def authorize(self, cx: Context, question: Question) -> Decision
    def admit(self, cx: Context, review: Review) -> Decision
    def request(self, cx: Context, request: Request) -> Reply
    def order(self, writes: WriteSet) -> Sequence[Edge]
    def health(self, cx: Context, probe: Probe) -> Assessment | None

A hook that raises has failed: it writes and allows nothing. Import at the top of a module, since a plugin has no files.

The modules `workload`, `status`, `finalizer`, `once` and `kind_rules` have more helpers.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal, Protocol, TypeAlias

from reeve.declared_fields import UndeclaredFieldError as UndeclaredFieldError
from reeve.image import Image as Image
from reeve.isolation import Policy as Policy
from reeve.isolation import PolicyAction as PolicyAction
from reeve.isolation import PolicyFailure as PolicyFailure
from reeve.isolation import isolate as isolate
from reeve.kubernetes_types import k8s as k8s
from reeve.patch import diff as diff
from reeve.quantity import Quantity as Quantity
from reeve.selector import Selector as Selector

Json: TypeAlias = Any
Right: TypeAlias = Literal["read", "reveal", "apply", "adopt", "create", "patch", "delete", "mutate", "use"]
Operation: TypeAlias = Literal["CREATE", "UPDATE", "DELETE", "CONNECT"]
Verb: TypeAlias = Literal["apply", "create", "patch", "delete"]


class SettingsError(Exception):
    """Refuses the settings. Start the message with `config.KEY: `, and Reeve adds the line in the plugin config."""


class ReadError(Exception):
    """A read has no answer. It never means that the object is absent."""


@dataclass(frozen=True)
class Ref:
    """Names one object. The kind is as kubectl spells it: `Secret`, `Deployment.apps`."""

    kind: str
    name: str
    namespace: str = ""
    source: str = "kubernetes"


@dataclass
class Access:
    """How the plugin uses one kind. With `watch`, which needs `read`, each object goes to `observe`."""

    kind: str
    verbs: Sequence[Right]
    watch: bool = False
    source: str = "kubernetes"
    version: str | None = None
    optional: bool = False
    namespaces: Sequence[str] | None = None
    prefixes: Sequence[str] | None = None
    secret_fields: Sequence[str] = ()
    isolated: bool = False
    """For a watched kind that `extend` adds. While it can't be listed, only its own reads fail."""
    lazy: bool = False
    """For a watched kind that `extend` adds. Once the plugin serves, nothing waits for its first list."""
    labels: str = ""
    """A label selector. Only the objects that match are watched. A read that could concern any other is denied."""
    fields: Sequence[str] | None = None
    """JSON pointers to the only fields that are held. Reading another raises `UndeclaredFieldError`."""
    on_demand: bool = False
    """The host holds only names, and fetches the objects that `reconcile` reads."""
    label_keys: Sequence[str] = ()
    """With `on_demand`, the labels by which a list may select."""


@dataclass
class Admits:
    """`admit` is asked about these writes. The resources are plurals, such as `pods` or `pods/exec`."""

    group: str
    resources: Sequence[str]
    operations: Sequence[Operation] = ("CREATE", "UPDATE")
    version: str = "*"
    domain: str = "kubernetes"
    pod_templates: bool = True
    """Whether audits also ask a rule on pods about the pod templates of workloads."""
    audit_only: bool = False
    """It is asked only in audits, and never about a live request."""
    phase: Literal["mutate", "validate"] | None = None
    """It is asked in only this phase."""
    once: bool = False
    """Its mutations are asked for in a call of their own, which no later change to the object repeats."""
    namespaces: Sequence[str] = ()
    """If it names any, the rule is only for the objects in these namespaces."""


@dataclass
class Authorizes:
    """`authorize` is asked every question of the domain. To allow as well as deny needs a grant."""

    domain: str = "kubernetes"
    allows: bool = False


@dataclass
class Orders:
    """`order` and `health` are asked about the objects of this source."""

    source: str = "kubernetes"


@dataclass
class ServedKind:
    """A kind of the object API, which gets the routes to create, get, list, update, patch, delete and watch it."""

    kind: str
    namespaced: bool = False
    schema: Json = None
    name_escapes: dict[str, str] = field(default_factory=dict)
    pods: bool = False
    probe: bool = False
    defines_namespaces: bool = False


@dataclass
class Route:
    """`request` serves it, such as `POST /{namespace}/sites/{name}/stop`, to callers with the verb on the resource."""

    route: str
    verb: str = ""
    resource: str = ""


@dataclass
class Serves:
    """What the plugin adds to the object API."""

    kinds: Sequence[ServedKind] = ()
    routes: Sequence[Route] = ()
    first_objects: Sequence[Json] = ()


@dataclass
class Description:
    """What the plugin is and needs. It gets nothing that it does not ask for here."""

    version: str
    objects: Sequence[Access] = ()
    crds: Sequence[Json] = ()
    authorizes: Sequence[Authorizes] = ()
    admits: Sequence[Admits] = ()
    metrics: Sequence[Json] = ()
    orders: Sequence[Orders] = ()
    api: Serves = field(default_factory=Serves)
    extends: Sequence[Literal["admits", "objects"]] = ()
    """What `extend` may add to."""
    admit_fields: dict[str, list[str]] = field(default_factory=dict)
    """By kind, JSON pointers to the only fields that `admit` is shown."""


@dataclass
class Problem:
    object: Ref
    message: str


@dataclass
class Extension:
    """More rules and kinds, which follow the policies that `extend` has read. The grant bounds them."""

    admits: Sequence[Admits] = ()
    objects: Sequence[Access] = ()
    problems: Sequence[Problem] = ()
    warnings: Sequence[Problem] = ()
    """What may be a mistake. Unlike a problem, it fails no audit."""


@dataclass
class Changes:
    """How a kind differs since this instance last asked. With `reset`, forget all that came before."""

    reset: bool
    changed: dict[Ref, Json]
    removed: list[Ref]


@dataclass
class Unit:
    key: str
    payload: Json = None


@dataclass
class Child:
    """How a child unit last ended."""

    unit: Unit
    state: Literal["pending", "done", "failed"]
    summary: Json
    error: str


@dataclass
class Observation:
    """The index entries and units of work that come from one object."""

    entries: Sequence[tuple[str, Json]] = ()
    units: Sequence[Unit] = ()
    usable: bool = False
    """The object is a policy, and this version is good. Its entries stay in force while a later one is not."""
    problem: str | None = None
    """What is wrong with this version of the policy, for status."""


@dataclass
class Action:
    """An `apply` owns its object, and a `patch` is a JSON merge patch. The options are those of the contract."""

    verb: Verb
    target: Ref
    body: Json = None
    options: dict[str, Json] = field(default_factory=dict)


@dataclass
class Outcome:
    verb: Verb
    target: Ref
    code: str
    message: str


@dataclass
class Work:
    unit: Unit
    parents: list[str]
    last: list[Outcome]


@dataclass(kw_only=True)
class Answer:
    """If it is complete, the objects and children that it no longer names are removed."""

    complete: bool
    actions: Sequence[Action] = ()
    children: Sequence[Unit] = ()
    summary: Json = None
    revisit_after: timedelta | None = None


@dataclass
class Question:
    """Whether someone may do something. Fields that do not apply are empty."""

    domain: str
    user: str
    groups: list[str]
    verb: str
    group: str
    resource: str
    subresource: str
    namespace: str
    name: str
    path: str
    extra: Json


@dataclass
class Review:
    """An object that is about to be written. `object` is None on a delete, and `old_object` on a create."""

    domain: str
    user: str
    groups: list[str]
    operation: Operation
    target: Ref
    subresource: str
    object: Json
    old_object: Json
    extra: Json


@dataclass
class Decision:
    verdict: Literal["allow", "deny", "no-opinion"]
    reason: str = ""
    patch: Sequence[Json] = ()
    warnings: Sequence[str] = ()
    object: Json = None


def allow(reason: str = "", *, patch: Sequence[Json] = (), warnings: Sequence[str] = ()) -> Decision:
    """From `authorize` it needs a grant, and from `admit` a JSON patch needs the verb `mutate`."""
    return Decision("allow", reason, patch, warnings)


def changed(body: Json, *, warnings: Sequence[str] = ()) -> Decision:
    """From `admit`, allows the write with this object in place of the review's. It needs the verb `mutate`."""
    if not isinstance(body, dict):
        raise TypeError("the changed object must be a dict")
    return Decision("allow", warnings=warnings, object=body)


def deny(reason: str) -> Decision:
    return Decision("deny", reason)


def no_opinion(reason: str = "") -> Decision:
    """Leaves the decision to others."""
    return Decision("no-opinion", reason)


@dataclass
class Creation:
    """An object of Kubernetes. Its kind is spelt as for kubectl."""

    kind: str
    name: str
    body: Json
    namespace: str = ""


@dataclass
class PolicyResult:
    """What one named policy says of a write. With no `policy`, it is the plugin's own."""

    outcome: Literal["pass", "fail", "error"]
    message: str = ""
    _: KW_ONLY
    policy: str = ""
    rule: str = ""
    action: PolicyAction = "deny"
    """What it means for the write, unless it is a pass."""
    prefix: str = ""
    """It goes before the message in a refusal or a warning, but not in a report."""
    create: Creation | None = None
    """With a pass, an object for Reeve to create before it allows the request."""
    code: int | None = None
    """The refusal's HTTP status, from 400 to 599."""
    reason: str = ""
    """The refusal's reason, in one word such as `Invalid`."""
    audit_annotations: dict[str, str] = field(default_factory=dict)
    severity: str = ""
    category: str = ""
    self_contained: bool = False
    """The message tells only of this object and the policy, so a namespace's report may show it."""
    enforced_by_server: bool = False
    """The API server runs this policy by itself. Only `reeve audit` heeds it."""


@dataclass
class Subject:
    user: str
    groups: list[str]


@dataclass
class Request:
    """A call on a route of the object API. `route` is as it was declared, and `path` holds its parameters."""

    route: str
    caller: Subject | None
    path: dict[str, str]
    query: dict[str, str]
    body: Json


@dataclass
class Reply:
    """The status is 200, or from 400 to 599 with no actions. The actions are made together, before the reply goes."""

    status: int
    body: Json = None
    actions: Sequence[Action] = ()


@dataclass
class Member:
    """An object of a set, with the entries that `observe` made of its manifest."""

    ref: Ref
    entries: list[tuple[str, Json]]


@dataclass
class WriteSet:
    """The objects that are about to be written together."""

    members: list[Member]
    deleting: bool = False
    """Edges are still stated as for an apply, and the host reverses them."""
    barriers: bool = False
    """Edges may use the positions past the last member as barriers."""
    one_stage: bool = False


@dataclass
class Edge:
    """The member at `then` waits until `first` passes the gate. `first` is a position, or an object outside the set."""

    first: int | Ref
    then: int
    reason: str
    gate: Literal["exists", "ready", "established"] = "exists"
    strength: Literal["soft", "hard", "holds"] = "soft"


@dataclass
class Probe:
    """A live object whose health is asked for, and how long the host has been waiting for it."""

    ref: Ref
    object: Json
    waited: timedelta
    status_subresource: bool


@dataclass
class Assessment:
    state: Literal["ready", "progressing", "failed"]
    reason: str = ""
    revisit_after: timedelta | None = None
    generic: bool = False
    """It is based only on conventions, so any plugin that knows the kind overrides it."""


class Context(Protocol):
    """What a call can read. Each read subscribes the unit to what it asked for, found or not."""

    def get(self, ref: Ref) -> Json | None: ...

    def metadata(self, ref: Ref) -> k8s.V1ObjectMetaDict | None:
        """Cheaper than `get`, above all for a Secret, whose body the host would have to fetch."""

    def list(
        self,
        kind: str,
        *,
        namespace: str = "",
        name_prefix: str = "",
        labels: str | Selector = "",
        source: str = "kubernetes",
    ) -> Sequence[Json]:
        """In the order of namespace and name."""

    def list_metadata(
        self,
        kind: str,
        *,
        namespace: str = "",
        name_prefix: str = "",
        labels: str | Selector = "",
        source: str = "kubernetes",
    ) -> Sequence[k8s.V1ObjectMetaDict]: ...

    def names(
        self,
        kind: str,
        *,
        namespace: str = "",
        name_prefix: str = "",
        labels: str | Selector = "",
        source: str = "kubernetes",
    ) -> Sequence[Ref]:
        """The objects that `list` would give. It fetches none of a kind that is held on demand."""

    def changes(self, kind: str, *, source: str = "kubernetes") -> Changes:
        """For `prepare` and `admit`, to keep a copy of a kind in the instance."""

    def lookup(self, key: str) -> Sequence[Json]:
        """The values that `observe` stored under the key."""

    def children(self) -> Sequence[Child]: ...

    def now(self) -> datetime:
        """When this call began."""

    def report(self, result: PolicyResult) -> None:
        """In `admit`. A result that denies refuses the write, whatever the hook returns."""
