import pytest

from agentserve.config import Config, StartError
from agentserve.mail_settings import read


def settings(url, sender="Shop <a@shop.example>"):
    return read(Config(email_url=url, email_from=sender))


@pytest.mark.parametrize(
    ("url", "port", "starttls", "tls"),
    [
        ("smtp://mail.example", 587, True, False),
        ("smtps://mail.example", 465, False, True),
        ("smtp+plain://relay:2525/", 2525, False, False),
        ("smtp://localhost:25", 25, False, False),
    ],
)
def test_mail_leaves_the_machine_encrypted_unless_told_otherwise(url, port, starttls, tls):
    found = settings(url)
    assert (found.port, found.starttls, found.tls) == (port, starttls, tls)


def test_the_user_and_the_password_are_decoded():
    found = settings("smtp://a%40b:p%2Fw@mail.example")
    assert (found.user, found.password) == ("a@b", "p/w")


@pytest.mark.parametrize(
    "url", ["mail.example", "http://a:80", "smtp://a:hunter2/x@b", "smtp://", "smtp://a?tls=1"]
)
def test_a_bad_url_is_refused_without_being_quoted(url):
    with pytest.raises(StartError, match="AGENTSERVE_EMAIL_URL must look like") as raised:
        settings(url)
    assert "hunter2" not in str(raised.value)


def test_mail_needs_a_sender():
    with pytest.raises(StartError, match="AGENTSERVE_EMAIL_FROM"):
        settings("smtp://mail.example", None)
