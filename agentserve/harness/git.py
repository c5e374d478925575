"""How the server runs Git: with no hook and no prompt, and a credential that touches no file."""

import math
import os
import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from agentserve.harness import processes
from agentserve.harness.sandbox.confinement import Confinement
from agentserve.masking.maskers import mask
from agentserve.sdk.sandbox import Sandbox
from agentserve.sdk.tools.decorator import ToolError

# The files exactly as they were committed, whatever the repository's own attributes say.
ATTRIBUTES = "* -export-ignore -export-subst -filter -ident -text -working-tree-encoding\n"

_SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "credential.helper": "",
    "fetch.recurseSubmodules": "false",
    "push.recurseSubmodules": "no",
    "submodule.recurse": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
    "http.lowSpeedLimit": "1",
    "http.lowSpeedTime": "60",
}
_HELPER = '!f() { test "$1" != get || printf "%s\\n" "$AGENT_GIT_LOGIN"; }; f'
# The turn's time limit, or the tool's, is the one that counts.
_LIMITS = Sandbox.model_construct(memory_mb=2**30, output_mb=100, cpu_seconds=math.inf)
_MOST_CAUSE_CHARS = 2000


def login_for(url: str, credential: str) -> tuple[str, str] | None:
    """The user and password in a token or `user:password`. Only http(s) URLs take any."""
    if not (credential and url.startswith(("https://", "http://"))):
        return None
    user, colon, password = credential.partition(":")
    return (user, password) if colon else (urlsplit(url).username or "x-access-token", credential)


def environment(url: str = "", login: tuple[str, str] | None = None) -> dict[str, str]:
    """For a command whose working directory is the repository."""
    # Of Git's own variables, only those about connections and the host's settings may stay.
    kept = ("GIT_SSH", "GIT_SSL", "GIT_PROXY_SSL", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM")
    env = {k: v for k, v in os.environ.items() if not k.startswith("GIT_") or k.startswith(kept)}
    env |= {
        "GIT_DIR": ".",
        "GIT_ALLOW_PROTOCOL": "https:http:ssh:file",
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_ASKPASS": "",
        "SSH_ASKPASS_REQUIRE": "never",
        "LC_ALL": "C",
    }
    settings = dict(_SETTINGS)
    if login:
        address = urlsplit(url)
        # Git asks a helper only for the host it is set for, so a redirect gets nothing.
        origin = f"{address.scheme}://{address.netloc.rpartition('@')[2]}"
        settings[f"credential.{origin}.helper"] = _HELPER
        env["AGENT_GIT_LOGIN"] = "username={}\npassword={}".format(*login)
    for index, (key, value) in enumerate(settings.items()):
        env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
    return env | {"GIT_CONFIG_COUNT": str(len(settings))}


def cause(output: str) -> str:
    """A sentence to follow one that says what failed, with its leading space."""
    if "terminal prompts disabled" in output:
        return " The repository asks for a credential, or does not exist."
    said = output.partition("Please make sure")[0].replace("fatal: ", "").strip()
    return f" Git says: {said}" if said else ""


@dataclass(frozen=True)
class Remote:
    url: str
    login: tuple[str, str] | None = field(default=None, repr=False)
    note: str = ""
    """Why there is no login, to follow Git's own words if it needed one."""


@dataclass(frozen=True)
class Git:
    """Runs Git from the event loop, in a repository that only the server writes."""

    folder: Path
    confinement: Confinement | None = None

    async def __call__(
        self,
        *arguments: str,
        failure: str = "Git failed.",
        remote: Remote | None = None,
        input: str = "",
        env: dict[str, str] | None = None,
    ) -> str:
        """Return the command's output. If it fails, raise ToolError with `failure` and why."""
        if not shutil.which("git"):
            raise ToolError(f"{failure} This node has no `git` program. Install it.")
        base = environment(remote.url, remote.login) if remote else environment()
        base |= {"GIT_DIR": str(self.folder), **(env or {})}
        launch = processes.Launch(["git", *arguments], base, Path(base.get("GIT_WORK_TREE", "/")))
        if self.confinement:
            own = {name: base[name] for name in base if name.startswith(("GIT_", "LC_"))}
            launch = self.confinement.launch(launch.command, launch.cwd, own)
        done = await processes.run(launch, _LIMITS, seconds=None, input=input.encode())
        if done.passed:
            raise ToolError(f"{failure} Git passed its limit of {done.passed}.")
        if done.status:
            said = mask(f"{done.errors}{done.output}")
            if remote and remote.login:
                said = said.replace(remote.login[1] or remote.login[0], "[credential]")
            note = f" {remote.note}" if remote and remote.note else ""
            raise ToolError(f"{failure}{cause(said)[:_MOST_CAUSE_CHARS]}{note}")
        return done.output

    async def line(self, *arguments: str) -> str:
        return (await self(*arguments)).strip()

    async def create(self) -> None:
        await self("init", "--quiet", "--bare", "--template=", failure="Git cannot start.")

    async def commit_of(self, name: str) -> str | None:
        with suppress(ToolError):
            return await self.line("rev-parse", "--quiet", "--verify", f"{name}^{{commit}}")
        return None
