import json
import os
import time
from pathlib import Path

from agentserve import Experiment, Variant, by_session

FOLDER = Path(os.environ["SHOP_DIR"])


def condition(session):
    if session.message == "break when":
        raise SystemExit("no verdict")
    return session.message != "leave me out"


async def words(sample):
    if sample.message == "break derive" and not (FOLDER / "gate-mended").exists():
        return "many"
    return None if sample.failure else len(sample.reply.split())


def note(ctx, sample):
    fields = ("variant", "message", "reply", "failure", "tool_calls", "input_tokens", "metrics")
    entry = {name: getattr(sample, name) for name in fields}
    with (FOLDER / "ledger").open("a") as ledger:
        ledger.write(json.dumps({"about": ctx.session.id, **entry}) + "\n")
    if sample.message == "stumble" and ctx.delivery.attempt == 1:
        raise OSError("the warehouse is down")
    while sample.message == "hang" and ctx.delivery.attempt == 1:
        time.sleep(1)


experiment = Experiment(
    description="Are <b>short</b> answers enough?",
    variants={
        "control": Variant(),
        "short": Variant(instructions="One paragraph at most.", model="openai:gpt-4o-mini"),
    },
    split=by_session(weights={"control": 0, "short": 1}),
    when=condition,
    derive={"words": words, "used_tool": lambda sample: bool(sample.tool_calls)},
    on_sample=note,
)
