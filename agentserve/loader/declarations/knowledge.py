"""Finds the documents in `knowledge/`, and reads `knowledge.toml`."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import field_validator

from agentserve.agent_files.snapshot import KNOWLEDGE, Snapshot
from agentserve.loader.declarations.config import read_toml
from agentserve.providers import embeddings
from agentserve.sdk.agent import Model, ModelOrId
from agentserve.sdk.options import Options
from agentserve.text.error_hints import hint
from agentserve.text.sanitize import clean

FOLDER = f"agent/{KNOWLEDGE}/"
SETTINGS = "agent/knowledge.toml"
FORMS = (f"{KNOWLEDGE}/", "knowledge.toml")
# Raise it when a document would give other passages or words, so that all are indexed again.
_INDEX_VERSION = 1
_LITTER = ("thumbs.db", "desktop.ini")


def languages() -> list[str]:
    import Stemmer

    return [name for name in Stemmer.algorithms() if "porter" not in name]


class KnowledgeSettings(Options):
    language: str = "english"
    embedding: ModelOrId | None = None
    reranker: ModelOrId | None = None

    @field_validator("language")
    @classmethod
    def _check_language(cls, value: str) -> str:
        if (name := value.strip().lower()) not in languages():
            raise ValueError(f"{value!r} is not a known language; {hint(name, languages())}")
        return name

    @field_validator("embedding")
    @classmethod
    def _check_embedding(cls, model: Model | None) -> Model | None:
        if model and model.provider not in embeddings.PROVIDERS:
            raise ValueError(f"embeddings come from {', '.join(embeddings.PROVIDERS)}")
        if model and model.fallback:
            raise ValueError("remove fallback, since two models' vectors cannot be compared")
        return embeddings.require_extra(model)

    @field_validator("reranker")
    @classmethod
    def _check_reranker(cls, model: Model | None) -> Model | None:
        if model and model.provider != "local":
            raise ValueError("a reranker runs on the server, so its name starts with local:")
        return embeddings.require_extra(model)

    @cached_property
    def embedding_key(self) -> str:
        """Vectors with one key can be compared. It is empty with no embedding model."""
        model = self.embedding
        return _digest(model.id, model.base_url, model.params) if model else ""


@dataclass(frozen=True, eq=False)
class Knowledge:
    settings: KnowledgeSettings
    files: Mapping[str, str]
    """Each document's SHA-256, by its path under `knowledge/`."""
    folder: Path | None = None
    """None for a draft, whose files are in the database."""

    @cached_property
    def key(self) -> str:
        """The same documents and settings share one index, whichever generation has them."""
        settings = self.settings
        return _digest(_INDEX_VERSION, self.files, settings.language, settings.embedding_key)

    @cached_property
    def sources(self) -> dict[str, str]:
        """Each document's path, by a key that changes whenever its passages would."""
        language = self.settings.language
        return {_digest(_INDEX_VERSION, language, *file): file[0] for file in self.files.items()}


def is_document(source: str) -> bool:
    """File managers and Office leave files of their own in a folder."""
    parts = source.split("/")
    hidden = any(part.startswith((".", "~$", "__MACOSX")) or part.endswith("~") for part in parts)
    return not hidden and parts[-1].lower() not in _LITTER


def has_documents(snapshot: Snapshot) -> bool:
    return bool(_sources(snapshot))


def load_knowledge(snapshot: Snapshot, *, confined: bool) -> Knowledge | None:
    written = SETTINGS in snapshot.files and read_toml(snapshot, SETTINGS, KnowledgeSettings)
    files = {}
    for source in _sources(snapshot):
        if clean(source) != source:
            snapshot.report.error(FOLDER + clean(source), None, "its name is not UTF-8; rename it")
        files[source] = snapshot.digests[snapshot.real(FOLDER + source)]
    if not files:
        return None
    settings = written or KnowledgeSettings()
    for name, model in (("embedding", settings.embedding), ("reranker", settings.reranker)):
        if model and embeddings.names_a_folder(model):
            if confined:
                fault = "a confined agent cannot name a folder; use local:OWNER/NAME"
                snapshot.report.error(SETTINGS, None, f"{name}: {fault}")
            place = Model(f"local:{snapshot.root / model.name}")
            settings = settings.model_copy(update={name: place})
    return Knowledge(settings, files, snapshot.path(FOLDER))


def _sources(snapshot: Snapshot) -> list[str]:
    inside = (name.removeprefix(FOLDER) for name in snapshot.files if name.startswith(FOLDER))
    return list(filter(is_document, inside))


def _digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]
