"""Runs a small ONNX model on this machine. Every function here blocks."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from agentserve.providers.types import ModelError
from agentserve.text.error_hints import summarise

DEFAULT_EMBEDDING = "Xenova/all-MiniLM-L6-v2"
DEFAULT_RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"

_FILES = ("onnx/model.onnx", "tokenizer.json")
_MOST_TOKENS = 512

# Few, and apart from the event loop's own, so that many searches at once leave room for turns.
threads = ThreadPoolExecutor(2, thread_name_prefix="embeddings")
_loading = threading.Lock()


def embed(name: str, texts: Sequence[str]) -> NDArray[np.float32]:
    """Each vector is the mean over the text's tokens."""
    network = _network(name or DEFAULT_EMBEDDING)
    outputs = [network.run(text) for text in texts]
    return np.stack([each.mean(axis=0) if each.ndim == 2 else each for each in outputs])


def rerank(name: str, query: str, texts: Sequence[str]) -> list[float]:
    network = _network(name or DEFAULT_RERANKER)
    outputs = [network.run((query, text)) for text in texts]
    if any(each.ndim != 1 for each in outputs):
        raise ModelError("model_error", f"local:{name} is no reranker. Name a cross-encoder.")
    return [float(each[-1]) for each in outputs]


class _Network:
    def __init__(self, name: str) -> None:
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        self.name = name
        weights, vocabulary = (_fetch(name, file) for file in _FILES)
        tokenizer = Tokenizer.from_file(vocabulary)
        tokenizer.padding, tokenizer.truncation = None, Truncation(_MOST_TOKENS)
        self.tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])

    def run(self, text: str | tuple[str, str]) -> NDArray[np.float32]:
        """One text at a time needs no padding, which on a CPU costs more than a batch saves."""
        try:
            tokens = self.tokenizer.encode(text)
            known = {
                "input_ids": tokens.ids,
                "attention_mask": tokens.attention_mask,
                "token_type_ids": tokens.type_ids,
            }
            wanted = (each.name for each in self.session.get_inputs())
            inputs = {name: np.array([known[name]], dtype=np.int64) for name in wanted}
            return np.asarray(self.session.run(None, inputs)[0][0], dtype=np.float32)
        except Exception as error:  # The runtime's errors share no narrower base.
            said = f"local:{self.name} cannot be run: {summarise(error)}"
            raise ModelError("model_error", said) from error


def _network(name: str) -> _Network:
    try:
        with _loading:
            return _load(name)
    except Exception as error:  # Nor do the hub's.
        raise ModelError(
            "model_unavailable",
            f"local:{name} cannot be loaded. It must be a folder, or a Hugging Face repository "
            f"that this server can reach, with {' and '.join(_FILES)}. {summarise(error)[:300]}",
        ) from error


_load = lru_cache(maxsize=4)(_Network)


def _fetch(name: str, file: str) -> str:
    """A file that is on disk is never fetched again, since new weights would give other vectors."""
    if name.startswith("/"):
        return str(Path(name, file))
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(name, file)
    return cached if isinstance(cached, str) else hf_hub_download(name, file)
