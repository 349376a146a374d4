"""Keeps shells out of some namespaces."""

from collections.abc import Sequence
from dataclasses import dataclass

from reeve import Authorizes, Context, Decision, Description, Question, deny, no_opinion


@dataclass
class Plugin:
    """The fields are the settings under `config` in the plugin config."""

    namespaces: Sequence[str] = ("production",)
    except_group: str = "on-call"

    def describe(self) -> Description:
        return Description("0.1.0", authorizes=[Authorizes()])

    def authorize(self, cx: Context, question: Question) -> Decision:
        opens_shell = question.resource == "pods" and question.subresource in ("exec", "attach")
        if opens_shell and question.namespace in self.namespaces and self.except_group not in question.groups:
            return deny(f"only the group {self.except_group} may open a shell in {question.namespace}")
        return no_opinion()
