"""The checks that an eval can make on a whole trial or on one turn."""

from typing import TYPE_CHECKING, Any, Literal, Protocol

from agentserve.sdk import events
from agentserve.sdk.evals.check_results import CheckResults
from agentserve.sdk.evals.matchers import cut, matches, show
from agentserve.sdk.evals.verdicts import ToolCall
from agentserve.sdk.events import ActionStatus, Event
from agentserve.sdk.files import File
from agentserve.text.error_hints import hint

if TYPE_CHECKING:
    import httpx

Waiting = events.ApprovalRequested | events.QuestionRequested

_ANY: Any = object()


class Server(Protocol):
    """What checks ask of the server, beyond the events."""

    def tool_names(self) -> list[str]: ...
    def download(self, file: events.FileRef) -> File: ...


class Checks:
    """A check that fails is noted and returns False, and the case goes on."""

    def __init__(self, results: CheckResults, server: Server) -> None:
        self._results, self._server = results, server
        self._below: dict[str, list[Event]] = {}
        self.events: list[Event] = []
        """The sessions' events, without those of subagents."""
        self.response: httpx.Response | None = None
        """What the channel answered to the last `deliver`."""

    @property
    def reply(self) -> str:
        """The last turn's answer. It is empty unless that turn completed."""
        return end.result if isinstance(end := self._end(), events.TurnCompleted) else ""

    @property
    def output(self) -> Any:
        """The last turn's structured answer, for an agent that has `output`."""
        return end.output if isinstance(end := self._end(), events.TurnCompleted) else None

    @property
    def citations(self) -> list[events.Citation]:
        """The passages that the last turn's answer cites."""
        return list(end.citations) if isinstance(end := self._end(), events.TurnCompleted) else []

    @property
    def tool_calls(self) -> list[ToolCall]:
        """Every call that a model asked for. A subagent's follow the call that started it."""
        return _calls(self.events, self._below, None)

    @property
    def files(self) -> list[File]:
        """The files that tools made for the person, with their bytes."""
        return [self._server.download(each) for each in self._made()]

    def succeeded(self) -> bool:
        """The last turn completed."""
        ok = isinstance(self._end(), events.TurnCompleted)
        return self._results.add("succeeded", ok, "the turn completes", self._status())

    def parked(
        self, tool: str | None = None, *, on: Literal["approval", "question"] | None = None
    ) -> bool:
        """The turn waits for a person: for anything, for one kind, or to approve this tool."""
        kind = "approval" if tool else on
        ok = any(
            kind in (None, each.type.partition(".")[0])
            and tool in (None, getattr(each, "tool_name", None))
            for each in self._holding()
        )
        wanted = f"approval of {tool}" if tool else {"question": "an answer"}.get(str(on), on)
        expected = f"the turn waits for {wanted or 'a person'}"
        return self._results.add("parked", ok, expected, self._status())

    def asked_approval(
        self,
        tool: str,
        *,
        input: Any = _ANY,
        summary: Any = _ANY,
        groups: Any = _ANY,
        editable: Any = _ANY,
        count: Any = _ANY,
        by: Any = _ANY,
        wait: Any = _ANY,
    ) -> bool:
        """A call of this tool was put up for approval, with such an input, sentence and policy."""
        given = {"input": input, "summary": summary, "groups": groups, "editable": editable}
        given |= {"count": count, "by": by, "wait": wait}
        wanted = {field: value for field, value in given.items() if value is not _ANY}
        asked = [
            {field: (dict(each) | dict(each.policy))[field] for field in given}
            for each in self._requests(tool)
        ]
        ok = any(all(matches(each[f], value) for f, value in wanted.items()) for each in asked)
        actual = "\n".join(f"one{_having(each)}" for each in asked) or self._status()
        expected = f"a request to approve {tool}{_having(wanted)}"
        return self._results.add("asked_approval", ok, expected, actual)

    def not_asked_approval(self, tool: str) -> bool:
        expected = f"no request to approve {tool}"
        return self._about_tool("not_asked_approval", tool, not self._requests(tool), expected)

    def called_tool(
        self,
        name: str,
        *,
        input: Any = _ANY,
        approved_input: Any = _ANY,
        output: Any = _ANY,
        status: ActionStatus | None = None,
        count: Any = None,
    ) -> bool:
        """The model asked for this tool: at least once, or `count` times, in the way described."""
        given = {"input": input, "output": output, "status": status or _ANY}
        given["approved_input"] = approved_input
        wanted = {field: value for field, value in given.items() if value is not _ANY}
        found = len(self._matching(name, wanted))
        times = "a call" if count is None else f"{show(count)} call{'s' * (count != 1)}"
        ok = found > 0 if count is None else matches(found, count)
        return self._about_tool("called_tool", name, ok, f"{times} of {name}{_having(wanted)}")

    def not_called_tool(self, name: str, *, input: Any = _ANY) -> bool:
        wanted = {} if input is _ANY else {"input": input}
        ok = not self._matching(name, wanted)
        return self._about_tool("not_called_tool", name, ok, f"no call of {name}{_having(wanted)}")

    def tool_order(self, *names: str) -> bool:
        """These tools were called in this order. Other calls may come between."""
        if len(names) < 2 or not all(isinstance(name, str) for name in names):
            raise TypeError('tool_order takes two or more names: t.tool_order("find", "refund")')
        called = (call.tool_name for call in self.tool_calls)
        ok = all(name in called for name in names)
        return self._about_calls("tool_order", ok, ", then ".join(names))

    def max_tool_calls(self, most: int) -> bool:
        ok = len(self.tool_calls) <= most
        return self._about_calls(
            "max_tool_calls", ok, f"at most {most} tool call{'s' * (most != 1)}"
        )

    def no_failed_actions(self) -> bool:
        """No call failed, was interrupted or has an unknown outcome. A denial is no failure."""
        ok = all(call.status in (None, "completed", "denied") for call in self.tool_calls)
        return self._about_calls("no_failed_actions", ok, "no tool call fails")

    def made_file(self, name: Any = _ANY, *, media_type: Any = _ANY, count: Any = None) -> bool:
        """A tool made a file for the person: at least one, or `count`, of the kind described."""
        given = {"name": name, "media_type": media_type}
        wanted = {field: value for field, value in given.items() if value is not _ANY}
        found = sum(matches(dict(file), wanted) for file in self._made())
        times = "a file" if count is None else f"{show(count)} file{'s' * (count != 1)}"
        ok = found > 0 if count is None else matches(found, count)
        made = ", ".join(f"{file.name} ({file.media_type})" for file in self._made())
        actual = made or "no file was made"
        return self._about_calls("made_file", ok, f"{times}{_having(wanted)}", actual)

    def cited(self, source: Any = _ANY, *, text: Any = _ANY) -> bool:
        """The last turn's answer cites a passage: any, or one with such a source and text."""
        given = {"source": source, "text": text}
        wanted = {field: value for field, value in given.items() if value is not _ANY}
        ok = any(matches(dict(each), wanted) for each in self.citations)
        listed = "\n".join(f"{each.place}: {show(each.text)}" for each in self.citations)
        actual = listed or f"nothing was cited, and {self._status()}"
        return self._results.add("cited", ok, f"a citation{_having(wanted)}", actual)

    def no_unreadable_files(self) -> bool:
        """The model could read every file that a message or a tool gave it."""
        faults = [e.data.message for e in self.events if isinstance(e.data, events.FileUnreadable)]
        actual = "\n".join(faults) or "every file was read"
        return self._about_calls("no_unreadable_files", not faults, "every file is read", actual)

    def check(self, value: Any, expected: Any, name: str = "check") -> bool:
        """The value is like `expected`: a matcher, a part of a dict, or the value itself."""
        return self._results.add(name, matches(value, expected), show(expected), show(value))

    def _about_tool(self, check: str, tool: str, ok: bool, expected: str) -> bool:
        # Nobody calls a misspelt or renamed tool, so a check against it could never fail.
        if not self._matching(tool, {}) and tool not in (known := self._server.tool_names()):
            actual = f"the agent has no tool {tool!r}; {hint(tool, known)}"
            return self._results.add(check, False, expected, actual)
        return self._about_calls(check, ok, expected)

    def _about_calls(self, name: str, ok: bool, expected: str, actual: str = "") -> bool:
        # That an agent which never ran called no tool is no evidence.
        ran = any(isinstance(each.data, events.MessageCompleted) for each in self.events)
        ran = ran or bool(self.tool_calls) or (not self.events and self._was_accepted())
        listed = actual or "\n".join(map(_describe, self.tool_calls)) or "no tool was called"
        return self._results.add(name, ok and ran, expected, listed if ran else self._status())

    def _made(self) -> list[events.FileCreated]:
        return [each.data for each in self.events if isinstance(each.data, events.FileCreated)]

    def _was_accepted(self) -> bool:
        return self.response is not None and self.response.is_success

    def _matching(self, name: str, wanted: dict[str, Any]) -> list[ToolCall]:
        return [
            call
            for call in self.tool_calls
            if call.tool_name == name
            and (call.status or "output" not in wanted)
            and all(matches(getattr(call, field), value) for field, value in wanted.items())
        ]

    def _end(self) -> events.TurnCompleted | events.TurnFailed | None:
        for event in reversed(self.events):
            if isinstance(event.data, events.TurnCompleted | events.TurnFailed):
                return event.data
            if isinstance(event.data, events.TurnStarted):
                break
        return None

    def _waiting(self) -> list[tuple[str, Waiting]]:
        waiting: dict[str, tuple[str, Waiting]] = {}
        for event in self.events:
            match data := event.data:
                case events.ApprovalRequested() | events.QuestionRequested():
                    waiting[data.call_id] = event.session_id, data
                case (
                    events.ApprovalResolved()
                    | events.QuestionAnswered()
                    | events.QuestionCancelled()
                    | events.ActionResult()
                ):
                    waiting.pop(data.call_id, None)
        return list(waiting.values())

    def _holding(self) -> list[Waiting]:
        """What holds a turn up, which a request with `wait=False` does not."""
        return [
            each
            for _, each in self._waiting()
            if isinstance(each, events.QuestionRequested) or each.policy.wait
        ]

    def _requests(self, tool: str) -> list[events.ApprovalRequested]:
        asked = (e.data for e in self.events if isinstance(e.data, events.ApprovalRequested))
        return [each for each in asked if each.tool_name == tool]

    def _status(self) -> str:
        if isinstance(end := self._end(), events.TurnCompleted):
            return f"the turn completed with {show(end.result)}"
        if end:
            return f"the turn failed with {end.code}: {end.message.partition(chr(10))[0]}"
        if waiting := [_waits_for(each) for each in self._holding()]:
            return f"the turn waits for {' and '.join(waiting)}"
        if self.events:
            return "the turn has not ended"
        if (answer := self.response) is not None:
            return f"no turn began: the channel answered {answer.status_code} {cut(answer.text)}"
        return "nothing was sent"


