"""A caller: who it is, what admitted it, and what it may do."""

import math
from dataclasses import dataclass, field
from typing import Literal

from agentserve.access.rights import EVAL_RIGHTS, Right
from agentserve.catalog import catalog
from agentserve.sdk.principals import is_end_user
from agentserve.sdk.users import User
from agentserve.web.errors import Refusal

UNAUTHENTICATED = ("loopback", "anonymous")
SEND_A_TOKEN = "Send a token as `Authorization: Bearer TOKEN`, or sign in."


@dataclass(frozen=True)
class Credential:
    """What admitted a caller, so that a stream can tell when it changes. A setting never does."""

    kind: Literal["setting", "token", "pass", "login", "loopback", "user"] = "setting"
    key: str = field(default="", repr=False)
    user: int | None = None
    state: object = field(default=True, compare=False)
    """What its rights depended on at the time, where admission had that at hand."""
    end_user: tuple[str, str] | None = None
    """The agent and the principal of the end user whom it admitted, who may be blocked later."""
    expires_at: float = math.inf


@dataclass(frozen=True)
class Caller:
    principal: str
    rights: frozenset[Right]
    only_agent: str = ""
    credential: Credential = field(default=Credential(), compare=False)
    user: User | None = field(default=None, compare=False)
    """The name and claims that came with the credential."""
    groups: frozenset[str] = frozenset()
    """The names of its Django groups, which say whose approvals it may see and decide."""
    sent_by: str = field(default="", compare=False)
    """For an end user, the backend or colleague who named them or made their token."""

    @property
    def is_end_user(self) -> bool:
        return is_end_user(self.principal)

    def can(self, right: Right) -> bool:
        if right in EVAL_RIGHTS and not self.principal.startswith("user:"):
            # Evals chat and approve, so such a caller could run them from anywhere.
            return "deploy" in self.rights or self.rights >= {"chat", "approve"}
        return right in self.rights

    def require(self, right: Right) -> None:
        if not self.can(right):
            raise self.refusal(right, f"This needs the right to {right}, which the caller lacks.")

    def refusal(self, right: Right, message: str) -> Refusal:
        if right == "approve" and self.principal in UNAUTHENTICATED:
            why = "While an agent can run commands with network, approving needs a credential."
            return Refusal("unauthenticated", f"{why} {SEND_A_TOKEN}")
        if right == "tools":
            message = "Calling a tool directly needs the scope tools, or add_session for staff."
        elif right in EVAL_RIGHTS:
            message = (
                f"This needs the permission to {EVAL_RIGHTS[right]} eval runs, or a token with the "
                f"scope deploy, or with both chat and approve. {self.principal} has none of these."
            )
        return Refusal("forbidden", message)

    def reaches(self, slug: str) -> bool:
        if self.principal in UNAUTHENTICATED and not self.only_agent:
            return not catalog.is_deployed(slug)
        return self.only_agent in ("", slug)

    def require_reach(self, slug: str) -> None:
        """No slug stands for what all agents share."""
        if self.reaches(slug):
            return
        if self.principal in UNAUTHENTICATED:
            raise Refusal("unauthenticated", f"A deployed agent needs a credential. {SEND_A_TOKEN}")
        raise Refusal("forbidden", f"The token is for the agent {self.only_agent} only.")
