"""People who use the admin over HTTP, as their browsers would."""

import html
import re
import shutil
from contextlib import closing, contextmanager

import httpx

from tests.servers import AGENTS

PASSWORD = "plum-orchard-kettle"
SESSIONS = "/admin/agent_sessions/session/"
TURNS = "/admin/agent_sessions/turn/"
APPROVALS = "/admin/agent_sessions/approval/"
TOKENS = "/admin/deployments/token/"
INBOX = "/admin/approvals/"

# One user for each ready-made group, named after it.
ADD_USERS = f"""
from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import Group, User
password = make_password({PASSWORD!r})
for name in ("root", "viewer", "approver", "operator", "deployer", "nobody", "forgetful"):
    user = User.objects.create(
        username=name, password=password, is_staff=True, is_superuser=name == "root"
    )
    user.groups.set(Group.objects.filter(name=name))
"""


class AdminClient(httpx.Client):
    def __init__(self, url, **options):
        limits = httpx.Limits(max_keepalive_connections=0)
        super().__init__(
            base_url=url, timeout=30, trust_env=False, verify=False, limits=limits, **options
        )

    def submit(self, path, **fields):
        """Post a form with its CSRF token, and follow the answer."""
        if not any(name.endswith("_csrf") for name in self.cookies):
            self.get("/admin/login/")
        [token] = [value for name, value in self.cookies.items() if name.endswith("_csrf")]
        fields["csrfmiddlewaretoken"] = token
        return self.post(path, data=fields, follow_redirects=True)

    def sign_in(self, username, password=PASSWORD):
        return self.submit("/admin/login/", username=username, password=password)

    def share_login(self, page):
        """Sign a browser's page in as this visitor."""
        url = str(self.base_url)
        cookies = [{"name": n, "value": v, "url": url} for n, v in self.cookies.items()]
        page.context.add_cookies(cookies)

    def act(self, path, action, *ids):
        return self.submit(path, action=action, index=0, _selected_action=list(ids))

    def read(self, path, **params):
        response = self.get(path, params=params or None, follow_redirects=True)
        assert response.status_code == 200, response.text
        return words(response)


def log_in_as(site, name):
    """One of `ADD_USERS`, signed in for as long as the site is open."""
    site.clients.append(staff_client := AdminClient(site.url))
    assert staff_client.sign_in(name).url.path != "/admin/login/"
    return staff_client


@contextmanager
def staffed_site(make_site, folder):
    """A server with staff, the shop, and an agent that does not load."""
    shutil.copytree(AGENTS / "shop", folder / "shop")
    shutil.copytree(AGENTS / "shop", folder / "cracked")
    (folder / "cracked/agent/agent.py").write_text("agent = (")
    with closing(make_site(folder)) as site:
        site.run_python(ADD_USERS)
        yield site


def words(response):
    """A page's text, without its tags."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


def printed_link(site, path):
    return re.findall(rf"http://\S+{path}\?token=\S+", site.server.log)[-1]
