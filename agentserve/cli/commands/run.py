"""`run`, `chat` and `call`: send an agent a message, or call one of its tools."""

import json
import sys
from base64 import b64decode
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from agentserve.cli.chat.conversation import Conversation
from agentserve.cli.chat.files import Attach, SaveTo, read_files, save_file
from agentserve.cli.chat.printer import Printer
from agentserve.cli.chat.prompt_loop import converse
from agentserve.cli.options import AlwaysJson
from agentserve.cli.remote.connection import LOCAL, Target, agent_for, connect, target_options
from agentserve.cli.terminal import UsageError, say, say_json
from agentserve.sdk.events import QuestionRequested
from agentserve.text.text_files import NotTextError, decode_text

Session = Annotated[str | None, Option("--session", metavar="ID", help="Continue this session.")]
DryRun = Annotated[bool, Option("--dry-run", help="Run reading tools, and stub the writing ones.")]
AsOf = Annotated[
    str | None,
    Option("--as-of", metavar="INSTANT", help="Act as of then, such as 2025-03-01T09:00:00Z."),
]
AsUser = Annotated[
    str | None,
    Option("--user", metavar="ID", help="Send as this customer, with their ctx.user and memory."),
]
Files = Annotated[
    list[str] | None,
    Option(
        "--file",
        metavar="[NAME=]PATH",
        help="Put a text file in the workspace, under its own name or NAME. May be repeated.",
    ),
]


@target_options()
def run(
    message: Annotated[
        str, Option("--message", "-m", metavar="TEXT", help="What to say; - reads standard input.")
    ] = "",
    attach: Attach = None,
    save: SaveTo = None,
    session: Session = None,
    dry_run: DryRun = False,
    as_of: AsOf = None,
    files: Files = None,
    user: AsUser = None,
    target: Target = LOCAL,
    _: AlwaysJson = False,
) -> None:
    """Run one turn and print its trajectory as JSON.

    The trace is saved in the state root. A turn that waits for a person is reported with the
    command that answers it, and exit code 1. If the session waits on a question, the message is the
    answer; if on an approval, it waits behind that. Ctrl-C stops the turn.
    """
    fields = _session_fields(session, dry_run, as_of, files)
    if not (message or attach):
        raise UsageError("Say what to send, with --message or --attach.")
    message, attached = _or_standard_input(message), read_files(attach or [])
    with connect(target) as agents:
        agent = agent_for(agents, session)
        conversation = Conversation(target, agent, session, Printer(), user, save)
        conversation.attached = attached
        questions = [call for call in conversation.pending if isinstance(call, QuestionRequested)]
        if questions:
            conversation.answer(questions[0].call_id, message)
        else:
            conversation.send(message, **fields)
        report = conversation.report()
        say_json(report)
    unsaved = save and not all(file["path"] for file in report["files"])
    raise Exit(0 if report["ok"] and not unsaved else 1)


@target_options()
def chat(
    attach: Attach = None,
    save: SaveTo = None,
    session: Session = None,
    dry_run: DryRun = False,
    as_of: AsOf = None,
    files: Files = None,
    user: AsUser = None,
    target: Target = LOCAL,
) -> None:
    """Talk to an agent; answer its approvals and questions.

    Each line is a message. Ctrl-C stops a running turn. Ctrl-D or /exit leaves, and whatever
    waits for an answer goes on waiting. /attach PATH adds a file to the next message, and
    /save FOLDER saves the files that tools have made.
    """
    fields = _session_fields(session, dry_run, as_of, files)
    printer, attached = Printer(replies=say), read_files(attach or [])
    with connect(target) as agents:
        agent = agent_for(agents, session)
        conversation = Conversation(target, agent, session, printer, user, save)
        conversation.attached = attached
        for event in conversation.log:
            printer.show(event, replay=True)
        succeeded = converse(target, conversation, fields)
    raise Exit(0 if succeeded else 1)


@target_options()
def call(
    tool: Annotated[str, Argument(metavar="TOOL", help="The tool's name.")],
    input: Annotated[
        str, Option("--input", metavar="JSON", help="The tool's input; - reads standard input.")
    ] = "{}",
    session: Annotated[
        str | None, Option("--session", metavar="ID", help="Run in this session's workspace.")
    ] = None,
    save: SaveTo = None,
    target: Target = LOCAL,
    _: AlwaysJson = False,
) -> None:
    """Run one tool with no model; print the answer as JSON."""
    try:
        arguments = json.loads(_or_standard_input(input))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"--input is not JSON: {error}") from None
    if not isinstance(arguments, dict):
        raise UsageError("""--input must be a JSON object, such as '{"city": "Paris"}'.""")
    with connect(target) as agents:
        agent = agent_for(agents, session)
        answer = agent.call_tool(tool, arguments, session)
        say_json(answer)
        if save:
            for file in answer.get("files", ()):
                data = agent.download(file["id"]) if "id" in file else b64decode(file["data"])
                save_file(file["name"], data, save)
    raise Exit(1 if answer["isError"] else 0)


def _or_standard_input(value: str) -> str:
    return _text(sys.stdin.buffer.read(), "Standard input") if value == "-" else value


def _text(content: bytes, name: str) -> str:
    try:
        return decode_text(content)
    except NotTextError as error:
        raise UsageError(error.about(name)) from None


def _session_fields(
    session: str | None, dry_run: bool, as_of: str | None, files: list[str] | None
) -> dict[str, Any]:
    fields = {
        "dryRun": dry_run or None,
        "asOf": as_of,
        "workspaceFiles": _read(files or []) or None,
    }
    given = {name: value for name, value in fields.items() if value is not None}
    if session is not None and given:
        raise UsageError("--dry-run, --as-of and --file set up a new session: leave out --session.")
    return given


def _read(files: list[str]) -> dict[str, str]:
    workspace: dict[str, str] = {}
    for file in files:
        name, _, path = file.partition("=")
        try:
            if not path or Path(file).exists():
                name, path = Path(file).name, file
            content = Path(path).expanduser().read_bytes()
        except OSError as error:
            raise UsageError(f"--file {path}: {error.strerror}.") from None
        if name in workspace:
            raise UsageError(f"Two files would be named {name}. Rename one: --file NAME={path}")
        try:
            workspace[name] = _text(content, f"--file {path}")
        except UsageError as error:
            raise UsageError(f"{error} A picture or a document goes with --attach.") from None
    return workspace
