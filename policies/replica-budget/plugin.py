"""Caps the replicas that a namespace's Deployments may ask for, taken together.

`observe` indexes each Deployment's count under its namespace, so a decision reads one index entry and parses no
Deployment but its own. Two writes in the same instant may each miss the other.
"""

from dataclasses import dataclass, field

from reeve import (
    Access,
    Admits,
    Context,
    Decision,
    Description,
    Observation,
    Ref,
    Review,
    SettingsError,
    allow,
    deny,
    k8s,
)


@dataclass
class Plugin:
    budget: int
    namespace_budgets: dict[str, int] = field(default_factory=dict)

    def describe(self) -> Description:
        for key, budgets in (("budget", [self.budget]), ("namespaceBudgets", self.namespace_budgets.values())):
            if any(budget < 0 for budget in budgets):
                raise SettingsError(f"config.{key}: a budget can't be negative")
        return Description(
            "0.1.0",
            objects=[Access("Deployment.apps", ["read"], watch=True)],
            # `kubectl scale` and autoscalers write to the subresource.
            admits=[Admits("apps", ["deployments", "deployments/scale"])],
        )

    def observe(self, body: k8s.V1DeploymentDict, ref: Ref) -> Observation:
        return Observation(entries=[(ref.namespace, [ref.name, replicas(body)])])

    def admit(self, cx: Context, review: Review) -> Decision:
        namespace, wanted = review.target.namespace, replicas(review.object)
        # A namespace that is over its budget can still be edited, and scaled down.
        if wanted <= (replicas(review.old_object) if review.old_object else 0):
            return allow()
        total = wanted + sum(count for name, count in cx.lookup(namespace) if name != review.target.name)
        budget = self.namespace_budgets.get(namespace, self.budget)
        if total > budget:
            return deny(f"the Deployments of {namespace} would have {total} replicas, and its budget is {budget}")
        return allow(
            warnings=[f"this spends the last of the {budget} replicas of {namespace}"] if total == budget else []
        )


def replicas(body: k8s.V1DeploymentDict | k8s.V1ScaleDict) -> int:
    """If `replicas` is unset, a Deployment has one and a Scale has none."""
    count = (body.get("spec") or {}).get("replicas")
    return int(body["kind"] != "Scale") if count is None else int(count)
