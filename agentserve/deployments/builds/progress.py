"""A running build's log and clock."""

import re
import time

from django.db.models import TextField, Value
from django.db.models.functions import Concat

from agentserve.deployments.models import Generation
from agentserve.masking.maskers import mask
from agentserve.text.sanitize import clean

UNFINISHED = (Generation.Status.QUEUED, Generation.Status.BUILDING)

_MOST_OUTPUT_CHARS = 200_000
_MOST_LINE_CHARS = 2000
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class BuildError(Exception):
    """The build cannot go on. The message names the cause."""


class BuildProgress:
    def __init__(self, generation_id: int, seconds: float) -> None:
        self.row = Generation.objects.filter(id=generation_id, status__in=UNFINISHED)
        self.seconds = seconds
        self.deadline = time.monotonic() + seconds
        self.hidden: list[str] = []
        self.confined = False
        self._remaining = _MOST_OUTPUT_CHARS

    def say(self, line: str) -> None:
        if not self.row.update(log=appended(self.safe(line))):
            raise BuildError("The agent was deleted during the build.")

    def show(self, output: str) -> None:
        """Log what a program printed, indented so that it cannot pass for the build's own words."""
        lines = "\n".join(f"  {line}" for line in self.safe(output).splitlines() if line.strip())
        if lines and self._remaining > 0:
            self.say(lines[: self._remaining])
            self._remaining -= len(lines)
            if self._remaining <= 0:
                self.say("Further output is left out.")

    def overdue(self) -> BuildError:
        return BuildError(f"The build did not finish in {self.seconds:g} s.")

    def safe(self, text: str) -> str:
        for value in self.hidden:
            text = text.replace(value, "[credential]")
        return _printable(text)


def appended(line: str) -> Concat:
    return Concat("log", Value(line + "\n"), output_field=TextField())


def failed(cause: str) -> dict[str, object]:
    return {"status": Generation.Status.FAILED, "error": cause, "log": appended(f"Failed: {cause}")}


def one_line(text: str) -> str:
    return " ".join(_printable(text).split())[:_MOST_LINE_CHARS]


def _printable(text: str) -> str:
    return _CONTROLS.sub("", clean(mask(text)))
