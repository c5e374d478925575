"""Finds an agent's channels and hooks."""

from pathlib import PurePosixPath

from agentserve.agent_files.modules import Modules
from agentserve.sdk.channels.channel import RESERVED_CHANNELS, Channel, Hook
from agentserve.sdk.names import NAME, NAME_RULE

FOLDERS = ("channels/", "hooks/")


def id_fault(name: str) -> str | None:
    if name.lower() in RESERVED_CHANNELS:
        return f"the channel id {name!r} is the server's"
    return None if NAME.fullmatch(name) else NAME_RULE


def load_channels(modules: Modules) -> dict[str, Channel]:
    channels: dict[str, Channel] = {}
    report = modules.snapshot.report
    for name, file in _files(modules, "channels/").items():
        if fault := id_fault(name):
            report.error(file, None, f"{fault}; rename the file")
        elif channel := modules.declared(file, Channel):
            if channel in channels.values():
                report.error(file, 1, "another file has this channel; make one for each file")
            else:
                channels[name] = channel
                for problem in channel.problems():
                    report.error(file, None, problem)
    return channels


def load_hooks(modules: Modules) -> dict[str, Hook]:
    """A file may hold several, so each goes by its file's name and its own."""
    hooks: dict[str, Hook] = {}
    for name, file in _files(modules, "hooks/").items():
        if module := modules.load(file):
            found = {key: each for key, each in vars(module).items() if isinstance(each, Hook)}
            if not found:
                message = 'must have a function under @hook("turn.failed") or another event'
                modules.snapshot.report.error(file, 1, message)
            # One that another file has too was only imported, and must not run twice.
            hooks |= {f"{name}.{key}": h for key, h in found.items() if h not in hooks.values()}
    return hooks


def _files(modules: Modules, folder: str) -> dict[str, str]:
    snapshot, files = modules.snapshot, {}
    for file in snapshot.sources(f"agent/{folder}", ".py"):
        name = PurePosixPath(file).stem
        if snapshot.lineage:
            snapshot.report.warn(file, None, f"ignored: only the top agent has {folder}")
        elif NAME.fullmatch(name):
            files[name] = file
        else:
            snapshot.report.error(file, None, f"the file's name is its id: {NAME_RULE}")
    return files
