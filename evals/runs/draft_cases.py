"""A form agent's evals. They are files of its draft, made from conversations with no code."""

import re
from collections.abc import Sequence

from agentserve.access.callers import Caller
from agentserve.catalog import Mount
from agentserve.deployments import gate
from agentserve.deployments.drafts import contents, files, store
from agentserve.deployments.models import Draft, Generation
from agentserve.web.errors import Refusal
from evals.python_text import literal
from evals.runs.saved_cases import save_session
from evals.runs.schemas import NewCase
from sessions.attachments import storage
from sessions.models import Session

_NAME = re.compile(r"(?!index$)[a-z0-9][a-z0-9_-]*")


def path_of(name: str) -> str:
    return f"evals/{name}.py"


def names_in(holder: Draft | Generation) -> list[str]:
    paths = (path for path in holder.files or () if path.startswith("evals/"))
    return sorted(path.removeprefix("evals/").removesuffix(".py") for path in paths)


def save(
    caller: Caller, mount: Mount, session: Session, name: str, phrases: Sequence[str], rubric: str
) -> str:
    """Return the case's name. It checks what happened, with `phrases` and `rubric` besides."""
    name = "-".join(name.lower().split())
    if name and not _NAME.fullmatch(name):
        raise Refusal("invalid_request", "name: use letters from a to z, digits, _ and -")
    case = save_session(caller, mount, session, NewCase(write=False), tags=[gate.TAG])
    taken = names_in(store.find(mount.slug))
    if name in taken:
        raise Refusal("conflict", f"name: there is an eval {name} already")
    name = name or _unused(case.case_id.removeprefix("saved/"), taken)
    source = case.source.rstrip("\n") + "\n"
    for phrase in phrases:
        expected = f"includes({literal(phrase)}, ignore_case=True)"
        source += f'    t.check(turn.reply, {expected}, "The reply")\n'
    if phrases:
        source = source.replace(", case\n", ", case, includes\n", 1)
    if rubric:
        source += f"    await t.judge({literal(rubric)})\n"
    put = {file.path: storage.load(file).data for file in case.files}
    put[path_of(name)] = source.encode()
    files.change_files(mount.slug, caller.principal, put, seen={path_of(name): ""})
    return name


def remove(draft: Draft, actor: str, name: str) -> None:
    """The files that only this case sent go with it."""
    others = (draft.files[path_of(each)] for each in names_in(draft) if each != name)
    sources = "".join(contents.read(draft.deployment_id, digest).decode() for digest in others)
    fixtures = [path for path in draft.files if path.startswith("fixtures/")]
    unused = [path for path in fixtures if literal(path) not in sources]
    files.change_files(draft.deployment.slug, actor, remove=[path_of(name), *unused])


def _unused(name: str, taken: Sequence[str]) -> str:
    numbered = (f"{name}-{number}" for number in range(2, len(taken) + 3))
    return next(each for each in (name, *numbered) if each not in taken)
