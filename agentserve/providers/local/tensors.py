"""Reads safetensors files and writes their tensors to a GGUF file, a few rows at a time."""

import json
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Kind
from numpy.typing import NDArray

from agentserve.providers.local.progress import ByteProgress

_ROWS_AT_ONCE = 256


@dataclass(frozen=True, slots=True)
class Tensor:
    name: str
    shard: Path
    start: int
    length: int
    shape: tuple[int, ...]
    stored_as: Kind


@dataclass(frozen=True, slots=True)
class Conversion:
    """A tensor, and how llama.cpp wants it."""

    tensor: Tensor
    name: str
    kind: Kind
    row_order: NDArray[np.intp] | None = None


def list_tensors(shard: Path) -> Iterator[Tensor]:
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


def gguf_name(name: str, names: gguf.TensorNameMap) -> str:
    stem, _, role = name.rpartition(".")
    return f"{names[stem]}.{role}"


def write_file(
    writer: gguf.GGUFWriter, target: Path, conversions: list[Conversion], progress: ByteProgress
) -> None:
    """Write the settings that `writer` has been given, and then the tensors."""
    for each in conversions:
        writer.add_tensor_info(
            each.name,
            each.tensor.shape,
            np.dtype(np.float32),
            math.prod(gguf.quant_shape_to_byte_shape(each.tensor.shape, each.kind)),
            raw_dtype=each.kind,
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for each in conversions:
        rows = _quantize(each.tensor, each.kind, progress)
        writer.write_tensor_data(rows if each.row_order is None else rows[each.row_order])
    writer.flush()
    # The file is about to be renamed into place, and a power cut must not leave it hollow there.
    with target.open("rb+") as file:
        os.fsync(file.fileno())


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
