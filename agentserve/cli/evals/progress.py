"""Shows on standard error how far a run has got."""

import sys
from typing import Self

from rich import progress as bars
from rich.console import Console
from rich.table import Column

from agentserve.cli.terminal import escape_controls, note
from evals.results import Attempt


class RunProgress:
    """A terminal gets a line that is redrawn and then goes, and a log a line for each attempt."""

    def __init__(self, total: int, wanted: bool) -> None:
        self._total, self._wanted = total, wanted
        self._done = self._failed = 0
        self._running: dict[tuple[str, int], None] = {}
        console = Console(stderr=True)
        self._live = wanted and sys.stderr.isatty() and console.is_interactive
        self._bar = bars.Progress(
            bars.SpinnerColumn(),
            bars.MofNCompleteColumn(),
            bars.TimeElapsedColumn(),
            bars.TextColumn(
                "{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1)
            ),
            console=console,
            transient=True,
            expand=True,
        )
        self._task = self._bar.add_task("starting", total=total)

    def __enter__(self) -> Self:
        if self._live:
            self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._live:
            self._bar.stop()

    def began(self, case_id: str, number: int) -> None:
        self._running[case_id, number] = None
        self._draw()

    def ended(self, attempt: Attempt) -> None:
        self._running.pop((attempt.case_id, attempt.number), None)
        self._done, self._failed = self._done + 1, self._failed + (not attempt.ok)
        self._draw()
        if self._wanted and not self._live:
            verdict = "passed" if attempt.ok else "failed"
            note(f"[{self._done}/{self._total}] {attempt.case_id} {verdict}")

    def _draw(self) -> None:
        names = ", ".join(dict.fromkeys(case_id for case_id, _ in self._running))
        text = f"{self._failed} failed  " * bool(self._failed) + names
        self._bar.update(self._task, completed=self._done, description=escape_controls(text))
