"""Today's code opens a state root, and a backup, that a server of the first release has made."""

import hashlib
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from agentserve.testing import ScriptedModel
from tests.cli.shell import agentserve, printed
from tests.console.admin.staff import INBOX, AdminClient
from tests.servers import Chat, ServerProcess, data, error_of, eventually, ok
from tests.upgrade import release
from tests.upgrade.release import deliver, recorded, use

pytestmark = pytest.mark.timeout(600)

HASHES = {name: hashlib.sha256(text.encode()).hexdigest() for name, text in release.SECRETS.items()}


@pytest.fixture(scope="module")
def old(databases, tmp_path_factory):
    """What the release stored. Its `site` now runs today's code, on the same port."""
    folder = tmp_path_factory.mktemp("upgrade")
    code = release.unpack(folder / "release")
    agents = shutil.copytree(Path(__file__).parent / "agents", folder / "agents")
    flags = {"job_workers": 1, "retention_days": 30, "shutdown_grace_seconds": 1}
    with ScriptedModel(respond=release.respond) as model:
        env = model.env | databases.empty() | {"PYTHONPATH": str(code)}
        with closing(ServerProcess(agents, folder, env, flags)) as site:
            made = release.fill(site, folder / "backup.tar.gz")
            made.site, made.model, made.code = site, model, code
            del site.env["PYTHONPATH"]
            site.open_gate("upgraded")
            site.start()
            yield made


def test_the_release_made_the_data_and_todays_code_reads_it(old):
    then, now = old.inspected["code"], use(old.bot, "inspect")["code"]
    assert [Path(file).is_relative_to(old.code) for file in then] == [True] * 4
    assert {Path(file).is_relative_to(Path(__file__).parents[2]) for file in now} == {True}


def test_a_generation_that_waited_for_a_restart_goes_live_and_the_one_before_still_runs(old):
    eventually(lambda: ok(old.operator.get("/deployments/engine"))["serving"] == 2)

    for number in ("1", "2"):
        engine = old.site.agent("engine", old.tokens["ops"], **{"X-Agent-Generation": number})
        assert ok(engine.call("version"))["result"] == f"{number}.0"


def test_a_session_keeps_its_log_files_and_cost_and_goes_on_with_its_history(old):
    chat = old.finished
    assert chat.events() == old.events and chat.get()["title"] == "Names"
    assert chat.get("/cost")["usage"].items() >= old.cost["usage"].items()
    assert old.bot.get(f"{chat.path}/files/a/é.txt").text == "kept"

    events = chat.send("What is my name?").settle(len(old.events))

    assert data(events, "turn.completed")[0]["result"] == "Heard: What is my name?"
    sent = [[message["text"] for message in request.messages] for request in old.model.requests]
    assert ["My name is Zoë", "Heard: My name is Zoë", "What is my name?"] in sent


def test_what_the_release_spent_is_in_the_admins_totals(old):
    page = old.staff["viewer"].read(f"/admin/agent_sessions/session/{old.finished.id}/change/")
    usage = old.finished.get("/cost")["usage"]
    assert f"Tokens {usage['inputTokens'] + usage['outputTokens']} " in page
    assert usage["inputTokens"] > 0

    calls = f"Spend.objects.filter(top_id={old.finished.id!r})"
    script = "from sessions.models import Session, Spend\n"
    script += f"owner = Session.objects.get(id={old.finished.id!r}).owner\n"
    script += f"print({{(c.sender == owner, c.top_agent == c.agent, c.model) for c in {calls}}})"
    [model] = {reply["model"] for reply in data(old.events, "message.completed")}
    assert old.site.run_python(script) == repr({(True, True, model)})


def test_a_parked_call_runs_once_when_approved_and_the_queued_message_follows(old):
    call_id, approver = old.approval["callId"], Chat(old.ops, old.parked.accepted)
    [pending] = ok(old.ops.get("/approvals"))["approvals"]
    assert (pending["callId"], pending["requester"]) == (call_id, old.parked.get()["owner"])
    policy = {"groups": [], "editable": [], "count": 1, "by": "staff", "wait": True}
    assert pending["policy"].items() >= policy.items()
    assert (pending["revision"], pending["approvers"], pending["mayDecide"]) == (0, [], True)
    card = old.staff["root"].read(INBOX)
    assert "refund" in card and "500" in card
    assert recorded(old.site, "refund") == []

    ok(approver.decide(call_id, "approve"))
    old.parked.wait_for("turn.completed", 2)

    assert error_of(approver.decide(call_id, "approve")) == (409, "already_resolved")
    assert recorded(old.site, "refund") == ["A1 500"]
    refunded, read = data(old.parked.events(), "action.result")
    assert refunded["output"] == "refunded" and "queued" in read["output"]


def test_tokens_keep_their_rights_and_their_limits(old):
    assert ok(old.bot.call("kv"))["result"] == ["the bot's", "everyone's"]
    assert old.site.agent("", old.tokens["bot"]).get("/deployments").status_code == 403
    assert old.site.agent("hosted", old.tokens["bot"]).get("/sessions").status_code == 403
    assert old.site.agent("hosted", old.tokens["revoked"]).get("/sessions").status_code == 401
    assert old.bot.get(old.of_staff.path).status_code in (403, 404)


def test_a_token_that_was_made_in_the_admin_counts_as_its_maker(old):
    people = "Token.objects.exclude(person='').values_list('name', 'person')"
    script = f"from agentserve.access.models import Token\nprint(dict({people}))"
    assert old.site.run_python(script) == repr({"spare": "user:root"})


