"""A message's content in each wire format. Its files come first, which models read best."""

from collections.abc import Iterable, Iterator, Sequence

from agentserve.providers.files.withheld_files import label
from agentserve.providers.types import Message, ModelFile, ToolResult, UserMessage
from agentserve.providers.wire.exchange import Json


def chat_content(text: str, files: Sequence[ModelFile]) -> str | list[Json]:
    return [*map(_chat_part, files), {"type": "text", "text": text}] if files else text


def responses_content(text: str, files: Sequence[ModelFile]) -> str | list[Json]:
    return [*map(_responses_part, files), {"type": "input_text", "text": text}] if files else text


def anthropic_blocks(text: str, files: Sequence[ModelFile]) -> list[Json]:
    return [*map(_anthropic_block, files), {"type": "text", "text": text}]


def with_result_files_apart(messages: Iterable[Message]) -> Iterator[Message]:
    """A result in Chat Completions is only text, so a round's files follow its last result."""
    files: list[ModelFile] = []
    for message in messages:
        if isinstance(message, ToolResult):
            files += message.files
        elif files:
            yield _from_tools(files)
            files = []
        yield message
    if files:
        yield _from_tools(files)


def _from_tools(files: Sequence[ModelFile]) -> UserMessage:
    names = ", ".join(label(file.name, file.id) for file in files)
    return UserMessage(f"[These are from the tool results, not the user: {names}]", tuple(files))


def _chat_part(file: ModelFile) -> Json:
    if file.is_image:
        return {"type": "image_url", "image_url": {"url": file.data_url}}
    return {"type": "file", "file": {"filename": _pdf_name(file), "file_data": file.data_url}}


def _responses_part(file: ModelFile) -> Json:
    if file.is_image:
        return {"type": "input_image", "image_url": file.data_url, "detail": "auto"}
    return {"type": "input_file", "filename": _pdf_name(file), "file_data": file.data_url}


def _anthropic_block(file: ModelFile) -> Json:
    source = {"type": "base64", "media_type": file.media_type, "data": file.base64}
    return {"type": "image" if file.is_image else "document", "source": source}


def _pdf_name(file: ModelFile) -> str:
    """OpenAI goes by the name's ending."""
    return file.name if file.name.endswith(".pdf") else f"{file.name}.pdf"
