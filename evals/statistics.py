"""Confidence intervals for rates and means, and whether a difference is more than noise.

Every interval is two-sided. A difference is always the second argument minus the first.
"""

import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Interval:
    """`low` and `high` are None when there is too little data to bound the estimate."""

    estimate: float
    low: float | None = None
    high: float | None = None

    @property
    def within_noise(self) -> bool:
        """For a difference: whether it may well be zero."""
        return self.low is None or self.high is None or self.low <= 0 <= self.high


@dataclass(frozen=True)
class SampleStats:
    """All that an interval needs to know of some numbers, so a database can supply it."""

    count: int
    mean: float
    variance: float  # Of the sample: divided by count - 1.

    @classmethod
    def of(cls, values: "Iterable[float] | Self") -> Self:
        if isinstance(values, SampleStats):
            return cls(values.count, values.mean, values.variance)
        numbers = [float(value) for value in values]
        if not numbers or not all(map(math.isfinite, numbers)):
            raise ValueError("A mean needs at least one number, and only finite ones.")
        # These two are exact, so equal numbers have no variance and equal samples no difference.
        spread = statistics.variance(numbers) if len(numbers) > 1 else 0.0
        return cls(len(numbers), statistics.mean(numbers), spread)


def rate(successes: float, trials: float, *, confidence: float = CONFIDENCE) -> Interval:
    """Wilson's score interval, which holds for few trials and for rates of 0 and 1."""
    low, high = _wilson(successes, trials, confidence, correction=0)
    return Interval(successes / trials, low, high)


def rate_difference(
    before: tuple[float, float], after: tuple[float, float], *, confidence: float = CONFIDENCE
) -> Interval:
    """Newcombe's interval for two independent (successes, trials), corrected for continuity.

    Without the correction, two passes against two failures would count as a real difference,
    which a fair coin gives one time in eight.
    """
    old_low, old_high = _wilson(*before, confidence, correction=0.5)
    new_low, new_high = _wilson(*after, confidence, correction=0.5)
    old, new = before[0] / before[1], after[0] / after[1]
    down = math.hypot(new - new_low, old_high - old)
    up = math.hypot(new_high - new, old - old_low)
    return Interval(new - old, max(-1.0, new - old - down), min(1.0, new - old + up))


def mean(values: Iterable[float] | SampleStats, *, confidence: float = CONFIDENCE) -> Interval:
    """Student's interval. One number alone has no bounds."""
    sample = SampleStats.of(values)
    if sample.count < 2:
        return Interval(sample.mean)
    reach = student_t(sample.count - 1, confidence) * math.sqrt(sample.variance / sample.count)
    return Interval(sample.mean, sample.mean - reach, sample.mean + reach)


def mean_difference(
    before: Iterable[float] | SampleStats,
    after: Iterable[float] | SampleStats,
    *,
    confidence: float = CONFIDENCE,
) -> Interval:
    """Welch's interval for two independent samples. It needs two numbers on each side.

    If neither side varies at all, the interval is the difference itself.
    """
    old, new = SampleStats.of(before), SampleStats.of(after)
    change = new.mean - old.mean
    if min(old.count, new.count) < 2:
        return Interval(change)
    variance = old.variance / old.count + new.variance / new.count
    if not variance:
        return Interval(change, change, change)
    share = old.variance / old.count / variance
    freedom = 1 / (share**2 / (old.count - 1) + (1 - share) ** 2 / (new.count - 1))
    reach = student_t(freedom, confidence) * math.sqrt(variance)
    return Interval(change, change - reach, change + reach)


def student_t(freedom: float, confidence: float = CONFIDENCE) -> float:
    """The t for which -t..t holds `confidence` of Student's distribution. `freedom` is >= 1."""
    z = _normal(confidence)
    if freedom > 1000:  # Abramowitz and Stegun 26.7.5.
        return z + (z**3 + z) / 4 / freedom + (5 * z**5 + 16 * z**3 + 3 * z) / 96 / freedom**2
    # With t = sqrt(freedom) * tan(angle), the density is a power of cos(angle) on a finite range.
    # It only falls, so Newton's steps climb to the answer and never pass it.
    scale = 2 * math.exp(math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2))
    scale /= math.sqrt(math.pi)
    angle = held = 0.0
    for _ in range(100):
        step = (confidence - held) / (scale * math.cos(angle) ** (freedom - 1))
        if step < 1e-12:
            break
        held += scale * _cosine_area(angle, step, freedom - 1)
        angle += step
    return math.sqrt(freedom) * math.tan(angle)


def _cosine_area(start: float, width: float, power: float, slices: int = 64) -> float:
    """Simpson's rule."""
    heights = [math.pow(math.cos(start + width * n / slices), power) for n in range(slices + 1)]
    inner = 4 * math.fsum(heights[1::2]) + 2 * math.fsum(heights[2:-1:2])
    return (heights[0] + inner + heights[-1]) * width / slices / 3


def _wilson(
    successes: float, trials: float, confidence: float, correction: float
) -> tuple[float, float]:
    if trials < 1 or not 0 <= successes <= trials:
        raise ValueError(f"{successes} out of {trials} is not a rate.")
    z = _normal(confidence)

    def bound(count: float, sign: int) -> float:
        reach = z * math.sqrt(count * (trials - count) / trials + z * z / 4)
        return (count + z * z / 2 + sign * reach) / (trials + z * z)

    return (
        bound(successes - correction, -1) if successes > correction else 0.0,
        bound(successes + correction, 1) if successes + correction < trials else 1.0,
    )


def _normal(confidence: float) -> float:
    if not 0 < confidence < 1:
        raise ValueError(f"A confidence lies between 0 and 1, such as 0.95, not {confidence}.")
    return statistics.NormalDist().inv_cdf((1 + confidence) / 2)
