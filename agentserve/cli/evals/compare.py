"""`eval compare`: what changed between two runs, and whether that is more than noise."""

from json import loads
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import ValidationError
from typer import Argument, Exit, Option

from agentserve.cli.options import Json
from agentserve.cli.remote.connection import LOCAL, Target, connect, only, target_options
from agentserve.cli.terminal import CliError, UsageError, note, say, say_json, say_table
from agentserve.client import AgentClient, ApiError

if TYPE_CHECKING:
    from evals.results import RunResult
    from evals.runs.comparison import Comparison

_RUN = "A run's id or name, latest, previous, or a .json file from `eval --json`."


@target_options("folder", "state_root", "url", "token", "slug", "prod")
def compare(
    before: Annotated[str, Argument(metavar="[A]", help=_RUN)] = "previous",
    after: Annotated[str, Argument(metavar="[B]", help="The same.")] = "latest",
    strict: Annotated[
        bool, Option("--strict", help="Count every fall in a case's passes, even within noise.")
    ] = False,
    target: Target = LOCAL,
    json: Json = False,
) -> None:
    """Show how run B differs from run A, case by case. Exit 1 on a regression.

    A regression is a fall in passes that is more than noise, or a case that passed every attempt
    and now fails every one.
    """
    from evals.runs import comparison, comparison_text

    names = (before, after)
    runs = {name: _read(Path(name)) for name in names if name.endswith(".json")}
    if stored := [name for name in names if name not in runs]:
        with connect(target) as agents:
            runs |= {name: _fetch(only(agents), name) for name in stored}
    (old_label, old), (new_label, new) = runs[before], runs[after]
    found = comparison.compare(old, new, strict=strict)
    if found.overall is None:
        raise UsageError(comparison_text.headline(found))
    if json:
        labels = {"ok": not found.regressed, "before": old_label, "after": new_label}
        say_json(labels | found.model_dump(mode="json"))
    else:
        say(f"A: {old_label}\nB: {new_label}\n")
        _print(found)
    if (old.mode == "replay") != (new.mode == "replay"):
        note("Only one of the runs is a replay, so their time and cost do not compare.")
    if found.regressed:
        raise Exit(1)


def _read(file: Path) -> tuple[str, "RunResult"]:
    from evals.runs.offline_runs import Finished

    try:
        saved = loads(file.read_bytes())  # It detects a BOM, and PowerShell's UTF-16.
        whole = saved if isinstance(saved, dict) and "result" in saved else {"result": saved}
        return str(file), Finished.model_validate({"result": whole["result"]}).result
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}.") from None
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    except (ValueError, RecursionError) as error:
        cause = str(error)
    raise UsageError(f"{file} is not what `agentserve eval --json` prints. {cause}.")


def _fetch(agent: AgentClient, name: str) -> tuple[str, "RunResult"]:
    from evals.results import RunResult

    try:
        run = agent.eval_run(name)
    except ApiError as error:
        if error.code == "not_found":  # Exit 1 is for a regression.
            raise UsageError(error.message) from None
        raise
    if run["status"] in ("queued", "running"):
        raise CliError(f"{run['id']} has not ended. `eval status {run['id']} --wait` waits for it.")
    if run["status"] not in ("passed", "failed"):
        note(f"{run['id']} has no verdict ({run['status']}): only its ended attempts count.")
    return run["id"], RunResult.model_validate(run["result"])


def _print(found: "Comparison") -> None:
    from evals.runs import comparison_text

    outcomes = [*found.cases, *([found.overall] if found.overall and found.cases[1:] else [])]
    say_table(
        (
            "CASE",
            "PASSES",
            *(label.upper() for label, _ in comparison_text.COLUMNS.values()),
            "VERDICT",
        ),
        (
            (
                o.id or "(all)",
                comparison_text.passes(o),
                *comparison_text.cells(o),
                comparison_text.VERDICTS[o.verdict],
            )
            for o in outcomes
        ),
    )
    say()
    for case in found.cases:
        for name, change in case.metrics.items():
            say(f"{case.id}, {name}: {comparison_text.change(change)}")
    for label, ids in (("A", found.only_before), ("B", found.only_after)):
        if ids:
            say(f"Only in {label}: {', '.join(ids)}")
    say(comparison_text.LEGEND)
    say(comparison_text.headline(found))
