"""Puts `[secret NAME]` in place of secret values.

Each agent has a masker, which knows its own secrets and the server's keys. It must not know another
agent's: whoever saw a common word masked would have learned that agent's password.
"""

import os
import re
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, TextIO, TypeVar, cast
from urllib.parse import unquote

from agentserve.hosted_providers import AWS_KEY_NAMES, BY_KEY_NAME, BY_URL_NAME, PLAIN_SETTINGS
from agentserve.masking.secret_forms import SUBSTRING_CHARS, forms, is_setting, word_forms
from agentserve.text.sanitize import clean

T = TypeVar("T")

# These may be stored like secrets, and every delivery from GitHub has them.
_GITHUB_SETTINGS = ("GITHUB_API_URL", "GITHUB_APP_ID", "GITHUB_REPOSITORIES")

# Nobody writes so long a value by chance, so every agent may mask it without giving it away.
_UNGUESSABLE_CHARS = 16
_URL_PASSWORD = re.compile(r"\w://[^/:@\s]*:([^/\s]+)@")
_SCALARS, _LISTS = (str, int, float), (list, tuple)
_NUMBER = re.compile(r"-?[1-9][0-9]{0,99}(\.[0-9]+)?")
# A word may follow an escape such as `\n` or `%3D`. The digits of a decimal are not words.
_WORD_START = re.compile(r"(?<![A-Za-z0-9])(?!(?<=\d\.)\d)|(?<=\\[nrt])|(?<=%[0-9A-Fa-f]{2})")
_WORD_END = re.compile(r"(?![A-Za-z0-9]|(?<=\d)\.\d)")


class _Label(NamedTuple):
    text: str
    short: bool
    word: bool = False  # It may be a dictionary word, so it is left inside a longer one.


class Masker:
    """Values are only ever added: one that was replaced may still open something.

    It also masks what `parent` does, and `log` learns every value that it is given.
    """

    def __init__(self, parent: "Masker | None" = None, log: "Masker | None" = None) -> None:
        self._parent, self._log = parent, log
        # By each form's text or number. Replaced whole and never changed, so any thread may read.
        self._labels: dict[str | float, _Label] = {}
        self._known: set[str] = set()
        self._adding = threading.Lock()

    def register(self, name: str, value: str) -> None:
        """Mask `value` from now on, as it is and in its usual encodings."""
        if password := _URL_PASSWORD.search(value):
            self._add(name, password[1], "password")
            self._add(name, unquote(password[1]), "password")
        self.register_whole(name, value)

    def register_whole(self, name: str, value: str) -> None:
        """Mask `value`, but not the password of a URL where that turns up alone."""
        # A local model server takes any key, so people give it a word such as `ollama`.
        placeholder = name in BY_KEY_NAME and len(value) < SUBSTRING_CHARS
        if not (placeholder or name in PLAIN_SETTINGS or name in _GITHUB_SETTINGS):
            self._add(name, value, name)
            self._add(name, value.strip(), name)

    def register_env(self, env: Mapping[str, str], declared: Iterable[str] = ()) -> None:
        """Register the declared secrets and the providers' keys that `env` holds."""
        for name in (*declared, *BY_URL_NAME, *BY_KEY_NAME, *AWS_KEY_NAMES[1:]):
            self.register(name, env.get(name, ""))

    def mask(self, value: T, *, short: bool = True) -> T:
        """Mask a JSON value, keys included. If it holds no secret, it is returned as it is.

        Pass `short=False` for data that a program reads back, where an id or a count may equal a
        short secret by chance.
        """
        labels = self._all_labels()
        if not labels:
            return value
        found = {
            form: label for form, label in _found(labels, value).items() if short or not label.short
        }
        if not found:
            return value
        # A name may spell another secret's value, and masking twice must change nothing.
        found |= {label.text: _Label(label.text, False) for label in set(labels.values())}
        return cast(T, _masked(value, found))

    def without(self, sent: list[Any]) -> "Masker":
        """A copy that leaves alone whatever is in `sent`, JSON values that a caller wrote."""
        labels, copy = self._all_labels(), Masker()
        found = _found(labels, sent)
        written = {form for form in found if _masked(sent, {form: found[form]}) != sent}
        copy._labels = {form: label for form, label in labels.items() if form not in written}
        return copy

    def forms(self) -> list[str]:
        """Every text that is masked."""
        return [form for form in self._all_labels() if form and isinstance(form, str)]

    def _all_labels(self) -> dict[str | float, _Label]:
        return self._parent._all_labels() | self._labels if self._parent else self._labels

    def _add(self, name: str, value: str, kind: str) -> None:
        short = len(value) < SUBSTRING_CHARS
        if value in self._known or (short and (value != value.strip() or is_setting(kind, value))):
            return
        if self._log:
            self._log._add(name, value, kind)
        spellings: list[str | float] = [value, *(word_forms if short else forms)(clean(value))]
        if number := _NUMBER.fullmatch(value):
            spellings.append(float(value) if number[1] else int(value))
        label = _Label(f"[secret {name}]", short)
        added = dict.fromkeys(spellings, label)
        if value.isalpha() and value.islower() and len(value) < _UNGUESSABLE_CHARS:
            added[value] = label._replace(word=True)
        with self._adding:
            self._labels = added | self._labels
            self._known.add(value)


