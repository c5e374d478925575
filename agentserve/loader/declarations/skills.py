"""Reads skills in the Agent Skills format: Markdown under YAML front matter."""

from collections.abc import Iterator
from dataclasses import replace

from agentserve.agent_files.problems import ProblemReport
from agentserve.agent_files.snapshot import Snapshot
from agentserve.harness.tools.skills import MAIN_FILE, Skill
from agentserve.loader import front_matter
from agentserve.loader.coding_assistant_files import STAMPED
from agentserve.loader.declarations.repository import WorkingRepository
from agentserve.masking.maskers import mask
from agentserve.sdk.validation.names import NAME, NAME_RULE
from agentserve.text.sanitize import clean

FOLDER = "agent/skills/"
MAX_DESCRIPTION_CHARS = 1024

_NO_DESCRIPTION = (
    "must start with front matter that tells the model when to use the skill: "
    "a line ---, a line `description: ...`, and --- again"
)


def load_skills(snapshot: Snapshot, repository: WorkingRepository) -> dict[str, Skill]:
    """By name. The agent's own replaces an inherited one."""
    found = {skill.name: skill for skill in (*_inherited(repository), *_own(snapshot))}
    return dict(sorted(found.items()))


def _own(snapshot: Snapshot) -> Iterator[Skill]:
    report, entries = snapshot.report, snapshot.children(FOLDER)
    for entry in entries:
        name, is_folder = entry.removesuffix(".md").removesuffix("/"), entry.endswith("/")
        file = FOLDER + entry + (MAIN_FILE if is_folder else "")
        if entry.lower() == "readme.md":
            continue
        if name == entry or entry == MAIN_FILE:
            report.warn(file, None, f"ignored: a skill is NAME.md, or NAME/{MAIN_FILE}")
        elif file not in snapshot.files:
            report.error(file, None, "is missing; write the skill's instructions in it")
        elif is_folder and f"{name}.md" in entries:
            report.error(file, None, f"keep only one of {name}.md and {name}/")
        elif skill := _parse(name, snapshot.text(file), file, report):
            folder = snapshot.path(FOLDER + entry).resolve() if is_folder else None
            yield replace(skill, source=snapshot.real(file), folder=folder)


def _inherited(repository: WorkingRepository) -> Iterator[Skill]:
    for path in repository.skill_files():
        if not (folder := repository.real(path.parent)):
            continue
        text = repository.text(path)
        if text and STAMPED.search(text):
            continue
        if skill := _parse(path.parent.name, text, str(path), repository.report):
            source = clean(path.relative_to(repository.folders[0]).as_posix())
            yield replace(skill, source=source, folder=folder, inherited=True)


def _parse(name: str, text: str | None, file: str, report: ProblemReport) -> Skill | None:
    if text is None:
        return None
    if not NAME.fullmatch(name):
        report.error(file, None, f"a skill is named for its file or folder: {NAME_RULE}")
        return None
    parts = front_matter.split(text, file, report)
    if parts is None:
        return None
    fields, body = parts
    description = fields.get("description")
    if not isinstance(description, str) or not description.strip():
        report.error(file, 1, _NO_DESCRIPTION)
        return None
    description = mask(clean(" ".join(description.split())))
    if len(description) > MAX_DESCRIPTION_CHARS:
        why = "it is in every prompt, so move the detail to the body"
        report.warn(file, 1, f"the description is over {MAX_DESCRIPTION_CHARS} characters; {why}")
    if fields.get("name", name) != name:
        report.warn(file, 1, f"its `name` is ignored: the path names this skill {name}")
    return Skill(name, description, mask(body.strip()) or description, file)
