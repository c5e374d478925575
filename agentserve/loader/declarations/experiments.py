"""Finds an agent's experiments, in `ab/<name>.py` or `ab.py`."""

from collections.abc import Callable
from itertools import combinations
from pathlib import PurePosixPath

from agentserve.agent_files import readers
from agentserve.agent_files.readers import Declarations
from agentserve.masking.maskers import mask
from agentserve.sdk.experiments import Experiment, Variant
from agentserve.sdk.validation.names import NAME, NAME_RULE

FOLDER, FILE = FORMS = ("ab/", "ab.py")


def load_experiments(code: Declarations, frame: Callable[[str], str]) -> dict[str, Experiment]:
    """`frame` adds to an agent's own instructions what always follows them, such as its skills."""
    snapshot, report = code.snapshot, code.snapshot.report
    files = snapshot.sources(f"agent/{FOLDER}", ".py")
    if f"agent/{FILE}" in snapshot.files:
        if files:  # Python cannot import both.
            report.error(f"agent/{FILE}", None, f"keep only one of {FILE} and {FOLDER}")
            return {}
        files = [f"agent/{FILE}"]
    found: dict[str, Experiment] = {}
    for file in files:
        if snapshot.lineage:
            report.warn(file, None, "ignored: only the top agent has experiments")
        elif not NAME.fullmatch(_name(file)):
            report.error(file, None, f"the file's name is the experiment's: {NAME_RULE}")
        elif experiment := code.read(file, readers.EXPERIMENT):
            found[file] = _as_served(experiment, frame)
    for (file, first), (later, second) in combinations(found.items(), 2):
        shared = " and the ".join(sorted(first.takes_over & second.takes_over))
        if shared and not (first.when or first.split.holdout):
            advice = f"give {_name(file)} a holdout or a `when`"
            report.warn(later, None, f"enrols nobody: {file} varies the {shared} too; {advice}")
    return {_name(file): experiment for file, experiment in found.items()}


def _name(file: str) -> str:
    return PurePosixPath(file).stem


def _as_served(experiment: Experiment, frame: Callable[[str], str]) -> Experiment:
    def served(variant: Variant) -> Variant:
        text = (variant.instructions or "").strip()
        text = frame(text) if variant.replace_instructions else text
        return variant.model_copy(update={"instructions": mask(text) or None})

    variants = {name: served(each) for name, each in experiment.variants.items()}
    description = mask(experiment.description)
    return experiment.model_copy(update={"variants": variants, "description": description})
