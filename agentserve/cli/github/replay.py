"""`github replay`: deliveries made from a real pull request or issue."""

import re
import uuid
from contextlib import ExitStack
from json import dumps
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option

from agentserve.cli.github.channel_config import ChannelId, check_known, find, names, outcome, route
from agentserve.cli.options import Json
from agentserve.cli.remote.connection import LOCAL, Target, target_options
from agentserve.cli.terminal import CliError, UsageError, note, say, say_json
from agentserve.integrations.github.access import REPOSITORY
from agentserve.integrations.github.event_names import ACTIONS
from agentserve.text.error_hints import hint


@target_options("folder", "state_root", "slug", "url", "prod", "token")
def replay(
    thread: Annotated[
        str, Argument(metavar="OWNER/REPO#N", help="A pull request or an issue, or its URL.")
    ],
    action: Annotated[
        str,
        Option("--action", metavar="ACTION", help="The action of the pull request's own event."),
    ] = "opened",
    events: Annotated[
        str | None,
        Option(
            "--events",
            metavar="NAMES",
            help="Comma-separated events. By default pull_request, or issues for an issue.",
        ),
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Build them, and send nothing.")] = False,
    out: Annotated[
        Path | None,
        Option("--out", metavar="DIR", help="Save each delivery's body and headers there."),
    ] = None,
    as_eval: Annotated[
        Literal["dry", "live"] | None,
        Option("--eval", metavar="MODE", help="Send as an eval. Under dry, nothing is posted."),
    ] = None,
    channel: ChannelId = None,
    target: Target = LOCAL,
    json: Json = False,
) -> None:
    """Send a running server the signed deliveries of a real pull request.

    The agent acts on them as on any others, and may post to GitHub.
    """
    from channels_app.github.replay import REPLAY, headers_for, history

    repository, number = _parse(thread)
    check_known(wanted := names(events), "replayed")
    _check_action(action)
    setting, results = find(target, channel), []
    found = setting.ask(lambda github: history(github.within(repository), number, wanted, action))
    with ExitStack() as stack:
        send = None if dry_run else stack.enter_context(route(target, setting))
        for index, (event, payload) in enumerate(found, 1):
            topic = f"{event}.{payload.get('action') or payload['state']}"
            body = dumps(payload, indent=2).encode() + b"\n"
            headers = headers_for(event, f"{REPLAY}{uuid.uuid4()}", body, setting.secret)
            result: dict[str, Any] = {"event": topic, "headers": headers, "payload": payload}
            said = []
            if out:
                result["file"] = str(_save(out, f"{index:03}-{topic}", body, headers))
                said.append(f"saved as {result['file']}")
            if send:
                result["answer"] = send(
                    body, headers | ({"X-Agent-Eval": as_eval} if as_eval else {})
                )
                said.append(outcome(result["answer"]))
            results.append(result)
            if not json:
                say(f"{topic}: {'; '.join(said) or 'not sent'}")
    if not found:
        note(f"{repository}#{number} has no such events.")
    elif not setting.secret:
        note(f"{setting.channel.settings.secret} is not set, so the deliveries are not signed.")
    ok = all(each.get("answer", {}).get("status") != "failed" for each in results)
    if json:
        say_json({"ok": ok, "deliveries": results})
    raise Exit(0 if ok else 1)


def _parse(thread: str) -> tuple[str, int]:
    name, number = f"({REPOSITORY.pattern})", "([1-9][0-9]{0,17})"
    for form in (f"{name}#{number}", f"https?://[^/]+/{name}/(?:pull|issues)/{number}(?:[/?#].*)?"):
        if found := re.fullmatch(form, thread.strip(), re.ASCII):
            return found[1], int(found[2])
    raise UsageError(f"{thread[:200]!r} names no pull request. Write OWNER/REPO#N, or its URL.")


def _check_action(action: str) -> None:
    if action not in (known := dict.fromkeys(ACTIONS["pull_request"] + ACTIONS["issues"])):
        raise UsageError(f"--action: there is no action {action!r}; {hint(action, known)}")


def _save(folder: Path, name: str, body: bytes, headers: dict[str, str]) -> Path:
    """The headers are in the form that `curl -H @FILE` reads."""
    lines = "".join(f"{header}: {value}\n" for header, value in headers.items())
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.headers").write_text(lines)
        (path := folder / f"{name}.json").write_bytes(body)
    except OSError as error:
        raise CliError(f"Cannot write {error.filename or folder}: {error.strerror}.") from None
    return path
