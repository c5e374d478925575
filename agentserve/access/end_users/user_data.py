"""How an app says what it holds of an end user. Export and erasure both go by that.

An app lists its tables as `USER_ROWS` in a module `user_data`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any

from django.apps import apps
from django.db.models import Model, Q, QuerySet
from django.utils.crypto import salted_hmac
from django.utils.module_loading import module_has_submodule

from agentserve.sdk.principals import PERSON, as_peer_sees
from agentserve.web import sql
from agentserve.web.errors import Refusal

# Each message of a user asks, and the ORM takes five times as long as the query.
ERASING = "SELECT 1 FROM deployments_erasure WHERE digest = %s AND principal <> ''"


@dataclass(frozen=True)
class Subject:
    """The end user whose data it is."""

    agent: str
    principal: str

    @property
    def user_id(self) -> str:
        return self.principal.removeprefix(PERSON)

    @property
    def as_peer(self) -> str:
        return as_peer_sees(self.agent, self.principal)

    @property
    def digest(self) -> str:
        """It is keyed, because ids are easy to guess."""
        named = f"{self.agent} {self.principal}"
        return salted_hmac("agentserve.erasures", named, algorithm="sha256").hexdigest()

    def is_being_erased(self) -> bool:
        return bool(sql.query(ERASING, self.digest))

    def named_in(self, column: str) -> Q:
        """Matches rows, of a table with an `agent`, whose column has this user's principal."""
        return Q(agent=self.agent, **{column: self.principal}) | Q(**{column: self.as_peer})


def being_erased() -> Refusal:
    return Refusal("conflict", "This user is being erased. Try again once that has finished.")


def delete(rows: QuerySet[Any], subject: Subject) -> None:
    rows.only("pk").delete()


@dataclass(frozen=True)
class UserRows:
    """One table's rows about a user: those that any of the four selectors matches."""

    model: type[Model]
    name: str
    """Of its file in an export."""
    exported: Sequence[str]
    """The columns in that file."""
    session: str = ""
    """The path to a session, if the database deletes the rows with that session."""
    of_sessions: Callable[[list[str]], Q] | None = None
    """For rows that name sessions in any other way."""
    of_turns: Callable[[str, list[str]], Q] | None = None
    """Given a session of someone else's, and the ids of the user's turns in it."""
    of_user: Callable[[Subject], Q] | None = None
    erase: Callable[[QuerySet[Any], Subject], object] = delete
    """It runs in the writer. Rows that have to stay lose the person instead."""

    def matching(self, condition: Q) -> QuerySet[Any]:
        return self.model._default_manager.filter(condition).order_by("pk")


def in_turns(session_id: str, turn_ids: list[str]) -> Q:
    return Q(session_id=session_id, turn_uid__in=turn_ids)


@cache
def declared() -> list[UserRows]:
    """Later apps come first, since they may find their rows through an earlier one's."""
    modules = [
        import_module(f"{app.name}.user_data")
        for app in apps.get_app_configs()
        if app.module and module_has_submodule(app.module, "user_data")
    ]
    return [rows for module in reversed(modules) for rows in module.USER_ROWS]
