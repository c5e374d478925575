"""Stores a run that `eval` made on this machine."""

from typing import TYPE_CHECKING

from agentserve.cli.remote.connection import Target, connect
from agentserve.cli.terminal import CliError, note

if TYPE_CHECKING:
    from evals.results import RunResult


def store_run(result: "RunResult", target: Target, name: str = "") -> str | None:
    """Store a run where `eval status` will look for it. A failure to do so fails no eval."""
    from evals.runs import offline_runs

    try:
        name = offline_runs.check_name(name)
    except ValueError as error:
        note(f"--name: {error}. The run is stored with no name.")
        name = ""
    try:
        run = offline_runs.Finished(result=result, name=name)
        if target.is_remote:
            with connect(target) as agents:
                agent = next((each for each in agents if each.slug == result.agent), agents[0])
                path = agent.path("evals", "results")
                agent.client.request("POST", path, run.model_dump(mode="json"))
        else:
            offline_runs.put(target.state, run)
    except (CliError, OSError, ValueError) as error:
        note(f"The run was not stored: {error}")
        return None
    return run.id
