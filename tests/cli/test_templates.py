"""`init --template`, and the AGENTS.md of any `init`. test_packaging.py runs every template."""

import shutil

import pytest
from typer.testing import CliRunner

from agentserve.cli import app
from agentserve.cli.project import templates
from agentserve.cli.terminal import CliError, UsageError
from agentserve.loader.coding_assistant_files import BEGIN, END, for_the_agent


def init(*args):
    return CliRunner().invoke(app, ["init", *map(str, args)], catch_exceptions=False)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_a_copy_has_the_template_and_nothing_that_its_use_left(tmp_path, monkeypatch):
    hidden = shutil.ignore_patterns(".*", "__pycache__")
    used = shutil.copytree(templates.FOLDER / "weather", tmp_path / "all/weather", ignore=hidden)
    (used / ".env.example").write_text("KEY=\n")
    clean = contents(used)
    caches = (".ruff_cache/a", "agent/__pycache__/a")
    for name in (".env", ".env.prod", ".agentserve/key", "db.sqlite3", *caches):
        (used / name).parent.mkdir(exist_ok=True)
        (used / name).write_text("Private.")
    monkeypatch.setattr(templates, "FOLDER", used.parent)
    monkeypatch.chdir(tmp_path)

    told = init("my agents/sky", "--template", "weather").stderr

    copy = contents(tmp_path / "my agents/sky")
    assert copy.pop("AGENTS.md") and b".env\n" in copy.pop(".gitignore")
    assert copy == clean
    assert "  cd 'my agents/sky'\n  agentserve eval --replay" in told
    assert "my agents/sky/README.md says" in told


def test_your_files_stay_and_the_templates_readme_goes_beside_yours(tmp_path):
    (tmp_path / "evals").mkdir()
    for name in ("README.md", "evals/config.toml"):
        (tmp_path / name).write_text("# Mine")

    told = init(tmp_path, "--template", "weather").stderr

    made = contents(tmp_path)
    assert made["README.md"] == made["evals/config.toml"] == b"# Mine"
    assert made["README.weather.md"].startswith(b"# Weather")
    assert f"Kept your own {tmp_path}/evals/config.toml" in told
    assert "README.weather.md says" in told


def test_a_file_in_a_folders_place_is_refused_before_anything_is_written(tmp_path):
    (tmp_path / "fixtures").write_text("Mine.")
    with pytest.raises(CliError, match="fixtures already exists"):
        init(tmp_path, "--template", "weather")
    assert [path.name for path in tmp_path.iterdir()] == ["fixtures"]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("Wether", "Did you mean 'weather'"),
        ("", "There is no template ''"),
        ("../examples/weather", "There is no template"),
    ],
)
def test_an_unknown_name_is_answered_with_the_known_ones(tmp_path, name, cause):
    with pytest.raises(UsageError, match=cause) as refusal:
        init(tmp_path / "new", "--template", name)
    assert ", ".join(templates.names()) in str(refusal.value)
    assert not list(tmp_path.iterdir())


def test_the_list_has_a_sentence_for_each():
    _header, *lines = init("--list-templates").stdout.splitlines()
    listed = dict(line.split(maxsplit=1) for line in lines)
    assert list(listed) == templates.names()
    assert listed["concierge"].endswith("to a peer agent over MCP.")
    assert all(sentence.endswith(".") for sentence in listed.values())


@pytest.mark.parametrize(("encoding", "ending"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_a_guide_gets_the_section_once_in_the_form_it_was_saved_in(tmp_path, encoding, ending):
    own = f"# Rules{ending}Use tabs."
    (tmp_path / "AGENTS.md").write_bytes(own.encode(encoding))

    init(tmp_path)
    shutil.rmtree(tmp_path / "agent")
    init(tmp_path)

    guide = (tmp_path / "AGENTS.md").read_bytes().decode(encoding)
    assert guide.startswith(f"{own}{ending}{ending}{BEGIN}") and guide.endswith(END + ending)
    assert guide.count("agentserve install-skills") == 1
    assert for_the_agent(guide) == own


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_guide_in_another_encoding_is_refused_before_anything_is_written(tmp_path, encoding):
    (tmp_path / "AGENTS.md").write_bytes(saved := "# Café".encode(encoding))
    with pytest.raises(
        CliError, match="line 1, is not UTF-8 text; save it with the encoding UTF-8"
    ):
        init(tmp_path)
    assert contents(tmp_path) == {"AGENTS.md": saved} and not (tmp_path / "agent").exists()
