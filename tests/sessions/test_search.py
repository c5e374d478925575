import pytest

from agentserve.sdk import events
from agentserve.testing import call, say
from sessions.models import Session
from sessions.search import index, matching
from sessions.search.matching import search
from tests.console.admin.rows import add_session
from tests.servers import ok


def said(text, typed=True):
    return events.MessageReceived(text=text, typed=typed)


def found(query, **options):
    return list(search(Session.objects.all(), query, **options).sessions)


@pytest.mark.parametrize(
    ("text", "hits", "misses"),
    [
        ("Wo ist die STRASSE, Herr Müller?", ["straße", "MÜLLER", "muller herr"], ["herr meier"]),
        ("Где мой Заказ?", ["заказ", "ГДЕ", "«заказ»"], ["заказы"]),
        ("Ο δρόμος", ["ΔΡΟΜΟΣ"], ["δρόμοι"]),  # noqa: RUF001
        ("İSTANBUL kapı", ["istanbul", "KAPI"], ["ankara"]),  # noqa: RUF001
        ("我的订单在哪里", ["订单", "单"], ["退款"]),
        ("ｶﾞｲﾄﾞを送って", ["ガイド"], ["カイト"]),
        ("환불해 주세요", ["환불"], ["화"]),
        ("مَرْحَبًا بكم", ["مرحبا"], ["شكرا"]),
        ("मेरा काम", ["काम"], ["कम"]),
        ("cafe\u0301 isn\u2019t re\u00adfund", ["CAFÉ", "isn't", '"refund"'], ["cafes"]),
        ("100% of A-1042 🎉", ["100%", "a-1042", "🎉"], ["1_0", "1%2", "text", "\\", "\u0301"]),
    ],
)
def test_a_word_is_found_in_any_case_or_script(db, text, hits, misses):
    session = add_session(events=[said("Hello"), said(text)])

    assert [query for query in hits + misses if found(query) == [session]] == hits


def test_an_end_user_finds_nothing_by_what_they_are_not_shown(db):
    action = events.Action(call_id="c", tool_name="lookup", input={"order": ["argument"]})
    session = add_session(
        events=[
            said("question"),
            said("briefing", typed=False),
            events.ActionsRequested(actions=[action]),
            events.ReasoningAppended(message_id="m", delta="thought"),
            events.MessageAppended(message_id="m", delta="unfin"),
            events.MessageAppended(message_id="m", delta="ished"),
            events.MessageDiscarded(message_id="m"),
        ]
    )
    words = ["question", "unfinished", session.id, "briefing", "argument", "thought"]

    assert [word for word in words if found(word, as_end_user=True)] == words[:3]
    assert [word for word in words if found(word)] == words[:5]


def test_a_search_that_ran_out_of_time_says_so_and_the_next_goes_on(db, monkeypatch):
    monkeypatch.setattr(index, "_EVENTS_AT_ONCE", 3)
    sessions = {add_session(events=[said(f"word{n}") for n in range(7)]) for _ in range(3)}
    with monkeypatch.context() as hurried:
        hurried.setattr(matching, "_CATCH_UP_SECONDS", -1)
        assert search(Session.objects.all(), "word6").indexing

    matches = search(Session.objects.all(), " ".join(f"word{n}" for n in range(7)))

    assert (set(matches.sessions), matches.indexing) == (sessions, False)


def test_the_api_finds_later_messages_replies_and_results_within_the_callers_rights(site, model):
    ann, bob = (site.agent("shop", site.create_token(f"searcher-{n}")) for n in "ab")
    model.add(say("Hello."), call("lookup", order="Q-7731"), say("Ihre Überweisung kam an."))
    chat = ann.start("Hello")
    start = len(chat.settle())

    def listed(agent, query):
        page = ok(agent.get("/sessions", params={"q": query}))
        return [session["sessionId"] for session in page["sessions"]]

    assert listed(ann, "hello") == [chat.id]
    chat.send("Где посылка?").settle(start)
    for query in ("ПОСЫЛКА", "überweisung hello", "q-7731", "1200"):
        assert (listed(ann, query), listed(bob, query)) == ([chat.id], [])
    ok(ann.delete(chat.path))
    rows = (
        f"from sessions.models import *\nprint(SearchWords.objects.filter(pk={chat.id!r}).count())"
    )
    assert site.run_python(rows) == "0"
