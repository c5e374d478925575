"""Runs a copy of the template shop-support with its README's commands, on free ports."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from playwright.sync_api import Page

from agentserve.cli.project import scaffold, templates

PASSWORD = "sample-password"

_START_SECONDS = 60


@dataclass(frozen=True)
class SampleShop:
    folder: Path
    port: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def manage(self, *arguments: str) -> str:
        command = [sys.executable, "manage.py", *arguments]
        return subprocess.check_output(command, cwd=self.folder, env=_environment(), text=True)

    @contextmanager
    def serving(self, agent_server: str) -> Iterator[None]:
        env = _environment() | {"SHOP_AGENT_URL": f"{agent_server}/{self.folder.name}"}
        command = [sys.executable, "manage.py", "runserver", "--noreload", str(self.port)]
        with (
            (self.folder / "runserver.log").open("w") as log,
            subprocess.Popen(command, cwd=self.folder, env=env, stdout=log, stderr=log) as shop,
        ):
            try:
                deadline = time.monotonic() + _START_SECONDS
                while not self._is_listening():
                    if shop.poll() is not None or time.monotonic() > deadline:
                        raise RuntimeError(f"The shop did not start.\n{Path(log.name).read_text()}")
                    time.sleep(0.05)
                yield
            finally:
                shop.kill()

    def open_chat(self, page: Page, customer: str) -> None:
        page.goto(self.url)
        page.get_by_label("Username").fill(customer)
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Sign in").click()
        page.get_by_role("button", name="Open chat").click()

    def _is_listening(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


@contextmanager
def sample_shop(folder: Path) -> Iterator[SampleShop]:
    """The port is held from the start, because the agent's `origins` must name it."""
    with socket.socket() as held:
        # This lets the shop bind the port too, while the system gives it to nobody else.
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        held.bind(("127.0.0.1", 0))
        shop, files = SampleShop(folder, held.getsockname()[1]), templates.files("shop-support")
        files["agent/agent.py"] = files["agent/agent.py"].replace(b":8000", b":%d" % shop.port)
        scaffold.write(folder, files)
        shop.manage("sample_data")
        yield shop


def _environment() -> dict[str, str]:
    """A developer's own shop and settings stay out of it."""
    kept = {
        name: os.environ[name] for name in os.environ if not name.startswith(("SHOP_", "DJANGO_"))
    }
    return kept | {"no_proxy": "*"}
