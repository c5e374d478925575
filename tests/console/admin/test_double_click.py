"""A form that a page sends twice acts once, and both requests get the first one's answer."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.console.admin.staff import TOKENS

VALUE = re.compile(r"ast_[\w-]{40,}")


def form_on(staff_client, path, **fields):
    token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', staff_client.get(path).text)[1]
    return fields | {"csrfmiddlewaretoken": token}


def tokens_named(staff_client, name):
    return staff_client.get(TOKENS, params={"q": name}).text.count('name="_selected_action"')


def test_a_form_that_is_sent_again_acts_once_and_gets_the_first_answer(admin_site, staff):
    root, add = staff("root"), f"{TOKENS}add/"
    form = form_on(root, add, name="pressed", scopes=["chat"])
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: root.post(add, data=form), range(4)))
    answers.append(root.post(add, data=form))

    [value] = {VALUE.search(answer.text)[0] for answer in answers}
    assert tokens_named(root, "pressed") == 1
    assert all("no-store" in answer.headers["Cache-Control"] for answer in answers)
    assert value not in admin_site.manage("dumpdata")
    assert not VALUE.search(staff("viewer").post(add, data=form).text)


def test_the_same_form_on_a_new_page_acts_again(staff):
    root, add = staff("root"), f"{TOKENS}add/"
    for _ in range(2):
        root.post(add, data=form_on(root, add, name="meant twice", scopes=["chat"]))
    assert tokens_named(root, "meant twice") == 2


def test_a_repeat_gets_the_message_that_the_browser_dropped_with_the_first_answer(staff):
    root = staff("root")
    root.submit(f"{TOKENS}add/", name="dropped", scopes=["chat"])
    pk = re.search(r'name="_selected_action" value="(\d+)"', root.get(f"{TOKENS}?q=dropped").text)
    form = form_on(root, TOKENS, action="revoke", index=0, _selected_action=pk[1])
    root.post(TOKENS, data=form)
    root.cookies.delete("messages")
    assert "Revoked 1 token." in root.post(TOKENS, data=form, follow_redirects=True).text


def test_an_export_may_be_downloaded_again_from_one_page(staff, park):
    root, sessions = staff("root"), "/admin/agent_sessions/session/"
    chat = park("exported twice")
    form = form_on(root, sessions, action="export_csv", index=0, _selected_action=chat.id)
    assert all(chat.id in root.post(sessions, data=form).text for _ in range(2))


@pytest.mark.browser
def test_the_second_click_does_not_press_a_button_of_the_next_page(page_of, staff):
    page = page_of("root", f"{TOKENS}add/")
    page.get_by_label("Name").fill("stray")
    page.get_by_role("button", name="Create token").hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    page.get_by_label("Name").fill("aimed")
    page.get_by_role("button", name="Create token").dblclick()

    page.get_by_text(VALUE).wait_for()
    assert [tokens_named(staff("root"), name) for name in ("stray", "aimed")] == [0, 1]
