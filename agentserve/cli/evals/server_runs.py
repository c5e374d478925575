"""`eval start`, `status`, `cancel` and `delete`: the runs that a server keeps."""

import time
from contextlib import suppress
from typing import Annotated, Any

from typer import Argument, Exit, Option

from agentserve.cli.options import Json, NoWait
from agentserve.cli.remote.connection import LOCAL, Target, connect, only, target_options
from agentserve.cli.terminal import (
    CliError,
    UsageError,
    dollars,
    note,
    say,
    say_json,
    say_listing,
    say_result,
    to_the_second,
)
from agentserve.client import AgentClient, ApiError

_OPEN = ("queued", "running")
_POLL_SECONDS = 0.3
_RUN = "A run's id or name, or latest or previous."


@target_options("folder", "state_root", "url", "token", "slug", "prod")
def start(
    ids: Annotated[
        list[str] | None, Argument(metavar="[ID]...", help="Cases, each with all below it.")
    ] = None,
    tags: Annotated[
        list[str] | None, Option("--tag", metavar="TAG", help="Only cases with this tag.")
    ] = None,
    repeat: Annotated[
        int, Option("--repeat", min=1, metavar="N", help="Run each case N times.")
    ] = 1,
    name: Annotated[str, Option("--name", metavar="TEXT", help="A label to compare by.")] = "",
    generation: Annotated[
        int | None, Option("--generation", min=1, metavar="N", help="By default the active one.")
    ] = None,
    timeout_ms: Annotated[
        int | None, Option("--timeout-ms", min=1, metavar="MS", help="The limit for each attempt.")
    ] = None,
    no_wait: NoWait = False,
    target: Target = LOCAL,
    json: Json = False,
) -> None:
    """Have a server run its own copy of the agent's evals, as a job, and follow it."""
    if no_wait and not target.is_remote:
        raise UsageError("--no-wait needs a server that outlives it. Give --url or --prod.")
    body = {"ids": ids or [], "tags": tags or [], "repeat": repeat, "timeoutMs": timeout_ms}
    with connect(target) as agents:
        agent = only(agents)
        run = _queue(agent, body | {"name": name, "generation": generation})
        if no_wait:
            note(f"To follow it: {target.command('eval', 'status', run['id'], '--wait')}")
            return say_result(run, run["id"], json)
        note(f"Started {run['id']}.")
        _report(_await(agent, run["id"]), json, judge=True)


@target_options("folder", "state_root", "url", "token", "slug", "prod")
def status(
    run: Annotated[str | None, Argument(metavar="[RUN]", help=_RUN)] = None,
    wait: Annotated[
        bool, Option("--wait", help="Wait for the run to end, and exit 1 unless it passed.")
    ] = False,
    limit: Annotated[int, Option("--limit", min=1, max=200, help="How many runs to list.")] = 20,
    target: Target = LOCAL,
    json: Json = False,
) -> None:
    """List the stored runs, or show one."""
    if wait and not run:
        raise UsageError("--wait needs a run.")
    with connect(target) as agents:
        agent = only(agents)
        if run:
            found = _await(agent, run) if wait else agent.eval_run(run)
            return _report(found, json, judge=wait)
        answer = agent.client.get(agent.path("evals", "runs"), limit=limit)
    header = ("RUN", "STATUS", "PASSES", "COST", "STARTED", "FROM", "NAME")
    empty = "No runs are stored. `agentserve eval` makes one."
    say_listing(answer, header, map(_row, answer["runs"]), empty, json)


@target_options("folder", "state_root", "url", "token", "slug", "prod")
def cancel(
    run: Annotated[str, Argument(metavar="RUN", help="A run's id or name.")],
    target: Target = LOCAL,
    json: Json = False,
) -> None:
    """Stop a run on a server. The attempts that have ended are kept."""
    with connect(target) as agents:
        agent = only(agents)
        answer = agent.client.post_once(agent.path("evals", "runs", run, "cancel"))
    say_result(answer, _status(answer), json)


@target_options("folder", "state_root", "url", "token", "slug", "prod")
def delete(
    run: Annotated[str, Argument(metavar="RUN", help=_RUN)],
    target: Target = LOCAL,
    json: Json = False,
) -> None:
    """Erase a stored run, with the sessions that it made."""
    with connect(target) as agents:
        agent = only(agents)
        run_id = agent.eval_run(run, results=False)["id"]
        agent.client.request("DELETE", agent.path("evals", "runs", run_id))
    say_result({"ok": True, "id": run_id}, f"{run_id} is deleted.", json)


def _queue(agent: AgentClient, body: dict[str, Any]) -> Any:
    try:
        return agent.client.request("POST", agent.path("evals", "runs"), body)
    except ApiError as error:
        if error.code == "invalid_request":
            raise UsageError(error.message) from None
        raise


def _await(agent: AgentClient, reference: str) -> Any:
    shown = 0
    with suppress(KeyboardInterrupt):
        while (run := agent.eval_run(reference, results=False))["status"] in _OPEN:
            reference = run["id"]  # A later run may take over the name.
            if run["attempts"] > shown:
                note(f"{(shown := run['attempts'])} of {run['planned']} attempts have ended.")
            time.sleep(_POLL_SECONDS)
        return agent.eval_run(run["id"])
    raise CliError("Interrupted. The run goes on while its server does. `eval cancel` stops it.")


def _report(run: Any, json: bool, *, judge: bool) -> None:
    from agentserve.cli.evals.report import print_result
    from evals.results import RunResult

    if json:
        say_json(run)
    else:
        if run["result"]["results"]:
            stored = run["result"] | {"cancelled": run["status"] == "cancelled"}
            print_result(RunResult.model_validate(stored))
        say(_status(run))
    if judge and run["status"] != "passed":
        raise Exit(1)


def _status(run: Any) -> str:
    progress = f"{run['attempts']} of {run['planned']} attempts ended, {run['passes']} passed"
    problem = f"\n{run['problem']}" if run["problem"] else ""
    return f"{run['id']}: {run['status']}{f' ({progress})' * bool(run['planned'])}.{problem}"


def _row(run: Any) -> tuple[object, ...]:
    return (
        run["id"],
        run["status"],
        f"{run['passes']}/{run['planned']}",
        dollars(run["costUsd"]),
        to_the_second(run["createdAt"]),
        run["origin"] + " (replay)" * (run["mode"] == "replay"),
        run["name"] or "",
    )
