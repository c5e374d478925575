"""The editor's pages. No server runs, so a test makes a generation live by hand."""

import html
import io
import re
import zipfile

import pytest
from django.contrib.auth.models import User
from django.utils import timezone

from agentserve import Limits
from agentserve.connections.models import SharedConnection
from agentserve.deployments import archives
from agentserve.deployments.drafts import files
from agentserve.deployments.form import AgentForm
from agentserve.deployments.models import Deployment, Draft, FileContent, Generation
from agentserve.loader import load
from agentserve.memory.models import Entry
from agentserve.web.errors import Refusal
from tests.console.admin.staff import words
from tests.console.hosting.test_pages import (
    AGENT,
    DRAFT,
    GIT,
    NEW,
    PROVIDERS,
    PUBLISH,
    create,
    publish,
    stored,
)
from tests.deployments.test_form import write


def opened(client, path):
    """The hidden field by which a form knows what it was opened with."""
    [value] = re.findall('name="opened_with" value="(.*?)"', client.get(path).text)
    return {"opened_with": html.unescape(value)}


def go_live(number, folder):
    generation = Generation.objects.get(number=number)
    form = AgentForm.model_validate(generation.form or {"instructions": "From Git."})
    generation.source_archive = archives.store(write(folder / str(number), form.files()))
    generation.status, generation.activated_at = "ready", timezone.now()
    generation.save()
    Deployment.objects.update(active=generation, wanted=None)


def test_a_new_agent_is_a_draft_with_no_generation_and_no_token(member):
    client = member("deployer")
    client.post(NEW, {"slug": "new", "instructions": "Help."})

    assert not Generation.objects.exists() and Deployment.objects.get().token is None
    assert "callers cannot reach it yet" in words(client.get(AGENT))
    assert "new draft" in words(client.get("/admin/agents/"))
    assert "only a draft" in words(client.post(f"{AGENT}redeploy/"))


def test_slugs_must_differ_by_more_than_letter_case(member, tmp_path):
    client = member("deployer")
    write(tmp_path / "disk", {"agent/instructions.md": "Hi"})
    create(client)

    for slug, twin in (("NEW", "new"), ("Disk", "disk")):
        for path in (NEW, GIT):
            answer = client.post(path, {"slug": slug, "instructions": "Hi", "url": "/repository"})
            assert f"{twin} exists already" in words(answer).lower()
    assert Deployment.objects.count() == 1


def test_a_stale_form_keeps_a_colleagues_change_and_asks_where_both_changed_a_field(member):
    client = member("deployer")
    create(client, name="Old")
    page = client.get(DRAFT).context["form"]
    limits = {name: page[name].value() or "" for name in Limits.model_fields}
    stale = opened(client, DRAFT) | limits | {"name": "Old", "instructions": "Help."}
    client.post(DRAFT, stale | {"name": "Theirs", "tools": ["ls"], "steps": 7, "slack": "on"})

    client.post(DRAFT, stale | {"instructions": "Mine."})
    form = Draft.objects.get().form
    assert (form["name"], form["instructions"], form["tools"]) == ("Theirs", "Mine.", ["ls"])
    assert form["limits"]["steps"] == 7 and form["slack"]

    refused = client.post(DRAFT, stale | {"name": "Also mine"})
    assert "changed this to “Theirs”" in words(refused) and 'value="Also mine"' in refused.text
    assert Draft.objects.get().form == form


def test_a_stale_providers_form_does_not_undo_a_colleagues_setting(member):
    client = member("deployer")
    stale = opened(client, PROVIDERS)
    client.post(PROVIDERS, {"AGENTSERVE_MODEL": "chat:theirs"})

    client.post(PROVIDERS, stale | {"OPENAI_API_KEY": "a-long-enough-key"})

    assert stored()["", "AGENTSERVE_MODEL"] == "chat:theirs" and len(stored()) == 2


def test_publish_shows_the_diff_and_refuses_a_draft_that_changed_since(member, tmp_path):
    client = member("deployer")
    create(client)
    go_live(1, tmp_path)
    assert "Nothing to publish" in words(client.get(PUBLISH))
    client.post(DRAFT, {"instructions": "Help kindly."})
    review = client.get(PUBLISH)
    assert [file["path"] for file in review.context["files"]] == ["agent/instructions.md"]

    files.change_files("new", "user:colleague", {"agent/knowledge/a.md": b"Unseen"})
    refused = client.post(PUBLISH, {"seen": review.context["seen"]})
    assert refused.status_code == 409 and "Unseen" in refused.text
    assert Generation.objects.count() == 1

    client.post(f"{DRAFT}discard/", {"seen": refused.context["seen"]})
    assert "Nothing to publish" in words(client.get(PUBLISH)) and not FileContent.objects.exists()


def test_the_gate_cannot_be_required_of_a_draft_with_no_evals(member):
    client = member("deployer")
    client.post(NEW, {"slug": "new", "instructions": "Help."})

    assert "the draft has no evals" in words(publish(client, gate="on"))
    assert not Generation.objects.exists()


