"""Applies the `when` and `describe` of a tool's approval policy to one call."""

import json
import logging
import re
from collections.abc import Callable
from typing import Any

from agentserve.harness.calls.checked import CheckedCall
from agentserve.harness.calls.execution import Raised, supervise
from agentserve.harness.calls.threads import AuthorCall
from agentserve.masking.maskers import mask
from agentserve.sdk.approvals import OfCall
from agentserve.sdk.context import Context
from agentserve.text.conditions import Condition, Undecidable
from agentserve.text.error_hints import summarise
from agentserve.text.sanitize import clean

MAX_SUMMARY_CHARS = 1000

MakeContext = Callable[[], Context]
"""A context is made only for a policy that has a function to give it to."""

log = logging.getLogger(__name__)


async def is_gated(call: CheckedCall, context: MakeContext) -> bool:
    """Whether a person must approve this call. A `when` that fails or says None means yes."""
    when = call.tool.approval.when
    if not await call.needs_approval():
        return False
    if when is None:
        return True
    try:
        if isinstance(when, str):
            return Condition(when).holds(await _fields(call))
        verdict = await _ask(when, call, context)
        return verdict is None or bool(verdict)
    except Undecidable as why:
        log.warning("Tool %s needs approval, because %s", call.tool.name, why)
    except Exception:
        log.exception("`when` of tool %s failed, so approval is needed", call.tool.name)
    return True


async def summary_of(call: CheckedCall, context: MakeContext) -> str | None:
    """The author's sentence for the card. If it fails, the request goes up without one."""
    if (describe := call.tool.approval.describe) is None:
        return None
    try:
        if isinstance(describe, str):
            said = _filled(describe, await _fields(call))
        else:
            said = await _ask(describe, call, context)
    except Exception:
        log.exception("`describe` of tool %s failed", call.tool.name)
        return None
    text = "" if said is None else mask(clean(str(said))).strip()
    cut = text[: MAX_SUMMARY_CHARS - 1] + "…" if len(text) > MAX_SUMMARY_CHARS else text
    return cut or None


async def _ask(function: OfCall, call: CheckedCall, context: MakeContext) -> Any:
    try:
        asked = AuthorCall(function, context(), call.policy_input())
        return await supervise(asked, call.tool.timeout)
    except Raised as raised:
        raise RuntimeError(summarise(raised.error)) from raised.error


async def _fields(call: CheckedCall) -> Any:
    shown = await call.to_show()
    return shown[call.tool.input_key] if call.tool.input_key else shown


def _filled(template: str, fields: dict[str, Any]) -> str:
    def spell(found: re.Match[str]) -> str:
        value = fields.get(found[1], found[0])
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    return re.sub(r"\{([^{}]+)\}", spell, template)
