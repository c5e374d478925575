import re

from tests.console.admin.staff import AdminClient, words

FAILED_LOGINS = "/admin/axes/accessattempt/"


def test_five_wrong_passwords_lock_one_account_until_it_is_unlocked(admin_site, staff):
    with AdminClient(admin_site.url) as staff_client:
        statuses = [staff_client.sign_in("forgetful", "wrong").status_code for _ in range(5)]
        locked = staff_client.sign_in("forgetful")

        assert statuses == [200, 200, 200, 200, 429]
        assert (locked.status_code, locked.headers["Retry-After"]) == (429, "900")
        assert "Wait 15 minutes" in words(locked)
        assert staff_client.get("/admin/").status_code == 302
        assert AdminClient(admin_site.url).sign_in("viewer").url.path == "/admin/"

        listed = staff("root").get(FAILED_LOGINS)
        assert re.search(r"forgetful 127.0.0.1 \d+ locked", words(listed))
        pk = re.search(r'name="_selected_action" value="(\d+)"', listed.text)[1]
        staff("root").act(FAILED_LOGINS, "unlock", pk)
        assert staff_client.sign_in("forgetful").url.path == "/admin/"
