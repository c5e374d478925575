"""The delivery log: what came in, what went out, and the buttons that run one again."""

import base64
import json
from contextlib import suppress
from typing import Any

from django.contrib import admin, messages
from django.db.models import F, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.template.defaultfilters import pluralize

from agentserve.catalog import catalog
from agentserve.console import display
from agentserve.console.admin.base import ConditionFilter, ReadOnlyAdmin, needs, time_column
from agentserve.console.pages import principal, render_page
from agentserve.masking.maskers import Masker, for_agent
from agentserve.web.errors import Refusal
from channels_app.deliveries import actions, turn_outcomes
from channels_app.deliveries.handler_names import ALL, OWN
from channels_app.models import Delivery
from sessions.log.records import read_records
from sessions.models import Session

Kind, Status = Delivery.Kind, Delivery.Status

_SHOWN_CHARS = 100_000
_CELL_CHARS = 120
_RELATED = 20


class StatusFilter(ConditionFilter):
    title = parameter_name = "status"
    conditions = {
        "queued": Q(status=Status.WAITING, attempts=0),
        "retrying": Q(status=Status.WAITING, attempts__gt=0),
        "running": Q(status=Status.RUNNING),
        "completed": Q(status=Status.DONE, turn_failure__isnull=True),
        "skipped": Q(status=Status.SKIPPED),
        "failed": Q(status=Status.FAILED) | Q(status=Status.DONE, turn_failure__isnull=False),
    }


@admin.register(Delivery)
class DeliveryAdmin(ReadOnlyAdmin):
    list_display = ["what", "state", "detail", "agent", "channel", "created"]
    list_filter = [StatusFilter, "kind", "agent", "channel", "created_at"]
    search_fields = ["name", "summary", "reason", "external_id", "uid__exact", "session__id__exact"]
    search_help_text = "Name, summary, reason or id"
    actions = ["retry", "export_csv"]
    csv_columns = (
        *("uid", "agent", "channel", "kind", "name", "handler", "summary", "external_id"),
        *("session_id", "status", "reason", "attempts", "repeats", "created_at", "ended_at"),
        "turn_failure",
    )
    when_empty = "What reaches a channel, and each run of a handler or a hook, is listed here."
    buttons = {"retry": "retry", "replay": "retry"}
    has_retry_permission = needs("retry")
    created = time_column("Created", "created_at", ordering="id")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Delivery]:
        found = Delivery.objects.defer("payload", "answer", "notes").order_by("-pk")
        found = found.annotate(turn_failure=turn_outcomes.turn_failure())
        if not request.user.has_perm("agent_sessions.view_session"):
            return found
        return found.annotate(about=F("session__title"))

    def show(self, request: HttpRequest, row: Delivery) -> HttpResponse:
        reached = Q(id=row.session_id) | Q(id__in=row.reaches.values("session"))
        sessions = Session.objects.filter(reached).order_by("id")[:_RELATED]
        mount = catalog.mounts.get(row.agent)
        return render_page(
            request,
            "delivery",
            "Delivery",
            opts=self.opts,
            original=row,
            state=self.state(row),
            created=self.created(row),
            ended=row.ended_at and display.moment(row.ended_at),
            due=row.status == Status.WAITING and display.moment(row.due_at),
            held_up=row.status == Status.WAITING and not (mount and mount.project_for("")),
            reason=display.visible(for_agent(row.agent).mask(row.reason)),
            turn_failure=turn_outcomes.in_words(getattr(row, "turn_failure", None)),
            parts=_parts(row, request.user.has_perm("agent_sessions.view_session")),
            sessions=sessions,
            related=[(each, self.state(each)) for each in self._related(request, row)],
            may_retry=self.has_retry_permission(request),
            posts_once=row.handler == OWN,
            can_retry=actions.can_retry(row),
            can_replay=not actions.why_no_replay(row),
        )

    def _related(self, request: HttpRequest, row: Delivery) -> QuerySet[Delivery]:
        """What it deferred, what went out for its sessions afterwards, and its replays."""
        later = Q(session__in=row.reaches.values("session"))
        later |= Q(replay_of=row.uid) | Q(external_id__startswith=f"{row.uid} ")
        same = self.get_queryset(request).filter(agent=row.agent).order_by("id")
        return same.filter(Q(later, id__gt=row.pk) | Q(uid=row.replay_of))[:_RELATED]

    def run_button(self, request: HttpRequest, row: Delivery, button: str) -> Delivery:
        try:
            if button == "retry":
                actions.retry(row.uid, principal(request))
                messages.success(request, "It is queued again.")
            else:
                row = actions.replay(row.uid, principal(request))
                messages.success(request, "This is its replay.")
        except Refusal as refusal:
            messages.error(request, str(refusal))
        return row

    @admin.action(description="Retry", permissions=["retry"])
    def retry(self, request: HttpRequest, rows: QuerySet[Delivery]) -> None:
        count = 0
        # Oldest first, or a later one of a session could begin before an earlier is queued.
        for uid in rows.order_by("id").values_list("uid", flat=True):
            with suppress(Refusal):
                actions.retry(uid, principal(request))
                count += 1
        if count:
            messages.success(request, f"Queued {count:,} deliver{pluralize(count, 'y,ies')} again.")
        else:
            messages.error(request, "Only a delivery that has failed or waits can be retried.")

    @admin.display(description="Delivery")
    def what(self, row: Delivery) -> str:
        return display.cell(row.name)

    def detail(self, row: Delivery) -> str:
        named = (row.handler if row.handler not in (OWN, ALL) else "", getattr(row, "about", ""))
        text = row.reason or row.summary or " · ".join(filter(None, named))
        return display.cell(for_agent(row.agent).mask(text)[:_CELL_CHARS])

    @admin.display(description="Status")
    def state(self, row: Delivery) -> str:
        done = "turn failed" if getattr(row, "turn_failure", None) else "completed"
        words = {"done": done, "waiting": "retrying" if row.attempts else "queued"}
        return display.badge(words.get(row.status, row.status))


def _parts(row: Delivery, may_read_sessions: bool) -> list[tuple[str, str]]:
    payload, masker = json.loads(row.payload), for_agent(row.agent)
    parts: dict[str, Any] = {"Content": payload}
    if row.kind == Kind.REQUEST:
        parts = {"Body": _body(payload, masker), "Request": payload}
    elif row.kind in (Kind.EVENT, Kind.HOOK):
        records = read_records(row.session_id or "", payload["index"], payload["index"] + 1)
        parts = {"Event": may_read_sessions and records and json.loads(records[0].data)}
    parts |= {"Answer": json.loads(row.answer or "null"), "Notes": json.loads(row.notes or "null")}
    return [(title, _shown(masker.mask(value))) for title, value in parts.items() if value]


def _body(request: dict[str, Any], masker: Masker) -> Any:
    body = request.pop("body", "")
    if binary := request.pop("base64", ""):
        body = base64.b64decode(binary).decode(errors="replace")
    with suppress(ValueError, RecursionError):
        return display.as_json(masker.mask(json.loads(body))) if len(body) < _SHOWN_CHARS else body
    return body


def _shown(value: Any) -> str:
    text = value if isinstance(value, str) else display.as_json(value)
    cut = f"\n[Cut at {_SHOWN_CHARS:,} of {len(text):,} characters]" * (len(text) > _SHOWN_CHARS)
    return display.visible(text[:_SHOWN_CHARS] + cut)
