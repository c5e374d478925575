"""Joins screenshots into a GIF, which a comment plays by itself."""

from io import BytesIO

from PIL import Image

from agentserve import ToolError

NAME = "walkthrough.gif"
SIZE = (1024, 640)
MAX_BYTES = 10_000_000
_FRAME_MS, _LAST_FRAME_MS = 1400, 3500


def gif_of(screenshots: list[bytes]) -> bytes:
    first, *rest = map(_frame, screenshots)
    durations, gif = [*[_FRAME_MS] * len(rest), _LAST_FRAME_MS], BytesIO()
    first.save(gif, "GIF", save_all=True, append_images=rest, duration=durations, loop=0)
    if gif.tell() > MAX_BYTES:
        raise ToolError(f"The recording has over {MAX_BYTES:,} bytes. Use fewer steps.")
    return gif.getvalue()


def _frame(screenshot: bytes) -> Image.Image:
    """It comes from where the pull request's code ran, so only one format and size is decoded."""
    image = Image.open(BytesIO(screenshot), formats=["PNG"])
    if image.size != SIZE:
        raise ToolError("A screenshot does not have the size of the browser's window.")
    return image.convert("RGB")
