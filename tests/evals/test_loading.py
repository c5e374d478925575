import json
import sys

import pytest

from agentserve import read_fixture
from agentserve.loader import LoadError
from agentserve.loader.evals.suite import load_evals
from agentserve.sdk.evals.fixtures import FixtureError
from tests.evals.instructed_model import write

ROWS = [{"id": "a", "ask": "Zürich, or; no?"}, {"id": "b", "ask": 'Say "no"\ntwice'}]
CSV = 'id,ask\na,"Zürich, or; no?"\nb,"Say ""no""\ntwice"\n'
SEMICOLONS = 'id;ask\r\na;"Zürich, or; no?"\r\nb;"Say ""no""\r\ntwice"\r\n'
YAML = '- id: a\n  ask: Zürich, or; no?\n- id: b\n  ask: |-\n    Say "no"\n    twice\n'


def problems(root, files):
    with pytest.raises(LoadError) as raised, load_evals(write(root, files)):
        pass
    return str(raised.value)


def test_ids_follow_paths_and_filters_select_by_whole_parts(tmp_path, monkeypatch):
    files = {
        "evals/weather.py": """
            @case(tags=["smoke"])
            def paris(t): ...
            @case(tags="slow")
            def test(t): ...
        """,
        "evals/weather-alerts/index.py": """
            from ...agent.lib.places import COUNT
            from ..weather import paris
            from .._shared import make
            @case(rows=range(COUNT), tags=["smoke"])
            def test(t, row): ...
            make()
        """,
        "evals/_shared.py": "def make(): case(id='made here')(lambda t: None)",
        "evals/__init__.py": "",
        "evals/rows.py": "@case(rows='fixtures/rows.csv')\ndef asks(t, row): ...",
        "fixtures/rows.csv": CSV,
        "agent/lib/places.py": "COUNT = 10",
    }
    monkeypatch.chdir(tmp_path)
    modules, path = set(sys.modules), list(sys.path)
    with load_evals(write(tmp_path / "project", files)) as suite:

        def ids(*args):
            return [case.id for case in suite.select(*args)]

        alerts = [f"weather-alerts/{n}" for n in range(1, 11)]
        rows, weather = ["rows/asks/a", "rows/asks/b"], ["weather", "weather/paris"]
        assert ids() == [*rows, *weather, *alerts, "weather-alerts/made-here"]
        assert ids(["weather"]) == weather
        assert ids(["weather/paris", "rows/"]) == [*rows, "weather/paris"]
        assert ids([], ["slow", "smoke"]) == [*weather, *alerts]
        assert ids(["weather"], ["smoke"]) == ["weather/paris"]
        assert ids(["weath"]) == ids(["rows"], ["smoke"]) == []
        assert suite.cases[1].arguments == (ROWS[1],)
    assert sys.path == path
    assert not [name for name in set(sys.modules) - modules if name.startswith("_agentserve")]
    assert not list(tmp_path.rglob("__pycache__"))


def test_every_problem_is_reported_with_its_place(tmp_path):
    found = problems(
        tmp_path,
        {
            "evals/a.py": "@case\ndef twice(t): ...\n@case\ndef twice(t): ...",
            "evals/b.py": "def test(t): ...",
            "evals/c.py": "@case(tag=['x'])\ndef test(t): ...",
            "evals/d.py": "@case(rows='fixtures/row.csv')\ndef test(t, row): ...",
            "evals/e.py": "@case(rows=[1])\ndef test(t): ...",
            "evals/f.py": "@case(rows=[])\ndef test(t, row): ...",
            "evals/g.py": "def f(t):\n    assert (t.reply, 'why')",
            "evals/h.py": "from agent.lib import x",
            "evals/i.py": "@case(rows=[{'id': '..'}])\ndef test(t, row): ...",
            "evals/config.toml": "timeout = 5\nconcurrency = 201\nreplay_ignore = ['(']",
            "fixtures/rows.csv": CSV,
        },
    )
    for expected in (
        "evals/a.py:6: the id a/twice is taken by evals/a.py:4",
        "evals/b.py:4: `test` needs @case",
        "evals/c.py:4: tag: unknown field; did you mean 'tags'?",
        "did you mean 'fixtures/rows.csv'?",
        "evals/e.py:4: TypeError: test must take (t: Trial, row)",
        "rows has no rows",
        "evals/g.py:5: SyntaxError: this assert is always true",
        "import the project's own files relatively",
        "'..' cannot be an id",
        "evals/config.toml:1: timeout: unknown field; did you mean 'timeout_ms'?",
        "evals/config.toml:2: concurrency: Input should be less than or equal to 200",
        "evals/config.toml:3: replay_ignore.0: '(' is not a regular expression",
    ):
        assert expected in found


