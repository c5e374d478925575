"""Follows the Django tutorial. The deploy itself is covered in tests/host/django_project."""

import json
import re

import pytest
from playwright.sync_api import expect

from agentserve.testing import call, say
from tests.console.widget.conftest import Widget
from tests.docs.reader import Reader

pytestmark = [pytest.mark.browser, pytest.mark.timeout(300)]


def last_result(model):
    return model.requests[-1].messages[-1]["text"]


def test_a_signed_in_customer_sees_only_their_own_order_and_staff_approve_its_cancellation(
    tmp_path, databases, model, new_page, console
):
    console.expect("favicon.ico")
    with Reader("django-shop", tmp_path, model.env) as reader:
        server, shop = reader.move_port("3000"), reader.move_port("8000")
        prose = reader.filled(reader.path.read_text("utf-8"))
        assert reader.follow("agentserve validate") == "support: ok\n"
        databases.copy_sqlite(reader.folder / "support/.agentserve")
        link = reader.follow("agentserve dev")
        reader.follow("python manage.py runserver")
        page, staff = reader.enter_context(new_page()), reader.enter_context(new_page())

        page.goto(shop)
        name, password = re.search("sign in as `(.+?)` with the password `(.+?)`", prose).groups()
        page.get_by_label("Username").fill(name)
        page.get_by_label("Password").fill(password)
        chat = Widget(page, None)
        chat.button("Sign in").click()
        chat.button("Open chat").click()
        question, request = reader.next_text().splitlines()

        model.add(call("my_orders"), say("A teapot."))
        chat.say(question)
        expect(chat.replies.last).to_have_text("A teapot.")
        assert json.loads(last_result(model)) == [{"id": 1, "item": "Teapot", "status": "packing"}]

        staff.goto(link)
        [inbox] = re.findall(f"<({server}/admin/.+?)>", prose)
        for message, number, result in (
            (request, 1, "Order 1 is cancelled."),
            ("And order 2.", 2, "This customer has no order 2."),
        ):
            model.add(call("cancel_order", number=number), say(result))
            chat.say(message)
            expect(chat.log).to_contain_text("Waiting for approval")
            staff.goto(inbox)
            staff.get_by_role("button", name="Approve", exact=True).click()
            expect(chat.replies.last).to_have_text(result)
            assert result in last_result(model)

        page.reload()
        expect(page.get_by_text("Order 1: Teapot, cancelled")).to_be_visible()

        page.close()
        staff.close()
        reader.agent_server.close()
        while reader.unread:
            reader.save()
        reader.env["SHOP_DATABASE_URL"] = f"sqlite:///{tmp_path}/moved.sqlite3"
        (reader.folder / "db.sqlite3").rename(tmp_path / "moved.sqlite3")
        assert reader.type("agentserve validate --dir support") == "support: ok\n"
        query = "print(Order.objects.get(id=1).status)"
        shell = f"DATABASE_URL=$SHOP_DATABASE_URL python manage.py shell -v0 -c '{query}'"
        assert reader.type(shell) == "cancelled\n"
