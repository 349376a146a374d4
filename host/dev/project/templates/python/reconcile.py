"""Gives each namespace that has a `team` label a ConfigMap that says whom to write to."""

from dataclasses import dataclass

from reeve import Access, Action, Answer, Context, Description, Json, Observation, Ref, Unit, Work


@dataclass
class Plugin:
    """The fields are the settings under `config` in the plugin config."""

    domain: str = "example.com"

    def describe(self) -> Description:
        objects = [Access("Namespace", ["read"], watch=True), Access("ConfigMap", ["apply"])]
        return Description("0.1.0", objects=objects)

    def observe(self, body: Json, ref: Ref) -> Observation:
        """Each namespace is a unit of work."""
        return Observation(units=[Unit(ref.name)])

    def reconcile(self, cx: Context, work: Work) -> Answer:
        """It runs again when what it read changes. What a complete answer no longer applies is deleted."""
        namespace = cx.metadata(Ref("Namespace", work.unit.key)) or {}
        team = (namespace.get("labels") or {}).get("team")
        if team is None:
            return Answer(complete=True)
        contact = Ref("ConfigMap", "contact", namespace=work.unit.key)
        return Answer(complete=True, actions=[Action("apply", contact, {"data": {"email": f"{team}@{self.domain}"}})])
