"""The shop with a clerk, once for each way to set telemetry up."""

import shutil

from tests.servers import AGENTS

API_KEY = "servers-collector-key"
SECRETS = {"OWN_KEY": "agents-collector-key", "BANK_KEY": "bank-key-12345678"}

MODULES = '''
import sys
from agentserve import tool

@tool(effect="read")
def modules() -> list[str]:
    """List the packages that the host has imported."""
    return [name for name in sys.modules if "." not in name]
'''
_OWN_PROVIDER = '''
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from agentserve import tool

trace.set_tracer_provider(TracerProvider())

@tool(effect="read")
def stock() -> list[str]:
    """Name the parent of a span."""
    with trace.get_tracer("warehouse").start_as_current_span("count shelves") as span:
        return [f"{span.parent.trace_id:032x}", f"{span.parent.span_id:016x}"]
'''
_EXPERIMENT = """
from agentserve import Experiment, Variant

experiment = Experiment(variants={"control": Variant(), "same": Variant()})
"""
_TOOLS = {
    "stock": '''
from opentelemetry import trace
from agentserve import Context, tool

tracer = trace.get_tracer("warehouse")

@tracer.start_as_current_span("count shelves")
async def count():
    return 3

@tool(effect="read")
async def stock(ctx: Context) -> int:
    """Count what is left."""
    return await count()
''',
    "bank": '''
from opentelemetry import trace
from agentserve import Context, tool

@tool
def bank(ctx: Context) -> None:
    """Call the bank."""
    key = ctx.secrets["BANK_KEY"]
    with trace.get_tracer("bank").start_as_current_span("transfer", attributes={"key": key}):
        raise ConnectionError(f"{key} was refused")
''',
}


def build_agents(folder, own_collector, stuck_collector):
    own = f'endpoint="{own_collector.url}", headers={{"X-Key": "${{OWN_KEY}}"}}'
    declared = {
        "shop": None,
        "counted": None,
        "open": f'{own}, service_name="open-shop", capture_content=True',
        "stuck": f'endpoint="{stuck_collector.url}"',
        "unsampled": "sample_ratio=0",
        "quiet": "traces=False, metrics=False",
    }
    for slug, arguments in declared.items():
        top = _shop(folder / slug / "agent", "You lead.")
        _shop(top / "subagents/clerk", "You file.")
        if arguments:
            source = f"from agentserve import Telemetry\ntelemetry = Telemetry({arguments})"
            (top / "otel.py").write_text(source)
    for slug in ("shop", "quiet"):
        peers = folder / slug / "agent/mcp_connections"
        peers.mkdir()
        source = 'from agentserve import Connection\nconnection = Connection(agent="open")'
        (peers / "open.py").write_text(source)
    (_shop(folder / "provided/agent", "You count.") / "tools/stock.py").write_text(_OWN_PROVIDER)
    (folder / "shop/agent/ab").mkdir()
    (folder / "shop/agent/ab/tone.py").write_text(_EXPERIMENT)
    return folder


def _shop(folder, instructions):
    shutil.copytree(AGENTS / "shop/agent", folder, ignore=shutil.ignore_patterns("agent.py"))
    (folder / "instructions.md").write_text(instructions)
    settings = f'description = "A shop."\ntools = ["task"]\nsecrets = {list(SECRETS)}'
    (folder / "agent.toml").write_text(settings)
    for name, source in _TOOLS.items():
        (folder / f"tools/{name}.py").write_text(source)
    return folder
