"""Which principals are people, and the `User` that each stands for."""

import hashlib
import json
from dataclasses import asdict

from agentserve.sdk.users import User

PERSON = "person:"
VISITOR = "visitor:"
PEER = "peer:"
MAX_ID_CHARS = 128

_MAX_PRINCIPAL_CHARS = 200
_OPERATOR = User("local:operator")
# The ids of people who are not customers start with these, so no customer's may.
_OTHER_PEOPLE = (VISITOR, PEER, "user:", "slack:", "github:", "local:")


def is_end_user(principal: str) -> bool:
    return principal.startswith((PERSON, VISITOR))


def stands_for_end_user(principal: str) -> bool:
    """It also holds for an end user of another agent, as `as_peer_sees` names them."""
    return principal.startswith((PERSON, VISITOR, PEER))


def stands_for_visitor(principal: str) -> bool:
    own = principal.split(":", 2)[-1] if principal.startswith(PEER) else principal
    return own.startswith(VISITOR)


def person(user_id: str) -> str:
    """Return a customer's principal. The `ValueError` for a bad id says what is wrong with it."""
    if not 0 < len(user_id) <= MAX_ID_CHARS:
        raise ValueError(f"A user's id has 1 to {MAX_ID_CHARS} characters.")
    if not user_id.isprintable() or user_id != user_id.strip() or "%" in user_id:
        raise ValueError("A user's id has no %, no control character and no space at either end.")
    if "\ufffd" in user_id:  # Decoding put it there, and would give other ids the same text.
        raise ValueError("A user's id must be valid UTF-8, with no NUL and no U+FFFD.")
    if user_id.startswith(PERSON):  # Else erasing `person:42` would succeed and remove nothing.
        raise ValueError(f"Give the user's id without {PERSON} before it.")
    if user_id.endswith(("/", "/token", "/export")) or user_id in (".", ".."):
        cure = "so it cannot be . or .., or end in /, /token or /export"
        raise ValueError(f"A user's id must fit in a path, {cure}.")
    if user_id.startswith(_OTHER_PEOPLE):
        prefix = user_id.partition(":")[0]
        raise ValueError(f"A user's id cannot start with {prefix}:, which marks other people.")
    return PERSON + user_id


def checked_principal(principal: str) -> str:
    """For one that an author names. A customer's id follows the same rules on every way in."""
    return person(principal.removeprefix(PERSON)) if principal.startswith(PERSON) else principal


def end_user(user_id: str) -> str:
    """Return the principal of a customer or a visitor, given their `ctx.user.id`."""
    is_visitor = user_id.startswith(VISITOR) and user_id.isprintable()
    return user_id if is_visitor and len(user_id) <= MAX_ID_CHARS else person(user_id)


def as_peer_sees(agent: str, principal: str) -> str:
    """An end user belongs to one agent, and another may have a customer with the same id."""
    if not is_end_user(principal):
        return principal
    if len(whole := f"{PEER}{agent}:{principal}") <= _MAX_PRINCIPAL_CHARS:
        return whole
    return f"{PEER}{agent}:{hashlib.sha256(principal.encode()).hexdigest()}"


def user_of(principal: str, stored: str = "") -> User | None:
    """Return the person behind a principal. `stored` is what `store_user` made of their details."""
    if stored:
        return User(**json.loads(stored))
    if principal.startswith(PERSON):
        return User(principal.removeprefix(PERSON))
    if principal == "loopback":
        return _OPERATOR
    is_bot = principal.startswith("github:") and principal.endswith("[bot]")
    return User(principal) if principal.startswith(_OTHER_PEOPLE) and not is_bot else None


def store_user(principal: str, user: User | None) -> str:
    """Return a user as JSON, or nothing if the principal says it all."""
    return "" if user is None or user == user_of(principal) else json.dumps(asdict(user))


def principal_of(user: User) -> str:
    return user.id if user.id.startswith(_OTHER_PEOPLE) else PERSON + user.id
