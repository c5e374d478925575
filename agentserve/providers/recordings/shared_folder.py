"""The folder in which `agentserve eval` and its server exchange each attempt's recording."""

from functools import cache
from pathlib import Path

from agentserve.providers.recordings.recorder import (
    AttemptRecorder,
    RecorderOptions,
    RecorderResult,
)


class SharedFolder:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def write_options(self, trial: str, options: RecorderOptions) -> None:
        (self.folder / f"{trial}.options").write_text(options.model_dump_json(), encoding="utf-8")

    def outcome(self, trial: str) -> RecorderResult:
        path = self.folder / f"{trial}.outcome"
        return (
            RecorderResult.model_validate_json(path.read_bytes())
            if path.exists()
            else RecorderResult()
        )


@cache
def recorder_of(folder: str, trial: str) -> AttemptRecorder:
    """The server's side. A session that no attempt started gets no recording, and so no model."""
    path = Path(folder, f"{trial}.options")
    if not path.exists():
        return AttemptRecorder(RecorderOptions(play=[]))

    def save(outcome: RecorderResult) -> None:
        draft = path.with_suffix(".draft")
        draft.write_text(outcome.model_dump_json(), encoding="utf-8")
        draft.replace(path.with_suffix(".outcome"))

    return AttemptRecorder(RecorderOptions.model_validate_json(path.read_bytes()), save)
