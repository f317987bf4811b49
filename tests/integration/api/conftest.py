import pytest

from tests.support.api import api, migrated_database

SMALL_LIMITS = {
    "body_bytes": 1_000_000,
    "rows": 30_000,
    "table_cells": 100_000,
    "batch_jobs": 4,
    "batch_rows": 50_000,
    "batch_bytes": 300_000,
    "batch_parameters": 100,
    "queued_jobs": 6,
}


@pytest.fixture(scope="session")
def idle(backends, tmp_path_factory):
    """An API with keys, small limits, two connections and no worker."""
    limits = {f"limits__{name}": value for name, value in SMALL_LIMITS.items()}
    directory, database = tmp_path_factory.mktemp("idle"), migrated_database(backends)
    with api(directory, database, backends.redis_url, pool_size=2, **limits) as running:
        running.new_key()
        yield running


@pytest.fixture
def alice(idle):
    """A client of `idle`, as an owner who has nothing yet."""
    with idle.client(idle.new_key()) as client:
        yield client


@pytest.fixture
def bob(idle):
    with idle.client(idle.new_key()) as client:
        yield client
