import socket

import httpx
import pytest

from agentserve.server_handle import announced
from tests.cli.shell import agentserve, printed, started, write_shop
from tests.servers import eventually

pytestmark = pytest.mark.sqlite


def test_serve_takes_flags_over_their_twins(shop, tmp_path, databases):
    databases.copy_sqlite(tmp_path)
    twins = {"AGENTSERVE_NO_PLAYGROUND": "1", "AGENTSERVE_BEARER_TOKEN": "from-twin"}
    flags = ["--dir", shop, "--state-root", tmp_path, "--port", 0, "--mode", "single"]
    with started("serve", *flags, "--bearer-token", "from-flag", env=twins) as server:
        url, _ = eventually(lambda: announced(tmp_path))

        def status(path, token):
            headers = {"Authorization": f"Bearer {token}"}
            return httpx.get(url + path, headers=headers, trust_env=False).status_code

        assert status("/v1/info", "from-flag") == 200
        assert status("/v1/info", "from-twin") == 401
        assert status("/playground", "from-flag") == 404
        server.terminate()
        assert server.wait(30) == 0


def test_dev_serves_a_tool_as_it_was_last_saved(tmp_path):
    shop = write_shop(tmp_path / "shop")
    tool = shop / "agent" / "tools" / "add.py"

    def add():
        return printed(agentserve("call", "add", "--input", '{"a": 3, "b": 4}', cwd=shop))["result"]

    with started("dev", shop, "--port", 0):
        eventually(lambda: announced(shop / ".agentserve"))
        assert add() == 7
        tool.write_text(tool.read_text().replace("a + b", "a * b"))
        eventually(lambda: add() == 12)


def test_a_port_in_use_is_named_with_no_traceback(shop, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = agentserve("serve", "--dir", shop, "--state-root", tmp_path, "--port", port, code=1)
    assert str(port) in done.stderr
    assert "--port" in done.stderr


def test_manage_migrates_a_new_state_root_and_hands_django_its_arguments(tmp_path):
    count = "from django.contrib.auth.models import User; print(User.objects.count())"
    assert agentserve("manage", "--dir", tmp_path, "shell", "-v0", "-c", count).stdout == "0\n"
    assert (tmp_path / ".agentserve" / "db.sqlite3").exists()
    helped = agentserve("manage", "migrate", "--help", "--state-root", tmp_path / ".agentserve")
    assert "--fake-initial" in helped.stdout
