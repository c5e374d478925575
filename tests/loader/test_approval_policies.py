import pytest

from agentserve.loader import LoadError, load

REFUND = '''
from agentserve import Approval, tool

@tool(needs_approval=Approval({}))
def refund(cents: int) -> None:
    """Refund."""
'''


def policy_of(project, name):
    return next(each for each in project.describe()["tools"] if each["name"] == name)["approval"]


def test_approve_tools_asks_for_every_call_and_keeps_who_decides(folder):
    tool = REFUND.format('when="cents > 5", groups=["finance"], count=2')
    project = load(folder({"agent.toml": 'approve_tools = ["refund"]', "tools/refund.py": tool}))
    policy = policy_of(project, "refund")
    assert (policy["when"], policy["groups"], policy["count"]) == (None, ["finance"], 2)
    assert policy_of(project, "edit") is None


def test_one_agents_policy_for_a_built_in_does_not_reach_another(folder):
    strict = load(folder({"agent.toml": '\ufeff[approvals.edit]\r\ngroups = ["ops"]\r\n'}, "a"))
    assert strict.approval_groups == ["ops"]
    assert load(folder(slug="b")).approval_groups == []


@pytest.mark.parametrize(
    ("file", "text", "problem"),
    [
        ("agent.toml", "[approvals.edti]", "did you mean 'edit'"),
        ("agent.toml", '[approvals.edit]\ngroup = ["a"]', "groups"),
        ("agent.toml", '[approvals.edit]\ngroups = "ops"', "list"),
        ("agent.toml", "[approvals.edit]\nwhen = 'pth == 1'", "no field 'pth'"),
        ("agent.toml", "[approvals.edit]\nwhen = 'path'", "is not a condition"),
        ("tools/refund.py", REFUND.format('editable=["cent"]'), "did you mean 'cents'"),
        ("tools/refund.py", REFUND.format('by="user", count=2'), "one person confirms"),
        ("tools/refund.py", REFUND.format("when=True"), "must be text, or a function"),
    ],
    ids=range(8),
)
def test_a_mistake_in_a_policy_is_named(folder, file, text, problem):
    with pytest.raises(LoadError, match=problem):
        load(folder({file: text}))
