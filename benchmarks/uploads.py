"""Measures the server's memory, and `/healthz`, while many large uploads arrive at once.

    python -m benchmarks.uploads

It follows each turn to its end, and exits with 1 if the server and its child processes pass
600 MB together, or if an upload, a turn or a health check fails.
"""

import argparse
import asyncio
import io
import json
import random
import sys
import tempfile
import time
from pathlib import Path

import aiohttp
import psutil
from PIL import Image

from agentserve import File, serve
from agentserve.testing import ScriptedModel, say
from benchmarks.compare import usage

_MOST_MB = 600
_HEALTH_SECONDS = 5
# A real model takes its time, during which the server holds the request.
_MODEL_SECONDS = 2


def _photo(size: int) -> File:
    """Noise, which a JPEG of the best quality stores in about two bytes a pixel."""
    side, saved = int((size / 2) ** 0.5), io.BytesIO()
    pixels = Image.frombytes("RGB", (side, side), random.Random(0).randbytes(3 * side * side))
    pixels.save(saved, "JPEG", quality=100)
    return File(saved.getvalue(), "photo.jpg")


def _scan(size: int) -> File:
    saved = io.BytesIO()
    Image.open(io.BytesIO(_photo(size).data)).save(saved, "PDF", quality=100)
    return File(saved.getvalue(), "scan.pdf")


async def _turn(http: aiohttp.ClientSession, file: File, body: bytes | None) -> bool:
    form = aiohttp.FormData({"message": "What is this?"})
    form.add_field("attachments", file.data, filename=file.name)
    async with http.post("/v1/session", data=io.BytesIO(body) if body else form) as reply:
        session_id = (await reply.json())["sessionId"]
    async with http.get(f"/v1/session/{session_id}/stream?until=idle") as reply:
        events = await reply.text()
    return "turn.completed" in events and "file.unreadable" not in events


async def _round(url: str, pid: int, file: File, as_json: bool, count: int) -> bool:
    server, peak, own, slowest = psutil.Process(pid), 0.0, 0.0, 0.0
    message = {"message": "What is this?", "attachments": [file.as_json()]}
    body = json.dumps(message).encode() if as_json else None
    async with aiohttp.ClientSession(url, raise_for_status=True) as http:
        turns = asyncio.gather(*(_turn(http, file, body) for _ in range(count)))
        while not turns.done():
            began = time.perf_counter()
            async with asyncio.timeout(_HEALTH_SECONDS), http.get("/healthz"):
                slowest = max(slowest, time.perf_counter() - began)
            peak = max(peak, usage.footprint(server)["pss_mb"])
            own = max(own, server.memory_full_info().pss / 1e6)
            await asyncio.wait([turns], timeout=0.05)
    answered = sum(turns.result())
    what = f"{count} x {file.size / 1e6:.1f} MB {file.name} as {'JSON' if as_json else 'a form'}"
    memory = f"peak {peak:.0f} MB ({own:.0f} without children)"
    print(f"{what}: {answered} answered, {memory}, /healthz at most {slowest:.2f} s")
    return answered == count and peak < _MOST_MB


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--uploads", type=int, default=20, help="how many arrive at once")
    given = parser.parse_args()
    photo, scan = _photo(10 * 2**20), _scan(10 * 2**20)
    with (
        tempfile.TemporaryDirectory() as name,
        ScriptedModel(respond=lambda _: say("Noise.", delay=_MODEL_SECONDS)) as model,
    ):
        agent = Path(name, "desk", "agent")
        agent.mkdir(parents=True)
        (agent / "instructions.md").write_text("Say what you are sent.")
        env = model.env | {"AGENTSERVE_MODEL": "anthropic:claude-sonnet-4-5"}
        with serve(agent.parent, env=env, mode="single", state_root=Path(name, "state")) as server:
            held = []
            for file, as_json in ((photo, True), (photo, False), (scan, True)):
                held.append(
                    asyncio.run(_round(server.url, server.pid, file, as_json, given.uploads))
                )
                model.reset()
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main())
