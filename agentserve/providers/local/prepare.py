"""Turns a source into a GGUF file on this machine, once, however many processes ask."""

import re
import shutil
from pathlib import Path

from filelock import FileLock, Timeout

from agentserve.providers.local import convert, sources
from agentserve.providers.local.encoders import choose_encoder, is_encoder
from agentserve.providers.local.hub import HubSnapshot, NoRepository
from agentserve.providers.local.progress import ByteProgress, Say, size
from agentserve.providers.local.sources import FileSource, HubSource, Source, cache_dir, unavailable

_PART = re.compile(r"-\d{5}-of-\d{5}(?=\.gguf$)")
_PREFERRED = ("q4_k_m", "q4_0", "q4_", "q5_", "q8_0")
_DISK_ADVICE = "Free some disk space, or set AGENTSERVE_CACHE_DIR to another folder."


def prepare(source: Source, say: Say) -> Path:
    if isinstance(source, FileSource):
        return source.find()
    try:
        return source.find() or _build_once(source, say)
    except OSError as error:
        raise unavailable(
            f"Cannot write {source} to {cache_dir()}: {error}. {_DISK_ADVICE}"
        ) from error


def _build_once(source: HubSource, say: Say) -> Path:
    source.folder.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(f"{source.folder}.lock")
    while not lock.is_locked:
        try:
            lock.acquire(timeout=5)
        except Timeout:
            say(f"Waiting for another process that is preparing {source}.")
    try:
        return source.find() or _build(source, say)
    finally:
        lock.release()


def _build(source: HubSource, say: Say) -> Path:
    """Work beside the model's folder and rename last, so that half a model is never found."""
    work = Path(f"{source.folder}.partial")
    downloads, output = work / "downloads", work / "output"
    # An interrupted attempt leaves whole downloads, which are kept, and pieces that are useless.
    for piece in downloads.rglob("*.incomplete"):
        piece.unlink()
    shutil.rmtree(output, ignore_errors=True)
    snapshot = _snapshot(source, downloads, say)
    output.mkdir(parents=True)
    try:
        if names := _choose_gguf(source, snapshot):
            if encoder := choose_encoder(names[0], snapshot.sizes):
                names.append(encoder)
            first = _collect(snapshot, names, work, output, say)
        else:
            first = _convert(snapshot, output, say)
        shutil.rmtree(source.folder, ignore_errors=True)
        output.rename(source.folder)
    finally:
        shutil.rmtree(output, ignore_errors=True)
    shutil.rmtree(work)
    return source.folder / first


def _snapshot(source: HubSource, downloads: Path, say: Say) -> HubSnapshot:
    """The default model's ready GGUF file is a third the size of the weights, so it comes first."""
    if source == sources.DEFAULT:
        try:
            ready = HubSnapshot(sources.DEFAULT_AS_GGUF.id, downloads)
            if _choose_gguf(source, ready):
                return ready
        except NoRepository:
            pass
        say(f"This hub lacks {sources.DEFAULT_AS_GGUF}, so the larger weights will be converted.")
    return HubSnapshot(source.id, downloads)


def _choose_gguf(source: HubSource, snapshot: HubSnapshot) -> list[str]:
    """The parts of the file that was named, or else of the one that suits a CPU best."""
    models: dict[str, list[str]] = {}
    for name in sorted(snapshot.sizes):
        if name.lower().endswith(".gguf") and not is_encoder(name):
            models.setdefault(_PART.sub("", name), []).append(name)
    if source.file:
        if parts := models.get(_PART.sub("", source.file)):
            return parts
        raise unavailable(
            f"{source.id} has no file {source.file}. Its GGUF files: {', '.join(models) or 'none'}."
        )
    smallest_first = sorted(models, key=lambda m: sum(snapshot.sizes[part] for part in models[m]))
    for quantization in (*_PREFERRED, ""):
        for model in smallest_first:
            if quantization in model.lower():
                return models[model]
    return []


def _collect(snapshot: HubSnapshot, names: list[str], work: Path, output: Path, say: Say) -> str:
    paths = _download(snapshot, names, 0, say)
    for path in paths:
        if path.is_relative_to(work):
            path.resolve().rename(output / path.name)
        else:
            (output / path.name).symlink_to(path)
    return FileSource(output / paths[0].name).find().name


def _convert(snapshot: HubSnapshot, output: Path, say: Say) -> str:
    shards = [name for name in snapshot.sizes if re.fullmatch(r"model[\w-]*\.safetensors", name)]
    family = None
    if shards and {"config.json", "tokenizer.json"} <= snapshot.sizes.keys():
        config = snapshot.fetch("config.json")
        family = convert.family_of(config)
    if family is None:
        raise unavailable(
            f"{snapshot.repository} has neither GGUF files nor SmolLM weights. Name a repository "
            "with a GGUF build of the model; such names often end in -GGUF."
        )
    converted_size = int(sum(snapshot.sizes[name] for name in shards) * family.shrinks_to)
    tokenizer, *weights = _download(snapshot, ["tokenizer.json", *shards], converted_size, say)
    say(f"Converting {snapshot.repository} to about {size(converted_size)}. This happens once.")
    try:
        convert.write_gguf(family, config, tokenizer, weights, output / "model.gguf", say)
    except (KeyError, ValueError) as error:
        raise unavailable(
            f"Cannot convert {snapshot.repository} ({error!r}). Name a GGUF build of the model."
        ) from error
    return "model.gguf"


def _download(snapshot: HubSnapshot, names: list[str], spare: int, say: Say) -> list[Path]:
    """Fetch the files, if the disk has room for them and for `spare` bytes more."""
    missing = sum(snapshot.sizes[name] for name in names if not snapshot.on_disk(name))
    free = shutil.disk_usage(cache_dir()).free
    if missing + spare > free:
        raise unavailable(
            f"{snapshot.repository} needs {size(missing + spare)} in {cache_dir()}, where only "
            f"{size(free)} is free. {_DISK_ADVICE}"
        )
    if missing:
        say(f"Downloading {size(missing)} of {snapshot.repository} from Hugging Face, once.")
    progress = ByteProgress("Downloading", missing, say)
    return [snapshot.fetch(name, progress) for name in names]
