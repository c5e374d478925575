"""Lists or runs an agent's evals in a process of its own, where their code can harm nothing.

The first line of standard input is the request, which holds secrets. Each later line is the answer
of a relayed judge. The end of standard input cancels the run, so the evals also stop when whoever
started them dies. Each line of standard output is one report, and what the evals print goes to
standard error.
"""

import json
import os
import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from agentserve.agent_files.problems import ProblemReport
from agentserve.loader import LoadError
from agentserve.loader.declarations.config import load_env
from agentserve.loader.evals.suite import load_evals
from agentserve.masking.maskers import mask, register_env

if TYPE_CHECKING:
    from evals.runs.judge_relay import JudgeRelay, Questions
    from evals.server_client import AgentUnderTest

_GRACE_SECONDS = 10
_reporting = threading.Lock()


def _report(pipe: IO[str], **report: Any) -> None:
    with _reporting:
        print(json.dumps(mask(report, short=False)), file=pipe, flush=True)


def _listen(stdin: IO[bytes], waiting: "Questions", cancelled: threading.Event) -> None:
    for answer in map(json.loads, stdin):
        waiting.pop(answer["number"]).set_result(answer)
    cancelled.set()
    threading.Timer(_GRACE_SECONDS, os._exit, [1]).start()


@cache
def import_runner() -> "tuple[Callable[..., object], type[JudgeRelay], type[AgentUnderTest]]":
    """Not on import, since a listing need not wait for the HTTP client."""
    from evals.runner import run
    from evals.runs.judge_relay import JudgeRelay
    from evals.server_client import AgentUnderTest

    return run, JudgeRelay, AgentUnderTest


def _execute(
    request: Mapping[str, Any],
    pipe: IO[str],
    waiting: "Questions",
    cancelled: threading.Event,
) -> None:
    root, report = Path(request["root"]), partial(_report, pipe)
    env = replace(load_env(root, ProblemReport()), stored=request["secrets"])
    register_env(env, request["hidden"])
    with load_evals(root) as suite:
        cases = suite.select(request.get("ids", ()), request.get("tags", ()))
        if request.get("exact"):
            cases = [case for case in cases if case.id in request["ids"]]
        fields = ("id", "tags", "description", "live")
        report(cases=[{name: getattr(case, name) for name in fields} for case in cases])
        if "repeat" not in request or not cases:
            return
        run, relay, target = import_runner()
        run(
            suite,
            cases,
            target(*(request[name] for name in ("url", "token", "slug", "generation"))),
            repeat=request["repeat"],
            timeout_ms=request["timeoutMs"],
            env=env,
            relay=relay(report, waiting).ask if request["confined"] else None,
            on_attempt=lambda attempt: report(attempt=attempt.model_dump(mode="json")),
            cancelled=cancelled.is_set,
        )


def main() -> None:
    # The evals and their subprocesses must neither read the request nor write a report.
    stdin, pipe = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    request, cancelled = json.loads(stdin.readline()), threading.Event()
    waiting: Questions = {}
    threading.Thread(target=_listen, args=(stdin, waiting, cancelled), daemon=True).start()
    try:
        _execute(request, pipe, waiting, cancelled)
    except LoadError as error:
        _report(pipe, problems=[str(problem) for problem in error.problems])
    _report(pipe, done=True)
    os._exit(0)  # A thread that an eval started must not keep the process.
