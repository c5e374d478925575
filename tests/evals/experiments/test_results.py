"""The verdicts, from rows put straight into the database."""

import json
from datetime import timedelta

import pytest
from django.utils import timezone

from agentserve import Experiment, Variant
from agentserve.deployments.models import Deployment
from agentserve.loader import load
from evals import statistics
from evals.experiments import enrollment, results, samples, variant_totals
from evals.experiments.models import Enrolment, Metric
from sessions.ids import new_id
from sessions.log.transaction import Log
from sessions.models import Feedback, Session
from tests.console.admin.conftest import admin_client  # noqa: F401
from tests.console.admin.rows import add_session
from tests.console.admin.staff import words
from tests.deployments.test_form import write
from tests.evals.experiments.test_files import source
from tests.evals.experiments.test_statistics import FIRST, SECOND

pytestmark = pytest.mark.django_db

EXPERIMENT = Experiment(
    variants={"control": Variant(), "short": Variant()}, derive={"score": len}, sample_size=30
)


def add(variant, count=1, **fields):
    ids = [new_id("ses") for _ in range(count)]
    Session.objects.bulk_create(Session(id=each, key=each, agent="shop") for each in ids)
    fields = {"agent": "shop", "experiment": "concise", "turns": 1, "priced": 1} | fields
    return Enrolment.objects.bulk_create(
        Enrolment(**{"session_id": each, "unit": each, "variant": variant} | fields) for each in ids
    )


def figures(title):
    compared = results.compare(variant_totals.totals_by_variant("shop", "concise"), EXPERIMENT)
    return next(each.figures for each in compared.measures if each.title == title)


def test_the_databases_sums_give_the_published_intervals():
    for variant, values in {"control": SECOND, "short": FIRST}.items():
        for enrolment, value in zip(add(variant, 10), values, strict=True):
            samples._add(enrolment, "turn", {"score": value}, None)
    add("control", 81 - 10)
    Enrolment.objects.update(failures=1)
    add("control", 263 - 81)

    arms = variant_totals.totals_by_variant("shop", "concise")
    welch = statistics.mean_difference(*(arms[each].derived["score"] for each in sorted(arms)))
    failed = figures("Failure rate")[0].interval
    assert (welch.low, welch.high) == pytest.approx((-3.3654832, 0.2054832), abs=1e-7)
    assert (failed.low, failed.high) == pytest.approx((0.2553, 0.3662), abs=5e-5)


def test_no_winner_until_both_sides_have_enough():
    add("control", 30, failures=1)
    add("short", 29)
    add("short", turns=0, priced=0)
    assert figures("Failure rate")[1].verdict == "too little data"

    add("short")
    assert figures("Failure rate")[1].verdict == "better"


def test_ratings_are_compared_with_each_session_counting_once(admin_client):  # noqa: F811
    def rate(enrolments, rating, turns=1):
        Feedback.objects.bulk_create(
            Feedback(session_id=each.session_id, agent="shop", turn_uid=str(n), rating=rating)
            for each in enrolments
            for n in range(turns)
        )

    add("control", 10)
    rate(add("control", 30), "down")
    rate(add("short", 39), "up")
    rate(add("short"), "down", turns=50)

    control, short = figures("Rated up")
    assert (control.count, control.interval.estimate) == (30, 0)
    assert (short.count, short.interval.estimate, short.verdict) == (40, 39 / 40, "better")
    page = words(admin_client.get("/admin/experiments/shop/concise/"))
    assert "short removed 40 40 0 39 50" in page
    assert "Rated up 39 Rated down 80 Share rated up 33%" in words(admin_client.get("/admin/"))


def test_one_long_session_and_one_busy_caller_each_count_once():
    add("control", 40)
    add("short", 38)
    add("short", turns=500, failures=500)
    add("short", 200, unit="user:busy", failures=1)

    short = figures("Failure rate")[1]
    assert (short.count, short.interval.estimate, short.verdict) == (40, 0.05, "within noise")


def test_a_difference_must_stand_out_among_all_the_comparisons():
    for variant, failures in {"control": 20, "short": 36}.items():
        add(variant, failures, failures=1)
        add(variant, 100 - failures)

    assert not statistics.rate_difference((20, 100), (36, 100)).within_noise
    assert figures("Failure rate")[1].verdict == "within noise"


def test_an_unknown_price_is_not_a_saving_and_equal_costs_do_not_differ():
    add("control", 31, cost_usd=0.1)
    add("short", 97, cost_usd=0.1)
    assert figures("Cost per turn")[1].verdict == "within noise"

    add("short", 2, priced=0)
    short = figures("Cost per turn")[1]
    assert (short.verdict, short.interval, short.difference) == ("price unknown", None, None)


def test_a_repeated_sample_counts_once_and_may_fill_a_gap():
    [enrolment] = add("short")
    samples._add(enrolment, "first", {"score": 3.0}, None)
    stored = samples._add(enrolment, "first", {"score": 9.0, "polite": True}, None)
    samples._add(enrolment, "second", {"score": 4.0, "polite": None}, None)

    assert stored == {"score": 3, "polite": True}
    rows = Metric.objects.order_by("name").values_list("name", "turns", "total", "numbers")
    assert list(rows) == [("polite", 1, 1, 0), ("score", 2, 7, 2)]


def test_a_session_joins_only_the_first_experiment_on_the_model(tmp_path):
    models = source('variants={"a": Variant(), "b": Variant(model="chat:small")}')
    files = {"instructions.md": "Hi.", "ab/a.py": models, "ab/b.py": models, "ab/c.py": source()}
    project = load(write(tmp_path, {f"agent/{name}": text for name, text in files.items()}), "shop")

    def joined(eligible):
        log = Log(add_session().id, "shop", "http", "someone", False, None, "key")
        enrollment.enrol(log, project, eligible)
        return list(json.loads(log.abs))

    assert (joined("abc"), joined("bc")) == (["a", "c"], ["b", "c"])


def test_a_deleted_agent_leaves_no_results_to_a_namesake():
    add("short")
    Deployment.objects.create(slug="shop").delete()

    assert variant_totals.enrolled() == {}


def test_the_page_names_what_differs_in_the_range_chosen(admin_client):  # noqa: F811
    old = timezone.now() - timedelta(days=2)
    for variant, milliseconds in {"control": 2000, "a-short": 1500}.items():
        add(variant, 50, run_ms=milliseconds - 100, created_at=old)
        add(variant, 50, run_ms=milliseconds + 100)

    def read(**query):
        return words(admin_client.get("/admin/experiments/shop/concise/", query))

    assert "Time per turn: a-short is better than control." in read()
    assert "a-short n = 100 1.50 s 1.48 s to 1.52 s \N{MINUS SIGN}500 ms" in read()
    assert "Too little data" in read(range="24h") and "better" not in read(range="24h")
