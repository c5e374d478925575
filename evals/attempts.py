"""Runs one case once."""

import asyncio
import inspect
import itertools
import secrets
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import httpx

from agentserve.client import ApiError
from agentserve.loader.evals.suite import CONFIG, Suite
from agentserve.masking.maskers import mask
from agentserve.providers.recordings.format import BadRecording
from agentserve.providers.recordings.recorder import AttemptRecorder
from agentserve.sdk.evals.cases import Case
from agentserve.sdk.evals.check_results import CheckFailed, CheckResults, current
from agentserve.sdk.evals.fixtures import project_root
from agentserve.sdk.evals.matchers import cut
from agentserve.sdk.evals.trial import Trial, close_unawaited
from agentserve.sdk.events import Event, Usage
from agentserve.text.error_hints import summarise
from evals.judges import Judges, NoVerdict
from evals.recordings import CaseRecordings
from evals.results import Attempt
from evals.server_client import AgentUnderTest, AttemptOver, ServerClient

_NOTHING_CHECKED = "The case checks nothing. Add a check, such as t.succeeded(), or an assert."
_POLL_SECONDS = 0.1
_OUTPUT_CHARS = 10_000


@dataclass(frozen=True)
class RunSettings:
    """What the attempts of one run share."""

    suite: Suite
    target: AgentUnderTest
    http: httpx.Client
    judges: Judges
    recordings: CaseRecordings | None
    timeout_ms: int | None
    cancelled: threading.Event


class AttemptRunner:
    """The case has a thread and a loop to itself, so code that blocks holds up no other case."""

    def __init__(self, settings: RunSettings, case: Case, number: int) -> None:
        self.settings, self.case, self.number = settings, case, number
        self.name = secrets.token_hex(12)
        self.results = CheckResults(settings.suite.root)
        title = f"Eval {case.id}"
        self.client = ServerClient(settings.target, settings.http, self.name, title, case.live)
        self.trial = Trial(self.results, self.client, self._judge)
        self._recorder: AttemptRecorder | None = None
        self._verdicts = itertools.count()
        self._judging = 0.0
        self._error: str | None = None
        self._cancel: Callable[[], object] = lambda: None

    def run(self) -> Attempt | None:
        """Return None if the run was cancelled first."""
        settings, case, began = self.settings, self.case, time.monotonic()
        try:
            if settings.recordings:
                self._recorder = settings.recordings.begin(case.id, self.number, self.name)
        except BadRecording as bad:
            return Attempt(case_id=case.id, number=self.number, ok=False, error=str(bad))
        limit = settings.timeout_ms or case.timeout_ms or settings.suite.config.timeout_ms
        ended = self._within(limit / 1000)
        error, seconds = self._error, time.monotonic() - began - self._judging
        if not ended:
            error = (
                f"The case ran past {limit:,} ms. Raise --timeout-ms, or timeout_ms in {CONFIG}."
            )
        checks = list(self.results.checks)
        try:
            usage, cost, url = self.client.close()
        except ApiError as failure:
            usage, cost, url, error = Usage(), None, None, error or failure.message
        if not ended and settings.cancelled.is_set():
            return None
        if settings.recordings and self._recorder:
            problem = settings.recordings.end(
                case.id, self.number, self.name, self._recorder, not error
            )
            error = problem or error
        error = error or (None if checks else _NOTHING_CHECKED)
        return Attempt(
            case_id=case.id,
            number=self.number,
            ok=not error and all(check.ok for check in checks),
            checks=checks,
            error=mask(error),
            reply=cut(self.trial.reply, _OUTPUT_CHARS),
            tool_calls=[
                call.model_copy(update={"output": cut(text, _OUTPUT_CHARS)})
                if len(text := str(call.output)) > _OUTPUT_CHARS
                else call
                for call in self.trial.tool_calls
            ],
            duration_ms=round(max(seconds, 0) * 1000),
            usage=usage,
            cost_usd=cost,
            metrics=dict(self.results.metrics),
            logs=list(self.results.logs),
            session_ids=list(self.client.sessions),
            trace_url=url,
        )

    def _within(self, seconds: float) -> bool:
        """A thread cannot be killed. One that is left behind can start nothing on the server."""
        thread = threading.Thread(target=self._call, name="eval", daemon=True)
        deadline = time.monotonic() + seconds
        thread.start()
        while thread.is_alive() and not self.settings.cancelled.is_set():
            if (left := deadline - time.monotonic()) <= 0:
                break
            thread.join(min(left, _POLL_SECONDS))
        if not thread.is_alive():
            return True
        with suppress(RuntimeError):  # Its loop has just closed.
            self._cancel()
        return False

    def _call(self) -> None:
        current.set(self.results)
        project_root.set(self.results.root)
        try:
            work = self.case.function(self.trial, *self.case.arguments)
            if inspect.iscoroutine(work):
                with asyncio.Runner() as runner:
                    task = (loop := runner.get_loop()).create_task(work)
                    self._cancel = lambda: loop.call_soon_threadsafe(task.cancel)
                    loop.run_until_complete(task)
        except AttemptOver:
            pass
        except BaseException as error:
            if isinstance(error, CheckFailed) and error.check:
                self.results.checks.append(error.check)
            else:
                self._error = self._explain(error)
        self._error = "\n".join(filter(None, [*close_unawaited(self.trial), self._error])) or None

    def _explain(self, error: BaseException) -> str:
        frames = traceback.walk_tb(error.__traceback__)
        places = [self.results.name(frame.f_code.co_filename, line) for frame, line in frames]
        place = next(filter(None, reversed(places)), f"{self.case.file}:{self.case.line}")
        plain = isinstance(error, ApiError | NoVerdict)
        return cut(f"{place}: {error if plain else summarise(error)}", _OUTPUT_CHARS)

    async def _judge(self, rubric: str, log: list[Event], model: str | None) -> tuple[bool, str]:
        began = time.monotonic()
        try:
            number = next(self._verdicts)
            return await self.settings.judges.ask(rubric, log, model, self._recorder, number)
        finally:
            self._judging += time.monotonic() - began
