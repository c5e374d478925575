"""Finds an agent's schedules: a prompt under front matter, or a function under `@schedule`."""

import re
from pathlib import PurePosixPath

from pydantic import ValidationError

from agentserve.agent_files import readers
from agentserve.agent_files.readers import Declarations
from agentserve.agent_files.snapshot import Snapshot
from agentserve.loader import front_matter
from agentserve.masking.maskers import mask
from agentserve.sdk.schedules import Schedule, ScheduleOptions
from agentserve.sdk.validation.names import NAME, NAME_RULE
from agentserve.text.error_hints import explain
from agentserve.text.sanitize import Text, clean

FOLDER = "agent/schedules/"

# To YAML, `*/5 * * * *` is an alias and `@daily` an error. People write both without quotes.
_BARE_CRON = re.compile(
    r"\A(\s*---.*\n(?:(?!---).*\n)*?cron:[^\S\n]+)([*@](?:[^\n'#]|(?<=\S)#)*)", re.IGNORECASE
)
_NO_CRON = (
    "must start with front matter that says when it runs: "
    "a line ---, a line like `cron: 0 9 * * 1-5`, and --- again"
)


class _Head(ScheduleOptions):
    description: Text = ""


def load_schedules(code: Declarations) -> dict[str, Schedule]:
    snapshot, found = code.snapshot, {}
    files = snapshot.sources(FOLDER, ".md", ".py")
    for file in files:
        path = PurePosixPath(file)
        if path.name.lower() == "readme.md":
            continue
        if snapshot.lineage:
            snapshot.report.warn(file, None, "ignored: only the top agent has schedules")
        elif not NAME.fullmatch(path.stem):
            snapshot.report.error(file, None, f"the file's name is the schedule's: {NAME_RULE}")
        elif path.suffix == ".py" and str(path.with_suffix(".md")) in files:
            snapshot.report.error(file, None, f"keep only one of {path.stem}.md and {path.name}")
        elif each := (
            _prompt(snapshot, file) if path.suffix == ".md" else code.read(file, readers.SCHEDULE)
        ):
            found[path.stem] = each
    return found


def _prompt(snapshot: Snapshot, file: str) -> Schedule | None:
    report, text = snapshot.report, snapshot.text(file)
    if text is None:
        return None
    parts = front_matter.split(_BARE_CRON.sub(r"\1'\2' ", text), file, report)
    if parts is None:
        return None
    fields, prompt = clean(parts[0]), parts[1].strip()
    if not fields:
        report.error(file, 1, _NO_CRON)
        return None
    if not prompt:
        last = len(text.rstrip().split("\n"))
        report.error(file, last, "has no prompt; under the front matter, write what to do")
    try:
        head = _Head.model_validate(fields)
    except ValidationError as invalid:
        for error in invalid.errors():
            key = re.search(rf"^[ \"']*{re.escape(str(error['loc'][0]))}\W*:", text, re.MULTILINE)
            report.error(file, text.count("\n", 0, key.start()) + 1 if key else 1, explain(error))
        return None
    return Schedule(head.timing, prompt=mask(prompt), description=mask(head.description))