class AgentMasker(Masker):
    """One agent's. It outlives a reload, since turns of the old generation may still run."""

    def __init__(self, slug: str) -> None:
        super().__init__(server, everything)
        self.slug = slug
        self.declared: set[str] = set()

    def register_env(self, env: Mapping[str, str], declared: Iterable[str] = ()) -> None:
        """Also mask the shared secrets of the declared names, whenever they are stored."""
        names = set(declared)
        super().register_env(env, sorted(names))
        for name in names & os.environ.keys():
            register_shared(name, os.environ[name])
        with _sharing:
            self.declared |= names
            for name, value in _shared:
                if name in self.declared:
                    self.register(name, value)


everything = Masker()
"""Knows every value. It is for the server's own log, which no caller reads."""
server = Masker(log=everything)
"""Knows the server's keys, which every agent masks."""

_agents: dict[str, AgentMasker] = {}
_shared: set[tuple[str, str]] = set()
_sharing = threading.Lock()
_current: ContextVar[Masker] = ContextVar("masker")


def for_agent(slug: str) -> AgentMasker:
    return _agents.get(slug) or _agents.setdefault(slug, AgentMasker(slug))


def register_shared(name: str, value: str) -> None:
    """Register a value that is not one agent's: a shared secret, or one of the environment."""
    everything.register(name, value)
    if name in BY_URL_NAME or name in BY_KEY_NAME:
        server.register(name, value)
    elif len(value.strip()) >= _UNGUESSABLE_CHARS:
        server.register_whole(name, value)
    with _sharing:
        _shared.add((name, value))
        for masker in list(_agents.values()):
            if name in masker.declared:
                masker.register(name, value)


def use(masker: Masker) -> None:
    """Have `mask` use this masker in the present task, and in what that starts."""
    _current.set(masker)


@contextmanager
def using(masker: Masker) -> Iterator[None]:
    before = _current.set(masker)
    try:
        yield
    finally:
        _current.reset(before)


def current() -> Masker:
    """The masker of the agent whose work this is. Work that is no agent's masks every value."""
    return _current.get(everything)


def mask(value: T, *, short: bool = True) -> T:
    return current().mask(value, short=short)


def register(name: str, value: str) -> None:
    """Register one of the server's keys, or a token that it was issued."""
    server.register(name, value)


def register_env(env: Mapping[str, str], declared: Iterable[str] = ()) -> None:
    """Register an environment's secrets as the present agent's, or else as the server's."""
    masker = current()
    (server if masker is everything else masker).register_env(env, declared)


class MaskedStream:
    """Stands in for standard output or error, and masks each piece of text written to it."""

    def __init__(self, real: TextIO) -> None:
        self._real = real

    def write(self, text: str) -> int:
        self._real.write(everything.mask(text))
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)


def _leaves(value: Any) -> list[Any]:
    leaves, waiting = [], [value]
    while waiting:
        item = waiting.pop()
        if isinstance(item, _SCALARS):
            leaves.append(item)
        elif isinstance(item, dict):
            waiting += item
            waiting += item.values()
        elif isinstance(item, _LISTS):
            waiting += item
    return leaves


def _found(labels: Mapping[str | float, _Label], value: object) -> dict[str | float, _Label]:
    # One search of all the text for each form is far quicker than one for each string.
    leaves = _leaves(value)
    whole = "\x00".join([leaf for leaf in leaves if isinstance(leaf, str)])
    return {
        form: label
        for form, label in labels.items()
        if (form in whole if isinstance(form, str) else form in leaves)
    }


def _masked(value: Any, labels: Mapping[str | float, _Label]) -> Any:
    if isinstance(value, str):
        return _replaced(value, labels)
    if isinstance(value, dict):
        return {_masked(key, labels): _masked(item, labels) for key, item in value.items()}
    if isinstance(value, _LISTS):
        return [_masked(item, labels) for item in value]
    return labels[value].text if isinstance(value, int | float) and value in labels else value


def _replaced(text: str, labels: Mapping[str | float, _Label]) -> str:
    """Find every match first, since replacing one secret could leave half of another showing."""
    matches = []
    for form, label in labels.items():
        if isinstance(form, str):
            matches += [(start, -len(form), label.text) for start in _starts(text, form, label)]
    if not matches:
        return text
    pieces, done = [], 0
    for start, minus_length, shown in sorted(matches):
        if (end := start - minus_length) > done:
            pieces += [text[done:start], shown]
            done = end
    return "".join([*pieces, text[done:]])


def _starts(text: str, form: str, label: _Label) -> Iterator[int]:
    start = text.find(form)
    while start >= 0:
        end = start + len(form)
        if (label.short or label.word) and not _is_word(text, start, end):
            end = start + 1
        else:
            yield start
        start = text.find(form, end)


def _is_word(text: str, start: int, end: int) -> bool:
    opens = not text[start].isalnum() or _WORD_START.match(text, start)
    return bool(opens and (not text[end - 1].isalnum() or _WORD_END.match(text, end)))