def test_a_form_replaces_a_git_agent_only_after_a_warning_and_a_tick(member, tmp_path):
    client = member("deployer")
    client.post(GIT, {"slug": "new", "url": "https://git.invalid/a"})
    go_live(1, tmp_path)
    assert "replaces that agent" in words(client.get(f"{AGENT}edit/form/"))
    client.post(f"{AGENT}edit/form/", {"instructions": "Help."})

    assert publish(client).status_code == 409 and Generation.objects.count() == 1
    publish(client, replace="on")
    assert Deployment.objects.get().wanted.source == "form"


def test_redeploy_after_a_rollback_builds_what_is_live(member, tmp_path):
    client = member("deployer")
    create(client, instructions="Good.")
    client.post(DRAFT, {"instructions": "Bad."})
    publish(client)
    go_live(2, tmp_path)
    go_live(1, tmp_path)
    assert "It was rolled back to generation 1" in words(client.get(AGENT))

    client.post(f"{AGENT}redeploy/")

    assert Generation.objects.get(number=3).form["instructions"] == "Good."


def test_redeploy_after_a_rollback_warns_of_git_and_keeps_a_credential_from_another_url(
    member, tmp_path
):
    client = member("deployer")
    client.post(GIT, {"slug": "new", "url": "https://one.invalid/a"})
    client.post(f"{AGENT}edit/git/", {"url": "https://two.invalid/a", "credential": "for-two"})
    go_live(1, tmp_path)
    assert "and so undoes the rollback" in client.get(AGENT).text

    client.post(f"{AGENT}redeploy/")

    deployment = Deployment.objects.get()
    assert deployment.wanted.git_url == "https://one.invalid/a" and not deployment.git_credential


def test_an_attached_connection_is_shown_and_exported_without_its_credential(member, tmp_path):
    client = member("deployer")
    create(client)
    go_live(1, tmp_path)
    fields = {"name": "help-desk", "url": "https://desk.example/mcp", "approval": "all"}
    client.post("/admin/connections/-/new/", fields | {"auth": "header", "credential": "hush-1234"})
    SharedConnection.objects.update(agents=["new"])

    assert "Attached MCP connections help-desk" in words(client.get(AGENT))
    with zipfile.ZipFile(io.BytesIO(client.get(f"{AGENT}generations/1/export/").content)) as folder:
        folder.extractall(tmp_path / "out")
    project = load(tmp_path / "out/new", "new", {"MCP_HELP_DESK": "given"})
    connection = project.connections["help-desk"]
    assert connection.headers == {"Authorization": "${MCP_HELP_DESK}"} and connection.needs_approval


def test_delete_counts_the_memory_that_it_erases(member):
    create(member("deployer"))
    Entry.objects.create(agent="new", owner="person:1", key="likes", value='"tea"')

    assert "its memory, which has 1 entry" in words(member("deployer").get(f"{AGENT}delete/"))


def test_old_previews_go_and_the_published_numbers_have_no_gaps(member):
    client = member("deployer")
    create(client)
    for text in (b"one", b"two", b"three"):
        files.change_files("new", "user:a", {"agent/knowledge/a.md": text})
        numbers = {client.post(f"{DRAFT}preview/").json()["number"] for _ in range(2)}
        assert len(numbers) == 1
    publish(client)

    assert sorted(map(str, Generation.objects.all())) == [
        "generation 1",
        "generation 2",
        "preview 3",
    ]
    assert [bytes(each.data) for each in FileContent.objects.all()] == [b"three"]


@pytest.mark.parametrize(
    "path",
    [
        "agent/tools/run.py",
        "agent/knowledge/../tools/run.py",
        "agent/knowledge/",
        "agent/knowledge/a\0.md",
        "agent/knowledge/" + "é" * 200,
        "agent/knowledge/A.md",
        "agent/knowledge/a.md/b.md",
    ],
)
def test_a_file_that_could_not_be_written_safely_is_refused_with_its_whole_change(member, path):
    create(member("deployer"))

    with pytest.raises(Refusal):
        files.change_files("new", "user:a", {"agent/knowledge/a.md": b"Fine", path: b"Not"})

    assert files.list_files("new") == []


def test_a_stale_user_form_does_not_give_back_access_that_a_colleague_took(member):
    admin_client = member("operator")
    User.objects.filter(username="operator").update(is_superuser=True)
    member("viewer")
    user = User.objects.get(username="viewer")
    path, group = f"/admin/auth/user/{user.pk}/change/", user.groups.get()
    page = admin_client.get(path)
    stale = opened(admin_client, path) | {"username": "viewer", "groups": [group.pk]}
    stale |= {"is_active": "on", "is_staff": "on"}
    stale |= {"date_joined_0": "2026-01-01", "date_joined_1": "09:00"}
    for inline in page.context["inline_admin_formsets"]:
        stale |= {f"{inline.formset.prefix}-{count}_FORMS": 0 for count in ("TOTAL", "INITIAL")}
    user.groups.clear()
    User.objects.filter(pk=user.pk).update(is_active=False)

    admin_client.post(path, stale | {"first_name": "Vi"})

    user.refresh_from_db()
    assert (user.first_name, user.is_active, user.groups.count()) == ("Vi", False, 0)
    assert opened(admin_client, f"/admin/auth/group/{group.pk}/change/")
