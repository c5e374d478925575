from pathlib import Path

from agentserve.cli.reference.settings import COMMAND, render
from agentserve.config import Config


def test_the_page_of_settings_is_current():
    page = Path(__file__).parents[2] / "docs/reference/settings.md"
    assert page.read_text(encoding="utf-8") == render(), f"Run: {COMMAND}"


def test_every_setting_says_what_it_means():
    assert [name for name, field in Config.model_fields.items() if not field.description] == []
