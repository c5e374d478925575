"""Writes SmolLM2 and SmolLM3 safetensors as a quantized GGUF file, one tensor at a time."""

import json
import math
import os
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Kind
from numpy.typing import NDArray

from agentserve.providers.local.progress import ByteProgress, Say

_ROWS_AT_ONCE = 256


@dataclass(frozen=True, slots=True)
class Family:
    architecture: str
    pre_tokenizer: str
    quantization: Kind
    shrinks_to: float


SMOLLM3 = Family("smollm3", "smaug-bpe", Kind.Q4_0, 0.31)
# These are small enough to keep the precision, and too small to lose it.
SMOLLM2 = Family("llama", "smollm", Kind.Q8_0, 0.54)


@dataclass(frozen=True, slots=True)
class Tensor:
    name: str
    shard: Path
    start: int
    length: int
    shape: tuple[int, ...]
    stored_as: Kind


def family_of(config_file: Path) -> Family | None:
    match json.loads(config_file.read_bytes()):
        case {"model_type": "smollm3"}:
            return SMOLLM3
        # Other Llamas share the architecture, but not the tokenizer.
        case {"model_type": "llama", "vocab_size": 49152}:
            return SMOLLM2
    return None


def write_gguf(
    family: Family, config_file: Path, tokenizer: Path, shards: list[Path], target: Path, say: Say
) -> None:
    config = json.loads(config_file.read_bytes())
    tensors = [tensor for shard in shards for tensor in _list_tensors(shard)]
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    progress = ByteProgress("Converting", sum(tensor.length for tensor in tensors), say)
    with closing(gguf.GGUFWriter(target, family.architecture)) as writer:
        _add_dimensions(writer, family, config)
        _add_tokenizer(writer, family, config, json.loads(tokenizer.read_bytes()))
        for tensor in tensors:
            kind = _kind(tensor, family)
            writer.add_tensor_info(
                names[tensor.name.removesuffix(".weight")] + ".weight",
                tensor.shape,
                np.dtype(np.float32),
                math.prod(gguf.quant_shape_to_byte_shape(tensor.shape, kind)),
                raw_dtype=kind,
            )
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for tensor in tensors:
            rows = _quantize(tensor, _kind(tensor, family), progress)
            writer.write_tensor_data(_interleave_rotary_pairs(tensor, rows, config))
    # The file is about to be renamed into place, and a power cut must not leave it hollow there.
    with target.open("rb+") as file:
        os.fsync(file.fileno())


def _list_tensors(shard: Path) -> Iterator[Tensor]:
    with shard.open("rb") as file:
        header_length = int.from_bytes(file.read(8), "little")
        if header_length > shard.stat().st_size:
            raise ValueError(f"{shard.name} is not a safetensors file")
        header = json.loads(file.read(header_length))
    for name, entry in header.items():
        if name != "__metadata__":
            begin, end = entry["data_offsets"]
            start = 8 + header_length + begin
            yield Tensor(
                name, shard, start, end - begin, tuple(entry["shape"]), Kind[entry["dtype"]]
            )


def _kind(tensor: Tensor, family: Family) -> Kind:
    if len(tensor.shape) == 1:
        return Kind.F32
    # The embeddings also score every next token, where coarse weights do the most harm.
    return Kind.Q8_0 if "embed_tokens" in tensor.name else family.quantization


def _quantize(tensor: Tensor, kind: Kind, progress: ByteProgress) -> NDArray[np.uint8]:
    count, width = math.prod(tensor.shape[:-1]), tensor.shape[-1]
    rows = np.empty(gguf.quant_shape_to_byte_shape((count, width), kind), np.uint8)
    with tensor.shard.open("rb") as file:
        file.seek(tensor.start)
        for first in range(0, count, _ROWS_AT_ONCE):
            batch = rows[first : first + _ROWS_AT_ONCE]
            raw = np.frombuffer(file.read(tensor.length // count * len(batch)), np.uint8)
            values = gguf.dequantize(raw.reshape(len(batch), -1), tensor.stored_as)
            batch[:] = gguf.quantize(values, kind).view(np.uint8)
            progress.advance(raw.size)
    return rows


def _interleave_rotary_pairs(
    tensor: Tensor, rows: NDArray[np.uint8], config: dict[str, Any]
) -> NDArray[np.uint8]:
    """Transformers rotates row i of a head with row i + half; llama.cpp rotates neighbours."""
    if not tensor.name.endswith(("q_proj.weight", "k_proj.weight")):
        return rows
    half = config["hidden_size"] // config["num_attention_heads"] // 2
    order = np.arange(len(rows)).reshape(-1, 2, half).transpose(0, 2, 1).ravel()
    return rows[order]


def _add_dimensions(writer: gguf.GGUFWriter, family: Family, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{family.quantization.name}"])
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_rope_freq_base(config["rope_theta"])


def _add_tokenizer(
    writer: gguf.GGUFWriter, family: Family, config: dict[str, Any], tokenizer: dict[str, Any]
) -> None:
    tokens = {
        number: (text, gguf.TokenType.NORMAL)
        for text, number in tokenizer["model"]["vocab"].items()
    }
    for added in tokenizer["added_tokens"]:
        role = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]] = (added["content"], role)
    texts, roles = zip(*(tokens[number] for number in range(len(tokens))), strict=True)
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(family.pre_tokenizer)
    writer.add_token_list(texts)
    writer.add_token_types(roles)
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    template = (files(__package__) / "smollm.jinja").read_text("utf-8")
    writer.add_chat_template(f"{{%- set smollm3 = {json.dumps(family is SMOLLM3)} -%}}{template}")
