import pytest

from tests.evals.instructed_model import CLERK, ENV, InstructedModel


@pytest.fixture(scope="package")
def instructed_model():
    with InstructedModel() as model:
        yield model
        model.release.set()


@pytest.fixture(scope="package")
def eval_site(make_site, instructed_model):
    site = make_site(CLERK, instructed_model.env | ENV)
    yield site
    site.close()
