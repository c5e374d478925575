"""Splits a Markdown file into its YAML front matter and its body."""

import json
import re
from typing import Any

from agentserve.agent_files.problems import ProblemReport

# A field with its value on the same line, and the lines indented under it. One of those that looks
# like a field of its own is a slip of indentation, and must not pass for more of the value.
_FIELD = re.compile(
    r"^(?P<key>(?P<indent> *)[\w-]+:[ \t]+)(?P<value>\S.*(?:\n+(?P=indent) +\S.*)*)", re.MULTILINE
)
_INDENTED_FIELD = re.compile(r"\n +[a-z_-]+:\s")


def split(text: str, file: str, report: ProblemReport) -> tuple[dict[str, Any], str] | None:
    """With no front matter there are no fields. None means that a fault has been reported."""
    import yaml
    from frontmatter.default_handlers import YAMLHandler

    handler = YAMLHandler()
    try:
        head, body = handler.split(text) if handler.detect(text.lstrip()) else ("", "")
        plain = head.replace("\xa0", " ")
        fields = _load(plain if _is_yaml(plain) else _FIELD.sub(_quoted, plain))
    except (ValueError, RecursionError):
        return {}, ""
    except yaml.reader.ReaderError:
        report.error(file, 1, "the front matter has a control character; remove it")
        return None
    except yaml.MarkedYAMLError as error:
        mark, why = error.problem_mark, error.problem
        line = text[: text.index(head)].count("\n") + mark.line + 1 if mark else 1
        advice = "write each field as `name: value`, at the start of a line"
        report.error(file, line, f"the front matter is not valid YAML: {why}; {advice}")
        return None
    return fields if isinstance(fields, dict) else {}, body


def _load(text: str) -> Any:
    import yaml

    # This loader leaves every value as text, `no` and 2026-01-31 included.
    return yaml.load(text, yaml.BaseLoader)


def _is_yaml(text: str) -> bool:
    import yaml

    try:
        _load(text)
    except yaml.MarkedYAMLError:
        return False
    return True


def _quoted(field: re.Match[str]) -> str:
    """People write `description: Use when: it fails`, which YAML refuses, and mean the text."""
    value = field["value"]
    if _is_yaml(field[0]) or _INDENTED_FIELD.search(value):
        return field[0]
    text = json.dumps(" ".join(value.split()), ensure_ascii=False)
    # The line breaks stay, so that a later fault is reported at its own line.
    return f"{field['key'].rstrip()} {text}" + "\n" * value.count("\n")
