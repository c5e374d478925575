"""The errors and warnings that loading an agent folder finds, with file and line."""

from dataclasses import dataclass, field, replace

from agentserve.masking.maskers import mask
from agentserve.text.sanitize import clean


@dataclass(frozen=True, slots=True)
class Problem:
    """`file` is relative to the agent's folder. A folder or a missing file has no `line`.

    A problem of a deployment, not of its files, has an empty `file`.
    """

    file: str
    line: int | None
    message: str

    @property
    def is_about_a_secret(self) -> bool:
        return self.message.startswith("the secret ")

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        return f"{place}: {self.message}" if place else self.message


class LoadError(Exception):
    """An agent cannot be served. It carries every problem found, not only the first."""

    def __init__(
        self,
        problems: list[Problem],
        warnings: list[Problem] | None = None,
        missing_secrets: list[str] | None = None,
    ) -> None:
        super().__init__(problems)
        self.problems = problems
        self.warnings = warnings or []
        self.missing_secrets = missing_secrets or []

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


@dataclass
class ProblemReport:
    """Collects one load's findings. A fault in a file that several others import is listed once."""

    problems: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    folder: str = "agent/"
    """What `agent/` stands for in the names of files. It differs for a subagent."""

    def real(self, file: str) -> str:
        return self.folder + file.removeprefix("agent/") if file.startswith("agent/") else file

    def error(self, file: str, line: int | None, message: str) -> None:
        problem = Problem(clean(self.real(file)), line, mask(clean(message)))
        if problem not in self.problems:
            self.problems.append(problem)

    def include(self, problems: list[Problem], warnings: list[Problem]) -> None:
        """Add what a host has found. It names files as the author knows them."""
        whole = replace(self, folder="agent/")
        for each in problems:
            whole.error(each.file, each.line, each.message)
        for each in warnings:
            whole.warn(each.file, each.line, each.message)

    def warn(self, file: str, line: int | None, message: str) -> None:
        self.warnings.append(Problem(clean(self.real(file)), line, mask(clean(message))))
