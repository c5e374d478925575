"""The skills for coding assistants: what they say, how they are installed, and where they stay."""

import io
import json
import re
import shutil
import tarfile

import pytest
from typer.testing import CliRunner

from agentserve.cli import app
from agentserve.cli.commands import skills
from agentserve.cli.project import scaffold
from agentserve.cli.terminal import CliError
from agentserve.deployments.builds.unpack import unpack
from agentserve.loader import load
from agentserve.manual.pages import pages
from tests.docs.code_blocks import (
    SHELLS,
    SKILLS,
    blocks,
    commands,
    every_command,
    parse,
    spans,
)

NAMES = sorted(path.parent.name for path in SKILLS)
EVALS = ".agents/skills/agentserve-evals/SKILL.md"


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    scaffold.write(tmp_path / "demo")
    monkeypatch.chdir(tmp_path / "demo")
    return tmp_path / "demo"


def install(*flags):
    done = CliRunner().invoke(app, ["install-skills", "--json", *flags], catch_exceptions=False)
    return {each["path"]: each["status"] for each in json.loads(done.stdout)["skills"]}


def check_mentions(text):
    flags = {flag for command in every_command() for p in command.params for flag in p.opts}
    for span in spans(text):
        assert not span.startswith("--") or span.split()[0] in flags, span
        assert not re.fullmatch(r"agentserve-[\w-]+", span) or span in NAMES, span
        for arguments in commands(span):
            try:
                parse(arguments)
            except Exception as error:
                # A sentence may name a command without its arguments.
                assert type(error).__name__ == "MissingParameter", span
    for page in re.findall(r"agentserve docs ([a-z][\w-]*)", text):
        assert page in pages()


def test_every_skill_loads_and_the_map_names_it(project):
    shutil.copytree(skills.SHIPPED, project / "agent/skills")

    loaded = load(project)

    assert list(loaded.skills) == NAMES and loaded.warnings == []
    for name in NAMES:
        assert re.fullmatch("[a-z]+(-[a-z]+)*", name)
        assert f"`{name}`" in loaded.skills["agentserve"].body
        # Only this file is installed.
        assert [path.name for path in (skills.SHIPPED / name).iterdir()] == ["SKILL.md"]


@pytest.mark.parametrize("path", SKILLS, ids=lambda path: path.parent.name)
def test_the_commands_flags_and_pages_that_a_skill_names_exist(path):
    check_mentions(path.read_text(encoding="utf-8"))
    for block in blocks(path):
        for arguments in commands(block.text) if block.language in SHELLS else ():
            parse(arguments)


def test_the_guide_that_init_writes_points_to_the_skills(project):
    guide = (project / "AGENTS.md").read_text()
    assert "agentserve install-skills" in guide
    check_mentions(guide)


def test_they_go_to_the_project_or_the_home_folder(project, tmp_path):
    assert set(install("--user", "--for", "Cursor").values()) == {"installed"}
    assert [path.name for path in (tmp_path / "home").iterdir()] == [".agents"]
    assert not (project / ".agents").exists()

    assert set(install().values()) == {"installed"}
    for folder in (".agents", ".claude"):
        assert sorted(path.name for path in (project / folder / "skills").iterdir()) == NAMES
    # As Git checks it out on Windows.
    (project / EVALS).write_bytes((project / EVALS).read_bytes().replace(b"\n", b"\r\n"))
    assert set(install().values()) == {"current"}


def test_a_new_release_updates_only_what_nobody_touched(project, tmp_path, monkeypatch):
    install("--for", "codex")
    place, release = project / ".agents/skills", tmp_path / "release"
    for name in ("agentserve", "agentserve-ab", "agentserve-evals"):
        (release / name).mkdir(parents=True)
        (release / name / "SKILL.md").write_text("New.\n")
    monkeypatch.setattr(skills, "SHIPPED", release)
    for name in ("agentserve-evals", "agentserve-slack"):
        with (place / name / "SKILL.md").open("a") as file:
            file.write("My note.\n")
    (tmp_path / "mine.md").write_text("Mine.")
    (place / "agentserve-ab/SKILL.md").unlink()
    (place / "agentserve-ab/SKILL.md").symlink_to(tmp_path / "mine.md")

    assert list(install("--for", "codex").values())[:4] == ["updated", "kept", "kept", "removed"]
    assert (project / EVALS).read_text().endswith("My note.\n")

    assert list(install("--for", "codex", "--force").values()) == ["current", *["replaced"] * 2]
    assert (project / EVALS).read_text().startswith("New.")
    assert (tmp_path / "mine.md").read_text() == "Mine."
    assert len(list(place.iterdir())) == 4 and (place / "agentserve-slack/SKILL.md").exists()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--for", "codx"], "did you mean 'codex'"),
        (["--user", "--dir", "."], "Give only one"),
        (["--for", "claude"], "Cannot install in .claude/skills"),
    ],
)
def test_a_mistake_is_named(project, flags, cause):
    (project / ".claude").write_text("A file.")
    with pytest.raises(CliError, match=cause):
        install(*flags)


def test_an_agent_that_works_in_its_own_folder_inherits_none_of_it(project):
    install()
    (project / "agent/agent.py").unlink()
    (project / "agent/agent.toml").write_text("workspace_dir = '.'")
    own = (project / "agent/instructions.md").read_text().strip()
    assert load(project).instructions == own

    with (project / "AGENTS.md").open("a") as file:
        file.write("Use tabs.\n")
    assert load(project).instructions == f"{own}\n\n# From the repository's AGENTS.md\n\nUse tabs."


@pytest.mark.parametrize("added", ["", "Use tabs."])
def test_a_deployment_has_none_of_it(project, tmp_path, added):
    install()
    with (project / "AGENTS.md").open("a") as file:
        file.write(added)
    (project / EVALS).write_text("Mine.")
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        archive.add(project, ".")

    unpack(io.BytesIO(packed.getvalue()), built := tmp_path / "built")

    left = {path.relative_to(built).as_posix() for path in built.rglob("*.md")}
    assert left == {"agent/instructions.md", EVALS, *["AGENTS.md"] * bool(added)}
