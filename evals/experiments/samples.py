"""Runs an experiment's `derive` and `on_sample` for one finished turn, as a delivery."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

from django.db.models import F

from agentserve.catalog import catalog
from agentserve.harness.calls.execution import Raised, TimedOut, supervise
from agentserve.harness.calls.threads import AuthorCall, call_author
from agentserve.sdk import events
from agentserve.sdk.channels.context import ChannelContext, SendOptions, TurnHandle
from agentserve.sdk.channels.exceptions import GiveUp, Skip
from agentserve.sdk.experiments import Sample, UnfitMetric, metric_value
from agentserve.text.error_hints import summarise
from agentserve.web.pool import in_pool
from channels_app.deliveries.driver import Driver
from evals.experiments.models import Enrolment, Metric, Reading
from sessions.log.records import as_events, read_records
from sessions.log.transaction import Transaction
from sessions.log.writer import writer

_DERIVE_SECONDS = 60

Values = dict[str, float | bool | None]


class SampleContext(ChannelContext):
    async def send(self, message: str, **options: Unpack[SendOptions]) -> TurnHandle:
        raise GiveUp("on_sample only observes. Send from a channel's handler.")


class SampleDriver(Driver):
    context_class = SampleContext

    def deferred(self, name: str) -> Callable[..., Any]:
        return take if name == f"{__name__}:take" else super().deferred(name)


async def take(ctx: ChannelContext, span: list[int], **known: Any) -> None:
    """Stored deliveries name this function, so moving it takes a migration."""
    session_id = ctx.session.id or ""
    enrolment, values = await in_pool(_stored, session_id, known["experiment"], known["turn_id"])
    experiment = catalog.get(enrolment.agent).loaded().experiments.get(enrolment.experiment)
    if experiment is None:
        raise Skip(f"The agent no longer has the experiment {enrolment.experiment}.")
    sample = await in_pool(_read, Sample(session_id=session_id, **known), *span)
    new: Values = {}
    faults = []
    for name, function in experiment.derive.items():
        try:
            if name not in values:
                new[name] = await _derive(function, sample)
        except ValueError as fault:
            ctx.log.warning("The metric %s %s", name, fault, exc_info=fault.__cause__)
            faults.append(f"The metric {name} {fault}.")
    if new:
        values = await writer.arun(partial(_add, enrolment, sample.turn_id, new), session_id)
    if experiment.on_sample and "on_sample" not in ctx.notes:
        metrics = {name: value for name, value in values.items() if value is not None}
        await call_author(experiment.on_sample, ctx, replace(sample, metrics=metrics))
        if faults:
            await ctx.note("on_sample", "done")
    # The same sample would give the same fault, so it waits for a fixed agent and a Retry.
    if faults:
        raise GiveUp(" ".join(faults))


async def _derive(function: Callable[[Sample], Any], sample: Sample) -> float | bool | None:
    try:
        value = await supervise(AuthorCall(function, sample), _DERIVE_SECONDS)
    except Raised as raised:
        if isinstance(raised.error, UnfitMetric):
            raise raised.error from None
        raise ValueError(f"raised {summarise(raised.error)}") from raised.error
    except TimedOut:
        raise ValueError(f"took over {_DERIVE_SECONDS} s") from None
    return metric_value(value)


def _stored(session_id: str, experiment: str, turn_id: str) -> tuple[Enrolment, Values]:
    enrolment = Enrolment.objects.filter(session_id=session_id, experiment=experiment).first()
    if enrolment is None:
        raise Skip("The experiment's results have been erased.")
    reading = Reading.objects.filter(enrolment=enrolment, turn_uid=turn_id).first()
    return enrolment, reading.values if reading else {}


def _read(sample: Sample, start: int, end: int) -> Sample:
    records = read_records(sample.session_id, start, end, private=False, turn_id=sample.turn_id)
    found = list(as_events(records))
    if not found:
        raise Skip("Its session has been erased.")
    datas = [event.data for event in found]
    asked = [each.actions for each in datas if isinstance(each, events.ActionsRequested)]
    said = [each.text for each in datas if isinstance(each, events.MessageReceived)]
    last = datas[-1]
    return replace(
        sample,
        message="\n\n".join(said),
        reply=last.result if isinstance(last, events.TurnCompleted) else "",
        output=last.output if isinstance(last, events.TurnCompleted) else None,
        failure=last.code if isinstance(last, events.TurnFailed) else None,
        tool_calls=tuple(action.tool_name for actions in asked for action in actions),
        events=tuple(found),
    )


def _add(enrolment: Enrolment, turn_id: str, new: Values, tx: Transaction) -> Values:
    """Return all of the turn's values. The first one stored for a metric stands."""
    if not Enrolment.objects.filter(pk=enrolment.pk).exists():
        return new
    reading, _ = Reading.objects.get_or_create(enrolment=enrolment, turn_uid=turn_id)
    for name, value in new.items():
        if name not in reading.values and value is not None:
            metric, _ = Metric.objects.get_or_create(enrolment=enrolment, name=name)
            Metric.objects.filter(pk=metric.pk).update(
                turns=F("turns") + 1,
                total=F("total") + float(value),
                numbers=F("numbers") + int(not isinstance(value, bool)),
            )
    values: Values = new | reading.values
    Reading.objects.filter(pk=reading.pk).update(values=values)
    return values
