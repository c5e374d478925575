"""Loads an agent's instructions, from Markdown or from Python."""

import asyncio
import inspect
from concurrent.futures import ThreadPoolExecutor

from agentserve.agent_files.modules import Modules
from agentserve.text.sanitize import clean

MARKDOWN, PYTHON, FOLDER = FORMS = ("instructions.md", "instructions.py", "instructions/")


def load_instructions(modules: Modules) -> str:
    snapshot = modules.snapshot
    report = snapshot.report
    forms = [form for form in FORMS if form in snapshot.children("agent/")]
    if not forms:
        report.error(f"agent/{MARKDOWN}", None, "is missing; write the agent's instructions in it")
        return ""
    file = f"agent/{forms[0]}"
    if len(forms) > 1:
        report.error(file, None, f"keep only one of {' and '.join(forms)}")
    if forms[0] == PYTHON:
        parts = [_from_python(modules, file)]
    else:
        files = snapshot.sources(file, ".md") if forms[0] == FOLDER else [file]
        parts = [snapshot.text(each) for each in files]
    text = "\n\n".join(part.strip() for part in parts if part and part.strip())
    if not text and None not in parts:
        report.error(file, None, "is empty; write the agent's instructions in it")
    return str(clean(text))


def _from_python(modules: Modules, file: str) -> str | None:
    module = modules.load(file)
    if module is None:
        return None
    with modules.reporting(file):
        value = getattr(module, "instructions", None)
        if callable(value):
            value = value()
        if inspect.iscoroutine(value):
            # The caller's thread may already be running a loop.
            with ThreadPoolExecutor(1) as thread:
                value = thread.submit(asyncio.run, value).result()
        if isinstance(value, str):
            return value
        modules.snapshot.report.error(
            file, 1, "must define `instructions`: a string, or a function that returns one"
        )
    return None
