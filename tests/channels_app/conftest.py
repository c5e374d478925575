import pytest

from tests.channels_app.ticket_system import TicketSystem, echoing_model


@pytest.fixture(scope="package")
def ticket_system(make_site):
    """A test that kills this server starts it again."""
    with echoing_model() as model:
        ticket_system = TicketSystem(make_site, model)
        yield ticket_system
        ticket_system.site.close()
