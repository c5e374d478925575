import json
import socket
import time
from email.utils import formatdate

import pytest

from agentserve.providers.types import Discard, Notice, TextDelta
from agentserve.sdk.agent import Model
from agentserve.testing import cut, fail, fail_midway, say
from tests.providers.conversation import MODELS
from tests.providers.verbatim import HANG_UP

NO_RETRIES = {"AGENTSERVE_MODEL_RETRIES": "0"}
BROKEN_STREAMS = [fail_midway("Half a"), cut("Half a"), cut("Half a", cleanly=True)]


@pytest.mark.parametrize("status", [408, 409, 429, 500, 503, 529])
def test_a_passing_failure_is_retried_with_a_notice(conversation, scripted, status):
    scripted.add(fail(status, "Busy.", retry_after=0), say("Hi"))
    assert conversation.send().text == "Hi"
    notice = f"{conversation.model.id}: HTTP {status}: Busy. Retry 1 of 4 in 0.0 s."
    assert conversation.parts == [Notice(notice), TextDelta("Hi")]


@pytest.mark.parametrize("step", BROKEN_STREAMS, ids=["error", "cut", "ended"])
def test_half_a_reply_is_never_taken_for_a_whole_one(conversation, scripted, step):
    conversation.env |= NO_RETRIES
    scripted.add(step)
    assert conversation.error().code == "model_unavailable"


def test_half_a_reply_is_discarded_before_the_retry(conversation, scripted):
    scripted.add(fail_midway("Half"), say("Whole"))
    assert conversation.send().text == "Whole"
    assert [type(part) for part in conversation.parts] == [TextDelta, Discard, Notice, TextDelta]


@pytest.mark.parametrize(
    ("step", "code"),
    [
        (fail(401), "model_auth"),
        (fail(403), "model_auth"),
        (fail(402), "model_quota"),
        (fail(429, code="insufficient_quota", retry_after=0), "model_quota"),
        (fail(400, "Your credit balance is too low to access the API."), "model_quota"),
        (fail(400, "You have reached your specified API usage limits."), "model_quota"),
        (fail_midway("a", code="credit_balance_exhausted"), "model_quota"),
        (fail(400, "prompt is too long: 210000 tokens"), "context_overflow"),
        (fail_midway(code="context_length_exceeded"), "context_overflow"),
        (fail(429, retry_after=3600), "model_rate_limited"),
        (fail(404), "model_error"),
        (fail(400), "model_error"),
    ],
)
def test_a_lasting_failure_is_not_retried(conversation, scripted, step, code):
    scripted.add(step)
    assert conversation.error().code == code
    assert len(scripted.requests) == 1


def test_a_spend_cap_that_looks_like_a_rate_limit_is_not_retried(talk, verbatim):
    error = {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}}
    verbatim.add(json.dumps({"error": error}).encode(), 429, "application/json")
    assert talk(MODELS["anthropic"], verbatim.env).error().code == "model_quota"


def test_the_number_of_retries_can_be_set(talk, scripted):
    scripted.add(*[fail(429, retry_after=0)] * 3)
    assert talk("chat:m", {"AGENTSERVE_MODEL_RETRIES": "2"}).error().code == "model_rate_limited"
    assert "whole number" in str(talk("chat:m", {"AGENTSERVE_MODEL_RETRIES": "-1"}).error())


def test_retry_after_is_read_in_each_of_its_forms(talk, verbatim):
    past = formatdate(time.time() - 60, usegmt=True)
    for headers in [{"retry-after-ms": "100", "retry-after": "99"}, {"retry-after": past}]:
        verbatim.add(b"<html>Busy</html>", 503, "text/html", headers)
    verbatim.add(b"", 503, headers={"retry-after": formatdate(time.time() + 900, usegmt=True)})
    conversation = talk("chat:m", verbatim.env)
    assert "asks for a wait of" in str(conversation.error())
    assert [notice[-6:] for notice in conversation.notices] == ["0.1 s.", "0.0 s."]


def test_a_server_can_forbid_the_retry(talk, verbatim):
    verbatim.add(b"", 500, headers={"x-should-retry": "false"})
    assert talk("chat:m", verbatim.env).error().code == "model_unavailable"
    assert len(verbatim.bodies) == 1


def test_a_stale_connection_is_replaced_silently_even_with_no_retries(talk, verbatim):
    conversation = talk("chat:m", verbatim.env | NO_RETRIES)
    verbatim.add_deltas({"content": "a"})
    verbatim.add(HANG_UP)
    verbatim.add_deltas({"content": "b"})
    conversation.send()
    conversation.send()
    assert conversation.parts == [TextDelta("b")]


def test_a_server_that_is_down_is_named(talk):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{unheard.getsockname()[1]}"
        error = talk(Model("chat:m", base_url=f"http://{host}"), NO_RETRIES).error()
    assert error.code == "model_unavailable"
    assert host in str(error)


@pytest.mark.parametrize("model", MODELS.values())
@pytest.mark.parametrize(
    ("content", "kind", "cause"),
    [
        (b"<html></html>", "text/html", "base URL"),
        (b"data: nonsense\n\n", "text/event-stream", "format"),
        (b"data: [1]\n\n", "text/event-stream", "format"),
        (b'{"error": {"code": 400, "message": "No way"}}', "application/json", "No way"),
    ],
)
def test_nonsense_with_status_200_is_an_error(talk, verbatim, model, content, kind, cause):
    verbatim.add(content, kind=kind)
    error = talk(model, verbatim.env).error()
    assert error.code == "model_error"
    assert cause in str(error)


def test_a_key_never_shows(conversation, scripted):
    key = scripted.env["OPENAI_API_KEY"]
    scripted.add(fail(500, f"Bad {key}\x00", retry_after=0), fail(401, "x" * 985 + key))
    error = conversation.error()
    assert key[:5] not in str(error) + conversation.notices[0]
    assert "\x00" not in conversation.notices[0]
    assert str(error).endswith("_API_KEY.")


@pytest.mark.parametrize("key", ["", "two\nlines", "“quoted”"])
def test_a_missing_or_mangled_key_names_its_variable(talk, monkeypatch, key):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "not-for-this-agent")
    error = talk(MODELS["anthropic"], {"ANTHROPIC_API_KEY": key}).error()
    assert error.code == "model_auth"
    assert "ANTHROPIC_API_KEY" in str(error)


@pytest.mark.parametrize("url", ["localhost/v1", "http://", "http://[", "http://127.0.0.1:99999"])
def test_a_bad_base_url_names_its_variable(talk, url):
    assert "OPENAI_BASE_URL" in str(talk("chat:m", {"OPENAI_BASE_URL": url}).error())


def test_a_fallback_takes_over_after_half_a_reply(talk, scripted):
    conversation = talk(Model("chat:m", fallback=[MODELS["anthropic"]]), NO_RETRIES)
    scripted.add(fail_midway("Half"), say("Whole"))
    assert conversation.send().model == MODELS["anthropic"]
    assert [type(part) for part in conversation.parts] == [TextDelta, Discard, Notice, TextDelta]
    assert [request.format for request in scripted.requests] == ["chat", "anthropic"]


def test_when_every_model_fails_the_error_tells_of_each(talk, scripted):
    scripted.add(fail(402, "Broke"), fail(404, "Gone"))
    error = talk(Model("chat:a", fallback=["chat:b"])).error()
    assert error.code == "model_quota"
    assert str(error) == "chat:a: HTTP 402: Broke\nchat:b: HTTP 404: Gone"
