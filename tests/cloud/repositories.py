"""The agents' repositories: one on disk, one behind a password, and one on a local GitHub."""

import shutil
from pathlib import Path

from agentserve.harness.sandbox.bubblewrap import fault
from tests.channels_app.github.stand_in import StandIn
from tests.deployments.operator import Repository
from tests.git_host import answer_git, git_host, login_of
from tests.servers import eventually

LOGIN = "robot:a long password"
AGENTS = Path(__file__).parent / "agents"

_CHANNEL = """from agentserve import GitHubChannel

channel = GitHubChannel(permissions="contents-write")
channel.on_pull_request()(lambda ctx, event: None)
"""


class Repositories:
    def __init__(self, folder, stack):
        self.agents = shutil.copytree(AGENTS, folder / "agents")
        vault = self.agents / "vault/agent"
        shutil.copytree(AGENTS / "smith/agent/tools", vault / "tools")
        (vault / "channels").mkdir()
        (vault / "channels/github.py").write_text(_CHANNEL)
        self.repo, self.private = Repository(folder / "shop"), Repository(folder / "keys")
        self.hosted = Repository(folder / "hub/acme/site")
        self.repo.commit({"app.py": "price = 1\n", "docs/a.md": "A\n", ".gitignore": "*.log\n"})
        self.private.commit({"key.txt": "private\n"})
        self.hosted.commit({"index.html": "hosted\n"})
        private_url, _ = stack.enter_context(git_host(self.private, LOGIN))
        self.fake_github = stack.enter_context(github_with_git(folder / "hub"))
        self.env = self.fake_github.app_env | {
            "FORGE_REPO": str(self.repo.path),
            "FORGE_PRIVATE": private_url,
            "FORGE_HUB": self.fake_github.url.replace("/api/v3", "/acme/site"),
            "FORGE_SANDBOX": "0" if fault() else "1",
            "GIT_LOGIN": LOGIN,
        }

    def branch(self, name, files=None):
        """Add a commit to a branch, which starts at main, and return the `cloud` to work on it."""
        known = self.repo.git("branch", "--list", name)
        self.repo.git("switch", "--quiet", *([] if known else ["--create"]), name)
        self.repo.commit(files or {"branch.txt": name})
        self.repo.git("switch", "--quiet", "main")
        return {"repos": [{"url": f"{self.repo.path}.git", "ref": name}]}


def pid_at(site, gate):
    """The process in which a tool waits for a gate."""
    path = site.folder / f"pid-{gate}"
    return int(eventually(lambda: path.exists() and path.read_text()))


def github_with_git(root):
    """As on GitHub, an installation's token opens its repository as far as its permissions go."""
    fake_github = StandIn()
    fake_github.repository("acme/site")

    class Handler(fake_github.RequestHandlerClass):
        def do_GET(self):
            if self.path.startswith("/api/"):
                return self.respond()
            grant = fake_github.minted.get(login_of(self).removeprefix("x-access-token:"))
            writes = "receive-pack" in self.path
            admitted = grant and (not writes or grant["permissions"]["contents"] == "write")
            answer_git(self, root, admitted)

        do_POST = do_GET

    fake_github.RequestHandlerClass = Handler
    return fake_github
