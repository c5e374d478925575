"""The deliveries that a pull request or an issue would have caused, signed as GitHub signs."""

import hmac
from collections.abc import Sequence

from agentserve.integrations.github.errors import GitHubError
from agentserve.integrations.github.payloads import COMMENTS
from agentserve.sdk.github.client import GitHub
from channels_app.github.payload_builder import (
    Item,
    PayloadBuilder,
    outcome_of,
    results_of,
    time_of,
)

# A delivery whose id starts so was asked for, and is never taken for an echo of another.
REPLAY = "replay-"
_LISTINGS = dict(
    zip(COMMENTS, ("issues/{}/comments", "pulls/{}/comments", "pulls/{}/reviews"), strict=True)
)


def headers_for(event: str, delivery: str, body: bytes, secret: str) -> dict[str, str]:
    headers = {
        "Content-Type": "application/json",
        "X-GitHub-Event": event,
        "X-GitHub-Delivery": delivery,
    }
    if secret:
        headers["X-Hub-Signature-256"] = (
            f"sha256={hmac.digest(secret.encode(), body, 'sha256').hex()}"
        )
    return headers


async def history(
    github: GitHub, number: int, events: Sequence[str], action: str
) -> list[tuple[str, Item]]:
    """Each event's name and payload: the thread's own with `action`, then the rest by time."""
    rebuild = PayloadBuilder(github, await github.get(""))
    is_pull = "pull_request" in await github.get(f"issues/{number}")
    own = "pull_request" if is_pull else "issues"
    found: list[tuple[str, str, Item]] = []
    for event in dict.fromkeys(events or [own]):
        if event == own:
            found.append(("", event, await _thread(rebuild, event, action, number)))
        elif event == "issues" or not (is_pull or event == "issue_comment"):
            what = "a pull request" if is_pull else "an issue"
            raise GitHubError(
                f"{github.repository}#{number} is {what}, which has no {event} event."
            )
        elif event in _LISTINGS:
            for post in await github.list(_LISTINGS[event].format(number)):
                if at := time_of(event, post):
                    found.append((at, event, await rebuild.post(event, number, post)))
        else:
            commit = (await github.get(f"pulls/{number}"))["head"]["sha"]
            path, query = results_of(event, commit)
            for result in reversed(await github.list(path, **query)):
                if event == "status" or outcome_of(event, result) == "completed":
                    payload = await rebuild.result(event, number, commit, result)
                    found.append((time_of(event, result), event, payload))
    return [(event, payload) for _, event, payload in sorted(found, key=lambda each: each[0])]


async def _thread(rebuild: PayloadBuilder, event: str, action: str, number: int) -> Item:
    payload = await rebuild.thread(event, action, number)
    thread = payload.get("pull_request") or payload["issue"]
    if action in ("labeled", "unlabeled") and thread["labels"]:
        payload["label"] = thread["labels"][-1]
    if action == "synchronize":
        payload["after"] = thread["head"]["sha"]
    return payload
