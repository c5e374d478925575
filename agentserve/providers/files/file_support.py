"""Which files a model takes, and how to ask again after it has refused one.

Nothing lists what every model sees. So it is sent the files, and its answer decides.
"""

import re
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace

from agentserve.providers.files.file_refusals import lacks_the_ability
from agentserve.providers.files.withheld_files import LEFT_OUT, answered_files, files_in, withhold
from agentserve.providers.request_memo import MemoizedMessages
from agentserve.providers.types import (
    ModelError,
    ModelFile,
    Notice,
    OnPart,
    Reply,
    Request,
    Withheld,
)
from agentserve.sdk.agent import Model

# Many Chat Completions servers pass over a PDF without a word, so they get its text.
_TAKE_PDFS = ("openai", "anthropic", "azure", "bedrock", "vertex", "gemini")
_MAY_BE_THE_FILES = re.compile(r"http 4\d\d|image|vision|modal|pdf|document|file|content")
_TOO_MANY = re.compile(r"too many|(?:at most|up to|maximum(?: of)?|more than|limit of) \d+ im")

NO_TEXT = "is a scan with no text, and this model reads only a PDF's text. Send a copy with text."
_NO_IMAGES = "is an image, and this model cannot see images. Describe it in words instead."
_REFUSED = "was refused by the model's provider. Try a different file, or describe it in words."
_TOO_MANY_IMAGES = "is one of more images than this model takes at once. Send fewer."


def takes_pdfs(model: Model) -> bool:
    return model.images and model.provider in _TAKE_PDFS if model.pdfs is None else model.pdfs


async def ask_with_files(
    model: Model, request: Request, ask: Callable[[Request], Awaitable[Reply]], on_part: OnPart
) -> Reply:
    """Ask with fewer files after each refusal. The reply names those that the model never got."""
    is_plain = isinstance(request.messages, MemoizedMessages)
    if is_plain or not (files := list(files_in(request.messages))):
        return await ask(request)
    withheld = [] if takes_pdfs(model) else _as_text(files)
    if not model.images:
        withheld += _images(files, "no_vision", _NO_IMAGES)
    while True:
        faults = {each.file_id: each.fault for each in withheld}
        asked = replace(request, messages=withhold(request.messages, faults))
        try:
            return replace(await ask(asked), withheld=withheld)
        except ModelError as error:
            said = str(error).removeprefix(model.id).lower()
            if error.code != "model_error" or not (more := _next_to_withhold(asked, said)):
                raise
            withheld += more
            on_part(Notice(f"{str(error).rstrip('.')}. Asking again with fewer files."))


def _next_to_withhold(request: Request, said: str) -> list[Withheld]:
    """Any refusal counts. If the files were not at fault, the request fails without them too."""
    files = list(files_in(request.messages)) if _MAY_BE_THE_FILES.search(said) else []
    blames_an_image = "image" in said and any(file.is_image for file in files)
    if not blames_an_image and (pdfs := _as_text(files)):
        return pdfs
    if _TOO_MANY.search(said):
        earlier = _images(answered_files(request.messages), "too_many", LEFT_OUT)
        return earlier or _images(files[len(files) // 2 :], "too_many", _TOO_MANY_IMAGES)
    if lacks_the_ability(said):
        return _images(files, "no_vision", _NO_IMAGES)
    return _images(files, "refused", _REFUSED)


def _as_text(files: Iterable[ModelFile]) -> list[Withheld]:
    return [
        Withheld(file.id, "", "") if file.text else Withheld(file.id, "no_text", NO_TEXT)
        for file in files
        if not file.is_image
    ]


def _images(files: Iterable[ModelFile], code: str, fault: str) -> list[Withheld]:
    return [Withheld(file.id, code, fault) for file in files if file.is_image]
