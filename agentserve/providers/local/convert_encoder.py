"""Writes SmolVLM's image encoder as the second GGUF file that llama.cpp needs in order to see."""

from contextlib import closing
from pathlib import Path
from typing import Any

import gguf
from gguf import GGMLQuantizationType as Kind

from agentserve.providers.local.progress import ByteProgress
from agentserve.providers.local.tensors import Conversion, Tensor, gguf_name, write_file

PREFIXES = ("model.vision_model.", "model.connector.")

# A picture is cut into tiles, and each costs a CPU seconds. The model's own four a side make 17.
_TILES_A_SIDE = 2


def write_encoder(
    config: dict[str, Any], tensors: list[Tensor], target: Path, progress: ByteProgress
) -> None:
    vision = config["vision_config"]
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.MMPROJ, vision["num_hidden_layers"])
    with closing(gguf.GGUFWriter(target, "clip")) as writer:
        writer.add_clip_has_vision_encoder(True)
        writer.add_clip_projector_type(gguf.VisionProjectorType.IDEFICS3)
        writer.add_vision_projection_dim(config["text_config"]["hidden_size"])
        writer.add_vision_projector_scale_factor(config["scale_factor"])
        writer.add_vision_image_size(vision["image_size"])
        writer.add_vision_preproc_image_size(vision["image_size"] * _TILES_A_SIDE)
        writer.add_vision_patch_size(vision["patch_size"])
        writer.add_vision_embedding_length(vision["hidden_size"])
        writer.add_vision_feed_forward_length(vision["intermediate_size"])
        writer.add_vision_block_count(vision["num_hidden_layers"])
        writer.add_vision_head_count(vision["num_attention_heads"])
        writer.add_vision_attention_layernorm_eps(vision["layer_norm_eps"])
        writer.add_vision_use_gelu(True)
        # SigLIP takes each colour from -1 to 1.
        writer.add_vision_image_mean([0.5] * 3)
        writer.add_vision_image_std([0.5] * 3)
        conversions = [Conversion(t, gguf_name(t.name, names), _kind(t)) for t in tensors]
        write_file(writer, target, conversions, progress)


def _kind(tensor: Tensor) -> Kind:
    # llama.cpp adds and convolves with the embeddings and the vectors, which takes plain floats.
    return Kind.F32 if len(tensor.shape) == 1 or ".embeddings." in tensor.name else Kind.Q8_0
