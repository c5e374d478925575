"""A server on the test agents and the example, each with a `.env` that points at the stand-in."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from tests.channels_app.github.stand_in import SECRET, signed
from tests.servers import Chat, eventually, ok

EXAMPLE = Path(__file__).parents[3] / "examples" / "pr-reviewer"
POLLED = "acme/polled"


def isolated(fake_github, folder):
    """An environment that leads to the stand-in, and to no real `gh`."""
    (folder / "bin").mkdir(exist_ok=True)
    return {"GITHUB_API_URL": fake_github.url, "PATH": str(folder / "bin")}


def write_agents(folder, fake_github):
    """`idle` is the example as it comes."""
    skipped = shutil.ignore_patterns(".*", "__pycache__")
    shutil.copytree(Path(__file__).parent / "agents", folder, ignore=skipped)
    for name in ("pr-reviewer", "idle"):
        shutil.copytree(EXAMPLE, folder / name, ignore=skipped)
    signing = {"GITHUB_WEBHOOK_SECRET": SECRET}
    settings = {
        "desk": fake_github.app_env | signing,
        "pr-reviewer": fake_github.app_env | signing,
        "gate": fake_github.app_env | signing,
        "herald": fake_github.app_env | signing,
        "quiet": fake_github.token_env,
        "poller": fake_github.token_env | {"GITHUB_REPOSITORIES": POLLED},
    }
    for name, env in settings.items():
        lines = "".join(f'{key}="{value}"\n' for key, value in env.items() if value)
        (folder / name / ".env").write_text(lines, encoding="utf-8-sig", newline="\r\n")
    return folder


def rows(site, **equal):
    """The delivery log, oldest first."""
    where = " AND ".join(f"{name} = '{value}'" for name, value in equal.items())
    if url := site.env.get("DATABASE_URL"):
        import psycopg

        connection = psycopg.connect(url)
    else:
        connection = sqlite3.connect(site.state_root / "db.sqlite3", timeout=30)
    with closing(connection):
        found = connection.execute(f"SELECT * FROM channels_app_delivery WHERE {where} ORDER BY id")
        names = [column[0] for column in found.description]
        return [dict(zip(names, row, strict=True)) for row in found.fetchall()]


class WebhookSender:
    """GitHub's side of one agent's webhook."""

    def __init__(self, site, slug):
        self.site, self.slug, self.agent = site, slug, site.agent(slug)

    def post(self, event, payload, headers=None, **signing):
        request = signed(event, payload, **signing)
        request["headers"] |= headers or {}
        return self.agent.post("/channels/github", **request)

    def send(self, event, payload, **options):
        response = self.post(event, payload, **options)
        assert response.status_code == 202, response.text
        return response.json()

    def deliver(self, event, payload, **options):
        """Wait for the delivery's end, and return its status with any reason."""
        uid = self.send(event, payload, **options)["deliveryId"]
        (row,) = eventually(lambda: [r for r in rows(self.site, uid=uid) if r["ended_at"]])
        return ": ".join(filter(None, (row["status"], row["reason"])))

    def sessions(self, about):
        listed = ok(self.agent.get("/sessions", params={"limit": 100}))["sessions"]
        return [each for each in listed if each["title"].partition(" ")[0] == about]

    def chat(self, repository, number=1):
        (session,) = eventually(lambda: self.sessions(f"{repository.name}#{number}"))
        return Chat(self.agent, session)

    def drain(self, chat):
        """Wait until the session rests and all that it caused has gone out."""
        events = chat.settle()
        eventually(lambda: all(row["ended_at"] for row in rows(self.site, session_id=chat.id)))
        return events

    def health(self):
        return ok(self.agent.get("/info"))["channels"][0]["health"] or {}
