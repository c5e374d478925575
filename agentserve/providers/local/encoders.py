"""Pairs a GGUF model with its image encoder, which is a second file with `mmproj` in its name."""

import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

_BUILD = re.compile(r"([-._](ud-)?(i?q\d\w*|b?f16|f32))?(-\d{5}-of-\d{5})?\.gguf$")
_PREFERRED = ("q8_0", "f16", "")


def is_encoder(name: str) -> bool:
    return "mmproj" in PurePosixPath(name).name.lower()


def choose_encoder(model: str, names: Iterable[str]) -> str | None:
    """The encoder that is named after the model, or any if the model has the place to itself."""
    files = sorted(name for name in names if name.lower().endswith(".gguf"))
    encoders = [name for name in files if is_encoder(name)]
    if {_base(name) for name in files if not is_encoder(name)} != {_base(model)}:
        # Another model's encoder would stop this one from loading at all.
        encoders = [name for name in encoders if _base(name) == _base(model)]
    return next((name for kind in _PREFERRED for name in encoders if kind in name.lower()), None)


def encoder_beside(model: Path) -> Path | None:
    name = choose_encoder(model.name, (path.name for path in model.parent.glob("*")))
    return model.with_name(name) if name else None


def _base(name: str) -> str:
    """The model's name, without the quantization or the part."""
    plain = re.sub(r"^mmproj[-._]|[-._]mmproj", "", PurePosixPath(name).name.lower())
    return _BUILD.sub("", plain)
