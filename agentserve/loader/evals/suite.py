"""Finds the cases in a project's `evals/` folder."""

import inspect
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from agentserve.agent_files.modules import forget
from agentserve.agent_files.problems import LoadError, ProblemReport
from agentserve.loader.declarations.config import read_toml
from agentserve.loader.evals.modules import EvalFiles, EvalModules
from agentserve.sdk.agent import ModelOrId
from agentserve.sdk.evals.cases import Case, declared
from agentserve.sdk.evals.fixtures import project_root
from agentserve.sdk.options import Count, Options

CONFIG = "evals/config.toml"
MAX_CONCURRENCY = 200
MAX_TIMEOUT_MS = 86_400_000


def _pattern(text: str) -> str:
    try:
        if re.compile(text).fullmatch(""):
            raise ValueError(f"{text!r} matches empty text")
    except re.error as error:
        raise ValueError(f"{text!r} is not a regular expression: {error}") from None
    return text


class EvalConfig(Options):
    concurrency: Annotated[Count, Field(le=MAX_CONCURRENCY)] = 4
    timeout_ms: Annotated[Count, Field(le=MAX_TIMEOUT_MS)] = 300_000
    judge_model: ModelOrId | None = None
    replay_ignore: list[Annotated[str, AfterValidator(_pattern)]] = []


@dataclass(frozen=True)
class Suite:
    root: Path
    config: EvalConfig
    cases: list[Case]

    def select(self, ids: Iterable[str] = (), tags: Iterable[str] = ()) -> list[Case]:
        below, tags = tuple(f"{id.rstrip('/')}/" for id in ids), set(tags)
        return [
            case
            for case in self.cases
            if (not below or f"{case.id}/".startswith(below)) and (not tags or tags & {*case.tags})
        ]


@contextmanager
def load_evals(path: Path) -> Iterator[Suite]:
    """Import a project's evals, which can run until the block ends. Raises LoadError."""
    root, report = path.resolve(), ProblemReport()
    files = EvalFiles(root, report)
    config = read_toml(files, CONFIG, EvalConfig) if CONFIG in files.files else None
    modules = EvalModules(files)
    try:
        cases = copy_context().run(_cases, modules)
        if report.problems:
            raise LoadError(report.problems)
        yield Suite(root, config or EvalConfig(), cases)
    finally:
        forget(modules.package)


def _cases(modules: EvalModules) -> list[Case]:
    files, found = modules.snapshot, list[Case]()
    declared.set(found)
    project_root.set(files.root)
    for file in files.files:
        if not file.endswith(".py") or "/_" in file:
            continue
        if file.count(".") > 1:
            files.report.error(
                file, None, "Python cannot import a path with a dot in it; rename it"
            )
            continue
        test = getattr(modules.load(file), "test", None)
        marked = (inspect.unwrap(each.function) for each in found)
        if inspect.isfunction(test) and inspect.unwrap(test) not in marked:
            files.report.error(file, test.__code__.co_firstlineno, "`test` needs @case above it")
    # Without regard to case, because an id names a recording's file.
    by_id: dict[str, Case] = {}
    for each in found:
        file = each.file.removeprefix(f"{files.root}/")
        case = replace(each, id=_id(file, each.id), file=file)
        if "/_" in file:
            files.report.error(file, case.line, "a file that starts with _ cannot hold a case")
        elif (first := by_id.setdefault(case.id.casefold(), case)) is not case:
            message = f"the id {case.id} is taken by {first.file}:{first.line}"
            files.report.error(file, case.line, message)
    return sorted(by_id.values(), key=_naturally)


def _id(file: str, name: str) -> str:
    parts = file.removesuffix(".py").split("/")[1:]
    parts = parts[:-1] if parts[-1:] == ["index"] else parts
    return "/".join(filter(None, [*parts, name])) or "index"


def _naturally(case: Case) -> list[list[str]]:
    """Row 10 comes after row 9."""
    parts = case.id.split("/")
    return [[n.zfill(20) if n.isdecimal() else n for n in re.split(r"(\d+)", p)] for p in parts]
