import pytest

from tests.channels_app.ticket_system import Desk, echoing_model


@pytest.fixture(scope="package")
def desk(make_site):
    """A test that kills this server starts it again."""
    with echoing_model() as model:
        desk = Desk(make_site, model)
        yield desk
        desk.site.close()
