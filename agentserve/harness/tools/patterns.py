"""Compiles a model's patterns so that none can hang the server or fill its memory."""

import math
import re
from typing import TYPE_CHECKING

from agentserve.sdk.tools.decorator import ToolError

if TYPE_CHECKING:
    import regex

MAX_PATTERN_CHARS = 1000
MAX_UNROLLED = 1_000_000


def compile_regex(pattern: str, *, ignore_case: bool) -> "regex.Pattern[str]":
    """Python's syntax on the `regex` engine, which has a timeout and lets go of the GIL."""
    import regex

    _check_length(pattern)
    try:
        # `re` refuses the engine's recursive patterns, which can eat memory before any timeout.
        verbose = re.compile(pattern).flags & re.VERBOSE or re.search(r"\(\?\w*x", pattern)
        if verbose:
            raise ToolError("Verbose patterns, (?x), are not supported.")
        if _unrolled_size(pattern) > MAX_UNROLLED:
            raise ToolError("The pattern repeats too much. Use smaller counts or fewer groups.")
        return regex.compile(pattern, regex.IGNORECASE if ignore_case else 0, cache_pattern=False)
    except (re.error, regex.error, OverflowError, RecursionError) as error:
        raise ToolError(f"The pattern is not a valid regular expression: {error}.") from None


def compile_glob(pattern: str) -> "regex.Pattern[str]":
    import regex
    from wcmatch import glob

    _check_length(pattern)
    flags = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE | glob.FORCEUNIX
    try:
        choices, _ = glob.translate(pattern.removeprefix("./"), flags=flags, limit=100)
        return regex.compile("|".join(choices), cache_pattern=False)
    except Exception as error:  # wcmatch does not export the type that it raises past its limit.
        raise ToolError(f"The glob cannot be used: {error}.") from None


def _check_length(pattern: str) -> None:
    if len(pattern) > MAX_PATTERN_CHARS:
        raise ToolError(f"The pattern is longer than {MAX_PATTERN_CHARS} characters.")


def _unrolled_size(pattern: str) -> int:
    """An upper bound: the engine copies what is repeated, once for each required repeat."""
    groups = [int(count or 1) + 1 for count in re.findall(r"\)(?:\{(\d+)|\+)", pattern)]
    atoms = [int(count) for count in re.findall(r"(?<!\))\{(\d+)", pattern)]
    return math.prod(groups) * (sum(atoms) + len(pattern))
