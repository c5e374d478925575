from pathlib import Path

import pytest

from tests.servers import Chat, ok


class Room:
    """A conversation on the clerk's channel, in which several people speak."""

    def __init__(self, site, key):
        self.api, self.key = site.agent("clerk"), key

    def say(self, name, text, **options):
        body = {"text": text, "key": self.key, **options}
        sent = self.api.post("/channels/room/say", json=body, headers={"X-Name": name})
        assert sent.is_success, sent.text
        return Chat(self.api, ok(self.api.get(f"/session/{sent.headers['X-Agent-Sessions']}")))


@pytest.fixture(scope="package")
def clerk_site(make_site, scripts):
    """A test that kills this server starts it again."""
    env = scripts.model.env | {"CLERK_KEY": "correct-horse-battery"}
    site = make_site(Path(__file__).parent / "clerk", env, dev=True)
    yield site
    site.close()


@pytest.fixture
def clerk(clerk_site):
    return clerk_site.agent("clerk")


@pytest.fixture
def room(clerk_site, request):
    return Room(clerk_site, request.node.name)
