"""Which deliveries a running server refuses or passes over."""

from tests.channels_app.github.api_rules import user
from tests.channels_app.github.stand_in import SECRET
from tests.channels_app.github.webhook_sender import rows
from tests.servers import error_of


def test_the_signature_is_checked_on_the_raw_bytes_before_anything_else(desk_webhook, github_site):
    assert error_of(desk_webhook.post("ping", b"{", secret=None)) == (401, "unauthenticated")
    assert error_of(desk_webhook.post("ping", b"{", secret="another")) == (401, "unauthenticated")
    odd = (
        b'{ "zen" :\t"\\u00e9\\/ \xc3\xa9 \\u0000 \\ud800",\r\n"pad": "' + b"x" * 3_000_000 + b'"}'
    )
    uid = desk_webhook.send("ping", odd)["deliveryId"]
    assert "sha256=" not in str(rows(github_site, uid=uid)) and SECRET not in github_site.server.log


def test_what_is_no_delivery_is_refused_with_the_cause(desk_webhook, repo):
    opened = repo.open()
    for event, payload, cause in [
        ("", {}, "X-GitHub-Event"),
        ("push", b"{", "not valid JSON"),
        ("push", b"payload=%FF", "not valid JSON"),
        ("push", [], "JSON object"),
        ("push", {"issue": {"number": "seven"}}, "number"),
        ("pull_request", {"action": "opened"}, "repository: Field required"),
        ("pull_request", opened | {"repository": {"full_name": "acme/.."}}, "full_name"),
        ("pull_request", opened | {"repository": {"full_name": "acme/r\n"}}, "full_name"),
        ("check_run", repo.finish("check_run", 1) | {"sender": user("a") | {"login": 1}}, "login"),
    ]:
        response = desk_webhook.post(event, payload)
        assert error_of(response) == (400, "invalid_request") and cause in response.text, payload


def test_with_no_secret_only_direct_loopback_may_deliver(quiet_webhook):
    assert quiet_webhook.send("ping", {}, secret=None)["status"] == "skipped"
    for header in ({"X-Forwarded-For": "192.0.2.1"}, {"Origin": "https://example.com"}):
        assert "only direct loopback" in quiet_webhook.post("ping", {}, header, secret=None).text


def test_a_mention_counts_only_in_the_writers_own_new_words(quiet_webhook, repo):
    repo.open("@quiet look at this")

    def outcome(text, by="guest", **fields):
        return quiet_webhook.deliver("issue_comment", repo.say(1, text, by) | fields)

    assert outcome("Please, @Quiet.") == "skipped: Heard."
    for text in ("Hello", "> @quiet said\n\nHm", "`@quiet`", "@quiet-two"):
        assert "does not say @quiet" in outcome(text)
    assert "not among the channel's `commenters`" in outcome("@quiet", by="writer")
    assert outcome("@quiet", action="edited", changes={"body": {"from": "x"}}) == "skipped: Heard."
    assert "did not add" in outcome(
        "@quiet!", action="edited", changes={"body": {"from": "@quiet"}}
    )


def test_debounce_keeps_the_newest_of_a_burst_whatever_the_order(quiet_webhook, repo, github_site):
    early, late = repo.open(), repo.push(1)
    repo.ahead += 5
    burst = [early, repo.push(1), late, *(repo.act(1, "labeled", label={"name": n}) for n in "ab")]
    sent = [
        quiet_webhook.send("pull_request", each)["deliveryId"] for each in [*burst, repo.open()]
    ]
    log = [rows(github_site, uid=uid)[0] for uid in sent]
    assert [row["status"] for row in log] == ["skipped", "waiting", "skipped", *["waiting"] * 3]
    assert "took its place" in log[0]["reason"] and "newer event" in log[2]["reason"]
