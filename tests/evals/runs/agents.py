"""A small agent with evals, for a model that runs whichever tool a message names."""

from datetime import UTC, datetime

from evals.results import Attempt, CaseResult, RunResult
from tests.deployments.operator import INSTRUCTIONS, tool
from tests.servers import eventually, ok


def case(name, *lines, options=""):
    body = "".join(f"    {line}\n" for line in lines)
    head = f"from agentserve import case\n\n\n@case({options})\nasync def test(t):\n"
    return {f"evals/{name}.py": head + body}


def greeter(word):
    """Its smoke eval passes only if the word is hello."""
    checks = 'await t.send("greet")', "t.succeeded()", 't.called_tool("greet", output="hello")'
    return (
        INSTRUCTIONS | tool("greet", repr(word)) | case("greets", *checks, options='tags=["smoke"]')
    )


def waiting(gate, options=""):
    """An agent whose eval `waits` leaves a mark beside `gate`, and lasts until that exists."""
    wait = f"""\
import asyncio, pathlib
async def wait():
    pathlib.Path({f"{gate}.reached"!r}).open("a").write("x")
    while not pathlib.Path({str(gate)!r}).exists():
        await asyncio.sleep(0.02)
"""
    source = f'''\
from agentserve import tool
{wait}

@tool(effect="read")
async def hold():
    """Wait."""
    await wait()
'''
    waits = case("waits", 'await t.send("hold")', "t.succeeded()", options=options)
    return greeter("hello") | {"agent/tools/hold.py": source} | waits


DESK = greeter("hello") | case(
    "wrong/markup",
    'await t.send("greet")',
    't.metric("items", 3)',
    't.log("<img src=x>")',
    't.called_tool("greet", output="<b>bye</b>")',
)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def start(agent, **wish):
    return ok(agent.post("/evals/runs", json=wish))["id"]


def read(agent, run):
    return ok(agent.get(f"/evals/runs/{run}"))


def ended(agent, run):
    eventually(lambda: read(agent, run)["status"] not in ("queued", "running"), 90)
    return read(agent, run)


def made(cases, **figures):
    """A run's result. Each case is a string of attempts: + passed, - failed."""
    results = [
        CaseResult(
            id=id,
            attempts=[
                Attempt(case_id=id, number=n + 1, ok=mark == "+").model_copy(
                    update={name: values[n] for name, values in figures.items()}
                )
                for n, mark in enumerate(marks)
            ],
        )
        for id, marks in cases.items()
    ]
    repeat = max(map(len, cases.values()))
    return RunResult(agent="desk", started_at=datetime.now(UTC), repeat=repeat, results=results)
