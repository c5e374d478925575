"""Every change to the connections that are made in the admin."""

from collections.abc import Mapping, Sequence
from typing import Any

from django.db import IntegrityError, transaction
from django.utils import timezone
from pydantic import ValidationError

from agentserve.access import audit
from agentserve.catalog import catalog
from agentserve.connections.models import OAuthRecord, SharedConnection, SignIn
from agentserve.connections.registry import CREDENTIAL, registry
from agentserve.sdk.connections import CONNECTION_NAME, NAME_RULE, Connection
from agentserve.secrets.encryption import encrypt
from agentserve.text.error_hints import reason
from agentserve.web.errors import Refusal


def save(
    name: str,
    settings: Mapping[str, Any],
    credential: str,
    agents: Sequence[str],
    actor: str,
    *,
    new: bool,
) -> None:
    """`${CREDENTIAL}` in the settings stands for `credential`. An empty one keeps the stored."""
    connection = _checked(name, settings, agents)
    with transaction.atomic():
        row = SharedConnection(name=name) if new else find(name, locked=True)
        before = None if new else Connection.model_validate(row.settings)
        if credential or CREDENTIAL not in connection.secret_names:
            row.credential = encrypt(credential) if credential and connection.secret_names else ""
        elif not (before and row.credential):
            raise Refusal("invalid_request", "credential: give the header's value")
        elif _recipient(before) != _recipient(connection):
            # Whoever may edit cannot read the credential, and must not get it sent to them.
            message = "credential: it would go to a new address, so give it again"
            raise Refusal("invalid_request", message)
        if before and (before.url, before.oauth) != (connection.url, connection.oauth):
            forget_tokens(owner="", name=name)
        row.settings, row.agents = dict(settings), sorted(set(agents))
        row.updated_by, row.updated_at = actor, timezone.now()
        try:
            row.save()
        except IntegrityError:
            raise Refusal("conflict", f"name: there is a connection {name} already") from None
        action = "connection.create" if new else "connection.change"
        audit.record(actor, action, name=name, place=connection.place, agents=row.agents)
        transaction.on_commit(registry.refresh)


def delete(name: str, actor: str) -> None:
    with transaction.atomic():
        find(name, locked=True).delete()
        forget_tokens(owner="", name=name)
        audit.record(actor, "connection.delete", name=name)
        transaction.on_commit(registry.refresh)


def find(name: str, *, locked: bool = False) -> SharedConnection:
    rows = SharedConnection.objects.filter(name=name)
    if row := (rows.select_for_update() if locked else rows).first():
        return row
    raise Refusal("not_found", f"The admin has no MCP connection {name!r}.")


def forget_tokens(**whose: str) -> None:
    OAuthRecord.objects.filter(**whose).delete()
    SignIn.objects.filter(**whose).delete()


def forget_agent(slug: str, **signal: Any) -> None:
    """A later agent of the same slug must not inherit this one's access."""
    with transaction.atomic():
        forget_tokens(owner=slug)
        for row in SharedConnection.objects.select_for_update():
            if slug in row.agents:
                row.agents.remove(slug)
                row.updated_at = timezone.now()
                row.save()
        transaction.on_commit(registry.refresh)


def _checked(name: str, settings: Mapping[str, Any], agents: Sequence[str]) -> Connection:
    if not CONNECTION_NAME.fullmatch(name):
        raise Refusal("invalid_request", f"name: {NAME_RULE}")
    for slug, project in catalog.projects().items():
        if slug in agents and name in project.connections | project.host_connections:
            raise Refusal("conflict", f"agents: {slug} has a connection {name} of its own")
    try:
        return Connection.model_validate(settings)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        field = [part for part in error["loc"] if isinstance(part, str)][-1:]
        raise Refusal("invalid_request", ": ".join([*field, reason(error)])) from None


def _recipient(connection: Connection) -> object:
    return (connection.oauth and connection.oauth.issuer, connection.url)
