import os
import signal
import socket
import subprocess
import sys

from agentserve.testing import call, say
from tests.servers import AGENTS, Agent, data


def test_uvicorn_serves_a_turn_and_does_not_serve_after_a_failed_start(databases, model, tmp_path):
    env = {
        "AGENTSERVE_DIR": str(AGENTS),
        "AGENTSERVE_STATE_ROOT": str(tmp_path / "state"),
        "AGENTSERVE_MODEL": "chat:scripted",
        "SHOP_DIR": str(tmp_path),
    }
    env |= model.env | databases.prepare(tmp_path / "state")
    model.add(call("lookup", order="A1"), say("Twelve."))
    command = [sys.executable, "-P", "-m", "uvicorn", "agentserve.asgi:application"]
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        Agent(base_url=f"http://127.0.0.1:{listener.getsockname()[1]}/shop/v1") as shop,
        subprocess.Popen(
            [*command, "--fd", str(listener.fileno())],
            env=os.environ | env,
            pass_fds=[listener.fileno()],
            stderr=subprocess.PIPE,
            text=True,
        ) as server,
    ):
        try:
            events = shop.start("What did A1 cost?").settle()
            (tmp_path / "state" / "restore.unfinished").touch()
            refused = subprocess.run(
                [*command, "--port", "0"], env=os.environ | env, capture_output=True, timeout=60
            )
            server.terminate()
            log = server.communicate(timeout=30)[1]
        finally:
            server.kill()

    assert data(events, "turn.completed")[0]["result"] == "Twelve."
    assert refused.returncode and b"Application startup failed" in refused.stderr
    assert server.returncode in (0, -signal.SIGTERM)
    assert "Application shutdown complete" in log and "Traceback" not in log
