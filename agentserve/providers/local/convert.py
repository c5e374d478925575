"""Writes the safetensors of SmolLM2, SmolLM3 and SmolVLM as quantized GGUF files."""

import json
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Kind

from agentserve.providers.local import convert_encoder, templates
from agentserve.providers.local.progress import ByteProgress, Say
from agentserve.providers.local.tensors import (
    Conversion,
    Tensor,
    gguf_name,
    list_tensors,
    write_file,
)


@dataclass(frozen=True, slots=True)
class Family:
    architecture: str
    pre_tokenizer: str
    quantization: Kind
    shrinks_to: float
    template: str


SMOLLM3 = Family("smollm3", "smaug-bpe", Kind.Q4_0, 0.31, templates.SMOLLM3)
# These are small enough to keep the precision, and too small to lose it.
SMOLLM2 = Family("llama", "smollm", Kind.Q8_0, 0.54, templates.SMOLLM2)
SMOLVLM = Family("llama", "smollm", Kind.Q8_0, 0.55, templates.SMOLVLM)


def family_of(config_file: Path) -> Family | None:
    match json.loads(config_file.read_bytes()):
        case {"model_type": "smollm3"}:
            return SMOLLM3
        # Other Llamas share the architecture, but not the tokenizer.
        case {"model_type": "llama", "vocab_size": 49152}:
            return SMOLLM2
        case {"model_type": "idefics3", "text_config": {"vocab_size": 49280}}:
            return SMOLVLM
    return None


def write_gguf(
    family: Family, config_file: Path, tokenizer: Path, shards: list[Path], target: Path, say: Say
) -> None:
    """Write the model to `target`, and its image encoder beside that if it has one."""
    config = json.loads(config_file.read_bytes())
    vocabulary = json.loads(tokenizer.read_bytes())
    tensors = [tensor for shard in shards for tensor in list_tensors(shard)]
    progress = ByteProgress("Converting", sum(tensor.length for tensor in tensors), say)
    if family is SMOLVLM:
        seeing = [tensor for tensor in tensors if tensor.name.startswith(convert_encoder.PREFIXES)]
        encoder = target.with_name(f"mmproj-{target.name}")
        convert_encoder.write_encoder(config, seeing, encoder, progress)
        tensors = [tensor for tensor in tensors if tensor not in seeing]
        # The config keeps SmolLM2's last token, which is not the one that ends SmolVLM's replies.
        added = {token["content"]: token["id"] for token in vocabulary["added_tokens"]}
        config = config["text_config"] | {"eos_token_id": added["<end_of_utterance>"]}
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    with closing(gguf.GGUFWriter(target, family.architecture)) as writer:
        _add_dimensions(writer, family, config)
        _add_tokenizer(writer, family, config, vocabulary)
        conversions = [_conversion(tensor, family, config, names) for tensor in tensors]
        write_file(writer, target, conversions, progress)


def _conversion(
    tensor: Tensor, family: Family, config: dict[str, Any], names: gguf.TensorNameMap
) -> Conversion:
    name = gguf_name(tensor.name.replace(".text_model.", "."), names)
    if len(tensor.shape) == 1:
        return Conversion(tensor, name, Kind.F32)
    if "embed_tokens" in tensor.name:
        # The embeddings also score every next token, where coarse weights do the most harm.
        return Conversion(tensor, name, Kind.Q8_0)
    if tensor.name.endswith(("q_proj.weight", "k_proj.weight")):
        # Transformers rotates row i of a head with row i + half; llama.cpp rotates neighbours.
        half = config["hidden_size"] // config["num_attention_heads"] // 2
        order = np.arange(tensor.shape[0]).reshape(-1, 2, half).transpose(0, 2, 1).ravel()
        return Conversion(tensor, name, family.quantization, order)
    return Conversion(tensor, name, family.quantization)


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
    writer.add_chat_template(family.template)
