"""Maps a handler's exception or timeout to its delivery's status and next retry."""

import logging
import random
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

from django.utils import timezone

from agentserve import OutcomeUnknown
from agentserve.config import get_config
from agentserve.harness.calls.execution import TimedOut
from agentserve.host.errors import HostError
from agentserve.sdk.channels.exceptions import GiveUp, RetryLater, Skip
from agentserve.text.error_hints import summarise
from agentserve.web.errors import Refusal
from channels_app.deliveries import rows
from channels_app.models import Delivery

logger = logging.getLogger("agentserve.channels")

Status = Delivery.Status

_LONGEST_BACKOFF_SECONDS = 3600
_LONGEST_WAIT_SECONDS = 30 * 86_400


@dataclass(frozen=True)
class DeliveryOutcome:
    status: Delivery.Status = Status.DONE
    reason: str = ""
    after: float | None = None
    error: BaseException | None = None

    def for_attempt(self, attempt: int) -> "DeliveryOutcome":
        if self.status == Status.WAITING and attempt >= get_config().delivery_attempts:
            reason = f"Gave up after {attempt} attempts. {self.reason}"
            return replace(self, status=Status.FAILED, reason=reason)
        return self

    def columns(self, attempt: int) -> dict[str, Any]:
        now = timezone.now()
        fields = {"status": self.status, "reason": rows.stored_text(self.reason), "claim": ""}
        if self.status != Status.WAITING:
            return fields | {"ended_at": now}
        doubled = get_config().delivery_backoff_seconds * 2 ** min(attempt - 1, 30)
        backoff = min(doubled, _LONGEST_BACKOFF_SECONDS) * random.uniform(1, 1.2)
        wait = backoff if self.after is None else min(self.after, _LONGEST_WAIT_SECONDS)
        return fields | {"due_at": now + timedelta(seconds=wait)}

    def log(self, row: Delivery) -> None:
        if self.status in (Status.WAITING, Status.FAILED):
            meant = isinstance(self.error, GiveUp | RetryLater | Refusal | TimedOut | HostError)
            logger.warning(
                "%s of %s %s (%s): %s",
                row.name,
                row.channel,
                "failed" if self.status == Status.FAILED else "will be tried again",
                row.uid,
                self.reason,
                exc_info=None if meant or row.attempts > 1 else self.error,
            )


def outcome_of_error(error: BaseException) -> DeliveryOutcome:
    """A service's own errors say with `passing` and `retry_after` whether and when to try again."""
    match error:
        case Skip():
            return DeliveryOutcome(
                Status.SKIPPED, str(error) or "Its handler skipped it.", error=error
            )
        case GiveUp():
            return DeliveryOutcome(Status.FAILED, str(error) or "Its handler gave up.", error=error)
        case RetryLater():
            return DeliveryOutcome(Status.WAITING, str(error), _seconds(error.after), error)
        case HostError():
            return DeliveryOutcome(Status.WAITING, str(error), error=error)
        case Refusal():
            status = Status.WAITING if error.status in (429, 503) else Status.FAILED
            return DeliveryOutcome(status, str(error), error=error)
    passing = getattr(error, "passing", not isinstance(error, OutcomeUnknown))
    after = _seconds(getattr(error, "retry_after", None)) or None
    return DeliveryOutcome(
        Status.WAITING if passing else Status.FAILED, summarise(error), after, error
    )


def timed_out(timeout: TimedOut, seconds: float) -> DeliveryOutcome:
    late = f"It timed out after {seconds:g} s"
    if timeout.state in ("done", "dropped"):
        return DeliveryOutcome(Status.WAITING, f"{late}.", error=timeout)
    # A retry might run beside the first attempt, repeat one that finished, or cost another host.
    return DeliveryOutcome(Status.FAILED, f"{late} {timeout.ending}", error=timeout)


def _seconds(given: object) -> float | None:
    return given if isinstance(given, int | float) and given >= 0 else None
