from tests.console.admin.test_double_click import form_on


def test_a_double_click_replays_a_delivery_once(desk):
    uid = desk.deliver("pressed", message="Pressed twice").json()["deliveryId"]
    desk.row(uid, status="done")
    page = desk.page(uid)
    form = form_on(desk.operator, f"{page}change/")

    first, second = (desk.operator.post(f"{page}replay/", data=form) for _ in range(2))
    assert first.headers["Location"] == second.headers["Location"] != f"{page}change/"
    desk.wait_for("posted", "pressed", 2)
