"""Reads, puts and removes a draft's files. A path starts at the project's top: agent/apis/a.toml"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

from agentserve.config import get_config
from agentserve.deployments.drafts import contents, store
from agentserve.deployments.models import Draft
from agentserve.text.sanitize import clean
from agentserve.web.errors import Refusal

FOLDERS = ("agent/apis/", "agent/knowledge/", "agent/knowledge.toml", "evals/", "fixtures/")
_MOST_NAME_BYTES = 255
_MOST_PATH_BYTES = 700


@dataclass(frozen=True)
class DraftFile:
    path: str
    size: int
    sha256: str


def list_files(slug: str, folder: str = "") -> list[DraftFile]:
    draft = store.find(slug)
    sizes = contents.sizes(draft.deployment_id)
    return [
        DraftFile(path, sizes.get(digest, 0), digest)
        for path, digest in sorted(draft.files.items())
        if path.startswith(folder)
    ]


def read_file(slug: str, path: str) -> bytes:
    draft = store.find(slug)
    if path not in draft.files:
        raise Refusal("not_found", f"The draft of {slug} has no file {path[:200]!r}.")
    return contents.read(draft.deployment_id, draft.files[path])


def change_files(
    slug: str,
    actor: str,
    put: Mapping[str, bytes] | None = None,
    remove: Iterable[str] = (),
    seen: Mapping[str, str] | None = None,
) -> Draft:
    """Make all the changes or none.

    `seen` has the digests that a page was made from, with "" for a file that was not there.
    If one has changed since, this is refused as a conflict.
    """
    put = put or {}
    for path in put:
        check_path(path)
    digests = {path: contents.digest_of(data) for path, data in put.items()}
    with store.changing(slug, actor) as draft:
        for path, digest in (seen or {}).items():
            if draft.files.get(path, "") != digest:
                raise Refusal("conflict", f"Someone changed {path} after you opened this page.")
        gone = set(remove)
        draft.files = {path: d for path, d in draft.files.items() if path not in gone} | digests
        _check_distinct(draft.files)
        new_sizes = {digests[path]: len(data) for path, data in put.items()}
        _check_limits(draft.files, contents.sizes(draft.deployment_id) | new_sizes)
        for data in put.values():
            contents.save(draft.deployment_id, data)
    return draft


def check_path(path: str) -> None:
    parts = path.split("/")
    if not path.startswith(FOLDERS) or {"", ".", ".."} & set(parts):
        fault = f"it must be inside {', '.join(FOLDERS)}"
    elif clean(path) != path or "\\" in path or any(char < " " for char in path):
        fault = "its name has a backslash or a control character"
    elif len(path.encode()) > _MOST_PATH_BYTES or any(
        len(part.encode()) > _MOST_NAME_BYTES for part in parts
    ):
        fault = "its name is too long"
    else:
        return
    raise Refusal("invalid_request", f"{path[:200]!r} cannot be stored: {fault}.")


def _check_distinct(paths: Iterable[str]) -> None:
    """The files are written to disks, and some of those ignore case."""
    taken: dict[str, str] = {}
    for path in paths:
        if (other := taken.setdefault(path.casefold(), path)) != path:
            raise Refusal("invalid_request", f"{path} differs from {other} only in letter case.")
    for folded, path in taken.items():
        for folder in map(str, PurePosixPath(folded).parents):
            if folder in taken:
                raise Refusal("invalid_request", f"{path} is inside {taken[folder]}, a file.")


def _check_limits(files: Mapping[str, str], sizes: Mapping[str, int]) -> None:
    config = get_config()
    if len(files) > config.max_source_files:
        limit = f"{config.max_source_files:,} files (AGENTSERVE_MAX_SOURCE_FILES)"
    elif sum(sizes[digest] for digest in files.values()) > config.max_source_bytes:
        limit = f"{config.max_source_bytes:,} bytes of files (AGENTSERVE_MAX_SOURCE_BYTES)"
    else:
        return
    raise Refusal("invalid_request", f"An agent may have at most {limit}.")
