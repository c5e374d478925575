import shutil
from pathlib import Path

import pytest

from agentserve.testing import ScriptedModel
from tests.sessions.compaction.small_window_model import WINDOW, SmallWindowModel

SETTINGS = {
    "chat": f'model = {{ id = "chat:m", context_window = {WINDOW} }}',
    "responses": f'model = {{ id = "openai:gpt-5", context_window = {WINDOW} }}',
    "anthropic": f'model = {{ id = "anthropic:claude-sonnet-4-5", context_window = {WINDOW}, '
    'params = { thinking = { type = "enabled", budget_tokens = 1024 } } }',
    "unknown-chat": 'model = "chat:m"',
    "unknown-responses": 'model = "openai:m"',
    "unknown-anthropic": 'model = "anthropic:m"',
    "wordy": f'model = {{ id = "chat:m", context_window = {WINDOW} }}',
    "deferring": f'model = {{ id = "anthropic:m", context_window = {WINDOW} }}\n'
    "approvals.publish.wait = false",
    "listed": 'model = "openai:gpt-4"',
    "thrifty": f'model = {{ id = "openai:gpt-5", context_window = {WINDOW} }}\n'
    "limits = { usd_per_session = 1.0 }",
}


@pytest.fixture(scope="package")
def reader_model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def reader(reader_model):
    reader = SmallWindowModel(reader_model)
    yield reader
    try:
        reader_model.verify()
    finally:
        reader_model.reset()


@pytest.fixture(scope="package")
def reader_site(make_site, reader_model, tmp_path_factory):
    """A server with one reader for each of `SETTINGS`. A test that kills it starts it again."""
    folder = tmp_path_factory.mktemp("library")
    for slug, settings in SETTINGS.items():
        agent = shutil.copytree(Path(__file__).parent / "reader" / "agent", folder / slug / "agent")
        (agent / "agent.toml").write_text(f"tools = []\n{settings}\n")
    (folder / "wordy" / "agent" / "instructions.md").write_text("Read well. " * 520)
    site = make_site(folder, reader_model.env)
    yield site
    site.close()
