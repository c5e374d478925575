"""Checks whether the live generation's packages can be reused, with no registry."""

from collections.abc import Mapping
from importlib import metadata
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from agentserve.deployments.builds.requirements import OWN_NAMES, RequirementLine, sdk_requirements


def suffices(folder: Path, lines: list[RequirementLine]) -> bool:
    """Say whether `lines` need exactly the packages in `folder`, before the server's."""
    own: dict[str, metadata.Distribution] = {
        canonicalize_name(each.name): each for each in metadata.distributions(path=[str(folder)])
    }
    # The files behind a URL, a path or a hash can differ under one version.
    if any(each.read_text("direct_url.json") for each in own.values()) or any(
        "--hash" in line.text or not (line.requirement or line.text.startswith("--"))
        for line in lines
    ):
        return False
    reached = _reached(lines, own)
    if reached is None or not own.keys() <= reached:
        return False
    # A newer server's SDK may need more than the one that chose these versions.
    return _reached(sdk_requirements(), own) is not None


def _reached(
    lines: list[RequirementLine], own: Mapping[str, metadata.Distribution]
) -> set[str] | None:
    """Return the names of all that `lines` need, or None if a need is not met."""
    waiting = [line.requirement for line in lines if line.requirement]
    reached: set[tuple[str, str]] = set()
    while waiting:
        need = waiting.pop()
        name = canonicalize_name(need.name)
        if name in OWN_NAMES:
            continue
        found = own.get(name) or next(iter(metadata.distributions(name=name)), None)
        if need.url or not (found and need.specifier.contains(found.version, prereleases=True)):
            return None
        try:
            further = [Requirement(text) for text in found.requires or ()]
        except InvalidRequirement:
            return None
        for extra in {"", *need.extras}:
            if (name, extra) not in reached:
                reached.add((name, extra))
                waiting += [
                    r for r in further if not r.marker or r.marker.evaluate({"extra": extra})
                ]
    return {name for name, _ in reached}
