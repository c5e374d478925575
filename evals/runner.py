"""Runs cases against a server, several at once. It needs no Django."""

import os
import queue
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from operator import attrgetter

from agentserve.loader.evals.suite import Suite
from agentserve.masking.maskers import mask, register, register_env
from agentserve.sdk.evals.cases import Case
from agentserve.sdk.events import SessionStarted
from agentserve.text.error_hints import summarise
from evals.attempts import AttemptRunner, RunSettings
from evals.judges import Judges, Relay
from evals.recordings import CaseRecordings
from evals.results import Attempt, CaseResult, RunResult
from evals.server_client import AgentUnderTest

_POLL_SECONDS = 0.5
# How long a cancelled run waits for its turns to be stopped.
_STOP_SECONDS = 15

# An attempt that has begun, one that has ended, or None from a worker that has no more to do.
_News = queue.SimpleQueue[AttemptRunner | Attempt | None]


def run(
    suite: Suite,
    cases: Sequence[Case],
    target: AgentUnderTest,
    *,
    repeat: int = 1,
    timeout_ms: int | None = None,
    concurrency: int | None = None,
    env: Mapping[str, str] = os.environ,
    relay: Relay | None = None,
    recordings: CaseRecordings | None = None,
    on_start: Callable[[str, int], object] = lambda case_id, number: None,
    on_attempt: Callable[[Attempt], object] = lambda attempt: None,
    cancelled: Callable[[], bool] = lambda: False,
) -> RunResult:
    """Block until the cases have run, or `cancelled()` or Ctrl-C has stopped them.

    The callbacks are called in this thread. `env` has the keys of the judge's model, unless
    `relay` has another process ask it.
    """
    register_env(env)
    register("token", target.token or "")
    started_at, began = datetime.now(UTC), time.monotonic()
    ended: dict[str, list[Attempt]] = {case.id: [] for case in cases}
    generation, stop = target.generation, threading.Event()
    with target.connect() as http:
        settings = RunSettings(
            suite, target, http, Judges(suite, env, relay), recordings, timeout_ms, stop
        )
        running: dict[tuple[str, int], AttemptRunner] = {}
        for news in _work(
            settings, cases, repeat, concurrency or suite.config.concurrency, cancelled
        ):
            if isinstance(news, AttemptRunner):
                running[news.case.id, news.number] = news
                on_start(news.case.id, news.number)
                continue
            attempt = running.pop((news.case_id, news.number))
            generation = generation or _generation(attempt)
            ended[news.case_id].append(news)
            if recordings:
                recordings.save(news.case_id, repeat)
            on_attempt(news)
    return RunResult(
        agent=target.slug or suite.root.name,
        generation=generation,
        mode=recordings.mode if recordings else "model",
        repeat=repeat,
        started_at=started_at,
        duration_ms=round((time.monotonic() - began) * 1000),
        cancelled=sum(map(len, ended.values())) < len(cases) * repeat,
        results=[
            CaseResult(
                id=case.id, tags=list(case.tags), attempts=sorted(done, key=attrgetter("number"))
            )
            for case in cases
            if (done := ended[case.id])
        ],
    )


def _work(
    settings: RunSettings,
    cases: Sequence[Case],
    repeat: int,
    concurrency: int,
    cancelled: Callable[[], bool],
) -> Iterator[AttemptRunner | Attempt]:
    # A round at a time, so that a run that is cut short has tried every case as often.
    todo = ((case, number) for number in range(1, repeat + 1) for case in cases)
    news, taking, stop = _News(), threading.Lock(), settings.cancelled
    workers = min(concurrency, len(cases) * repeat)

    def work() -> None:
        while not stop.is_set():
            with taking:
                if not (taken := next(todo, None)):
                    break
            news.put(attempt := AttemptRunner(settings, *taken))
            if result := _result(attempt):
                news.put(result)
        news.put(None)

    for _ in range(workers):
        threading.Thread(target=work, name="evals", daemon=True).start()
    poll_at, give_up_at = 0.0, float("inf")
    try:
        while workers and (now := time.monotonic()) < give_up_at:
            try:
                if now >= poll_at:
                    poll_at = now + _POLL_SECONDS
                    if cancelled():
                        stop.set()
                if stop.is_set():
                    give_up_at = min(give_up_at, now + _STOP_SECONDS)
                with suppress(queue.Empty):
                    if (item := news.get(timeout=_POLL_SECONDS)) is None:
                        workers -= 1
                    else:
                        yield item
            except KeyboardInterrupt:
                if stop.is_set():
                    break
                stop.set()
    finally:
        stop.set()


def _result(attempt: AttemptRunner) -> Attempt | None:
    try:
        return attempt.run()
    except Exception as error:
        cause = mask(summarise(error))
        return Attempt(case_id=attempt.case.id, number=attempt.number, ok=False, error=cause)


def _generation(attempt: AttemptRunner) -> str | None:
    started = (each.data for each in attempt.trial.events)
    return next((each.generation for each in started if isinstance(each, SessionStarted)), None)
