import runpy
import threading

import pytest

from agentserve import ToolError
from agentserve.testing import call, calls, say
from tests.channels_app.github.repository import changed
from tests.channels_app.github.stand_in import StandIn
from tests.channels_app.github.webhook_sender import WebhookSender
from tests.examples.record import EXAMPLES
from tests.servers import data

TEMPLATE = EXAMPLES / "owners-approver"
CODEOWNERS = "* @owner\n/docs/ @acme/Docs\n/src/ @Writer\n"
FILE = ("main", "CODEOWNERS")
MAIN = {"ref": "main", "sha": "0" * 40, "repo": {"default_branch": "main"}}
codeowners = runpy.run_path(str(TEMPLATE / "agent/lib/codeowners.py"))


def owners_of(text, path):
    rule = codeowners["rule_for"](codeowners["parse"](text), path)
    return rule and rule.owners


@pytest.mark.parametrize(
    ("pattern", "inside", "outside"),
    [
        ("*", ["a", ".github/a/.b"], []),
        ("*.js", ["a.js", "b/.c.js"], ["a.JS", "a.json"]),
        ("/build/logs/", ["build/logs/a/b"], ["a/build/logs/b", "build/logs"]),
        ("docs/*", ["docs/a.md"], ["docs/a/b.md", "a/docs/b.md"]),
        ("apps/", ["apps/a", "a/apps/b/c"], ["apps", "myapps/a"]),
        ("**/logs", ["logs/a", "a/b/logs/c", "a/logs"], ["a/logs2/b"]),
        ("/apps/github", ["apps/github", "apps/github/a/b"], ["apps/github2"]),
        ("a/**/b", ["a/b", "a/x/y/b/c"], ["x/a/b"]),
        ("a/**", ["a/b", "a/b/c"], ["a"]),
        (r"my\ docs/a#?", ["my docs/a#1"], ["my", "my docs/a#12"]),
        ("{a,b}", ["{a,b}"], ["a"]),
    ],
)
def test_a_pattern_matches_as_github_documents(pattern, inside, outside):
    assert [path for path in inside + outside if owners_of(f"{pattern} @a", path)] == inside


def test_the_last_match_wins_in_a_file_saved_on_windows():
    text = "\ufeff*\t@a b@example.com # @c\r\n\r\n  # Note\r\n/x/ @d/e\r\n/x/free\r\n"
    found = [owners_of(text, path) for path in ("a", "x/a", "x/free/a")]
    assert found == [["@a", "b@example.com"], ["@d/e"], []]


@pytest.mark.parametrize("line", ["!a @b", "*.[ch] @b", r"\#a @b", "a b", "a @b,@c", "@b"])
def test_a_line_that_github_would_skip_is_refused_by_number(line):
    with pytest.raises(ToolError, match="line 2"):
        owners_of(f"* @a\n{line}", "a")


@pytest.fixture(scope="module")
def fake_github():
    with StandIn() as fake_github:
        fake_github.granted["members"] = "read"
        fake_github.memberships[("acme", "Docs", "writer")] = "active"
        fake_github.memberships[("acme", "invited", "writer")] = "pending"
        yield fake_github


@pytest.fixture(scope="module")
def approver(make_site, fake_github):
    site = make_site(TEMPLATE, fake_github.app_env, dev=True)
    yield WebhookSender(site, "owners-approver")
    site.close()


@pytest.fixture
def repo(fake_github):
    repo = fake_github.repository()
    repo.contents = {FILE: CODEOWNERS, ("topic-1", "CODEOWNERS"): "* @writer"}
    repo.open(files=[changed("docs/a.md"), changed("src/b.py")], base=MAIN)
    return repo


@pytest.fixture
def ask(approver, repo, model):
    """The model always approves. `meanwhile` happens on GitHub while it reads."""

    def ask(meanwhile=lambda: None, by="writer"):
        read = threading.Event()
        model.add(calls(call("approve"), text="It is sound.", hold=read), say("Done."))
        assert approver.deliver("pull_request", repo.push(1, by=by)) == "done"
        meanwhile()
        read.set()
        return data(approver.chat(repo).settle(), "action.result")[0]["output"]

    return ask


def test_an_owner_by_name_and_by_team_is_approved_at_that_commit(ask, repo):
    repo.codeowners_errors = [{"line": 1, "kind": "Unknown owner"}]
    assert ask().startswith("Approved at")
    commit = repo.threads[1]["head"]["sha"]
    assert [(r["state"], r["commit_id"]) for r in repo.reviews] == [("APPROVED", commit)]


def rules(text, at="CODEOWNERS"):
    return lambda repo: repo.contents.update({("main", at): text})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda repo: repo.push(1), "has changed"),
        (lambda repo: repo.change(1, base=MAIN | {"ref": "topic-1"}), "has changed"),
        (lambda repo: repo.change(1, state="closed"), "closed"),
        (lambda repo: repo.change(1, changed_files=3001), "lists 2 of its 3001"),
        (lambda repo: repo.files[1][0].update(previous_filename="a.md"), "own 'a.md'"),
        (lambda repo: repo.files[1][0].pop("patch"), "does not show 'docs/a.md'"),
        (lambda repo: repo.files[1][0].update(status="renamed", patch=None), "does not show"),
        (lambda repo: repo.roles.pop("writer"), "no write access"),
        (lambda repo: repo.contents.pop(FILE), "no CODEOWNERS"),
        (rules("", at=".github/CODEOWNERS"), "Nobody owns"),
        (rules("* @acme/invited"), "gives it to @acme/invited"),
        (
            lambda repo: repo.codeowners_errors.append({"line": 2, "kind": "Unknown owner"}),
            "line 2",
        ),
    ],
)
def test_the_tool_goes_by_github_as_it_is_now(ask, repo, change, cause):
    assert cause in ask(lambda: change(repo))
    assert repo.reviews == []


def test_a_push_by_someone_who_is_no_owner_is_refused(ask, repo):
    assert "owner is not known to own 'docs/a.md'" in ask(by="owner")
    assert repo.reviews == []


def test_a_base_with_rules_of_the_authors_own_is_refused(ask, repo):
    repo.change(1, base=MAIN | {"ref": "topic-1"})
    assert "default branch" in ask()
    assert repo.reviews == []


def test_an_error_does_not_lead_on_to_the_next_location(ask, repo, fake_github):
    fake_github.fail("GET", "contents/.github/CODEOWNERS", 403, "Forbidden")
    assert "403" in ask()
    assert repo.reviews == []
