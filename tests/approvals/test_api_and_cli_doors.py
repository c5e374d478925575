import pytest
import typer

from agentserve.cli import app
from agentserve.cli.terminal import CliError
from tests.approvals.cases import CASES, Door
from tests.cli.shell import agentserve
from tests.servers import error_of


class ApiDoor(Door):
    def sees(self, who, request):
        listed = request.call_id in self.office.listed(who)
        path, api = f"{request.chat.path}/approvals", self.office.api(who)
        assert (request.call_id in api.get(path).text) == listed
        assert api.get(f"{path}/{request.call_id}").is_success == listed
        return listed

    def decide(self, who, request, decision="approve", input=None, revision=0):
        answer = self.office.decide(who, request, decision, input=input, revision=revision)
        return "ok" if answer.is_success else error_of(answer)[1]


class CliDoor(Door):
    """It runs the command in this process, because fifty processes would take a minute."""

    def __init__(self, office):
        super().__init__(office)
        self._command = typer.main.get_command(app)

    def sees(self, who, request):
        return self._run(who, "show", request.call_id) == "ok"

    def decide(self, who, request, decision="approve", input=None, revision=0):
        changes = [f"--set={name}={value}" for name, value in (input or {}).items()]
        return self._run(who, decision, request.call_id, f"--revision={revision}", *changes)

    def _run(self, who, *words):
        try:
            arguments = ["approvals", *words, *target(self.office, who)]
            assert not self._command.main(arguments, standalone_mode=False)
        except CliError as error:
            if "No pending approval" in str(error):
                return "not_found"
            return (error.__cause__ or error.__context__).code
        return "ok"


def target(office, who):
    return ["--url", office.site.url, "--slug", "till", "--bearer-token", office.tokens[who]]


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("door", [ApiDoor, CliDoor])
def test_the_case_holds_at_the_door(office, door, case):
    case(door(office))


def test_the_cli_shows_an_edited_card_with_the_command_that_approves_it(office):
    request = office.ask("payout")
    office.decide("bob", request, input={"cents": 500})
    shown = agentserve("approvals", "show", request.call_id, *target(office, "alice"))
    for part in (f'[user] "{request.order}"', "Pay a supplier.", "1 of 2", ": 900}", ": 500}"):
        assert part in shown.stdout
    assert f"approvals approve {request.call_id} --revision 1" in shown.stderr
    office.decide("alice", request, "deny")
    assert office.ran_with(request) == []


def test_chat_does_not_ask_for_a_decision_that_is_someone_elses(office):
    request = office.ask()
    done = agentserve("chat", "--session", request.chat.id, *target(office, "rita"))
    assert "refund waits for someone else's approval" in done.stderr
    assert "Approve?" not in done.stdout + done.stderr
    office.decide("alice", request, "deny")
    assert office.ran_with(request) == []
