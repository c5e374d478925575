"""A template's evals fail when its instructions or one of its tools is broken.

A replay fails on any change in what the model is sent. So every template is checked for having
sent all its instructions, and a real result of each tool. Some are then really broken and run.
"""

import ast
import json
import re
import shutil

import pytest

from tests.cli.shell import agentserve, printed
from tests.examples.record import EXAMPLES, RECORDINGS

TEMPLATES = sorted(path.parent for path in EXAMPLES.glob("*/README.md"))
by_name = pytest.mark.parametrize("template", TEMPLATES, ids=lambda path: path.name)


def requests_in(folder):
    """Each recorded request, with the source of the file that has its case."""
    for path in folder.glob(f"**/{RECORDINGS}/**/*.json"):
        evals = next(parent for parent in path.parents if parent.name == "recordings").parent
        case = evals / path.relative_to(evals / "recordings").with_suffix("")
        files = (each.with_suffix(".py") for each in (case, *case.parents))
        source = next(file for file in files if file.exists()).read_text()
        yield from ((sent, source) for sent in _sent(json.loads(path.read_text())))


def _sent(part):
    """A subagent's requests lie inside those of its parent."""
    if isinstance(part, dict):
        for name, value in part.items():
            yield from [value] if name == "sent" else _sent(value)
    elif isinstance(part, list):
        for each in part:
            yield from _sent(each)


def function_of(tool):
    return next(node for node in ast.parse(tool.read_text()).body if _is_tool(node))


def _is_tool(node):
    return any(ast.unparse(each).startswith("tool") for each in getattr(node, "decorator_list", ()))


@by_name
def test_the_readme_says_which_model_made_the_recordings(template):
    text = "".join(path.read_text() for path in template.glob(f"**/{RECORDINGS}/**/*.json"))
    readme = " ".join((template / "README.md").read_text().split())
    scripted = {"scripted" in model for model in re.findall(r'"model": "([^"]+)"', text)}
    assert scripted
    assert (True in scripted) == ("scripted" in readme)
    assert False not in scripted or "local model" in readme


@by_name
def test_all_instructions_are_in_a_recording(template):
    sent = {
        line for request, _ in requests_in(template) for line in request.get("instructions", ())
    }
    files = [*template.glob("**/instructions.md"), *template.glob("**/instructions/*.md")]
    assert files
    for file in files:
        assert set(file.read_text().strip().splitlines()) <= sent, file


@by_name
def test_each_tool_really_runs_in_some_case(template):
    results = [
        (message["tool"], "live=True" in source)
        for request, source in requests_in(template)
        for message in request.get("messages", ())
        if "tool" in message
    ]
    cases = "".join(path.read_text() for path in template.glob("**/evals/**/*.py"))
    for tool in template.glob("**/agent/**/tools/[!_]*.py"):
        options = ast.unparse(function_of(tool).decorator_list[0])
        runs_dry = "effect='read'" in options or "dry_run_safe=True" in options
        answered = any(name == tool.stem and (live or runs_dry) for name, live in results)
        assert answered or f"await {tool.stem}(ctx" in cases, tool


def failure_of(folder, case):
    [result] = printed(agentserve("eval", "run", case, "--replay", "--json", cwd=folder, code=1))[
        "results"
    ]
    return json.dumps(result["attempts"])


@pytest.fixture
def copy_of(tmp_path):
    skipped = shutil.ignore_patterns(".*", "__pycache__")
    return lambda name: shutil.copytree(EXAMPLES / name, tmp_path / name, ignore=skipped)


@pytest.mark.parametrize(
    ("template", "tool", "case"),
    [
        ("demo", "record", "demo/nothing_to_show"),
        ("issue-triager", "set_priority", "jira/triage/outage"),
        ("pr-reviewer", "post_review", "review/posts_once_a_person_agrees"),
        ("weather", "get_weather", "service"),
    ],
)
def test_a_broken_tool_fails_its_case(copy_of, template, tool, case):
    file = (folder := copy_of(template)) / f"agent/tools/{tool}.py"
    lines, docstring = file.read_text().splitlines(), function_of(file).body[0]
    lines.insert(docstring.end_lineno, "    raise ValueError('Broken on purpose')")
    file.write_text("\n".join(lines))
    assert "Broken on purpose" in failure_of(folder, case)


@pytest.mark.parametrize(
    ("template", "changes", "failing"),
    [
        (
            "shop-support",
            [
                ("lib/orders.py", "customer__id=ctx.user.id, ", ""),
                ("tools/refund.py", 'groups=["finance"], ', ""),
                ("tools/refund.py", "if cents > order.refundable_cents", "if False"),
            ],
            {"privacy", "refunds/approved", "refunds/more_than_was_paid"},
        ),
        ("knowledge-base", [("tools/correct.py", "del page.facts[place]", "")], {"pages/corrects"}),
        (
            "knowledge-base",
            [("tools/search_pages.py", ", citable=True", "")],
            {"pages/corrects", "pages/remembers"},
        ),
    ],
)
def test_a_dropped_rule_fails_its_cases_and_no_other(copy_of, template, changes, failing):
    folder = copy_of(template)
    for name, old, new in changes:
        source = (folder / "agent" / name).read_text()
        assert old in source
        (folder / "agent" / name).write_text(source.replace(old, new))
    run = printed(agentserve("eval", "--replay", "--json", cwd=folder, code=1))
    assert {each["id"] for each in run["results"] if not each["ok"]} == failing


@pytest.mark.parametrize(
    ("template", "case"),
    [
        ("demo", "demo/nothing_to_show"),
        ("issue-triager", "jira/triage/outage"),
        ("knowledge-base", "pages/remembers"),
        ("shop-support", "questions/order"),
    ],
)
def test_broken_instructions_fail_a_case(copy_of, template, case):
    ((folder := copy_of(template)) / "agent/instructions.md").write_text("Broken on purpose.")
    assert "+ instructions: Broken on purpose." in failure_of(folder, case)
