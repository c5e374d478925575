"""Loads an agent's instructions, from Markdown or from Python."""

from agentserve.agent_files import readers
from agentserve.agent_files.readers import Declarations
from agentserve.text.sanitize import clean

MARKDOWN, PYTHON, FOLDER = FORMS = ("instructions.md", "instructions.py", "instructions/")


def load_instructions(code: Declarations) -> str:
    snapshot = code.snapshot
    report = snapshot.report
    forms = [form for form in FORMS if form in snapshot.children("agent/")]
    if not forms:
        report.error(f"agent/{MARKDOWN}", None, "is missing; write the agent's instructions in it")
        return ""
    file = f"agent/{forms[0]}"
    if len(forms) > 1:
        report.error(file, None, f"keep only one of {' and '.join(forms)}")
    if forms[0] == PYTHON:
        parts = [code.read(file, readers.INSTRUCTIONS)]
    else:
        files = snapshot.sources(file, ".md") if forms[0] == FOLDER else [file]
        parts = [snapshot.text(each) for each in files]
    text = "\n\n".join(part.strip() for part in parts if part and part.strip())
    if not text and None not in parts:
        report.error(file, None, "is empty; write the agent's instructions in it")
    return str(clean(text))
