"""Generates an eval case that repeats a session's messages and checks what happened."""

import re
import textwrap
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from evals.case_files import attachments_of, files_in, fixture_path, save_fixtures
from evals.python_text import comment, literal, wrapped

Data = Mapping[str, Any]
Events = Sequence[Data]

_NAME = re.compile(r"([A-Za-z0-9][\w-]{0,79}/){0,9}[A-Za-z0-9][\w-]{0,79}", re.ASCII)
_HEAD = """\
from agentserve import {names}


@case(tags={tags})
async def test(t: Trial) -> None:
"""
# A model seldom words a long input, or a task, a question or a search, in the same way twice.
_PINNED_CHARS = 60
_FREE_TEXT = ("task", "ask", "search_knowledge")
_QUOTED_CHARS = 2000


class CannotWrite(Exception):
    """The message is for the person who asked."""


def default_name(events: Events, last_turn: str = "") -> str:
    first = next((e["data"]["text"] for e in events if e["type"] == "message.received"), "")
    plain = unicodedata.normalize("NFKD", first[:200]).encode("ascii", "ignore").decode()
    name = "-".join(re.findall("[a-z0-9]+", plain.lower())[:6])[:60].rstrip("-")
    name = name if name not in ("", "index") else "session"
    # Many conversations begin alike, and one click leaves no chance to choose another name.
    return f"saved/{name}-{last_turn[-6:]}" if last_turn else f"saved/{name}"


def case_source(
    events: Events,
    sent: Mapping[str, Mapping[str, Any]] = {},
    complaints: Mapping[str, Sequence[str]] = {},
    last_turn: str = "",
    tags: Sequence[str] = ("saved",),
) -> str:
    """The text of an eval's file. Whatever was said in the session is only ever a literal in it.

    `sent` has the keywords of `Trial.send` that events do not tell, by turn id. Nothing is masked
    here: what the agent put out is masked in the log, and a caller's text stays as it was sent.
    `complaints` has the comments on each turn that was rated down.
    """
    turns: dict[str, list[Mapping[str, Any]]] = {}
    asks = _data(events, "approval.requested")
    later = {ask["callId"] for ask in asks if not _holds_up(ask)}
    for event in events:
        # Such a decision is repeated where it woke the conversation, and not where it was asked.
        if event["type"] == "approval.resolved" and event["data"]["callId"] in later:
            continue
        if event["type"] == "message.received" or event["turnId"] in turns:
            turns.setdefault(event["turnId"], []).append(event)
    if not turns:
        raise CannotWrite("The session has no message, so there is nothing to send.")
    if last_turn:
        if last_turn not in turns:
            raise CannotWrite("turnId: The session has no such turn.")
        turns = dict(list(turns.items())[: list(turns).index(last_turn) + 1])
    started: dict[str, Any] = next(iter(_data(events, "session.started")), {})
    if started.get("subagent"):
        raise CannotWrite(f"This is a subagent's session. Save {started['parentSessionId']}.")
    notes = f"Saved from session {events[0]['sessionId']}. The checks say what happened then: "
    notes += "change them to what should happen."
    if complaints.keys() & turns.keys():
        notes += " Nothing is expected to repeat in a turn that was rated down."
    has_user = any(sent.get(turn_id, {}).get("user") for turn_id in turns)
    if has_user:
        notes += " Erasing a user does not reach this file, so replace what is personal."
    lines, first = [*wrapped(notes)], {"as_of": started.get("asOf")}
    for turn_id, turn in turns.items():
        opening = _wake(events, turn) or _send(turn, {**first, **sent.get(turn_id, {})})
        if turn_id in complaints:
            lines += [opening, *_bad_turn(turn, complaints[turn_id]), ""]
        else:
            lines += [opening, *_turn(turn, bool(started.get("dryRun"))), ""]
        first = {}
    names = "Trial, User, case" if has_user else "Trial, case"
    head = _HEAD.format(names=names, tags=literal(list(tags)))
    return head + textwrap.indent("\n".join(lines), "    ", lambda line: line != "\n")


def save_case(root: Path, name: str, source: str, fixtures: Mapping[str, bytes] = {}) -> Path:
    """Write `evals/<name>.py`, and the files that it sends. Nothing is overwritten."""
    name = name.removesuffix(".py")
    if not _NAME.fullmatch(name) or name.rpartition("/")[2] == "index":
        raise CannotWrite(
            f"{name[:200]!r} cannot name a case. Use letters, digits, _ and -, with / between "
            "folders, as in refunds/too-late. `index` stands for a folder."
        )
    path = root / "evals" / f"{name}.py"
    try:
        if not path.exists():
            save_fixtures(root, fixtures)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(source)
    except FileExistsError:
        raise CannotWrite(f"evals/{name}.py already exists. Choose another name.") from None
    except OSError as error:
        raise CannotWrite(f"Cannot write evals/{name}.py: {error.strerror}.") from None
    return path


