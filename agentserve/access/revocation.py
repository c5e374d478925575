"""Closes open streams whose credential has been revoked or has lost its rights.

One poll serves all the streams of a node. It reads the rows themselves, so it notices a change
whichever process made it, and by whatever means.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from django.contrib.auth import get_user_model
from django.contrib.sessions.models import Session as Login
from django.utils import timezone

from agentserve.access import job_tokens, loopback
from agentserve.access.authentication import token_state
from agentserve.access.callers import Caller, Credential
from agentserve.access.models import EndUser, Token
from agentserve.polling import until_next_poll
from agentserve.web import sql
from agentserve.web.errors import DATABASE_DOWN, Refusal, as_refusal
from agentserve.web.pool import in_pool

_POLL_SECONDS = 0.5
# For all else that admission depends on, such as whether the agent is still there.
_READMIT_SECONDS = 60
_KEYS_PER_QUERY = 900


@dataclass(eq=False)
class CredentialWatch:
    """`refusal` says why the caller is no longer admitted."""

    credential: Credential
    readmit: Callable[[], Caller]
    end: Callable[[], None]
    state: object
    admitted_at: float
    refusal: Refusal | None = None


_watches: set[CredentialWatch] = set()


@contextmanager
def watch(
    caller: Caller, readmit: Callable[[], Caller], end: Callable[[], None]
) -> Iterator[CredentialWatch]:
    """Call `readmit` in the pool when the caller's credential changes, and `end` if it refuses."""
    now = asyncio.get_running_loop().time()
    entry = CredentialWatch(caller.credential, readmit, end, caller.credential.state, now)
    _watches.add(entry)
    try:
        yield entry
    finally:
        _watches.discard(entry)


async def poll() -> None:
    while True:
        await asyncio.sleep(until_next_poll(_POLL_SECONDS))
        if watches := list(_watches):
            with suppress(*DATABASE_DOWN):
                await _check(watches)


async def _check(watches: list[CredentialWatch]) -> None:
    states = await in_pool(read_states, {each.credential for each in watches})
    stale = asyncio.get_running_loop().time() - _READMIT_SECONDS
    changed = [each for each in watches if states.get(each.credential) != each.state]
    # A few at a time, so that streams which opened together do not hold up a revocation.
    due = [each for each in watches if each.admitted_at < stale][:50]
    await asyncio.gather(*(_readmit(e, states.get(e.credential)) for e in {*changed, *due}))


async def _readmit(entry: CredentialWatch, state: object) -> None:
    try:
        credential = (await in_pool(entry.readmit)).credential
    except Exception as error:
        if (refusal := as_refusal(error)).code != "unavailable":
            _watches.discard(entry)
            entry.refusal = refusal
            entry.end()
        return
    # A browser whose login has ended may still be admitted, by another credential.
    entry.state = state if credential == entry.credential else credential.state
    entry.credential, entry.admitted_at = credential, asyncio.get_running_loop().time()


def read_states(credentials: set[Credential]) -> dict[Credential, object]:
    """Return what the rights of each depend on now. One that has ended is left out."""
    states: dict[Credential, object] = {}
    for kind, read in (("token", _token_states), ("login", _login_states)):
        stored = [each for each in credentials if each.kind == kind]
        for start in range(0, len(stored), _KEYS_PER_QUERY):
            states |= read(stored[start : start + _KEYS_PER_QUERY])
    states |= {each: each.state for each in credentials if _holds(each)}
    refused, now = _refused_users(credentials), time.time()
    return {c: s for c, s in states.items() if c.end_user not in refused and now < c.expires_at}


def _refused_users(credentials: set[Credential]) -> set[tuple[str, str]]:
    principals = list({each.end_user[1] for each in credentials if each.end_user})
    agents = list({each.end_user[0] for each in credentials if each.end_user})
    refused: set[tuple[str, str]] = set()
    for start in range(0, len(principals), _KEYS_PER_QUERY):
        some = sql.padded(principals[start : start + _KEYS_PER_QUERY])
        # The ORM would take far longer to build this than the database takes to answer it.
        query = (
            f"SELECT agent, principal FROM {EndUser._meta.db_table} WHERE (blocked OR signed_in) "
            f"AND agent IN ({sql.slots(agents)}) AND principal IN ({sql.slots(some)})"
        )
        refused.update(sql.query(query, *agents, *some))
    return refused


def _holds(credential: Credential) -> bool:
    if credential.kind == "pass":
        return job_tokens.is_sent(credential.key)
    if credential.kind == "loopback":
        return loopback.is_local_token(credential.key) or loopback.is_trusted()
    return credential.kind in ("setting", "user")


def _token_states(credentials: list[Credential]) -> dict[Credential, object]:
    live = Token.objects.filter(digest__in=[each.key for each in credentials], revoked_at=None)
    states = {t.digest: token_state(t) for t in live.exclude(expires_at__lte=timezone.now())}
    return {each: states[each.key] for each in credentials if each.key in states}


def _login_states(credentials: list[Credential]) -> dict[Credential, object]:
    logins = Login.objects.filter(pk__in=[each.key for each in credentials])
    live = set(logins.filter(expire_date__gt=timezone.now()).values_list("pk", flat=True))
    users = get_user_model().objects.filter(pk__in={each.user for each in credentials})
    account = ("password", "is_active", "is_staff", "is_superuser", "user_permissions")
    facts: dict[int | None, set[object]] = defaultdict(set)
    for columns in (account, ("groups__permissions",)):
        for row in users.values_list("pk", *columns):
            facts[row[0]].add(row)
    return {each: facts[each.user] for each in credentials if each.key in live}
