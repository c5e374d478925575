"""Puts uploaded files, and the contents of zips, into a draft."""

import unicodedata
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from django.core.files.uploadedfile import UploadedFile

from agentserve.config import get_config
from agentserve.deployments.drafts import files
from agentserve.jobs.write_pause import pause_after
from agentserve.loader.declarations.knowledge import FOLDER, is_document
from agentserve.web.errors import Refusal

# Each change is one transaction, and a long one would hold up the turns.
_FILES_A_CHANGE = 200
_BYTES_A_CHANGE = 8 * 2**20
# Python unpacks the other methods with no limit on memory.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_ENCRYPTED, _UTF8_NAME = 0x1, 0x800


@dataclass
class Outcome:
    stored: int = 0
    problems: list[str] = field(default_factory=list)


def store(slug: str, actor: str, uploads: "list[UploadedFile[bytes]]") -> Outcome:
    """A file that cannot be stored does not keep the others out."""
    outcome, batch = Outcome(), {}
    try:
        for path, data in _documents(uploads, outcome.problems):
            batch[path] = data
            if len(batch) == _FILES_A_CHANGE or sum(map(len, batch.values())) > _BYTES_A_CHANGE:
                with pause_after():
                    files.change_files(slug, actor, put=batch)
                outcome.stored, batch = outcome.stored + len(batch), {}
        files.change_files(slug, actor, put=batch)
        outcome.stored += len(batch)
    except Refusal as refusal:
        outcome.problems.insert(0, f"The upload was stopped. {refusal}")
    return outcome


def _documents(
    uploads: "list[UploadedFile[bytes]]", problems: list[str]
) -> Iterator[tuple[str, bytes]]:
    seen = set()
    for upload in uploads:
        is_zip = (name := upload.name or "").lower().endswith(".zip")
        for source, data in _unzipped(upload, problems) if is_zip else [(name, upload.read())]:
            path = FOLDER + unicodedata.normalize("NFC", source)
            try:
                files.check_path(path)
            except Refusal as refusal:
                problems.append(str(refusal))
                continue
            if not is_document(source):
                problems.append(f"{source} is left out, since its name is a hidden file's.")
            elif path.casefold() in seen:
                problems.append(f"Two files are named {source}. Only the first was added.")
            else:
                seen.add(path.casefold())
                yield path, data


def _unzipped(upload: "UploadedFile[bytes]", problems: list[str]) -> Iterator[tuple[str, bytes]]:
    config = get_config()
    try:
        with zipfile.ZipFile(upload) as archive:
            members = [(_name(each), each) for each in archive.infolist()]
            members = [(n, each) for n, each in members if n[-1:] != "/" and _is_wanted(n)]
            if not members:
                fault = "has no documents in it"
            elif len(members) > config.max_source_files:
                fault = f"has more than {config.max_source_files:,} files"
            elif sum(each.file_size for _, each in members) > config.max_source_bytes:
                fault = f"unpacks to more than {config.max_source_bytes:,} bytes"
            elif any(each.flag_bits & _ENCRYPTED for _, each in members):
                fault = "needs a password. Zip the files again without one"
            elif any(each.compress_type not in _METHODS for _, each in members):
                fault = "is compressed in an unusual way. Zip the files again with Deflate"
            else:
                for name, each in members:
                    with archive.open(each) as file:
                        yield name, file.read(each.file_size + 1)
                return
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError, OSError):
        fault = "is damaged, or is no zip. Zip the files again"
    problems.append(f"{upload.name} {fault}.")


def _is_wanted(name: str) -> bool:
    """A path that leads out of the folder is kept, so that its refusal is reported."""
    return is_document(name) or ".." in name.split("/")


def _name(member: zipfile.ZipInfo) -> str:
    """macOS writes names in UTF-8 without saying so, and old Windows tools use backslashes."""
    name = member.filename
    if not member.flag_bits & _UTF8_NAME:
        as_utf8 = name.encode("cp437", "replace").decode(errors="replace")
        name = name if "\ufffd" in as_utf8 else as_utf8
    return name.replace("\\", "/").removeprefix("./")
