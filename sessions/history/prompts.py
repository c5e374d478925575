"""What a model is sent besides the history. Each version is stored once, under its hash."""

import hashlib
import json
from dataclasses import asdict, dataclass
from datetime import datetime
from functools import cached_property
from weakref import WeakKeyDictionary

from agentserve.loader import Project
from agentserve.providers.context_window.sizes import size
from agentserve.providers.context_window.summaries import summary_request
from agentserve.providers.types import Request, ToolSpec
from agentserve.sdk.events import CompactionCompleted, MessageCompleted, TurnFailed
from agentserve.text.sanitize import clean
from agentserve.web.errors import Refusal
from sessions.history.checkpoints import Checkpoint
from sessions.history.client_tools import with_client_tools
from sessions.history.messages import History
from sessions.log.records import Record, read_records
from sessions.log.transaction import Transaction
from sessions.models import Prompt


@dataclass
class PromptVersion:
    request: Request
    content: str
    digest: str
    stored: bool = False

    @cached_property
    def size(self) -> int:
        return size(clean(json.dumps(asdict(self.request), ensure_ascii=False)))

    def with_history(self, history: History) -> Request:
        request = self.request
        tools = with_client_tools(request.tools, history.client_tools)
        return Request(request.instructions, history.messages, tools, request.output_schema)

    def store(self, tx: Transaction) -> None:
        if not self.stored:
            Prompt.objects.bulk_create([Prompt(self.digest, self.content)], ignore_conflicts=True)
            tx.after_commit.append(lambda: setattr(self, "stored", True))


# Weak, because a generation is unloaded when its project is no longer held.
_usual: WeakKeyDictionary[Project, PromptVersion] = WeakKeyDictionary()


def prompt_for(project: Project, as_of: datetime | None) -> PromptVersion:
    if as_of:
        return _compose(project, as_of)
    if project not in _usual:
        _usual[project] = _compose(project, None)
    return _usual[project]


def _compose(project: Project, as_of: datetime | None) -> PromptVersion:
    instructions = project.instructions
    if as_of:
        instructions += (
            f"\n\nThe current time is {as_of.isoformat().replace('+00:00', 'Z')}. "
            "Treat it as now, and use nothing from after it."
        )
    request = Request(
        instructions=clean(instructions),
        messages=(),
        tools=[ToolSpec(t.name, t.description, t.schema) for t in project.tools.values()],
        output_schema=project.output_schema,
    )
    content = json.dumps(asdict(request))
    return PromptVersion(request, content, hashlib.sha256(content.encode()).hexdigest())


def stored_prompt(digest: str) -> PromptVersion:
    content = Prompt.objects.get(digest=digest).content
    stored = json.loads(content)
    tools = [ToolSpec(**tool) for tool in stored["tools"]]
    request = Request(stored["instructions"], (), tools, stored["output_schema"])
    return PromptVersion(request, content, digest, stored=True)


def was_asked_for(record: Record) -> bool:
    if record.type == CompactionCompleted.type:
        return Checkpoint.of(record).asked is not None
    if record.type == TurnFailed.type:
        return "prompt" in record.parse_private()
    return record.type == MessageCompleted.type


def request_behind(session_id: str, index: int) -> Request:
    """Rebuild what the model was sent for the reply, the summary or the failure at `index`."""
    found = read_records(session_id, index, index + 1)
    if not (found and was_asked_for(found[0])):
        raise Refusal("not_found", f"Event {index} is not a model's reply (message.completed).")
    history = History.from_checkpoint(session_id, 0, index) or History()
    history.extend(read_records(session_id, history.next_index, index))
    private = found[0].parse_private()
    if asked := private.get("asked"):
        folded = history.recent[: asked["folded"]]
        return summary_request(history.compacted.summary, folded, asked["most"], asked["length"])
    history.withhold(private.get("withheld"))
    return stored_prompt(private["prompt"]).with_history(history)
