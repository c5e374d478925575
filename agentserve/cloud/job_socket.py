"""The messages between a node and a cloud turn's job, and the socket that carries them.

Nothing here has to last: the job commits to the database itself, and the end of the connection
is how either side learns that the other has gone.
"""

import asyncio
import pickle
from dataclasses import dataclass
from enum import Enum, auto

from sessions.log.transaction import Log, Transaction

_LENGTH_BYTES = 8


@dataclass(frozen=True)
class AgentSource:
    """Where the node has an agent from: a deployment's generations, or else the served folder."""

    deployed: bool = True
    generations: tuple[str, ...] = ()
    """The active one, then the turn's."""
    stopped: bool = False


@dataclass(frozen=True)
class TurnRequest:
    """A claim, less its projects, which the job has to load."""

    token: str
    turn_id: str
    log: Log
    channel_state: str
    sender: str
    has_files: bool
    generation: str
    sources: dict[str, AgentSource]
    origin: str


class Signal(Enum):
    FINISH = auto()  # To the job: the node is shutting down.
    CANCEL = auto()  # To the job: the claim is gone.
    DELIVERIES = auto()  # To the node: the outbox has new rows.
    DONE = auto()  # To the node: the job has run its course.


@dataclass(frozen=True)
class Started:
    pid: int


@dataclass(frozen=True)
class Unloadable:
    reason: str


class Committed(Transaction):
    """What is left of a job's transaction once it is over."""

    def __init__(self, tx: Transaction) -> None:
        self.logs, self.ended, self.erased = tx.logs, tx.ended, tx.erased
        self.queue_changed, self.enqueued, self.revoked = tx.queue_changed, tx.enqueued, tx.revoked


Message = TurnRequest | Signal | Started | Unloadable | Committed


class JobSocket:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    def send(self, message: Message) -> None:
        if not self._writer.is_closing():
            body = pickle.dumps(message)
            self._writer.write(len(body).to_bytes(_LENGTH_BYTES) + body)

    async def receive(self) -> Message | None:
        """Return None once the other side has gone."""
        try:
            length = int.from_bytes(await self._reader.readexactly(_LENGTH_BYTES))
            message: Message = pickle.loads(await self._reader.readexactly(length))
        except (EOFError, OSError):
            return None
        return message

    def close(self) -> None:
        self._writer.close()
