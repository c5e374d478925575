"""What a file in `ab/` declares: variants of an agent, who gets which, and what to measure."""

import hashlib
import numbers
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, model_validator

from agentserve.sdk.agent import Model, ModelOrId
from agentserve.sdk.channels.channel import taking
from agentserve.sdk.events import Event
from agentserve.sdk.options import Count, Options
from agentserve.sdk.validation.names import NAME, NAME_RULE
from agentserve.text.error_hints import hint
from agentserve.text.sanitize import Text

SAMPLE_SIZE = 100
# Squares are summed in the database, and PostgreSQL refuses both an overflow and an underflow.
_LARGEST, _PLACES = 1e15, 15


@dataclass(frozen=True, slots=True)
class NewSession:
    """What an experiment's `when` is asked about."""

    channel: str = "http"
    principal: str = "anonymous"
    message: str = ""
    key: str | None = None
    state: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Sample:
    """One finished turn of an enrolled session. Time, tokens and cost include its subagents'."""

    experiment: str = ""
    variant: str = ""
    session_id: str = ""
    turn_id: str = ""
    message: str = ""
    reply: str = ""
    output: Any = None
    failure: str | None = None
    tool_calls: Sequence[str] = ()
    duration_ms: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None
    events: Sequence[Event] = field(default=(), repr=False)
    metrics: Mapping[str, float | bool] = field(default_factory=dict)
    """What `derive` gave. It is empty while `derive` runs."""


class UnfitMetric(ValueError):
    """A function in `derive` returned what cannot be counted."""


def metric_value(value: object) -> float | bool | None:
    if value is None or isinstance(value, bool):
        return value
    if not isinstance(value, numbers.Real):
        raise UnfitMetric(f"must be a number, True, False or None, not {type(value).__name__}")
    if not abs(value) <= _LARGEST:  # type: ignore[operator]
        raise UnfitMetric(f"must be a number from -{_LARGEST:g} to {_LARGEST:g}")
    return round(float(value), _PLACES)


def _named(name: str) -> str:
    if not NAME.fullmatch(name):
        raise ValueError(NAME_RULE)
    return name


def _taking(*names: str) -> AfterValidator:
    def check(function: Callable[..., Any]) -> Callable[..., Any]:
        try:
            return taking(function, *names)
        except TypeError as error:
            raise ValueError(str(error)) from None

    return AfterValidator(check)


def _a_split(value: Any) -> Any:
    if not isinstance(value, Split):
        raise ValueError("must be by_session(...) or by_caller(...)")
    return value


Name = Annotated[str, AfterValidator(_named)]
Weight = Annotated[float, Field(ge=0, le=1e9, strict=True, allow_inf_nan=False)]


class Variant(Options):
    """How an agent differs for some sessions. With no arguments it is the agent as it is."""

    instructions: Text | None = None
    replace_instructions: StrictBool = False
    model: ModelOrId | None = None

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            instructions: str | None = None,
            replace_instructions: bool = False,
            model: str | Model | None = None,
        ) -> None: ...

    @model_validator(mode="after")
    def _check_replacement(self) -> Self:
        if self.replace_instructions and not (self.instructions or "").strip():
            raise ValueError("replace_instructions needs the new instructions")
        return self


class Split(Options):
    by: Literal["session", "caller"] = "session"
    weights: dict[str, Weight] | None = None
    holdout: Annotated[Weight, Field(le=1)] = 0.0


def by_session(*, weights: Mapping[str, float] | None = None, holdout: float = 0.0) -> Split:
    """Draw a variant for each new session. `holdout` is the share that is left out."""
    return Split.model_validate({"by": "session", "weights": weights, "holdout": holdout})


def by_caller(*, weights: Mapping[str, float] | None = None, holdout: float = 0.0) -> Split:
    """Draw a variant for each principal, so that all of one caller's sessions are alike."""
    return Split.model_validate({"by": "caller", "weights": weights, "holdout": holdout})


class Experiment(Options):
    """The first variant is the baseline that the others are compared with."""

    variants: dict[Name, Variant]
    split: Annotated[Split, BeforeValidator(_a_split)] = Split.model_construct()
    description: Text = ""
    when: Annotated[Callable[..., Any], _taking("session")] | None = None
    derive: dict[Name, Annotated[Callable[..., Any], _taking("sample")]] = {}
    on_sample: Annotated[Callable[..., Any], _taking("ctx", "sample")] | None = None
    sample_size: Annotated[Count, Field(ge=30)] = SAMPLE_SIZE

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            variants: Mapping[str, Variant],
            split: Split = ...,
            description: str = "",
            when: Callable[[NewSession], Any] | None = None,
            derive: Mapping[str, Callable[[Sample], Any]] = ...,
            on_sample: Callable[[Any, Sample], Any] | None = None,
            sample_size: int = SAMPLE_SIZE,
        ) -> None: ...

    @model_validator(mode="after")
    def _check_variants(self) -> Self:
        if len(self.variants) < 2:
            raise ValueError('variants: give at least two, the first such as "control": Variant()')
        weights = self.split.weights
        if weights is None:
            return self
        for name in weights:
            if name not in self.variants:
                raise ValueError(f"weights: {name!r} is not a variant; {hint(name, self.variants)}")
        if missing := [name for name in self.variants if name not in weights]:
            raise ValueError(f"weights: give one for {', '.join(missing)} too")
        if not any(weights.values()):
            raise ValueError("weights: at least one must be above 0; holdout=1 enrols nobody")
        return self

    @property
    def shares(self) -> dict[str, float]:
        """Each variant's share of those who enrol."""
        weights = self.split.weights or dict.fromkeys(self.variants, 1.0)
        return {name: weights[name] / sum(weights.values()) for name in self.variants}

    @property
    def takes_over(self) -> set[str]:
        """What no other experiment can vary in the same session."""
        variants = self.variants.values()
        return {"model" for each in variants if each.model} | {
            "instructions" for each in variants if each.replace_instructions
        }

    def draw(self, seed: str) -> str | None:
        """The same variant for the same seed, on any node. None for the holdout."""
        digest = hashlib.sha256(seed.encode("utf-8", "replace")).digest()
        # Two numbers, so that a change of the holdout moves nobody between variants.
        entry, place = (int.from_bytes(digest[n : n + 6]) / 2**48 for n in (0, 6))
        if entry < self.split.holdout:
            return None
        ends = list(accumulate(self.shares.values()))
        return list(self.variants)[bisect_right(ends, place * ends[-1])]

    def describe(self) -> dict[str, Any]:
        return {
            "description": self.description,
            "by": self.split.by,
            "holdout": self.split.holdout,
            "conditional": self.when is not None,
            "sampleSize": self.sample_size,
            "metrics": list(self.derive),
            "variants": [
                {
                    "name": name,
                    "share": self.shares[name],
                    "instructions": each.instructions,
                    "replaceInstructions": each.replace_instructions,
                    "model": each.model and each.model.id,
                }
                for name, each in self.variants.items()
            ],
        }
