"""Packs an agent's folder for `deploy --dir`."""

import io
import os
import tarfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from agentserve.agent_files.django_layout import module_file, settings_not_found
from agentserve.cli.project.gitignore import Rule, is_ignored, rules_above, rules_in
from agentserve.cli.remote.credentials import login_file
from agentserve.cli.terminal import CliError
from agentserve.loader.source_layout import SourceLayout, layout_of, written_django

_NEVER = (".git", ".agentserve", "__pycache__")
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


def source_of(folder: Path) -> SourceLayout[Path]:
    """The agent's folder, and the Django project that goes with it."""
    root = folder.resolve()
    if not (root / "agent").is_dir():
        raise CliError(f"{root} has no agent/instructions.md. Point --dir at one agent's folder.")
    django = written_django(root)
    if django is None or not django.path.startswith(".."):
        return SourceLayout(root, root, root)
    layout = layout_of(root, django)
    # With a wrong path, a folder that has nothing to do with the agent would be sent.
    if layout and any(module_file(layout.project, name) for name in ("manage", django.settings)):
        return layout
    fault = settings_not_found(root, django.path, django.settings)
    raise CliError(f"django: {fault}. Nothing was sent.")


def pack(source: SourceLayout[Path], state_root: Path | None, limits: Mapping[str, int]) -> bytes:
    """Return a gzipped tar of `source.top`, or refuse what the server would."""
    private = {path.expanduser().resolve() for path in (login_file(), state_root) if path}
    try:
        files = [path for f in source.folders for path in _walk(f, rules_above(f), private)]
        members = [_member(source, path) for path in files]
        if len(members) > limits["files"]:
            raise _too_large(members, f"has more than {limits['files']:,} files")
        if sum(member.size for member in members) > limits["unpackedBytes"]:
            raise _too_large(members, f"is larger than {limits['unpackedBytes']:,} bytes")
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=6) as archive:
            for path, member in zip(files, members, strict=True):
                if member.issym():
                    archive.addfile(member)
                elif packed.tell() <= limits["bytes"]:
                    with path.open("rb") as file:
                        archive.addfile(member, file)
    except OSError as error:
        raise CliError(
            f"Cannot read {error.filename or source.top}: {error.strerror or error}."
        ) from None
    if packed.tell() > limits["bytes"]:
        raise _too_large(members, f"packs to more than {limits['bytes']:,} bytes")
    return packed.getvalue()


def _walk(folder: Path, rules: list[Rule], private: set[Path]) -> Iterator[Path]:
    rules = [*rules, *rules_in(folder)]
    for path in sorted(folder.iterdir()):
        if path.name in _NEVER or path.name.startswith(".env") or path in private:
            continue
        descend = path.is_dir() and not path.is_symlink()
        if is_ignored(path, descend, rules) or _is_environment(path):
            continue
        if descend:
            yield from _walk(path, rules, private)
        elif path.is_symlink() or path.is_file():
            yield path


def _is_environment(path: Path) -> bool:
    return any((path / mark).exists() for mark in _ENVIRONMENT_MARKS)


def _member(source: SourceLayout[Path], path: Path) -> tarfile.TarInfo:
    member, status = tarfile.TarInfo(path.relative_to(source.top).as_posix()), path.lstat()
    member.mtime = int(status.st_mtime)
    if path.is_symlink():
        target = Path(os.path.realpath(path))
        if not any(map(target.is_relative_to, source.folders)):
            raise CliError(
                f"{member.name} is a link to {target}, outside the folder. "
                "Copy that in, or list the link in .gitignore. Nothing was sent."
            )
        member.type, member.linkname = tarfile.SYMTYPE, os.path.relpath(target, path.parent)
    else:
        member.size, member.mode = status.st_size, 0o755 if status.st_mode & 0o100 else 0o644
    return member


def _too_large(members: list[tarfile.TarInfo], how: str) -> CliError:
    largest = sorted(members, key=lambda member: member.size, reverse=True)[:5]
    listed = "".join(f"\n  {member.size:>13,}  {member.name}" for member in largest)
    return CliError(
        f"The folder {how}, the server's limit, so nothing was sent. "
        f"List what the agent does not need in .gitignore. The largest files:{listed}"
    )
