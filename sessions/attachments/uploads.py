"""Holds a message's files to their limits, and stores them before the message is logged."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from django.db.models import Q, Sum

from agentserve.config import get_config
from agentserve.sdk.files import File
from agentserve.sdk.principals import is_end_user, stands_for_visitor
from agentserve.web.errors import Refusal
from sessions.attachments import cleanup, storage
from sessions.models import StoredFile

# End users' files leave this much of the disk to the database.
_SPARE_BYTES = 512 * 2**20
_RETRY_SECONDS = 3600


def check_count(count: int) -> None:
    if count > (most := get_config().max_attachments):
        raise Refusal("too_large", f"attachments: The limit is {most:,} files. Send fewer.")


def check_file_size(name: str, size: int) -> None:
    if size > (most := get_config().max_attachment_bytes):
        fix = f"The limit for a file is {as_megabytes(most)}. Send a smaller one."
        raise Refusal("too_large", f"attachments: {name} is too large. {fix}")


def check_files(files: Sequence[File]) -> None:
    check_count(len(files))
    for file in files:
        check_file_size(file.name, file.size)


def as_megabytes(size: int) -> str:
    return f"{size / 2**20:,.10g} MB" if size % 2**19 == 0 else f"{size:,} bytes"


@contextmanager
def stored(agent: str, sender: str, files: Mapping[str, File]) -> Iterator[None]:
    """Store files under their ids, and remove them again unless the block logs them."""
    if not files:
        yield
        return
    try:
        # The rows come first, so that uploads which arrive together count against each other.
        for file_id, file in files.items():
            storage.register(agent, file, sender, file_id)
        if is_end_user(sender):
            _check_allowance(agent, sender, sum(file.size for file in files.values()))
        for file_id, file in files.items():
            storage.write(file_id, file.data)
        yield
    except Refusal:
        cleanup.discard(files)
        raise
    # After any other error the commit may have happened, so the periodic clean-up decides.


def _check_allowance(agent: str, sender: str, size: int) -> None:
    config = get_config()
    if _sent_in_a_day(Q(agent=agent, sender=sender)) > config.max_user_upload_bytes:
        most = as_megabytes(config.max_user_upload_bytes)
        raise _over("userUploads", f"The limit is {most} of files in 24 hours. Try again later.")
    no_room = "No more files can be accepted now. Send the message without them."
    is_visitor = stands_for_visitor(sender)
    if is_visitor and _sent_in_a_day(Q(by_visitor=True)) > config.max_visitor_upload_bytes:
        raise _over("visitorUploads", no_room)
    if (free := storage.free_bytes()) is not None and free - size < _SPARE_BYTES:
        raise _over("storage", no_room)


def _sent_in_a_day(by: Q) -> int:
    recent = StoredFile.objects.filter(by, created_at__gt=datetime.now(UTC) - timedelta(days=1))
    return recent.aggregate(total=Sum("size"))["total"] or 0


def _over(limit: str, why: str) -> Refusal:
    return Refusal("rate_limited", f"attachments: {why}", retry_after=_RETRY_SECONDS, limit=limit)
