"""Unpacks an archive that nobody has checked yet."""

import gzip
import os
import shutil
import tarfile
import zlib
from pathlib import Path, PurePosixPath
from typing import IO, cast

from agentserve.config import get_config
from agentserve.deployments.builds.progress import BuildError
from agentserve.loader.coding_assistant_files import assistant_files
from agentserve.text.sanitize import clean

_HEADER_BYTES = 4096


def unpack(gzipped_tar: IO[bytes], root: Path, agent_folder: str = "") -> None:
    """Fill `root`, less what no generation keeps. Links come last, so nothing is written by one."""
    try:
        with gzip.open(gzipped_tar) as plain:
            stream = cast(IO[bytes], _Bounded(plain))
            with tarfile.open(fileobj=stream, mode="r|") as archive:
                links = _write_files(archive, root)
            while stream.read(2**16):  # The checksum is at the very end.
                pass
        for path in assistant_files(root / agent_folder):
            path.unlink()
        _make_links(links, root)
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError) as error:
        raise BuildError(f"The archive is not a whole gzipped tar: {error}.") from None
    except OSError as error:
        name = str(error.filename or "").removeprefix(f"{root}/")
        raise BuildError(f"Cannot unpack {name[:200]!r}: {error.strerror}.") from None


class _Bounded:
    """tarfile holds a header in memory, however large it says it is."""

    def __init__(self, stream: gzip.GzipFile) -> None:
        config = get_config()
        self._stream = stream
        self._remaining = config.max_source_bytes + (config.max_source_files + 8) * _HEADER_BYTES

    def read(self, size: int) -> bytes:
        data = self._stream.read(size)
        self._remaining -= len(data)
        if self._remaining < 0:
            raise _too_large()
        return data


def _write_files(archive: tarfile.TarFile, root: Path) -> dict[Path, str]:
    config = get_config()
    links, remaining = {}, config.max_source_bytes
    for count, member in enumerate(archive, 1):
        if count > config.max_source_files:
            raise BuildError(
                f"The source has more than {config.max_source_files:,} files and folders, "
                "the limit (AGENTSERVE_MAX_SOURCE_FILES)."
            )
        path = _inside(root, member.name)
        twin = _inside(root, member.linkname) if member.islnk() else None
        if any(_is_left_out(each.relative_to(root)) for each in (path, twin) if each):
            continue
        remaining -= twin.stat().st_size if twin else member.size
        if remaining < 0:
            raise _too_large()
        (path if member.isdir() else path.parent).mkdir(parents=True, exist_ok=True)
        if member.issym():
            links[path] = member.linkname
        elif twin:
            shutil.copy(twin, path)
        elif member.isfile() and (content := archive.extractfile(member)):
            with path.open("wb") as file:
                shutil.copyfileobj(content, file)
            path.chmod(0o755 if member.mode & 0o100 else 0o644)
        elif not member.isdir():
            raise BuildError(f"{member.name[:200]!r} is a device or a pipe, not a file.")
    return links


def _make_links(links: dict[Path, str], root: Path) -> None:
    # Every folder exists by now, so a link that would stand in for one fails here.
    for path, target in links.items():
        path.symlink_to(target)
    for path, target in links.items():
        name = path.relative_to(root)
        as_written = PurePosixPath(os.path.normpath(name.parent / target))
        leaves = as_written.is_absolute() or ".." in as_written.parts
        if leaves or not Path(os.path.realpath(path)).is_relative_to(root):
            raise BuildError(f"The link {str(name)!r} leads out of the folder, to {target!r}.")
    for path in links:
        try:
            os.path.realpath(path, strict=True)
        except OSError:
            path.unlink()  # It leads nowhere, as one to .env now does.


def _inside(root: Path, name: str) -> Path:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts:
        raise BuildError(f"The path {name[:200]!r} leads out of the folder.")
    if clean(name) != name:
        raise BuildError(f"The name {name[:200]!r} is not UTF-8. Rename the file.")
    return root / path


def _is_left_out(path: Path) -> bool:
    return any(part in (".git", ".agentserve") or part.startswith(".env") for part in path.parts)


def _too_large() -> BuildError:
    return BuildError(
        f"The source unpacks to more than {get_config().max_source_bytes:,} bytes, "
        "the limit (AGENTSERVE_MAX_SOURCE_BYTES)."
    )
