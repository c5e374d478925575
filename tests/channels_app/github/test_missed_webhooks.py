"""Webhooks that GitHub sent while the server was down."""

from contextlib import closing

from tests.channels_app.github.stand_in import SECRET, StandIn
from tests.channels_app.github.webhook_sender import WebhookSender, isolated, rows
from tests.servers import eventually

CHANNEL = """
from agentserve import GitHubChannel

channel = GitHubChannel(poll=False, poll_interval=0.2)

@channel.on_pull_request()
async def hear(ctx, event):
    await ctx.note("title", event.pull_request.title)
"""


def test_an_apps_failed_deliveries_are_handled_once_after_a_restart(make_site, tmp_path):
    (agent := tmp_path / "agents/hooked/agent").joinpath("channels").mkdir(parents=True)
    (agent / "instructions.md").write_text("Listen.")
    (agent / "channels/github.py").write_text(CHANNEL)
    with StandIn() as fake_github:
        env = (
            fake_github.app_env
            | isolated(fake_github, tmp_path)
            | {"GITHUB_WEBHOOK_SECRET": SECRET}
        )
        with closing(make_site(tmp_path / "agents", env, dev=True)) as site:
            hook, repo = WebhookSender(site, "hooked"), fake_github.repository()
            eventually(lambda: hook.health().get("state") == "ok")
            url = hook.health()["text"].rpartition(" ")[2]
            site.kill()
            lost = fake_github.log_delivery(url, "pull_request", payload := repo.open())
            fake_github.log_delivery("https://staging.example.com/", "pull_request", repo.open())
            for _ in range(100):
                fake_github.log_delivery(url, "pull_request", payload, status_code=202)
            timed_out = fake_github.log_delivery(url, "pull_request", repo.open(), status_code=0)
            site.start()

            eventually(
                lambda: [row["status"] for row in rows(site, agent="hooked")] == ["done"] * 2
            )
            assert [row["external_id"] for row in rows(site, agent="hooked")] == [lost, timed_out]
            looks = len(fake_github.seen("GET", "/deliveries$"))
            eventually(lambda: len(fake_github.seen("GET", "/deliveries$")) > looks + 4)
            assert len(fake_github.seen("GET", r"/deliveries/\d")) == 3
            assert hook.send("pull_request", payload, delivery=lost)["duplicate"]
