import io
import zipfile

import pytest

from tests.console.admin.staff import words
from tests.documents.samples import archive
from tests.knowledge.library import POLICIES, sources, upload
from tests.servers import eventually, ok

BASE = "/admin/agents/{}/draft/knowledge/"


def create(staff, slug):
    staff.submit("/admin/agents/-/new/form/", slug=slug, instructions="Help.")
    return BASE.format(slug)


@pytest.mark.timeout(300)
def test_callers_get_new_documents_at_publish_and_lose_deleted_ones_at_once(library_site):
    staff, token = library_site.deployer, library_site.create_token("desk", "chat", "tools")
    agent = library_site.agent("desk", token)
    base, overview = create(staff, "desk"), "/admin/agents/desk/"

    def go_live(action, number):
        shown = staff.get(f"{overview}draft/publish/").text
        seen = shown.partition('name="seen" value="')[2].split('"')[0]
        staff.submit(overview + action, seen=seen, to=number)
        eventually(lambda: agent.get("/info").json().get("generation") == str(number))

    upload(staff, "desk", {"refunds.md": POLICIES["refunds.md"], "old.md": "The old parcel rate."})
    go_live("draft/publish/", 1)
    assert sources(agent, "parcel") == ["old.md"]

    upload(staff, "desk", {"new.md": "The new parcel rate.", "old.md": "The changed parcel rate."})
    assert sources(agent, "new changed") == []
    staff.submit(f"{base}delete/", source="old.md")
    assert sources(agent, "parcel") == []

    go_live("draft/publish/", 2)
    assert sources(agent, "parcel") == ["new.md"]
    exported = zipfile.ZipFile(io.BytesIO(staff.get(f"{overview}generations/2/export/").content))
    assert exported.read("desk/agent/knowledge/new.md") == b"The new parcel rate."

    go_live("rollback/", 1)
    [passage] = ok(agent.call("search_knowledge", {"query": "parcel"}))["result"]
    assert passage["text"] == "The old parcel rate."


def test_a_zip_gives_its_documents_and_a_bad_one_says_what_is_wrong(library_site):
    staff = library_site.deployer
    base = create(staff, "zipped")
    members = {"faq/café.md": "Open daily.", "win\\a.txt": "A", "../out.md": "Out", "faq/": ""}
    members |= {"__MACOSX/faq/._a.md": "x", "faq/.DS_Store": "x", "Thumbs.db": "x"}
    said = words(upload(staff, "zipped", {"all.zip": archive(members), "bad.ZIP": b"no zip"}))
    assert "Added 2 documents." in said and "faq/café.md" in said and "win/a.txt" in said
    assert "../out.md' cannot be stored" in said and "bad.ZIP is damaged" in said

    claims_more = bytearray(archive({"big.txt": "x"}))
    size_at = claims_more.index(b"PK\1\2") + 24
    claims_more[size_at : size_at + 4] = (2**31).to_bytes(4, "little")
    assert "unpacks to more than" in words(upload(staff, "zipped", {"big.zip": bytes(claims_more)}))
    eventually(lambda: "2 documents, 2 passages" in staff.read(f"{base}status/"))


def test_settings_are_checked_and_a_stale_form_replaces_nothing(library_site):
    staff = library_site.deployer
    path = create(staff, "tuned") + "settings/"
    refused = {
        "embeddings come from": {"embedding": "groq:any"},
        "name a hugging face repository": {"embedding": "local:/etc"},
        "not the key itself": {"embedding": "openai:any", "api_key": "sk-real"},
    }
    for cause, fields in refused.items():
        assert cause in words(staff.submit(path, language="english", **fields)).lower()
    assert "Saved" in words(staff.submit(path, language="german", seen=""))
    assert "Someone changed" in words(staff.submit(path, language="french", seen=""))
    assert 'value="german" selected' in staff.get(BASE.format("tuned")).text
