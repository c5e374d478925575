"""Runs that the command line made with no server. They wait in the state root for the next one."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, field_validator

from agentserve.harness.workspace.writes import real_path, replace_file
from agentserve.sdk.events import Wire
from agentserve.state import make_folder
from agentserve.text.sanitize import Text
from evals.results import RunResult
from sessions.ids import new_id

RELATIVE = ("latest", "previous")

# Beyond this, sums and variances would overflow.
_LARGEST = 1e100


def check_name(name: str) -> str:
    name = name.strip()
    if name in RELATIVE or name.startswith("run_") or name.endswith(".json"):
        raise ValueError("These names are reserved: latest, previous, run_... and *.json")
    if len(name) > 100 or "/" in name or not name.isprintable():
        raise ValueError("Give up to 100 characters, on one line and with no slash")
    return name


Name = Annotated[Text, AfterValidator(check_name)]


class Finished(Wire):
    """A run that was made elsewhere. Its id lets it be handed in twice and stored once."""

    id: str = Field(default_factory=lambda: new_id("run"), pattern=r"^run_[0-9a-f]{27}$")
    name: Name = ""
    result: RunResult

    @field_validator("result")
    @classmethod
    def _sane(cls, result: RunResult) -> RunResult:
        if not (0 < result.repeat < 2**31 and 0 <= result.duration_ms < 2**40):
            raise ValueError("repeat or durationMs is out of range")
        if not (result.started_at.tzinfo and 1970 < result.started_at.year < 9000):
            raise ValueError("startedAt must be a recent time, with a zone")
        if not all(abs(number) < _LARGEST for number in _figures(result)):
            raise ValueError(f"A figure is not below {_LARGEST:g}")
        return result


def folder(state_root: Path) -> Path:
    return state_root / "eval-runs"


def put(state_root: Path, run: Finished) -> None:
    make_folder(state_root)
    # A server that looks meanwhile must not find half of it.
    replace_file(real_path(folder(state_root)) / f"{run.id}.json", run.model_dump_json().encode())


def _figures(result: RunResult) -> Iterator[Any]:
    for case in result.results:
        for each in case.attempts:
            yield from (each.duration_ms, each.cost_usd or 0, *each.metrics.values())
            yield from (each.usage.input_tokens, each.usage.output_tokens)
