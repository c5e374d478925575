"""Fetches the files of a Slack message for the agent, and says which ones it could not."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from agentserve.config import get_config
from agentserve.integrations.slack import files
from agentserve.integrations.slack.api import Api, SlackError
from agentserve.integrations.slack.content import SharedFile
from agentserve.sdk.files import File
from sessions.attachments.uploads import as_megabytes

_REASONS = {
    "external": "It is kept outside Slack. Upload a copy.",
    "missing_scope": "The app lacks the scope files:read. Give it its current manifest.",
    "file_deleted": "It was deleted.",
    "file_not_found": "It was deleted, or the app may not see it.",
}


@dataclass(frozen=True)
class Fetched:
    files: list[File]
    faults: list[str]
    """A sentence about each file that is left out, for the person and the model alike."""


async def fetch_files(api: Api, shared: Sequence[SharedFile], *, last_try: bool) -> Fetched:
    """A temporary error is raised, so that the delivery runs again, unless this is its last try."""
    config = get_config()
    most = config.max_attachments

    async def fetch(place: int, file: SharedFile) -> File | str:
        why = f"A message takes up to {most} files."
        try:
            if place < most:
                return _as_file(await files.download(api, file["id"], config.max_attachment_bytes))
        except SlackError as error:
            if error.passing and not last_try:
                raise
            too_large = f"The limit for a file is {as_megabytes(config.max_attachment_bytes)}."
            why = (_REASONS | {"too_large": too_large}).get(error.code, str(error))
        return f"{file['name']} could not be opened. {why}"

    unique = {file["id"]: file for file in shared}.values()
    results = await asyncio.gather(*(fetch(place, file) for place, file in enumerate(unique)))
    return Fetched(
        [each for each in results if isinstance(each, File)],
        [each for each in results if isinstance(each, str)],
    )


def _as_file(download: files.Download) -> File:
    try:
        return File(*download)
    except ValueError:  # The media type is whatever the sender's program gave Slack.
        return File(download.data, download.name)
