import re

import pytest

from agentserve import Agent, Api, Approval, Connection, Django, Limits, Model, Sandbox, Users
from agentserve.cli.reference import commands
from agentserve.cli.reference.generated_pages import COMMAND, GENERATORS, regenerated
from agentserve.config import Config
from agentserve.manual.pages import pages
from agentserve.sdk.events import DATA_TYPES
from agentserve.sdk.tools.decorator import ToolOptions
from tests.docs.code_blocks import every_command

PAGES_OF_OPTIONS = {
    Agent: ["authoring"],
    Api: ["rest-apis"],
    Approval: ["approvals"],
    Connection: ["mcp", "mcp-endpoint"],
    Django: ["django"],
    Limits: ["authoring", "budgets"],
    Model: ["models", "providers", "files", "long-conversations"],
    Sandbox: ["sandbox"],
    ToolOptions: ["tools"],
    Users: ["user-sign-in"],
}


@pytest.mark.parametrize("name", GENERATORS)
def test_a_generated_page_is_current(name):
    assert pages()[name].file.read_text(encoding="utf-8") == regenerated(name), f"Run: {COMMAND}"


def test_every_setting_and_event_says_what_it_means():
    assert [name for name, field in Config.model_fields.items() if not field.description] == []
    assert [name for name, event in DATA_TYPES.items() if not event.__doc__] == []


def test_each_commands_section_names_all_of_its_flags():
    sections = commands.render().split("\n### ")[1:]
    leaves = [command for command in every_command() if not hasattr(command, "commands")]

    for section, command in zip(sections, leaves, strict=True):
        flags = {p.opts[0] for p in command.params if p.opts[0].startswith("--")}
        assert flags <= set(re.findall(r"`(--[\w-]+)", section)), command.name


@pytest.mark.parametrize("options", PAGES_OF_OPTIONS, ids=lambda options: options.__name__)
def test_the_guide_to_a_declaration_names_each_of_its_options(options):
    text = "".join(pages()[name].text for name in PAGES_OF_OPTIONS[options])
    code = "".join(re.findall(r"(?s)```.*?```|`[^`]+`", text))

    assert set(options.model_fields) - set(re.findall(r"\w+", code)) == set()
