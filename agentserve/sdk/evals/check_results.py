"""Collects what one attempt at a case finds, plain `assert`s included."""

import sys
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from traceback import walk_stack
from typing import Any

from agentserve.masking.maskers import mask
from agentserve.sdk.evals.matchers import cut, show
from agentserve.sdk.evals.verdicts import Check


@dataclass
class CheckResults:
    root: Path
    checks: list[Check] = field(default_factory=list)
    metrics: dict[str, float] = field(default_factory=dict)
    logs: list[str] = field(default_factory=list)
    _held: set[Check] = field(default_factory=set)

    def verdict(self, name: str, ok: bool, expected: str, actual: str, **more: Any) -> Check:
        name, expected, actual = mask([name, expected, actual])
        fields: dict[str, Any] = {"place": self.place(), **more}
        return Check(name=name, ok=ok, expected=cut(expected), actual=cut(actual, 8000), **fields)

    def add(self, name: str, ok: bool, expected: str, actual: str, **more: Any) -> bool:
        self.checks.append(self.verdict(name, ok, expected, actual, **more))
        return ok

    def add_once(self, check: Check) -> None:
        """An `assert` in a loop is one check."""
        if check not in self._held:
            self._held.add(check)
            self.checks.append(check)

    def place(self) -> str | None:
        """The innermost line of an eval that is running now."""
        places = (self.name(f.f_code.co_filename, line) for f, line in walk_stack(sys._getframe()))
        return next(filter(None, places), None)

    def name(self, path: str, line: int) -> str | None:
        folder = f"{self.root}/evals/"
        return f"evals/{path.removeprefix(folder)}:{line}" if path.startswith(folder) else None


current: ContextVar[CheckResults] = ContextVar("check_results")


class CheckFailed(AssertionError):
    """A failed `assert`. It counts only if it ends the case, since the author may catch it."""

    def __init__(self, message: str, check: Check | None) -> None:
        super().__init__(message)
        self.check = check


class Assertion:
    """The loader rewrites each `assert` in an eval to use one of these."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._operands: dict[str, Any] = {}

    def saw(self, source: str, value: Any) -> Any:
        self._operands[source] = value
        return value

    def held(self) -> None:
        if results := current.get(None):
            results.add_once(results.verdict("assert", True, self._source, "true"))

    def failed(self, *message: object) -> CheckFailed:
        shown = {source: show(value) for source, value in self._operands.items()}
        values = [f"{source} is {value}" for source, value in shown.items() if source != value]
        actual = "\n".join([*map(str, message), *values]) or "false"
        results = current.get(None)
        check = results.verdict("assert", False, self._source, actual) if results else None
        return CheckFailed(f"{self._source}: {actual}", check)
