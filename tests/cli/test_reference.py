from pathlib import Path

from agentserve.cli.reference.commands import MARKER, render


def test_the_reference_in_the_docs_is_current():
    page = (Path(__file__).parents[2] / "docs/reference/cli.md").read_text(encoding="utf-8")
    assert page.partition(MARKER)[2] == render(), MARKER
