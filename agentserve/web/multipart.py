"""Reads a multipart form whose body is already in memory."""

from contextlib import suppress
from io import BytesIO
from typing import Any

from django.conf import settings
from django.core.exceptions import TooManyFilesSent
from django.core.files.uploadedfile import UploadedFile
from django.core.files.uploadhandler import MemoryFileUploadHandler
from django.http import QueryDict
from django.http.multipartparser import MultiPartParser, MultiPartParserError
from django.utils.datastructures import MultiValueDict
from django.utils.http import parse_header_parameters

from agentserve.sdk.files import File
from agentserve.web.errors import Refusal


def read_form(content_type: str, body: bytes) -> tuple[QueryDict, MultiValueDict[str, Any]]:
    """Return the fields and the files. A field is in Latin-1, which alone gives its bytes back."""
    meta = {"CONTENT_TYPE": content_type, "CONTENT_LENGTH": len(body)}
    try:
        fields, files = _Parser(meta, BytesIO(body), [_InMemory()], "latin-1").parse()
    except MultiPartParserError as error:
        raise Refusal("invalid_request", f"The form cannot be read: {error}") from None
    except TooManyFilesSent:
        most = settings.DATA_UPLOAD_MAX_NUMBER_FILES
        raise Refusal("too_large", f"The form has more than {most} files. Send fewer.") from None
    # Django drops a file that is cut short, and says nothing.
    ending = f"--{parse_header_parameters(content_type)[1]['boundary']}--".encode()
    if body and body.rfind(ending) < 0:
        raise Refusal("invalid_request", "The form is cut short. Send it again.")
    return fields, files


def as_file(upload: "UploadedFile[bytes]", content: bytes) -> File:
    try:
        return File(content, upload.name, upload.content_type)
    except ValueError as error:
        raise Refusal("invalid_request", f"{upload.name}: {error}.") from None


class _Parser(MultiPartParser):
    def sanitize_file_name(self, file_name: str) -> str:
        """Read as Latin-1, a name in UTF-8 would lose the bytes that cannot be printed."""
        with suppress(UnicodeError):
            file_name = file_name.encode("latin-1").decode()
        return super().sanitize_file_name(file_name) or "file"


class _InMemory(MemoryFileUploadHandler):
    """Unlike its parent, it takes a file of any size."""

    activated = True

    def handle_raw_input(self, *args: Any, **kwargs: Any) -> None:
        pass
