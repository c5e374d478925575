"""Git's ignore rules, with or without Git."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from wcmatch import glob

from agentserve.text.text_files import decode_text

_FLAGS = glob.GLOBSTAR | glob.DOTGLOB | glob.FORCEUNIX
# To Git, a pattern with an open bracket or half an escape matches nothing.
_WELL_FORMED = re.compile(r"(?:\\.|\[[^\]]*\]|[^\\\[])+")


@dataclass(frozen=True)
class Rule:
    base: Path
    pattern: glob.WcMatcher[str]
    ignores: bool
    folders_only: bool

    def matches(self, path: Path, is_folder: bool) -> bool:
        fits = is_folder or not self.folders_only
        return fits and self.pattern.match(path.relative_to(self.base).as_posix())


def is_ignored(path: Path, is_folder: bool, rules: list[Rule]) -> bool:
    """The last rule about the path decides. Nothing inside an ignored folder is asked about."""
    verdicts = (rule.ignores for rule in reversed(rules) if rule.matches(path, is_folder))
    return next(verdicts, False)


def rules_in(folder: Path, name: str = ".gitignore") -> Iterator[Rule]:
    if not (folder / name).is_file():
        return
    for line in decode_text((folder / name).read_bytes(), "surrogateescape").split("\n"):
        line = re.sub(r"(\\.)| +$", r"\1", line)  # Trailing spaces count only if escaped.
        text = re.sub(r"\*{3,}", "**", line.removeprefix("!").removesuffix("/"))
        if _WELL_FORMED.fullmatch(text) and "//" not in line and not line.startswith("#"):
            # Any slash but a last one ties the pattern to this folder.
            pattern = glob.compile(text.lstrip("/") if "/" in text else f"**/{text}", flags=_FLAGS)
            yield Rule(folder, pattern, not line.startswith("!"), line.endswith("/"))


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
