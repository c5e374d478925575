import pytest

from agentserve import Approval, Connection
from agentserve.connections.models import SharedConnection
from agentserve.deployments.form import AgentForm
from agentserve.deployments.models import Generation
from agentserve.loader import load
from tests.console.admin.staff import words
from tests.console.hosting.test_pages import DRAFT, create
from tests.deployments.test_form import write

TYPED = {
    "when": 'path != "notes.txt"',
    "groups": "\ufefffinance,\N{NO-BREAK SPACE}Team leads, ",
    "editable": "path",
    "count": " 2",
    "by": "",
    "wait": "false",
    "describe": 'It changes "{path}".',
}
POLICY = Approval(
    when='path != "notes.txt"',
    groups=["finance", "Team leads"],
    editable=["path"],
    count=2,
    wait=False,
    describe='It changes "{path}".',
)
SERVER = {"connection_name": "desk", "connection_url": "https://desk.example/mcp"}
CONNECTIONS = "/admin/connections/"


def row(kind, **fields):
    return {f"{kind}_{name}": text for name, text in fields.items()}


def test_a_policy_of_the_agent_form_reaches_the_agent_and_comes_back_to_the_form(member, tmp_path):
    fields = row("approval", tool="edit", **TYPED) | SERVER | row("connection", **TYPED)
    create(member("deployer"), tools=["edit"], **fields)

    files = AgentForm.model_validate(Generation.objects.get().form).files()
    project = load(write(tmp_path / "made", files), "new")
    assert project.tools["edit"].needs_approval and project.tools["edit"].approval == POLICY
    assert project.connections["desk"].shared_policy == POLICY
    page = member("deployer").get(DRAFT).text
    assert "<option selected>edit<" in page
    for kept in ('value="finance, Team leads"', 'value="2"', '"false" selected'):
        assert page.count(kept) == 2


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (row("approval", tool="edit", when="path >"), "Approval 1, when: 'path >' is not a cond"),
        (row("approval", tool="edit", count="0"), "Approval 1, count: "),
        (row("approval", tool="edit", groups="a", by="user"), "so drop groups and count"),
        (row("approval", groups="finance"), "Choose the tool that each policy is for"),
        (row("approval", tool="shell"), "'shell' is not among the agent's tools"),
        (row("approval", tool=["edit", "edit"]), "Two policies are for 'edit'"),
        (row("approval", tool="edit", **TYPED) | {"approve_tools": "edit"}, "always needing"),
        (SERVER | row("connection", approval="none", count="2"), "Connection 1: no tool needs"),
    ],
)
def test_a_policy_that_would_not_work_is_refused_with_the_cause(member, fields, message):
    answer = create(member("deployer"), tools=["edit"], **fields)

    assert answer.status_code == 400 and message in words(answer)


def test_a_shared_connection_takes_a_policy(member):
    client = member("deployer")
    fields = {"name": "desk", "url": "https://desk.example/mcp", "auth": "none", "approval": "all"}
    refused = client.post(f"{CONNECTIONS}-/new/", fields | TYPED | {"by": "user"})
    assert set(refused.context["form"].errors) == {"by"}

    client.post(f"{CONNECTIONS}-/new/", fields | TYPED)

    stored = Connection.model_validate(SharedConnection.objects.get().settings)
    assert stored.shared_policy == POLICY
    page = client.get(f"{CONNECTIONS}desk/").text
    assert 'value="finance, Team leads"' in page and '"false" selected' in page
