import pytest

from tests.support.api import api, migrated_database
from tests.support.browser import browser

__all__ = ["browser"]


@pytest.fixture(scope="session")
def workerless(backends, tmp_path_factory):
    """An API with keys, whose jobs stay queued until a test plays the worker's part."""
    directory = tmp_path_factory.mktemp("workerless")
    with api(directory, migrated_database(backends), backends.redis_url) as running:
        yield running
