import pytest

from agentserve.loader import LoadError, load

LIMIT = "limits.usd_per_session = 1\n"
PRICED = 'model = "openai:gpt-6.2-sol"\n'
VARIANT = """
from agentserve import Experiment, Variant
experiment = Experiment(variants={"control": Variant(), "own": Variant(model="chat:mine")})
"""
WAYS = {
    "model": {"agent.toml": LIMIT + 'model = "chat:mine"'},
    "month": {"agent.toml": 'limits.usd_per_month = 1\nmodel = "chat:mine"'},
    "day": {"agent.toml": 'limits.usd_per_user_day = 1\nmodel = "chat:mine"'},
    "visitors": {"agent.toml": 'users.visitors = true\nmodel = "chat:mine"'},
    "fallback": {
        "agent.toml": LIMIT + 'model = {id = "openai:gpt-6.2-sol", fallback = ["chat:mine"]}'
    },
    "subagent": {
        "agent.toml": LIMIT + PRICED,
        "subagents/clerk/instructions.md": "File.",
        "subagents/clerk/agent.toml": 'description = "Files."\nmodel = "chat:mine"',
    },
    "variant": {"agent.toml": LIMIT + PRICED, "ab/size.py": VARIANT},
}


def write(root, files):
    for name, text in {"instructions.md": "Help.", **files}.items():
        (path := root / "agent" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return root


@pytest.mark.parametrize("way", WAYS)
def test_a_limit_over_a_model_with_no_price_is_refused_with_the_cure(tmp_path, way):
    with pytest.raises(LoadError, match=r'agent.toml.*Model\("chat:mine", price=Price\('):
        load(write(tmp_path, WAYS[way]), "desk")


@pytest.mark.parametrize(
    "model", ['{id = "chat:mine", price = {input = 0, output = 0}}', '"local:"']
)
def test_a_limit_over_a_model_with_a_price_loads(tmp_path, model):
    settings = f"{LIMIT}users.visitors = true\nmodel = {model}"
    project = load(write(tmp_path, {"agent.toml": settings}), "desk")
    assert project.agent.limits.usd_per_session == 1


def test_a_subagents_budget_is_ignored_with_a_warning(tmp_path):
    clerk = 'description = "Files."\nlimits = {steps = 3, usd_per_month = 1}'
    files = WAYS["subagent"] | {"agent.toml": 'model = "chat:mine"'}
    [warning] = load(
        write(tmp_path, files | {"subagents/clerk/agent.toml": clerk}), "desk"
    ).warnings
    assert "limits.usd_per_month is ignored" in str(warning)
