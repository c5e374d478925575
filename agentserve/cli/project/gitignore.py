"""Git's ignore rules, with or without Git."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pathspec import GitIgnoreSpec, RegexPattern

from agentserve.text.text_files import decode_text


@dataclass(frozen=True)
class Rule:
    base: Path
    pattern: RegexPattern
    folders_only: bool

    def names(self, path: Path, is_folder: bool) -> bool:
        """Whether it is about this very path, not about a folder above it.

        pathspec counts both, and `!lib/` would then bring back an ignored `lib/id.key`.
        """
        found = self.pattern.match_file(path.relative_to(self.base).as_posix())
        itself = found is not None and not found.match.groupdict().get("ps_d")
        return itself and (is_folder or not self.folders_only)


def is_ignored(path: Path, is_folder: bool, rules: list[Rule]) -> bool:
    """The last rule about the path decides. Nothing inside an ignored folder is asked about."""
    verdicts = (rule.pattern.include for rule in reversed(rules) if rule.names(path, is_folder))
    return bool(next(verdicts, False))


def rules_in(folder: Path, name: str = ".gitignore") -> Iterator[Rule]:
    if not (folder / name).is_file():
        return
    for line in decode_text((folder / name).read_bytes(), "surrogateescape").split("\n"):
        folders_only = line.rstrip().endswith("/")
        text = line.rstrip().removesuffix("/") if folders_only else line
        with suppress(ValueError):  # To Git too, a malformed pattern matches nothing.
            for pattern in GitIgnoreSpec.from_lines([text]).patterns:
                yield Rule(folder, pattern, folders_only)


def rules_above(root: Path) -> list[Rule]:
    """The rules of the repository that a folder is in, less any that ignore the folder itself."""
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), None)
    if top is None:
        return []
    rules = list(rules_in(top, ".git/info/exclude"))
    for folder in reversed(root.parents):
        if folder.is_relative_to(top):
            rules += rules_in(folder)
    return [rule for rule in rules if rule.base == root or not is_ignored(root, True, [rule])]
