import pytest

from tests.apis.shop_api import shop_api


@pytest.fixture
def api():
    with shop_api() as server:
        yield server


@pytest.fixture
def other_host():
    with shop_api() as server:
        yield server
