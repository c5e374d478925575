"""Masks secrets in workspace files, except in those that a caller or the model wrote.

A file that an agent's code wrote may hold a secret, so the file tools and downloads mask it. In a
caller's file the same characters are the caller's own, and masking them would corrupt it. Such
content is marked by an empty file named for its hash, so the mark holds through a copy or a fork.
Content with nothing to mask, which is nearly all of it, needs no mark.
"""

import hashlib
import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from agentserve.config import get_config
from agentserve.harness.workspace.writes import replace_file
from agentserve.masking.maskers import AgentMasker, Masker
from agentserve.text.sanitize import clean

FOLDER = "verbatim"
_CHUNK_BYTES = 2**20


def mark_files(masker: Masker, files: Mapping[str, str]) -> None:
    """Have these files, and their paths, shown as they are."""
    for name, text in files.items():
        mark_path(masker, name)
        mark(masker, clean(text).encode())


def mark_path(masker: Masker, name: str) -> None:
    path = PurePosixPath(name)
    for part in {*path.parts, str(path), *map(str, path.parents)}:
        mark(masker, os.fsencode(part))


def mark(masker: Masker, content: bytes) -> None:
    if isinstance(masker, AgentMasker) and has_secret(masker, content):
        replace_file(_mark_file(masker, hashlib.sha256(content).hexdigest()), b"")


def has_secret(masker: Masker, content: bytes) -> bool:
    text = content.decode(errors="surrogateescape")
    return masker.mask(text) != text


def shown_path(masker: Masker, name: str) -> str:
    masked = masker.mask(name)
    if masked != name and _is_marked(masker, hashlib.sha256(os.fsencode(name)).hexdigest()):
        return name
    return masked


class FileMasker:
    """Masks text that was read from an open file, unless the file's content is marked."""

    def __init__(self, masker: Masker, file: BinaryIO) -> None:
        self._masker, self._descriptor = masker, file.fileno()

    def mask(self, text: str, *, short: bool = True) -> str:
        masked = self._masker.mask(text, short=short)
        return text if masked == text or self.is_verbatim else masked

    @cached_property
    def is_verbatim(self) -> bool:
        digest, done = hashlib.sha256(), 0
        while chunk := os.pread(self._descriptor, _CHUNK_BYTES, done):
            digest.update(chunk)
            done += len(chunk)
        return _is_marked(self._masker, digest.hexdigest())


def _is_marked(masker: Masker, digest: str) -> bool:
    return isinstance(masker, AgentMasker) and _mark_file(masker, digest).exists()


def _mark_file(masker: AgentMasker, digest: str) -> Path:
    return get_config().state.joinpath(FOLDER, masker.slug, digest)
