"""Fetches one commit. Nothing is checked out, so no hook, filter or submodule has a part."""

import shutil
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from agentserve.deployments.builds import children
from agentserve.deployments.builds.progress import BuildError, BuildProgress
from agentserve.deployments.builds.unpack import unpack
from agentserve.deployments.models import Generation
from agentserve.harness.git import ATTRIBUTES, cause, environment, login_for
from agentserve.loader.source_layout import layout_of, written_django
from agentserve.sdk.validation.git_urls import SHORT_COMMIT, URL_FORMS, is_ref, is_url


class Fetched(NamedTuple):
    commit: str
    agent_folder: str


def fetch(progress: BuildProgress, generation: Generation, credential: str, root: Path) -> Fetched:
    """Put the generation's subfolder in `root`, with the Django project that the agent names."""
    url, ref = generation.git_url, generation.git_ref or "HEAD"
    subfolder = PurePosixPath(generation.git_subfolder)
    _check(url, ref, subfolder)
    progress.say(f"Fetching {ref} from {url}")
    repository = root.with_name("repository")
    (repository / "info").mkdir(parents=True)
    (repository / "info/attributes").write_text(ATTRIBUTES)
    env = _environment(progress, url, credential)

    def git(*arguments: str, failure: str) -> str:
        outcome = children.run(progress, ["git", *arguments], repository, env=env)
        if outcome.status:
            progress.show(outcome.output)
            raise BuildError(f"{failure}{cause(outcome.output)}")
        return outcome.output.strip()

    git("init", "--quiet", "--bare", "--template=", failure="Git cannot start.")
    unfetched, name = f"Cannot fetch {ref} from {url}.", "FETCH_HEAD"
    try:
        git("fetch", "--quiet", "--no-tags", "--depth=1", "--", url, ref, failure=unfetched)
    except BuildError:
        if not SHORT_COMMIT.fullmatch(ref):
            raise
        progress.say("Fetching the whole history, which a shortened commit needs")
        git("fetch", "--quiet", "--tags", "--", url, "+refs/heads/*:refs/all/*", failure=unfetched)
        name = ref
    missing = f"{url} has no commit {ref}."
    commit = git("rev-parse", "--quiet", "--verify", f"{name}^{{commit}}", failure=missing)
    progress.say(f"At commit {commit}")

    def extract(top: PurePosixPath, *only: PurePosixPath, agent_folder: str = "") -> None:
        tree = f"{commit}:{'/'.join(top.parts)}"
        paths = [f":(literal){folder.relative_to(top)}" for folder in only if folder != top]
        missing = f"{ref} has no folder {str(only[0] if only else top)!r}."
        git("archive", "--format=tgz", "-1", "--output=source.tgz", tree, *paths, failure=missing)
        with (repository / "source.tgz").open("rb") as archive:
            unpack(archive, root, agent_folder)

    extract(subfolder)
    layout = layout_of(subfolder, written_django(root))
    if not (layout and layout.agent_folder):
        return Fetched(commit, "")
    progress.say(f"Adding the Django project in {str(layout.project)!r}")
    shutil.rmtree(root)
    root.mkdir()
    extract(layout.top, *layout.folders, agent_folder=layout.agent_folder)
    return Fetched(commit, layout.agent_folder)


def _check(url: str, ref: str, subfolder: PurePosixPath) -> None:
    if not is_url(url):
        raise BuildError(f"{url!r} is not a Git URL. Give one that {URL_FORMS}.")
    if not is_ref(ref):
        raise BuildError(f"{ref!r} is not the name of a branch, a tag or a commit.")
    if subfolder.is_absolute() or ".." in subfolder.parts:
        raise BuildError(
            f"The subfolder {str(subfolder)!r} leads out of the repository. "
            "Give a path from its top, such as agents/support."
        )
    if not shutil.which("git"):
        raise BuildError("The server has no `git` program. Install it, or upload the folder.")


def _environment(progress: BuildProgress, url: str, credential: str) -> dict[str, str]:
    if login := login_for(url, credential):
        progress.hidden.append(login[1] or login[0])
    elif credential:
        progress.say("The credential is not used: it is for https:// and http:// URLs.")
    return environment(url, login)
