"""How an agent declares its repositories."""

import pytest

from agentserve.loader import LoadError, load

CLOUD = 'runtime = "cloud"\n'


def loaded(folder, settings):
    (folder / "agent").mkdir()
    (folder / "agent/instructions.md").write_text("Hi.")
    (folder / "agent/agent.toml").write_text(settings)
    return load(folder, "coder")


def test_agent_toml_declares_repositories_and_info_shows_no_value(tmp_path):
    repos = '["git@example.com:acme/a.git", {url = "/srv/a", ref = "v1", name = "old"}]'
    shown = loaded(tmp_path, f'{CLOUD}cloud = {{repos = {repos}, env = {{CI = "yes"}}}}').describe()

    assert (shown["runtime"], shown["cloud"]["env"]) == ("cloud", ["CI"])
    assert [(r["name"], r["ref"]) for r in shown["cloud"]["repos"]] == [("a", None), ("old", "v1")]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ('runtime = "clod"', "'local' or 'cloud'"),
        ('cloud.repos = ["/a"]', 'without runtime="cloud"'),
        (CLOUD + 'cloud.repos = ["../a"]', "is not a Git URL"),
        (CLOUD + 'cloud.repos = ["https://me:hunter2@example.com/a"]', "Repo(secret=...)"),
        (CLOUD + 'cloud.repos = [{url = "/a", ref = "a..b"}]', "not the name of a branch"),
        (CLOUD + 'cloud.repos = [{url = "/a", reff = "b"}]', "did you mean 'ref'"),
        (CLOUD + 'cloud.repos = [{url = "/a", name = ".."}]', "cannot be a folder's name"),
        (CLOUD + 'cloud.repos = [{url = "https://example.com/a", secret = "T"}]', "add it to"),
        (CLOUD + 'cloud.repos = ["/x/a", "/y/a"]', "give one a name="),
        (CLOUD + 'cloud.env = {"A=B" = "c"}', "not a variable's name"),
        (CLOUD + 'workspace_dir = "w"\ncloud.repos = ["/a"]', "drop workspace_dir"),
    ],
)
def test_bad_settings_are_reported_with_the_cure(tmp_path, settings, cause):
    with pytest.raises(LoadError) as error:
        loaded(tmp_path, settings)

    assert cause in str(error.value) and "hunter2" not in str(error.value)
