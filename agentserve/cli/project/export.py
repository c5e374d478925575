"""Turns an exported generation back into a folder."""

import io
import stat
import tarfile
import time
import zipfile
from pathlib import Path


def unzip(packed: bytes, folder: Path) -> None:
    """Fill `folder` with what is in the zip's top folder.

    It goes by way of a tar: zipfile drops links and modes, and tarfile's filter keeps links inside.
    """
    if not hasattr(tarfile, "data_filter"):
        raise ValueError("unpacking it safely needs Python 3.11.4 or newer")
    tar = io.BytesIO()
    try:
        with zipfile.ZipFile(io.BytesIO(packed)) as source, tarfile.open(None, "w", tar) as copy:
            for entry in source.infolist():
                member = tarfile.TarInfo(entry.filename.partition("/")[2])
                content, mode = source.read(entry), entry.external_attr >> 16
                if stat.S_ISLNK(mode):
                    member.type, member.linkname = tarfile.SYMTYPE, content.decode()
                else:
                    member.size, member.mode = len(content), 0o644 | (mode & 0o111)
                member.mtime = int(time.time())
                copy.addfile(member, io.BytesIO(content))
        tar.seek(0)
        with tarfile.open(fileobj=tar) as archive:
            archive.extractall(folder, filter="data")
    except (zipfile.BadZipFile, tarfile.TarError) as error:
        raise ValueError(f"the server's archive cannot be used: {error}") from None
