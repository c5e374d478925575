"""Remembers which turns a client's history led to. They are receipts, and go with their session."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from sessions.actions.send import Sent
from sessions.log.idempotency import IdempotencyKey
from sessions.models import Receipt, Session

_MOST_ATTEMPTS = 10


class Attempt(NamedTuple):
    """One time that a history was sent. `prompt` is a hash of the client's system prompt."""

    sent: Sent
    at: float
    prompt: str


def read_attempts(digests: Iterable[str]) -> dict[str, list[Attempt]]:
    """Return the attempts of each history that has any, the latest first."""
    rows = dict(Receipt.objects.filter(digest__in=list(digests)).values_list("digest", "answer"))
    found = {
        digest: [Attempt(Sent(**sent), at, prompt) for sent, at, prompt in stored]
        for digest, stored in rows.items()
    }
    # A receipt goes with the session of its latest attempt, and may outlast the others.
    if older := {each.sent.session_id for listed in found.values() for each in listed[1:]}:
        gone = older - set(Session.objects.filter(id__in=older).values_list("id", flat=True))
        return {
            d: [a for a in listed if a.sent.session_id not in gone] for d, listed in found.items()
        }
    return found


@dataclass(frozen=True)
class AttemptKey(IdempotencyKey):
    """Records an attempt with its message. `fingerprint` is the turn of the last one that was seen.

    Of two equal requests that arrive together, the later then gets the earlier's answer.
    """

    prompt: str = ""
    alone: bool = False
    """An equal request may be someone else's, so it is never taken for this one."""
    chat: str = ""
    """The digest under which the chat's latest message is kept."""
    given: IdempotencyKey | None = None
    """From the request's own `Idempotency-Key`."""

    def first_answer(self) -> dict[str, Any] | None:
        if self.given:
            return self.given.first_answer()
        if self.alone:
            return None
        newer = Receipt.objects.filter(digest=self.digest).exclude(fingerprint=self.fingerprint)
        stored = newer.values_list("answer", flat=True).first()
        return stored[0][0] if stored else None

    def remember(self, session_id: str, answer: dict[str, Any]) -> None:
        attempt = [answer, time.time(), self.prompt]
        row = {"session_id": session_id, "fingerprint": answer["turn_id"]}
        if self.given:
            self.given.remember(session_id, answer)
        if self.chat:
            _replace(Receipt(self.chat, answer=[attempt], **row))
        if self.alone:
            return _replace(Receipt(self.digest, answer=[attempt], **row))
        seen = Receipt.objects.filter(digest=self.digest)
        seen = seen if self.given else seen.filter(fingerprint=self.fingerprint)
        if earlier := seen.values_list("answer", flat=True).first() or []:
            seen.delete()
        # Another node's attempt shows as a broken constraint, after which the writer asks again.
        Receipt.objects.create(
            digest=self.digest, answer=[attempt, *earlier][:_MOST_ATTEMPTS], **row
        )


def _replace(receipt: Receipt) -> None:
    Receipt.objects.bulk_create(
        [receipt],
        update_conflicts=True,
        unique_fields=["digest"],
        update_fields=["session", "fingerprint", "answer"],
    )
