"""Models that turn text into vectors, or judge how well a passage answers a question."""

import asyncio
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING

from agentserve.sdk.agent import Model

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Vectors = NDArray[np.float32]

PROVIDERS = ("local", "openai", "azure", "mistral", "openrouter", "ollama", "chat")


def require_extra(model: Model | None) -> Model | None:
    if model and not find_spec("onnxruntime" if model.provider == "local" else "numpy"):
        raise ValueError(
            "needs the `embeddings` extra: run `pip install '.[embeddings]'` in a clone of "
            "agentserve, and restart the server"
        )
    return model


def names_a_folder(model: Model) -> bool:
    return model.provider == "local" and model.name.startswith((".", "/"))


async def embed(model: Model, env: Mapping[str, str], texts: Sequence[str]) -> "Vectors":
    """Return a row of length one for each text, or raise `ModelError`."""
    import numpy as np

    from agentserve.providers.embeddings import hosted, local

    if model.provider == "local":
        vectors = await asyncio.get_running_loop().run_in_executor(
            local.threads, local.embed, model.name, texts
        )
    else:
        vectors = await hosted.embed(model, env, texts)
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-12), dtype=np.float32)


async def rerank(model: Model, query: str, texts: Sequence[str]) -> list[float]:
    """Return a score for each text, where higher is better, or raise `ModelError`."""
    from agentserve.providers.embeddings import local

    loop = asyncio.get_running_loop()
    return await loop.run_in_executor(local.threads, local.rerank, model.name, query, texts)
