"""`Idempotency-Key`: a repeated request gets the first answer and starts nothing."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

from agentserve.web.errors import Refusal
from sessions.models import Receipt


@dataclass(frozen=True)
class IdempotencyKey:
    digest: str
    fingerprint: str

    @classmethod
    def of(cls, key: str, *scope: str, content: str) -> "IdempotencyKey":
        """`scope` keeps one caller's keys, and one route's, apart from the others'."""
        return cls(_hash([*scope, key]), _hash([content]))

    def first_answer(self) -> dict[str, Any] | None:
        receipt = Receipt.objects.filter(digest=self.digest).first()
        if receipt and receipt.fingerprint != self.fingerprint:
            message = "This Idempotency-Key was used with another body. Use a new key."
            raise Refusal("idempotency_conflict", message)
        return receipt.answer if receipt else None

    def remember(self, session_id: str, answer: dict[str, Any]) -> None:
        Receipt.objects.create(
            digest=self.digest, session_id=session_id, fingerprint=self.fingerprint, answer=answer
        )


def _hash(parts: list[str]) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
