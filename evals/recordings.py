"""The runner's side of `--record` and `--replay`: reads and writes each case's recording."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Literal

from agentserve.harness.workspace.writes import replace_file
from agentserve.loader.evals.suite import Suite
from agentserve.providers.recordings.format import (
    BadRecording,
    RecordedAttempt,
    RecordedSession,
    read_recording,
    recording_bytes,
)
from agentserve.providers.recordings.recorder import AttemptRecorder, RecorderOptions
from agentserve.providers.recordings.shared_folder import SharedFolder

FOLDER = "evals/recordings"

_ADVICE = "If you intended this change, record again with --record."


class CaseRecordings:
    """`folder` is the folder that the server was given, and `state` its state root."""

    def __init__(
        self, mode: Literal["record", "replay"], suite: Suite, folder: Path, state: Path
    ) -> None:
        self.mode, self._suite, self._shared = mode, suite, SharedFolder(folder)
        self._folders = [str(suite.root), str(state.resolve())]
        self._options: dict[str, RecorderOptions] = {}
        self._attempts: dict[str, dict[int, RecordedAttempt]] = defaultdict(dict)
        self.saved: list[Path] = []

    def begin(self, case_id: str, number: int, trial: str) -> AttemptRecorder:
        """Tell the server what to do, and return the judge's recorder. Raises BadRecording."""
        attempt = None
        if self.mode == "replay":
            try:
                takes = read_recording(self._path(case_id)).takes
            except BadRecording as error:
                message = f"{FOLDER}/{case_id}.json {error}. Make it with --record."
                raise BadRecording(message) from None
            attempt = takes[(number - 1) % len(takes)]
        options = RecorderOptions(folders=self._folders, ignored=self._suite.config.replay_ignore)
        self._options[trial] = options.model_copy(update={"play": attempt and attempt.sessions})
        self._shared.write_options(trial, self._options[trial])
        return AttemptRecorder(options.model_copy(update={"play": attempt and attempt.judge}))

    def end(
        self, case_id: str, number: int, trial: str, judge: AttemptRecorder, whole: bool
    ) -> str | None:
        """Return why the attempt is invalid, if it is. `whole` means the case was not cut short."""
        agent, options = self._shared.outcome(trial), self._options.pop(trial)
        if problems := [*agent.problems, *judge.outcome.problems]:
            after = _ADVICE if self.mode == "replay" else "So the case was not recorded."
            return "\n".join([*dict.fromkeys(problems), after])
        if options.play is None:
            if whole:
                sessions = {"sessions": agent.recorded, "judge": judge.outcome.recorded}
                attempt = RecordedAttempt(
                    **{name: sorted(each, key=_opening) for name, each in sessions.items()}
                )
                self._attempts[case_id][number] = attempt
            return None
        # A judge that is no longer asked changes nothing about the agent.
        if whole and (left := sum(session.count() for session in options.play) - agent.played):
            return f"The agent did not make {left} of the recording's requests. {_ADVICE}"
        return None

    def save(self, case_id: str, repeat: int) -> None:
        """Write the case's file once every attempt has been recorded. Else an old one stays."""
        if len(takes := self._attempts[case_id]) == repeat:
            path = self._path(case_id)
            replace_file(path, recording_bytes([takes[number] for number in sorted(takes)]))
            self.saved.append(path)
            takes.clear()

    def _path(self, case_id: str) -> Path:
        return self._suite.root / FOLDER / f"{case_id}.json"


def _opening(session: RecordedSession) -> str:
    return json.dumps(session.steps[0].sent["messages"])
