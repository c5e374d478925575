"""The prompts of `chat`."""

import io
import shlex
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from agentserve.cli.chat.conversation import Conversation
from agentserve.cli.chat.files import read_files
from agentserve.cli.chat.trajectory import status_of
from agentserve.cli.remote.connection import Target
from agentserve.cli.terminal import CliError, as_json, note
from agentserve.client import ApiError
from agentserve.sdk.events import ApprovalRequested, QuestionRequested
from agentserve.text.text_files import ENCODING

# After these the person can simply try again; any other refusal ends the chat.
_LIMITS = ("too_large", "queue_full", "rate_limited", "budget_exhausted")
_RECOVERABLE = ("already_resolved", "conflict", "stale_token", "invalid_request", *_LIMITS)


def converse(target: Target, conversation: Conversation, session_fields: dict[str, Any]) -> bool:
    """Take turns with the person until they leave. Return whether the last exchange went well."""
    _prepare_input()
    note(f"Talking to {conversation.agent.slug}. Ctrl-C stops a turn; Ctrl-D or /exit leaves.")
    note("/attach PATH adds a file to your next message. /save [FOLDER] saves the agent's files.")
    if conversation.session_id:
        conversation.follow()
    succeeded = True
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            succeeded = _exchange(conversation, session_fields)
    if conversation.session_id:
        conversation.explain_pending()
        note(f"To go on: {target.command('chat', '--session', conversation.session_id)}")
    return succeeded


def _exchange(conversation: Conversation, session_fields: dict[str, Any]) -> bool:
    try:
        own, asked = conversation.to_decide(), []
        for each in conversation.pending:
            if isinstance(each, QuestionRequested) or each.call_id in own:
                asked.append(each)
            else:
                note(f"{_asker(each)}{each.tool_name} waits for someone else's approval.")
        match asked:
            case [ApprovalRequested() as approval, *_]:
                now = own[approval.call_id]
                verdict = _ask_decision(approval, now)
                conversation.decide(approval.call_id, *verdict, revision=now["revision"])
            case [QuestionRequested() as question, *_]:
                conversation.answer(question.call_id, _ask_answer(conversation, question))
            case _:
                conversation.send(_read_message(conversation, "> "), **session_fields)
    except ApiError as error:
        if error.code not in _RECOVERABLE or not conversation.session_id:
            raise
        note(f"Error: {error}")
        conversation.follow()
        return False
    return status_of(conversation.turn) != "failed"


def _read_message(conversation: Conversation, prompt: str) -> str:
    """Carry out /attach and /save, until a line is neither."""
    while True:
        line = _read(prompt)
        command, _, rest = line.rstrip().partition(" ")
        try:
            if command == "/attach" and rest:
                conversation.attached += read_files(_paths(rest.strip()))
                note(f"Attached: {', '.join(file.name for file in conversation.attached)}")
            elif command == "/attach":
                note("Name the file: /attach PATH")
            elif command != "/save":
                return line
            elif not conversation.save_files(Path(_paths(rest.strip() or ".")[0])):
                note("The agent has made no file in this session.")
        except (CliError, ApiError) as error:
            note(f"Error: {error}")


def _paths(typed: str) -> list[str]:
    """A terminal quotes a file that is dropped on it, and a person may type spaces as they are."""
    if typed[0] in "'\"" or "\\ " in typed:
        with suppress(ValueError):
            return shlex.split(typed)
    return [typed]


def _ask_decision(approval: ApprovalRequested, now: Any) -> tuple[str, str | None]:
    shown = as_json(now["input"], indent=2)
    if now["summary"]:
        note(as_json(now["summary"]))
    note(f"{_asker(approval)}{approval.tool_name} needs approval to run with {shown}")
    while True:
        word, _, rest = _read("Approve? y, or n and a reason: ").strip().partition(" ")
        word = word.lower().rstrip(",.:")
        # "yes, but only half" is not consent to the input that was shown.
        if word in ("y", "yes", "approve") and not rest:
            return "approve", None
        if word in ("n", "no", "deny"):
            return "deny", rest.strip() or None


def _ask_answer(conversation: Conversation, question: QuestionRequested) -> str:
    note(_asker(question) + question.question)
    # Where the options are numbers themselves, a number typed must mean itself.
    numbered = not any(option.strip().isdigit() for option in question.options)
    choices = {str(n): option for n, option in enumerate(question.options, 1) if numbered}
    for number, option in enumerate(question.options, 1):
        note(f"  {number}. {option}" if numbered else f"  - {option}")
    answer = _read_message(conversation, "Answer: ")
    return choices.get(answer.strip(), answer)


def _asker(ask: ApprovalRequested | QuestionRequested) -> str:
    return f"[{ask.subagent}] " if ask.subagent else ""


def _prepare_input() -> None:
    if isinstance(sys.stdin, io.TextIOWrapper) and not sys.stdin.isatty():
        sys.stdin.reconfigure(encoding=ENCODING, errors="replace", newline=None)
    elif sys.stdout.isatty():
        # Importing it gives input() line editing and history, and lifts the limit on a line.
        with suppress(ImportError):
            import readline  # noqa: F401


def _read(prompt: str) -> str:
    """The next line that is not blank. Raises EOFError when the person leaves."""
    while True:
        try:
            line = _input(prompt)
        except (EOFError, KeyboardInterrupt):
            note()
            raise
        if line.strip() in ("/exit", "/quit"):
            raise EOFError
        if line.strip():
            return line


def _input(prompt: str) -> str:
    if sys.stdin.isatty() and sys.stdout.isatty():
        return input(prompt)
    # input() would print the prompt among the replies.
    note(prompt, end="")
    line = input()
    if not sys.stdin.isatty():
        note(line)
    return line
