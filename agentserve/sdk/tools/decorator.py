"""The `tool` decorator."""

import inspect
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Generic, Literal, ParamSpec, TypeVar, overload

from pydantic import StrictBool, field_validator

from agentserve.sdk.approvals import Approval
from agentserve.sdk.options import Options, Seconds
from agentserve.sdk.tools.signature import InvalidInput, Signature
from agentserve.tool_errors import OutcomeUnknown, ToolError

__all__ = ["Effect", "InvalidInput", "OutcomeUnknown", "Tool", "ToolError", "ToolOptions", "tool"]

P = ParamSpec("P")
R = TypeVar("R")
Effect = Literal["read", "write"]


class ToolOptions(Options):
    effect: Effect = "write"
    idempotent: StrictBool = False
    needs_approval: bool | Approval | Callable[[dict[str, Any]], Any] = False
    approval_timeout: Seconds = 7 * 24 * 3600
    dry_run_result: Any = None
    dry_run_safe: StrictBool = False
    show_user: StrictBool = False
    citable: StrictBool = False
    time_args: tuple[str, ...] = ()
    timeout: Seconds = 300

    @field_validator("needs_approval", mode="before")
    @classmethod
    def _check_needs_approval(cls, value: Any) -> Any:
        if isinstance(value, dict):  # As it comes from a host.
            return Approval.model_validate(value)
        if isinstance(value, bool | Approval) or callable(value):
            return value
        raise ValueError("must be True, False, an Approval or a function of the input")


class Tool:
    """A function that a model may call. Calling the tool calls the function as it is."""

    remote = False
    """Whether another server fills in what an input leaves out."""
    input_key: str = ""
    """Where one tool stands for many, the key of a call's input that holds this one's fields."""
    masking: Literal["result", "itself", "nothing"] = "result"
    """Whether its result is masked for it, or it masks its own, or none of its text is masked."""

    def __init__(
        self,
        function: Callable[..., Any],
        options: ToolOptions,
        *,
        name: str | None = None,
        builtin: bool = False,
    ) -> None:
        if not inspect.isroutine(function):
            raise TypeError("@tool goes on a function, and takes its options by keyword")
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("a tool returns its result and cannot yield; see ctx.progress")
        self.function: Callable[..., Any] = function
        self.options = options
        self.name = name or function.__name__
        self.builtin = builtin
        self.is_async = inspect.iscoroutinefunction(function)
        self.effect = options.effect
        self.idempotent = options.idempotent
        asks = options.needs_approval
        self.needs_approval = True if isinstance(asks, Approval) else asks
        self.approval = asks if isinstance(asks, Approval) else Approval.model_construct()
        """The policy for the calls that `needs_approval` picks. Its `when` narrows them."""
        self.approval_timeout = options.approval_timeout
        self.dry_run_result = options.dry_run_result
        self.stubbed_in_dry_run = options.effect == "write" and not options.dry_run_safe
        self.time_args = options.time_args
        self.timeout = options.timeout

    @cached_property
    def signature(self) -> Signature:
        # Read late, so that an annotation may name a class defined further down the file.
        return Signature(self.function)

    @cached_property
    def description(self) -> str:
        return self.signature.description

    @property
    def schema(self) -> dict[str, Any]:
        """The JSON schema of the input."""
        return self.signature.schema

    def validate(self, input: object) -> dict[str, Any]:
        """Turn a call's JSON input into keyword arguments, or raise InvalidInput."""
        return self.signature.validate(input)

    def whole_input(self, input: Any, arguments: dict[str, Any]) -> Any:
        """Turn the arguments that `validate` made of an input back into JSON, with the defaults."""
        return self.signature.whole_input(input, arguments)

    def resolve(self, input: object) -> "Tool":
        """The tool whose effect and approval hold for this input. One may stand for many."""
        return self

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<Tool {self.name}>"


class FunctionTool(Tool, Generic[P, R]):
    """What `tool` gives: a Tool whose calls a type checker can follow."""

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R = self.function(*args, **kwargs)
        return result


@overload
def tool(function: Callable[P, R], /) -> FunctionTool[P, R]: ...
@overload
def tool(
    *,
    effect: Effect = "write",
    idempotent: bool = False,
    needs_approval: bool | Approval | Callable[[dict[str, Any]], Any] = False,
    approval_timeout: float = ...,
    dry_run_result: Any = None,
    dry_run_safe: bool = False,
    show_user: bool = False,
    citable: bool = False,
    time_args: Sequence[str] = (),
    timeout: float = ...,
) -> Callable[[Callable[P, R]], FunctionTool[P, R]]: ...
def tool(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Make a function a tool: its docstring is the description, its signature the schema."""
    checked = ToolOptions(**options)
    if function is None:
        return lambda function: FunctionTool(function, checked)
    return FunctionTool(function, checked)
