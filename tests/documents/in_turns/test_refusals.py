import shutil

import pytest

from agentserve.testing import fail, say
from tests.documents.samples import pdf, picture
from tests.servers import data


def reported(events):
    assert data(events, "turn.completed")
    return {each["name"]: each["code"] for each in data(events, "file.unreadable")}


def test_the_person_and_the_model_are_told_of_each_file_that_cannot_be_read(talk_to):
    talk = talk_to("chat")
    files = {"scan.pdf": pdf(""), "locked.pdf": pdf("a", locked=True), "half.png": picture()[:50]}
    events = talk.send("Read these.", files | {"good.png": picture()}, say("Sorry."))
    assert reported(events) == {
        "scan.pdf": "no_text",
        "locked.pdf": "encrypted",
        "half.png": "broken",
    }
    for each in data(events, "file.unreadable"):
        assert each["message"].removeprefix(each["name"]) in talk.said
    assert len(talk.last.files) == 1
    assert reported(talk.send("Never mind.", {}, say("Fine."))) == {}


@pytest.mark.parametrize(
    ("status", "wording", "code"),
    [
        (400, "Invalid content type. image_url is only supported by certain models.", "no_vision"),
        (500, "image input is not supported - hint: you may need the mmproj", "no_vision"),
        (404, "No endpoints found that support image input", "no_vision"),
        (400, "Could not process image", "refused"),
        (422, "Bad request.", "refused"),
    ],
)
def test_a_refused_image_is_reported_once_and_never_sent_again(talk_to, status, wording, code):
    talk = talk_to("chat")
    events = talk.send("Look.", {"a.png": picture()}, fail(status, wording), say("I cannot."))
    assert reported(events) == {"a.png": code}
    assert not talk.last.files and "You cannot see this file" in talk.said
    told = talk.last.messages[0]
    assert reported(talk.send("Never mind.", {}, say("Fine."))) == {}
    assert not talk.last.files and talk.last.messages[0] == told


def test_a_model_that_is_declared_blind_is_sent_no_image_and_a_pdfs_text(talk_to):
    talk = talk_to("blind")
    events = talk.send("Look.", {"a.png": picture(), "b.pdf": pdf("Total: 7")}, say("Seven."))
    assert reported(events) == {"a.png": "no_vision"}
    assert not talk.last.files and "Total: 7" in talk.said


def test_an_error_that_is_not_about_the_image_does_not_cost_the_image(talk_to):
    talk, wrong = talk_to("chat"), fail(400, "Unknown parameter: 'warmth'.")
    events = talk.send("Look.", {"a.png": picture()}, wrong, wrong)
    assert "warmth" in data(events, "turn.failed")[0]["message"]
    assert reported(talk.send("Again.", {}, say("Red."))) == {} and talk.last.files


def test_a_refused_pdf_goes_as_text_and_the_image_beside_it_stays(talk_to):
    talk = talk_to("anthropic")
    files = {"a.png": picture(), "b.pdf": pdf("Total: 7")}
    events = talk.send("Read.", files, fail(400, "The PDF specified was not valid."), say("Ok."))
    assert reported(events) == {} and "Total: 7" in talk.said
    assert [file.media_type for file in talk.last.files] == ["image/png"]


def test_a_fallback_that_takes_no_pdfs_gets_their_text(talk_to):
    talk, files = talk_to("backed"), {"scan.pdf": pdf(""), "b.pdf": pdf("Total: 7")}
    events = talk.send("Read.", files, fail(401, "Bad key."), say("Seven."))
    assert len(talk.model.requests[0].files) == 2
    assert reported(events) == {"scan.pdf": "no_text"} and "Total: 7" in talk.said


def test_a_limit_on_the_number_of_images_costs_the_older_ones(talk_to):
    talk = talk_to("chat")
    talk.send("One.", {"a.png": picture("red")}, say("Red."))
    refusal = fail(400, "At most 1 image(s) may be provided in one request.")
    assert reported(talk.send("Two.", {"b.png": picture("blue")}, refusal, say("Blue."))) == {}
    assert talk.last.files == talk.model.requests[-2].files[1:]


def test_a_picture_that_a_filter_refuses_does_not_end_the_conversation(talk_to):
    talk = talk_to("responses")
    events = talk.send(
        "Look.", {"a.png": picture()}, fail(400, "No.", code="content_policy_violation")
    )
    assert data(events, "turn.failed")[0]["code"] == "refused"
    talk.send("Sorry.", {}, say("Fine."))
    assert not talk.last.files


def test_a_file_that_the_storage_has_lost_does_not_end_the_conversation(talk_to, readers_site):
    talk = talk_to("responses")
    [read] = data(talk.send("Look.", {"a.png": picture()}, say("Red.")), "file.read")
    [folder] = readers_site.state_root.glob(f"**/{read['fileId']}")
    shutil.rmtree(folder)
    talk.send("Again.", {}, say("It is gone."))
    assert not talk.last.files and "no longer in the server's storage" in talk.said
