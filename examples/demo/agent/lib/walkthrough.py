"""Has the sandbox start the app and take a browser through some steps."""

import base64
import json
import shlex
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from agentserve import Context, ToolError

from .animation import SIZE
from .apps import APPS, CHROMIUM, SAMPLE, checkout_name

SANDBOXED = Path(__file__).with_name("sandboxed")
MAX_PAGE_CHARS = 4000


class Step(BaseModel):
    action: Literal["open", "click", "fill", "see"]
    target: str = Field(
        min_length=1,
        max_length=200,
        description="For open, a path such as /cart. For click and fill, a control's label. "
        "For see, text that must appear.",
    )
    value: str = Field("", max_length=200, description="For fill, the text or the option.")
    caption: str = Field(max_length=80, description="Shown to the viewer during this step.")


class Result(BaseModel):
    """The pull request's code could have written it, so it is checked."""

    frames: list[str] = Field([], max_length=24)
    page: str = ""
    error: str = ""


async def walk(ctx: Context, steps: list[Step]) -> tuple[list[bytes], str]:
    """Return the screenshots, and a description of the last page."""
    if steps[0].action != "open":
        raise ToolError("The first step must be open.")
    for step in steps:
        if step.action == "open" and not step.target.startswith("/"):
            raise ToolError(f"open takes a path of the app, such as /cart, not {step.target!r}.")
    repository = ctx.state.get("repository", SAMPLE).lower()
    checkout = await ctx.checkout(checkout_name(repository))
    job = {
        "folder": str(checkout.path.resolve().relative_to(ctx.workspace.resolve())),
        "start": APPS[repository].start,
        "chromium": CHROMIUM,
        "size": SIZE,
        "script": (SANDBOXED / "page.js").read_text("utf-8"),
        "steps": [step.model_dump() for step in steps],
    }
    # -I keeps the checkout's own modules from being imported.
    command = f"python3 -I -c {shlex.quote((SANDBOXED / 'recorder.py').read_text('utf-8'))}"
    done = await ctx.shell(command, input=json.dumps(job))
    if done.status == 127:
        raise ToolError("The recorder needs python3 in /usr/bin or /usr/local/bin. Install it.")
    if done.status:
        raise ToolError(f"The recorder failed.\n{done.errors[-MAX_PAGE_CHARS:]}")
    result = Result.model_validate_json(done.output)
    page = result.page[:MAX_PAGE_CHARS]
    if result.error:
        raise ToolError(f"{result.error[:MAX_PAGE_CHARS]}\n{page}".strip())
    return [base64.b64decode(frame) for frame in result.frames], page
