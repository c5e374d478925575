"""Carries out a run on the server that was named, or on one of its own."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Literal

from agentserve.agent_files.problems import ProblemReport
from agentserve.cli.chat import trace
from agentserve.cli.evals.progress import RunProgress
from agentserve.cli.remote.connection import Target, connect, only
from agentserve.cli.remote.credentials import required_login
from agentserve.cli.terminal import CliError, note
from agentserve.client import AgentClient
from agentserve.loader.declarations.config import load_env
from agentserve.loader.evals.suite import Suite
from agentserve.sdk.evals.cases import Case
from evals.recordings import FOLDER, CaseRecordings
from evals.results import Attempt, RunResult
from evals.runner import run
from evals.server_client import AgentUnderTest
from evals.temporary_server import TemporaryServer, temporary_server


@dataclass(frozen=True)
class RunPlan:
    suite: Suite
    cases: list[Case]
    mode: Literal["record", "replay"] | None
    repeat: int
    timeout_ms: int | None
    concurrency: int | None
    stream: bool
    verbose: bool


def run_plan(plan: RunPlan, target: Target, slug: str) -> RunResult:
    with ExitStack() as stack:
        progress = stack.enter_context(RunProgress(len(plan.cases) * plan.repeat, plan.stream))
        own, reached, recordings = None, target, None
        if not target.is_remote:
            own = stack.enter_context(temporary_server(target.served, recorded=bool(plan.mode)))
            reached = replace(target, url=own.server.url, token=own.token, slug=slug)
            recordings = plan.mode and CaseRecordings(
                plan.mode, plan.suite, own.folder, own.server.state_root
            )
        agents = stack.enter_context(connect(reached))
        agent = only([each for each in agents if each.slug == slug] or agents)
        agent.info()  # An agent that does not load is reported once, not by every case.
        token = reached.token_for(agent.client.url)
        if target.prod:
            token = reached.token or required_login().token
        try:
            result = run(
                plan.suite,
                plan.cases,
                AgentUnderTest(agent.client.url + agent.prefix, token, agent.slug),
                repeat=plan.repeat,
                timeout_ms=plan.timeout_ms,
                concurrency=plan.concurrency,
                env=load_env(plan.suite.root, ProblemReport()),
                recordings=recordings,
                on_start=progress.began,
                on_attempt=progress.ended,
            )
        except OSError as error:
            raise CliError(f"Cannot write a recording in {FOLDER}: {error.strerror}.") from None
        if own:
            result = _with_saved_traces(result, agent, target, own, plan.verbose)
    if recordings and recordings.mode == "record":
        note(
            f"Recorded {len(recordings.saved)} of {len(plan.cases)} in {plan.suite.root / FOLDER}."
        )
    return result


def _with_saved_traces(
    result: RunResult, agent: AgentClient, target: Target, own: TemporaryServer, all_of_them: bool
) -> RunResult:
    """Save the traces, because the temporary server and its trace URLs are about to go."""
    can_save = own.server.process.poll() is None
    if not can_save:
        note("The server stopped. Its last lines:\n" + "\n".join(own.server.log.splitlines()[-10:]))

    def saved(attempt: Attempt) -> Attempt:
        nonlocal can_save
        url = None
        for session_id in attempt.session_ids if all_of_them or not attempt.ok else ():
            try:
                if can_save:
                    url = trace.save(target.state, session_id, agent.events(session_id)).as_uri()
            except OSError as error:
                note(f"Cannot save traces in {target.state}: {error.strerror}.")
                can_save = False
        return attempt.model_copy(update={"trace_url": url})

    cases = [c.model_copy(update={"attempts": [*map(saved, c.attempts)]}) for c in result.results]
    return result.model_copy(update={"results": cases})
