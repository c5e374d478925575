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
    project = load(write(tmp_path, {"agent.toml": f"{LIMIT}model = {model}"}), "desk")
    assert project.agent.limits.usd_per_session == 1
