import os
import time

import pytest

from agentserve.config import StartError
from agentserve.testing import call, say
from tests.servers import data, eventually, ok

AGE_EVERYTHING = """
from datetime import timedelta
from django.contrib.sessions.models import Session as Login
from django.utils import timezone
from sessions.models import Session
now, day = timezone.now(), timedelta(days=1)
Session.objects.exclude(title="recent").update(updated_at=now - day)
Session.objects.filter(title="recent").update(updated_at=now + day)
Login.objects.create(session_key="expired", expire_date=now - day)
Login.objects.create(session_key="valid", expire_date=now + day)
"""
LOGINS = "print(*Session.objects.values_list('pk', flat=True))"


def test_retention_erases_idle_sessions_with_their_files_and_keeps_the_rest(own_site, model):
    site = own_site()
    shop, root = site.agent(), site.state_root
    model.add(say("Hi."), say("Hi."), call("refund", order="A1", cents=5))
    model.add(call("slow_read", gate="g"), say("Read."))
    chats = []
    for title in ("old", "recent", "parked"):
        chats.append(shop.start(title, workspaceFiles={"a.txt": title}))
        chats[-1].settle()
    old, recent, parked = chats
    forks = [old.fork(0) for _ in range(105)]  # More than one batch.
    running = shop.start("running")
    running.wait_for("action.started")

    (root / "workspaces/gone/ses_orphan").mkdir(parents=True)
    (root / "traces").mkdir()
    for name, days in ((old.id, 1), (recent.id, 1), ("ses_remote", -1)):
        trace = root / "traces" / f"{name}.ndjson"
        trace.touch()
        os.utime(trace, (time.time() + days * 86400,) * 2)
    site.kill()
    site.run_python(AGE_EVERYTHING)
    asked = {"session_id": forks[0].id, "kind": "approval", "input": "{}", "wait": False}
    site.run_python(f"from sessions.models import Approval\nApproval.objects.create(**{asked})")
    assert "job cluster" not in site.server.log

    site.start(retention_days=0.000001, job_idle_seconds=0)
    eventually(lambda: "The job cluster stopped" in site.server.log, 60)

    left = {session["sessionId"] for session in ok(shop.get("/sessions"))["sessions"]}
    assert left == {recent.id, parked.id, running.id, forks[0].id}, site.server.log
    assert shop.get(forks[-1].path).status_code == 404
    assert {path.name for path in root.glob("workspaces/*/*")} - {running.id, forks[0].id} == {
        recent.id,
        parked.id,
    }
    assert [path.stem for path in (root / "traces").iterdir()] == [recent.id]
    logins = f"from django.contrib.sessions.models import Session; {LOGINS}"
    assert site.run_python(logins) == "valid"
    assert len(parked.get("/approvals")["approvals"]) == 1
    site.open_gate("g")
    assert data(running.settle(), "turn.completed")[0]["result"] == "Read."


def test_an_age_of_nothing_is_refused_rather_than_erasing_everything(own_site):
    with pytest.raises(StartError, match=r"AGENTSERVE_RETENTION_DAYS: .* greater than 0"):
        own_site(retention_days=0)
