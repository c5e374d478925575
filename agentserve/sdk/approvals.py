"""`Approval`: which calls of a tool wait for a person, and who may decide them."""

import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, StrictBool, field_validator, model_validator

from agentserve.sdk.options import Count, Options
from agentserve.text.conditions import Condition

OfCall = Callable[[Any, dict[str, Any]], Any]
"""A function of `ctx` and a call's validated input."""


def _group_name(name: str) -> str:
    if not (0 < len(name) <= 150 and name.isprintable() and name == name.strip()):
        raise ValueError(f"{name!r} is not a group's name: one line of 1 to 150 characters")
    return unicodedata.normalize("NFC", name)


class Approval(Options):
    """An approval policy. `when` and `describe` may be text, for files that are not Python."""

    when: str | OfCall | None = None
    """Which calls need approval, such as `"cents > 5000"`. Left out, all do."""
    groups: list[Annotated[str, AfterValidator(_group_name)]] = []
    """Only members of these Django groups see and decide a request, and never their own."""
    editable: list[str] = []
    """The fields of the input that an approver may change."""
    wait: StrictBool = True
    """With False, the conversation goes on while the request is pending."""
    by: Literal["staff", "user"] = "staff"
    """With `user`, the person whose turn it is confirms the call, and nobody else."""
    count: Annotated[Count, Field(le=10)] = 1
    """How many different people must approve."""
    describe: str | OfCall | None = None
    """A sentence for the card. In text, `{name}` stands for that field of the input."""

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            when: str | OfCall | None = None,
            groups: Sequence[str] = ...,
            editable: Sequence[str] = ...,
            wait: bool = True,
            by: Literal["staff", "user"] = "staff",
            count: int = 1,
            describe: str | OfCall | None = None,
        ) -> None: ...

    @field_validator("when", "describe", mode="before")
    @classmethod
    def _check_text_or_function(cls, value: Any) -> Any:
        if value is None or isinstance(value, str) or callable(value):
            return value
        raise ValueError("must be text, or a function of ctx and the input")

    @field_validator("when")
    @classmethod
    def _check_when(cls, value: Any) -> Any:
        if isinstance(value, str):
            Condition(value)
        return value

    @model_validator(mode="after")
    def _check_who(self) -> Self:
        if self.by == "user" and (self.groups or self.count > 1):
            raise ValueError('with by="user" one person confirms, so drop groups and count')
        return self

    @property
    def names_who_decides(self) -> bool:
        """Whether the right to approve is not enough by itself."""
        return bool(self.groups) or self.count > 1 or self.by == "user"

    @property
    def named_fields(self) -> list[str]:
        """The fields of the input that it counts on."""
        tested = Condition(self.when).fields if isinstance(self.when, str) else []
        return list(dict.fromkeys([*self.editable, *tested]))

    def for_info(self) -> dict[str, Any]:
        when = "a function" if callable(self.when) else self.when
        return self.model_dump(exclude={"when", "describe"}) | {"when": when}


@dataclass(frozen=True, slots=True)
class Approved:
    """`ctx.approval`: how the present call was approved."""

    by: str
    """The principal whose approval let it run."""
    reason: str | None = None
    requested_input: Mapping[str, Any] = field(default_factory=dict)
    """The whole input as JSON, before any approver changed it."""
    approvers: Sequence[str] = ()
    """Everyone who approved, in order."""
