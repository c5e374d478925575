import os
import subprocess
import sys
import tarfile
from types import SimpleNamespace

import pytest

from tests.channels_app.github.stand_in import TOKEN, StandIn
from tests.deployments.operator import Operator, live, tool
from tests.loopback_servers import echo_server

SERVERS_OWN = {"SERVERS_OWN": "only-the-server-knows", "GITHUB_TOKEN": TOKEN}


class ConfiningOperator(Operator):
    """`trusted` is a client that may turn confinement off, which `api` may not."""

    def __init__(self, make_site, folder, github):
        self.pip_config = folder / "pip.conf"
        self.pip_config.touch()
        env = github.env | SERVERS_OWN | {"PIP_CONFIG_FILE": str(self.pip_config)}
        super().__init__(make_site, folder, env, pools=["default", "cloud"], fresh=True)
        self.trusted = self.site.agent("", self.site.create_token("root", "deploy", "unconfine"))

    def backup(self, folder):
        """Return the names in a new backup."""
        command = [sys.executable, "-P", "-m", "agentserve", "backup", folder / "backup.tar.gz"]
        env = os.environ | {name: value for name, value in self.site.env.items() if value}
        subprocess.run([*command, "--state-root", self.site.state_root], env=env, check=True)
        with tarfile.open(folder / "backup.tar.gz") as archive:
            return archive.getnames()


@pytest.fixture(scope="package")
def operator(make_site, tmp_path_factory):
    """One server, with variables to keep to itself and a mounted agent."""
    folder = tmp_path_factory.mktemp("served")
    (folder / "mounted/agent").mkdir(parents=True)
    (folder / "mounted/agent/instructions.md").write_text("Help.\n")
    with StandIn() as github:
        operator = ConfiningOperator(make_site, folder, github)
        yield operator
        operator.site.close()


@pytest.fixture(scope="package")
def out_of_reach(operator):
    """Paths that exist, and that no confined process of another agent may find."""
    places = "[__file__, str(ctx.workspace), os.environ['HOME']]"
    live(operator.upload("neighbour", tool("places", places, "import os")))
    code, scratch, data = operator.call("neighbour", "places")
    state = operator.site.state_root
    paths = [code, data, state / "secret.key", state / "workspaces/neighbour"]
    return [*map(str, paths), scratch.rpartition("/")[0], str(operator.site.path / "mounted")]


@pytest.fixture(scope="package")
def hosts():
    with echo_server("127.0.0.2") as web, echo_server() as database, echo_server("127.0.0.3") as no:
        yield SimpleNamespace(web=web, database=database, unlisted=no)
