"""What a connection's `tools`, `effects` and `needs_approval` mean for the tools of its server."""

from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from typing import Any

from agentserve.harness.mcp_client.schemas import hashed_name, safe_name
from agentserve.sdk.approvals import Approval
from agentserve.sdk.context_parts.mcp import McpTool
from agentserve.sdk.remote_tools import RemoteTools
from agentserve.sdk.tools.decorator import Effect, ToolOptions
from agentserve.text.error_hints import nearest

CALL_TOOL = "call_tool"

_WHILE_UNMATCHED = {
    "needs_approval": ", so every write needs approval",
    "approvals": ", so every write needs approval",
    "effects": ", so the server's read-only hints are ignored",
}


class ToolRules:
    """An entry may use the server's name for a tool or the one that the model and pages show.

    An entry that was meant to restrict a tool, and fits none, restricts all that it could mean.
    """

    def __init__(self, name: str, connection: RemoteTools, listed: Sequence[McpTool]) -> None:
        self.warnings: list[str] = []
        self._name = name
        self.connection = connection
        self._names = [tool.name for tool in listed]

        allowed = {each for entry in connection.tools or () for each in self._find("tools", entry)}
        self.allowed = [each for each in listed if connection.tools is None or each.name in allowed]

        self._effects: dict[str, Effect] = {}
        self._trusts_read_only = True
        for entry, effect in connection.effects.items():
            found = self._find("effects", entry, restricts=effect == "write")
            self._effects = dict.fromkeys(found, effect) | self._effects
            self._trusts_read_only &= bool(found) or effect == "read"

        rule = connection.needs_approval
        entries = rule if isinstance(rule, list) else []
        gated = [self._find("needs_approval", entry, restricts=True) for entry in entries]
        self._gated = set[str]().union(*gated)
        self._gates_writes = rule == "writes" or not all(gated)

        self._policies: dict[str, Approval] = {}
        self._unmatched_policy: Approval | None = None
        for entry, policy in connection.approvals.items():
            found = self._find("approvals", entry, restricts=True)
            self._policies = dict.fromkeys(found, policy) | self._policies
            if not (found or self._unmatched_policy):
                # Only what restricts is taken over, since the entry was meant for another tool.
                shared = connection.shared_policy or Approval()
                groups, count = policy.groups or shared.groups, max(policy.count, shared.count)
                self._unmatched_policy = Approval(groups=groups, count=count)

    def effect_of(self, tool: McpTool) -> Effect:
        """The first of `effects` that fits, or else what the server declares."""
        reads = tool.read_only and self._trusts_read_only
        return self._effects.get(tool.name, "read" if reads else "write")

    def approval_of(self, tool: McpTool) -> bool | Callable[[dict[str, Any]], Any]:
        """A list adds to the destructive tools. A boolean or a function decides alone."""
        rule = self.connection.needs_approval
        if isinstance(rule, Approval) or self._own_policy(tool):
            return True
        if callable(rule):
            return lambda arguments: rule(tool.name, arguments["input"])
        if isinstance(rule, bool):
            return rule
        writes = self.effect_of(tool) == "write"
        return tool.name in self._gated or (writes and (self._gates_writes or tool.destructive))

    def options_of(self, tool: McpTool) -> ToolOptions:
        return ToolOptions(
            effect=self.effect_of(tool),
            needs_approval=self.approval_of(tool),
            approval_timeout=self.connection.approval_timeout,
            timeout=self.connection.timeout,
        )

    def policy_of(self, tool: McpTool) -> Approval | None:
        """The first of `approvals` that fits, or else the connection's."""
        return self._own_policy(tool) or self.connection.shared_policy

    def _own_policy(self, tool: McpTool) -> Approval | None:
        writes = self.effect_of(tool) == "write"
        return self._policies.get(tool.name, self._unmatched_policy if writes else None)

    def _find(self, option: str, entry: str, *, restricts: bool = False) -> set[str]:
        """The server's names of the tools that an entry fits. If there is none, it warns."""
        found = {name for name in self._names if _fits(name, entry)}
        # Without the whole prefix, `get*` would fit every tool of a connection named `getty`.
        if entry.startswith(f"{self._name}__") and (restricts or not found):
            found |= {name for name in self._names if self._fits_shown(name, entry)}
        searched = not self.connection.advertise_tools and option in ("needs_approval", "approvals")
        if searched and entry == f"{self._name}__{CALL_TOOL}":
            found = set(self._names)
        if not found:
            match = nearest(entry.removeprefix(f"{self._name}__"), self._names)
            result = _WHILE_UNMATCHED[option] if restricts else ""
            advice = f"; did you mean {match!r}?" if match else ""
            self.warnings.append(f"{option}: the server has no tool {entry!r}{result}{advice}")
        return found

    def _fits_shown(self, tool: str, entry: str) -> bool:
        shown = f"{self._name}__{tool}", safe_name(self._name, tool, ())
        return any(_fits(name, entry) for name in shown) or entry == hashed_name(self._name, tool)


def _fits(name: str, entry: str) -> bool:
    return name == entry or fnmatchcase(name, entry)
