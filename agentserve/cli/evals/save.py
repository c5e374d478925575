"""`eval save`: writes an eval case from a session."""

from typing import Annotated

from typer import Argument, Option

from agentserve.cli.evals.project import project_of
from agentserve.cli.options import Json
from agentserve.cli.remote.connection import LOCAL, Target, agent_for, connect, target_options
from agentserve.cli.terminal import CliError, note, say, say_json
from agentserve.sdk.events import FileRef


@target_options("folder", "state_root", "slug", "url", "prod", "token")
def save(
    session: Annotated[str, Argument(metavar="SESSION", help="The session's id.")],
    name: Annotated[
        str | None,
        Option("--name", metavar="ID", help="The case's id; by default from the first message."),
    ] = None,
    target: Target = LOCAL,
    json: Json = False,
) -> None:
    """Write a case in evals/ that repeats a session's messages and decisions.

    Its checks say what happened then. Change them to what should happen.
    """
    from evals.case_files import fixture_path
    from evals.case_writer import CannotWrite, save_case

    with connect(target) as agents:
        agent = agent_for(agents, session)
        body = {"name": name or "", "write": False}
        case = agent.client.post_once(agent.path("session", session, "eval"), body)
        files = [FileRef.model_validate(file) for file in case["files"]]
        fixtures = {fixture_path(file): agent.download(file.id) for file in files}
    root, case_id = project_of(target, agent.slug), case["caseId"]
    try:
        path = save_case(root, case_id, case["source"], fixtures)
    except CannotWrite as error:
        raise CliError(str(error)) from None
    if json:
        say_json({"ok": True, "id": case_id, "file": str(path)})
    else:
        say(str(path))
        note(f"\nChange its checks to what should happen, then run: agentserve eval run {case_id}")
