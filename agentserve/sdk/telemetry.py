"""`Telemetry`: the settings that say where an agent's traces and metrics go."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Self

from pydantic import AfterValidator, Field, StrictBool, model_validator

from agentserve.sdk.connections import check_headers, check_url
from agentserve.sdk.options import Options
from agentserve.text.sanitize import Text


class Telemetry(Options):
    """What `agent/otel.py` declares. The `OTEL_*` variables fill in what it leaves out.

    In `headers`, `${NAME}` stands for one of the agent's secrets.
    """

    endpoint: Annotated[str, AfterValidator(check_url)] | None = None
    headers: Annotated[dict[str, Text], AfterValidator(check_headers)] = Field({}, repr=False)
    service_name: Text | None = None
    resource_attributes: dict[Text, Text] = {}
    capture_content: StrictBool | None = None
    sample_ratio: Annotated[float, Field(ge=0, le=1, strict=True)] | None = None
    traces: StrictBool = True
    metrics: StrictBool = True

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            endpoint: str | None = None,
            headers: Mapping[str, str] = ...,
            service_name: str | None = None,
            resource_attributes: Mapping[str, str] = ...,
            capture_content: bool | None = None,
            sample_ratio: float | None = None,
            traces: bool = True,
            metrics: bool = True,
        ) -> None: ...

    @model_validator(mode="after")
    def _check_base(self) -> Self:
        if self.endpoint and self.endpoint.rstrip("/").endswith(("/v1/traces", "/v1/metrics")):
            raise ValueError("endpoint is the base URL: leave out /v1/traces and /v1/metrics")
        return self
