import json
import os
import signal
import threading
from pathlib import Path

import httpx
import pytest

from agentserve.testing import call, fail, say
from tests.cli.shell import agentserve, printed, read_until, started

pytestmark = pytest.mark.sqlite

HOSTILE = "[bold]a[/bold] \x1b]0;title\x07 \x9b2J \r \u202e \u2028 é"


def test_run_prints_the_trajectory_and_saves_the_trace(cli, model, shop_server):
    model.add(call("add", a=2, b=3), say("It is 5."))
    result = printed(cli("run", "--message", "2 + 3?"))

    assert (result["ok"], result["status"], result["response"]) == (True, "completed", "It is 5.")
    [used] = result["toolCalls"]
    assert (used["toolName"], used["input"], used["output"]) == ("add", {"a": 2, "b": 3}, 5)
    assert (result["usage"]["inputTokens"], result["usage"]["outputTokens"]) == (20, 10)
    assert result["costUsd"] is None
    url = f"{shop_server.url}/shop/v1/session/{result['sessionId']}/events?format=json"
    trace = Path(result.pop("trace"))
    saved = [json.loads(line) for line in trace.read_bytes().splitlines()]
    headers = {"Authorization": f"Bearer {shop_server.token}"}
    assert saved == httpx.get(url, headers=headers, trust_env=False).json()["events"]
    assert printed(cli("trajectory", "--events", trace, "--json")) == result


def test_a_trace_from_another_server_stays_out_of_git(cli, model, shop_server, tmp_path):
    model.add(say("Hello."))
    server = ["--url", shop_server.url, "--bearer-token", shop_server.token]
    result = printed(cli("run", "-m", "Hi", *server, cwd=tmp_path))

    assert Path(result["trace"]).is_relative_to(tmp_path / ".agentserve")
    assert (tmp_path / ".agentserve/.gitignore").read_text() == "*\n"


def test_run_continues_a_session_and_reports_only_the_new_turn(cli, model):
    model.add(call("add", a=1, b=1), say("Two."), say("Still two."))
    first = printed(cli("run", "-m", "1 + 1?"))
    second = printed(cli("run", "-m", "-", "--session", first["sessionId"], input="\ufeffSure?"))

    assert (second["sessionId"], second["response"]) == (first["sessionId"], "Still two.")
    assert second["toolCalls"] == []
    said = [m["text"] for m in model.requests[-1].messages if m["role"] == "user"]
    assert said == ["1 + 1?", "Sure?"]


def test_a_failed_turn_exits_with_1_and_its_cause(cli, model):
    model.add(fail(401, "That key is wrong."))
    result = printed(cli("run", "-m", "Hello", code=1))
    assert (result["ok"], result["status"]) == (False, "failed")
    assert "That key is wrong." in result["error"]["message"]


def test_a_reply_that_was_cut_off_exits_with_1_and_its_text(cli, model):
    model.add(say("Half a", finish="length"))
    result = printed(cli("run", "-m", "Hello", code=1))
    assert (result["error"]["code"], result["error"]["partialText"]) == ("output_limit", "Half a")


def test_a_dry_run_reads_given_files_as_of_a_time_and_writes_nothing(cli, model, tmp_path):
    (tmp_path / "a.txt").write_bytes(b"\xef\xbb\xbfcaf\xc3\xa9\r\n")
    ledger = tmp_path / "ledger"
    model.add(
        call("look", path="a.txt"),
        call("look", path="notes/b.txt"),
        call("refund", ledger=str(ledger)),
        say("Done."),
    )
    flags = ["--dry-run", "--as-of", "2021-03-01T09:00:00Z"]
    files = ["--file", tmp_path / "a.txt", "--file", f"notes/b.txt={tmp_path / 'a.txt'}"]
    first, second, refund = printed(cli("run", "-m", "Go", *flags, *files))["toolCalls"]

    assert first["output"] == second["output"] == {"text": "café\n", "year": 2021}
    assert refund["stubbed"]
    assert not ledger.exists()


def test_ctrl_c_stops_the_turn_of_run(shop, shop_server, model):
    hold = threading.Event()
    model.add(say("A long story", hold=hold))
    with started("run", "-m", "Tell me", cwd=shop) as run:
        model.wait_for_requests(1)
        os.killpg(run.pid, signal.SIGINT)
        output, _ = run.communicate(timeout=30)
    hold.set()
    assert run.returncode == 1
    assert json.loads(output)["error"]["code"] == "interrupted"