def _send(events: Events, keywords: Mapping[str, Any]) -> str:
    message = "\n\n".join(each["text"] for each in _data(events, "message.received"))
    files = files_in(_data(events, "message.received"))
    keywords = {"attachments": [fixture_path(file) for file in files], **keywords}
    more = "".join(f", {name}={literal(value)}" for name, value in keywords.items() if value)
    return f"turn = await t.send({literal(message)}{more})"


def _woken_by(turn: Events) -> Data | None:
    return next((each.get("afterApproval") for each in _data(turn, "message.received")), None)


def _wake(events: Events, turn: Events) -> str | None:
    """Repeat the decision that began this turn, if one did."""
    if not (action := _woken_by(turn)):
        return None
    asks = {each["callId"]: each for each in _data(events, "approval.requested")}
    outcomes = {each["callId"]: each for each in _data(events, "approval.resolved")}
    ask, outcome = asks.pop(action["callId"]), outcomes[action["callId"]]
    return f"turn = {_settle(events, ask, outcome, list(asks.values()), overtakes=True)}"


def _holds_up(ask: Data) -> bool:
    return bool(ask.get("policy", {}).get("wait", True))


def _bad_turn(events: Events, comments: Sequence[str]) -> Iterator[str]:
    """A better turn may call other tools, and need not wait for a person where this one did."""
    asks = [*_data(events, "approval.requested"), *_data(events, "question.requested")]
    settled = [*_data(events, "question.answered"), *_data(events, "approval.resolved")]
    outcomes = {each["callId"]: each for each in settled}
    unapproved = [a for a in asks if outcomes.get(a["callId"], {}).get("decision") != "approve"]
    if _actions(events):
        but = list(dict.fromkeys(ask["toolName"] for ask in unapproved if "toolName" in ask))
        yield f"await t.approve_all({f'but={literal(but)}' * bool(but)})"
    yield from comment("This turn was rated down. Add checks for what should happen.")
    if called := dict.fromkeys(action["toolName"] for action in _actions(events)):
        yield from comment(f"It called: {', '.join(called)}")
    for ask in unapproved:
        if (outcome := outcomes.get(ask["callId"])) and outcome.get("decision") != "cancel":
            yield "# If it should ask this again:"
            yield f"# {_settle(events, ask, outcome, [], overtakes=False)}"
    for failure in _data(events, "turn.failed"):
        yield from comment(f"It failed with {failure['code']}: {failure['message']}")
    replies = [end["result"] for end in _data(events, "turn.completed")]
    for reply in replies:
        yield from comment(f"It replied: {reply}")
    if not unapproved:
        yield "turn.succeeded()"
    rubrics = [f"The last reply gives no cause for this complaint: {each}" for each in comments]
    unwanted = "The last reply differs in substance from this one, which was rated down: "
    for rubric in rubrics or [unwanted + reply[:_QUOTED_CHARS] for reply in replies if reply]:
        yield f"await t.judge({literal(rubric)})"


def _turn(events: Events, dry_run: bool) -> Iterator[str]:
    asks = [e["data"] for e in events if e["type"] in ("approval.requested", "question.requested")]
    settled = [*_data(events, "question.answered"), *_data(events, "approval.resolved")]
    outcomes = {each["callId"]: each for each in settled if each.get("decision") != "cancel"}
    waiting = [ask for ask in asks if ask["callId"] not in outcomes and _holds_up(ask)]
    unasked = list(_approve_unasked(events, asks)) if dry_run else []
    yield from unasked
    # In the order of asking, whatever that of deciding was, since a trial takes the first to wait.
    for place, ask in enumerate(asks):
        if outcome := outcomes.get(ask["callId"]):
            rivals = [each for each in (*waiting, *asks[place:]) if each is not ask]
            yield _settle(
                events, ask, outcome, rivals, overtakes=any(w in asks[:place] for w in waiting)
            )
            yield from unasked
    failure = next(iter(_data(events, "turn.failed")), None)
    if failure and failure["code"] != "interrupted":
        yield from comment(f"It failed with {failure['code']}: {failure['message']}")
    if waiting and (not failure or failure["code"] == "interrupted"):
        tool = waiting[0].get("toolName")
        yield f"turn.parked({literal(tool)})" if tool else 'turn.parked(on="question")'
    else:
        yield "turn.succeeded()"
    for tool in dict.fromkeys(ask["toolName"] for ask in asks if not _holds_up(ask)):
        yield f"turn.asked_approval({literal(tool)}, wait=False)"
    # A decision returns the turn that asked, which has calls of its own.
    whole = bool(_data(events, "turn.completed")) and not _woken_by(events)
    yield from _calls(events, whole)
    for end in _data(events, "turn.completed"):
        yield from comment(f"It replied: {end['result']}")
        yield '# assert "..." in turn.reply'


