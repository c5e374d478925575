"""The first release, taken from the repository's history, and the data that it is made to store.

Nothing here imports the product's internals, so the tests outlast any move of a module. The agent
in `agents/` is written for that release: do not bring it up to date.
"""

import hmac
import io
import json
import subprocess
import tarfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from agentserve.testing import call, say
from tests.cli.shell import agentserve
from tests.console.admin.staff import PASSWORD, TOKENS, AdminClient
from tests.deployments.operator import make_wheel, packed, tool
from tests.servers import Agent, Chat, data, eventually, ok

COMMIT = "83cd825"
SECRETS = {"DESK_KEY": "desk-key-value", "SHARED_KEY": "shared-key-value"}
TICKETS_SECRET = "tickets-secret-value"

_ADD_STAFF = f"""
from django.contrib.auth.models import Group, Permission, User
User.objects.create_superuser("root", password={PASSWORD!r})
User.objects.create_user("viewer", password={PASSWORD!r}, is_staff=True).groups.set(
    Group.objects.filter(name="viewer")
)
User.objects.create_user("ada", password={PASSWORD!r}, is_staff=True).user_permissions.set(
    Permission.objects.filter(codename="add_session", content_type__app_label="agent_sessions")
)
"""
# The release runs this, so the names are those of its own models.
_MAKE_ALL_DUE = """
from django.apps import apps
from django.utils import timezone
now, rows = timezone.now(), lambda label: apps.get_model(label).objects
slot = rows("schedules.Schedule").get(name="yearly").next_at
earlier = slot.replace(year=slot.year - 1)
assert rows("schedules.Schedule").filter(next_at=slot).update(next_at=earlier) == 1
assert rows("django_q.Schedule").filter(name="desk").update(next_run=earlier) == 1
assert rows("schedules.Reminder").filter(message="Soon").update(due_at=now) == 1
assert rows("channels_app.Delivery").filter(status="waiting").update(due_at=now) == 4
"""
_LIST_FUNCTIONS = """
import json, pydoc
from django_q.models import OrmQ, Schedule
paths = [job.func() for job in OrmQ.objects.all()] + [row.func for row in Schedule.objects.all()]
print(json.dumps({path: callable(pydoc.locate(path)) for path in paths}))
"""


def unpack(folder):
    command = ["git", "-C", str(Path(__file__).parents[2]), "archive", COMMIT]
    try:
        archive = subprocess.run(command, capture_output=True, check=True).stdout
    except (FileNotFoundError, subprocess.CalledProcessError):
        pytest.skip(f"needs git, and a clone whose history has commit {COMMIT}")
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        tar.extractall(folder, filter="data")
    return folder


def respond(request):
    """A message `TOOL {input}` asks for a call. Any other is repeated."""
    last = request.messages[-1]
    name, _, arguments = last["text"].partition(" ")
    if last["role"] == "user" and name in request.tools:
        return call(name, **json.loads(arguments))
    return say(f"Heard: {last['text']}")


def use(agent, name, **arguments):
    """Have the model call a tool in a new session, and return the result."""
    [result] = data(agent.start(f"{name} {json.dumps(arguments)}").settle(), "action.result")
    assert not result["isError"], result
    return result["output"]


def deliver(site, route, delivery, ticket, message="Help"):
    body = json.dumps({"id": ticket, "message": message}).encode()
    signature = hmac.digest(TICKETS_SECRET.encode(), body, "sha256").hex()
    headers = {"X-Signature": signature, "X-Delivery": delivery}
    path = f"/channels/tickets/{route}"
    response = site.agent("desk").post(path, content=body, headers=headers)
    assert response.status_code == 202, response.text
    return response.json()


def recorded(site, tool_name):
    return [entry["about"] for entry in site.ledger() if entry["tool"] == tool_name]


def stored_functions(site):
    """The paths in django-q2's jobs and schedules, and whether each can be imported."""
    return json.loads(site.manage("shell", "-v0", "-c", _LIST_FUNCTIONS))


def ended_run(agent, run_id):
    def check():
        run = ok(agent.get(f"/evals/runs/{run_id}"))
        return run["status"] not in ("queued", "running") and run

    return eventually(check, 120)


def went_live(operator, number):
    def check():
        state = ok(operator.get("/deployments/hosted"))
        assert state["wanted"] == number or state["active"] == number, state
        return state["serving"] == number

    eventually(check, 120)


def fill(site, backup):
    """Use a server of the release in every way that stores something, back it up and stop it."""
    made = SimpleNamespace(backup=backup)
    made.local = site.bare_agent("desk").start("From loopback")
    made.local.settle()
    _add_callers(site, made)
    _add_secrets_and_deployment(site, made)
    _add_awaited_restart(site, made)
    _add_sessions(made)
    _add_deliveries(site, made)
    _add_schedule_history(site, made)
    _add_jobs(site, made)
    made.audit = ok(made.operator.get("/audit"))["entries"]
    agentserve("backup", backup, "--state-root", site.state_root, env=site.env)
    site.stop()
    # It stands for the time that the server is down.
    made.functions = json.loads(site.manage("shell", "-v0", "-c", _MAKE_ALL_DUE + _LIST_FUNCTIONS))
    return made


