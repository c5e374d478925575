"""Questions name pages and never their wording, so a rewritten page must still be found."""

import pytest

from agentserve.manual.search import search

QUESTIONS = {
    "how do I write a tool?": "tools",
    "have a human approve a refund": "approvals",
    "put a chat widget on my website": "widget",
    "use my Django models": "django",
    "answer from my PDF documents with citations": "knowledge",
    "send a picture to the agent": "files",
    "remember things between conversations": "memory",
    "run the agent every morning with cron": "schedules",
    "connect a Slack bot": "slack",
    "review pull requests on GitHub": "github",
    "use Azure OpenAI": "providers",
    "run a model locally without an API key": "local-model",
    "limit how much a user can spend": "budgets",
    "delete a customer's data, erasure": "end-users",
    "how do I back up and restore?": "operation",
    "run it in Docker behind nginx": "production",
    "where do I store secrets": "secrets",
    "staff login with OIDC": "single-sign-on",
    "writing evals for my agent": "evals",
    "prometheus metrics": "telemetry",
    "call an API from its OpenAPI document": "rest-apis",
    "roll back a deployment": "deployments",
    "postgres cluster": "cluster",
    "getting started": "concepts",
    "change port": "troubleshooting",
    "delete conversation": "admin",
    "webhook": "channels",
    "authentication": "access",
    "install": "quickstart",
}
FIRST_PAGES = {
    "api key": "providers",
    "set my api key": "providers",
    "api token": "access",
    "rest api": "rest-apis",
    "http api": "api",
    "system prompt": "authoring",
    "environment variables": "settings",
    "https": "production",
    "cors": "widget",
    "rag": "knowledge",
    "upgrade": "operation",
    "rate limit": "budgets",
}


def found(query):
    return [hit.section.page.name for hit in search(query).hits]


@pytest.mark.parametrize("query", ["require approval", "Approving", "approvals nonesuchword"])
def test_a_page_comes_first_for_any_form_of_its_subject_among_other_words(query):
    assert found(query)[0] == "approvals"


@pytest.mark.parametrize(("question", "page"), QUESTIONS.items())
def test_a_newcomers_question_finds_its_page_among_the_first_three(question, page):
    assert page in found(question)[:3]


@pytest.mark.parametrize(("query", "page"), FIRST_PAGES.items())
def test_a_common_term_finds_its_page_first(query, page):
    assert found(query)[0] == page


@pytest.mark.parametrize(
    "name", ["needs_approval", "AGENTSERVE_MAX_USER_TURNS", "agentserve_max_json_depth", "whenBusy"]
)
def test_an_identifier_is_found_whole_and_shown(name):
    assert name.lower() in search(name).hits[0].excerpt.lower()


def test_a_page_is_listed_once():
    names = found("session")

    assert len(names) == len(set(names)) > 1


@pytest.mark.parametrize("query", ["", "?!", "___", "nonesuchword"])
def test_a_query_with_no_known_word_finds_nothing(query):
    assert found(query) == []
