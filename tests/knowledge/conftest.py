from contextlib import closing

import pytest

from tests.console.admin.staff import ADD_USERS, log_in_as
from tests.knowledge.embeddings_server import KEY, embeddings_server
from tests.knowledge.library import OTHERS, POLICIES, sources, write_agent

ECHO = '''
from typing import Any
from agentserve import tool

@tool(effect="read", citable={})
def echo(output: Any):
    """Return it."""
    return output
'''


@pytest.fixture(scope="package")
def embedder():
    with embeddings_server() as server:
        yield server


@pytest.fixture(scope="package")
def library_site(make_site, tmp_path_factory, embedder):
    folder = tmp_path_factory.mktemp("libraries")
    researcher = {
        "subagents/researcher/agent.toml": 'description = "Looks things up."',
        "subagents/researcher/instructions.md": "Look it up.",
        "subagents/researcher/knowledge/staff.md": "The office has a sauna.",
    }
    write_agent(folder / "library", POLICIES | OTHERS, **researcher)
    own_tools = {"tools/notes.py": ECHO.format(True), "tools/plain.py": ECHO.format(False)}
    write_agent(folder / "citing", {"refunds.md": POLICIES["refunds.md"]}, **own_tools)
    write_agent(folder / "meaning", POLICIES, **{"knowledge.toml": embedder.settings})
    (folder / "meaning/.env").write_text(f"EMBED_KEY={KEY}")
    with closing(make_site(folder)) as site:
        site.run_python(ADD_USERS)
        site.deployer = log_in_as(site, "root")
        yield site


@pytest.fixture(scope="package")
def library(library_site):
    agent = library_site.agent("library")
    assert sources(agent, "refund")
    return agent
