import pytest

from agentserve import Context, ToolError
from agentserve.harness.workspace.writes import write_files
from agentserve.loader import LoadError, load


def skill(description="For refunds.", body="Check the order first."):
    return f"---\ndescription: {description}\n---\n{body}\n"


def use(project, name, **input):
    return project.tools["skill"](Context(), name, **input)


def test_the_prompt_has_names_and_descriptions_and_the_rest_is_loaded_on_demand(folder):
    files = {
        "agent.toml": "tools = []",
        "skills/refunds.md": skill(),
        "skills/pdf/SKILL.md": skill(">\n  Fills\n  forms.\nname: pdf\nlicense: MIT", "See a.md."),
        "skills/pdf/references/a.md": "one\ntwo",
        "skills/pdf/.env": "KEY=1",
    }
    project = load(folder(files))

    assert project.instructions.endswith("- pdf: Fills forms.\n- refunds: For refunds.")
    assert "Check the order" not in project.instructions
    assert (list(project.tools), project.warnings) == (["skill"], [])
    assert use(project, "refunds") == "Check the order first."
    body, _, _, *listed = use(project, "pdf").split("\n")
    assert (body, listed) == ("See a.md.", ["references/a.md"])
    assert use(project, "pdf", file="references/a.md", offset=2) == "2\ttwo"
    assert project.describe()["skills"][0] == {
        "name": "pdf",
        "description": "Fills forms.",
        "source": "agent/skills/pdf/SKILL.md",
        "inherited": False,
    }
    for input, cause in [
        ({"name": "refund"}, "did you mean 'refunds'"),
        ({"name": "refunds", "file": "a"}, "has no files"),
        ({"name": "pdf", "file": "../../instructions.md"}, "outside the skill's folder"),
        ({"name": "pdf", "file": ".env"}, "private"),
        ({"name": "pdf", "file": "b.md"}, "No such file"),
    ]:
        with pytest.raises(ToolError, match=cause):
            use(project, **input)


def test_skills_with_no_files_are_offered_by_name_alone(folder):
    project = load(folder({"skills/refunds.md": skill(), "skills/returns.md": skill()}))

    offered = project.tools["skill"].schema["properties"]
    assert offered == {"name": {"type": "string", "enum": ["refunds", "returns"]}}
    assert use(project, "refunds") == "Check the order first."


def test_an_agent_with_no_skills_has_neither_the_tool_nor_the_words(folder):
    project = load(folder())
    assert "skill" not in project.tools and project.instructions == "Be brief."


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + skill("no").replace("\n", "\r\n"),
        skill("no").replace(": ", ":\xa0"),
        "\n\n--- \ndescription: 'no'\n---\t\n\nCheck the order first.",
    ],
)
def test_a_skill_reads_the_same_however_it_was_saved(folder, text):
    found = load(folder({"skills/a.md": text})).skills["a"]
    assert (found.description, found.body) == ("no", "Check the order first.")


@pytest.mark.parametrize(
    ("files", "problem"),
    [
        ({"skills/a.md": "Only a body.\n\n---\n"}, "a.md:1: must start with front matter"),
        ({"skills/a.md": "---\ndescription: Open"}, "a.md:1: must start with front matter"),
        ({"skills/a.md": skill("[a, b]")}, "a.md:1: must start with front matter"),
        ({"skills/a.md": skill("x\n- often")}, "a.md:3: the front matter is not valid"),
        ({"skills/a.md": skill("\x1b[1m")}, "a.md:1: the front matter has a control character"),
        ({"skills/a b.md": skill()}, "a b.md: a skill is named for its file"),
        ({"skills/a/skill.txt": ""}, "a/SKILL.md: is missing"),
        ({"skills/a.md": skill(), "skills/a/SKILL.md": skill()}, "keep only one of a.md and a/"),
        ({"agent.toml": "cwd = 'a'\nworkspace_dir = 'b'"}, "keep only one of cwd"),
        ({"agent.toml": "workspace_dir = 'agent/lib'"}, "inside agent/"),
        ({"agent.toml": "cwd = 'file'", "../file": ""}, "file is not a folder"),
        ({"agent.toml": "cwd = ''"}, "agent.toml:1: cwd: must be a folder's path"),
        ({"agent.toml": "sandbox = 0"}, "agent.toml:1: sandbox: must be Sandbox(...), or False"),
        ({"agent.toml": "[sandbox]\nnetwrk = true"}, "agent.toml:2: sandbox.netwrk: unknown field"),
    ],
)
def test_a_fault_is_named_with_its_place(folder, files, problem):
    with pytest.raises(LoadError) as raised:
        load(folder(files))
    assert problem in str(raised.value)


@pytest.fixture
def repository(tmp_path):
    files = {
        "AGENTS.md": "From above the repository.",
        "repo/.git/HEAD": "",
        "repo/AGENTS.md": "\ufeffTop rule.\r\n",
        "repo/.agents/skills/review/SKILL.md": skill("Reviews."),
        "repo/.agents/skills/refunds/SKILL.md": skill("The repository's."),
        "repo/app/AGENTS.md": "Near rule.",
        "repo/app/.claude/skills/deploy/SKILL.md": skill("Deploys."),
    }
    write_files(tmp_path, files)
    return tmp_path / "repo"


@pytest.mark.parametrize("setting", ["", "cwd = '../app/work'", "workspace_dir = '../app'"])
def test_the_repositorys_guides_and_skills_are_inherited_only_when_asked_for(
    folder, repository, setting
):
    project = load(folder({"agent.toml": setting, "skills/refunds.md": skill()}, "repo/demo"))

    assert project.skills["refunds"].description == "For refunds."
    assert list(project.skills) == (["deploy", "refunds", "review"] if setting else ["refunds"])
    rules = [line for line in project.instructions.split("\n") if line.endswith("rule.")]
    assert rules == (["Top rule.", "Near rule."] if setting else [])
    assert "From above" not in project.instructions and project.warnings == []


def test_a_bad_inherited_file_only_warns_and_no_link_leads_to_a_secret(folder, repository):
    write_files(repository, {".env": "needle", "app/.agents/skills/bare/SKILL.md": "No head."})
    write_files(repository.parent, {"out/SKILL.md": skill("needle")})
    for link, target in {"AGENTS.md": ".env", "app/AGENTS.md": "../../out/SKILL.md"}.items():
        (repository / link).unlink()
        (repository / link).symlink_to(target)
    (repository / ".agents/skills/out").symlink_to(repository.parent / "out")

    project = load(folder({"agent.toml": "workspace_dir = '../app'"}, "repo/demo"))

    assert "needle" not in project.instructions
    assert [w.message.partition(":")[0] for w in project.warnings] == ["not inherited"] * 4


def test_a_subagent_has_its_own_skills_and_its_parents_sandbox(folder):
    files = {
        "agent.toml": "sandbox = false",
        "subagents/aide/agent.toml": "description = 'Helps.'\ntools = ['shell']",
        "subagents/aide/instructions.md": "Help.",
        "subagents/aide/skills/pdf/SKILL.md": skill(),
        "subagents/aide/skills/pdf/a.txt": "text",
    }
    project = load(folder(files))
    assert not project.skills and project.commands_have_network
    assert use(project.subagents["aide"], "pdf", file="a.txt") == "1\ttext"
