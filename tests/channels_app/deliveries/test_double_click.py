from tests.console.admin.test_double_click import form_on


def test_a_double_click_replays_a_delivery_once(ticket_system):
    uid = ticket_system.deliver("pressed", message="Pressed twice").json()["deliveryId"]
    ticket_system.row(uid, status="done")
    page = ticket_system.page(uid)
    form = form_on(ticket_system.operator, f"{page}change/")

    first, second = (ticket_system.operator.post(f"{page}replay/", data=form) for _ in range(2))
    assert first.headers["Location"] == second.headers["Location"] != f"{page}change/"
    ticket_system.wait_for("posted", "pressed", 2)