def test_settings_saved_on_windows_read_the_same(tmp_path):
    config = '\ufeffconcurrency = 200\r\ntimeout_ms = 5\r\njudge_model = "chat:big"\r\n'.encode()
    with load_evals(write(tmp_path, {"evals/config.toml": config})) as suite:
        found = suite.config
    assert (found.concurrency, found.timeout_ms, found.judge_model.id) == (200, 5, "chat:big")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", CSV),
        ("a.CSV", SEMICOLONS),
        ("a.csv", "sep=;\r\n" + SEMICOLONS),
        ("a.csv", '\n,,\nid , ask,\na, "Zürich, or; no?",\n,,\nb,"Say ""no""\ntwice",\n\n'),
        ("a.tsv", 'id\task\ra\tZürich, or; no?\rb\t"Say ""no""\ntwice"'),
        ("a.csv", '"id" ,"ask"\t\n"a" , "Zürich, or; no?" \nb,"Say ""no""\ntwice"\xa0'),
        ("a.tsv", '"id" \t"ask"\na\t"Zürich, or; no?" \nb\t"Say ""no""\ntwice" '),
        ("a.json", json.dumps(ROWS, ensure_ascii=False)),
        ("a.jsonl", "".join(json.dumps(row) + "\r\n\r\n" for row in ROWS)),
        ("a.yaml", YAML.replace("\n", "\r\n")),
    ],
)
def test_a_fixture_reads_the_same_however_it_was_saved(tmp_path, name, text, encoding):
    assert read_fixture(write(tmp_path, {name: text.encode(encoding)}) / name) == ROWS


@pytest.mark.parametrize("last", ["total,What is the total?,3", "sum,4,9"])
def test_a_case_that_is_only_called_total_is_kept(tmp_path, last):
    write(tmp_path, {"a.csv": f"id,ask,answer\na,1,1\nb,2,2\n{last}"})
    assert ",".join(read_fixture(tmp_path / "a.csv")[2].values()) == last


def test_spaces_inside_a_quoted_cell_are_kept(tmp_path):
    write(tmp_path, {"a.csv": 'id,ask\na,"say ""x"" ,""y"" , z" \n'})
    assert read_fixture(tmp_path / "a.csv") == [{"id": "a", "ask": 'say "x" ,"y" , z'}]


def test_yaml_keeps_text_that_only_looks_like_something_else(tmp_path):
    write(tmp_path, {"a.yml": "[no, 012, 1:30, 2026-01-31, true, 12, -1.5, null]"})
    expected = ["no", "012", "1:30", "2026-01-31", True, 12, -1.5, None]
    assert read_fixture(tmp_path / "a.yml") == expected


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", CSV.encode("cp1252"), "line 2 is not UTF-8 text; save it .* UTF-8"),
        ("a.csv", "Our cases\n" + CSV, "line 2 has 'ask' in a column that line 1 does not name"),
        ("a.csv", "Our cases\n" + SEMICOLONS, "line 2 has 'ask' in a column that line 1 does not"),
        ("a.csv", "id,ask\na,one, two\n", "line 2 has 'two'"),
        ("a.csv", 'id,ask\na,"open\nb,c\n', "line 2 has a quote that is not closed"),
        ("a.csv", 'id,ask\na,"one" two\n', "line 2 has a quote that is not closed"),
        ("a.csv", "id,ask,cents\na,x,1\nb,y,2\nTotal,,3\n", "line 4 is a row of totals"),
        ("a.csv", "id;euros\na;1,5\nb;1.000,25\nSumme;1.001,75\n", "line 4 is a row of totals"),
        ("a.csv", "id,id\n1,2\n", "'id' is there twice"),
        ("a.jsonl", "{}\n\n{]\n", "line 3 is not JSON"),
        ("a.json", '{"a": 1, "a": 2}', "'a' is there twice"),
        ("a.yaml", "- a: 1\n  a: 2\n", "'a' is there twice"),
        ("a.yaml", "a: 1\nb: c: d\n", "line 2 is not YAML"),
        ("a.yaml", "a:\xa01\nb: 2\n", "line 1 has a no-break space"),
        ("a.xlsx", b"PK", "export it as CSV"),
    ],
)
def test_a_fixture_that_cannot_be_read_names_the_cause(tmp_path, name, content, cause):
    with pytest.raises(FixtureError, match=f"{name}: .*{cause}"):
        read_fixture(write(tmp_path, {name: content}) / name)
