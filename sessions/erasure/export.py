"""Writes all that is held about an end user to a zip, a row or a file at a time."""

import json
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZipFile

from django.core.serializers.json import DjangoJSONEncoder
from django.db.models import Q
from django.utils import timezone
from pydantic.alias_generators import to_camel

from agentserve.access import audit
from agentserve.access.callers import Caller
from agentserve.access.end_users.user_data import Subject, UserRows, declared
from agentserve.harness.workspace.file_masker import FileMasker, shown_path
from agentserve.harness.workspace.safe_open import open_file
from agentserve.masking import maskers
from agentserve.text.sanitize import clean
from sessions.attachments import storage
from sessions.erasure import files, search
from sessions.models import SessionFile
from sessions.workspaces import folders

MAX_FILE_BYTES = 64 * 2**20

_ROWS_AT_ONCE = 50
# Text columns that hold JSON, which the export gives as values.
_JSON_COLUMNS = {"data", "input", "files", "value", "payload", "answer", "notes", "user", "abs"}
_JSON_COLUMNS.add("channel_state")
# Besides separators and what Windows refuses: it drops a final dot or space, which covers `..`.
_UNSAFE = re.compile(
    r'[\x00-\x1f\x7f<>:"/\\|?*]|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))', re.I
)


def export_user(caller: Caller, agent: str, principal: str) -> IO[bytes]:
    """Return the zip as a temporary file, which has no name and goes when it is closed."""
    caller.require_reach(agent)
    caller.require("users")
    folders.require_shared()
    file = tempfile.TemporaryFile()  # noqa: SIM115 (the caller closes it)
    try:
        with ZipFile(file, "w", ZIP_DEFLATED) as archive:
            is_known = _Export(Subject(agent, principal), archive).write()
        # An export that checks an erasure must not put the name back.
        named = {"user": principal} if is_known else {}
        audit.record(caller.principal, "user.export", agent, **named)
    except BaseException:
        file.close()
        raise
    file.seek(0)
    return file


def safe_name(path: str) -> str:
    """A model or a user chose the path, and it must unpack inside its folder on any system."""
    return "/".join(_UNSAFE.sub("_", part) or "_" for part in clean(path).split("/"))


class _Export:
    def __init__(self, subject: Subject, archive: ZipFile) -> None:
        self.subject, self.archive = subject, archive
        # Of a fork that someone else made, only the copied turns are the user's.
        self.found = search.find(subject)
        children = [search.children_of_turns(*each) for each in self.found.turns.items()]
        tops = [*self.found.owned, *(child for some in children for child in some)]
        self.sessions = search.with_descendants(tops) + search.deleted_sessions(subject)
        self.left_out: list[str] = []
        self._names: set[str] = set()

    def write(self) -> bool:
        """Return whether anything is held."""
        counts = {rows.name: self._write_rows(rows) for rows in declared()}
        for session_id in self.found.owned:
            for agent, workspace in files.own_workspaces(session_id).items():
                self._write_workspace(agent, workspace, f"files/{session_id}/{agent}")
        self._write_attachments()
        summary = {
            "agent": self.subject.agent,
            "userId": self.subject.user_id,
            "exportedAt": timezone.now(),
            "rows": counts,
            "filesLeftOut": self.left_out,
        }
        self.archive.writestr("export.json", json.dumps(summary, indent=2, cls=DjangoJSONEncoder))
        return any(counts.values())

    def _conditions(self, rows: UserRows) -> Iterator[Q]:
        for some in search.batches(self.sessions):
            if rows.session:
                yield Q(**{f"{rows.session}__in": some})
            if rows.of_sessions:
                yield rows.of_sessions(some)
        if rows.of_turns:
            for session_id, turn_ids in self.found.turns.items():
                yield rows.of_turns(session_id, sorted(turn_ids))
        if rows.of_user:
            yield rows.of_user(self.subject)

    def _write_rows(self, rows: UserRows) -> int:
        chosen = (
            rows.matching(each).values_list("pk", flat=True) for each in self._conditions(rows)
        )
        keys = sorted({key for some in chosen for key in some})
        if keys:
            with self.archive.open(f"{rows.name}.ndjson", "w", force_zip64=True) as member:
                for some in search.batches(keys, _ROWS_AT_ONCE):
                    for row in rows.matching(Q(pk__in=some)).values(*rows.exported):
                        member.write(_line(row))
        return len(keys)

    def _write_attachments(self) -> None:
        [uses] = (rows for rows in declared() if rows.model is SessionFile)
        named = (
            uses.matching(each).values_list("file_id", "file__name")
            for each in self._conditions(uses)
        )
        for file_id, name in sorted({pair for some in named for pair in some}):
            path = f"attachments/{file_id}/{safe_name(name)}"
            try:
                with storage.open_file(file_id) as stored, self.archive.open(path, "w") as member:
                    shutil.copyfileobj(stored, member)
            except storage.FileGone:
                self.left_out.append(path)

    def _write_workspace(self, agent: str, workspace: Path, folder: str) -> None:
        if not workspace.is_dir():
            return
        masker, found = maskers.for_agent(agent), []
        try:
            view = folders.view_of(workspace)
            for path, real in view.files(view.root):
                found.append((shown_path(masker, clean(view.name(path))), real))
        except OSError:  # It cannot be read, or has too many files to list in time.
            self.left_out.append(f"{folder}/")
        for shown, real in found:
            name = self._unique(f"{folder}/{safe_name(shown)}")
            if (content := _read(real, masker)) is None:
                self.left_out.append(name)
            else:
                self.archive.writestr(name, content)

    def _unique(self, name: str) -> str:
        """Some disks ignore case."""
        while name.casefold() in self._names:
            name += "_"
        self._names.add(name.casefold())
        return name


def _read(path: Path, masker: maskers.Masker) -> bytes | None:
    try:
        with open_file(path) as file:
            if len(content := file.read(MAX_FILE_BYTES + 1)) > MAX_FILE_BYTES:
                return None
            text = content.decode(errors="surrogateescape")
            # Binary data would spell a short secret by chance.
            text = FileMasker(masker, file).mask(text, short=b"\0" not in content)
    except OSError:
        return None
    return text.encode(errors="surrogateescape")


def _line(row: dict[str, Any]) -> bytes:
    for column in _JSON_COLUMNS.intersection(row):
        row[column] = json.loads(row[column] or "null")
    if "payload" in row:  # A delivery is stored as it came, with any secret in it.
        row["payload"] = maskers.everything.mask(row["payload"], short=False)
    named = {_field_name(column): value for column, value in row.items()}
    return f"{json.dumps(named, cls=DjangoJSONEncoder, ensure_ascii=False)}\n".encode(
        errors="replace"
    )


def _field_name(column: str) -> str:
    return to_camel(column.rpartition("__")[2].replace("uid", "id"))
