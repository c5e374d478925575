"""Encrypts what the database must not hold in the clear. The keys stay outside it."""

import base64
import hashlib
import secrets
from collections.abc import Iterator
from pathlib import Path

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django.conf import settings
from django.db.models import Model
from filelock import FileLock

from agentserve.config import get_config
from agentserve.harness.workspace.writes import replace_file
from agentserve.secrets.models import Secret

KEYS_FILE = "encryption.keys"

# What a rotation rewrites. An app with an encrypted column adds it in `AppConfig.ready()`.
COLUMNS: list[tuple[type[Model], str]] = [(Secret, "ciphertext")]
# Encrypted columns whose values can be made again. A rotation empties them.
CACHES: list[tuple[type[Model], str]] = []


class RotationError(Exception):
    """The key was not rotated. The message names the cause and the fix."""


def encrypt(text: str) -> str:
    return _cipher().encrypt(text.encode()).decode()


def decrypt(ciphertext: str) -> str | None:
    """Return None when none of this server's keys fits."""
    try:
        return _cipher().decrypt(ciphertext).decode()
    except InvalidToken:
        return None


def rotate() -> int:
    """Encrypt every stored value afresh, and return how many there are.

    The key is the first of AGENTSERVE_ENCRYPTION_KEYS, or else a new one in the key file. It is on
    disk before any row needs it, and older keys go only after the last row, so a crash loses
    nothing.
    """
    config = get_config()
    with FileLock(config.state / "encryption.lock"):
        _refuse_unreadable()
        if config.encryption_keys:
            return _encrypt_afresh()
        if config.database_url and config.secret_key:
            raise RotationError(
                "Other nodes would not see a key in this state root. Give every node "
                "AGENTSERVE_ENCRYPTION_KEYS with the new key first, and run this with it too."
            )
        keys = [secrets.token_urlsafe(48), *_saved_keys()]
        _save_keys(keys)
        count = _encrypt_afresh()
        # The previous key stays, for a value that a live server encrypted just before it changed.
        _save_keys(keys[:2])
        return count


def _stored() -> Iterator[tuple[type[Model], str, object, str]]:
    for model, column in COLUMNS:
        rows = model._base_manager.exclude(**{column: ""}).order_by("pk")
        for pk, ciphertext in list(rows.values_list("pk", column)):
            yield model, column, pk, ciphertext


def _refuse_unreadable() -> None:
    unreadable = [
        f"{model._meta.verbose_name} {model._base_manager.filter(pk=pk).first()}"
        for model, _, pk, ciphertext in _stored()
        if decrypt(ciphertext) is None
    ]
    if unreadable:
        raise RotationError(
            f"No key decrypts the stored value of: {', '.join(unreadable)}. Nothing was changed. "
            "Run this with the server's keys, or set those values again."
        )


def _encrypt_afresh() -> int:
    cipher, count = _cipher(), 0
    for model, column, pk, ciphertext in _stored():
        # Conditional, so that a value which someone has just set is not put back.
        unchanged = model._base_manager.filter(pk=pk, **{column: ciphertext})
        count += unchanged.update(**{column: cipher.rotate(ciphertext).decode()})
    for model, column in CACHES:
        model._base_manager.exclude(**{column: ""}).update(**{column: ""})
    return count


def _keys_file() -> Path:
    return get_config().state / KEYS_FILE


def _saved_keys() -> list[str]:
    return _keys_file().read_text().split() if _keys_file().exists() else []


def _save_keys(keys: list[str]) -> None:
    _keys_file().touch(mode=0o600)  # Its replacement takes this mode before it holds a key.
    replace_file(_keys_file(), "".join(f"{key}\n" for key in keys).encode())


def given_keys() -> list[str]:
    given = get_config().encryption_keys
    return _tidied(given.get_secret_value().split(",")) if given else []


def keys() -> list[str]:
    """Read the keys each time, so that a rotation needs no restart. The first one encrypts."""
    return _tidied([*given_keys(), *_saved_keys(), settings.SECRET_KEY])


def _tidied(keys: list[str]) -> list[str]:
    return list(filter(None, map(str.strip, keys)))


def _cipher() -> MultiFernet:
    digests = (hashlib.sha256(b"agentserve secrets " + key.encode()).digest() for key in keys())
    return MultiFernet([Fernet(base64.urlsafe_b64encode(digest)) for digest in digests])
