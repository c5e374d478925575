"""Validates an agent by loading it in a host, where a bad import can harm nothing."""

import io
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import replace
from pathlib import Path

from agentserve.agent_files.modules import INSTALL_ADVICE
from agentserve.config import get_config
from agentserve.deployments import confinement
from agentserve.deployments.builds.progress import BuildError, BuildProgress
from agentserve.host.parent.launching.launch import HostSpec
from agentserve.host.parent.temporary import temporary_host
from agentserve.loader import LoadError, Problem, Project, load
from agentserve.secrets.store import secret_store

_MOST_OUTPUT_CHARS = 2**20


def validate(
    progress: BuildProgress, slug: str, source: Path, root: Path, packages: Path | None
) -> Project:
    """`root` is the agent's folder in `source`. The project that is returned can run nothing."""
    progress.say("Validating")
    if not (root / "agent").is_dir():
        raise BuildError(_no_agent(root))
    secret_store.refresh()
    try:
        project = _load(progress, slug, source, root, _spec(progress, source, packages))
    except LoadError as error:
        if time.monotonic() >= progress.deadline:
            raise progress.overdue() from None
        _require_secrets(progress, slug, error.missing_secrets)
        _report(progress, error.problems, error.warnings)
        raise
    _report(progress, _misplaced(project, source), project.warnings)
    _require_secrets(progress, slug, project.missing_secrets)
    return project


def _require_secrets(progress: BuildProgress, slug: str, missing: list[str]) -> None:
    if missing:
        progress.row.update(missing_secrets=missing)
        raise BuildError(missing_secrets(slug, missing))


def _spec(progress: BuildProgress, source: Path, packages: Path | None) -> HostSpec:
    import_path = [packages] if packages else []
    if not progress.confined:
        return HostSpec(import_path=import_path)
    # An import may expect the data folder, and a build must not change the live agent's.
    (data := source.with_name("data")).mkdir()
    allowed = replace(confinement.showing(source, *import_path), data=data)
    return HostSpec(import_path=import_path, confinement=allowed)


def _load(progress: BuildProgress, slug: str, source: Path, root: Path, spec: HostSpec) -> Project:
    seconds = get_config().import_seconds
    with _output_to_log(progress, root), temporary_host(slug, spec, seconds) as host:
        left = progress.deadline - time.monotonic()
        host.loop.call_soon_threadsafe(host.loop.call_later, left, host.kill, "The time is up.")
        return load(root, slug, secret_store.for_agent(slug), host, source)


class _Output(io.StringIO):
    encoding = "utf-8"

    def write(self, text: str) -> int:
        return super().write(text) if self.tell() < _MOST_OUTPUT_CHARS else 0


@contextmanager
def _output_to_log(progress: BuildProgress, root: Path) -> Iterator[None]:
    """A host's output comes out as this process's own, which runs one job at a time."""
    output, top = _Output(), logging.getLogger()
    usual, top.handlers = top.handlers, [logging.StreamHandler(output)]
    try:
        with redirect_stdout(output), redirect_stderr(output):
            yield
    finally:
        top.handlers = usual
        # In one piece, so that a secret of several lines is masked too.
        progress.show(output.getvalue().replace(f"{root}/", ""))


def _misplaced(project: Project, source: Path) -> list[Problem]:
    """A generation's folder never changes, and goes when the generation does."""
    advice = "a deployed agent needs an absolute path, outside its own files"
    folders = {"cwd": project.agent.cwd, "workspace_dir": project.agent.workspace_dir}
    return [
        Problem("", None, f"{name}: {advice}")
        for name, folder in folders.items()
        if folder and (not folder.is_absolute() or folder.is_relative_to(source.resolve()))
    ]


def _report(progress: BuildProgress, problems: list[Problem], warnings: list[Problem]) -> None:
    for warning in warnings:
        progress.show(f"warning: {warning}")
    if problems:
        causes = "; ".join(map(str, problems)).replace(
            INSTALL_ADVICE,
            "declare its package in pyproject.toml or requirements.txt",
        )
        raise BuildError(f"The agent does not load: {causes}")


def missing_secrets(slug: str, names: list[str]) -> str:
    return (
        f"These declared secrets have no value: {', '.join(names)}. Set them in the admin or with "
        f"`agentserve secrets set {slug} {' '.join(names)}`, and deploy again."
    )


def _no_agent(root: Path) -> str:
    found = sorted(str(path.parent.relative_to(root)) for path in root.glob("*/agent/"))
    hint = f" These subfolders have one: {', '.join(found[:10])}." if found else ""
    return f"The source has no agent/ folder, and so no agent/instructions.md.{hint}"