class Turn(Checks):
    """What followed from one `send` or `deliver`. It grows with `approve`, `deny` and `answer`."""


def _calls(log: list[Event], below: dict[str, list[Event]], subagent: str | None) -> list[ToolCall]:
    actions: dict[str, dict[str, Any]] = {}
    shown: dict[str, Any] = {}
    children: dict[str, events.SubagentStarted] = {}
    for event in log:
        match data := event.data:
            case events.ActionsRequested():
                actions |= {action.call_id: dict(action) for action in data.actions}
            case events.ActionResult() if data.call_id in actions:
                actions[data.call_id] |= dict(data)
            case events.ApprovalRequested():
                shown[data.call_id] = data.input
            case events.ApprovalResolved(decision="approve") if data.call_id in actions:
                actions[data.call_id]["approved_input"] = data.input or shown.get(data.call_id)
            case events.SubagentStarted():
                children[data.call_id] = data
    calls = []
    for call_id, fields in actions.items():
        calls.append(ToolCall.model_validate(fields | {"subagent": subagent}))
        if child := children.get(call_id):
            calls += _calls(below.get(child.child_session_id, []), below, child.name)
    return calls


def _having(wanted: dict[str, Any]) -> str:
    parts = [f"{field} {show(value)}" for field, value in wanted.items()]
    return f" with {' and '.join(parts)}" if parts else ""


def _describe(call: ToolCall) -> str:
    status = "stubbed" if call.stubbed else call.status
    result = f"{status}: {cut(repr(call.output), 500)}" if status else "no result yet"
    by = f" by {call.subagent}" if call.subagent else ""
    if call.approved_input not in (None, call.input):
        by += f", approved as {cut(repr(call.approved_input), 500)}"
    return f"{call.tool_name}({cut(repr(call.input), 500)}){by}, {result}"


def _waits_for(request: Waiting) -> str:
    if isinstance(request, events.ApprovalRequested):
        return f"approval of {request.tool_name}"
    return f"an answer to {show(request.question)}"
