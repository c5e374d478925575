"""Builds the database row of a delivery, of any kind."""

import hashlib
import json
from typing import Any

from django.db import transaction

from agentserve.harness.calls.results import to_json
from agentserve.masking import maskers
from agentserve.masking.maskers import mask
from agentserve.text.sanitize import clean
from channels_app.models import Delivery
from channels_app.signals import deliveries_stored
from sessions.ids import new_id

_NAME_CHARS = 200


def new_row(kind: Delivery.Kind, agent: str, channel: str, payload: Any, **fields: Any) -> Delivery:
    """Return an unsaved row. A large payload is slow to encode, so keep this out of the writer."""
    row = Delivery(uid=new_id("dlv"), kind=kind, agent=agent, channel=channel, **fields)
    # Not masked, because a handler must get what the sender wrote.
    row.payload = _json(to_json(payload))
    with maskers.using(maskers.for_agent(agent)):
        row.name, row.summary = line(row.name), line(row.summary)
        row.reason = stored_text(row.reason)
        row.external_id, row.principal = fit(row.external_id), fit(row.principal)
        row.lane, row.debounce = fit(row.lane), fit(row.debounce)
    return row


def notify_on_commit() -> None:
    transaction.on_commit(lambda: deliveries_stored.send(Delivery))


def stored(value: Any) -> str:
    return _json(mask(to_json(value), short=False))


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def stored_text(text: str, most: int = 4000) -> str:
    return str(mask(clean(text))[:most])


def line(text: str) -> str:
    return " ".join(stored_text(text).split())[:_NAME_CHARS]


def fit(name: str, most: int = _NAME_CHARS) -> str:
    """Return a name that a column can hold. Names that differ still do."""
    safe: str = mask(clean(name), short=False)
    if safe == name and len(name) <= most:
        return name
    return f"{safe[: most - 33]}~{digest(name)}"


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]
