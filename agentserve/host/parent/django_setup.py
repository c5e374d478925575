"""What each of a host's processes is told of the agent's Django project."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from weakref import WeakKeyDictionary

from agentserve.host import calls
from agentserve.sdk.django_project import Django


@dataclass
class DjangoSetup:
    file: str
    project: Django
    folder: Path
    secrets: Mapping[str, str] = field(repr=False)
    _sent: WeakKeyDictionary[object, dict[str, str]] = field(
        default_factory=WeakKeyDictionary, repr=False
    )

    def message_for(self, process: object) -> calls.SetUpDjango:
        self._sent[process] = values = dict(self.secrets)
        return calls.SetUpDjango(self.file, self.project.model_dump(), values)

    def is_outdated(self, process: object) -> bool:
        """Settings are read once, so only a new process takes up a changed secret."""
        return process in self._sent and self._sent[process] != dict(self.secrets)
