"""The build job: fetch, install, validate, store. The reconciler then makes the result live."""

import logging
import shutil
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from django.core.files.storage import default_storage
from django.db import transaction
from django_q.exceptions import TimeoutException
from django_q.models import OrmQ

from agentserve import jobs
from agentserve.config import get_config
from agentserve.deployments import archives, confinement
from agentserve.deployments.builds import git_source, packages, requirements, reuse
from agentserve.deployments.builds.progress import (
    UNFINISHED,
    BuildError,
    BuildProgress,
    appended,
    failed,
    one_line,
)
from agentserve.deployments.builds.unpack import unpack
from agentserve.deployments.builds.validation import validate
from agentserve.deployments.drafts import contents
from agentserve.deployments.form import AgentForm
from agentserve.deployments.models import Deployment, Generation, Source
from agentserve.loader.source_layout import OUTSIDE_THE_SOURCE, written_django
from agentserve.secrets.encryption import decrypt
from agentserve.secrets.store import secret_store
from agentserve.text.error_hints import summarise

logger = logging.getLogger("agentserve.builds")

# The job's timeout. The build's own comes first, so that it can say what happened.
BUILD_SECONDS = get_config().build_seconds + 10


def build(generation_id: int) -> None:
    """Take a generation to ready or failed. One that is there already is left alone."""
    progress = BuildProgress(generation_id, get_config().build_seconds)
    generation = progress.row.select_related("deployment__active").first()
    if generation is None:
        return
    progress.row.update(status=Generation.Status.BUILDING)
    try:
        secret_store.refresh()  # So that the log is masked from its first line.
        again = ", again after an interruption" if generation.log else ""
        progress.say(f"Building {generation} of {generation.deployment.slug}{again}")
        _settle_confinement(progress, generation)
        with tempfile.TemporaryDirectory(dir=_scratch(), ignore_cleanup_errors=True) as folder:
            _make(progress, generation, Path(folder))
    except BuildError as error:
        _fail(progress, str(error))
    except TimeoutException:
        _fail(progress, str(progress.overdue()))
    except Exception as error:
        logger.exception("A build failed", extra={"agent": generation.deployment.slug})
        _fail(progress, f"The build met an error: {summarise(error)}")


def fail_abandoned() -> None:
    """Fail the builds that no job will finish, as after one that keeps killing its worker."""
    # In this order: a job is queued with its generation, and leaves only after the outcome.
    waiting = set(Generation.objects.filter(status__in=UNFINISHED).values_list("id", flat=True))
    if waiting:
        name = jobs.name_of(build)
        queued = {job.args()[0] for job in OrmQ.objects.all() if job.func() == name}
        for abandoned in waiting - queued:
            _fail(
                BuildProgress(abandoned, 0), "The build was cut off and cannot go on. Deploy again."
            )


def _settle_confinement(progress: BuildProgress, generation: Generation) -> None:
    """Once bubblewrap has worked for this server, a failure of it must not open the server up."""
    if generation.is_confined and (fault := confinement.node_fault()):
        built = Generation.objects.filter(status=Generation.Status.READY)
        if built.filter(confinement=Generation.Confinement.ON).exists():
            raise BuildError(f"The build cannot start: {fault}.")
        generation.confinement = Generation.Confinement.UNAVAILABLE
        progress.row.update(confinement=generation.confinement)
    progress.confined = generation.is_confined
    why = confinement.why_unconfined(generation)
    progress.say(f"Not confined: {why}" if why else "Confined")


def _scratch() -> Path:
    """Return the folder that builds work in, less what killed ones left there."""
    folder = get_config().state / "cache" / "builds"
    folder.mkdir(parents=True, exist_ok=True)
    for left in folder.iterdir():
        with suppress(FileNotFoundError):
            if time.time() - left.stat().st_mtime > 2 * BUILD_SECONDS:
                shutil.rmtree(left, ignore_errors=True)
    return folder


def _make(progress: BuildProgress, generation: Generation, folder: Path) -> None:
    source, trial, target = folder / "source", folder / "trial", folder / "packages"
    source.mkdir()
    _fetch(progress, generation, source)
    # Whatever pip or an import writes beside the source stays out of the generation.
    shutil.copytree(source, trial, symlinks=True)
    active = generation.deployment.active
    present = active.packages if active else {}
    agent = trial / generation.agent_folder
    lines = requirements.declared(trial, *_with_django_project(trial, agent))
    if active and present and reuse.suffices(archives.unpacked(active.packages_archive), lines):
        progress.say(f"The packages of {active} still fit")
        versions, kept = present, active.packages_archive
        target = archives.unpacked(kept)
    else:
        plan = packages.resolve(progress, trial, lines, present)
        versions, kept = plan.versions, ""
        if versions:
            packages.install(progress, trial, plan, target)
    slug = generation.deployment.slug
    # The server reads what it validates, and a build script may have left links in the copy.
    top = source if progress.confined else trial
    root = top / generation.agent_folder
    project = validate(progress, slug, top, root, target if versions else None)
    _finish(
        progress,
        generation,
        packages=versions,
        egress_domains=project.reachable_domains,
        source_archive=archives.store(source),
        packages_archive=kept or (archives.store(target) if versions else ""),
    )


def _fetch(progress: BuildProgress, generation: Generation, source: Path) -> None:
    if generation.source == Source.GIT:
        fetched = git_source.fetch(progress, generation, _credential(generation), source)
        generation.agent_folder = fetched.agent_folder
        progress.row.update(commit=fetched.commit, agent_folder=fetched.agent_folder)
    elif generation.source == Source.UPLOAD:
        progress.say("Unpacking the upload")
        with default_storage.open(generation.upload) as file:
            unpack(file, source, generation.agent_folder)
    else:
        progress.say("Writing the form's files")
        for name, text in AgentForm.model_validate(generation.form).files().items():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            (source / name).write_text(text, "utf-8")
        for name, digest in (generation.files or {}).items():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            (source / name).write_bytes(contents.read(generation.deployment_id, digest))


def _with_django_project(source: Path, agent: Path) -> list[Path]:
    """The agent's folder, and its Django project's if that is another."""
    django = written_django(agent)
    if django is None:
        return [agent]
    project = (agent / django.path).resolve()
    if not project.is_relative_to(source.resolve()):
        raise BuildError(OUTSIDE_THE_SOURCE.format(path=django.path))
    return list(dict.fromkeys([project, agent.resolve()]))


def _credential(generation: Generation) -> str:
    """The stored credential belongs to the latest Git URL, which may not be this build's."""
    deployment = generation.deployment
    latest = deployment.latest_from(Source.GIT)
    if not (deployment.git_credential and latest and latest.git_url == generation.git_url):
        return ""
    if (credential := decrypt(deployment.git_credential)) is None:
        raise BuildError("No key of this server decrypts the Git credential. Give it again.")
    return credential


@transaction.atomic
def _finish(progress: BuildProgress, generation: Generation, **result: Any) -> None:
    # The lock keeps a redeploy from naming the upload, and a delete from missing an archive.
    Deployment.objects.select_for_update().filter(id=generation.deployment_id).first()
    # An upload as it came may hold a .env, so the checked folder takes its place.
    upload = generation.upload and result["source_archive"]
    ready = {"status": Generation.Status.READY, "log": appended("Built"), "upload": upload}
    progress.row.update(**ready, **result)
    for name in (generation.upload, result["source_archive"], result["packages_archive"]):
        transaction.on_commit(partial(archives.remove_if_unused, name))


def _fail(progress: BuildProgress, cause: str) -> None:
    progress.row.update(**failed(one_line(progress.safe(cause))))
