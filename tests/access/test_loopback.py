"""Trust in loopback under `serve`, which ends with the first token or staff login."""

import stat
import tarfile

import pytest
from django.contrib.auth.models import User

from agentserve.access.authentication import admit, is_from_loopback
from agentserve.access.models import Token
from agentserve.access.tokens import create_token
from agentserve.cli.remote.connection import Target
from agentserve.testing import say
from agentserve.web.errors import Refusal
from tests.cli.shell import agentserve
from tests.servers import AGENTS, Chat, error_of, ok

DELETE_TOKENS = "from agentserve.access.models import Token; Token.objects.all().delete()"


@pytest.mark.parametrize(
    "headers",
    [
        {"HTTP_ORIGIN": "https://example.com"},
        {"HTTP_HOST": "rebound.example.com"},
        {"HTTP_X_FORWARDED_FOR": "127.0.0.1"},
        {"HTTP_AUTHORIZATION": "Bearer asl_wrong"},
        {"HTTP_AUTHORIZATION": "Bearer asl_"},
    ],
    ids=str,
)
@pytest.mark.django_db
def test_a_new_server_trusts_only_direct_loopback_callers(rf, headers):
    assert admit(rf.get("/", HTTP_HOST="localhost")).principal == "loopback"
    with pytest.raises(Refusal):
        admit(rf.get("/", **{"HTTP_HOST": "localhost"} | headers))


@pytest.mark.django_db
@pytest.mark.parametrize(
    "make",
    [
        lambda: create_token("scraper", ["metrics"]),
        lambda: User.objects.create_superuser("root", password="a long pass phrase"),
    ],
    ids=["token", "administrator"],
)
def test_the_first_credential_ends_the_trust_for_good(rf, make):
    request = rf.get("/", HTTP_HOST="localhost")
    User.objects.create_superuser("dev (local)")  # What the link of `dev` makes has no password.
    assert admit(request).principal == "loopback" and is_from_loopback(request)

    make()
    Token.objects.all().delete()
    User.objects.all().delete()

    with pytest.raises(Refusal, match=r"needs a credential too.*local\.token"):
        admit(request)
    assert not is_from_loopback(request)


def test_the_owners_commands_go_on_with_the_local_token_and_dev_stays_open(own_site, model):
    site = own_site()
    bare, where = site.bare_agent(), ["--dir", AGENTS, "--state-root", site.state_root]
    model.add(say("Hi."))
    chat = bare.start("Hello")
    chat.settle()

    site.manage("create_token", "first")
    site.run_python(DELETE_TOKENS)

    for path in ("/info", "/sessions", f"{chat.path}/stream", "/mcp", f"{site.url}/metrics"):
        assert error_of(bare.get(path)) == (401, "unauthenticated")
    assert error_of(Chat(bare, chat.accepted).decide("call_1", "approve"))[0] == 401
    assert stat.S_IMODE((site.state_root / "local.token").stat().st_mode) == 0o600
    assert site.server.call_tool("lookup", {"order": "A1"})["isError"] is False
    assert chat.id in agentserve("sessions", *where).stdout
    own = Target(AGENTS, site.state_root, None, None, None, False)
    assert own.token_for(f"{site.url}/shop") == site.server.token
    assert own.token_for(f"{site.url}0") is own.token_for(f"{site.url}@example.com") is None
    by_name, here = site.url.replace("127.0.0.1", "localhost"), site.folder / "served"
    here.mkdir()
    (here / ".agentserve").symlink_to(site.state_root)
    assert chat.id in agentserve("sessions", "--url", f"{by_name}/shop", cwd=here).stdout
    # Another program could listen on localhost's other address, so the server's own is used.
    assert site.url in agentserve("whoami", "--url", by_name, cwd=here).stdout
    agentserve("whoami", "--url", by_name, cwd=site.folder, code=1)

    archive = site.folder / "backup.tar.gz"
    agentserve("backup", archive, "--state-root", site.state_root, env=site.env)
    with tarfile.open(archive) as saved:
        assert not [name for name in saved.getnames() if name.endswith("local.token")]

    site.stop()
    assert site.local_token not in site.server.log
    assert chat.id in agentserve("sessions", *where, env=site.env).stdout  # A temporary server.
    site.start(dev=True)
    ok(bare.get("/info"))
