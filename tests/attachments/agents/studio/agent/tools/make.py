import tempfile
from pathlib import Path

from pydantic import BaseModel

from agentserve import Context, File, tool


class Report(BaseModel):
    title: str
    pages: list[File]


@tool(effect="read")
def make(ctx: Context, kind: str, size: int = 0):
    """Make a file."""
    match kind:
        case "temporary":
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "totals.csv").write_text("a,b\n1,2\n")
                return File(Path(folder, "totals.csv"))
        case "mixed":
            return ["Done.", File(b"one", "one.txt"), File(b"two", "two.txt", private=True)]
        case "model":
            return Report(title="March", pages=[File(b"page", "page.txt")])
        case "secret":
            return File(f"key={ctx.secrets['STUDIO_KEY']}".encode(), "settings.txt")
    return File(bytes(range(256)) * (size // 256), "large.bin")
