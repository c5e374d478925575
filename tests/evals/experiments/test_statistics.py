import math

import pytest

from evals.statistics import (
    Interval,
    SampleStats,
    mean,
    mean_difference,
    rate,
    rate_difference,
    student_t,
)

# Hours of extra sleep under two drugs: Cushny and Peebles (1905), as in Student (1908).
FIRST = [0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0]
SECOND = [1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4]


def bounds(interval):
    return interval.low, interval.high


@pytest.mark.parametrize(
    ("successes", "trials", "published"),
    [
        (81, 263, (0.2553, 0.3662)),
        (15, 148, (0.0624, 0.1605)),
        (0, 20, (0, 0.1611)),
        (1, 29, (0.0061, 0.1718)),
        (29, 29, (0.8830, 1)),
    ],
)
def test_a_rate(successes, trials, published):
    """Newcombe (1998), Statistics in Medicine 17, 857-872, method 3."""
    assert bounds(rate(successes, trials)) == pytest.approx(published, abs=5e-5)


@pytest.mark.parametrize(
    ("before", "after", "published"),
    [
        ((48, 80), (56, 70), (0.0428, 0.3422)),
        ((3, 10), (9, 10), (0.1013, 0.8387)),
        ((0, 29), (5, 56), (-0.0667, 0.2037)),
        ((0, 20), (10, 10), (0.6014, 1)),
    ],
)
def test_a_difference_of_rates(before, after, published):
    """Newcombe (1998), Statistics in Medicine 17, 873-890, method 11."""
    assert bounds(rate_difference(before, after)) == pytest.approx(published, abs=5e-5)
    assert rate_difference(after, before).within_noise == (published[0] < 0)


@pytest.mark.parametrize("trials", [1, 2, 3, 5, 10, 30])
def test_two_fair_coins_differ_at_most_one_time_in_twenty(trials):
    outcomes = range(trials + 1)
    ways = sum(
        math.comb(trials, first) * math.comb(trials, second)
        for first in outcomes
        for second in outcomes
        if not rate_difference((first, trials), (second, trials)).within_noise
    )
    assert ways / 4**trials <= 0.05


def test_a_mean_and_a_difference_of_means():
    """What R's t.test prints for its data set `sleep`."""
    paired = mean(first - second for first, second in zip(FIRST, SECOND, strict=True))
    welch = mean_difference(SECOND, SampleStats.of(FIRST))

    assert bounds(paired) == pytest.approx((-2.4598858, -0.7001142), abs=1e-7)
    assert bounds(welch) == pytest.approx((-3.3654832, 0.2054832), abs=1e-7)
    assert welch.estimate == pytest.approx(-1.58) and welch.within_noise
    assert not mean_difference(SECOND, FIRST, confidence=0.9).within_noise


@pytest.mark.parametrize(
    ("freedom", "at_95", "at_99"),
    [(1, 12.706, 63.657), (2, 4.303, 9.925), (5, 2.571, 4.032), (100, 1.984, 2.626)]
    + [(freedom, 1.962, 2.581) for freedom in (1000, 1001)]
    + [(10**9, 1.960, 2.576)],
)
def test_the_table_of_students_t(freedom, at_95, at_99):
    assert student_t(freedom) == pytest.approx(at_95, abs=5e-4)
    assert student_t(freedom, 0.99) == pytest.approx(at_99, abs=5e-4)


def test_one_number_proves_nothing_and_equal_numbers_do_not_differ():
    assert mean([3]) == Interval(3, None, None)
    assert mean_difference([1], [900, 901]).within_noise
    assert mean_difference([0.1] * 3, [0.1] * 7).within_noise
    assert not mean_difference([1, 1, 1], [2, 2, 2]).within_noise


@pytest.mark.parametrize(
    "compute",
    [
        lambda: rate(0, 0),
        lambda: rate(3, 2),
        lambda: rate(1, 2, confidence=95),
        lambda: mean([]),
        lambda: mean([1, math.nan]),
    ],
)
def test_nonsense_is_refused(compute):
    with pytest.raises(ValueError):
        compute()
