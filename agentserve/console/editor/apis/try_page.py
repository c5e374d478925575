"""Runs one operation of a draft's API, and shows what the model would get."""

import asyncio
import json
import tempfile
from typing import Any

from django.http import Http404, HttpRequest, HttpResponse

from agentserve.access import audit
from agentserve.config import get_config
from agentserve.console.editor.apis.draft_api import DraftApi
from agentserve.console.editor.apis.pages import TAB
from agentserve.console.editor.frame import open_draft, show_tab
from agentserve.console.pages import principal
from agentserve.harness.apis.tools import ApiTool
from agentserve.harness.calls.execution import CallOutcome, run_tool
from agentserve.masking.maskers import for_agent, using
from agentserve.sdk.context import Context, SessionInfo
from agentserve.sdk.tools.decorator import InvalidInput
from agentserve.sdk.users import User
from agentserve.text.schema_fields import UnreadableFields, fields_of, read_edits


def page(request: HttpRequest, slug: str, name: str, operation: str) -> HttpResponse:
    found = DraftApi.find(open_draft(request, slug), slug, name)
    if not (listed := found.tools.listed.get(operation)):
        raise Http404
    tool = ApiTool(found.tools, f"{name}__{operation}", listed)
    fields = fields_of(tool.schema)
    typed = {each.name: request.POST.get(f"input.{each.name}", "") for each in fields}
    user_id = request.POST.get("user", "").strip()
    problems: dict[str, str] = {}
    context: dict[str, Any] = {}
    if request.method == "POST":
        try:
            arguments = tool.validate(read_edits(fields, {}, typed))
        except UnreadableFields as unreadable:
            problems = unreadable.problems
        except InvalidInput as invalid:
            context["invalid"] = str(invalid)
        else:
            audit.record(principal(request), "api.try", slug, tool=tool.name)
            outcome = _run(found, tool, arguments, user_id)
            context |= {"outcome": outcome, "output": _as_text(outcome.output)}
    templates = [*found.api.credential_texts, *map(str, found.api.fixed.values())]
    return show_tab(
        request,
        slug,
        TAB,
        "apis/try",
        api=found,
        description=tool.description,
        writes=tool.effect == "write",
        operation=found.tools.inputs[operation].operation,
        controls=[(each, typed[each.name], problems.get(each.name)) for each in fields],
        asks_for_user=any("${user." in each for each in templates),
        user_id=user_id,
        **context,
    )


def _run(found: DraftApi, tool: ApiTool, arguments: dict[str, Any], user_id: str) -> CallOutcome:
    masker = for_agent(found.slug)
    masker.register_env({}, found.api.secret_names)
    with using(masker), tempfile.TemporaryDirectory() as workspace:
        user = User(user_id, user_id) if user_id else None
        ctx = Context(session=SessionInfo(id="trial"), user=user, workspace=workspace)
        most = get_config().max_tool_output_chars
        return asyncio.run(run_tool(tool, arguments, ctx, max_output=most))


def _as_text(output: Any) -> str:
    return output if isinstance(output, str) else json.dumps(output, indent=2, ensure_ascii=False)
