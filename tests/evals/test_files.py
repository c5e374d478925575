"""Cases that send files, and that check the files which a turn made."""

import base64

import pytest

from tests.cli.shell import agentserve
from tests.evals.instructed_model import by_name, do, faults, run_all, write
from tests.servers import data, ok


@pytest.fixture
def sent_by(eval_site):
    """Returns the name and the bytes of each file that an attempt sent."""
    agent = eval_site.agent("clerk")

    def sent(attempt):
        events = ok(agent.get(f"/session/{attempt.session_ids[0]}/events?format=json"))["events"]
        files = [
            f for each in data(events, "message.received") for f in each.get("attachments", ())
        ]
        return [(file["name"], agent.get(f"/files/{file['id']}").content) for file in files]

    return sent


def test_a_case_sends_files_and_checks_those_that_were_made(tmp_path, eval_site, sent_by):
    source = """
    @case(rows="fixtures/claims.csv")
    async def test(t, row):
        first = await t.send("Read it", attachments=row["file"])
        first.made_file(count=0)
        await t.send(do({"report": {}}), attachments=[File(b"Two", name="b.txt")])
        t.no_unreadable_files()
        t.made_file("sales.csv", media_type=includes("csv"), count=1)
        assert t.files == [File(b"day,sales", name="sales.csv")]

    @case
    async def wrong(t):
        await t.send(attachments=[File(b"%PDF-1.7 and no more", name="torn.pdf")])
        t.no_unreadable_files()
        t.made_file()
    """
    rows = "id,file\nwith,fixtures/a.txt\nwithout,\n"
    files = {"evals/a.py": source, "fixtures/claims.csv": rows, "fixtures/a.txt": "One"}
    result = run_all(write(tmp_path, files), eval_site)

    assert sent_by(by_name(result)["with"]) == [("a.txt", b"One"), ("b.txt", b"Two")]
    assert sent_by(by_name(result)["without"]) == [("b.txt", b"Two")]
    [(_, error, (unread, unmade))] = faults(result)
    assert not error and "torn.pdf" in unread.actual and unmade.actual == "no file was made"


def test_a_saved_case_sends_the_sessions_files_again(tmp_path, eval_site, sent_by):
    attachment = {"name": 'a "bill".txt', "data": base64.b64encode(b"A lamp").decode()}
    chat = eval_site.agent("clerk").start(do({"report": {}}), attachments=[attachment])
    chat.settle()
    write(tmp_path, {"agent/instructions.md": "You are a clerk."})
    server = ["--url", eval_site.url, "--bearer-token", eval_site.local_token, "--slug", "clerk"]
    agentserve("eval", "save", chat.id, "--name", "it", *server, cwd=tmp_path)

    result = run_all(tmp_path, eval_site)
    assert faults(result) == []
    assert 'turn.made_file(media_type="text/csv")' in (tmp_path / "evals/it.py").read_text()
    assert sent_by(by_name(result)["it"]) == [('a "bill".txt', b"A lamp")]


def test_a_case_answers_with_a_file_and_so_does_one_saved_from_it(tmp_path, eval_site):
    source = """
    @case
    async def test(t):
        await t.send(do({"ask": {"question": "Which bill?"}}))
        await t.answer("This one", attachments=[File(b"A lamp", name="bill.txt")])
        t.succeeded()
    """
    agent = eval_site.agent("clerk")

    def answered(folder):
        result = run_all(folder, eval_site)
        assert faults(result) == []
        [session] = next(iter(by_name(result).values())).session_ids
        events = ok(agent.get(f"/session/{session}/events?format=json"))["events"]
        [file] = data(events, "question.answered")[0]["attachments"]
        assert agent.get(f"/files/{file['id']}").content == b"A lamp"
        return session

    session = answered(write(tmp_path / "written", {"evals/a.py": source}))
    saved = write(tmp_path / "saved", {"agent/instructions.md": "You are a clerk."})
    server = ["--url", eval_site.url, "--bearer-token", eval_site.local_token, "--slug", "clerk"]
    agentserve("eval", "save", session, "--name", "it", *server, cwd=saved)
    answered(saved)
