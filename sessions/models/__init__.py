"""The log, and the rows that index it. `sessions.log.transaction` is the only writer of events."""

from sessions.models.approvals import Approval
from sessions.models.feedback import Feedback
from sessions.models.files import SessionFile, StoredFile
from sessions.models.log import Event, PendingFiles, Prompt, Receipt, Session, Turn
from sessions.models.nodes import Node
from sessions.models.search import SearchWords
from sessions.models.spend import Spend, SpendTotal, TurnRate

__all__ = [
    "Approval",
    "Event",
    "Feedback",
    "Node",
    "PendingFiles",
    "Prompt",
    "Receipt",
    "SearchWords",
    "Session",
    "SessionFile",
    "Spend",
    "SpendTotal",
    "StoredFile",
    "Turn",
    "TurnRate",
]
