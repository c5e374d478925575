"""Runs the server in this process until it is told to stop."""

import asyncio
import gc
from importlib import import_module

from agentserve import bootstrap, logs, node_health, state
from agentserve.config import Config, get_config
from agentserve.host.parent.launching import forking
from agentserve.loader import find_agents
from agentserve.server import listening, signals
from agentserve.server.allocator import release_large_blocks
from agentserve.server.workers.wire import Assignment

# With Python's default, a burst of turns has the collector scan their live objects over and over.
_OBJECTS_A_COLLECTION = 10_000
_HEAD_START_SECONDS = 0.5


def run(assignment: Assignment | None) -> None:
    """A supervisor's worker has an `assignment`, and no port of its own."""
    config = get_config()
    release_large_blocks()
    if assignment:
        state.prefer_slot(assignment["slot"])
    state.node_id()
    if assignment:
        listener, url = None, assignment["url"]
        bootstrap.may_migrate = assignment["may_migrate"]
    else:
        listener = listening.listen(config.host, config.port)
        url = listening.url_of(listener)
    if _serves_python(config):
        forking.start()  # It imports a host's modules while this process imports Django's.
    # Start-up makes many objects and hardly any garbage.
    gc.disable()
    bootstrap.prepare()

    from django.urls import get_resolver

    from agentserve import asgi
    from agentserve.access.end_users import cors
    from agentserve.deployments import setup_notices
    from agentserve.server import node
    from agentserve.server.banner import print_banner
    from agentserve.server.workers.member import Member
    from agentserve.web.daphne import BoundedServer
    from agentserve.web.pool import in_pool

    setup_notices.quieten(find_agents(config.dir.resolve()))
    get_resolver().url_patterns  # noqa: B018 (the first request should not pay for the imports)
    gc.freeze()  # Full collections then skip the imported code, and stay short.
    gc.set_threshold(_OBJECTS_A_COLLECTION)
    gc.enable()
    server = BoundedServer(asgi.application, listener, cors.response_headers)

    async def main() -> None:
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        signals.on_stop(stop.set)
        member = await Member.open(server, stop, assignment) if assignment else None
        async with node.running(url, member):
            server.listen()
            if not assignment or assignment["is_first"]:
                await in_pool(print_banner, url)
            if member:
                member.join(node.FROM_OTHER_NODES)
            else:
                listening.announce(url)
            # The first turn should not pay for this import, and neither should start-up.
            await in_pool(import_module, "agentserve.providers.streaming.transport")
            await stop.wait()
            (member or server).stop_accepting()
            deadline = loop.time() + config.shutdown_grace_seconds
            # Requests that have arrived get a head start, because a stopping runner refuses calls.
            await server.drain(_HEAD_START_SECONDS)
        await server.drain(max(deadline - loop.time(), _HEAD_START_SECONDS))
        if member:
            member.leave()
        # In a state root that is not the cluster's, this process's slot may be another's.
        elif node_health.STATE_ROOT not in node_health.faults:
            state.address_file().unlink(missing_ok=True)

    async def logged_main() -> None:
        # Not earlier: as Twisted starts it takes the warnings for itself, and daphne drops them.
        with logs.capture_output():
            await main()

    server.serve_during(logged_main)


def _serves_python(config: Config) -> bool:
    folders = [each for each in find_agents(config.dir.resolve()) if config.serves(each.name)]
    return any(any((folder / "agent").rglob("*.py")) for folder in folders)
