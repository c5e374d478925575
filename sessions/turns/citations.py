"""Numbers the passages that a session retrieves, and finds those that a reply refers to.

The numbers are in the logged results, so they last through a crash, a compaction and a fork.
"""

import asyncio
import json
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from typing import Any

from agentserve.harness.tools.knowledge import SEARCH_KNOWLEDGE
from agentserve.loader import Project
from agentserve.sdk.events import ActionResult, Citation
from agentserve.text.citation_markers import cited_numbers
from sessions.models import Event
from sessions.turns.journal import retry_on_outage

_CITE = re.compile(r"\[(\d+)\]")


class Citations:
    """For one turn. An agent with no documents reads nothing for it."""

    def __init__(self, session_id: str, project: Project) -> None:
        self._session_id, self._project = session_id, project
        self._numbering = asyncio.Lock()

    @asynccontextmanager
    async def numbering(self, result: ActionResult) -> AsyncIterator[ActionResult]:
        """The block logs the result. Searches run side by side, so the others wait for that."""
        if self._project.knowledge and result.tool_name == SEARCH_KNOWLEDGE.name:
            async with self._numbering:
                yield await retry_on_outage(_numbered, self._session_id, result)
        else:
            yield result

    async def of_answer(self, text: str, output: object) -> list[Citation]:
        """In a structured answer only the strings count, since [1] is also a list."""
        if not self._project.knowledge:
            return []
        numbers = cited_numbers(text if output is None else "\n".join(_strings(output)))
        return await retry_on_outage(_cited, self._session_id, numbers) if numbers else []


def _numbered(session_id: str, result: ActionResult) -> ActionResult:
    """Give each passage its `cite`. One that the session has seen keeps its number."""
    known = {_identity(passage): number for number, passage in _retrieved(session_id).items()}
    passages = []
    for passage in _passages_in(result.output):
        number = known.setdefault(_identity(passage), len(known) + 1)
        passages.append({"cite": f"[{number}]", **passage})
    if not passages:
        return result
    output = result.output | {"passages": passages} if isinstance(result.output, dict) else passages
    return result.model_copy(update={"output": output})


def _cited(session_id: str, numbers: list[int]) -> list[Citation]:
    """A number that no search of this session gave cites nothing."""
    known = _retrieved(session_id)
    return [Citation.model_validate(known[n] | {"number": n}) for n in numbers if n in known]


def _retrieved(session_id: str) -> dict[int, dict[str, Any]]:
    name = SEARCH_KNOWLEDGE.name
    rows = Event.objects.filter(session_id=session_id, type=ActionResult.type, data__contains=name)
    found = {}
    for data in map(json.loads, rows.values_list("data", flat=True)):
        for passage in _passages_in(data["output"]) if data["toolName"] == name else ():
            if cite := _CITE.fullmatch(str(passage.pop("cite", ""))):
                found[int(cite[1])] = passage
    return found


def _passages_in(output: Any) -> list[dict[str, Any]]:
    """An earlier generation may have had a tool of its own with this name, and any output."""
    listed = output.get("passages") if isinstance(output, dict) else output
    return [
        each
        for each in (listed if isinstance(listed, list) else ())
        if isinstance(each, dict) and {"source", "title", "text"} <= each.keys()
    ]


def _identity(passage: dict[str, Any]) -> str:
    return json.dumps(passage, sort_keys=True)


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)
