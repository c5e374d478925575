"""An action takes all that a search found, so a name finds its bearer and no longer name."""

from urllib.parse import quote

from agentserve.testing import say
from tests.console.admin.staff import SESSIONS, TOKENS, words
from tests.console.admin.test_tokens import VALUE

ALL = {"index": 0, "select_across": 1, "_selected_action": 0}


def test_deleting_and_revoking_by_a_name_spare_a_longer_name(admin_site, staff, model):
    root, agents = staff("root"), []
    for name in ("courier", "courier-live"):
        made = root.submit(f"{TOKENS}add/", name=name, scopes=["chat"])
        agents.append(admin_site.agent("shop", VALUE.search(made.text)[0]))
    model.add(say("Hello."), say("Hello."))
    first = agents[0].start("Hi")
    first.settle()
    owner = first.get()["owner"]
    agents[1].start(f"Is {owner}0 there?").settle()

    asked = root.submit(f"{SESSIONS}?q={quote(owner)}", action="delete_sessions", **ALL)
    assert "Delete 1 session?" in words(asked) and first.id in asked.text
    assert "Revoked 1 token." in words(root.submit(f"{TOKENS}?q=courier", action="revoke", **ALL))
    assert [agent.get("/sessions").status_code for agent in agents] == [401, 200]


def test_a_session_is_found_by_any_of_its_words(staff, shop, model):
    model.add(say("Le colis est arrivé."))
    chat = shop.start("Bonjour")
    chat.settle()

    assert chat.id in staff("viewer").get(SESSIONS, params={"q": "ARRIVÉ bonjour"}).text
    assert "Nothing matches" in staff("viewer").read(SESSIONS, q="arrivé hier")
