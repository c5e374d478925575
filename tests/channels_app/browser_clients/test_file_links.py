"""The links to files that a browser's client is sent."""

import pytest

from agentserve.testing import call, calls, say
from tests.channels_app.browser_clients.ai_sdk_chat import Chat
from tests.channels_app.browser_clients.conftest import (
    new_customer,
    options_for,
)
from tests.servers import ok

pytestmark = pytest.mark.node


def test_a_files_link_opens_only_that_file_for_a_day_with_no_token(node, customer, store, model):
    model.add(calls(call("receipt", order="a"), call("receipt", order="b")), say("Here."))
    chat, page = (
        Chat(node, kind="ai7", **options_for(customer, "ai-sdk")),
        store.bare_agent("store"),
    )
    session_id = chat.say("Receipts")["messages"][-1]["metadata"]["sessionId"]
    old, link = (part["url"] for part in chat.parts("file"))
    shown = page.get(link)
    assert shown.content == b"Paid."
    assert shown.headers["Cross-Origin-Resource-Policy"] == "cross-origin"

    (path, _), (old_path, other_key) = link.split("?"), old.split("?")
    store.run_python(
        "from sessions.models import StoredFile\n"
        f"StoredFile.objects.filter(id={old_path.rpartition('/')[2]!r})"
        ".update(created_at='2020-01-01T00:00Z')"
    )
    for refused in (path, f"{path}?{other_key}", f"{path}?key=é", old):
        assert page.get(refused).status_code == 401
    assert customer.get(old).content == b"Paid."
    assert new_customer(store).get(link).status_code == 404
    for blocked, status in ((True, 401), (False, 200)):
        store.run_python(
            "from agentserve.access.models import EndUser\n"
            "from sessions.models import Session\n"
            f"owner = Session.objects.get(id={session_id!r}).owner\n"
            "EndUser.objects.update_or_create("
            f"agent='store', principal=owner, defaults={{'blocked': {blocked}}})"
        )
        assert page.get(link).status_code == status
    ok(customer.delete(f"/session/{session_id}"))
    assert page.get(link).status_code == 401
