"""Lists or runs an agent's evals in a process of its own, where their code can harm nothing.

The first line of standard input is the order, which holds secrets. The end of standard input
cancels the run, so the evals also stop when whoever started them dies. Each line of standard
output is one report, and what the evals print goes to standard error.
"""

import json
import os
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from agentserve.hosted_providers import BY_KEY_NAME, BY_PREFIX, BY_URL_NAME
from agentserve.loader import LoadError, load, unload
from agentserve.loader.declarations.config import load_env
from agentserve.loader.evals.suite import load_evals
from agentserve.loader.problems import Report
from agentserve.masking.maskers import mask, register_env

if TYPE_CHECKING:
    from evals.server_client import Subject

_GRACE_SECONDS = 10


def _report(pipe: IO[str], **report: Any) -> None:
    print(json.dumps(mask(report, short=False)), file=pipe, flush=True)


def _watch(orders: IO[bytes], cancelled: threading.Event) -> None:
    orders.read()
    cancelled.set()
    threading.Timer(_GRACE_SECONDS, os._exit, [1]).start()


@contextmanager
def _subject(order: Mapping[str, Any]) -> Iterator["Subject"]:
    """With no URL, the agent needs packages that its server has loaded in other versions."""
    from evals.server_client import Subject
    from evals.temporary_server import temporary_server

    if order["url"]:
        yield Subject(order["url"], order["token"], order["slug"], order["generation"])
        return
    root = Path(order["root"])
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), order["packages"]]))
    with temporary_server(
        root, env={**_as_variables(root, order["secrets"]), "PYTHONPATH": path}
    ) as apart:
        yield Subject(f"{apart.server.url}/{root.name}", apart.token, order["slug"])


def _as_variables(root: Path, stored: Mapping[str, str]) -> Mapping[str, str]:
    """A stored base URL becomes the new server's own, so blank the keys that may not go to it."""
    if not stored.keys() & BY_URL_NAME:
        return stored
    unload(project := load(root, "examined", stored))
    withheld = {
        model.api_key: ""
        for model in project.reachable_models
        if model.api_key and model.api_key not in BY_KEY_NAME and not model.base_url
        if BY_PREFIX[model.provider].url_name in stored
    }
    return {**stored, **withheld}


def _obey(order: Mapping[str, Any], pipe: IO[str], cancelled: threading.Event) -> None:
    root, report = Path(order["root"]), partial(_report, pipe)
    env = replace(load_env(root, Report()), stored=order["secrets"])
    register_env(env, order["hidden"])
    with load_evals(root) as suite:
        cases = suite.select(order.get("ids", ()), order.get("tags", ()))
        if order.get("exact"):
            cases = [case for case in cases if case.id in order["ids"]]
        fields = ("id", "tags", "description", "live")
        report(cases=[{name: getattr(case, name) for name in fields} for case in cases])
        if "repeat" not in order or not cases:
            return
        from evals.runner import run  # A listing need not wait for the HTTP client.

        with _subject(order) as subject:
            run(
                suite,
                cases,
                subject,
                repeat=order["repeat"],
                timeout_ms=order["timeoutMs"],
                env=env,
                on_attempt=lambda attempt: report(attempt=attempt.model_dump(mode="json")),
                cancelled=cancelled.is_set,
            )


def main() -> None:
    # The evals and their subprocesses must neither read the order nor write a report.
    orders, pipe = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    order, cancelled = json.loads(orders.readline()), threading.Event()
    threading.Thread(target=_watch, args=(orders, cancelled), daemon=True).start()
    if order["packages"]:
        sys.path.append(order["packages"])
    try:
        _obey(order, pipe, cancelled)
    except LoadError as error:
        _report(pipe, problems=[str(problem) for problem in error.problems])
    _report(pipe, done=True)
    os._exit(0)  # A thread that an eval started must not keep the process.


if __name__ == "__main__":
    main()
