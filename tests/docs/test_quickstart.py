"""Follows the quickstart to the letter, against a scripted model and the stand-in for GitHub."""

import re
from contextlib import ExitStack

import httpx

from agentserve.testing import ScriptedModel, call, say
from tests.channels_app.github.stand_in import TOKEN, StandIn
from tests.docs.reader import KEY, Reader
from tests.servers import eventually

REVIEW = "prices.py no longer divides by 100."


def review(request):
    steps = [call("read", path="changes.diff"), call("post_review", text=REVIEW), say("Posted.")]
    return steps[sum(message["role"] == "assistant" for message in request.messages)]


def test_the_quickstart_ends_with_a_posted_review_and_a_deployed_reviewer(tmp_path):
    with StandIn() as fake_github, ScriptedModel(respond=review) as model, ExitStack() as servers:
        repo = fake_github.repository()
        repo.open()
        env = {"GITHUB_API_URL": fake_github.url, "OPENAI_BASE_URL": model.env["OPENAI_BASE_URL"]}
        words = {"OWNER/REPO#7": f"{repo.name}#1", "OWNER/REPO": repo.name}
        words |= {"YOUR_KEY": KEY, "YOUR_TOKEN": TOKEN}
        words |= {"GitHubChannel(": "GitHubChannel(poll_interval=0.3, "}
        reader = servers.enter_context(Reader("quickstart", tmp_path, env, words))
        url = reader.move_port("3000")
        reader.move_port("3001")

        assert reader.follow("agentserve validate").endswith("reviewer: ok\n")
        assert "1 passed" in reader.follow("agentserve eval --record")
        assert "1 passed" in reader.follow("agentserve eval --replay")
        assert (len(model.requests), fake_github.requests) == (2, [])

        reader.follow("agentserve dev")
        reader.follow("agentserve github replay")
        waiting = eventually(lambda: httpx.get(f"{url}/reviewer/v1/approvals").json()["approvals"])
        assert re.search(rf"T[\d:]{{8}}Z .*{REVIEW}", reader.follow("agentserve approvals"))
        assert repo.reviews == []
        words["CALL_ID"] = waiting[0]["callId"]
        reader.follow("agentserve approvals approve")
        assert eventually(lambda: repo.reviews)[0]["body"].startswith(REVIEW)

        reader.follow("agentserve manage")
        reader.answers = f"{KEY}\n{TOKEN}\n"
        assert "/reviewer" in reader.follow("agentserve deploy")
        # The first poll only sets the cursor, so wait for the second.
        polls = len(fake_github.seen("GET", "/pulls$"))
        eventually(lambda: len(fake_github.seen("GET", "/pulls$")) > polls + 1)
        repo.ahead += 2
        repo.open("Add a cache")
        listing, approval = reader.unread.pop().text.splitlines()
        eventually(lambda: REVIEW in reader.type(listing))
        assert (reader.unread, len(repo.reviews)) == ([], 1)
        words["CALL_ID"] = re.search(r"call_\w+", reader.type(listing))[0]
        reader.type(reader.filled(approval))
        eventually(lambda: len(repo.reviews) == 2)
