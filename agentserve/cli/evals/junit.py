"""Writes an eval run as JUnit XML, for CI systems."""

from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from agentserve.cli.evals.report import details
from agentserve.cli.terminal import CliError, escape_controls
from evals.results import CaseResult, RunResult


def write_junit(path: Path, result: RunResult) -> None:
    suite = Element("testsuite", name=_fit(result.agent), timestamp=f"{result.started_at:%FT%T}")
    for case in result.results:
        seconds = sum(attempt.duration_ms for attempt in case.attempts) / 1000
        element = SubElement(
            suite, "testcase", classname=_fit(result.agent), name=_fit(case.id), time=f"{seconds}"
        )
        if not case.ok:
            kind, message = _cause(case)
            text = "\n".join(details(case, result.repeat > 1))
            SubElement(element, kind, message=_fit(message)).text = _fit(text)
    if result.cancelled:  # Or a report with only the cases that ended would look like a pass.
        element = SubElement(suite, "testcase", classname=_fit(result.agent), name="(the run)")
        SubElement(element, "error", message="The run was cancelled.")
    totals = {
        "tests": str(len(suite)),
        "failures": str(len(suite.findall("*/failure"))),
        "errors": str(len(suite.findall("*/error"))),
        "time": str(result.duration_ms / 1000),
    }
    suite.attrib |= totals
    (report := Element("testsuites", totals)).append(suite)
    indent(report)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(tostring(report, "utf-8", xml_declaration=True) + b"\n")
    except OSError as error:
        raise CliError(f"Cannot write {path}: {error.strerror}.") from None


def _cause(case: CaseResult) -> tuple[str, str]:
    attempt = next(each for each in case.attempts if not each.ok)
    if attempt.error:
        return "error", attempt.error.partition("\n")[0]
    check = next(each for each in attempt.checks if not each.ok)
    return "failure", f"{check.name}{' (model-judged)' * check.model_judged}: {check.expected}"


def _fit(text: str) -> str:
    """XML has no way to write most control characters."""
    return escape_controls(text).replace("\ufffe", "\ufffd").replace("\uffff", "\ufffd")
