"""Numbers the passages that a session retrieves, and finds those that a reply refers to.

The numbers are in the logged results, so they last through a crash, a compaction and a fork.
"""

import asyncio
import json
import re
from collections.abc import AsyncIterator, Collection, Iterator
from contextlib import asynccontextmanager
from typing import Any

from django.db.models import Q

from agentserve.loader import Project
from agentserve.sdk.events import ActionResult, Citation
from agentserve.text.citation_markers import cited_numbers
from sessions.models import Event
from sessions.turns.journal import retry_on_outage

_CITE = re.compile(r"\[(\d+)\]")


class Citations:
    """For one turn. An agent with no citable tool reads nothing for it."""

    def __init__(self, session_id: str, project: Project) -> None:
        self._session_id = session_id
        self._tools = [name for name, tool in project.tools.items() if tool.options.citable]
        self._numbering = asyncio.Lock()

    @asynccontextmanager
    async def numbering(self, result: ActionResult) -> AsyncIterator[ActionResult]:
        """The block logs the result. Searches run side by side, so the others wait for that."""
        if result.tool_name in self._tools:
            async with self._numbering:
                yield await retry_on_outage(_numbered, self._session_id, self._tools, result)
        else:
            yield result

    async def of_answer(self, text: str, output: object) -> list[Citation]:
        """In a structured answer only the strings count, since [1] is also a list."""
        if not self._tools:
            return []
        numbers = cited_numbers(text if output is None else "\n".join(_strings(output)))
        if not numbers:
            return []
        return await retry_on_outage(_cited, self._session_id, self._tools, numbers)


def _numbered(session_id: str, tools: Collection[str], result: ActionResult) -> ActionResult:
    """Give each passage its `cite`. One that the session has seen keeps its number."""
    known = {_identity(each): number for number, each in _retrieved(session_id, tools).items()}

    def with_cite(item: Any) -> Any:
        if not _is_passage(item):
            return item
        passage = {key: value for key, value in item.items() if key != "cite"}
        number = known.setdefault(_identity(passage), max(known.values(), default=0) + 1)
        return {"cite": f"[{number}]", **passage}

    output, items = result.output, [with_cite(each) for each in _items(result.output)]
    if isinstance(output, list):
        output = items
    else:
        output = output | {"passages": items} if _wraps_passages(output) else items[0]
    return result.model_copy(update={"output": output})


def _cited(session_id: str, tools: Collection[str], numbers: list[int]) -> list[Citation]:
    """A number that no tool gave in this session cites nothing."""
    known = _retrieved(session_id, tools)
    return [Citation.model_validate(known[n] | {"number": n}) for n in numbers if n in known]


def _retrieved(session_id: str, tools: Collection[str]) -> dict[int, dict[str, Any]]:
    named = Q(*(Q(data__contains=name) for name in tools), _connector=Q.OR)
    rows = Event.objects.filter(named, session_id=session_id, type=ActionResult.type)
    found = {}
    for data in map(json.loads, rows.order_by("index").values_list("data", flat=True)):
        items = _items(data["output"]) if data["toolName"] in tools else []
        for passage in filter(_is_passage, items):
            if cite := _CITE.fullmatch(str(passage.pop("cite", ""))):
                found[int(cite[1])] = passage
    return found


def _items(output: Any) -> list[Any]:
    """A tool returns one passage, a list of them, or a dict with that list as `passages`."""
    listed = output["passages"] if _wraps_passages(output) else output
    return listed if isinstance(listed, list) else [listed]


def _wraps_passages(output: Any) -> bool:
    return isinstance(output, dict) and isinstance(output.get("passages"), list)


def _is_passage(item: Any) -> bool:
    return (
        isinstance(item, dict)
        and all(isinstance(item.get(key), str) for key in ("source", "title", "text"))
        and isinstance(item.get("page"), int | None)
    )


def _identity(passage: dict[str, Any]) -> str:
    return json.dumps(passage, sort_keys=True)


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)