def _add_callers(site, made):
    scopes = ["--scope", "chat", "--scope", "approve", "--scope", "deploy"]
    made.tokens = {"ops": site.manage("create_token", "ops", *scopes)}
    made.tokens["bot"] = site.manage("create_token", "bot", "--agent", "desk")
    made.operator = site.agent("", made.tokens["ops"])
    made.ops, made.bot = (site.agent("desk", made.tokens[name]) for name in ("ops", "bot"))
    site.manage("shell", "-c", _ADD_STAFF)
    made.staff = {name: AdminClient(site.url) for name in ("root", "viewer", "ada")}
    for name, staff_client in made.staff.items():
        site.clients.append(staff_client)
        assert staff_client.sign_in(name).url.path != "/admin/login/"
    made.staff["root"].submit(f"{TOKENS}add/", name="spare", scopes=["approve"])
    cookies = made.staff["ada"].cookies
    [csrf] = [value for name, value in cookies.items() if name.endswith("_csrf")]
    made.ada = Agent(base_url=f"{site.url}/desk/v1", cookies=cookies, headers={"X-CSRFToken": csrf})
    site.clients.append(made.ada)


def hosted_agent(version):
    return packed({"agent/instructions.md": "Help.\n"} | tool("version", version))


def _add_secrets_and_deployment(site, made):
    own = {"DESK_KEY": SECRETS["DESK_KEY"], "TICKETS_SECRET": TICKETS_SECRET}
    ok(made.operator.patch("/agents/desk/secrets", json={"values": own}))
    ok(made.operator.put("/secrets/SHARED_KEY", json={"value": SECRETS["SHARED_KEY"]}))
    first = ok(made.operator.post("/deployments/hosted/upload", content=hosted_agent(1)))
    made.tokens["revoked"] = first["token"]
    went_live(made.operator, 1)
    made.tokens["hosted"] = ok(made.operator.post("/deployments/hosted/rotate-token"))["token"]
    made.inspected = eventually(
        lambda: len((found := use(made.bot, "inspect"))["secrets"]) == len(SECRETS) and found
    )


def _add_awaited_restart(site, made):
    """The release could not load a second version of a package without a restart."""

    def deploy(version, status):
        wheel = make_wheel(site.folder, "motor", version)
        files = tool("version", "motor.VERSION", "import motor") | {wheel.name: wheel.read_bytes()}
        files |= {"agent/instructions.md": "Help.\n", "requirements.txt": f"./{wheel.name}"}
        ok(made.operator.post("/deployments/engine/upload", content=packed(files)))
        eventually(lambda: ok(made.operator.get("/deployments/engine"))["status"] == status, 120)

    deploy("1.0", "live")
    deploy("2.0", "needs_restart")


def _add_sessions(made):
    bot = made.bot
    made.finished = bot.start("My name is Zoë", title="Names", workspaceFiles={"a/é.txt": "kept"})
    made.events, made.cost = made.finished.settle(), made.finished.get("/cost")
    made.parked = bot.start('refund {"order": "A1"}')
    made.approval = made.parked.wait_for("approval.requested")
    made.parked.send('read {"path": "q.txt"}', whenBusy="queue", workspaceFiles={"q.txt": "queued"})
    made.keyed = ok(
        bot.post("/session", json={"message": "Once"}, headers={"Idempotency-Key": "k"})
    )
    Chat(bot, made.keyed).settle()
    made.of_staff = made.ada.start("From staff")
    made.of_staff.settle()
    use(bot, "kv", own="the bot's", shared="everyone's")
    use(made.ada, "kv", own="Ada's")
    made.reminded = bot.start("Remind me")
    made.reminded.settle()
    for message in ("Soon", "Later"):
        made.reminder = ok(made.reminded.post("/reminders", message=message, afterSeconds=86400))


def _add_deliveries(site, made):
    made.done = deliver(site, "ticket", "d1", "prompt")
    deliver(site, "ticket", "d2", "late")
    deliver(site, "note", "d3", "late", "Grüße")
    eventually(lambda: recorded(site, "reply") and recorded(site, "archive"))
    log = "/admin/channels_app/delivery/"
    eventually(lambda: made.staff["root"].read(log).count("The ticket system is down.") == 3)
    made.bot.start("Sampled")
    eventually(lambda: "The warehouse is down." in made.staff["root"].read(log))


def _add_schedule_history(site, made):
    root, page = made.staff["root"], "/admin/schedules/schedule/"
    for pk in (1, 2):
        button = "run" if "yearly" in root.read(f"{page}{pk}/change/") else "pause"
        assert root.submit(f"{page}{pk}/{button}/").status_code == 200
    eventually(lambda: recorded(site, "schedule"))


def _add_jobs(site, made):
    """The one worker is kept busy, so that an eval run and a build stay in the queue."""

    def start(case):
        return ok(made.ops.post("/evals/runs", json={"ids": [f"cases/{case}"]}))["id"]

    made.passed_run = ended_run(made.ops, start("greets"))
    made.cut_off_run = start("holds_the_worker")
    eventually(lambda: recorded(site, "eval"), 120)
    made.queued_run = start("greets")
    ok(made.operator.post("/deployments/hosted/upload", content=hosted_agent(2)))
