"""An agent's files as people type and save them."""

import pytest

from agentserve.loader import LoadError, load


@pytest.mark.parametrize(
    "typed",
    [
        "Use when: the build fails",
        "Use it for this:",
        '"Deploy" means: ship it \\ now',
        "[beta] Use when the build fails",
        "`make` fails",
        "@alerts, *always*",
        "Use when: the build fails\n  or hangs. Triggers: CI\n  Not for: deploys",
    ],
)
def test_a_description_that_yaml_would_refuse_is_read_as_typed(folder, typed):
    root = folder(
        {
            "skills/ci.md": f"---\nname: ci\ndescription: {typed}\nmetadata:\n  a: b: c\n---\nFix.",
            "schedules/daily.md": f"---\ndescription: {typed}\ncron: 0 9 * * * # Early\n---\nGo.",
        }
    )
    project, meant = load(root), " ".join(typed.split())
    assert project.skills["ci"].description == project.schedules["daily"].description == meant
    assert not project.warnings


def test_a_field_that_is_indented_by_mistake_is_not_taken_for_text(folder):
    head = "cron: 0 9 * * *\ndescription: Daily\n  timezone: Europe/Paris"
    with pytest.raises(LoadError, match=r"daily\.md:4: the front matter is not valid YAML"):
        load(folder({"schedules/daily.md": f"---\n{head}\n---\nGo."}))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("instructions.md", "Café"),
        ("skills/a.md", "---\ndescription: Café\n---\nHi"),
        ("agent.toml", 'name = "Café"'),
        ("agent.py", 'from agentserve import Agent\nagent = Agent(name="Café")'),
        ("../.env", "A=Café"),
    ],
)
def test_a_file_in_another_encoding_is_refused_with_the_cure(folder, name, text, encoding):
    with pytest.raises(LoadError, match="is not UTF-8 text; save it with the encoding UTF-8"):
        load(folder({name: text.encode(encoding)}))


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("KEY='a${B}c'", "a${B}c"),
        ("export KEY = 'a${B:-x}\\\\n\\n' # Why", "a${B:-x}\\\\n\\n"),
        ("KEY='it\\'s\n${B}'", "it's\n${B}"),
        ('KEY="a${B}c"', "abc"),
        ("KEY=a${B}'c'", "ab'c'"),
        ("C='${B}'\nKEY=${C}", "${B}"),
    ],
)
def test_single_quotes_in_dot_env_are_literal(folder, line, value):
    assert load(folder({"../.env": f"B=b\n# A='x'\n\n{line}\n"})).env["KEY"] == value
