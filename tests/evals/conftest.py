import pytest

from tests.evals.instructed_model import CLERK, ENV, Obedient


@pytest.fixture(scope="package")
def obedient():
    with Obedient() as model:
        yield model
        model.release.set()


@pytest.fixture(scope="package")
def clerk(make_site, obedient):
    site = make_site(CLERK, obedient.env | ENV)
    yield site
    site.close()
