"""Validates an agent in a child process, where a bad import can harm nothing."""

import json
import re
import sys
import time
from pathlib import Path

from agentserve.config import get_config
from agentserve.deployments.builds import children
from agentserve.deployments.builds.progress import BuildError, BuildProgress
from agentserve.secrets.store import secret_store

_PROBE = Path(__file__).with_name("probe.py")


def validate(progress: BuildProgress, slug: str, root: Path, packages: Path) -> None:
    progress.say("Validating")
    if not (root / "agent").is_dir():
        raise BuildError(_no_agent(root))
    secret_store.refresh()
    seconds, file = get_config().import_seconds, root.with_name("verdict.json")
    request = {
        "slug": slug,
        "secrets": dict(secret_store.for_agent(slug)),
        "packages": str(packages),
        "verdict": str(file),
        "deadline": time.time() + seconds * 0.9,
    }
    command = [sys.executable, "-P", "-u", str(_PROBE)]
    outcome = children.run(
        progress, command, root, stdin=json.dumps(request).encode(), seconds=seconds
    )
    # In one piece, so that a secret of several lines is masked too.
    output = outcome.output.replace(f"{root}/", "")
    progress.show(output)
    if outcome.status is None:
        place = re.search(r'File "(agent/.+?)", line (\d+)', output)
        at = f" at {place[1]}:{place[2]}" if place else ""
        raise BuildError(f"An import did not finish in {seconds:g} s, and was stopped{at}.")
    if not file.exists():
        raise BuildError(f"An import ended the process, with status {outcome.status}.")
    verdict = json.loads(file.read_bytes())
    for warning in verdict["warnings"]:
        progress.show(f"warning: {warning}")
    if verdict["problems"]:
        problems = "; ".join(verdict["problems"]).replace(
            "install it in the server's environment",
            "declare its package in pyproject.toml or requirements.txt",
        )
        raise BuildError(f"The agent does not load: {problems}")
    if verdict["missing"]:
        progress.row.update(missing_secrets=verdict["missing"])
        raise BuildError(missing_secrets(slug, verdict["missing"]))


def missing_secrets(slug: str, names: list[str]) -> str:
    return (
        f"These declared secrets have no value: {', '.join(names)}. Set them in the admin or with "
        f"`agentserve secrets set {slug} {' '.join(names)}`, and deploy again."
    )


def _no_agent(root: Path) -> str:
    found = sorted(str(path.parent.relative_to(root)) for path in root.glob("*/agent/"))
    hint = f" These subfolders have one: {', '.join(found[:10])}." if found else ""
    return f"The source has no agent/ folder, and so no agent/instructions.md.{hint}"
