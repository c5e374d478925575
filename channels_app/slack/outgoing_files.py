"""Posts a file that a turn made in its thread, once."""

import json

from agentserve.integrations.slack import files
from agentserve.integrations.slack.api import SlackError
from agentserve.integrations.slack.text import as_plain_message
from agentserve.sdk.events import FileRef
from agentserve.web.pool import in_pool
from channels_app.slack.threads import Thread, ignore_permanent_error
from sessions.attachments import storage


async def post_file(thread: Thread, made: FileRef, session_url: str) -> None:
    try:
        await _share_once(thread, made)
    except (SlackError, storage.FileGone) as error:
        if isinstance(error, SlackError) and error.passing:
            raise
        told = f"I made {made.name}, but could not post it here. {error}"
        if isinstance(error, SlackError):
            told += f" You can download it at {session_url}"
        await thread.put(made.id, as_plain_message(told))


async def _share_once(thread: Thread, made: FileRef) -> None:
    """Slack shares an upload only once, so its id is stored first for the next attempt."""
    key = f"upload:{made.id}"
    if earlier := await thread.store.get(key):
        if await _is_shared(thread, earlier):
            return
        with ignore_permanent_error():
            return await _share(thread, earlier, made.name)
        # Slack may have been sharing it just then. If not, the upload has expired.
        if await _is_shared(thread, earlier):
            return
    file = await in_pool(storage.load, made)
    upload_id = await files.upload(thread.api, file.name, file.data)
    await thread.store.set(key, upload_id, session_id=thread.session_id)
    await _share(thread, upload_id, made.name)


async def _share(thread: Thread, upload_id: str, title: str) -> None:
    await thread.api.call(
        "files.completeUploadExternal",
        files=json.dumps([{"id": upload_id, "title": title}]),
        channel_id=thread.channel,
        thread_ts=thread.ts,
    )


async def _is_shared(thread: Thread, upload_id: str) -> bool:
    with ignore_permanent_error():
        return bool((await thread.api.call("files.info", file=upload_id))["file"].get("shares"))
    return False
