import re

from tests.docs.code_blocks import ROOT, spans

PACKAGES = ("agentserve", "sessions", "channels_app", "evals")


def test_each_quoted_message_is_one_that_the_product_has():
    files = [path for package in PACKAGES for path in (ROOT / package).rglob("*.py")]
    source = "".join(path.read_text(encoding="utf-8") for path in files)
    # A long message is written as several literals, one a line.
    source = re.sub(r'"\n +f?"', "", source)
    page = (ROOT / "docs/guides/start/troubleshooting.md").read_text(encoding="utf-8")
    tables = [part for part in page.split("\n\n") if part.startswith("| Message |")]
    cells = [row.split("|")[1] for table in tables for row in table.splitlines()[2:]]
    patterns = [
        ".*".join(re.escape(piece) for piece in message.strip("… ").split("…"))
        for cell in cells
        for message in spans(cell)
    ]

    assert len(patterns) >= len(cells) > 0
    assert [pattern for pattern in patterns if not re.search(pattern, source)] == []
