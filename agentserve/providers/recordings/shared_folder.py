"""The folder through which `agentserve eval` and its own server pass each attempt's tape."""

from functools import cache
from pathlib import Path

from agentserve.providers.recordings.recorder import Orders, Outcome, Tape


class Desk:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def order(self, trial: str, orders: Orders) -> None:
        (self.folder / f"{trial}.orders").write_text(orders.model_dump_json(), encoding="utf-8")

    def outcome(self, trial: str) -> Outcome:
        path = self.folder / f"{trial}.outcome"
        return Outcome.model_validate_json(path.read_bytes()) if path.exists() else Outcome()


@cache
def tape_of(folder: str, trial: str) -> Tape:
    """The server's side. A session that no attempt started gets an empty tape, and so no model."""
    path = Path(folder, f"{trial}.orders")
    if not path.exists():
        return Tape(Orders(play=[]))

    def save(outcome: Outcome) -> None:
        draft = path.with_suffix(".draft")
        draft.write_text(outcome.model_dump_json(), encoding="utf-8")
        draft.replace(path.with_suffix(".outcome"))

    return Tape(Orders.model_validate_json(path.read_bytes()), save)
