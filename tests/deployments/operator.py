"""An operator's view of a server, and the sources that one deploys: archives, wheels and Git."""

import io
import os
import subprocess
import tarfile
import zipfile
from functools import cached_property

from tests.servers import eventually, ok

INSTRUCTIONS = {"agent/instructions.md": "Help.\n"}


def tool(name, result, imports="", options='effect="read"'):
    """A tool's file. `result` is a Python expression, which may use `ctx`."""
    source = f'''\
from agentserve import Context, tool
{imports}


@tool({options})
def {name}(ctx: Context):
    """Report."""
    return {result}
'''
    return {f"agent/tools/{name}.py": source}


def entry(name, kind, target=""):
    member = tarfile.TarInfo(name)
    member.type, member.linkname = kind, target
    return member


def packed(files, *entries):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for name, content in files.items():
            content = content.encode() if isinstance(content, str) else content
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
        for member in entries:
            tar.addfile(member)
    return archive.getvalue()


def make_wheel(folder, name, version, requires=()):
    info = f"{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {each}\n" for each in requires)
    files = {
        f"{name}.py": f"VERSION = {version!r}\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    path = folder / f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for member, text in files.items():
            wheel.writestr(member, text)
    return path


class Repository:
    def __init__(self, path):
        self.path = path
        path.mkdir(parents=True, exist_ok=True)
        self.git("init", "--initial-branch=main")

    def git(self, *arguments):
        who = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        env = os.environ | {"GIT_CONFIG_GLOBAL": os.devnull}
        command = ["git", *who, *arguments]
        return subprocess.check_output(command, cwd=self.path, env=env, text=True).strip()

    def commit(self, files):
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(text)
        self.git("add", "--all")
        self.git("commit", "--message=Change")
        return self.git("rev-parse", "HEAD")


class Operator:
    """Drives a server that only takes deployments. Its pip sees `wheels` and nothing else.

    Agents that share files with a test are deployed unconfined: all, or those in `unconfined`.
    """

    def __init__(self, make_site, folder, env=None, confined=True, **flags):
        self.confined, self.unconfined = confined, set()
        self.wheels = folder / "wheels"
        self.wheels.mkdir()
        pip = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(self.wheels)}
        self.site = make_site(folder, pip | (env or {}), **flags)
        self.own_token = self.site.create_token("ops", "deploy", "approve", "chat", "tools")
        self.api = self.site.agent("", self.own_token)
        self.tokens = {}

    @cached_property
    def trusted(self):
        """A client that may turn confinement off, which `api` may not."""
        return self.site.agent("", self.site.create_token("trusted", "deploy", "unconfine"))

    def send(self, slug, route, **request):
        """Ask for a build or a rollback, and return the generation's number."""
        api = self.api
        if slug in self.unconfined or not self.confined:
            api, request["params"] = self.trusted, request.get("params", {}) | {"confined": False}
        answer = ok(api.post(f"/deployments/{slug}/{route}", **request))
        if answer.get("token"):
            self.tokens[slug] = answer["token"]
        return answer["generation"]

    def deploy(self, slug, route, **request):
        return self.outcome(slug, self.send(slug, route, **request))

    def upload(self, slug, files, *entries, instructions=INSTRUCTIONS):
        return self.deploy(slug, "upload", content=packed(instructions | files, *entries))

    def outcome(self, slug, number):
        """Wait for a generation to go live or fail. Return it with its log."""
        self.settled(slug)
        return self.generation(slug, number)

    def settled(self, slug):
        def check():
            state = self.state(slug)
            return state["status"] != "deploying" and state["serving"] == state["active"] and state

        return eventually(check, 90)

    def state(self, slug):
        return ok(self.api.get(f"/deployments/{slug}"))

    def generation(self, slug, number):
        path = f"/deployments/{slug}/generations/{number}"
        return ok(self.api.get(path)) | {"log": ok(self.api.get(f"{path}/log"))["text"]}

    def export(self, slug, number):
        response = self.api.get(f"/deployments/{slug}/generations/{number}/export")
        assert response.status_code == 200, response.text
        return zipfile.ZipFile(io.BytesIO(response.content))

    def set_secret(self, slug, name, value):
        ok(self.api.put(f"/agents/{slug}/secrets/{name}", json={"value": value}))

    def agent(self, slug):
        return self.site.agent(slug, self.tokens[slug])

    def approve(self, chat, call_id):
        """The agent's own token may only chat."""
        assert chat.decide(call_id, "approve").status_code == 403
        url = f"{chat.agent.base_url}{chat.path[1:]}/approvals/{call_id}"
        ok(self.api.post(url, json={"decision": "approve"}))

    def call(self, slug, name):
        answer = ok(self.site.agent(slug, self.own_token).call(name))
        assert not answer["isError"], answer
        return answer["result"]


def live(generation):
    assert generation["active"], generation["log"]
    return generation


def failure(generation):
    assert generation["status"] == "failed", generation["log"]
    assert "\n" not in generation["error"] and generation["error"] in generation["log"]
    return generation["error"]
