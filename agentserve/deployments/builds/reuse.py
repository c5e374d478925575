"""Checks whether the live generation's packages can be reused, with no registry."""

from importlib import metadata
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from agentserve.deployments.builds.requirements import OWN_NAMES, RequirementLine


def suffices(folder: Path, lines: list[RequirementLine]) -> bool:
    """Say whether `lines` need exactly the packages in `folder`, beside the host's."""
    own = {
        canonicalize_name(each.name): each for each in metadata.distributions(path=[str(folder)])
    }
    # The files behind a URL, a path or a hash can differ under one version.
    if any(each.read_text("direct_url.json") for each in own.values()) or any(
        "--hash" in line.text or not (line.requirement or line.text.startswith("--"))
        for line in lines
    ):
        return False
    waiting = [line.requirement for line in lines if line.requirement]
    reached: set[tuple[str, str]] = set()
    while waiting:
        need = waiting.pop()
        name = canonicalize_name(need.name)
        if name in OWN_NAMES:
            continue
        found = next(iter(metadata.distributions(name=name)), None) or own.get(name)
        if need.url or not (found and need.specifier.contains(found.version, prereleases=True)):
            return False
        try:
            further = [Requirement(text) for text in found.requires or ()]
        except InvalidRequirement:
            return False
        for extra in {"", *need.extras}:
            if (name, extra) not in reached:
                reached.add((name, extra))
                waiting += [
                    r for r in further if not r.marker or r.marker.evaluate({"extra": extra})
                ]
    return all((name, "") in reached for name in own)
