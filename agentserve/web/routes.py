"""The `route` decorator that describes an API route, and helpers for its response."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeVar

from django.http import HttpResponse
from django.utils.http import content_disposition_header
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiParameter, extend_schema
from pydantic import BaseModel

from agentserve.sdk.events import Wire

Handler = TypeVar("Handler", bound=Callable[..., Any])

NDJSON = "application/x-ndjson"
SSE = "text/event-stream"


class Ok(Wire):
    ok: Literal[True] = True


class ErrorDetail(Wire):
    code: str
    message: str
    details: dict[str, Any] = {}


class Failure(Wire):
    ok: Literal[False]
    error: ErrorDetail


def route(
    name: str,
    gives: Any,
    takes: type[BaseModel] | dict[str, Any] | None = None,
    query: type[BaseModel] | None = None,
    headers: Sequence[str] = (),
    media_type: str = "application/json",
    may_stream: bool = False,
) -> Callable[[Handler], Handler]:
    streams = (NDJSON, SSE) if may_stream else ()
    answers = {(200, media_type): gives} | {(200, each): OpenApiTypes.STR for each in streams}
    fields = query.model_json_schema()["properties"] if query else {}
    parameters = [OpenApiParameter(field, schema) for field, schema in fields.items()]
    parameters += [OpenApiParameter(header, str, OpenApiParameter.HEADER) for header in headers]
    return extend_schema(
        operation_id=name,
        request=takes,
        parameters=parameters,
        responses={**answers, "default": Failure},
    )


class Reply(HttpResponse):
    """It keeps its answer, so that an end user can be sent only a part of that."""

    def __init__(self, answer: BaseModel) -> None:
        super().__init__(answer.model_dump_json(), content_type="application/json")
        self.answer = answer


def reply(answer: BaseModel) -> HttpResponse:
    return Reply(answer)


def download(content: bytes, content_type: str, filename: str) -> HttpResponse:
    disposition = content_disposition_header(as_attachment=True, filename=filename)
    return HttpResponse(content, content_type, headers={"Content-Disposition": disposition})
