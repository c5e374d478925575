"""What a host tells the server about itself and about a call that it has."""

from dataclasses import dataclass

from agentserve.host.wire import Message
from agentserve.sdk.channels.route_input import Blob

# The callbacks of one call that may await their answers. A host holds further ones back.
MAX_OPEN_CALLBACKS = 1000
PIECE_BYTES = 2**17
MAX_ANSWER_BYTES = 256 * 2**20


@dataclass
class Began(Message[None]):
    """The author's function is about to run. Until this is sent, the call has had no effect."""


@dataclass
class Frame:
    file: str
    line: int
    function: str


@dataclass
class Blocked(Message[None]):
    """The event loop has not run for over a second. The innermost frame comes first."""

    stack: list[Frame]


@dataclass
class Piece(Message[None]):
    """Part of a large answer. Other calls' messages pass between the pieces."""

    data: Blob
