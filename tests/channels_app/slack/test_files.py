"""Files that people share in Slack, and files that a turn makes."""

from agentserve.integrations.slack.files import _is_slacks
from agentserve.testing import call, say
from tests.channels_app.slack.agents import chat_of, heard
from tests.channels_app.slack.web_api import ANN, BOB, DIRECT
from tests.servers import data, eventually, ok


def posted_files(slack, root):
    shared = [file for message in slack.replies(root) for file in message.files]
    return [(file["name"], slack.api.contents[file["id"]]) for file in shared]


def test_the_model_reads_the_files_of_a_message_and_of_its_thread(slack_site, slack, model):
    model.add(say("Both read."))
    root = slack.say("", user=BOB, files=[slack.api.add_file("order.txt", b"Order 4172")])
    slack.fail("download", 503)
    bill = slack.api.add_file("bill.csv", b"item,cents\nlamp,1299\n")
    slack.mention("Do they match?", thread=root, files=[bill], subtype="file_share")

    assert slack.await_reply(root, "Both read.") == ["Both read."]
    assert "Order 4172" in heard(model.requests[0]) and "1299" in heard(model.requests[0])
    [message] = data(chat_of(slack_site, root).events(), "message.received")
    assert [file["name"] for file in message["attachments"]] == ["order.txt", "bill.csv"]


def test_the_person_and_the_model_are_told_of_each_file_that_is_not_read(slack, model):
    model.add(say("Send them again."))
    elsewhere = slack.private.api.files_url + "F1"
    files = [
        slack.api.add_file("film.mov", b"x", size=2**30),
        slack.api.add_file("plan", b"x", is_external=True),
        slack.api.add_file("moved.txt", b"x", url_private_download=elsewhere),
        slack.api.add_file("locked.txt", None),
        {"id": "FGONE", "name": "<!channel>.txt"},
        slack.api.add_file("torn.pdf", b"%PDF-1.7 and no more"),
    ]
    root = slack.say("Look", channel=DIRECT, files=files, subtype="file_share")

    eventually(lambda: len(slack.shown(root)) == 3 and slack.status(root) == "active")
    for told in ("\n".join(slack.shown(root)), heard(model.requests[0])):
        assert "film.mov could not be opened. The limit for a file is 20 MB." in told
        assert "plan could not be opened. It is kept outside Slack." in told
        assert "moved.txt could not be opened. It is kept outside Slack." in told
        assert "locked.txt could not be opened." in told and "Sign in" not in told
        assert "<!channel>.txt could not be opened. It was deleted" in told
        assert "torn.pdf" in told and "damaged" in told


def test_the_token_goes_only_to_slacks_own_domain():
    api = "https://slack.com/api/"
    assert _is_slacks("https://files.slack.com/files-pri/T1-F1/a.png", api)
    for start in ("http://files.slack.com", "https://notslack.com", "https://slack.com@x.test"):
        assert not _is_slacks(f"{start}/a.png", api)


def test_a_turns_file_is_posted_once_though_slacks_answer_is_lost(slack_site, slack, model):
    model.add(call("report"), say("Here it is."), say("Welcome."))
    slack.fail("files.completeUploadExternal", 503, "lost")
    root = slack.mention("Sales?")
    slack.await_reply(root, "Here it is.")

    # What staff get from a tool is not for the thread.
    ok(slack_site.agent("desk").call("report", sessionId=chat_of(slack_site, root).id))
    slack.mention("Thanks", thread=root)
    slack.await_reply(root, "Welcome.")
    assert posted_files(slack, root) == [("sales.csv", b"day,sales\n1,7\n")]


def test_an_app_that_may_not_post_files_says_where_the_file_is(slack_site, slack, model):
    model.add(call("report"), say("Here it is."))
    slack.fail("files.getUploadURLExternal", "missing_scope")
    root = slack.mention("Sales?")

    told, _ = slack.await_reply(root, "Here it is.")
    assert "I made sales.csv, but could not post it here" in told and "manifest" in told
    assert chat_of(slack_site, root).id in told


def test_a_file_alone_answers_a_question(slack, model):
    model.add(call("ask", question="Which bill?"), say("Paid."))
    root = slack.say("Pay it", channel=DIRECT)
    eventually(lambda: slack.status(root) == "suspended")
    slack.may_name.add(f"<@{ANN}>")
    bill = slack.api.add_file("bill.txt", b"A lamp for 1299")
    slack.say("", channel=DIRECT, thread=root, files=[bill], subtype="file_share")
    slack.await_reply(root, "Paid.")
    answer = model.requests[1].messages[-1]
    assert answer["role"] == "tool" and "1299" in answer["text"]
