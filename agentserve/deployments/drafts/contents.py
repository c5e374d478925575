"""The bytes of a form agent's files, stored once for each digest."""

import hashlib
from collections.abc import Iterable

from agentserve.deployments.models import Draft, FileContent, Generation


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def save(deployment_id: int, data: bytes) -> None:
    stored = FileContent.objects.filter(deployment_id=deployment_id, sha256=digest_of(data))
    if not stored.exists():
        stored.create(
            deployment_id=deployment_id, sha256=digest_of(data), size=len(data), data=data
        )


def read(deployment_id: int, digest: str) -> bytes:
    return bytes(FileContent.objects.get(deployment_id=deployment_id, sha256=digest).data)


def sizes(deployment_id: int) -> dict[str, int]:
    stored = FileContent.objects.filter(deployment_id=deployment_id)
    return dict(stored.values_list("sha256", "size"))


def remove_unused(deployment_id: int, digests: Iterable[str]) -> None:
    """The caller holds the deployment's lock, so nothing can start to use them meanwhile."""
    if not (unused := set(digests)):
        return
    for model in (Draft, Generation):
        users = model.objects.filter(deployment_id=deployment_id)
        for files in users.values_list("files", flat=True):
            unused -= set((files or {}).values())
    FileContent.objects.filter(deployment_id=deployment_id, sha256__in=unused).delete()
