"""A fake GitHub for evals, which answers from a delivery's `saved_answers`."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import httpx

from agentserve.integrations.github import access
from agentserve.integrations.github.payloads import GitHubEvent, PullRequest

FIELD, STATE_KEY = "saved_answers", "savedAnswers"
# In place of the agent's own settings, so that a case needs no credentials.
ENV = {access.API_URL: "https://saved.invalid", access.TOKEN: "none"}


def answers_of(event: GitHubEvent) -> dict[str, Any] | None:
    """The payload's pull request is an answer too, unless another is saved for it."""
    if not isinstance(given := getattr(event, FIELD, None), dict):
        return None
    known: dict[str, Any] = {"/user": {"login": "agentserve[bot]"}}
    if isinstance(pull := event.thread, PullRequest):
        known[f"pulls/{pull.number}"] = pull.model_dump(mode="json")
    return known | given


def http_for(answers: Mapping[str, Any], repository: str | None) -> httpx.AsyncClient:
    transport = httpx.MockTransport(partial(_answer, answers, f"/repos/{repository}/"))
    return httpx.AsyncClient(transport=transport, trust_env=False)


def _answer(answers: Mapping[str, Any], root: str, request: httpx.Request) -> httpx.Response:
    if request.method != "GET":
        return httpx.Response(405, json={"message": f"An eval with {FIELD} can only read."})
    path = request.url.path.removeprefix(root)
    if request.headers["accept"].endswith(".diff"):
        path += ".diff"
    if path not in answers:
        return httpx.Response(404, json={"message": f"The eval's {FIELD} has no {path!r}."})
    if isinstance(found := answers[path], str):
        return httpx.Response(200, text=found)
    return httpx.Response(200, json=found)
