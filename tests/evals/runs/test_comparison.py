import pytest

from agentserve.cli.evals.compare import compare as command
from agentserve.cli.terminal import UsageError
from evals.runs import comparison_text
from evals.runs.comparison import compare
from tests.evals.runs.agents import made


@pytest.mark.parametrize(
    ("before", "after", "verdict", "regressed"),
    [
        ("+", "+", "same", False),
        ("+", "-", "broke", True),
        ("-", "+", "fixed", False),
        ("+++", "++-", "noise", False),
        ("+" * 10, "+" * 8 + "--", "noise", False),
        ("+" * 20, "+" * 10 + "-" * 10, "worse", True),
        ("+" * 5 + "-" * 15, "+" * 19 + "-", "better", False),
        ("+-", "++--", "same", False),
    ],
)
def test_a_change_in_passes_is_told_from_noise(before, after, verdict, regressed):
    found = compare(made({"a": before}), made({"a": after}))
    assert (found.cases[0].verdict, found.regressed) == (verdict, regressed)
    assert found.cases[0].pass_rate.within_noise == (verdict not in ("better", "worse"))


def test_small_falls_in_many_cases_are_a_regression_together():
    found = compare(
        made(dict.fromkeys("abcdefghij", "++++")), made(dict.fromkeys("abcdefghij", "+++-"))
    )
    assert {case.verdict for case in found.cases} == {"noise"}
    assert (found.regressed, found.regressions, found.overall.verdict) == (True, [], "worse")
    assert "no single case" in comparison_text.headline(found)


def test_strict_counts_a_fall_that_may_be_noise():
    assert compare(made({"a": "+++"}), made({"a": "++-"}), strict=True).regressions == ["a"]


def test_time_has_welchs_interval_and_an_unknown_price_stays_unknown():
    before = made({"a": "+++"}, duration_ms=[100, 110, 120], cost_usd=[0.1, None, 0.1])
    slower = compare(before, made({"a": "+++"}, duration_ms=[200, 210, 220])).cases[0]
    time = slower.measures["durationMs"]
    # Each variance is 100, so the error is sqrt(200 / 3), and t with 4 degrees is 2.7764.
    assert (time.low, time.high) == pytest.approx((77.33, 122.67), abs=0.01)
    assert comparison_text.cells(slower) == ["0", "110 ms → 210 ms", "0", "unknown"]
    alike = compare(before, made({"a": "+++"}, duration_ms=[100, 115, 130])).cases[0]
    assert comparison_text.cells(alike)[1] == "110 ms → 115 ms ~"


def test_cases_that_only_one_run_has_are_named_and_not_judged():
    found = compare(made({"a": "+", "gone": "+"}), made({"a": "+", "new": "-"}))
    assert (found.only_before, found.only_after, found.regressed) == (["gone"], ["new"], False)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_saved_results_compare_with_no_server(tmp_path, capsys, encoding):
    file = tmp_path / "run.json"
    text = made({"a": "+"}).model_dump_json(indent=2).replace("\n", "\r\n")
    file.write_bytes(text.encode(encoding))
    command(str(file), str(file))
    assert "every case passes as often as before" in capsys.readouterr().out


@pytest.mark.parametrize("content", ["", "[1]", '{"ok": true}', "[" * 100_000], ids=len)
def test_a_file_that_is_no_result_is_wrong_usage(tmp_path, content):
    (file := tmp_path / "run.json").write_text(content)
    with pytest.raises(UsageError, match="is not what `agentserve eval --json` prints"):
        command(str(file), str(file))
