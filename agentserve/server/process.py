"""Runs the server in this process until it is told to stop."""

import asyncio
import gc
import json
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable
from importlib import import_module

from agentserve import bootstrap, logs, node_health, state
from agentserve.config import Config, StartError, get_config
from agentserve.harness.workspace.writes import replace_file
from agentserve.host.parent import forking
from agentserve.loader import find_agents
from agentserve.server.allocator import release_large_blocks

# Python 3.13's default. The 700 of earlier versions spends a twentieth of a turn's CPU time.
_OBJECTS_A_COLLECTION = 2000
_HEAD_START_SECONDS = 0.5


def run() -> None:
    config = get_config()
    if not config.dir.is_dir():
        raise StartError(f"{config.dir} is not a folder. Point --dir at an agent or their parent.")
    release_large_blocks()
    state.node_id()
    listener = _listen(config.host, config.port)
    if _serves_python(config):
        forking.start()  # It imports a host's modules while this process imports Django's.
    # Start-up makes many objects and hardly any garbage.
    gc.disable()
    bootstrap.prepare()

    from django.urls import get_resolver

    from agentserve import asgi
    from agentserve.access.end_users import cors
    from agentserve.server import node
    from agentserve.server.banner import print_banner
    from agentserve.web.daphne import BoundedServer
    from agentserve.web.pool import in_pool

    get_resolver().url_patterns  # noqa: B018 (the first request should not pay for the imports)
    gc.freeze()  # Full collections then skip the imported code, and stay short.
    gc.set_threshold(_OBJECTS_A_COLLECTION)
    gc.enable()
    server, url = BoundedServer(asgi.application, listener, cors.response_headers), _url(listener)

    async def main() -> None:
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        _stop_on_signal(stop.set)
        async with node.running(url):
            server.listen()
            await in_pool(print_banner, url)
            replace_file(state.address_file(), _address(url))
            await in_pool(import_module, "agentserve.providers.transport")  # For the first turn.
            await stop.wait()
            server.stop_accepting()
            listener.close()
            deadline = loop.time() + config.shutdown_grace_seconds
            # Requests that have arrived get a head start, because a stopping runner refuses calls.
            await server.drain(_HEAD_START_SECONDS)
        await server.drain(max(deadline - loop.time(), _HEAD_START_SECONDS))
        # In a state root that is not the cluster's, this process's slot may be another's.
        if node_health.STATE_ROOT not in node_health.faults:
            state.address_file().unlink(missing_ok=True)

    async def logged_main() -> None:
        # Not earlier: as Twisted starts it takes the warnings for itself, and daphne drops them.
        with logs.capture_output():
            await main()

    server.serve_during(logged_main)


def _serves_python(config: Config) -> bool:
    folders = [each for each in find_agents(config.dir.resolve()) if config.serves(each.name)]
    return any(any((folder / "agent").rglob("*.py")) for folder in folders)


def _address(url: str) -> bytes:
    record = {"url": url, "pid": os.getpid()}
    if get_config().database_url:
        record |= {"host": socket.gethostname(), "requests": get_config().requests}
    return json.dumps(record).encode()


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise StartError(
            f"Cannot listen on {host}:{port}: {cause}. Choose another --port or --host."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _stop_on_signal(stop: Callable[[], None]) -> None:
    loop = asyncio.get_running_loop()

    def on_signal(number: int) -> None:
        # A second signal ends the process at once, which is as safe as any crash.
        loop.add_signal_handler(number, os._exit, 128 + number)
        stop()

    def watch_stdin() -> None:
        while os.read(sys.stdin.fileno(), 4096):
            pass
        loop.call_soon_threadsafe(stop)

    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, on_signal, number)
    if get_config().exit_with_stdin:
        threading.Thread(target=watch_stdin, name="stdin", daemon=True).start()
