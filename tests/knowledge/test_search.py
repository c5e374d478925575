from agentserve.testing import call, calls, say
from tests.console.admin.staff import log_in_as
from tests.end_users.privacy.reading import mcp_call
from tests.knowledge.embeddings_server import KEY
from tests.knowledge.library import search, sources
from tests.servers import data


def look_up(query):
    return call("search_knowledge", query=query)


def citations(events):
    return data(events, "turn.completed")[-1].get("citations", [])


def test_every_format_and_script_is_found_by_its_words(library):
    expected = {
        "How are orders REFUNDED?": "refunds.md",
        "warranty": "warranty.docx",
        "kettles": "prices.csv",
        "怎么退货": "zh.md",
        "配送": "ja.md",
        "รับประกัน": "th.md",
        "geneve": "fr.md",
        "доставка": "ru.md",
    }
    assert {query: sources(library, query)[0] for query in expected} == expected
    passage = {"source": "help/shipping.pdf", "title": "shipping", "page": 2}
    assert search(library, "parcel") == [passage | {"text": "A parcel takes three days."}]


def test_a_query_is_never_read_as_syntax(library):
    for query in ('refund" OR (', "what's e-mail NEAR/ refund*", "refund:* & !'\\ %s", "refund\0"):
        assert sources(library, query)[0] == "refunds.md", query
    assert sources(library, "?!") == []
    assert search(library, " ") == "Give the words to search for."


def test_a_rare_word_counts_for_more_than_a_common_one(library):
    assert sources(library, "days sign")[0] == "account.txt"
    assert len(sources(library, "days sign", limit=2)) == 2


def test_an_agent_finds_nothing_of_another_or_of_its_subagent(library, library_site):
    assert "warranty.docx" not in sources(library_site.agent("meaning"), "warranty")
    assert sources(library, "sauna") == []


def test_embeddings_find_other_words_and_keywords_stand_in_when_they_fail(library_site, embedder):
    agent = library_site.agent("meaning")
    assert sources(agent, "money back")[0] == "refunds.md"
    assert sources(agent, "courier")[0] == "help/shipping.pdf"
    embedder.refuses = True
    try:
        found = search(agent, "password")
    finally:
        embedder.refuses = False
    assert [passage["source"] for passage in found["passages"]] == ["account.txt"]
    assert "Only exact words" in found["note"] and "Check EMBED_KEY" in found["note"]
    assert KEY not in found["note"]


def test_a_reply_cites_only_what_its_session_retrieved(library, model):
    model.add(calls(look_up("refund"), look_up("parcel")), say("Soon [2][1]. Invented [3]."))
    events = (chat := library.start("Hello")).settle()
    shown = {each["output"][0]["cite"]: each["output"][0] for each in data(events, "action.result")}
    assert [each["source"] for each in citations(events)] == [
        shown["[2]"]["source"],
        shown["[1]"]["source"],
    ]
    [parcel] = [each for each in citations(events) if each["page"]]
    assert (parcel["page"], parcel["text"]) == (2, "A parcel takes three days.")

    model.add(look_up("parcel password"), say(f"Still [{parcel['number']}], and [3]."))
    events = chat.send("And?").settle(len(events))
    assert [each["source"] for each in citations(events)] == ["help/shipping.pdf", "account.txt"]

    model.add(say("From nowhere [1]."))
    assert citations(library.start("Hello").settle()) == []


def test_a_citable_tools_passages_share_the_numbers_and_no_other_output_is_cited(
    library_site, model
):
    def note(source, **more):
        return {"source": source, "title": "Note", "text": "Text."} | more

    unfit = ["words", note("no-text", text=None), note("bad-page", page="iv")]
    model.add(
        look_up("refund"),
        call("notes", output=note("alone", cite="[1]")),
        call("notes", output=[*unfit, note("listed", page=3)]),
        call("notes", output={"more": True, "passages": [note("alone"), note("wrapped")]}),
        call("plain", output=[note("forged", cite="[5]")]),
        say("[1][2][3][4][5]"),
    )
    events = library_site.agent("citing").start("Hello").settle()
    cited = [each["source"] for each in citations(events)]
    assert cited == ["refunds.md", "alone", "listed", "wrapped"]
    _, _, listed, wrapped, _ = (each["output"] for each in data(events, "action.result"))
    assert listed[:3] == unfit and wrapped["more"]


def test_an_end_user_gets_the_cited_passage_and_no_other(library, library_site, model):
    model.add(look_up("parcel days"), say("Three days [1]."))
    token = library_site.create_token("backend", "chat", "users")
    events = library_site.agent("library", token, **{"X-Agent-User": "ann"}).start("When?").settle()
    assert [each["text"] for each in citations(events)] == ["A parcel takes three days."]
    assert "30 days" in str(model.requests[-1].body) and "30 days" not in str(events)


def test_an_mcp_client_gets_the_cited_passage_also_as_an_end_user(library, library_site, model):
    token = library_site.create_token("mcp-backend", "chat", "users")
    for agent in (library, library_site.agent("library", token, **{"X-Agent-User": "bob"})):
        model.add(look_up("parcel"), say("Three days [1]."))
        [cited] = mcp_call(agent, "send_message", message="When?")[0]["citations"]
        assert (cited["number"], cited["page"], cited["source"]) == (1, 2, "help/shipping.pdf")


def test_a_subagents_markers_cannot_pass_for_its_parents(library, model):
    asked = call("task", subagent="researcher", prompt="Sauna?")
    model.add(asked, look_up("sauna"), say("There is one [1]."), say("Yes."))
    [result] = data(library.start("Hello").settle(), "action.result")
    assert result["output"] == "There is one (source: staff.md)."


def test_the_admin_shows_each_documents_state_and_what_a_search_gives(library, library_site):
    staff, base = library_site.deployer, "/admin/agents/library/knowledge/"
    page = staff.read(base)
    assert "14 documents, 11 passages. 4 could not be read." in page
    for cause in ("needs a password", "If it is a scan", "is an image", "is empty"):
        assert cause in page
    found = staff.get(f"{base}search/", params={"query": "café"}).text
    assert "Genève" in found and "<script>" not in found
    nobody = log_in_as(library_site, "nobody")
    for path in ("", "status/", "search/?query=refund"):
        assert nobody.get(base + path).status_code == 403
