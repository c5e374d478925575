"""Carries an exception between the server and a host, and names the ways in which a host fails."""

import builtins
import traceback
from dataclasses import dataclass, field
from pathlib import Path

from agentserve.integrations.github.errors import GitHubError, NoCredentials, UnknownWrite
from agentserve.integrations.slack.api import SlackError
from agentserve.sdk.channels.exceptions import GiveUp, RetryLater, Skip
from agentserve.sdk.channels.route_input import UnfitRequest
from agentserve.sdk.context_parts.mcp import McpError
from agentserve.sdk.context_parts.secrets import SecretError
from agentserve.sdk.experiments import UnfitMetric
from agentserve.sdk.tools.signature import InvalidInput
from agentserve.text.error_hints import summarise
from agentserve.text.json_size import JsonTooLarge
from agentserve.tool_errors import OutcomeUnknown, ToolError


class HostError(Exception):
    """A host gave no answer. Unless it is a `HostDied`, the call did not run."""


class HostDied(HostError):
    """The process ended while it had the call, which may have run in part."""


class NeverBegan(Exception):
    """A call was cancelled while it waited for a thread."""


class RemoteTraceback(Exception):
    """The cause of an exception from the other process. Its text is the traceback there."""


_OURS = (ToolError, OutcomeUnknown, InvalidInput, SecretError, Skip, GiveUp, RetryLater)
_OF_SERVICES = (McpError, SlackError, GitHubError, NoCredentials, UnknownWrite)
_OF_CHECKS = (UnfitRequest, UnfitMetric, JsonTooLarge)
# SystemExit and its like are left out: they would end the process that raised them again.
_PYTHONS = [
    kind
    for kind in vars(builtins).values()
    if isinstance(kind, type) and issubclass(kind, Exception) and kind is not ExceptionGroup
]
_KNOWN: dict[str, type[Exception]] = {
    kind.__name__: kind for kind in (*_PYTHONS, *_OURS, *_OF_SERVICES, *_OF_CHECKS, NeverBegan)
}
_ATTRIBUTES = ("passing", "retry_after", "after", "status", "code", "may_have_run")
_MAX_CHARS = 100_000
_PACKAGE = Path(__file__).parents[1]


def without_our_frames(error: BaseException) -> BaseException:
    """Start the traceback at the author's function. One that never leaves our code stays whole."""
    entry = error.__traceback__
    while entry and Path(entry.tb_frame.f_code.co_filename).is_relative_to(_PACKAGE):
        entry = entry.tb_next
    return error.with_traceback(entry) if entry else error


@dataclass
class Failure:
    """An exception as data. `origin` numbers one that the server raised, and still has."""

    name: str
    message: str
    bases: list[str] = field(default_factory=list)
    attributes: dict[str, bool | int | float | str | None] = field(default_factory=dict)
    problems: list[dict[str, str]] = field(default_factory=list)
    traceback: str = ""
    origin: int = 0

    @classmethod
    def of(cls, error: BaseException, *, with_traceback: bool = True) -> "Failure":
        kind = type(error)
        found = {name: getattr(error, name, ...) for name in _ATTRIBUTES}
        lines = traceback.format_exception(error) if with_traceback else ()
        return cls(
            kind.__name__,
            summarise(error)[len(kind.__name__) + 2 :][:_MAX_CHARS],
            [base.__name__ for base in kind.__mro__ if _KNOWN.get(base.__name__) is base],
            {k: v for k, v in found.items() if isinstance(v, bool | int | float | str | None)},
            error.problems if isinstance(error, UnfitRequest) else [],
            "".join(lines)[-_MAX_CHARS:],
            getattr(error, "_origin", 0),
        )

    def exception(self, original: BaseException | None = None) -> BaseException:
        """An exception of the same name and text, which the same `except` clauses catch.

        `original` is the one that this process raised, and that the other has passed on.
        """
        error = original or self._of_known_class() or self._of_new_class()
        if error is not original:
            attributes = {k: v for k, v in self.attributes.items() if k in _ATTRIBUTES}
            vars(error).update(attributes, problems=self.problems, _origin=self.origin)
        if self.traceback:
            there = RemoteTraceback(f"\n{self.traceback.rstrip()}")
            there.__cause__, error.__cause__ = error.__cause__, there
        return error

    def _of_known_class(self) -> Exception | None:
        if self.bases[:1] != [self.name] or self.name not in _KNOWN:
            return None
        error = self._instance(_KNOWN[self.name])
        return error if str(error) == self.message else None

    def _of_new_class(self) -> Exception:
        members = {"__str__": lambda _, text=self.message: text, "__module__": "builtins"}
        bases = tuple(_KNOWN[name] for name in self.bases if name in _KNOWN)
        try:
            return self._instance(type(self.name, bases or (Exception,), members))
        except (TypeError, ValueError):
            return self._instance(type("Exception", (Exception,), members))

    def _instance(self, kind: type[Exception]) -> Exception:
        error = kind.__new__(kind, self.message)
        error.args = (self.message,) if self.message else ()
        return error
