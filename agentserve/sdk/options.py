"""The base class of authors' settings: frozen, validated, and with hints for typos."""

from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    ModelWrapValidatorHandler,
    ValidationError,
    model_validator,
)
from pydantic_core import InitErrorDetails, PydanticCustomError

from agentserve.text.error_hints import reason

Count = Annotated[int, Field(gt=0, strict=True)]
Amount = Annotated[float, Field(gt=0, strict=True, allow_inf_nan=False)]
# The upper bound, a century, keeps a deadline inside what a datetime can hold.
Seconds = Annotated[Amount, Field(le=3_155_760_000)]


class Options(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, hide_input_in_errors=True
    )

    @model_validator(mode="wrap")
    @classmethod
    def _suggest_names(cls, data: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        try:
            return handler(data)
        except ValidationError as invalid:
            errors = [
                InitErrorDetails(
                    type=PydanticCustomError(
                        "invalid", "{reason}", {"reason": reason(error, list(cls.model_fields))}
                    ),
                    loc=error["loc"],
                    input=error["input"],
                )
                for error in invalid.errors()
            ]
            raise ValidationError.from_exception_data(cls.__name__, errors) from None