def test_staff_stay_signed_in_with_their_passwords_permissions_and_sessions(old):
    viewer = old.staff["viewer"]
    assert "Names" in viewer.read("/admin/agent_sessions/session/")
    assert viewer.get("/admin/auth/user/").status_code == 403
    with AdminClient(old.site.url) as again:
        assert again.sign_in("root").url.path == "/admin/"
    assert old.of_staff.id in [
        each["sessionId"] for each in ok(old.ada.get("/sessions"))["sessions"]
    ]
    old.of_staff.send("Still mine").wait_for("turn.completed", 2)


def test_the_command_line_still_reaches_the_sessions_that_began_on_loopback(old):
    where = ["--dir", old.site.path, "--state-root", old.site.state_root, "--slug", "desk"]
    listed = printed(agentserve("sessions", *where, "--json", env=old.site.env))
    assert old.local.id in [each["sessionId"] for each in listed["sessions"]]


def test_secrets_decrypt_and_the_audit_trail_is_whole(old):
    assert use(old.bot, "inspect")["secrets"] == old.inspected["secrets"] == HASHES
    entries = ok(old.operator.get("/audit"))["entries"]
    assert old.audit and entries[-len(old.audit) :] == old.audit


def test_memory_stays_with_its_owner(old):
    assert use(old.bot, "kv") == ["the bot's", "everyone's"]
    assert use(old.ada, "kv") == ["Ada's", "everyone's"]
    assert use(old.ops, "kv") == [None, "everyone's"]


def test_a_queued_build_goes_live_and_the_generation_before_it_still_loads(old):
    hosted = old.site.agent("hosted", old.tokens["hosted"])
    release.went_live(old.operator, 2)
    assert use(hosted, "version") == 2
    ok(old.operator.post("/deployments/hosted/rollback"))
    release.went_live(old.operator, 1)
    assert ok(old.operator.get("/deployments/hosted/generations/1"))["confinement"] == "earlier"
    assert use(hosted, "version") == 1


def test_eval_runs_are_kept_and_a_queued_one_runs(old):
    kept = release.ended_run(old.ops, old.passed_run["id"])
    assert kept["status"] == "passed" and kept.items() >= old.passed_run.items()
    assert release.ended_run(old.ops, old.cut_off_run)["status"] == "interrupted"
    assert release.ended_run(old.ops, old.queued_run)["status"] == "passed"


def test_every_function_that_a_job_or_a_schedule_names_still_imports(old):
    names = {path.rpartition(".")[2] for path in old.functions}
    assert names == {"build", "perform", "erase_expired", "tick"}
    now = release.stored_functions(old.site)
    assert len(now) >= 2 and [path for path, found in now.items() if not found] == []


def test_a_schedule_catches_up_once_and_a_paused_one_stays_paused(old):
    eventually(lambda: recorded(old.site, "schedule")[1:])
    assert recorded(old.site, "schedule") == ["yearly, by hand", "yearly, on time"]
    pages = [old.staff["root"].read(f"/admin/schedules/schedule/{pk}/change/") for pk in (1, 2)]
    assert {("yearly" in page, "Resume" in page) for page in pages} == {
        (True, False),
        (False, True),
    }


def test_a_due_reminder_fires_and_a_later_one_waits(old):
    assert old.reminded.wait_for("turn.completed", 2)["result"].endswith(": Soon")
    [waiting] = old.reminded.get("/reminders")["reminders"]
    assert (waiting["id"], waiting["at"]) == (old.reminder["id"], old.reminder["at"])


def test_pending_deliveries_run_once_and_finished_ones_are_not_repeated(old):
    site = old.site
    expected = {"reply": ["prompt", "late"], "archive": ["prompt", "late"], "note": ["Grüße"]}
    eventually(lambda: all(len(recorded(site, name)) >= len(expected[name]) for name in expected))
    repeat = deliver(site, "ticket", "d1", "prompt")
    assert repeat == old.done | {"duplicate": True}
    assert {name: recorded(site, name) for name in expected} == expected
    assert deliver(site, "ticket", "d4", "prompt")["sessionIds"] == old.done["sessionIds"]


def test_an_experiments_pending_sample_is_taken(old):
    assert eventually(lambda: recorded(old.site, "sample")) == ["Heard: Sampled"]


def test_an_idempotency_key_still_gets_its_first_answer(old):
    def send(message):
        return old.bot.post("/session", json={"message": message}, headers={"Idempotency-Key": "k"})

    assert ok(send("Once")).items() >= old.keyed.items()
    assert error_of(send("Another")) == (409, "idempotency_conflict")


def test_a_backup_of_the_release_is_restored(old, databases, tmp_path):
    env = old.model.env | databases.empty()
    agentserve("restore", old.backup, "--state-root", tmp_path / "state", env=env)
    with closing(ServerProcess(old.site.path, tmp_path, env, {})) as site:
        bot = site.agent("desk", old.tokens["bot"])
        finished, parked = (Chat(bot, chat.accepted) for chat in (old.finished, old.parked))
        assert finished.events() == old.events
        assert bot.get(f"{finished.path}/files/a/é.txt").text == "kept"
        assert [each["code"] for each in data(parked.settle(), "turn.failed")] == ["restored"] * 2
        assert use(bot, "inspect")["secrets"] == HASHES
        assert use(bot, "kv") == ["the bot's", "everyone's"]
        assert use(site.agent("hosted", old.tokens["hosted"]), "version") == 1
        assert site.ledger() == []
