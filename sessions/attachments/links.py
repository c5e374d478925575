"""Links that open one file with no token, because an `<img>` or a click cannot send one."""

from datetime import UTC, datetime, timedelta

from django.core.signing import Signer
from django.utils.crypto import constant_time_compare

from agentserve.access.models import EndUser
from agentserve.sdk.events import FileRef
from sessions.models import SessionFile, StoredFile

# It counts from when the file was made, so that every reading of a reply has the same link.
_LIFETIME = timedelta(days=1)


def link_to(file: FileRef) -> str:
    return f"{file.url}?key={_key(file.id)}"


def linked_file(agent: str, file_id: str, key: str) -> StoredFile | None:
    """Return the file if the key is its own, the link is young, and a session still has it.

    A blocked user's sessions do not count.
    """
    if not constant_time_compare(key, _key(file_id)):
        return None
    uses = SessionFile.objects.filter(file_id=file_id, session__agent=agent)
    young = uses.filter(file__created_at__gt=datetime.now(UTC) - _LIFETIME)
    blocked = EndUser.objects.filter(agent=agent, blocked=True).values("principal")
    use = young.exclude(session__owner__in=blocked).select_related("file").first()
    return use.file if use else None


def _key(file_id: str) -> str:
    return Signer(salt="agentserve.file_links").signature(file_id)
