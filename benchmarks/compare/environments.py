"""Installs each peer in a folder of its own, which later runs use again."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from benchmarks.compare.servers import PEERS, Server, Unavailable

OLDEST_NODE = 24


@dataclass(frozen=True)
class Installed:
    interpreter: Path
    folder: Path
    # The peer's pinned release, and what runs it.
    version: str


def install(server: Server, cache: Path) -> Installed:
    return (_install_node if server.runtime == "node" else _install_python)(server, cache)


def _install_python(server: Server, cache: Path) -> Installed:
    requirements = PEERS / server.name / "requirements.txt"
    base = _interpreter(server)
    folder = cache / f"{server.name}-{_digest([requirements], _run(base, '-VV'))}"
    python, finished = folder / "bin" / "python", folder / "installed"
    if not (finished.exists() and python.exists()):
        print(f"Installing {server.name} in {folder}", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        if uv := shutil.which("uv", path=Path(sys.executable).parent) or shutil.which("uv"):
            _run(uv, "venv", "--python", base, folder)
            _run(uv, "pip", "install", "--python", python, "--compile-bytecode", "-r", requirements)
        else:
            _run(base, "-m", "venv", folder)
            _run(python, "-m", "pip", "install", "-r", requirements)
        finished.touch()
    release = (PEERS / server.name / "requirements.in").read_text().split()[0]
    return Installed(python, folder, f"{release} on {python_build(python)}")


def _install_node(server: Server, cache: Path) -> Installed:
    """The packages are kept until their pins change, and the build until any source does."""
    source, (node, release) = PEERS / server.name, find_node()
    pins = json.loads((source / "package.json").read_text())
    wanted = json.dumps([pins["dependencies"], pins.get("devDependencies"), release])
    folder = cache / f"{server.name}-{_digest([], wanted)}"
    tools = PEERS / "tools.js"
    sources = [tools, *sorted(path for path in source.rglob("*") if path.is_file())]
    finished, built = folder / "installed", _digest(sources, str(folder))
    if not (finished.exists() and finished.read_text() == built):
        print(f"Installing {server.name} in {folder}", file=sys.stderr)
        folder.mkdir(exist_ok=True)
        for old in folder.iterdir():
            if old.name != "node_modules":
                shutil.rmtree(old) if old.is_dir() else old.unlink()
        shutil.copytree(source, folder, dirs_exist_ok=True)
        shutil.copy(tools, folder)
        env = {**os.environ, **server.env}  # A build sends telemetry too.
        _run("npm", "install", "--no-audit", "--no-fund", cwd=folder, env=env)
        _run("npm", "run", "build", "--if-present", cwd=folder, env=env)
        finished.write_text(built)
    name, version = next(iter(pins["dependencies"].items()))
    return Installed(node, folder, f"{name} {version} on Node {release}")


def find_node() -> tuple[Path, str]:
    """The `node` on PATH, and its release."""
    needs = f"Not installed: it needs Node {OLDEST_NODE} or newer, with npm, first on PATH"
    if not ((node := shutil.which("node")) and shutil.which("npm")):
        raise Unavailable(f"{needs}.")
    release = _run(node, "--version").removeprefix("v")
    if int(release.partition(".")[0]) < OLDEST_NODE:
        raise Unavailable(f"{needs}, and {node} is Node {release}.")
    return Path(node), release


def _digest(files: list[Path], text: str) -> str:
    return hashlib.sha256(b"".join([*map(Path.read_bytes, files), text.encode()])).hexdigest()[:12]


def python_build(python: Path) -> str:
    """A build without profile-guided optimisation is slower, which would skew a ratio."""
    flags = _run(python, "-c", "import sysconfig; print(sysconfig.get_config_var('CONFIG_ARGS'))")
    kind = "optimised" if "--enable-optimizations" in flags else "not optimised"
    return f"{_run(python, '--version')} ({kind})"


def _interpreter(server: Server) -> str:
    """Our own Python, unless the peer needs a newer one."""
    if sys.version_info >= server.oldest_python:
        return sys.executable
    major, oldest = server.oldest_python
    for release in (f"{major}.{minor}" for minor in range(oldest, oldest + 3)):
        if found := shutil.which(f"python{release}"):
            # pyenv puts every release on PATH, and runs only the one that is selected.
            env = os.environ | {"PYENV_VERSION": release}
            command = [found, "-c", "import sys; print(sys.executable)"]
            answer = subprocess.run(command, env=env, capture_output=True, text=True)
            if answer.returncode == 0:
                return answer.stdout.strip()
    raise Unavailable(f"Not installed: it needs python{major}.{oldest} or newer on PATH.")


def _run(*command: str | Path, cwd: Path | None = None, env: dict[str, str] | None = None) -> str:
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    if done.returncode:
        raise Unavailable(f"Not installed: {(done.stderr or done.stdout).strip()[-400:]}")
    return done.stdout.strip()