def test_ctrl_c_in_chat_stops_the_turn_and_the_chat_goes_on(shop, shop_server, model):
    hold = threading.Event()
    model.add(say("Once upon a time", hold=hold), say("A short one."))
    with started("chat", cwd=shop) as chat:
        print("Tell me", file=chat.stdin, flush=True)
        read_until(chat.stdout, "Once")
        os.killpg(chat.pid, signal.SIGINT)
        read_until(chat.stderr, "turn interrupted")
        output, _ = chat.communicate("Shorter\n", timeout=30)
    hold.set()
    assert chat.returncode == 0
    assert output.strip() == "A short one."


def test_chat_keeps_one_session_and_prints_only_replies_on_standard_output(cli, model):
    model.add(say("Hello there."), call("add", a=1, b=2), say("Three."))
    done = cli("chat", input="Hi\r\n\r\n1 + 2?\r\n/exit\r\nNever sent\r\n")

    assert done.stdout == "Hello there.\nThree.\n"
    assert '[call] add {"a": 1, "b": 2}' in done.stderr
    said = [m["text"] for m in model.requests[-1].messages if m["role"] == "user"]
    assert said == ["Hi", "1 + 2?"]


def test_outside_text_cannot_drive_the_terminal(cli, model):
    model.add(call("look", path=HOSTILE), say(HOSTILE), say(HOSTILE))
    run = cli("run", "-m", HOSTILE)
    chat = cli("chat", input="Again\n")
    others = [cli("sessions"), cli("trajectory", "--events", printed(run)["trace"])]

    assert printed(run)["response"] == HOSTILE
    assert chat.stdout.startswith(r"[bold]a[/bold] \x1b]0;title\x07 \x9b2J \r \u202e")
    for done in (run, chat, *others):
        assert not set(done.stdout + done.stderr) & set("\x1b\x07\x9b\r\u202e")


def test_call_runs_a_tool_with_no_model(cli):
    answer = printed(cli("call", "add", "--input", '{"a": 20, "b": 22}'))
    assert (answer["toolName"], answer["isError"], answer["result"]) == ("add", False, 42)


def test_call_sees_a_sessions_workspace_and_exits_with_1_when_the_tool_raises(cli, model, tmp_path):
    (tmp_path / "a.txt").write_text("kept")
    model.add(say("Noted."))
    session = printed(cli("run", "-m", "Keep", "--file", tmp_path / "a.txt"))["sessionId"]
    look = ["call", "look", "--input", '{"path": "a.txt"}']

    assert printed(cli(*look, "--session", session))["result"]["text"] == "kept"
    assert printed(cli(*look, code=1))["isError"]


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["call", "subtract"], "add"),
        (["call", "add", "--input", '{"a": "x", "b": 1}'], "integer"),
        (["run", "-m", "Hi", "--session", "gone"], "gone"),
        (["cost", "caf\udce9"], "caf\ufffd"),
        (["run", "-m", "Hi", "--as-of", "yesterday"], "asOf"),
        (["run", "-m", "Hi", "--slug", "shoe"], "The agents are: shop"),
    ],
)
def test_a_refusal_exits_with_1_and_names_its_cause(cli, args, cause):
    done = cli(*args, code=1)
    assert cause in done.stderr
    assert done.stdout == ""


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["run"], "--message"),
        (["run", "-m", "Hi", "--dir", "nowhere"], "nowhere"),
        (["run", "-m", "Hi", "--file", "missing.txt"], "missing.txt: No such file"),
        (["run", "-m", "Hi", "--file", "photo.png"], "not UTF-8"),
        (["run", "-m", "Hi", "--file", "a.txt", "--file", "./a.txt"], "Two files"),
        (["run", "-m", "Hi", "--dry-run", "--session", "s"], "new session"),
        (["run", "-m", "Hi", "--url", "localhost:3000"], "http://HOST:PORT"),
        (["call", "add", "--input", "{a: 1}"], "not JSON"),
        (["call", "add", "--input", "[1]"], "JSON object"),
        (["approvals", "approve"], "which call"),
    ],
)
def test_wrong_usage_exits_with_2_before_anything_starts(tmp_path, args, cause):
    (tmp_path / "photo.png").write_bytes(b"\x89PNG\r\n")
    (tmp_path / "a.txt").write_text("a")
    assert cause in agentserve(*args, code=2, cwd=tmp_path).stderr
    assert not (tmp_path / ".agentserve").exists()
