"""The runner's side of `--record` and `--replay`: each case's file, and each attempt's tapes."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Literal

from agentserve.harness.workspace.writes import replace_file
from agentserve.loader.evals.suite import Suite
from agentserve.providers.recordings.format import (
    BadRecording,
    Take,
    Track,
    read_recording,
    recording_bytes,
)
from agentserve.providers.recordings.recorder import AttemptRecorder, RecorderOptions
from agentserve.providers.recordings.shared_folder import SharedFolder

FOLDER = "evals/recordings"

_CURE = "If that is meant, record again with --record."


class CaseRecordings:
    """`desk` is the folder that the server was given, and `state` its state root."""

    def __init__(
        self, mode: Literal["record", "replay"], suite: Suite, desk: Path, state: Path
    ) -> None:
        self.mode, self._suite, self._desk = mode, suite, SharedFolder(desk)
        self._folders = [str(suite.root), str(state.resolve())]
        self._orders: dict[str, RecorderOptions] = {}
        self._takes: dict[str, dict[int, Take]] = defaultdict(dict)
        self.saved: list[Path] = []

    def begin(self, case_id: str, number: int, trial: str) -> AttemptRecorder:
        """Tell the server what to do, and return the judge's tape. Raises BadRecording."""
        take = None
        if self.mode == "replay":
            try:
                takes = read_recording(self._path(case_id)).takes
            except BadRecording as error:
                message = f"{FOLDER}/{case_id}.json {error}. Make it with --record."
                raise BadRecording(message) from None
            take = takes[(number - 1) % len(takes)]
        orders = RecorderOptions(folders=self._folders, ignored=self._suite.config.replay_ignore)
        self._orders[trial] = orders.model_copy(update={"play": take and take.sessions})
        self._desk.order(trial, self._orders[trial])
        return AttemptRecorder(orders.model_copy(update={"play": take and take.judge}))

    def end(
        self, case_id: str, number: int, trial: str, judge: AttemptRecorder, whole: bool
    ) -> str | None:
        """Return what spoils the attempt. It is `whole` if the case was not cut short."""
        agent, orders = self._desk.outcome(trial), self._orders.pop(trial)
        if problems := [*agent.problems, *judge.outcome.problems]:
            after = _CURE if self.mode == "replay" else "So the case was not recorded."
            return "\n".join([*dict.fromkeys(problems), after])
        if orders.play is None:
            if whole:
                tracks = {"sessions": agent.recorded, "judge": judge.outcome.recorded}
                take = Take(**{name: sorted(each, key=_opening) for name, each in tracks.items()})
                self._takes[case_id][number] = take
            return None
        # A judge that is no longer asked changes nothing about the agent.
        if whole and (left := sum(track.count() for track in orders.play) - agent.played):
            return f"The agent did not make {left} of the recording's requests. {_CURE}"
        return None

    def save(self, case_id: str, repeat: int) -> None:
        """Write the case's file once every attempt has been recorded. Else an old one stays."""
        if len(takes := self._takes[case_id]) == repeat:
            path = self._path(case_id)
            replace_file(path, recording_bytes([takes[number] for number in sorted(takes)]))
            self.saved.append(path)
            takes.clear()

    def _path(self, case_id: str) -> Path:
        return self._suite.root / FOLDER / f"{case_id}.json"


def _opening(track: Track) -> str:
    return json.dumps(track.steps[0].sent["messages"])