def _approve_unasked(events: Events, asks: Events) -> Iterator[str]:
    """A dry run stubs a write without asking. An eval asks first, and would wait there."""
    stubbed = any(each.get("stubbed") for each in _data(events, "action.result"))
    if stubbed or _data(events, "subagent.started"):
        asked = list(dict.fromkeys(ask["toolName"] for ask in asks if "toolName" in ask))
        yield f"await t.approve_all({f'but={literal(asked)}' * bool(asked)})"


def _settle(events: Events, ask: Data, outcome: Data, rivals: Events, *, overtakes: bool) -> str:
    """Repeat a person's answer or decision, in such a way that none of the `rivals` gets it."""
    rivals = [each for each in rivals if each.get("toolName") == ask.get("toolName")]
    if "answer" in outcome:
        # A question's wording varies, so it is named only where the order does not tell.
        named = bool(rivals and (overtakes or ask.get("childSessionId")))
        which = f", question={literal(ask['question'])}" * named
        if files := [fixture_path(file) for file in files_in([outcome])]:
            which += f", attachments={literal(files)}"
        return f"await t.answer({literal(outcome['answer'])}{which})"
    marks = _marks(events, ask, rivals)
    which = f", input={literal(marks)}" * bool(marks)
    if outcome["decision"] == "approve":
        edit = f", edit={literal(edits)}" if (edits := _edits(ask, outcome)) else ""
        return f"await t.approve({literal(ask['toolName'])}{which}{edit})"
    why = f", reason={literal(outcome['reason'])}" * bool(outcome["reason"])
    return f"await t.deny({literal(ask['toolName'])}{which}{why})"


def _edits(ask: Data, outcome: Data) -> dict[str, Any]:
    before, after = ask["input"], outcome.get("input") or ask["input"]
    if key := ask.get("policy", {}).get("inputKey"):
        before, after = before[key], after[key]
    return {name: value for name, value in after.items() if value != before.get(name)}


def _marks(events: Events, ask: Data, rivals: Events) -> dict[str, Any]:
    written = next((a["input"] for a in _actions(events) if a["callId"] == ask["callId"]), None)
    marks = {}
    for name, value in ask["input"].items():
        alike = [each for each in rivals if each["input"].get(name) == value]
        # A default, or a part of one, may come from a factory.
        repeats = written is None or written.get(name) == value
        if repeats and len(alike) < len(rivals) and len(literal(value)) <= _PINNED_CHARS:
            marks[name], rivals = value, alike
    return marks


def _actions(events: Events) -> list[Any]:
    return [each for data in _data(events, "actions.requested") for each in data["actions"]]


def _calls(events: Events, whole: bool) -> Iterator[str]:
    actions, checks = _actions(events), []
    for action in actions:
        given = action["input"] if isinstance(action["input"], dict) else {}
        pinned = {k: v for k, v in given.items() if len(literal(v)) <= _PINNED_CHARS}
        input = f", input={literal(pinned)}" * bool(pinned and action["toolName"] not in _FREE_TEXT)
        checks.append(f"turn.called_tool({literal(action['toolName'])}{input})")
    # A file's name often holds a date or a number, and its type does not vary.
    for made in _data(events, "file.created"):
        checks.append(f"turn.made_file(media_type={literal(made['mediaType'])})")
    if attachments_of(events) and not _data(events, "file.unreadable"):
        checks.append("turn.no_unreadable_files()")
    yield from dict.fromkeys(checks)
    failed = [each for each in _data(events, "action.result") if each["status"] == "failed"]
    for result in failed:
        yield from comment(f"{result['toolName']} failed: {result['output']}")
    if actions:
        yield "turn.no_failed_actions()"
    elif whole:
        yield "turn.max_tool_calls(0)"


def _data(events: Events, kind: str) -> list[Any]:
    return [event["data"] for event in events if event["type"] == kind]
