"""Reads the files that have joined a conversation, and logs what the model gets of each."""

import asyncio
import logging
import math
from dataclasses import asdict, dataclass
from typing import Any, Literal

from agentserve import node_health
from agentserve.config import get_config
from agentserve.documents.types import Document, Picture, Unreadable
from agentserve.masking.maskers import mask
from agentserve.providers.files.file_support import NO_TEXT, takes_pdfs
from agentserve.providers.files.withheld_files import READ_TOOL, label, unanswered_files
from agentserve.providers.types import ModelFile
from agentserve.sdk.agent import Model
from agentserve.sdk.events import FileRead, FileUnreadable
from sessions.attachments.storage import FileGone
from sessions.history.files import MAX_REQUEST_BYTES, UnreadFile
from sessions.log.transaction import Draft, WithPrivate
from sessions.turns.files import conversions
from sessions.turns.files.excerpts import START_CHARS, excerpt
from sessions.turns.journal import Journal
from sessions.workspaces.attached_files import FOLDER, has_copies

GONE = "is no longer in the server's storage. Send it again."

_FILES_A_STEP = 30
_MOST_PDF_PAGES = 100
_TOKENS_A_PAGE = 2000
_PATCH_PIXELS = 28
_MOST_IMAGE_TOKENS = 1600
_TOO_MANY = "came with more files than the model can be sent at once. Ask about it by itself."
_LONG_SCAN = "is a scan with no text, and too long or protected to be sent as it is. Send a part."
_COPIED = f"Commands find the original in the workspace's {FOLDER}/ folder."
_NO_STORAGE = "could not be fetched from the server's storage. Ask about it again later."

logger = logging.getLogger("agentserve.turns")


async def read_new_files(journal: Journal, model: Model) -> None:
    history = journal.history
    room = MAX_REQUEST_BYTES - sum(file.size for file in unanswered_files(history.recent))
    most = max(_FILES_A_STEP, get_config().max_attachments)
    drafts: list[Draft] = []
    copied = await asyncio.to_thread(has_copies, journal.claim.project, journal.claim.log)
    for number, unread in enumerate(list(history.unread_files)):
        reading = _Reading(unread, model, room, _COPIED if copied and not unread.call_id else "")
        drafts.append(await reading.outcome() if number < most else reading.too_many())
        room = reading.room
    if not node_health.stopping.is_set():
        await journal.write(*drafts)


def unreadable(
    file_id: str, name: str, call_id: str | None, code: str, fault: str
) -> FileUnreadable:
    message = f"{name} {fault}"
    return FileUnreadable(file_id=file_id, name=name, code=code, message=message, call_id=call_id)


@dataclass
class _Reading:
    unread: UnreadFile
    model: Model
    room: int  # The bytes that the next request has left for files.
    note: str = ""

    async def outcome(self) -> Draft:
        ref = self.unread.ref
        try:
            result = await conversions.converted(ref.id, ref.name, ref.media_type)
            if isinstance(result, Picture):
                return await self._picture(result)
            return await self._document(result)
        except Unreadable as error:
            if self.unread.call_id and error.cause in ("unsupported", "empty"):
                # A tool may well make an archive or a recording for the person alone.
                return self._read("name", f"[Made {self._label}, which you cannot look into.]")
            return self._unreadable(error.cause, error.fault)
        except FileGone:
            return self._unreadable("missing", GONE)
        except Exception:  # A storage raises what it likes, and no later turn may fail for it.
            logger.exception("The file %s could not be read.", ref.id)
            return self._unreadable("missing", _NO_STORAGE, more=True)

    def too_many(self) -> Draft:
        return self._unreadable("too_many", _TOO_MANY, more=True)

    async def _picture(self, picture: Picture) -> Draft:
        if len(picture.data) > self.room:
            return self.too_many()
        across, down = (math.ceil(n / _PATCH_PIXELS) for n in (picture.width, picture.height))
        tokens = min(across * down, _MOST_IMAGE_TOKENS)
        frames = f", only the first of its {picture.frames} frames" if picture.frames > 1 else ""
        file = await self._file(picture.media_type, len(picture.data), tokens)
        return self._read("image", f"[Image {self._label}{frames}]", file=file)

    async def _document(self, document: Document) -> Draft:
        ref, pages = self.unread.ref, len(document.sections)
        whole = await asyncio.to_thread(lambda: document.text)
        # What an agent's code puts out is masked. A caller's file is never rewritten.
        text = await asyncio.to_thread(mask, whole) if self.unread.call_id else whole
        start = excerpt(ref.name, ref.id, text, 0, START_CHARS) if document.has_text else ""
        more = len(text) > START_CHARS
        as_it_is = document.format == "pdf" and takes_pdfs(self.model)
        fits = pages <= _MOST_PDF_PAGES and ref.size <= self.room
        if as_it_is and fits and not document.protected and text == whole:
            tokens = pages * _TOKENS_A_PAGE
            file = await self._file("application/pdf", ref.size, tokens, text=start)
            return self._read("pdf", f"[PDF {self._label}]", file=file, more=more)
        if not start:
            return self._unreadable("no_text", _LONG_SCAN if as_it_is else NO_TEXT)
        return self._read("text", start, more=more)

    async def _file(self, media_type: str, size: int, tokens: int, **fields: Any) -> dict[str, Any]:
        ref = self.unread.ref
        digest = await asyncio.to_thread(conversions.digest, ref.id)
        self.room -= size
        fields |= {"digest": digest, "call_id": self.unread.call_id}
        return asdict(ModelFile(ref.id, ref.name, media_type, size, tokens, **fields))

    def _read(
        self, sent_as: Literal["image", "pdf", "text", "name"], text: str, **private: Any
    ) -> Draft:
        ref, call_id = self.unread.ref, self.unread.call_id
        read = FileRead(file_id=ref.id, name=ref.name, sent_as=sent_as, call_id=call_id)
        return WithPrivate(
            read, {"text": f"{text}\n[{self.note}]" if self.note else text, **private}
        )

    def _unreadable(self, code: str, fault: str, more: bool = False) -> Draft:
        ref = self.unread.ref
        event = unreadable(ref.id, ref.name, self.unread.call_id, code, fault)
        told = f"{fault} {READ_TOOL} may show it." if more else fault
        return WithPrivate(event, {"fault": f"{told} {self.note}".strip(), "more": more})

    @property
    def _label(self) -> str:
        return label(self.unread.ref.name, self.unread.ref.id)
