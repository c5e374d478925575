"""`eval run`, which is what `eval` does with no command."""

import sys
from contextlib import ExitStack, redirect_stdout
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from agentserve.cli.evals.project import project_of
from agentserve.cli.evals.store_run import store_run
from agentserve.cli.options import Json
from agentserve.cli.remote.connection import LOCAL, Target, target_options
from agentserve.cli.terminal import CliError, UsageError, note, say_json, say_table
from agentserve.loader import LoadError
from agentserve.loader.evals.suite import Suite, load_evals
from agentserve.sdk.evals.cases import Case
from agentserve.text.error_hints import hint

_INTERRUPTED = 130


@target_options("folder", "state_root", "slug", "url", "prod", "token")
def run(
    ids: Annotated[
        list[str] | None,
        Argument(metavar="[ID]...", help="Each selects a case and all below it; by default all."),
    ] = None,
    tags: Annotated[
        list[str] | None,
        Option(
            "--tag", metavar="TAG", help="Only cases with this tag. Repeat it for any of several."
        ),
    ] = None,
    listing: Annotated[bool, Option("--list", help="List the cases, and run nothing.")] = False,
    repeat: Annotated[
        int,
        Option("--repeat", metavar="N", min=1, max=1000, help="Run each case N times, for rates."),
    ] = 1,
    record: Annotated[
        bool, Option("--record", help="Save the model's responses in evals/recordings/.")
    ] = False,
    replay: Annotated[
        bool, Option("--replay", help="Answer from the recordings, with no model and no key.")
    ] = False,
    timeout_ms: Annotated[
        int | None,
        Option(
            "--timeout-ms", metavar="MS", min=1, max=86_400_000, help="The limit for each case."
        ),
    ] = None,
    concurrency: Annotated[
        int | None,
        Option("--concurrency", metavar="N", min=1, max=200, help="How many cases run at once."),
    ] = None,
    junit: Annotated[
        Path | None,
        Option("--junit", metavar="FILE", dir_okay=False, help="Write a JUnit XML report too."),
    ] = None,
    name: Annotated[str, Option("--name", metavar="TEXT", help="A label to compare by.")] = "",
    no_stream: Annotated[bool, Option("--no-stream", help="Show no progress.")] = False,
    verbose: Annotated[
        bool, Option("--verbose", help="Show every check, tool call and reply.")
    ] = False,
    target: Target = LOCAL,
    json: Json = False,
) -> None:
    """Run the cases in evals/, on a temporary server unless --url or --prod names one.

    Exits with 0 when all pass, 1 on a failure, and 2 when nothing matches.
    """
    if record and replay:
        raise UsageError("Give only one of --record and --replay.")
    mode: Literal["record", "replay"] | None = "record" if record else "replay" if replay else None
    if mode and target.is_remote and not listing:
        raise UsageError(
            f"--{mode} needs its own server. Leave out --url (AGENTSERVE_URL) and --prod."
        )
    root, result = project_of(target), None
    # What an author's code prints must not end up in the JSON.
    with redirect_stdout(sys.stderr), ExitStack() as stack:
        try:
            suite = stack.enter_context(load_evals(root))
        except LoadError as error:
            raise CliError(f"The evals do not load:\n{error}") from None
        cases = suite.select(ids or (), tags or ())
        unmatched = _unmatched(suite, ids or [], tags or [])
        if cases or listing:
            for line in unmatched:
                note(line)
        if cases and not listing:
            from agentserve.cli.evals.servers import RunPlan, run_plan

            plan = RunPlan(
                suite, cases, mode, repeat, timeout_ms, concurrency, not no_stream, verbose
            )
            result = run_plan(plan, target, root.name)
    if listing:
        return _list(cases, json)
    if result is None:
        if json:
            say_json({"ok": False, "passed": 0, "failed": 0, "results": []})
        raise UsageError(
            "\n".join(unmatched) or "No case has both one of those ids and one of those tags."
        )

    from agentserve.cli.evals.junit import write_junit
    from agentserve.cli.evals.report import as_json, print_result

    run_id = store_run(result, target, name) if result.results else None
    if json:
        say_json({"runId": run_id, **as_json(result)})
    else:
        print_result(result, verbose)
        if run_id:
            note(f"The run is kept as {run_id}, for `agentserve eval compare`.")
    if junit:
        write_junit(junit, result)
    raise Exit(0 if result.ok else _INTERRUPTED if result.cancelled else 1)


def _unmatched(suite: Suite, ids: list[str], tags: list[str]) -> list[str]:
    if not suite.cases:
        return [f"There is no case in {suite.root / 'evals'}. `agentserve eval save` writes one."]
    paths = [case.id.split("/") for case in suite.cases]
    known = dict.fromkeys("/".join(path[: n + 1]) for path in paths for n in range(len(path)))
    used = sorted({tag for case in suite.cases for tag in case.tags})
    return [
        *(
            f"No case is at {id!r}; {hint(id, known)}"[:1000]
            for id in ids
            if not suite.select([id])
        ),
        *(f"No case has the tag {tag!r}; {hint(tag, used)}" for tag in tags if tag not in used),
    ]


def _list(cases: list[Case], json: bool) -> None:
    fields = ("id", "tags", "description", "live", "file", "line")
    if json:
        say_json({"ok": True, "cases": [{f: getattr(case, f) for f in fields} for case in cases]})
    elif cases:
        rows = [(c.id, ",".join(c.tags), "live" if c.live else "dry", c.description) for c in cases]
        say_table(["ID", "TAGS", "WRITES", "DESCRIPTION"], rows)
