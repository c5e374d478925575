"""One attempt at a reply through pydantic-ai. Retries and fallbacks stay with `ModelClient`."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, cast

import anyio.to_thread
from pydantic_ai import messages as ai
from pydantic_ai.direct import model_request_stream
from pydantic_ai.models import Model as LibraryModel
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from agentserve.providers import history_repair
from agentserve.providers.endpoint import Endpoint
from agentserve.providers.failures import ProviderFailure
from agentserve.providers.library import history
from agentserve.providers.library.errors import failure_of
from agentserve.providers.types import OnPart, Reply, Request
from agentserve.providers.wire.exchange import Exchange, Json, action
from agentserve.providers.wire.output_schema import enforceable, in_words
from agentserve.sdk.events import Action, Usage
from agentserve.text.error_hints import hint
from agentserve.text.sanitize import clean

# boto3 reads each stream on one of anyio's threads, of which there would be only 40.
BLOCKING_STREAMS = 1000
_NOT_PARAMS = {"extra_headers", "extra_body", "timeout"}


@dataclass(frozen=True, slots=True)
class Connection:
    model: LibraryModel
    param_names: Collection[str]
    default_params: Mapping[str, Any]


class LibraryExchange(Exchange):
    wire = "pydantic-ai"

    def __init__(
        self, connection: Connection, endpoint: Endpoint, request: Request, on_part: OnPart
    ) -> None:
        super().__init__(endpoint.model, request, on_part)
        self._connection, self._endpoint = connection, endpoint
        self._response = ai.ModelResponse([])

    async def perform(self) -> Reply:
        """Send the request and read its reply, or raise `ProviderFailure`."""
        anyio.to_thread.current_default_thread_limiter().total_tokens = BLOCKING_STREAMS
        try:
            await self._stream()
        except ProviderFailure:
            raise
        except Exception as error:  # Three libraries raise here, with no base class in common.
            raise failure_of(error) from None
        details, usage = self._response.provider_details or {}, self._response.usage
        if self._response.finish_reason == "content_filter":
            self.end_with("refusal")
        elif reason := details.get("finish_reason"):
            self.end_with(reason)
        else:
            problem = "The stream ended before the reply did."
            raise ProviderFailure("model_unavailable", problem, retryable=True)
        self.usage = Usage(**{name: getattr(usage, name) for name in Usage.model_fields})
        return self.reply()

    async def _stream(self) -> None:
        request, parameters = self.request, self._parameters()
        instructions = request.instructions
        if request.output_schema is not None and parameters.output_object is None:
            instructions += in_words(request.output_schema)
        origin = history_repair.origin(self.wire, self.model.base_url)
        async with model_request_stream(
            self._connection.model,
            history.messages(request, clean(instructions), origin),
            model_settings=self._settings(),
            model_request_parameters=parameters,
            instrument=False,
        ) as stream:
            async for event in stream:
                self._read(event)
                self.text.pass_on()
                await self.text.wait_out_pause()
            self._response = stream.get()

    def _parameters(self) -> ModelRequestParameters:
        request = self.request
        tools = [
            ToolDefinition(
                name=tool.name,
                description=clean(tool.description) or None,
                parameters_json_schema=clean(tool.schema),
                strict=False,
            )
            for tool in request.tools
        ]
        # Many of these models take an output schema or tools, and not both.
        takes = self._connection.model.profile.get("supports_json_schema_output") and not tools
        schema = request.output_schema and enforceable(request.output_schema)
        if not (schema and takes and request.quirks.output == "schema"):
            return ModelRequestParameters(function_tools=tools)
        output = OutputObjectDefinition(schema, name="output", strict=True)
        return ModelRequestParameters(output_mode="native", output_object=output)

    def _settings(self) -> ModelSettings:
        known = sorted({*self._connection.param_names} - _NOT_PARAMS)
        for name in self.model.params:
            if name not in known:  # The library would pass over it in silence.
                raise ProviderFailure(
                    "model_error", f"{name!r} is not among this model's params; {hint(name, known)}"
                )
        params = {**self._connection.default_params, **self.model.params}
        settings = {name: value for name, value in params.items() if value is not None}
        return cast(ModelSettings, settings | {"extra_headers": dict(self._endpoint.headers)})

    def _read(self, event: ai.ModelResponseStreamEvent) -> None:
        match event:
            case ai.PartStartEvent(part=ai.TextPart(content=text)):
                self.content.add(text)
            case ai.PartDeltaEvent(delta=ai.TextPartDelta(content_delta=text)):
                self.content.add(text)
            case ai.PartStartEvent(part=ai.ThinkingPart(content=text)):
                self.reasoning.add(text)
            case ai.PartDeltaEvent(delta=ai.ThinkingPartDelta(content_delta=str(text))):
                self.reasoning.add(text)

    def calls(self) -> list[Action]:
        return [action(c.tool_name, c.args_as_json_str()) for c in self._response.tool_calls]

    def native(self) -> Json | None:
        if (response := history.signed(self._response)) is None:
            return None
        if self.model.wire != "converse":
            return {"response": response}
        # Claude's thinking is signed together with the prompt and the tools.
        return {"response": response, "prompt": history_repair.prompt_mark(self.request)}
