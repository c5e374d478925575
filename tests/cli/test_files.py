"""Sending files with `run` and `chat`, and saving those that tools make."""

import pytest

from agentserve.testing import call, say
from tests.cli.shell import printed

pytestmark = pytest.mark.sqlite


def test_run_sends_files_and_saves_the_turns_own_over_nothing(cli, model, tmp_path):
    model.add(call("report", name="../.sales.csv"), say("Done."))
    (tmp_path / "bill.csv").write_text("item,cents\nlamp,1299\n")
    (tmp_path / "torn.pdf").write_bytes(b"%PDF-1.7 and no more")
    (tmp_path / "sales.csv").write_text("mine")
    attach = ["--attach", tmp_path / "bill.csv", "-a", tmp_path / "torn.pdf"]
    done = cli("run", *attach, "--save", tmp_path)

    assert "1299" in model.requests[0].messages[-1]["text"]
    [made], [unread] = printed(done)["files"], printed(done)["unreadableFiles"]
    assert made["path"] == str(tmp_path / "sales-2.csv")
    assert [(tmp_path / f"sales{n}.csv").read_text() for n in ("", "-2")] == ["mine", "day,sales"]
    assert unread["name"] == "torn.pdf" and f"[file not read] {unread['message']}" in done.stderr


def test_chat_attaches_to_one_message_and_saves_when_asked(cli, model, tmp_path):
    model.add(call("report", name="sales.csv"), say("Done."), say("Bye."))
    (tmp_path / "my bill.txt").write_text("A lamp for 1299")
    lines = [
        f"/attach {tmp_path}/missing.png",
        f"/attach '{tmp_path}/my bill.txt'",
        "Read it",
        f"/save {tmp_path}/out",
        "Thanks",
    ]
    done = cli("chat", input="\n".join(lines))

    assert "missing.png: No such file" in done.stderr and "[file] sales.csv" in done.stderr
    first, last = (model.requests[n].messages[-1]["text"] for n in (0, 2))
    assert "A lamp for 1299" in first and last == "Thanks"
    assert (tmp_path / "out/sales.csv").read_text() == "day,sales"


def test_call_saves_a_tools_file(cli, tmp_path):
    cli("call", "report", "--input", '{"name": "sales.csv"}', "--save", tmp_path)
    assert (tmp_path / "sales.csv").read_text() == "day,sales"


def test_an_answer_takes_files_in_run_and_in_chat(cli, model, tmp_path):
    model.add(*[call("ask", question="Which bill?"), say("Paid.")] * 2)
    (bill := tmp_path / "bill.txt").write_text("A lamp for 1299")
    parked = printed(cli("run", "-m", "Pay", code=1))
    assert printed(cli("run", "--session", parked["sessionId"], "-a", bill))["response"] == "Paid."
    cli("chat", input=f"Pay\n/attach {bill}\nThis one\n")
    for request in model.requests[1::2]:
        assert request.messages[-1]["role"] == "tool" and "1299" in request.messages[-1]["text"]
