"""Takes the files out of a tool's result, and leaves a mention of each in its place."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from agentserve.harness.calls.results import to_json
from agentserve.masking.maskers import mask
from agentserve.sdk.files import File


@dataclass(frozen=True)
class WithFiles:
    """A result whose output already says what its files are."""

    output: Any
    files: Sequence[File]


def split_files(value: Any) -> tuple[Any, list[File]]:
    """Return the result as JSON, and the files from anywhere in it. Raises as `to_json` does."""
    if isinstance(value, WithFiles):
        return to_json(value.output), list(value.files)
    files: list[File] = []

    def take(file: File) -> dict[str, str]:
        files.append(file)
        return _mention(file)

    return to_json(value, take), files


def join_files(output: Any, files: Sequence[File]) -> Any:
    """Put the files back in their places, for code that has called the tool."""
    waiting = list(files)

    def restored(value: Any) -> Any:
        if waiting and value == _mention(waiting[0]):
            return waiting.pop(0)
        if isinstance(value, dict):
            return {key: restored(item) for key, item in value.items()}
        return [restored(item) for item in value] if isinstance(value, list) else value

    return restored(output) if files else output


def masked_files(files: Sequence[File]) -> list[File]:
    """Only text is masked, because a change would break any other kind of file."""
    return [
        File(_masked(file), mask(file.name), file.media_type, private=file.private)
        for file in files
    ]


def _masked(file: File) -> bytes:
    if b"\0" in file.data or file.media_type == "application/pdf":
        return file.data
    text = file.data.decode(errors="surrogateescape")
    return file.data if (hidden := mask(text)) == text else hidden.encode(errors="surrogateescape")


def _mention(file: File) -> dict[str, str]:
    return {"file": file.name, "mediaType": file.media_type}
