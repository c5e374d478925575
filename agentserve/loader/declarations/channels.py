"""Finds an agent's channels and hooks."""

from pathlib import PurePosixPath

from agentserve.agent_files import readers
from agentserve.agent_files.readers import Declarations
from agentserve.sdk.channels.channel import RESERVED_CHANNELS, Channel, Hook
from agentserve.sdk.validation.names import NAME, NAME_RULE

FOLDERS = ("channels/", "hooks/")


def id_fault(name: str) -> str | None:
    if name.lower() in RESERVED_CHANNELS:
        return f"the channel id {name!r} is reserved"
    return None if NAME.fullmatch(name) else NAME_RULE


def load_channels(code: Declarations) -> dict[str, Channel]:
    channels: dict[str, Channel] = {}
    report = code.snapshot.report
    for name, file in _files(code, "channels/").items():
        if fault := id_fault(name):
            report.error(file, None, f"{fault}; rename the file")
        elif channel := code.read(file, readers.CHANNEL):
            channels[name] = channel
    return channels


def load_hooks(code: Declarations) -> dict[str, Hook]:
    """A file may hold several, so each goes by its file's name and its own."""
    hooks: dict[str, Hook] = {}
    for name, file in _files(code, "hooks/").items():
        found = code.read(file, readers.HOOKS) or {}
        hooks |= {f"{name}.{key}": each for key, each in found.items()}
    return hooks


def _files(code: Declarations, folder: str) -> dict[str, str]:
    snapshot, files = code.snapshot, {}
    for file in snapshot.sources(f"agent/{folder}", ".py"):
        name = PurePosixPath(file).stem
        if snapshot.lineage:
            snapshot.report.warn(file, None, f"ignored: only the top agent has {folder}")
        elif NAME.fullmatch(name):
            files[name] = file
        else:
            snapshot.report.error(file, None, f"the file's name is its id: {NAME_RULE}")
    return files
