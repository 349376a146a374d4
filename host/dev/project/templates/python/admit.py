"""Refuses Deployments that don't say who owns them."""

from dataclasses import dataclass

from reeve import Admits, Context, Decision, Description, Review, allow, deny, k8s


@dataclass
class Plugin:
    """The fields are the settings under `config` in the plugin config."""

    label: str = "owner"

    def describe(self) -> Description:
        return Description("0.1.0", admits=[Admits("apps", ["deployments"])])

    def admit(self, cx: Context, review: Review) -> Decision:
        metadata: k8s.V1ObjectMetaDict = review.object["metadata"]
        if self.label not in (metadata.get("labels") or {}):
            return deny(f"the Deployment needs the label {self.label}")
        return allow()
