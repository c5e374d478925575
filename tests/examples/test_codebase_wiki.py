"""examples/codebase-wiki, from merges on a local GitHub to its pages and the posted digest."""

import json
import shutil

from agentserve.testing import call, say
from tests.channels_app.github.repository import changed
from tests.channels_app.github.stand_in import SECRET, StandIn
from tests.channels_app.github.webhook_sender import WebhookSender, isolated
from tests.examples.record import EXAMPLES
from tests.servers import data, ok


def save(text, summary, **fields):
    return call("save_page", name="cards", title="Cards", text=text, summary=summary, **fields)


def test_merges_build_a_page_and_each_change_is_in_one_digest(own_site, model, tmp_path):
    folder = shutil.copytree(EXAMPLES / "codebase-wiki", tmp_path / "agents/wiki")
    (folder / ".env").unlink(missing_ok=True)
    schedule = folder / "agent/schedules/digest.py"
    schedule.write_text(schedule.read_text().replace("| None = None", '= ("acme/shop", 1)'))
    with StandIn() as fake_github:
        repo = fake_github.repository("acme/shop")
        repo.record["default_branch"] = "main"
        repo.open("Digests", issue=True)
        env = (
            fake_github.app_env
            | isolated(fake_github, tmp_path)
            | {"GITHUB_WEBHOOK_SECRET": SECRET}
        )
        site = own_site(folder.parent, env, dev=True)
        wiki = WebhookSender(site, "wiki")

        def merge(files, *steps, by="writer"):
            model.add(*steps, say("Done."))
            number = repo.open(files=files)["number"]
            repo.change(number, merged=True)
            assert wiki.deliver("pull_request", repo.act(number, "closed", by)) == "done"
            return data(wiki.chat(repo, number).settle(), "action.result")

        def digest():
            return ok(wiki.agent.post("/dev/schedules/digest"))["status"]

        def read(path):
            return wiki.agent.get(f"/channels/wiki/{path}")

        merge([changed("cards.py")], save("They last a year.", "Ask @all.\n# ![x](y)"))
        fake_github.fail("POST", "issues/1/comments", 403, "Locked")
        assert (digest(), read("digest").status_code) == ("failed", 404)
        assert digest() != "failed" and digest() == "skipped"

        # Too large for a whole diff, and merged by a queue.
        found, blind, page, saved = merge(
            [changed(f"src/{n}.py") for n in range(301)],
            call("grep", pattern="src/300"),
            save("Blind.", "Blind."),
            call("read_page", name="cards"),
            save("They last two years.", "Cards last longer.", revision=1),
            by="github-merge-queue[bot]",
        )
        digest()

    assert "+++ b/src/300.py" in json.dumps(found["output"])
    assert (blind["status"], page["output"]["text"]) == ("failed", "They last a year.")
    assert saved["output"] == "Saved cards as revision 2."
    one, two = (f"- [acme/shop#{n}]({repo.threads[n]['html_url']}): " for n in (2, 3))
    first, second = repo.said(1)
    assert f"### Cards (new)\n\n{one}Ask @\u2060all. \\# !\\[x\\](y)\n" in first
    assert f"### Cards\n\n{two}Cards last longer.\n" in second and one not in second
    assert second.startswith(read("digest").text)
    assert "- [Cards](pages/cards)" in read("pages").text
    assert read("pages/cards").text.startswith(
        f"# Cards\n\nThey last two years.\n\n## Changes\n\n{two}Cards last longer.\n{one}"
    )
    assert [read(f"pages/{name}").status_code for name in ("none", "x" * 300)] == [404, 400]
