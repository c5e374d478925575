"""The tools that `Agent(tools=[...])` chooses from."""

from agentserve.harness.sandbox.bubblewrap import SandboxSpec
from agentserve.harness.tools.ask import ASK
from agentserve.harness.tools.files import FileTool, edit, read
from agentserve.harness.tools.memory import MEMORY
from agentserve.harness.tools.reminders import REMINDERS
from agentserve.harness.tools.search import glob, grep, ls
from agentserve.harness.tools.shell import Bash, Shell
from agentserve.harness.tools.task import TASK
from agentserve.sdk.sandbox import Sandbox
from agentserve.sdk.tools.decorator import Tool, ToolOptions

_READS = ToolOptions(effect="read")

BUILTINS: dict[str, Tool] = {
    "read": FileTool(read, _READS, builtin=True),
    "ls": FileTool(ls, _READS, builtin=True),
    "glob": FileTool(glob, _READS, builtin=True),
    "grep": FileTool(grep, _READS, builtin=True),
    "edit": FileTool(edit, ToolOptions(effect="write"), builtin=True),
    "task": TASK,
    "shell": Shell(Bash(SandboxSpec(Sandbox.model_construct()))),
    "ask": ASK,
    "memory": MEMORY,
    **REMINDERS,
}


def tool_names(choice: str) -> list[str]:
    """The tools that a name in `Agent(tools=[...])` stands for."""
    return list(REMINDERS) if choice == "reminders" else [choice]
