"""Fixtures on real servers. They start on first use, so a test that asks for none needs none."""

import os

import hypothesis
import pytest

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")

pytest.register_assert_rewrite("tests.support")


@pytest.fixture(scope="session")
def cache():
    """The user's own cache, so that the toolchain is installed and the Stan program compiled only once."""
    from ordfit.settings import Settings

    return Settings().cache_dir


@pytest.fixture(scope="session")
def backends(tmp_path_factory, cache):
    """Postgres, with no tables, and Redis. No API or worker uses them."""
    from ordfit.local.servers import embedded_servers
    from tests.support.service import Backends

    with embedded_servers(tmp_path_factory.mktemp("backends"), cache) as servers:
        yield Backends(servers.database_url, servers.redis_url)


@pytest.fixture(scope="session")
def service(tmp_path_factory):
    """A whole `ordfit serve` with the default settings."""
    from tests.support.service import serve

    with serve(tmp_path_factory.mktemp("service")) as served:
        yield served


@pytest.fixture(scope="session")
def http(request):
    """A client of `service`, or of the running service that ORDFIT_TEST_URL names."""
    from tests.support.service import client

    with client(os.environ.get("ORDFIT_TEST_URL") or request.getfixturevalue("service").url) as http:
        yield http
