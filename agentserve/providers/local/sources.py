"""Parses the name after `local:`, and finds that model's file on this machine."""

import os
import re
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import quote

from platformdirs import user_cache_path

from agentserve.providers.local.encoders import is_encoder
from agentserve.providers.types import ModelError

_HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:/(.+\.gguf))?", re.ASCII | re.IGNORECASE)
_FORMS = "Write local:PATH.gguf, local:OWNER/REPO or local:OWNER/REPO/FILE.gguf."


def unavailable(message: str) -> ModelError:
    return ModelError("model_unavailable", message)


def require_extra() -> None:
    if not all(find_spec(name) for name in ("xllamacpp", "gguf", "huggingface_hub")):
        raise unavailable(
            "Local models need the `local` extra: run `pip install '.[local]'` in a clone of "
            "agentserve. Or set OPENAI_API_KEY or ANTHROPIC_API_KEY to use a hosted model."
        )


def context_tokens() -> int:
    text = os.environ.get("AGENTSERVE_LOCAL_CONTEXT") or "8192"
    if not (text.isdecimal() and 256 <= int(text) <= 2**24):
        raise unavailable(
            f"AGENTSERVE_LOCAL_CONTEXT is {text!r}. Set it to a number of tokens, 256 or more."
        )
    return int(text)


def cache_dir() -> Path:
    chosen = os.environ.get("AGENTSERVE_CACHE_DIR")
    return Path(chosen).expanduser().absolute() if chosen else user_cache_path("agentserve")


@dataclass(frozen=True, slots=True)
class FileSource:
    path: Path

    def __str__(self) -> str:
        return str(self.path)

    def find(self) -> Path:
        try:
            with self.path.open("rb") as file:
                magic = file.read(4)
        except OSError as error:
            raise unavailable(f"Cannot read {self}: {error.strerror}. {_FORMS}") from error
        if magic != b"GGUF":
            raise unavailable(f"{self} is not a GGUF file. Download it again, or name another.")
        return self.path


@dataclass(frozen=True, slots=True)
class HubSource:
    id: str
    file: str | None = None

    def __str__(self) -> str:
        return f"{self.id}/{self.file}" if self.file else self.id

    @property
    def folder(self) -> Path:
        # Raise the version when the converter or its template changes, so that users get the fix.
        return cache_dir() / "models-v1" / quote(str(self).replace("/", "--"))

    def find(self) -> Path | None:
        """The prepared model. Of a split one that is the first part, which llama.cpp opens."""
        parts = sorted(self.folder.glob("*"), key=lambda part: (is_encoder(part.name), part))
        if parts and all(part.exists() for part in parts):
            return FileSource(parts[0]).find()
        return None


Source = FileSource | HubSource

DEFAULT = HubSource("HuggingFaceTB/SmolLM3-3B")
DEFAULT_AS_GGUF = HubSource("ggml-org/SmolLM3-3B-GGUF")


def full_id(model_id: str) -> str:
    """Return a model's id as people are shown it, where a bare `local:` would say nothing."""
    return f"local:{DEFAULT}" if model_id == "local:" else model_id


def parse(name: str) -> Source:
    if not name:
        return DEFAULT
    # os.path answers for any text, where Path raises for an unknown user or an overlong name.
    path = os.path.expanduser(name)  # noqa: PTH111
    is_file = os.path.isfile(path)  # noqa: PTH113
    match = _HUB_NAME.fullmatch(name)
    if match and not is_file and (match[2] or not name.lower().endswith(".gguf")):
        return HubSource(match[1], match[2])
    if is_file or name.lower().endswith(".gguf"):
        return FileSource(Path(path).absolute())
    raise unavailable(f"{name!r} is neither a GGUF file nor a Hugging Face repository. {_FORMS}")
