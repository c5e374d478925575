import socket

import pytest

from tests.deployments.operator import INSTRUCTIONS, Repository, failure, live, tool
from tests.git_host import git_host
from tests.servers import error_of, eventually

PASSWORD = "s3cret:$(with) 'odd' %s\\n"


def edition(text):
    return {f"bots/a/{k}": v for k, v in (INSTRUCTIONS | tool("edition", repr(text))).items()}


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    repository = Repository(tmp_path_factory.mktemp("git") / "repo")
    ignored = {"bots/a/.gitattributes": "*.py export-ignore\n", "bots/a/.env": "A=1\n"}
    repository.first = repository.commit(edition("first") | ignored)
    repository.commit(edition("tagged"))
    repository.git("tag", "--annotate", "--message=One", "v1")
    (repository.path / "outside").symlink_to("..")
    repository.last = repository.commit(edition("last"))
    return repository


@pytest.mark.parametrize("kind", ["tag", "commit", "short commit"])
def test_a_ref_gives_its_own_files(operator, repository, kind):
    first = repository.first
    ref, expected = {"tag": ("v1", "tagged"), "commit": (first, "first")}.get(
        kind, (first[:8], "first")
    )
    source = {"url": repository.path.as_uri(), "ref": ref, "subfolder": "./bots/a/"}

    generation = live(operator.deploy("refs", "git", json=source))

    assert generation["commit"] == repository.git("rev-parse", f"{ref}^{{commit}}")
    assert operator.call("refs", "edition") == expected
    assert "refs/.env" not in operator.export("refs", generation["number"]).namelist()


def test_each_bad_git_source_fails_with_its_cause(operator, repository, tmp_path):
    good, ran = str(repository.path), tmp_path / "ran"
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        cases = [
            ({"url": f"http://127.0.0.1:{closed.getsockname()[1]}/r"}, "Failed to connect"),
            ({"url": str(tmp_path)}, "does not appear to be a git repository"),
            ({"url": good, "ref": "nope"}, "couldn't find remote ref nope"),
            ({"url": good, "ref": "abcdef12"}, "has no commit abcdef12"),
            ({"url": good, "ref": f"--upload-pack=touch {ran}"}, "is not the name of a branch"),
            ({"url": f"--upload-pack=touch {ran}"}, "is not a Git URL"),
            ({"url": f"ext::touch {ran}"}, "is not a Git URL"),
            ({"url": f"ssh://-oProxyCommand=touch {ran}/r"}, "is not a Git URL"),
            ({"url": "relative/path"}, "is not a Git URL"),
            ({"url": good, "subfolder": "bots/../.."}, "leads out of the repository"),
            ({"url": good, "subfolder": "outside"}, "has no folder 'outside'"),
            ({"url": good}, "The link 'outside' leads out"),
        ]
        numbers = [operator.send("badgit", "git", json=source) for source, _ in cases]
        for number, (_, cause) in zip(numbers, cases, strict=True):
            eventually(lambda n=number: operator.generation("badgit", n)["error"], 60)
            assert cause in failure(operator.generation("badgit", number))
    assert not ran.exists()


@pytest.mark.parametrize(
    "login", ["me:hunter22", ":hunter22", "me:hun/ter22", "me:22", "ghp_hunter22"]
)
def test_a_url_with_a_password_is_refused_and_not_stored(operator, login):
    source = {"url": f"https://{login}@git.invalid/repo"}

    response = operator.api.post("/deployments/leaky/git", json=source)

    assert error_of(response) == (400, "invalid_request")
    assert "as the credential" in response.text and "ter22" not in response.text
    assert operator.api.get("/deployments/leaky").status_code == 404


def test_a_credential_is_kept_for_its_url_and_shown_nowhere(operator, repository):
    login = f"me:{PASSWORD}"
    with git_host(repository, login) as (url, _), git_host(repository, login) as (other, seen):
        source = {"url": url, "subfolder": "bots/a"}
        wrong = operator.deploy("private", "git", json=source | {"credential": "a-wrong-token"})
        first = operator.deploy("private", "git", json=source | {"credential": login + "\n"})
        again = operator.deploy("private", "redeploy")
        moved = operator.deploy("private", "git", json=source | {"url": other})

    assert "Authentication failed" in failure(wrong)
    assert live(again)["commit"] == first["commit"] == repository.last
    assert "asks for a credential" in failure(moved) and not seen
    shown = str([wrong, first, again, moved]) + operator.site.server.log
    assert "s3cret" not in shown and "a-wrong-token" not in shown


def test_a_credential_does_not_follow_a_redirect(operator, repository):
    with (
        git_host(repository, "x-access-token:a-token") as (elsewhere, seen),
        git_host(repository, moved_to=elsewhere) as (url, _),
    ):
        generation = operator.deploy("moved", "git", json={"url": url, "credential": "a-token"})

    assert "asks for a credential" in failure(generation)
    assert not seen
