"""Shows an approver a call's whole input, and later gives the tool exactly that."""

from contextlib import suppress
from typing import Any

from agentserve.masking.maskers import mask
from agentserve.sdk.tools.decorator import InvalidInput, Tool
from agentserve.text.sanitize import clean


def to_show(tool: Tool, input: Any, arguments: dict[str, Any]) -> Any:
    """A default comes from the author's code, so it may hold a secret. The model's text stays."""
    return _masked(clean(tool.whole_input(input, arguments)), input)


def approved_arguments(tool: Tool, input: Any, shown: Any) -> tuple[Any, dict[str, Any]]:
    """Return an input, with its arguments, whose values are those shown. Or raise InvalidInput.

    What was shown is not simply validated again: a validator that turns dollars into cents would
    do so twice, and a model would count its defaults as set. So only the values that come out
    differently now, such as those of a factory or a changed default, are put into the input.
    """
    if tool.remote and not _gained_mask(input, shown):
        input = shown
    arguments = tool.validate(input)
    now = to_show(tool, input, arguments)
    if now == shown:
        return input, arguments
    for pinned in (_pin(input, now, shown), shown):
        with suppress(InvalidInput):
            arguments = tool.validate(pinned)
            if to_show(tool, pinned, arguments) == shown and not _gained_mask(input, pinned):
                return pinned, arguments
    raise InvalidInput(
        "The tool would no longer get the input that was approved. "
        "Call it again, and a person will be asked anew."
    )


def _pin(given: Any, now: Any, shown: Any) -> Any:
    if all(isinstance(each, dict) for each in (given, now, shown)):
        changed = (key for key in shown if key not in now or now[key] != shown[key])
        return given | {key: _pin(given.get(key), now.get(key), shown[key]) for key in changed}
    lists = all(isinstance(each, list) for each in (given, now, shown))
    if lists and len(given) == len(now) == len(shown):
        items = zip(given, now, shown, strict=True)
        return [item if has == wanted else _pin(item, has, wanted) for item, has, wanted in items]
    return shown


def _gained_mask(input: Any, pinned: Any) -> bool:
    """A masked default cannot be had back, and its mask must not run in its place."""
    return str(pinned).count("[secret ") > str(input).count("[secret ")


def _masked(value: Any, given: Any) -> Any:
    if isinstance(value, dict) and isinstance(given, dict):
        return {key: _masked(item, given.get(key)) for key, item in value.items()}
    if isinstance(value, list) and isinstance(given, list) and len(value) == len(given):
        return list(map(_masked, value, given))
    return value if value == given else mask(value)
